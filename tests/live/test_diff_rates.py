"""`diff` compares runs of different lengths, and never passes off a longer run as a slower one."""
import json
from xml.etree import ElementTree

import pytest

import scripted
from harness import build, functions, tracer
from scripted import steady

MS = 1_000_000


def table(*options):
    return tracer("diff", "before", "after", *options).stdout.splitlines()


def changes(*options):
    return json.loads(tracer("diff", "before", "after", "--format", "json", *options).stdout)


def picture(*options):
    """Return the lines of text, and the colour of each frame by its title."""
    tracer("diff", "before", "after", "-o", "diff.svg", *options)
    root = ElementTree.parse("diff.svg")
    return ("\n".join(text.text for text in root.iterfind(".//{*}text")),
            {group.findtext("{*}title"): group.find("{*}rect").get("class")
             for group in root.iterfind("{*}g[@id='frames']/{*}g")})


def test_runs_of_different_durations_are_compared_per_second():
    steady("before", 1, "record -p 7 --duration 1s")
    steady("after", 3, "record --duration=3000ms -p 7")
    assert table() == [
        "Measured time per second: 500.000 ms before, 500.000 ms after (+0.0%)",
        "Nothing changed.", "",
        "The runs lasted 1.000 s and 3.000 s, and are compared per second; "
        "--totals compares totals."]
    text, colours = picture()
    assert "What changed, per second" in text and "500.000 ms before, 500.000 ms after." in text
    assert set(colours.values()) == {"same"}
    assert table("--totals")[0].endswith("(+200.0%), in a run 3.0 times as long")


@pytest.mark.parametrize("first, second", [
    ("record -- ./batch", "record -- ./batch"),
    ("record -- ./batch --duration 1s", "record -- ./batch --duration 3s"),
    ("record --duration 20s -- ./batch", "record --duration 60s -- ./batch"),
    ("record -p 7 --duration 1s", "record -p 7")])
def test_other_runs_are_compared_by_totals_and_every_format_says_that_one_is_longer(first, second):
    steady("before", 1, first)
    steady("after", 3, second)
    advice = ("The runs lasted 1.000 s and 3.000 s. Unless they did the same work, "
              "pass --per-second (+0.0%) or --per-call FUNC.")
    lines = table()
    assert lines[0] == ("Measured time: 500.000 ms before, 1.500 s after (+200.0%), "
                        "in a run 3.0 times as long")
    assert lines[-1] == advice
    text, _ = picture()
    assert advice in text and "in a run 3.0 times as long" in text
    result = changes()
    assert (result["basis"], result["caveats"]) == ("totals", [advice])
    assert (result["length_before_ns"], result["length_after_ns"]) == (1000 * MS, 3000 * MS)
    assert "scaled" not in result and "scaled" not in result["functions"][0]


def test_runs_of_one_length_need_no_remark():
    steady("before", 1, "record -p 7 --duration 1s")
    steady("after", 1, "record -p 7 --duration 1s", query_ms=2)
    assert table()[0] == "Measured time: 500.000 ms before, 600.000 ms after (+20.0%)"
    assert changes()["caveats"] == []


def test_rates_find_the_slower_function_and_leave_the_recorded_figures_as_they_are():
    steady("before", 1)
    steady("after", 3, query_ms=2)
    assert changes()["functions"][0]["name"] == "handle"
    result = changes("--per-second")
    assert (result["basis"], result["total_before"], result["total_after"]) \
        == ("per_second", 500 * MS, 1800 * MS)
    assert result["scaled"] == {"function": None, "estimated": False, "divisor_before": 1,
                                "divisor_after": 3, "total_before": 500 * MS,
                                "total_after": 600 * MS}
    [query] = result["functions"]
    assert query["name"] == "query"
    assert query["after"] == {"calls": 300, "total": 600 * MS, "self": 600 * MS}
    assert query["change"]["self"] == 500 * MS
    assert query["scaled"]["after"] == {"calls": 100, "total": 200 * MS, "self": 200 * MS}
    assert query["scaled"]["change"] == {"calls": 0, "total": 100 * MS, "self": 100 * MS}
    assert [row["path"] for row in result["paths"]] == [["handle", "query"]]


def test_the_cost_of_a_call_does_not_depend_on_the_load():
    steady("before", 1)
    steady("after", 2, query_ms=2, per_second=25)
    lines = table("--per-call", "handle")
    assert lines[0] == "Measured time per call of handle: 5.000 ms before, 6.000 ms after (+20.0%)"
    assert lines[3].split() == "+1.000 ms +100.0% 1.000 ms 2.000 ms query".split()
    assert lines[-1] == ("Each run is divided by its calls of handle: "
                         "100 calls before, 50 calls after.")
    assert changes("--per-call", "handle")["scaled"]["function"] == "handle"
    _, colours = picture("--per-call", "handle")
    assert colours["query (2.000 ms per call of handle, 33.33%)"] == "more5"
    assert colours["handle (6.000 ms per call of handle, 100.00%)"] == "same"


def test_a_rare_call_keeps_its_fraction():
    scripted.server().write("before")
    scripted.server(troubled=True).write("after")
    rows = [line.split() for line in table("--per-call", "handle_request", "--sort", "calls")]
    assert ["+0.0125", "+1.2%", "1", "1.01", "checksum"] in rows


def test_a_time_range_is_the_length_of_a_run():
    steady("before", 1)
    steady("after", 3)
    result = changes("--per-second", "-r", "500ms~2s")
    assert (result["length_before_ns"], result["length_after_ns"]) == (500 * MS, 1500 * MS)
    assert result["functions"] == []


def test_a_flight_recording_is_as_long_as_what_it_kept():
    steady("before", 1)
    steady("after", 3, kept_from_s=2)
    result = changes("--per-second")
    assert (result["length_after_ns"], result["functions"]) == (1000 * MS, [])


@pytest.mark.parametrize("order, side", [(["before", "after"], "before"),
                                         (["after", "before"], "after")])
def test_the_run_that_lacks_the_function_is_named(order, side):
    scripted.server().write("before")
    scripted.server(troubled=True).write("after")
    error = tracer("diff", *order, "--per-call", "escape_char", status=1).stderr
    assert f"the recording from {side} holds no call of 'escape_char'" in error


def test_an_estimated_divisor_makes_every_row_an_estimate_and_an_unknown_one_is_refused():
    scripted.sampled_server(path="before")
    scripted.sampled_server(150_077, "after")
    lines = table("--per-call", "get", "--sort", "calls")
    assert [line.split()[0][0] for line in lines if line.endswith("  serve")] == ["~"]
    assert "~105,000 calls (±3%) before" in lines[-1]
    error = tracer("diff", "before", "after", "--per-call", "hash", status=1).stderr
    assert "not all counted" in error


def test_real_runs(processes):
    program = build("two_builds.c", "-DREQUESTS=1000000")
    server = processes.start(program)
    for side, duration in (("before", "300ms"), ("after", "900ms")):
        tracer("record", "-o", side, "-p", server.pid, "--exact", "--duration", duration)
    assert changes()["basis"] == "per_second"
    scaled = changes("--per-call", "render")["scaled"]
    for side in ("before", "after"):
        assert scaled[f"divisor_{side}"] == functions(recording=side)["render"]["calls"]
