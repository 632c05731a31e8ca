"""Recordings whose every name and time a test chooses. Making one needs no root."""
import random
import subprocess
from contextlib import ExitStack, contextmanager

from harness import BUILD

USER, KERNEL, SYSTEM_CALL, OFF_CPU, MARKER = range(5)
SIGNED, STRING = 1, 4
FUNCTION_SKIPPED, NO_SYMBOLS, STACK_CUT_OFF, OLDER_CALLS_DROPPED = 1, 5, 15, 23
PERIOD_NS = 1_000_000


def kind_of(name):
    if name in ("[gap]", "[cut off]"):
        return MARKER
    if name == "[off-cpu]":
        return OFF_CPU
    if isinstance(name, str) and name.startswith(("sys_", "vfs_")):
        return SYSTEM_CALL if name.startswith("sys_") else KERNEL
    return USER


class Script:
    """Events for tests/tools/write_recording. Each thread has a clock of its own."""

    def __init__(self, target="./server --port 8080", program="server", source="src/server.c",
                 command=""):
        self.program, self.source = program, source
        self.lines, self.functions, self.clocks = [], {}, []
        for word in command.split():
            self.say("word", word)
        self.say("begin", target, program, PERIOD_NS)

    def say(self, verb, *words):
        def spell(word):
            word = word.encode() if isinstance(word, str) else word
            return f"x{word.hex()}" if isinstance(word, bytes) else str(word)
        self.lines.append(" ".join([verb, *map(spell, words)]))

    def thread(self, name):
        """Start a thread, to which the events that follow belong."""
        self.track = len(self.clocks)
        self.clocks.append(1000)
        self.say("track", self.track, 100, 100 + self.track, self.program, name)

    def function(self, name):
        if name not in self.functions:
            number = self.functions[name] = len(self.functions)
            if (kind := kind_of(name)) == USER:
                self.say("function", self.program, name, kind, self.source, 10 + 10 * number)
            else:
                self.say("function", "" if kind == MARKER else "[kernel]", name, kind, "", 0)
        return self.functions[name]

    def spend(self, ns=0):
        self.clocks[self.track] += int(ns)
        return self.clocks[self.track]

    def value(self, name, value):
        if isinstance(value, int):
            self.say("value", name, SIGNED, value % 2**64, "")
        else:
            self.say("value", name, STRING, 0, value)

    @contextmanager
    def call(self, name, self_ns, weight=1, argument=None, result=None):
        function = self.function(name)
        if argument is not None:
            self.value("arg1", argument)
        self.say("enter", self.track, function, self.spend(), weight)
        self.spend(self_ns // 2)
        yield
        if result is not None:
            self.value("retval", result)
        self.say("exit", self.track, self.spend(self_ns - self_ns // 2))

    def leaf(self, *arguments, **options):
        with self.call(*arguments, **options):
            pass

    def sample(self, *names):
        frames = [self.function(name) for name in names]
        self.say("sample", self.track, self.spend(PERIOD_NS), PERIOD_NS, len(frames), *frames)

    def gap(self, lost):
        self.say("gap", self.track, self.spend(), lost)

    def mute(self, name):
        self.say("mute", self.function(name), self.spend())

    def write(self, path="bpftrace-graph.data"):
        self.say("end", max(self.clocks, default=0))
        with open(path, "wb") as file:
            subprocess.run([BUILD / "tests/tools/write_recording"], check=True, stdout=file,
                           input="\n".join(self.lines), text=True)
        return path


def server(troubled=False, slower=None):
    """Two threads that serve requests, with direct and mutual recursion and kernel frames.

    Request 17 of the first thread is the slowest. `troubled` adds a gap and a muted function.
    The function named `slower` takes twice as long.
    """
    script = Script()
    jitter = random.Random(1 if slower else 0)

    def cost(name, ns):
        return name, int(ns * jitter.uniform(0.7, 1.3) * (2 if name == slower else 1))

    def parse_value(depth):
        with script.call(*cost("parse_value", 3000)):
            if depth > 0:
                with script.call(*cost("parse_array", 2000)):
                    parse_value(depth - 1)

    def search(depth):
        with script.call(*cost("db::Index::search", 6000)):
            script.leaf(*cost("compare_keys", 1500))
            if depth > 0:
                search(depth - 1)

    def handle(number, wait_ns):
        with script.call(*cost("handle_request", 4000), argument=number, result=-11):
            with script.call(*cost("sys_read", 3000)), script.call(*cost("vfs_read", 2000)):
                script.leaf(*cost("[off-cpu]", wait_ns))
            parse_value(number % 4)
            search(number % 5)
            with script.call(*cost("render", 30_000), argument="/index.html"):
                script.leaf(*cost("checksum", 12_000))
                if troubled and number % 10 == 0:
                    script.leaf(*cost("escape_char", 400), weight=10)

    for name, outermost in (("server", "main"), ("worker", "worker_loop")):
        script.thread(name)
        with script.call(*cost(outermost, 50_000)):
            for number in range(40):
                handle(number, 900_000 if (name, number) == ("server", 17) else 9000)
                if troubled and (name, number) == ("worker", 20):
                    script.gap(42)
                    with script.call("[gap]", 30_000):
                        script.leaf(*cost("checksum", 12_000))
    if troubled:
        script.mute("escape_char")
    return script


def profiled():
    """A hundred samples, with recursion, kernel frames, blocked time and a stack cut off."""
    script = Script()
    script.thread("server")
    for count, *stack in ((50, "main", "walk", "walk", "visit"), (20, "main", "walk"),
                          (15, "main", "flush", "sys_write", "vfs_write"),
                          (10, "main", "flush", "sys_write", "[off-cpu]"),
                          (5, "[cut off]", "visit")):
        for _ in range(count):
            script.sample(*stack)
    return script


def steady(path, seconds, command="", query_ms=1, per_second=100, kept_from_s=0):
    """Write a server under a constant load. A request takes 4 ms of its own, and one query."""
    script = Script(command=command)
    script.thread("server")
    if kept_from_s:
        script.say("notice", OLDER_CALLS_DROPPED, kept_from_s * 10**9, "")
    for number in range(kept_from_s * per_second, seconds * per_second):
        script.clocks[0] = number * 10**9 // per_second + 1000
        with script.call("handle", 4_000_000):
            script.leaf("query", query_ms * 1_000_000)
    script.clocks[0] = seconds * 10**9
    return script.write(path)


def crowded():
    """1,259 functions with calls and samples, on more threads than fit a window, and many notes.

    The slowest call of `handle` is deep in the last thread. `only_sampled` is never called.
    """
    script = Script()
    for thread in range(12):
        script.thread(f"worker-{thread}")
        with script.call("main", 1000), ExitStack() as callers:
            for number in range(thread, 1253, 12):
                script.leaf(f"app::storage::step_{number:04}", 1000 + number)
            for _ in range(30 if thread == 11 else 1):
                callers.enter_context(script.call("dispatch", 100))
            with script.call("handle", 200_000, argument=f"/users/{thread}", result=200):
                with script.call("query", 200_000):
                    script.leaf("fetch_row", 9_000_000 if thread == 11 else 20_000)
    script.sample("main", "only_sampled")
    script.say("notice", FUNCTION_SKIPPED, 1000, "a_function_with_a_very_long_name_" * 3)
    for anomaly in (NO_SYMBOLS, STACK_CUT_OFF):
        script.say("notice", anomaly, 1000, "/usr/lib/x86_64-linux-gnu/libexample.so.1")
    script.gap(42)
    return script


def sampled_server(calls=105_021, path="bpftrace-graph.data"):
    """Write a run under the budget, in the words of tests/support/call_script.h.

    It waits for 97% of four seconds. Only `serve` is probed. `get` and `rare` have estimates, the
    second on no path, and the calls of `wait` and `hash` were not counted.
    """
    words = f"""sampled mute:main mute:wait mute:get mute:hash mute:rare +4s
        sample:main/get/hash=30ms sample:main/get=90ms sample:main/wait/[off-cpu]=3880ms
        ^main{{ %get{{ +1234ns }} serve{{ +20ms sample:main/serve/hash=20ms }} }}?
        called:main/get estimate:get={calls},{calls - 3000},{calls + 3000}
        estimate:main=0 estimate:rare=40,20,70"""
    subprocess.run([BUILD / "tests/tools/script_to_recording", path], check=True, input=words,
                   text=True)
    return path


HOSTILE_NAMES = [
    b"say \"hi\" and 'bye' \\", b"<img src=x onerror=window.pwned=1>&amp;",
    b"</script><script>window.pwned=1</script><!--", b"]]></style></title>", b"one;two 3",
    b"first\nfn=second\r\n0 99", b"\x1b[2J\x1b]0;pwned\x07\xc2\x9b31m", b"bad\xff\xc0\xafutf8\0",
    b"(7) \\N {a|b} %s", b"long" + b"g" * 9996]


def hostile():
    """Every text that a target controls holds something that a format would act on."""
    everything = b"".join(HOSTILE_NAMES[:-1])
    script = Script(target=everything, program=everything.replace(b"/", b""), source=everything)
    script.thread(everything)
    script.say("notice", FUNCTION_SKIPPED, 1000, everything)
    with script.call("main", 1000):
        for number, name in enumerate(HOSTILE_NAMES):
            script.leaf(name, 100_000 + 1000 * number, argument=name[:200])
    return script
