"""What must hold of the times in any trace, and that a breach of it cannot pass a test."""
import json
import os
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, build, functions, report, run, tracer

BREACH = "main{ sys_read{ +1us handler{ +1us } } }"


def write(script):
    run(BUILD / "tests/tools/script_to_recording", "bpftrace-graph.data", input=script, stdin=None)


@pytest.mark.parametrize("command", ["report", "graph", "replay", "info", "export --format=folded"])
def test_every_reader_declares_a_breach(command, breaches):
    write(BREACH)
    result = tracer(*command.split())
    assert "handler runs while thread 100 is in the kernel" in result.stdout + result.stderr
    assert [each["name"] for each in report()["anomalies"]] == ["inconsistent_times"]
    assert breaches
    breaches.clear()


def test_a_test_fails_on_a_breach_wherever_the_warning_goes():
    write(BREACH)
    Path("test_careless.py").write_text(f"""
import subprocess
from breaches import breaches
from harness import TRACER
COMMAND = [TRACER, "report", "-i", "{Path("bpftrace-graph.data").resolve()}"]
def test_pipe(): subprocess.run(COMMAND, capture_output=True)
def test_inherited(): subprocess.run(COMMAND)
def test_file(tmp_path): subprocess.run(COMMAND, stderr=open(tmp_path / "log", "w"))
def test_innocent(): pass
""")
    result = run(sys.executable, "-B", "-m", "pytest", "-q", "-rN", "--tb=no", "--basetemp=inner",
                 "test_careless.py", env={**os.environ, "PYTHONPATH": str(ROOT / "tests" / "live")},
                 status=1)
    Path("inner/test_file0/log").unlink()
    assert "4 passed, 3 errors" in result.stdout


@pytest.mark.parametrize("version", [1, 2])
def test_the_kept_recordings_are_consistent(version):
    anomalies = report("--raw", recording=ROOT / f"tests/data/version-{version}.data")["anomalies"]
    assert "inconsistent_times" not in [each["name"] for each in anomalies]


def test_raw_times_of_muted_functions_and_thinned_calls_fit_the_run():
    tracer("record", "-k", "--overhead", "5", "--", build("kernel_flood.c"), 400_000)
    rows = functions("--raw")
    assert rows["ask_parent"]["estimated"] and rows["sys_getppid_[k]"]["estimated"]
    clock = json.loads(tracer("info", "--format", "json").stdout)["duration_ns"]
    assert 0 < rows["sys_getppid_[k]"]["total_ns"] <= rows["main"]["total_ns"] <= clock
