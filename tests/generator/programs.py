"""Writes the random program of a seed. runtime.h tells how it logs its calls."""
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from random import Random

FEATURES = {"unwinding": 0.6, "library": 0.35, "threads": 0.25, "signals": 0.4, "libc": 0.6,
            "blind spots": 0.25}
# What a program does to itself in the middle of its run. These are drawn apart from all else, so
# that the rest of a seed's program is the same with and without them.
UPHEAVALS = {"late signal stack": 0.3, "plugins": 0.3, "remapping": 0.2}
PROGRAM, LIBRARY, *PLUGINS = FILES = ["program", "libpart", "libplugin1", "libplugin2"]
# How many calls one call may lead to, not counting those that burn fuel.
MOST_CALLS = 40
TIMER_LOG = 3


@dataclass
class Function:
    name: str
    number: int
    file: str = PROGRAM
    is_static: bool = False
    # Its callers log for it, so that its own code can be next to nothing.
    is_silent: bool = False
    # It never throws, raises a signal or burns fuel, so destructors and handlers may call it.
    is_calm: bool = False
    is_wide: bool = False  # Some of its arguments go on the stack.
    calls: int = 1
    body: str = ""

    def head(self) -> str:
        more = "".join(f", word a{n}" for n in range(6)) * self.is_wide
        return f"{'static ' * self.is_static}FUNCTION word {self.name}(word d, word x{more})"

    def fits_table(self) -> bool:
        return not self.is_silent and not self.is_wide


@dataclass
class Program:
    is_cxx: bool
    features: set[str]
    names: list[str]  # By the number that the log gives.
    sources: dict[str, str]  # By the names of FILES.
    untraced: list[str]


@dataclass
class Writer:
    random: Random
    is_cxx: bool
    features: set[str]
    functions: list[Function] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    # Definitions that come before the functions, in each file.
    preludes: dict[str, list[str]] = field(default_factory=lambda: {name: [] for name in FILES})
    # Functions that a thread calls if the condition holds.
    upheavals: list[tuple[str, Function]] = field(default_factory=list)
    serial: int = 0

    def number(self, name: str) -> int:
        self.names.append(name)
        return len(self.names) - 1

    def fresh(self, stem: str) -> str:
        self.serial += 1
        return f"{stem}{self.serial}"

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def condition(self) -> str:
        shift = self.random.randrange(8)
        test = self.random.choice([f"x >> {shift} & 1", f"(x >> {shift}) % 3 == 0",
                                   f"(signed char)(x >> {shift}) < 20", f"(x >> {shift} & 7) > 2"])
        return f"RARELY({test})" if self.chance(0.2) else test

    def mix(self) -> str:
        return f"x = x * {self.random.randrange(3, 99, 2)} + (x >> 7) + {self.serial};"

    @staticmethod
    def can_see(caller: Function, callee: Function) -> bool:
        is_linked = caller.file not in PLUGINS and callee.file not in PLUGINS
        return callee.file == caller.file or (is_linked and not callee.is_static)

    def callee(self, caller: Function, times: int,
               suits: Callable[[Function], bool] = lambda _: True) -> Function | None:
        """Pick one of the functions that are written, and charge the caller for it."""
        choices = [each for each in self.functions
                   if each.body and self.can_see(caller, each) and suits(each)
                   and (each.is_calm or not caller.is_calm)
                   and caller.calls + each.calls * times <= MOST_CALLS]
        if not choices:
            return None
        chosen = self.random.choice(choices[-5:] if self.chance(0.6) else choices)
        caller.calls += chosen.calls * times
        return chosen

    @staticmethod
    def call_of(callee: Function, argument: str = "x") -> str:
        more = ", d, 2, 3, 4, d, d + 6" * callee.is_wide
        call = f"{callee.name}(d + 1, {argument}{more})"
        return f"(LOG({callee.number}, d + 1), {call})" if callee.is_silent else call

    def through_pointer(self, caller: Function, targets: list[Function]) -> str:
        table = self.fresh("table")
        names = ", ".join(target.name for target in targets)
        self.preludes[caller.file].append(f"function {table}[] = {{{names}}};")
        return f"{table}[x % {len(targets)}](d + 1, x >> 1)"

    def through_libc(self, caller: Function, times: int) -> str:
        callee = self.callee(caller, 2 * times, lambda each: each.is_calm)
        if callee is None or self.chance(0.6):
            return self.random.choice(["(word)sysconf(_SC_PAGESIZE)", "(word)lseek(-1, x, 0)"])
        name = self.fresh("compare")
        self.preludes[caller.file].append(
            f"static int {name}(const void* key, const void* item) {{\n"
            f"  word d = (word)key, x = (word)item; LOG({self.number(name)}, d);\n"
            f"  x = {self.call_of(callee)}; KEEP(x); return 1; }}")
        return f"(word)lfind((void*)(d + 1), (void*)(x & 255), &two, 1, {name})"

    def call(self, caller: Function, times: int) -> str:
        kind = self.random.random()
        if kind < 0.15 and "libc" in self.features:
            return self.through_libc(caller, times)
        if kind < 0.35:
            picks = [self.callee(caller, times, Function.fits_table) for _ in "ab"]
            if targets := [pick for pick in picks if pick]:
                return self.through_pointer(caller, targets)
        callee = self.callee(caller, times)
        return self.call_of(callee, "x" if self.chance(0.9) else "77") if callee else "x + 1"

    def recursion(self, caller: Function, _: int) -> str:
        choices = [each for each in self.functions
                   if not each.is_calm and self.can_see(caller, each)]
        callee = caller if self.chance(0.3) else self.random.choice(choices)
        by_pointer = callee.fits_table() and self.chance(0.4)
        call = self.through_pointer(caller, [callee]) if by_pointer else self.call_of(callee)
        # A compiler turns a function's direct tail call of itself into a loop.
        if (by_pointer or callee is not caller) and self.chance(0.5):
            return f"if (--fuel > 0) return {call};"
        return f"if (--fuel > 0) {{ x = {call}; KEEP(x); }}"

    def disturbance(self, caller: Function, times: int) -> str:
        choices = [self.recursion(caller, times)]
        if "unwinding" in self.features:
            choices += [f"if ({self.condition()}) THROW(d);"] * 2
        if "signals" in self.features:
            choices.append("signal_depth = d + 1; raise(SIGUSR1); KEEP(x);")
            if "unwinding" in self.features and not self.is_cxx:
                choices += ["signal_depth = d + 1; *(x & 3 ? &signal_depth : nowhere) = x;"] * 2
        return self.random.choice(choices)

    def statement(self, caller: Function, times: int, nesting: int, may_return: bool) -> str:
        def block(laps: int = 1, returns: bool = may_return) -> str:
            return self.block(caller, times * laps, nesting + 1, returns)

        kind = self.random.choice(["call"] * 4 + ["mix", "return", "disturb", "disturb"] + [
            "if", "if", "loop", "switch", "try", "guard", "array"] * (nesting < 2))
        if kind == "call":
            return f"x {self.random.choice(['=', '+='])} {self.call(caller, times)};"
        if kind == "return" and may_return:
            return f"if ({self.condition()}) return {self.result(caller, times)};"
        if kind == "disturb" and not caller.is_calm:
            text = self.disturbance(caller, times)
            return text if may_return or "return" not in text else self.mix()
        if kind == "if":
            otherwise = f" else {{ {block()} }}" if self.chance(0.4) else ""
            return f"if ({self.condition()}) {{ {block()} }}{otherwise}"
        if kind == "loop":
            i = self.fresh("i")
            # Where a loop starts right after a call, no probe can stand for the call's return.
            if "blind spots" in self.features and self.chance(0.5):
                return (f"{{ word {i} = x & 1; x = {self.call(caller, times)};"
                        f" do {{ KEEP({i}); {block(2)} }} while ({i}--); }}")
            return f"for (word {i} = x & 3; {i} > 0; --{i}) {{ KEEP({i}); {block(3)} }}"
        if kind == "switch":
            count = self.random.randrange(5, 8)
            endings = ["break;", "break;", ""] + ["return {};"] * 2 * may_return
            cases = [f"case {n}: {self.statement(caller, times, 2, may_return)} "
                     + self.random.choice(endings).format(self.result(caller, times))
                     for n in range(count)]
            return f"switch (x % {count + self.chance(0.5)}) {{\n" + "\n".join(cases) + " }"
        if kind == "try" and "unwinding" in self.features and not caller.is_calm:
            # A local that changes after setjmp is lost by longjmp.
            saved = self.fresh("saved")
            return (f"{{ volatile word {saved} = x; TRY {block(returns=self.is_cxx and may_return)}"
                    f" CATCH(d) x = {saved}; {block(returns=may_return)} END_TRY }}")
        if kind == "guard" and self.is_cxx:
            if callee := self.callee(caller, times, lambda each: each.is_calm):
                return (f"{{ struct Guard {{ word d, x; __attribute__((always_inline)) ~Guard() {{"
                        f" {self.call_of(callee)}; }} }} guard{{d, x}}; {block()} }}")
        if kind == "array":
            shape = self.random.choice(["[40]", "[9000]", "[x % 64 + 1]",
                                        "[8] __attribute__((aligned(64)))"])
            return f"{{ char bytes{shape}, *at = bytes; KEEP(at); {block()} KEEP(at); }}"
        return self.mix()

    def block(self, caller: Function, times: int, nesting: int, may_return: bool) -> str:
        return "\n".join(self.statement(caller, times, nesting, may_return)
                         for _ in range(self.random.randint(1, 2)))

    def result(self, caller: Function, times: int) -> str:
        return self.call(caller, times) if self.chance(0.6) else "x"

    def write_body(self, function: Function) -> None:
        lines = ["KEEP(x);" if function.is_silent else f"LOG({function.number}, d);"]
        if function.is_silent and self.chance(0.3):
            lines = ["do { KEEP(x); x += 5; } while (x & 3);"]
        # This keeps the compiler from folding two functions into one.
        lines.append(f'__asm__ volatile("" :: "i"({function.number}));')
        lines += ["x += a0 + a1 + a2 + a3 + a4 * a5;"] * function.is_wide
        lines += [self.block(function, 1, 0, True) for _ in range(self.random.choice([0, 1, 1, 2]))]
        function.body = "\n".join([*lines, f"return {self.result(function, 1)};"])

    def add_upheaval(self, name: str, when: str, statements: str) -> None:
        function = Function(name, self.number(name), is_static=True)
        function.body = (f"LOG({function.number}, d); x = {self.call(function, 1)};\n{statements}\n"
                         f"return {self.result(function, 1)};")
        self.upheavals.append((when, function))

    def add_late_signal_stack(self) -> None:
        """A leaf faults, and the handler calls it again from a higher stack."""
        peek = self.number("peek")
        self.preludes[PROGRAM].append(
            "FUNCTION word peek(const word* address) { PEEK(address); }\n"
            "word (*volatile call_peek)(const word*) = peek;")
        handler = self.handler(
            "on_missing_page", "word d = signal_depth;",
            f"LOG({peek}, d + 1); call_peek(&present_word); SUPPLY_MISSING_PAGE();")
        self.preludes[PROGRAM].append(handler)
        self.add_upheaval(
            "install_stack", f"lap >= {self.random.randint(1, 2)}",
            "INSTALL_SIGNAL_STACK(); HANDLE(SIGBUS, on_missing_page); MAP_MISSING_PAGE();"
            f" signal_depth = d + 2; LOG({peek}, d + 1); x += call_peek(missing_page);")

    def add_plugins(self) -> None:
        """They take turns, and so are often loaded at the same address."""
        for index, file in enumerate(PLUGINS):
            names = [f"p{index}_{n}" for n in range(self.random.randint(2, 4))]
            own = [Function(name, self.number(name), file, is_static=self.chance(0.5),
                            is_silent=name != names[-1] and self.chance(0.4),
                            is_calm=name == names[0]) for name in names]
            self.functions += own
            for function in own:
                self.write_body(function)
            self.preludes[file].append(f"function entry = {names[-1]};")
            call = self.guarded("x = entry(d + 1, saved);")
            self.add_upheaval(f"use_plugin{index}", f"lap % 3 != {index}",
                              f'{{ LOAD_PLUGIN("./{file}.so"); volatile word saved = x; {call}'
                              " x = saved; dlclose(plugin); }")

    def add_upheavals(self, chooser: Random) -> None:
        kept = self.random, self.serial
        self.random, self.serial = chooser, self.serial + 1000
        if "late signal stack" in self.features:
            self.add_late_signal_stack()
        if "plugins" in self.features:
            self.add_plugins()
        if "remapping" in self.features:
            way = self.random.choice(["REMAP_TO_MEMORY", "REMAP_TO_FILE"])
            # Only the main thread has so many laps.
            self.add_upheaval("remap", f"lap == {self.random.randint(3, 4)}",
                              f"LOG(REMAPPED, d); {way}();")
        self.random, self.serial = kept

    def guarded(self, statement: str) -> str:
        return f"TRY {statement} CATCH(d) END_TRY" if "unwinding" in self.features else statement

    def root(self, name: str, log: int) -> str:
        """The statements with which a thread calls each of the last few functions."""
        caller = Function(name, self.number(name))
        lines = [f"const word d = 0; cursor = logs[{log}]; LOG({caller.number}, d);",
                 "RESERVE_SIGNAL_ROOM();" * ("late signal stack" in self.features),
                 f"for (volatile word lap = 0; lap < {3 if log else 6}; lap = lap + 1) {{"]
        for callee in [each for each in self.functions if self.can_see(caller, each)][-4:]:
            call = f"{self.call_of(callee, f'lap * 2654435761u + {log + self.serial}')};"
            lines.append(f"fuel = 4; {self.guarded(call)}")
        for when, callee in self.upheavals:
            call = f"{self.call_of(callee, f'lap * 40503 + {log}')};"
            lines.append(f"if ({when}) {{ fuel = 4; {self.guarded(call)} }}")
        return "\n".join([*lines, f"}} ends[{log}] = cursor;"])

    def handler(self, name: str, before: str, after: str) -> str:
        caller = Function(name, self.number(name), is_calm=True)
        return (f"static void {name}(int number) {{ word x = number; {before}\n"
                f"LOG({caller.number}, d); x = {self.call(caller, 2)}; {after} KEEP(x); }}")

    def main(self) -> str:
        parts, start, finish = [], [], []
        for log in (1, 2) if "threads" in self.features else ():
            parts.append(f"static void* thread{log}(void* unused) {{\n"
                         f"{self.root(f'thread{log}', log)} return unused; }}")
            start.append(f"pthread_t t{log}; pthread_create(&t{log}, 0, thread{log}, 0);")
            finish.append(f"pthread_join(t{log}, 0);")
        if "signals" in self.features:
            parts.append(self.handler("on_signal", "word d = signal_depth;", ""))
            parts.append(self.handler("on_fault", "word d = signal_depth;", "THROW(d);"))
            start[:0] = [f"{'OWN_SIGNAL_STACK(); ' * self.chance(0.4)}"
                         "HANDLE(SIGUSR1, on_signal); HANDLE(SIGSEGV, on_fault);"]
        if "timer" in self.features:
            parts.append(self.handler(
                "on_timer", f"word d = 0; unsigned* kept = cursor; cursor = ends[{TIMER_LOG}];",
                f"ends[{TIMER_LOG}] = cursor; cursor = kept; ualarm(300, 0);"))
            start.append(f"ends[{TIMER_LOG}] = logs[{TIMER_LOG}];"
                         "HANDLE(SIGALRM, on_timer); ualarm(100, 0);")
            finish.append("signal(SIGALRM, SIG_IGN);")
        return "\n".join([*parts, "int main(void) {", *start, self.root("main", 0), *finish,
                          "PRINT_LOGS(); return 0; }"])

    def source(self, file: str, last: str = "") -> str:
        functions = [*self.functions, *(function for _, function in self.upheavals)]
        own = [each for each in functions if each.file == file]
        seen = [each for each in functions if self.can_see(Function("", 0, file), each)]
        head = ('#define IS_PROGRAM\n#include "upheavals.h"' if file == PROGRAM
                else '#include "runtime.h"')
        return "\n".join([head, *(f"{each.head()};" for each in seen), *self.preludes[file],
                          *(f"{each.head()} {{\n{each.body}\n}}" for each in own), last, ""])


def generate(seed: int, without: Collection[str] = ()) -> Program:
    """`without` names upheavals to leave out."""
    chooser = Random(seed)
    features = {name for name, share in FEATURES.items() if chooser.random() < share}
    if "signals" in features and "threads" not in features and chooser.random() < 0.5:
        features.add("timer")
    writer = Writer(chooser, chooser.random() < 0.4, features)
    count = chooser.randint(8, 14)
    for index in range(count):
        in_library = "library" in features and index < count - 1 and writer.chance(0.4)
        writer.functions.append(Function(
            f"f{index}", writer.number(f"f{index}"), LIBRARY if in_library else PROGRAM,
            is_static=writer.chance(0.5), is_silent=writer.chance(0.4),
            is_wide=writer.chance(0.12), is_calm=index < count // 3))
    for function in writer.functions:
        writer.write_body(function)
    apart = Random(f"upheavals {seed}")
    features |= {name for name, share in UPHEAVALS.items() if apart.random() < share} - {*without}
    writer.add_upheavals(apart)
    main = writer.main()
    libraries = [LIBRARY] * ("library" in features) + PLUGINS * ("plugins" in features)
    sources = {PROGRAM: writer.source(PROGRAM, main),
               **{file: writer.source(file) for file in libraries}}
    untraced = chooser.sample(writer.names[:count], 2) if "blind spots" in features else []
    return Program(writer.is_cxx, features, writer.names, sources, untraced)
