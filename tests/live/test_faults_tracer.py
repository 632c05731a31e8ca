"""Whatever happens to the tracer, the target is unharmed, nothing stays attached, what was
captured opens, and any loss is shown."""
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from faults import OWN_FUNCTIONS, Worker, attach_and_detach, calls, changed_code, suspend
from harness import TIMEOUT_S, TRACER, interrupt, report, run, tracer, wait_until
from kills import MOMENTS, build_wide_program, kill_at_random, start_wide_program

EXACT = ["--exact", *OWN_FUNCTIONS]


def has_recorded(name):
    return name in tracer("report", status=None).stdout


def child_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


def test_cycles_leave_a_loaded_target_correct(processes, worker):
    worker.tell("load 3")
    for cycle in range(6):
        attach_and_detach(processes, worker, cycle)
    worker.check_unharmed()


def test_killed(processes, worker):
    worker.tell("load 2")
    recorder = processes.attach("record", "-p", worker.pid, *EXACT)
    assert "worker" in changed_code(worker.pid)
    wait_until(lambda: has_recorded("step"), "calls are on disk")
    recorder.kill()
    recorder.wait()
    assert calls()["step"] > 0
    assert "stops before the run's end" in tracer("report").stderr
    worker.check_unharmed()


def test_killed_at_random_moments(processes):
    target = start_wide_program(processes, build_wide_program())
    draws = random.Random(1)
    for moment in [*MOMENTS] * 2:
        kill_at_random(processes, target, moment, draws)


def test_killed_while_its_command_forks(processes, worker_program):
    worker = Worker(processes.start(TRACER, "record", "-P", "getpid@libc", "--", worker_program))
    command = child_of(worker.process)
    worker.send("forks 200")
    time.sleep(0.05)
    worker.process.kill()
    worker.process.wait()
    worker.expect("ok")
    assert changed_code(command) == []
    worker.process.stdin.close()
    worker.expect("correct")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ended_while_it_attaches_it_leaves_no_file(processes, worker, ending):
    recorder = processes.start(TRACER, "record", "--verbose", "-p", worker.pid,
                               stderr=subprocess.PIPE)
    assert any("planned" in line for line in recorder.stderr)
    recorder.send_signal(ending)
    recorder.communicate(timeout=TIMEOUT_S)
    assert set(os.listdir()) <= {"worker", "bpftrace-graph.data"}
    worker.check_unharmed()


def test_stopped_for_five_seconds_its_rings_overflow(processes, worker):
    recorder = processes.attach("record", "-p", worker.pid, "--buffer-size", "256K", *EXACT)
    worker.tell("work 8")
    suspend(recorder)
    worker.tell("work 20000")
    time.sleep(5)
    recorder.send_signal(signal.SIGCONT)
    wait_until(lambda: has_recorded("step"), "it reads again")
    worker.tell("rare")
    interrupt(recorder)
    recorded, lost = calls(), report()["lost_events"]
    assert recorded["rare"] == 1
    assert 0 < 20009 - recorded["step"] <= lost
    assert f"{lost:,}" in recorder.log.read_text()
    assert "lost" in tracer("replay").stdout
    worker.check_unharmed()


def test_stopped_it_does_not_stall_its_command(processes, worker_program):
    worker = Worker(processes.start(TRACER, "record", "-P", "getpid@libc", "--", worker_program))
    suspend(worker.process)
    # Were each fork to wait for the tracer as long as the first does, these would take minutes.
    worker.tell("forks 5000")
    worker.process.send_signal(signal.SIGCONT)
    worker.end()
    assert re.search(r"ended before their probes.*5,000", tracer("info").stdout)


def test_it_is_not_suspended_while_it_keeps_a_budget(processes, worker):
    recorder = processes.attach("record", "-p", worker.pid)
    recorder.send_signal(signal.SIGTSTP)
    wait_until(lambda: "Ctrl-Z" in recorder.log.read_text(), "it has refused")
    worker.tell("rare")
    interrupt(recorder)
    assert calls()["rare"] == 1
    worker.check_unharmed()


def test_the_pipe_of_its_stream_closes(processes, worker):
    worker.tell("load 1")
    streamer = processes.attach("--stream", "-p", worker.pid, *EXACT)
    assert any("step" in line for line in streamer.stdout)
    streamer.stdout.close()
    assert streamer.wait(TIMEOUT_S) == 1
    worker.check_unharmed()


def test_the_pipe_of_its_recording_closes(processes, worker):
    worker.tell("load 1")
    recorder = processes.attach("record", "-o", "-", "-p", worker.pid, *EXACT, text=False)
    with open("bpftrace-graph.data", "wb", buffering=0) as copy:
        wait_until(lambda: copy.write(recorder.stdout.read1(1 << 20)) and has_recorded("step"),
                   "calls have come through the pipe")
    recorder.stdout.close()
    assert recorder.wait(TIMEOUT_S) == 1
    assert "stops before the run's end" in tracer("report").stderr
    worker.check_unharmed()


def test_its_log_pipe_closes_while_it_attaches(processes, worker):
    worker.tell("load 1")
    recorder = processes.start(TRACER, "record", "--verbose", "-p", worker.pid, "--duration",
                               "200ms", *EXACT, stderr=subprocess.PIPE)
    recorder.stderr.close()
    assert recorder.wait(TIMEOUT_S) == 0
    assert calls()["step"] > 0
    worker.check_unharmed()


def test_the_disk_fills(processes, worker):
    worker.tell("load 2")
    os.mkdir("small")
    script = """mount -t tmpfs -o size=3m none small && "$@" -o small/data 2> log
                echo $?; cp small/data bpftrace-graph.data"""
    shell = processes.start("unshare", "--mount", "sh", "-c", script, "sh",
                            TRACER, "record", "-p", worker.pid, *EXACT)
    assert shell.communicate(timeout=TIMEOUT_S)[0] == "1\n"
    assert "No space left on device" in Path("log").read_text()
    assert calls()["step"] > 0
    assert "stops before the run's end" in tracer("report").stderr
    worker.check_unharmed()


@pytest.fixture
def no_more_threads(processes):
    """Call it with a process, which can then start no thread."""
    mount = (run("findmnt", "-nf", "-t", "cgroup", "-O", "pids", "-o", "TARGET", status=None).stdout
             or run("findmnt", "-nf", "-t", "cgroup2", "-o", "TARGET").stdout)
    group = Path(mount.strip(), f"bpftrace-graph-test-{os.getpid()}")
    group.mkdir()
    (group / "pids.max").write_text("1")
    yield lambda process: (group / "cgroup.procs").write_text(str(process.pid))
    processes.__exit__()
    group.rmdir()


def test_it_can_start_no_thread_to_close_its_links(processes, worker_program, no_more_threads):
    workers = [Worker.start(processes, worker_program) for _ in range(4)]
    recorder = processes.attach("record", "-p", ",".join(str(each.pid) for each in workers), *EXACT)
    no_more_threads(recorder)
    workers[0].tell("work 80")
    interrupt(recorder)
    assert calls()["step"] == 80
    for worker in workers:
        worker.check_unharmed()


def test_it_needs_no_new_thread_to_hold_its_command(processes, worker_program, no_more_threads):
    worker = Worker(processes.start(TRACER, "record", *EXACT, "--", worker_program))
    no_more_threads(worker.process)
    worker.tell("forks 20")
    worker.end()
    assert calls()["rare"] == 20


def test_two_tracers_share_a_target(processes, worker):
    first = processes.attach("record", "-o", "first", "-p", worker.pid, *EXACT)
    worker.tell("work 80")
    second = processes.attach("record", "-o", "second", "-p", worker.pid, "--exact")
    worker.tell("work 800")
    interrupt(first)
    worker.tell("work 8")
    interrupt(second)
    for recording, steps in [("first", 880), ("second", 808)]:
        counts = calls(recording=recording)
        assert (counts["step"], counts["leaf"]) == (steps, steps // 8 * 14)
    worker.check_unharmed()
