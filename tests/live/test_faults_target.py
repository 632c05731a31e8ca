"""Whatever the target does, it is unharmed, nothing stays attached, what was captured opens, and
any loss is shown."""
import contextlib
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from faults import (OWN_FUNCTIONS, Worker, build_plugin, calls, changed_code, has_open,
                    in_own_pid_namespace, suspend)
from harness import (PROGRAMS, TIMEOUT_S, TRACER, build, functions, interrupt, report, tracer,
                     wait_until)

EXACT = ["--exact", *OWN_FUNCTIONS]
# What the tracer has open from each stage of attaching on.
STAGES = ["pidfd", "/worker", "libstdc++"]


@contextlib.contextmanager
def attaching(processes, stage, *arguments):
    """Start `record`, and keep it still during the block, from when it has reached a stage."""
    with open("log", "w") as log:
        recorder = processes.start(TRACER, "record", *arguments, stderr=log)
    recorder.log = Path("log")
    deadline = time.monotonic() + TIMEOUT_S
    while not has_open(recorder, stage):
        assert recorder.poll() is None and time.monotonic() < deadline, recorder.log.read_text()
        time.sleep(0.0002)
    recorder.send_signal(signal.SIGSTOP)
    yield recorder
    recorder.send_signal(signal.SIGCONT)
    wait_until(lambda: "Ctrl-C" in recorder.log.read_text() or recorder.poll() is not None,
               "it has attached or given up")


def missed_processes():
    found = re.search(r"ended before their probes\D*([\d,]+)", tracer("info").stdout)
    return int(found[1].replace(",", "")) if found else 0


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("is_killed", [False, True])
def test_it_ends_during_attach(processes, worker, stage, is_killed):
    with attaching(processes, stage, "-p", worker.pid) as recorder:
        worker.process.kill() if is_killed else worker.end()
    if recorder.wait(TIMEOUT_S) == 0:
        assert report()["lost_events"] == 0
    else:
        assert recorder.returncode == 1
        assert re.search("ended while we attached|it has exited|no running process",
                         recorder.log.read_text())
        assert sorted(os.listdir()) == ["log", "worker"]


@pytest.mark.parametrize("stage", STAGES)
def test_it_execs_during_attach(processes, worker, stage):
    with attaching(processes, stage, "-p", worker.pid, *EXACT) as recorder:
        worker.tell("exec")
    wait_until(lambda: worker.tell("rare") or "rare" in tracer("report").stdout, "it is traced")
    interrupt(recorder)
    worker.check_unharmed()


def test_it_execs_without_pause(processes, worker):
    worker.send("exec\n" * 1500 + "hello")
    recorder = processes.attach("record", "-p", worker.pid, *EXACT)
    assert [worker.process.stdout.readline() for _ in range(1501)] == ["ok\n"] * 1501
    wait_until(lambda: worker.tell("rare") or "rare" in tracer("report").stdout, "it is traced")
    interrupt(recorder)
    worker.check_unharmed()


def test_it_execs_another_file_and_the_time_without_probes_is_shown(processes, worker):
    recorder = processes.attach("record", "-p", worker.pid, *EXACT)
    worker.tell("work 8", "become " + shutil.copy("worker", "other"))
    wait_until(lambda: worker.tell("rare") or "rare" in tracer("report").stdout, "it is traced")
    interrupt(recorder)
    assert calls()["work"] == 1 and "new code ran before" in tracer("info").stdout
    worker.check_unharmed()


def test_it_loads_libraries_faster_than_they_are_looked_at(processes, worker, worker_program):
    other = Worker.start(processes, worker_program)
    recorder = processes.attach("record", "-v", "-p", f"{worker.pid},{other.pid}", *EXACT)

    def looks_at(process):
        return recorder.log.read_text().count(f"probed process {process.pid}\n")

    suspend(recorder)
    worker.tell(*["use " + build_plugin()] * 500)
    other.tell("exec")
    recorder.send_signal(signal.SIGCONT)
    wait_until(lambda: looks_at(other) > 1, "the tracer has caught up")
    assert looks_at(worker) < 500
    worker.tell("work 80")
    interrupt(recorder)
    assert calls()["step"] == 80
    worker.check_unharmed()


def test_without_a_main_thread_it_has_only_samples(processes, worker_program):
    worker, bystander = (Worker.start(processes, worker_program) for _ in range(2))
    recorder = processes.attach("record", "-p", worker.pid)
    worker.leave_main_thread()
    wait_until(lambda: changed_code(worker.pid) == [], "its probes are gone")
    assert changed_code(bystander.pid) == []
    interrupt(recorder)
    assert re.search("warning: .*main thread", recorder.log.read_text())
    assert "main thread" in tracer("record", "--exact", "-p", worker.pid, status=1).stderr
    worker.tell("load 2")
    assert "main thread" in tracer("record", "-p", worker.pid, "--duration", "1s").stderr
    assert functions()["step"]["time_from"] == "samples"
    worker.check_unharmed()


@pytest.mark.parametrize("options", [[], ["--exact"]])
def test_another_user_of_a_commands_files_gets_no_breakpoint(processes, worker_program, options):
    plugin = build_plugin()
    shutil.copy(worker_program, "worker")
    worker = Worker(processes.start(TRACER, "record", *options, "--", "./worker"))
    worker.tell("keep " + plugin, "work 8")
    bystander = Worker.start(processes, worker_program)
    bystander.tell("keep " + plugin, "work 8")
    assert changed_code(bystander.pid) == []
    worker.end()
    assert calls()["step"] == 8
    bystander.check_unharmed()


@in_own_pid_namespace
def test_its_pid_is_reused(processes, worker_program):
    worker, short_lived, stranger = (Worker.start(processes, worker_program) for _ in range(3))
    recorder = processes.attach("record", "-p", f"{worker.pid},{short_lived.pid}", *EXACT)
    short_lived.tell("work 8")
    suspend(recorder)
    short_lived.end()
    stranger.tell(f"impersonate {short_lived.pid}")
    recorder.send_signal(signal.SIGCONT)
    worker.tell("work 80")
    wait_until(lambda: "step" in tracer("report").stdout, "the tracer has caught up")
    assert changed_code(short_lived.pid) == []
    interrupt(recorder)
    assert calls()["step"] == 88 and "rare" not in calls() and report()["lost_events"] == 0
    worker.check_unharmed()


def test_two_thousand_threads(processes, worker):
    recorder = processes.attach("record", "-p", worker.pid, *EXACT)
    worker.tell("threads 2000")
    interrupt(recorder)
    assert 0 <= 4000 - calls()["rare"] <= report()["lost_events"]
    worker.check_unharmed()


def test_a_thousand_forks_of_a_command(processes, worker_program):
    worker = Worker(processes.start(TRACER, "record", *EXACT, "--", worker_program))
    worker.tell("forks 1000")
    worker.end()
    assert (calls()["rare"], report()["lost_events"], missed_processes()) == (1000, 0, 0)


def test_a_thousand_forks_of_a_running_process(processes, worker):
    recorder = processes.attach("record", "-p", worker.pid, *EXACT)
    worker.tell("forks 1000", "work 8")
    interrupt(recorder)
    late = re.search(r"new code ran before\D*([\d,]+)", tracer("info").stdout)
    shown = missed_processes() + (int(late[1].replace(",", "")) if late else 0)
    assert 0 <= 1000 - calls()["rare"] <= shown
    worker.check_unharmed()


@pytest.mark.parametrize("size", [0, 5000])
def test_a_library_is_truncated_while_it_is_read(processes, worker, size):
    plugin = build_plugin("-g")
    worker.tell("keep " + plugin)
    with attaching(processes, "plugin.so", "-p", worker.pid, "--exact", "--auto-args") as recorder:
        os.truncate(plugin, size)
    worker.tell("work 80")
    time.sleep(0.3)
    interrupt(recorder)
    assert calls()["step"] == 80
    assert "plugin.so" in recorder.log.read_text()
    worker.check_unharmed()


def test_a_library_that_is_rewritten_does_not_get_its_old_probes(processes, worker_program):
    plugin, other = build_plugin("-O0"), build_plugin("-O2", output="other.so")
    worker = Worker(processes.start(TRACER, "record", "--exact", "-P", "^plugin@plugin", "--",
                                    worker_program))
    contents = [Path(each).read_bytes() for each in (other, plugin)]
    for content in contents * 2:
        worker.tell("use " + plugin)
        Path(plugin).write_bytes(content)
    worker.end()
    assert (calls()["plugin"], calls()["plugin_add"]) == (4, 400)


def test_a_program_that_is_rewritten_does_not_get_its_old_probes():
    for level, name in [("-O2", "program"), ("-O0", "other")]:
        build("faults/relay.c", PROGRAMS / "faults" / "plugin.c", level, output=name)
    tracer("record", "--exact", "-P", "^plugin", "--",
           "./program", "sh", "-c", "cat other > program && ./program")
    assert (calls()["plugin"], calls()["plugin_add"]) == (2, 200)
