"""Kills the tracer at a random moment, and checks that it has left no breakpoint."""
import os
import signal
import subprocess
import time
from pathlib import Path

from faults import changed_code
from harness import TIMEOUT_S, TRACER, run, wait_until

# The line of the log after which the kill comes, the longest delay, and the tracer's options.
MOMENTS = {
    "linking": ("planned", 0.02, ["--exact"]),
    "closing": ("Ctrl-C", 0.02, ["--exact"]),
    "closing shards": ("Ctrl-C", 0.03, []),
    "slicing": ("Ctrl-C", 0.4, []),
}


def build_wide_program(count=1500):
    """It has many functions. After SIGUSR1 it calls them all without pause, until the next."""
    Path("wide.c").write_text("\n".join([
        "#include <signal.h>", "#include <unistd.h>", "volatile int sink, is_busy;",
        *(f"void f{index}(void) {{ if (sink < 0) sink += getpid(); }}" for index in range(count)),
        "void toggle(int number) { is_busy = !is_busy; }",
        "int main(void) { signal(SIGUSR1, toggle); write(1, \"\\n\", 1);",
        "for (;;) { if (!is_busy) { usleep(10000); continue; }",
        *(f"f{index}();" for index in range(count)), "} }"]))
    run("gcc", "-O0", "wide.c", "-o", "wide")
    return os.path.abspath("wide")


def start_wide_program(processes, program):
    target = processes.start(program)
    target.stdout.readline()
    return target


def kill_at_random(processes, target, moment, random):
    line, longest_delay, options = MOMENTS[moment]
    if moment == "slicing":
        target.send_signal(signal.SIGUSR1)
    recorder = processes.start(TRACER, "record", "-v", "-p", target.pid, *options,
                               stderr=subprocess.PIPE)
    assert any(line in each for each in recorder.stderr)
    if moment.startswith("closing"):
        recorder.send_signal(signal.SIGINT)
    time.sleep(random.uniform(0, longest_delay))
    os.killpg(recorder.pid, signal.SIGKILL)
    recorder.communicate(timeout=TIMEOUT_S)
    if moment == "slicing":
        target.send_signal(signal.SIGUSR1)
    # On some kernels a janitor has yet to finish.
    wait_until(lambda: changed_code(target.pid) == [], f"no breakpoint is left after {moment}")
    assert target.poll() is None
