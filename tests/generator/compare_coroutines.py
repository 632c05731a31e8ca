#!/usr/bin/env python3
"""Check that the traces of random C++20 coroutine programs equal the programs' own logs.

Each seed gives one program and one way to build it, with GCC or clang. It is traced with the plan
of --exact and with that of a budget. Every stretch for which a coroutine runs, and every call of a
plain function, must be there, in order, under its caller, and with its ending. Those runs, and one
under the default budget, must also print what the program prints alone.

Any helpers that the compiler has not inlined are traced too, but are not compared.
"""
import json
import sys
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

from compare import MODES
from coroutines import OWN_NAME, generate, logged_steps
from driver import check_seeds, make_parser, run

HERE = Path(__file__).resolve().parent


def traced_steps(chrome_json: str) -> Iterator[tuple[bool, str]]:
    """As logged_steps. Only one thread runs at a time, so their events make one sequence."""
    events = [event for event in json.loads(chrome_json)["traceEvents"] if event["ph"] in "BE"]
    stack: list[bool] = []
    for event in sorted(events, key=lambda each: float(each["ts"])):
        if event["ph"] == "B":
            own = OWN_NAME.match(event["name"])
            stack.append(own is not None)
            if own:
                yield True, own[1] + " (under way)" * ("args" in event)
        elif stack.pop():
            yield False, event.get("args", {}).get("ending", "returned")


def calls_of(steps: Iterable[tuple[bool, str]]) -> list[str]:
    """Each call as its path and its ending, in the order in which they began.

    With GCC, the parts that start and destroy a coroutine call the one that resumes it. So a call
    directly below another of its name is taken for a part of that.
    """
    calls: list[str] = []
    stack: list[tuple[str, int]] = []
    for begins, word in steps:
        if not begins:
            ended = stack.pop()
            calls[ended[1]] += f" ({word})" * (ended not in stack[-1:])
        elif stack and stack[-1][0] == word:
            stack.append(stack[-1])
        else:
            calls.append(f"{calls[stack[-1][1]]};{word}" if stack else word)
            stack.append((word, len(calls) - 1))
    return calls


def check(seed: int, tracer: str, folder: Path) -> tuple[int, list[str]]:
    """Return how many calls were compared, and the faults."""
    program = generate(seed)
    (folder / "program.cc").write_text(program.source)
    run([*program.how.split(), "-std=c++20", "-w", "-pthread", f"-I{HERE}", "program.cc", "-o",
         "program"], folder)
    alone = run(["./program"], folder)
    logged = calls_of([*logged_steps(alone, program), (False, "returned")])
    compared, faults = 0, []
    for name, mode in MODES.items():
        output = run([tracer, "record", *mode, "-o", f"{name}.data", "--", "./program"], folder)
        fault = None if output == alone else "it prints something else than alone"
        if mode and not fault:
            traced = calls_of(traced_steps(
                run([tracer, "export", "-i", f"{name}.data", "--format=chrome"], folder)))
            compared += len(logged)
            fault = next((f"call {index} is {found}, but the log has {wanted}"
                          for index, (wanted, found) in enumerate(zip_longest(logged, traced))
                          if wanted != found), None)
        if fault:
            faults.append(f"seed {seed} [{program.how}] {name}: {fault}")
    return compared, faults


if __name__ == "__main__":
    sys.exit(check_seeds(make_parser(__doc__).parse_args(), check))
