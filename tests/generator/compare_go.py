#!/usr/bin/env python3
"""Check that the traces of random Go programs equal the programs' own logs.

Each seed gives one program, one release of Go and one way to build it. It is traced with --exact,
with and without -k. Every goroutine's calls must be there, in order, under their callers, and with
their endings; with -k so must its sleeps and its calls of getppid. No call may be found under way.
Those runs, and one with -k under the default budget, must also print what the program prints alone.
"""
import json
import os
import shutil
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from driver import check_seeds, make_parser, run
from go_programs import GoProgram, generate

HERE = Path(__file__).resolve().parent
BUILDS: list[list[str]] = [[], ["-ldflags=-s -w"], ["-gcflags=-N -l"],
                           ["-ldflags=-s -w", "-buildmode=pie"], ["-gcflags=-l"]]
# The functions that log, then their helpers too, and then the standard library as well.
SELECTIONS: list[list[str]] = [[r"--probe=^main\.f\d+$"], [r"--probe=^main\."], []]
MODES = {"exact": ["--exact"], "kernel": ["--exact", "-k"], "default": ["-k"]}
# What the log's marks stand for, where -k shows them.
KERNEL_FRAMES = {"s": "[parked: sleep]", "p": "sys_getppid_[k]"}


@dataclass
class Call:
    name: str
    ending: str = "returned"
    callees: list["Call"] = field(default_factory=list)

    def __str__(self) -> str:
        inside = f"({' '.join(map(str, self.callees))})" if self.callees else ""
        return f"{self.name}{inside}{'' if self.ending == 'returned' else '!' + self.ending}"


def only(names: set[str], calls: list[Call]) -> list[Call]:
    """The trees of the calls with these names. Any other gives way to its callees."""
    kept = []
    for call in calls:
        callees = only(names, call.callees)
        kept += [Call(call.name, call.ending, callees)] if call.name in names else callees
    return kept


def logged_calls(output: str, program: GoProgram) -> list[Call]:
    top = Call("")
    for line in output.splitlines()[1:]:
        stack = [top]
        for mark, number in ((word[0], int(word[1:])) for word in line.split()):
            if mark == "+":
                stack[-1].callees.append(Call(f"main.{program.names[number]}"))
                stack.append(stack[-1].callees[-1])
            elif mark in KERNEL_FRAMES:
                stack[-1].callees.append(Call(KERNEL_FRAMES[mark]))
            else:
                for call in stack[number + 1:]:
                    call.ending = "unwound" if mark == "!" else "returned"
                del stack[number + 1:]
    return top.callees


def traced_calls(chrome_json: str) -> list[Call]:
    top = Call("")
    stacks: dict[int, list[Call]] = defaultdict(lambda: [top])
    for event in json.loads(chrome_json)["traceEvents"]:
        stack = stacks[event["tid"]]
        if event["ph"] == "B":
            call = Call(event["name"])
            if "beginning" in event.get("args", {}):
                call.ending = "under way"
            stack[-1].callees.append(call)
            stack.append(call)
        elif event["ph"] == "E" and (call := stack.pop()).ending == "returned":
            call.ending = event.get("args", {}).get("ending", "returned")
    return top.callees


def first_phantom(calls: list[Call]) -> str | None:
    """Every call of user code was seen to begin, including those that the log does not have."""
    for call in calls:
        if call.ending == "under way" and not call.name.endswith("_[k]"):
            return f"{call.name} is found under way"
        if fault := first_phantom(call.callees):
            return fault
    return None


def first_difference(logged: list[Call], traced: list[Call], names: set[str]) -> str | None:
    """Goroutines run in no fixed order, so their trees are compared as sets."""
    wanted, found = (Counter(str(call) for call in only(names, calls) if call.name[:5] == "main.")
                     for calls in (logged, traced))
    if wanted == found:
        return None
    missing, extra = (min(trees, key=len, default="nothing")
                      for trees in (wanted - found, found - wanted))
    return f"the trace has\n  {extra[:2000]}\nbut the log has\n  {missing[:2000]}"


def count(calls: list[Call]) -> int:
    return sum(1 + count(call.callees) for call in calls)


def check(seed: int, compilers: list[str], modes: list[str], tracer: str,
          folder: Path) -> tuple[int, list[str]]:
    """Return how many calls were compared, and the faults."""
    program = generate(seed)
    how = [compilers[seed % len(compilers)], "build", *BUILDS[seed % len(BUILDS)]]
    (folder / "program.go").write_text(program.source)
    shutil.copy(HERE / "runtime.go", folder)
    run([*how, "-o", "program", "program.go", "runtime.go"], folder)
    alone = run(["./program"], folder)
    logged = logged_calls(alone, program)
    selection = [*SELECTIONS[seed % len(SELECTIONS)],
                 *(f"--no-probe=main.{name}" for name in program.untraced)]
    compared, faults = 0, []
    for name in modes:
        mode = MODES[name]
        output = run([tracer, "record", *mode, *selection, "--buffer-size=8MB", "-o",
                      f"{name}.data", "--", "./program"], folder)
        exported = run([tracer, "export", "-i", f"{name}.data", "--format=chrome"], folder)
        fault = None if output == alone else "it prints something else than alone"
        if "--exact" in mode and not fault:
            names = {f"main.{each}" for each in program.names if each not in program.untraced}
            names.update(KERNEL_FRAMES.values() if "-k" in mode else [])
            traced = traced_calls(exported)
            compared += count(only(names, logged))
            fault = first_phantom(traced) or first_difference(logged, traced, names)
        if fault:
            faults.append(f"seed {seed} [{' '.join(how)}] {name}: {fault}")
    return compared, faults


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--go", action="append", help="a go command to build with; seeds take "
                        "turns (default: the one on PATH, and that of build/conda)")
    parser.add_argument("--mode", action="append", choices=MODES, help="only this way to trace")
    arguments = parser.parse_args()
    modes = arguments.mode or list(MODES)
    compilers = [os.path.abspath(each) if "/" in each else each
                 for each in arguments.go or ["go", "build/conda/bin/go"]]
    os.environ.pop("GOROOT", None)
    os.environ.update(CGO_ENABLED="0", GOTOOLCHAIN="local")
    return check_seeds(
        arguments, lambda seed, tracer, folder: check(seed, compilers, modes, tracer, folder))


if __name__ == "__main__":
    sys.exit(main())
