"""Goroutines under -k, with Debian's Go and with the newest that is supported."""
import json
import re
import sys

import pytest

from harness import (BUILD, PROGRAMS, ROOT, TRACER, ending_in, folded, functions, interrupt, run,
                     tell, tracer)

COMPILERS = {"debian": "go", "newest": BUILD / "conda" / "bin" / "go"}
PAUSE_NS = 20e6


@pytest.fixture(params=COMPILERS)
def build_go(request, monkeypatch):
    monkeypatch.delenv("GOROOT", raising=False)
    for name, value in {"CGO_ENABLED": "1", "CC": "gcc", "GOTOOLCHAIN": "local"}.items():
        monkeypatch.setenv(name, value)

    def build(source, *flags):
        run(COMPILERS[request.param], "build", *flags, "-o", "program", PROGRAMS / "go" / source)
        return "./program"
    return build


def time_below(pattern):
    return sum(ns for path, ns in folded("time").items() if re.search(pattern, path))


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["symbols", "stripped"])
def test_a_goroutine_that_waits_is_off_the_cpu_for_go_s_reason(build_go, flags):
    tracer("record", "-k", "-P", r"^main\.", "--", build_go("waits.go", *flags))
    rows, calls = functions(), folded()
    for name, reason in {"sleep": "sleep", "receive": "chan receive", "choose": "select",
                         "lock": "(semacquire|sync.Mutex.Lock)", "read": "IO wait"}.items():
        wait = rf"main\.main;main\.{name};\[off-cpu\];\[parked: {reason}\]$"
        assert [count for path, count in calls.items() if re.search(wait, path)] == [1], calls
        # The timer starts just before the goroutine parks, and it may lose its CPU in between.
        assert rows[f"main.{name}"]["off_cpu_ns"] > 0.9 * PAUSE_NS
        assert calls[f"main.main;main.{name};[off-cpu];[runnable]"] >= 1
    assert time_below(r"main\.block;sys_nanosleep_\[k\];\[off-cpu\]") > 0.9 * PAUSE_NS
    assert rows["main.yield"]["off_cpu_ns"] > 0.9 * PAUSE_NS
    assert calls["main.main;main.yield;[off-cpu];[runnable]"] >= 1
    guessed = [name for name, row in rows.items()
               if row["unseen_ends"] and name.startswith(("main.", "[parked", "[runnable"))]
    assert not guessed and "[parked]" not in rows


def test_without_k_no_wait_is_shown(build_go):
    tracer("record", "-P", "main.sleep", "--", build_go("waits.go"))
    assert folded() == {"main.sleep": 1}


def test_a_wait_is_inferred_while_the_scheduler_is_too_hot_for_probes(build_go, processes):
    target = processes.start(build_go("waits.go"), "obey")
    tell(target, "sleep")
    recorder = processes.attach("record", "-k", "-p", target.pid, "-P", "main.sleep", "-F",
                                "main.sleep")
    tell(target, *["switch", "sleep"] * 3)
    interrupt(recorder)
    row = functions()["main.sleep"]
    assert row["calls"] == 3 and row["off_cpu_ns"] > 0.9 * 3 * PAUSE_NS
    assert ending_in(folded(), "main.sleep;[off-cpu];[parked]") >= 1


@pytest.mark.parametrize("selection", [["-P", r"^main\.(hash|napInC)$"], []], ids=["few", "all"])
def test_kernel_events_in_assembly_and_c_stay_with_their_goroutine(build_go, selection):
    tracer("record", "--exact", "-k", *selection, "--", build_go("foreign_code.go", "-ldflags=-s"))
    rows = functions()
    assert [(rows[name]["calls"], rows[name]["under_way"])
            for name in ("main.hash", "main.napInC")] == [(10, 0), (10, 0)]
    assert not [name for name, row in rows.items()
                if "." in name and (row["unwound"] or row["unseen_ends"])], "of Go's functions"
    assert sum(count for path, count in folded().items()
               if re.search(r"main\.hash;(.*;)?page_fault_\[k\]$", path)) >= 10 * 16
    if selection:
        assert time_below(r"main\.napInC;sys_clock_nanosleep_\[k\]") > 0.9 * 10 * 2e6
        events = json.loads(tracer("export", "--format", "chrome").stdout)["traceEvents"]
        assert not [each for each in events if each["ph"] == "M" and "fiber" in str(each["args"])]


def test_random_programs_have_the_traces_that_they_log():
    result = run(sys.executable, "-B", ROOT / "tests/generator/compare_go.py", "--tracer", TRACER,
                 *(f"--go={each}" for each in COMPILERS.values()), "--jobs=2", 1, 6, 10,
                 status=None)
    assert result.stdout.startswith("3 passed, 0 failed"), result.stdout + result.stderr
