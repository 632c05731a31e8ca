"""The programs of tests/acceptance, each built in every way that it names."""
import sys

import pytest

from harness import ROOT, TRACER, run

sys.path.insert(0, str(ROOT / "tests" / "acceptance"))
import run as acceptance  # noqa: E402

RUNS = [pytest.param(source, name, command, id=f"{source.stem}-{name}")
        for source in sorted(acceptance.CASES.iterdir()) if source.suffix != ".h"
        for name, command in acceptance.build_commands(source).items()]


@pytest.mark.parametrize("source, name, command", RUNS)
def test_case_runs_unchanged_and_its_graph_is_exact(source, name, command, tmp_path):
    run(*command)
    assert acceptance.find_fault(source, TRACER, str(tmp_path)) is None
    if name in ("O2", "clang", "static", "go", "rust"):
        # The plan for a budget differs; this one is never reached.
        fault = acceptance.find_fault(source, TRACER, str(tmp_path), "--overhead=100000")
        assert fault is None
