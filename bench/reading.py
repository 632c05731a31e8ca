#!/usr/bin/env python3
"""Measure a recording's size and `report`, beside uftrace's on the same program. Run as root.

With no PROGRAM it traces nested_calls.c at two sizes, a tenth and the whole, and shows how time and
memory grow. A peak is never shown as less than this script's own size, which a child starts with.
"""
import argparse
import json
import os
import tempfile
from pathlib import Path

from measuring import ROOT, TRACER, measure, output_of


def compare(command: list[str], rounds: int) -> tuple[int, float, float]:
    """Print both tools' figures. Return our calls, CPU seconds and peak memory in MB."""
    output_of("uftrace", "record", "-P", ".", "--no-libcall", "--no-event", *command)
    output_of(TRACER, "record", "--exact", "--", *command)
    held = json.loads(output_of(TRACER, "info", "--format", "json"))
    rows = output_of("uftrace", "report", "-f", "call").splitlines()[2:]
    their_calls = sum(int(row.split()[0]) for row in rows)
    their_bytes = sum(file.stat().st_size for file in Path("uftrace.data").glob("*.dat"))
    sides = [("uftrace", "uftrace", their_calls, their_bytes),
             ("bpftrace-graph", TRACER, held["calls"], held["file_bytes"])]
    runs = [[measure([side[1], "report"]) for side in sides] for _ in range(rounds)]
    print(f"\n{f'best of {rounds}':16}{'calls':>12}{'bytes/event':>13}{'CPU ns/call':>13}"
          f"{'speed-up':>10}{'peak MB':>9}")
    costs: list[float] = []
    for (name, _, calls, size), results in zip(sides, zip(*runs)):
        costs.append(min(on_cpu for _, on_cpu, _ in results) / calls)
        print(f"{name:16}{calls:12,}{size / calls / 2:13.2f}{costs[-1] * 1e9:13.0f}"
              f"{costs[0] / costs[-1]:10.1f}{max(peak for _, _, peak in results):9.0f}")
    return held["calls"], costs[1] * held["calls"], max(ours[2] for _, ours in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?")
    parser.add_argument("--calls", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    program = options.program and os.path.abspath(options.program)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if program:
            compare([program], options.rounds)
            return
        # Patchable entries let uftrace see even the smallest functions.
        output_of("gcc", "-O2", "-fpatchable-function-entry=5", "-o", "nested",
                  str(ROOT / "bench" / "nested_calls.c"))
        small, large = (compare(["./nested", str(calls)], options.rounds)
                        for calls in (options.calls // 10, options.calls))
    print(f"\n{large[0] / small[0]:.1f} times the calls take {large[1] / small[1]:.1f} times the "
          f"CPU time ({small[1]:.2f} s, {large[1]:.2f} s) and {large[2] / small[2]:.1f} times the "
          f"memory ({small[2]:.0f} MB, {large[2]:.0f} MB)")


if __name__ == "__main__":
    main()
