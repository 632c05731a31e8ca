"""Writes the C++20 coroutine program of a seed, and reads its log. coroutines.h tells how it logs.

Tasks await each other, hand over by symmetric transfer, wait in a queue that two threads take turns
to drain, step generators, and call plain functions, some of which throw.
"""
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

# Each build, and whether a symmetric transfer is a jump in it. Otherwise it is a call.
BUILDS = [("g++ -O2", True), ("clang++ -O2", True), ("g++ -O0", False), ("clang++ -O0", True),
          ("g++ -O3 -fno-plt", True), ("clang++ -Os", True), ("g++ -O1", False),
          ("g++ -Os -fno-pie -no-pie", True), ("clang++ -O1 -fno-omit-frame-pointer", True),
          ("g++ -O2 -fcf-protection=full -fno-omit-frame-pointer", True),
          ("clang++ -O3 -fno-pie -no-pie", True)]
BEGINS, ENDS, TRANSFERS, THROWS = range(4)
# How many calls one call may lead to.
MOST_CALLS = 150
# Of a function that is written here, or of any part that the compiler has made of it.
OWN_NAME = re.compile(r"(main|drain|(calm|risky|generator|task)\d+)(?![\w:])")


@dataclass
class Routine:
    name: str
    kind: str
    number: int
    is_eager: bool = False
    calls: int = 3


@dataclass
class Writer:
    random: Random
    names: list[str] = field(default_factory=lambda: ["main", "drain"])
    routines: list[Routine] = field(default_factory=list)
    serial: int = 0

    def fresh(self, stem: str) -> str:
        self.serial += 1
        return f"{stem}{self.serial}"

    def condition(self) -> str:
        return f"x >> {self.random.randrange(8)} & {self.random.choice([1, 1, 3])}"

    def pick(self, caller: Routine, kind: str, times: int) -> Routine | None:
        """Pick one of those that are written, and charge the caller for it."""
        choices = [each for each in self.routines
                   if each.kind == kind and caller.calls + each.calls * times <= MOST_CALLS]
        if not choices:
            return None
        chosen = self.random.choice(choices[-3:])
        caller.calls += chosen.calls * times
        return chosen

    def use(self, caller: Routine, callee: Routine, times: int, nesting: int) -> str:
        local = self.fresh("local")
        if callee.kind == "task":
            return (f"{{ auto {local} = {callee.name}(x);"
                    f" co_await {local}.JoinedBy({caller.number}); }}")
        if callee.kind == "generator":
            steps = f" {local}.Step();" * self.random.randrange(4)
            return f"{{ auto {local} = {callee.name}(x);{steps} }}"
        call = f"x += {callee.name}(x); KEEP(x);"
        if caller.kind in ("calm", "risky") or nesting >= 2 or self.random.random() < 0.4:
            return call
        inner = self.block(caller, times, nesting + 1)
        if callee.kind == "risky":
            return f"try {{ {call} {inner} }} catch (int) {{ x += 3; }}"
        return f"{{ Guard<{callee.name}> {local}{{x}}; {inner} }}"

    def statement(self, caller: Routine, times: int, nesting: int) -> str:
        # No function that may be unwound has a destructor to run, so a throw ends all at once.
        choices = {"calm": ["calm", "calm", "generator"],
                   "risky": ["calm", "risky", "throw", "throw"],
                   "generator": ["calm", "risky", "generator", "Pause", "Pause", "Pause"],
                   "task": ["calm", "risky", "generator", "task", "task", "task", "Yield", "Pass"]}
        kind = self.random.choice(choices[caller.kind] + ["if", "loop"] * (nesting < 2))
        if kind == "if":
            return f"if ({self.condition()}) {{ {self.block(caller, times, nesting + 1)} }}"
        if kind == "loop":
            i, laps = self.fresh("i"), self.random.choice([2, 3, 7])
            return (f"for (int {i} = 0; {i} < {laps}; ++{i}) {{"
                    f" {self.block(caller, times * laps, nesting + 1)} }}")
        if kind == "throw":
            return f"if (({self.condition()}) == 0) {{ Log(kThrows); throw 1; }}"
        if kind in ("Pause", "Yield", "Pass"):
            caller.calls += times
            return f"co_await {kind}{{{{{caller.number}}}}};"
        if callee := self.pick(caller, kind, times):
            return self.use(caller, callee, times, nesting)
        return f"x = x * {self.random.randrange(3, 99, 2)} + (x >> 7) + 1;"

    def block(self, caller: Routine, times: int, nesting: int) -> str:
        return "\n".join(self.statement(caller, times, nesting)
                         for _ in range(self.random.randint(1, 3 - min(nesting, 1))))

    def routine(self, kind: str) -> str:
        routine = Routine(self.fresh(kind), kind, len(self.names),
                          is_eager=kind == "task" and self.random.random() < 0.25)
        self.names.append(routine.name)
        body = self.block(routine, 1, 0)
        self.routines.append(routine)
        if kind in ("calm", "risky"):
            return (f"FUNCTION word {routine.name}(word x) {{ Log(kBegins, {routine.number});\n"
                    f"{body}\nLog(kEnds); return x; }}")
        # An eager task must not be done before it is joined.
        start = f"co_await Yield{{{{{routine.number}}}}};" * routine.is_eager
        return (f"FUNCTION Task<{routine.number}, {str(routine.is_eager).lower()}>"
                f" {routine.name}(word x) {{ {start}\n{body}\nco_return; }}")

    def main(self) -> str:
        tasks = [each for each in self.routines if each.kind == "task"][-3:]
        lines = [f"auto root{n} = {task.name}({self.random.randrange(1 << 16)});"
                 + f" Enqueue(root{n}.handle);" * (not task.is_eager)
                 for n, task in enumerate(tasks)]
        turn = f"drain({self.random.randint(2, 9)});"
        other = "RunInThread(in_thread);" * (self.random.random() < 0.4)
        return "\n".join([
            "FUNCTION void drain(int turns) { Log(kBegins, 1);",
            "while (turns-- > 0 && IsAnyReady()) Dequeue().resume();", "Log(kEnds); }",
            f"void* in_thread(void* unused) {{ {turn} return unused; }}",
            "int main() { Log(kBegins, 0); {", *lines,
            f"while (IsAnyReady()) {{ {turn} {other} }} }}", "PrintLog(); }"])


@dataclass
class CoroutineProgram:
    source: str
    names: list[str]  # By the number that the log gives.
    how: str
    transfers_by_jump: bool


def generate(seed: int) -> CoroutineProgram:
    writer = Writer(Random(f"coroutines {seed}"))
    kinds = [writer.random.choice(["calm", "risky", "generator", "task"])
             for _ in range(writer.random.randint(4, 8))]
    parts = [writer.routine(kind) for kind in ["calm", "risky", *kinds, "task", "task", "task"]]
    source = "\n".join(['#include "coroutines.h"', *parts, writer.main(), ""])
    return CoroutineProgram(source, writer.names, *BUILDS[seed % len(BUILDS)])


def logged_steps(output: str, program: CoroutineProgram) -> Iterator[tuple[bool, str]]:
    """Yield (True, name) where a call begins, and (False, ending) where the innermost one ends."""
    stack: list[str] = []
    waits_for_transfer: list[bool] = []

    def end(ending: str) -> tuple[bool, str]:
        stack.pop()
        waits_for_transfer.pop()
        return False, ending

    for who, event in (divmod(int(word), 4) for word in output.split()):
        if event == BEGINS:
            stack.append(program.names[who])
            waits_for_transfer.append(False)
            yield True, stack[-1]
        elif event == THROWS:
            while stack[-1].startswith("risky"):
                yield end("unwound")
        elif event == TRANSFERS and not program.transfers_by_jump:
            waits_for_transfer[-1] = True
        else:
            yield end("returned")
            while waits_for_transfer[-1]:
                yield end("returned")
