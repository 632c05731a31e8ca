"""Writes the random Go program of a seed. runtime.go tells how it logs its calls."""
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from random import Random

# How many calls one call may lead to.
MOST_CALLS = 150
PANICS = ['panic("on purpose")', "x += *nowhere", "x += word([]int{1}[x|1])", "x /= x &^ x"]


class Escape(IntEnum):
    """How a call may end, other than by its return. Each includes those before it."""
    NONE = 0
    PANIC = 1
    GOEXIT = 2


@dataclass
class Function:
    name: str
    escape: Escape
    calls: int = 1
    source: str = ""


@dataclass
class GoProgram:
    names: list[str]  # By the number that the log gives.
    source: str
    untraced: list[str]


@dataclass
class Writer:
    random: Random
    functions: list[Function] = field(default_factory=list)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def condition(self) -> str:
        return f"x>>{self.random.randrange(8)}%{self.random.choice([2, 3])} == 0"

    def callee(self, caller: Function, escape: Escape, times: int = 1) -> Function | None:
        fitting = [each for each in self.functions
                   if each.escape <= escape and caller.calls + times * each.calls <= MOST_CALLS]
        if not fitting:
            return None
        chosen = self.random.choice(fitting[-6:] if self.chance(0.7) else fitting)
        caller.calls += times * chosen.calls
        return chosen

    def call(self, caller: Function, escape: Escape, times: int = 1) -> str:
        callee = self.callee(caller, escape, times)
        if callee is None:
            return "x++"
        target = callee.name
        if self.chance(0.2):
            target = f"table[{self.functions.index(callee)}]"
        return f"x += l.returned({target}(l, x*31+{self.random.randrange(99)}))"

    def goroutine(self, caller: Function) -> str:
        """Nothing may panic past the start of a goroutine, but it may leave by Goexit."""
        kind = self.random.choice(["await", "beside", "select", "pool", "detach"])
        channel = f"make(chan word, {int(kind == 'detach' or self.chance(0.3))})"
        callee = self.callee(caller, Escape.GOEXIT, 3 if kind == "pool" else 1)
        if callee is None:
            return "x++"
        root = callee.name if callee.escape == Escape.NONE else f"guarded({callee.name})"
        if kind == "pool":
            return (f"{{ c := {channel}; for i := word(0); i < 3; i++ {{ spawn({root}, x+i, c) }}; "
                    "x += <-c + <-c + <-c }")
        start = f"spawn({root}, x, {channel})"
        if kind == "beside":
            return f"{{ c := {start}; {self.call(caller, Escape.NONE)}; x += <-c }}"
        if kind == "select":
            return f"select {{ case y := <-{start}: x += y; case <-make(chan word): }}"
        return f"x += <-{start}" if kind == "await" else start

    def runtime_work(self) -> str:
        return self.random.choice([
            f"sleep(l, {self.random.choice([1, 50, 300])})", "sleep(l, 1)", "askParent(l)",
            "askParent(l)", "runtime.Gosched()", "contend()", "x += passThroughPipe(x)",
            f"x += hashFreshPages({self.random.choice([1, 8])})",
            "if x%8 == 0 { runtime.GC() }",
            "runtime.LockOSThread(); sleep(l, 1); runtime.UnlockOSThread()"])

    def statement(self, function: Function, escape: Escape) -> str:
        choices: list[tuple[float, Callable[[], str]]] = [
            (4, lambda: self.call(function, escape)),
            (1, lambda: f"if {self.condition()} {{ {self.call(function, escape)} }}"),
            (1, lambda: f"for i := 0; i < 3; i++ {{ {self.call(function, escape, 3)} }}"),
            (0.5, lambda: f"if {self.condition()} {{ return x }}"),
            (2, lambda: self.goroutine(function)),
            (3, self.runtime_work),
            (1.5 * (escape >= Escape.PANIC),
             lambda: f"if {self.condition()} {{ {self.random.choice(PANICS)} }}"),
            (escape == Escape.GOEXIT, lambda: f"if {self.condition()} {{ runtime.Goexit() }}"),
        ]
        return self.random.choices([make for _, make in choices],
                                   [weight for weight, _ in choices])[0]()

    def deferred(self, function: Function) -> str:
        """A defer in a loop is not open-coded, and so is run by the runtime."""
        if self.chance(0.4):
            return (f"for i := 0; i < 2; i++ {{ "
                    f"defer func() {{ {self.call(function, Escape.NONE, 2)} }}() }}")
        return f"defer func() {{ {self.call(function, Escape.NONE)} }}()"

    def recovery(self, function: Function, may_panic_again: bool) -> str:
        again = f'if {self.condition()} {{ panic("again") }}; ' * may_panic_again
        return (f"defer func() {{ if recover() != nil {{ {self.call(function, Escape.NONE)}; "
                f"{again}l.unwindTo(depth) }} }}()")

    def add_function(self, escape: Escape, length: int) -> None:
        number = len(self.functions)
        function = Function(f"f{number}", escape)
        lines = [f"depth := l.enter({number})", "_ = depth"]
        if self.chance(0.25):
            # A large frame makes the stack grow, and so move.
            size = self.random.choice([100, 700, 5000])
            lines += [f"var room [{size}]word", f"room[x%{size}] = x", f"x += room[x*7%{size}]"]
        if self.chance(0.3):
            lines.append(self.deferred(function))
        inside = escape
        if escape != Escape.GOEXIT and self.chance(0.5):
            inside = Escape.PANIC
            lines.append(self.recovery(function, escape == Escape.PANIC and self.chance(0.5)))
        if self.chance(0.2):
            lines.append(self.deferred(function))
        lines += [self.statement(function, inside) for _ in range(length)]
        if self.chance(0.15):
            levels = self.random.choice([3, 40])
            function.calls += levels
            lines.insert(2, f"if x>>56 != 0xab {{ x = 0xab<<56 | {levels}<<32 | x&0xffffffff }}; "
                            f"if x>>32&0xff != 0 {{ return l.returned(f{number}(l, x-1<<32)) }}; "
                            "x &= 0xffffffff")
        body = "".join(f"\t{line}\n" for line in [*lines, "return x"])
        function.source = f"//go:noinline\nfunc f{number}(l *log, x word) word {{\n{body}}}\n"
        self.functions.append(function)


PRELUDE = """package main

import "runtime"

var table []function
var _ = runtime.Gosched

// A panic that `root` lets out ends in code with no probes.
func guarded(root function) function {
\treturn func(l *log, x word) word {
\t\tdefer func() {
\t\t\tif recover() != nil {
\t\t\t\tl.unwindTo(0)
\t\t\t}
\t\t}()
\t\treturn root(l, x)
\t}
}
"""


def generate(seed: int) -> GoProgram:
    random = Random(seed)
    writer = Writer(random)
    for _ in range(random.randrange(10, 24)):
        writer.add_function(random.choices(list(Escape), [4, 4, 1])[0], random.randrange(1, 6))
    names = [each.name for each in writer.functions]
    # Each function gets its turn, on a goroutine that may be one that has ended before.
    top = (f"//go:noinline\nfunc f{len(names)}(l *log, x word) word {{\n\tl.enter({len(names)})\n"
           "\tfor _, each := range table {\n"
           "\t\tx += <-spawn(guarded(each), x, make(chan word))\n\t}\n\treturn x\n}\n")
    main = (f"func main() {{\n\ttable = []function{{{', '.join(names)}}}\n"
            f"\trun(f{len(names)}, {random.choice([1, 2, 4])})\n}}\n")
    untraced = random.sample(names, len(names) // 4) if random.random() < 0.3 else []
    sources = [PRELUDE, *(each.source for each in writer.functions), top, main]
    return GoProgram([*names, f"f{len(names)}"], "\n".join(sources), untraced)
