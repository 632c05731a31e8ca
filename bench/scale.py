#!/usr/bin/env python3
"""Many functions, many events, and how true a time is after the probes' cost. Run as root."""
import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import ROOT, TRACER, output_of

FUNCTION = """
.type f{0}, @function
f{0}: .cfi_startproc
  push %rbx; .cfi_adjust_cfa_offset 8
  mov %rdi, %rbx; test %rdi, %rdi; je 1f
  lea -1(%rdi), %rdi; call f{1}
  add %rbx, %rax; cmp $9, %rax; jle 1f
  xor %eax, %eax
1: pop %rbx; .cfi_adjust_cfa_offset -8
  ret
.cfi_endproc
.size f{0}, . - f{0}
"""


def attach_and_leave(functions: int, mode: str) -> tuple[float, float]:
    """Return the seconds until the tracer is attached, and those from Ctrl-C to its end."""
    with subprocess.Popen([f"./many{functions}"], stdin=subprocess.PIPE) as target:
        start = time.monotonic()
        with subprocess.Popen([TRACER, "record", mode, "-p", str(target.pid)],
                              stderr=subprocess.PIPE, text=True) as tracer:
            if not any("Ctrl-C" in line for line in tracer.stderr or []):
                raise RuntimeError("the tracer did not attach")
            attached = time.monotonic()
            tracer.send_signal(signal.SIGTERM)
            tracer.communicate()
        return attached - start, time.monotonic() - attached


def many_functions(rounds: int) -> None:
    print(f"{'functions':>10}{'mode':>14}{'attach s':>10}{'leave s':>9}")
    for count in (10_000, 100_000):
        code = "".join(FUNCTION.format(n, (n * 7 + 1) % count) for n in range(count))
        Path("many.s").write_text(code + '.section .note.GNU-stack,"",@progbits\n')
        Path("many.c").write_text("int getchar(void); int main(void) { getchar(); }")
        output_of("gcc", "many.c", "many.s", "-o", f"many{count}")
        for mode in ("--overhead=5", "--exact"):
            attach, leave = map(min, zip(*(attach_and_leave(count, mode) for _ in range(rounds))))
            print(f"{count:10,}{mode:>14}{attach:10.2f}{leave:9.2f}")


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def flat_out(seconds: int) -> None:
    threads = str(os.cpu_count())
    command = [TRACER, "record", "--exact", "--", "./leaf", "threads", threads, str(seconds + 1)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tracer:
        time.sleep(3)
        early = peak_megabytes(tracer.pid)
        time.sleep(seconds - 3)
        late = peak_megabytes(tracer.pid)
        made = int(tracer.communicate()[0].split()[1])
    report = json.loads(output_of(TRACER, "report", "--format", "json"))
    held = sum(row["calls"] for row in report["functions"] if row["name"] == "leaf")
    print(f"\n{threads} threads flat out: {made:,} calls made, {held:,} recorded, "
          f"{report['lost_events']} events lost; {early:.1f} MB after 3 s, "
          f"{late:.1f} MB after {seconds} s")


def reported_time(pairs: int) -> None:
    def nested(laps: int, *prefix: str) -> int:
        return int(output_of(*prefix, "./leaf", "nested", "200", str(laps)).split()[1])

    laps = 1000
    for _ in range(3):
        laps = round(laps * 1e6 / nested(laps))
    print("\na function that makes 1,000 calls, in ms: alone, traced, reported")
    errors = []
    for _ in range(pairs):
        alone = nested(laps)
        traced = nested(laps, TRACER, "record", "--exact", "--")
        rows = json.loads(output_of(TRACER, "report", "--format", "json"))["functions"]
        reported = next(row["p50_ns"] for row in rows if row["name"] == "one_millisecond")
        errors.append(reported / alone - 1)
        print(f"{alone / 1e6:8.2f}{traced / 1e6:8.2f}{reported / 1e6:8.2f}{errors[-1]:+8.0%}")
    print(f"the median is off by {statistics.median(errors):+.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        output_of("gcc", "-O2", str(ROOT / "bench" / "leaf.c"), "-o", "leaf")
        many_functions(options.rounds)
        flat_out(options.seconds)
        reported_time(3 * options.rounds)


if __name__ == "__main__":
    main()
