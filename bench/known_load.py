#!/usr/bin/env python3
"""Holds `record -p PID`, with no other flag, against a server that knows its own figures.

Each shape of load is measured untraced, traced and untraced again. Run as root.
"""
import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from measuring import ROOT, output_of, running, traced, traced_functions

TRACED_SECONDS = 8
UNTRACED_SECONDS = 2
PERF_PERIOD_NS = 200_003


class Shape(NamedTuple):
    arguments: str
    plugins: int = 0
    rivals: int = 0  # Busy processes that compete for the CPUs.
    scans: bool = False


SHAPES = {
    "paced": Shape("1 spinning 30000"),
    "flat-out": Shape("1 threads 0"),
    "starved": Shape("8 threads 0", rivals=2),
    "wide": Shape("1 spinning 30000", plugins=20_000),
    "prefork": Shape("64 processes 8000", plugins=20_000),
    "burst": Shape("1 threads 5", plugins=20_000, scans=True),
}


class Server:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process
        time.sleep(0.5)
        children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True,
                                  text=True).stdout
        self.pids = [str(process.pid), *children.split()]
        self.asked_at = self.cpu_seconds = 0.0

    def ask(self, line: str = "") -> dict[str, Any]:
        """What has happened since the last question."""
        assert self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        facts: dict[str, Any] = json.loads(self.process.stdout.readline())
        now = time.monotonic()
        cpu_seconds = sum(int(file.read_text().split()[0]) / 1e9 for pid in self.pids
                          for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
        facts["seconds"] = now - self.asked_at
        facts["cpus"] = (cpu_seconds - self.cpu_seconds) / facts["seconds"]
        facts["rate"] = facts["calls"]["handle"] / facts["seconds"]
        self.asked_at, self.cpu_seconds = now, cpu_seconds
        return facts

    def watch(self, seconds: float, line: str) -> dict[str, Any]:
        self.ask()
        time.sleep(seconds)
        return self.ask(line)

    def self_times_by_perf(self) -> dict[str, float]:
        output_of("perf", "record", "-qo", "perf.data", "-e", "cpu-clock",
                  "-c", str(PERF_PERIOD_NS), "-p", ",".join(self.pids),
                  "sleep", str(UNTRACED_SECONDS))
        table = output_of("perf", "report", "-i", "perf.data", "--stdio", "-q", "-F", "period,sym")
        rows = (row.split() for row in table.splitlines())
        return {row[2]: float(row[0]) for row in rows if len(row) == 3}


def print_accuracy(truth: dict[str, Any], self_times: dict[str, float],
                   lists_functions: bool) -> list[bool]:
    """Return for each function whether its interval holds the truth."""
    rows, seconds = traced_functions()
    nothing = {"calls": 0, "calls_low": 0, "calls_high": 0, "self_ns": 0}
    errors, holds = [], []
    for name, count in truth["calls"].items():
        row = rows.get(name, nothing)
        # The run is a few milliseconds longer than the time between the two questions.
        true_calls = count * seconds / truth["seconds"]
        holds.append(row["calls_low"] <= true_calls <= (row["calls_high"] or 0))
        if count >= truth["calls"]["handle"] / 100:
            errors.append(abs(row["calls"] / true_calls - 1))
        if lists_functions:
            print(f"    {name:14}{true_calls:12,.0f}{row['calls'] / true_calls - 1:+8.1%}"
                  f"{row['calls_low']:14,} to {row['calls_high']:,}")
    ours = {name: rows.get(name, nothing)["self_ns"] for name in truth["calls"]}
    perfs = {name: self_times.get(name, 0) for name in truth["calls"]}
    points = max(abs(ours[name] / sum(ours.values()) - perfs[name] / sum(perfs.values()))
                 for name in ours)
    print(f"  counts off by {statistics.median(errors):.1%} at the median, {max(errors):.1%} at "
          f"worst; {sum(holds)} of {len(holds)} intervals hold; "
          f"self times within {100 * points:.1f} points of perf's")
    return holds


def measure(name: str, lists_functions: bool) -> list[bool]:
    shape = SHAPES[name]
    line = "scan" if shape.scans else ""
    output_of("gcc", "-O2", "-pthread", f"-I{ROOT}", str(ROOT / "bench" / "known_server.c"),
              *([f"-DPLUGINS={shape.plugins}"] if shape.plugins else []), "-o", "server")
    with contextlib.ExitStack() as stack:
        server = Server(stack.enter_context(running("./server", *shape.arguments.split())))
        for _ in range(shape.rivals):
            stack.enter_context(running("sh", "-c", "while :; do :; done"))
        self_times = {} if shape.scans else server.self_times_by_perf()
        before = server.watch(UNTRACED_SECONDS, line)
        start = time.monotonic()
        with traced(server.process.pid):
            during = server.watch(TRACED_SECONDS, line)
        overrun = time.monotonic() - start - during["seconds"]
        after = server.watch(UNTRACED_SECONDS, line)
    alone = {key: (before[key] + after[key]) / 2 for key in before if key != "calls"}
    print(f"{name}: {overrun:.2f} s to attach and leave")
    if shape.scans:
        print(f"  a scan of 2 million tiny calls: {alone['scan_ms']:.0f} ms, "
              f"traced {during['scan_ms'] - alone['scan_ms']:+.0f} ms")
        return []
    print(f"  throughput {during['rate'] / alone['rate']:.1%}, "
          f"CPUs {alone['cpus']:.2f} -> {during['cpus']:.2f}, "
          f"p99 {alone['p99_us']:.0f} -> {during['p99_us']} us, "
          f"p99.9 {alone['p999_us']:.0f} -> {during['p999_us']} us")
    return print_accuracy(during, self_times, lists_functions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join(SHAPES)} (default: all)")
    parser.add_argument("--functions", action="store_true", help="list each function's count")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        holds = [each for name in options.shapes or SHAPES
                 for each in measure(name, options.functions)]
    print(f"{sum(holds)} of {len(holds)} intervals hold the truth")


if __name__ == "__main__":
    main()
