"""What the benchmarks share: where the tracer is, and how a command is run and measured."""
import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("BUILD", "build")
TRACER = str(BUILD / "bpftrace-graph")
MEGABYTE = 1 << 20


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(command: list[str]) -> tuple[float, float, float]:
    """Return the seconds by the clock, the seconds on a CPU, and the peak memory in MB."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@contextlib.contextmanager
def running(*command: str, ended_by: int = signal.SIGKILL,
            **options: Any) -> Iterator["subprocess.Popen[str]"]:
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(ended_by)


@contextlib.contextmanager
def traced(pid: int, *options: str) -> Iterator[int]:
    """Record the process for as long as the block runs. Yield the tracer's pid."""
    with subprocess.Popen([TRACER, "record", "-p", str(pid), *options], stderr=subprocess.PIPE,
                          text=True) as tracer:
        try:
            if not any("Ctrl-C" in line for line in tracer.stderr or []):
                raise RuntimeError("the tracer did not attach")
            yield tracer.pid
        finally:
            tracer.send_signal(signal.SIGTERM)
            tracer.communicate()


def traced_functions() -> tuple[dict[str, Any], float]:
    """Return the rows of the latest recording's report by name, and the seconds that it spans."""
    report, info = (json.loads(subprocess.run([TRACER, view, "--format", "json"], check=True,
                                              capture_output=True).stdout)
                    for view in ("report", "info"))
    return {row["name"]: row for row in report["functions"]}, info["duration_ns"] / 1e9
