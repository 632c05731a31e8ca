"""`stacks`, and what a trace shows of threads that stand still."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import BUILD, IN_OWN_PID_NAMESPACE, PROGRAMS, build, run, tracer, wait_until


def states(pid):
    return [(task / "stat").read_text().rpartition(") ")[2][0]
            for task in Path(f"/proc/{pid}/task").iterdir()]


def start_stuck(processes, *flags, waiters=3, prefix=()):
    process = processes.start(*prefix, build("slow/stuck.c", *flags), waiters)
    assert process.stdout.readline() == "ready\n"
    pid = process.pid
    if prefix:
        pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    wait_until(lambda: states(pid).count("R") == 1, "all but the spinner are blocked")
    return pid


def dump(pid):
    return json.loads(tracer("stacks", "-p", pid, "--format", "json").stdout)


@pytest.mark.parametrize("prefix", [(), IN_OWN_PID_NAMESPACE], ids=["plain", "in_namespace"])
def test_each_thread_has_its_stack_and_the_thread_that_it_waits_for(processes, prefix):
    found = dump(start_stuck(processes, "-g", prefix=prefix))
    threads = {thread["name"].partition("\\")[0]: thread for thread in found["threads"]}
    names = {thread["tid"]: name for name, thread in threads.items()}
    assert {name: names.get(thread["waits_for_tid"]) for name, thread in threads.items()} == {
        "stuck": None, "debit": "credit", "credit": "debit", "spinner": None, "orphan": None,
        "reader": "spinner", "joiner": "spinner", "waiter": "spinner"}
    assert found["deadlocks"] == [[threads["debit"]["tid"], threads["credit"]["tid"]]]
    assert all(name in threads[name]["path"] for name in ("debit", "credit", "spinner", "reader"))
    main = threads["stuck"]
    assert (main["state"], main["system_call"]) == ("blocked", "read")
    place = main["places"][main["path"].index("read_config")]
    assert "read_config" in Path(place["file"]).read_text().splitlines()[place["line"] - 1]
    assert threads["spinner"]["state"] in ("running", "runnable")


def test_like_stacks_are_told_once_and_the_deadlock_first(processes):
    text = tracer("stacks", "-p", start_stuck(processes, waiters=2000)).stdout
    words = " ".join(text.split())
    assert re.match(r"Deadlock: debit \S+ waits for credit \S+, which waits for debit", words)
    assert "2,000 threads, blocked in futex, waiting for the mutex" in words
    assert "2,002 threads wait for it" in words and "whose owner has ended" in words
    assert "\x1b" not in text and len(text.splitlines()) < 100


def test_a_mutex_has_its_owner_with_no_names_to_go_by(processes):
    threads = dump(start_stuck(processes, "-static", "-s"))["threads"]
    spinner = next(thread["tid"] for thread in threads if thread["name"].startswith("spinner"))
    assert {each["waits_for_tid"] for each in threads if each["name"] == "waiter"} == {spinner}


def test_a_stopped_process_is_read_and_stays_stopped(processes):
    pid = start_stuck(processes)
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: set(states(pid)) == {"T"}, "it has stopped")
    threads = dump(pid)["threads"]
    assert {thread["state"] for thread in threads} == {"stopped"} and "main" in threads[0]["path"]
    assert set(states(pid)) == {"T"}


@pytest.mark.parametrize("go", ["go", BUILD / "conda" / "bin" / "go"], ids=["debian", "newest"])
def test_goroutines_of_a_stripped_program(processes, go):
    run(go, "build", "-ldflags=-s -w", "-o", "parked", PROGRAMS / "slow/parked.go",
        env={**os.environ, "CGO_ENABLED": "0"})
    process = processes.start("./parked")
    assert process.stdout.readline() == "ready\n"
    wait_until(lambda: set(states(process.pid)) == {"S"}, "it waits")
    goroutines = dump(process.pid)["goroutines"]

    def states_in(name):
        return [each["state"] for each in goroutines if name in each["path"]]
    assert states_in("main.consume") == ["chan receive"] * 100
    assert states_in("main.update") in (["semacquire"], ["sync.Mutex.Lock"])
    assert states_in("main.readConfig") == ["syscall"]
    assert not any("[cut off]" in each["path"] for each in goroutines)
    assert "100 goroutines, chan receive" in tracer("stacks", "-p", process.pid).stdout


@pytest.mark.parametrize("options", [[], ["-k"]])
def test_a_trace_shows_threads_that_never_ran_where_they_stand(processes, options):
    graph = tracer("-p", start_stuck(processes), "--duration", "300ms", *options).stdout
    for name in ("debit", "credit", "read_config"):
        assert any(name in line and "under way" in line for line in graph.splitlines()), graph


def test_a_command_needs_a_time():
    assert "--duration" in tracer("stacks", "--", "true", status=2).stderr
    assert "nanosleep" in tracer("stacks", "--duration", "300ms", "--", "sleep", "1").stdout
