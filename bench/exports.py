#!/usr/bin/env python3
"""Export ten million calls, beside `uftrace dump --chrome` on the same program. Run as root.

It needs `make test-programs`. Timelines go to /dev/null, so that the disk is not measured.
"""
import argparse
import json
import os
import tempfile
from pathlib import Path

from measuring import MEGABYTE, ROOT, TRACER, measure, output_of


def record(calls: int) -> None:
    source = str(ROOT / "bench" / "nested_calls.c")
    output_of("gcc", "-O2", "-o", "plain", source)
    output_of("gcc", "-O2", "-pg", "-o", "instrumented", source)
    output_of("uftrace", "record", "--no-libcall", "--no-event", "./instrumented", str(calls))
    output_of(TRACER, "record", "--exact", "--", "./plain", str(calls))
    held = json.loads(output_of(TRACER, "info", "--format", "json"))
    print(f"recorded {held['calls']:,} calls, with {held['lost_events']:,} events lost")


def compare_exports(rounds: int) -> None:
    commands = {"uftrace dump --chrome": ["uftrace", "dump", "--chrome"]}
    for kind, path in (("perfetto", "-"), ("chrome", "-"), ("html", "report.html")):
        commands[f"export --format {kind}"] = [TRACER, "export", "--format", kind, "-o", path]
    runs = [[measure(command) for command in commands.values()] for _ in range(rounds)]
    best = [min(of_command) for of_command in zip(*runs)]
    print(f"{f'best of {rounds}':26}{'seconds':>9}{'on CPU':>9}{'to uftrace':>12}{'peak MB':>9}")
    for name, (seconds, on_cpu, peak) in zip(commands, best):
        print(f"{name:26}{seconds:9.2f}{on_cpu:9.2f}{seconds / best[0][0]:12.2f}{peak:9.0f}")


def open_report() -> None:
    report = Path("report.html").resolve()
    page = json.loads(output_of("node", str(ROOT / "tests/live/browser/time_report.js"),
                                str(report)))
    print(f"the HTML report is {report.stat().st_size / MEGABYTE:.1f} MB, and shows its timeline "
          f"after {page['seconds']:.2f} s. It says:", *page["thinned"], sep="\n  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        record(options.calls)
        compare_exports(options.rounds)
        open_report()


if __name__ == "__main__":
    main()
