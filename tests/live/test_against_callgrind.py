"""Call counts on a real library, against those of valgrind's callgrind."""
import collections
import re
from pathlib import Path

import pytest

from harness import build, report, run, tracer

# callgrind counts a jump to a cold part as a call, and the start of the program as one.
NOT_CALLS = re.compile(r"\.cold$|^\(below main\)$|^_start$")


def callgrind_counts(program):
    """Return the calls of each of the program's own functions, by the name that we show."""
    run("valgrind", "--tool=callgrind", "--callgrind-out-file=counts", "--compress-strings=no",
        "--separate-recs=1", program)
    counts = collections.Counter()
    module = callee_module = caller = callee = None
    for line in Path("counts").read_text().splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            module = value
        elif key == "fn":
            caller = value
        elif key == "cob":
            callee_module = value
        elif key == "cfn":
            callee = value
        elif key == "calls":
            name = callee.split(".")[0]
            goes_on = ".part." in callee and ".part." not in caller and caller.split(".")[0] == name
            is_call = not (goes_on or callee.startswith("0x") or NOT_CALLS.search(callee))
            if (callee_module or module) == program and is_call:
                counts[name] += int(value.split()[0])
            callee_module = None
    return counts


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sqlite")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        program = build("sqlite_job.c", "-l:libsqlite3.a", "-lm")
        return program, callgrind_counts(program)


# A budget that is never reached still gets the plan that can be muted.
@pytest.mark.parametrize("mode", [["--exact"], ["--overhead", "100000"]], ids=["exact", "budget"])
def test_sqlite_call_counts_equal_callgrinds(sqlite, mode):
    program, expected = sqlite
    tracer("record", *mode, "--buffer-size", "64MB", "--", program)
    result = report()
    ours = collections.Counter()
    for row in result["functions"]:
        ours[row["name"]] += row["calls"]
    assert result["lost_events"] == 0
    assert len(expected) > 650
    differences = {name: (ours[name], expected[name]) for name in ours.keys() | expected.keys()
                   if ours[name] != expected[name]}
    assert len(differences) <= len(expected) * 0.005, differences
    # The one difference in meaning: to us a jump back to a function's own entry is a lap of a loop.
    for name, (calls, callgrinds) in differences.items():
        code = run("objdump", f"--disassemble={name}", program).stdout
        assert calls < callgrinds and re.search(rf"\tj\w+ +\w+ <{name}>", code), name
    assert "unwound" not in tracer("graph", "--full").stdout
