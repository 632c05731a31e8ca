"""Control that passes by jumps, stacks that move, and ends that no probe sees."""
import re
import sys

import pytest

from harness import ROOT, TRACER, build, folded, functions, interrupt, report, run, tracer
from recorded import odd_endings


def anomalies():
    return {each["name"]: each["details"] for each in report()["anomalies"]}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_coroutines_that_hand_over_by_jumps_are_side_by_side(record, compiler):
    record(build("control/coroutines.cc", "-std=c++20", compiler=compiler))
    paths = {}
    for path, calls in folded().items():
        plain = ";".join(re.match(r"\w+", frame)[0] for frame in path.split(";"))
        paths[plain] = paths.get(plain, 0) + calls
    assert paths["main;child"] == paths["main;child;leaf"] == 2000
    # It is started, resumed 2,001 times and destroyed, and starts and destroys each child.
    assert paths["main;parent"] == 2003
    assert paths["main;parent;child"] == 4000
    assert max(path.count(";") for path in paths) <= 3
    assert odd_endings() == {}


def test_random_coroutine_programs_have_the_traces_that_they_log():
    result = run(sys.executable, "-B", ROOT / "tests/generator/compare_coroutines.py", "--tracer",
                 TRACER, "--jobs=2", "0-3", status=None)
    assert result.stdout.startswith("4 passed, 0 failed"), result.stdout + result.stderr


@pytest.mark.parametrize("compiler, flags", [("gcc", []), ("clang", ["-DDIRECT"])])
def test_the_handlers_of_a_threaded_interpreter_are_side_by_side(record, compiler, flags):
    record(build("control/interpreter.c", *flags, compiler=compiler))
    below = {"start": 2, "add": 2000, "twice": 1000, "note": 1000, "note;helper": 1000,
             "repeat": 1000, "halt": 2}
    assert folded() == {"main": 1, "main;interpret": 2,
                        **{f"main;interpret;{path}": calls for path, calls in below.items()}}
    assert odd_endings() == {}


@pytest.mark.parametrize("flags", [[], ["-fno-pie", "-no-pie", "-O0"]])
def test_basic_block_sections_are_parts_of_their_functions(record, flags):
    program = build("control/block_sections.cc", "-fbasic-block-sections=all", *flags,
                    compiler="clang++")
    assert {"outer.eh", "choose.__part.2"} <= set(run("nm", program).stdout.split())
    record(program)
    assert folded() == {"main": 1, "main;outer": 6, "main;outer;fail": 9, "main;outer;choose": 5,
                        "main;outer;choose;leaf": 3, "main;outer;leaf": 3}
    assert odd_endings() == {("fail", "unwound"): 3}


def test_samples_in_basic_block_sections_have_their_functions_name(processes):
    program = build("control/block_sections.cc", "-fbasic-block-sections=all", compiler="clang++")
    target = processes.start(program, "spin")
    assert target.stdout.readline() == "spinning\n"
    tracer("profile", "-p", target.pid, "--duration", "500ms", "-o", "bpftrace-graph.data")
    assert max(folded("samples").items(), key=lambda entry: entry[1])[0].endswith(";main;leaf")


def test_a_stack_that_goes_on_elsewhere_keeps_its_parents(record):
    program = build("control/other_stacks.c")
    record(program, "segments")
    frames = ["main", "descend", "descend", "call_on_stack", "descend", "descend", "call_on_stack",
              "descend"]
    paths = [";".join(frames[:depth]) for depth in range(2, len(frames) + 1)]
    assert folded() == {"main": 1, **{path: 3 for path in paths},
                        **{f"{path};leaf": 3 for path in paths if path.endswith("descend")}}
    assert odd_endings() == {}
    record(program, "segments", options=["-U", "call_on_stack"])
    assert folded()["main;" + "descend;" * 5 + "leaf"] == 3
    record(program, "array")
    assert folded()["main;lend;call_on_stack;descend;leaf"] == folded()["main;lend;leaf"] == 3
    assert odd_endings() == {}


def test_a_split_stack_is_one_stack(record):
    record(build("control/split_stack.c", "-fsplit-stack", "-fuse-ld=bfd"))
    paths = ["main" + ";deep" * depth for depth in range(1, 101)]
    assert folded() == {"main": 1, **{path + end: 2 for path in paths for end in ("", ";leaf")}}
    assert odd_endings() == {}


@pytest.mark.parametrize("how", ["yields", "moves"])
def test_a_fiber_keeps_its_calls_when_it_is_suspended_or_moved(record, how):
    record(build("control/other_stacks.c"), how,
           options=["-U", "switch_stack", "-U", "start_on_stack"])
    paths = folded()
    assert paths["main;leaf"] == 6
    assert paths["run_fiber;leaf"] == paths["run_fiber" + ";deep" * 301] == 2
    assert functions()["deep"]["calls"] == 602
    # The first fiber passes for a part of main's stack until it is suspended.
    assert odd_endings() == {("deep", "unseen_ends"): 51, ("deep", "under_way"): 51,
                             ("run_fiber", "unseen_ends"): 1, ("run_fiber", "under_way"): 1,
                             ("run_fiber", "unfinished"): 1}


@pytest.fixture
def guest():
    build("control/host.c", "-shared", "-fPIC", output="libhost.so")
    return build("control/guest.c", "-L.", "-lhost", "-Wl,-rpath,$ORIGIN")


ONLY_GUEST = ["-P", ".@guest"]


def test_a_call_that_is_unwound_into_a_file_with_no_probes_is_no_parent(record, guest):
    record(guest, "longjmp", options=ONLY_GUEST)
    assert folded() == {"main": 1, "main;fails": 1000, "main;fails;gives_up": 1000,
                        "main;next": 1000}
    assert odd_endings() == {("fails", "unwound"): 1000, ("gives_up", "unwound"): 1000}
    assert anomalies()["landing_unseen"] == ["fails"]


@pytest.mark.parametrize("how", ["deeper", "same place"])
def test_a_call_that_has_jumped_through_a_pointer_is_no_parent(record, guest, how):
    record(guest, how, options=ONLY_GUEST)
    assert folded() == {"main": 1, "main;forwards": 1000, "main;next": 1000}
    assert odd_endings() == {("forwards", "unseen_ends"): 1000}


def test_a_callback_stays_below_its_caller_and_a_doubt_is_told(record, guest):
    record(guest, "callback", options=ONLY_GUEST)
    assert folded() == {"main": 1, "main;calls_back": 1000, "main;calls_back;next": 1000,
                        "main;next": 1000}
    assert odd_endings() == {}
    assert not {"parent_in_doubt", "landing_unseen", "generated_code"} & anomalies().keys()
    record(guest, "everywhere", options=ONLY_GUEST)
    assert folded()["main;calls_back_from_everywhere;next"] == 5000
    assert anomalies()["parent_in_doubt"] == ["calls_back_from_everywhere"]


def test_loading_and_unloading_a_library_unwinds_nothing(processes, library):
    target = processes.start(build("control/reloader.c"), library)
    assert target.stdout.readline() == "ready\n"
    tracing = processes.attach("record", "--exact", "-p", target.pid)
    target.stdin.write("go\n")
    target.stdin.flush()
    assert target.stdout.readline() == "done\n"
    interrupt(tracing)
    assert functions()["use_library"]["calls"] == 50
    assert not [key for key in odd_endings() if key[1] == "unwound"]


FOR_THUNKS = ["-fcf-protection=none", "-fno-plt"]


@pytest.mark.parametrize("compiler, flags", [
    ("clang", ["-mretpoline", "-fuse-ld=lld", "-Wl,-z,retpolineplt"]),
    ("clang", ["-mretpoline", "-fuse-ld=lld", "-Wl,-z,retpolineplt,-z,now"]),
    ("clang", ["-mretpoline", "-fno-plt"]),
    ("clang", ["-fno-plt"]),
    ("clang", ["-mcmodel=large", "-O0"]),
    ("gcc", ["-mcmodel=large"]),
    ("gcc", ["-mcmodel=large", "-fno-pie", "-no-pie"]),
    ("gcc", [*FOR_THUNKS, "-mindirect-branch=thunk", "-mfunction-return=thunk"]),
    ("gcc", [*FOR_THUNKS, "-mindirect-branch=thunk-inline", "-mfunction-return=thunk-inline"])])
def test_library_calls_are_seen_through_every_kind_of_stub(compiler, flags):
    program = build("control/library_calls.c", *flags, compiler=compiler)
    assert tracer("record", "--exact", "--libcalls", "--", program).stdout == "done\n"
    assert folded() == {"main": 1, "main;outer": 3, "main;outer;leaf": 6,
                        "main;outer;leaf;getppid": 30, "main;finish": 1, "main;finish;puts": 1}
    assert odd_endings() == {}
    assert anomalies() == {}


def test_a_library_call_through_a_pointer_is_said_to_be_missing():
    tracer("record", "--exact", "--libcalls", "--", build("control/library_calls.c", "-DPOINTER"))
    assert anomalies() == {"library_calls_unseen": ["getpgrp from library_calls"]}


def test_generated_code_is_said_to_be_missing():
    tracer("record", "--exact", "--", build("control/generated_code.c"))
    assert folded() == {"main": 1, "main;run": 1}
    assert list(anomalies()) == ["generated_code"]


def test_a_function_with_one_probe_is_said_to_be_too_short_to_time(guest):
    tracer("record", "--exact", *ONLY_GUEST, "--", guest, "callback")
    remarked = [line for line in tracer("report").stdout.splitlines() if "too short" in line]
    assert len(remarked) == 1 and " next " in remarked[0]
