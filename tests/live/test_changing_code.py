"""A target that patches, copies or reloads its code behaves as it does untraced."""
import os
import subprocess

import pytest

from faults import Worker, address_of, build_plugin, calls, changed_code, in_own_pid_namespace
from harness import TIMEOUT_S, TRACER, build, functions, interrupt, report, run, tracer, wait_until

# The commands of tests/programs/faults/changeling.c, and what is then said of its code.
CHANGES = {
    "hook": (["hook plain", "unhook plain"], "was made writable"),
    "hook_with_key": (["hook key", "unhook key"], "was made writable"),
    "hook_read_early": (["hook early", "unhook early"], "was made writable"),
    "hook_through_proc": (["hook proc", "unhook proc"], "was written to through /proc"),
    "move": (["swap move"], "was remapped"),
    "memfd": (["swap memfd"], "was remapped"),
    "refill": (["refill fixed"], "was remapped"),
    "refill_unmapped": (["refill unmap"], "was remapped"),
    "refill_left_writable": (["refill open"], "was remapped"),
}


def alterations():
    return [detail for anomaly in report()["anomalies"] if anomaly["name"] == "code_altered"
            for detail in anomaly["details"]]


def is_sampled(name):
    row = functions()[name]
    return row["estimated"] and row["total_ns"] > 0


@pytest.mark.parametrize("change", CHANGES)
def test_a_command_changes_its_code(processes, changeling, change):
    commands, what = CHANGES[change]
    target = Worker(processes.start(TRACER, "record", "--", changeling, stderr=subprocess.PIPE))
    target.tell(*commands, "burn")
    target.end()
    assert what in target.process.stderr.read()
    assert is_sampled("burn")


@pytest.mark.parametrize("change", CHANGES)
def test_a_process_changes_its_code_and_undoes_that_when_we_have_left(processes, changeling,
                                                                      change):
    (first, *later), what = CHANGES[change]
    target = Worker(processes.start(changeling))
    recorder = processes.attach("record", "-v", "--exact", "-p", target.pid)
    target.tell("hello", first)
    interrupt(recorder)
    # Bytes that it read while they were probed can only be mended while we are there.
    if change in ("hook", "hook_with_key"):
        target.tell(*later)
    target.end()
    assert alterations() == [f"changeling in process {target.pid}: its code {what}"]
    assert calls()["hookable"] == 1
    assert "gap: probes taken out" in tracer("replay").stdout


def test_other_threads_run_the_code_while_it_is_moved(processes, changeling):
    target = Worker(processes.start(TRACER, "record", "--exact", "--", changeling))
    target.tell("load", "swap move")
    target.end()


@pytest.mark.parametrize("command", ["hook plain", "swap move"])
def test_a_new_child_changes_the_code_that_it_inherited(processes, changeling, command):
    target = Worker(processes.start(changeling))
    recorder = processes.attach("record", "-v", "--exact", "-p", target.pid)
    target.tell("child " + command)
    wait_until(lambda: "changeling" in changed_code(target.pid), "its probes are back")
    interrupt(recorder)
    assert len(alterations()) == 1
    target.check_unharmed()


def test_it_starts_its_program_again_which_at_once_moves_its_code(processes, changeling):
    target = Worker(processes.start(changeling))
    recorder = processes.attach("record", "--exact", "-p", target.pid)
    target.send("exec swap move")
    target.end()
    assert recorder.wait(TIMEOUT_S) == 0
    assert alterations() == [f"changeling in process {target.pid}: its code was remapped"]


@in_own_pid_namespace
def test_a_file_that_is_probed_in_every_process_is_guarded_too(processes, worker_program):
    program, debugger = build("faults/changeling.c"), build("faults/debugger.c")
    target = Worker(processes.start(program, "hook plain"))
    recorder = processes.attach("record", "-v", "-a", "--exact", "-P", f".@{program}")

    def wait_for_probes(times):
        wait_until(lambda: recorder.log.read_text().count("in every process") == times,
                   "the file is probed")

    target.tell("unhook plain")
    target.end()
    for times, command in enumerate(["swap move", "hook early"], 1):
        wait_for_probes(times)
        assert run(program, command).stdout == "correct\n"
    wait_for_probes(3)
    target = Worker(processes.start(program))
    debugger = processes.start(debugger, "attach", target.pid, address_of(program, "hookable"))
    assert debugger.stdout.readline() == "planted\n"
    target.send("hello")
    debugger.communicate("\n", timeout=TIMEOUT_S)
    assert debugger.returncode == 0
    target.expect("ok")
    wait_for_probes(4)
    target.tell("burn")
    interrupt(recorder)
    assert len(alterations()) == 3 and calls()["burn"] == 1
    target.check_unharmed()


def test_with_only_one_cpu(processes, changeling):
    cpu = str(min(os.sched_getaffinity(0)))
    target = Worker(processes.start("taskset", "-c", cpu, TRACER, "record", "--", changeling))
    target.tell("hook plain", "unhook plain", "swap move")
    target.end()
    assert len(alterations()) == 1


@pytest.mark.parametrize("command, what", [
    ("hook plain", "differs from the file's"), ("unprotect plain", "is writable"),
    ("share", "is in a shared mapping"),
    ("swap move", "was replaced by anonymous or other memory")])
def test_code_that_was_changed_before_gets_samples(processes, changeling, command, what):
    target = Worker(processes.start(changeling, command))
    recorder = processes.attach("record", "-p", target.pid)
    target.tell("burn")
    interrupt(recorder)
    target.end()
    assert alterations() == [f"changeling in process {target.pid}: its code {what}"]
    assert f"its code {what}" in recorder.log.read_text()
    assert is_sampled("burn") and calls()["hookable"] == 0


@pytest.mark.parametrize("command", ["swap move", "swap memfd", "refill fixed"])
def test_a_profile_names_code_that_was_moved(processes, changeling, command):
    target = Worker(processes.start(changeling, command))
    profiler = processes.attach("profile", "--frequency", 999, "-p", target.pid)
    target.tell("burn")
    interrupt(profiler)
    target.end()
    assert functions()["burn"]["samples"] > 0


def test_constant_reloading_is_looked_at_only_now_and_then(processes, library):
    target = processes.start(build("control/reloader.c", "-DROUNDS=3000", "-DCALLS=1"), library)
    assert target.stdout.readline() == "ready\n"
    recorder = processes.attach("record", "-v", "-p", target.pid)
    target.stdin.write("go\n")
    target.stdin.flush()
    assert target.stdout.readline() == "done\n"
    interrupt(recorder)
    assert recorder.log.read_text().count("probed process") < 1000


def test_a_compiler_at_run_time_is_left_alone(processes, changeling):
    target = Worker(processes.start(changeling))
    recorder = processes.attach("record", "-v", "--exact", "-p", target.pid)
    target.tell("compile", "hello")
    interrupt(recorder)
    assert recorder.log.read_text().count("probed process") == 1
    assert alterations() == [] and calls()["hookable"] == 2
    target.check_unharmed()


def test_no_probe_outlives_a_library_that_is_overwritten(processes, changeling):
    builds = [build_plugin(level, output=f"plugin{level}.so") for level in ("-O0", "-O2")]
    target = Worker(processes.start(changeling))
    recorder = processes.attach("record", "--exact", "-P", "^plugin@plugin.so", "-p", target.pid)
    for library in builds * 3:
        target.tell("reload " + library)
        wait_until(lambda: "plugin.so" in changed_code(target.pid), "the library is probed")
    interrupt(recorder)
    assert alterations() == []
    target.check_unharmed()


def test_a_library_that_is_unloaded_too_often_for_the_budget_gets_samples(processes, changeling):
    library = build_plugin(output="first.so")
    worker = Worker(processes.start(changeling))
    recorder = processes.attach("record", "-p", worker.pid, "-P", "^plugin@plugin.so")

    def is_left_to_samples():
        # Only the unloading of a library that has probes is waited for.
        if "plugin.so" in changed_code(worker.pid):
            worker.tell("reload " + library)
        return "unloaded too often" in tracer("info").stdout

    worker.tell("reload " + library)
    wait_until(is_left_to_samples, "the waits have used up the budget")
    interrupt(recorder)
    worker.check_unharmed()
