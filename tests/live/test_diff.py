"""`diff` finds what changed between two recordings."""
import json
from xml.etree import ElementTree

import pytest

import scripted
from harness import build, functions, tracer


def changes(*options):
    return json.loads(tracer("diff", "before", "after", "--format", "json", *options).stdout)


@pytest.mark.parametrize("slower", ["checksum", "parse_value", "handle_request", "vfs_read"])
def test_the_function_that_became_twice_as_slow_comes_first(slower):
    scripted.server().write("before")
    scripted.server(slower=slower).write("after")
    name = slower + ("_[k]" if slower == "vfs_read" else "")
    result = changes()
    assert result["functions"][0]["name"] == name
    for side in ("before", "after"):
        row = functions(recording=side)[name]
        assert result["functions"][0][side] == {"calls": row["calls"], "total": row["total_ns"],
                                                "self": row["self_ns"]}
    assert tracer("diff", "before", "after").stdout.splitlines()[3].endswith(f"  {name}")


def test_between_two_real_builds():
    # The difference must outweigh the time that a busy machine adds to the other functions.
    for side, program, ms in (("before", "old", 100), ("after", "new", 200)):
        flags = [f"-DCHECKSUM_MS={ms}", "-DREQUESTS=5"]
        tracer("record", "-o", side, "--", build("two_builds.c", *flags, output=program))
    result = changes()
    assert result["functions"][0]["name"] == "checksum"
    assert result["paths"][0]["path"][-3:] == ["main", "render", "checksum"]


def test_paths_are_ranked_and_coloured_in_both_directions():
    scripted.server().write("before")
    scripted.server(slower="checksum").write("after")
    assert changes()["paths"][0]["path"][1:] == ["handle_request", "render", "checksum"]
    for order, strongest in ((["before", "after"], "more5"), (["after", "before"], "less5")):
        tracer("diff", *order, "-o", "diff.svg")
        groups = ElementTree.parse("diff.svg").findall(f".//{{*}}rect[@class='{strongest}']/..")
        assert {group.findtext("{*}title").split()[0] for group in groups} == {"checksum"}


def test_new_functions_and_caveats_are_named():
    scripted.server().write("before")
    scripted.server(troubled=True).write("after")
    table = tracer("diff", "before", "after", "--sort", "calls").stdout
    assert table.splitlines()[3].split() == ["~+80", "new", "0", "80", "escape_char"]
    assert "after: 42 events lost" in table
    assert "gone" in tracer("diff", "after", "before").stdout
    assert "Nothing changed" in tracer("diff", "before", "before").stdout


def test_filters_apply_to_both_sides():
    scripted.server().write("before")
    scripted.server(slower="checksum").write("after")
    assert {row["name"] for row in changes("-F", "render")["functions"]} == {"render", "checksum"}


def test_profiles_are_compared_by_their_samples():
    scripted.profiled().write("before")
    script = scripted.profiled()
    for _ in range(20):
        script.sample("main", "walk")
    script.write("after")
    result = changes()
    assert result["weight"] == "samples"
    assert [(row["name"], row["change"]["self"]) for row in result["functions"]] \
        == [("walk", 20 * scripted.PERIOD_NS)]


@pytest.mark.parametrize("arguments, status, message", [
    (["traced"], 2, "needs two recordings"),
    (["traced", "missing"], 1, "cannot open missing"),
    (["traced", "sampled"], 1, "holds no samples"),
    (["sampled", "sampled", "--sort", "calls"], 2, "samples hold no calls"),
    (["traced", "traced", "-o", "traced"], 2, "is a recording that is being read"),
    (["traced", "traced", "--per-second", "--per-call", "main"], 2,
     "--per-second and --per-call cannot be combined"),
    (["traced", "traced", "--per-second", "--totals"], 2, "cannot be combined"),
    (["traced", "traced", "--per-second", "-r", "5s~"], 1, "covers no time"),
    (["traced", "traced", "--per-call", "rendr"], 1, "the nearest name is"),
    (["traced", "traced", "--per-call", "parse_.*"], 2, "2 functions: parse_array, parse_value"),
    (["traced", "traced", "--per-call", "main", "-F", "render"], 1, "no call of 'main'"),
    (["sampled", "sampled", "--per-call", "walk"], 1, "holds no calls, so none of 'walk'"),
    (["-", "-"], 2, "only one recording")])
def test_bad_input_is_explained(arguments, status, message):
    scripted.server().write("traced")
    scripted.profiled().write("sampled")
    assert message in tracer("diff", *arguments, status=status).stderr


def test_estimated_counts_have_the_digits_of_estimates():
    before, after = scripted.sampled_server(path="a"), scripted.sampled_server(150_077, "b")
    result = tracer("diff", before, after, "--sort", "calls")
    assert result.stdout.startswith("Measured and estimated time: 4.02 s before")
    assert result.stdout.splitlines()[3].split() == ["~+45,100", "+42.9%", "105,000", "150,000",
                                                     "get"]
    assert "not counted" in result.stderr
