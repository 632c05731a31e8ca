"""Tracing a command that the tracer starts, and all that the command starts."""
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import (TRACER, build, ending_in, folded, functions, report, run, tell, tracer,
                     wait_until)


def test_the_default_command_prints_a_graph_after_the_programs_own_output(obedient):
    lines = tracer("--", obedient, "work 12").stdout.splitlines()
    assert lines[0] == "done"
    step = next(line for line in lines if "step" in line.split())
    assert " 12 " in step and "└" in step


def test_constructors_are_traced(obedient):
    tracer("record", "--", obedient, "work 1")
    assert functions()["set_up"]["calls"] == 1


def test_a_linked_library_is_traced_and_the_c_library_is_not(library):
    program = build("obedient.c", "-Wl,--no-as-needed", library)
    tracer("record", "--", program, f"load {library} 4")
    assert folded()["main;obey;load;library_work;library_step"] == 4
    assert {row["module"] for row in functions().values()} == {"obedient", "libwork.so"}


def test_a_library_that_is_loaded_later_is_traced_from_its_first_call(obedient, library):
    tracer("record", "--", obedient, f"load {library} 5")
    assert folded()["main;obey;load;library_work;library_step"] == 5


@pytest.mark.parametrize("how", ["exec", "spawn"])
def test_another_program_is_traced_from_its_start(obedient, how):
    shutil.copy(obedient, "second")
    tracer("record", "--", obedient, f"{how} ./second")
    assert folded()["second;main;obey;work;step"] == 3


def test_a_fork_is_traced_when_another_process_maps_the_program(obedient, processes):
    tell(processes.start(obedient), "work 1")
    tracer("record", "--", obedient, "fork 7")
    assert ending_in(folded(), "main;obey;work;step") == 7


def test_a_fork_before_the_first_call_is_no_loss(obedient):
    tracer("record", "-P", "^step$", "--", obedient, "fork 1", "work 1")
    assert (functions()["step"]["calls"], report()["lost_events"]) == (2, 0)


def test_selection(obedient):
    tracer("record", "-P", "^(work|step|nap)$", "-U", "nap", "--", obedient, "work 2", "nap 1")
    assert folded() == {"work": 1, "work;step": 2}


def test_library_calls_are_shown_on_request(obedient):
    tracer("record", "--libcalls", "--", obedient, "nap 20")
    assert folded()["main;obey;nap;usleep"] == 1
    assert functions()["usleep"]["total_ns"] >= 20e6


def test_a_system_librarys_function_can_be_named(obedient):
    tracer("record", "-P", "usleep@libc", "-P", "nap", "--", obedient, "nap 1")
    assert folded() == {"nap": 1, "nap;usleep": 1}


def test_stream_prints_calls_while_the_program_runs(obedient, processes):
    target = processes.start(obedient)
    streaming = processes.attach("--stream", "-p", target.pid)
    tell(target, "nap 1")
    assert any("nap();" in line for line in streaming.stdout)


def test_exit_statuses_are_those_of_env(obedient):
    assert "SIGABRT" in tracer("--", obedient, "abort", status=128 + signal.SIGABRT).stderr
    assert "check its name" in tracer("--", "./missing", status=127).stderr
    Path("plain").write_text("")
    assert "Permission denied" in tracer("--", "./plain", status=126).stderr


def test_a_signal_to_the_tracer_reaches_the_command(obedient, processes):
    recording = processes.start(TRACER, "record", "--", obedient)
    tell(recording, "work 9")
    recording.terminate()
    assert recording.wait() == 128 + signal.SIGTERM
    assert functions()["step"]["calls"] == 9


def test_duration_ends_the_tracing_and_not_the_command(obedient, processes):
    with open("log", "w") as log:
        recording = processes.start(TRACER, "record", "--duration", "50ms", "--", obedient,
                                    stderr=log)
    wait_until(lambda: "waiting for the command" in Path("log").read_text(), "tracing has ended")
    tell(recording, "work 9")
    recording.communicate()
    assert recording.returncode == 0 and "step" not in functions()


@pytest.mark.parametrize("end", ["by_itself", "interrupted"])
def test_a_daemon_is_followed_when_the_command_has_ended(obedient, processes, end):
    with open("log", "w") as log:
        recording = processes.start(TRACER, "record", "--exact", "--", obedient, stderr=log)
    tell(recording, "daemon")
    wait_until(lambda: re.search(r"waiting for pid \d+ \(obedient\)", Path("log").read_text()),
               "it says what it waits for")
    tell(recording, "work 9")
    if end == "interrupted":
        recording.send_signal(signal.SIGINT)
        recording.wait()
        tell(recording, "work 1")
    recording.communicate()
    assert recording.returncode == 0 and functions()["step"]["calls"] == 9
    assert ("has ended before pid" in Path("log").read_text()) == (end == "interrupted")


def test_no_process_of_a_parallel_build_is_lost(obedient):
    shutil.copy(shutil.which("make"), "own_make")
    Path("Makefile").write_text(f"all: $(shell seq 24)\n$(shell seq 24):\n\t@{obedient} 'work 1'\n")
    tracer("record", "--exact", "--", "./own_make", "-j4", env={"PATH": os.environ["PATH"]})
    assert functions()["step"]["calls"] == 24


def test_under_sudo_the_command_and_the_file_are_the_users(obedient):
    as_sudo = {**os.environ, "SUDO_UID": "65534", "SUDO_GID": "65534", "SUDO_USER": "nobody"}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        program = shutil.copy(obedient, folder)
        record = (TRACER, "record", "-o", f"{folder}/trace")
        assert run(*record, "--", program, "id", env=as_sudo).stdout == "65534\ndone\n"
        assert os.stat(f"{folder}/trace").st_uid == 65534
        assert run(*record, "--as-root", "--", program, "id", env=as_sudo).stdout == "0\ndone\n"
