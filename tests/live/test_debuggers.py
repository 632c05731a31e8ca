"""The tracer steps aside while a debugger is attached, and comes back afterwards."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from faults import OWN_FUNCTIONS, Worker, address_of, build_plugin, calls, changed_code
from harness import TIMEOUT_S, build, functions, interrupt, report, tracer, wait_until

EXACT = ["--exact", *OWN_FUNCTIONS]


@pytest.fixture(scope="session")
def debugger_program(tmp_path_factory):
    return build("faults/debugger.c", output=tmp_path_factory.mktemp("debugger") / "debugger")


def wait_for_return(recorder, pid):
    wait_until(lambda: f"probed process {pid}" in recorder.log.read_text().partition("has left")[2],
               "the probes are back")


def was_debugged():
    return "debugged" in [anomaly["name"] for anomaly in report()["anomalies"]]


class Gdb:
    """gdb, attached to a process that it lets run to a breakpoint in `rare`."""

    def __init__(self, processes, pid):
        self.process = processes.start(
            "gdb", "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", pid,
            "-ex", "break *rare", "-ex", "echo attached\\n", "-ex", "continue", "-ex", "detach",
            stderr=subprocess.STDOUT)
        assert "attached\n" in self.process.stdout
        wait_until(lambda: "S (sleeping)" in Path(f"/proc/{pid}/status").read_text(), "it runs")

    def stop_and_leave(self, worker):
        worker.tell("rare")
        output = self.process.communicate(timeout=TIMEOUT_S)[0]
        assert "Breakpoint 1, " in output and "detached" in output


@pytest.mark.parametrize("way", ["attach", "seize", "poll"])
def test_its_first_look_finds_no_breakpoint(processes, changeling, debugger_program, way):
    target = Worker(processes.start(changeling))
    recorder = processes.attach("record", "-v", "--exact", "-p", target.pid)
    target.tell("hello")
    debugger = processes.start(debugger_program, way, target.pid,
                               address_of(changeling, "hookable"))
    assert debugger.stdout.readline() == "planted\n"
    target.send("hello")
    debugger.communicate("\n", timeout=TIMEOUT_S)
    assert debugger.returncode == 0
    target.expect("ok")
    wait_for_return(recorder, target.pid)
    target.tell("burn")
    interrupt(recorder)
    assert calls()["burn"] == 1 and was_debugged()
    assert "gap: probes taken out" in tracer("replay").stdout
    target.check_unharmed()


# gdb also keeps a breakpoint in the loader, and at its end puts back the byte that it found.
@pytest.mark.parametrize("gdb_is_first", [True, False])
def test_gdb_outlasts_the_run(processes, worker, gdb_is_first):
    debugger = Gdb(processes, worker.pid) if gdb_is_first else None
    recorder = processes.attach("record", "-p", worker.pid, *EXACT)
    debugger = debugger or Gdb(processes, worker.pid)
    worker.tell("work 80")
    interrupt(recorder)
    assert "debugger" in recorder.log.read_text()
    debugger.stop_and_leave(worker)
    worker.tell("use " + build_plugin(), "rare")
    worker.check_unharmed()


def test_the_probes_of_another_target_do_not_swallow_its_breakpoint(processes, worker_program):
    worker, other = (Worker.start(processes, worker_program) for _ in range(2))
    recorder = processes.attach("record", "-v", "-p", f"{worker.pid},{other.pid}", *EXACT)
    debugger = Gdb(processes, worker.pid)
    assert "worker" not in changed_code(other.pid)
    debugger.stop_and_leave(worker)
    wait_for_return(recorder, other.pid)
    other.tell("work 80")
    interrupt(recorder)
    assert calls()["work"] == 1
    worker.check_unharmed()
    other.check_unharmed()


def test_the_gap_has_samples(processes, changeling):
    target = Worker(processes.start(changeling))
    recorder = processes.attach("record", "-v", "-p", target.pid)
    debugger = processes.start("gdb", "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                               "-p", target.pid, "-ex", "continue", "-ex", "detach",
                               stderr=subprocess.STDOUT)
    wait_until(lambda: "stepped aside" in recorder.log.read_text(), "it has stepped aside")
    target.tell("burn")
    os.kill(target.pid, signal.SIGINT)
    debugger.communicate(timeout=TIMEOUT_S)
    wait_for_return(recorder, target.pid)
    interrupt(recorder)
    burn = functions()["burn"]
    assert burn["estimated"] and burn["total_ns"] > 0 and was_debugged()
    target.check_unharmed()
