"""The HTML report and the SVG flame graphs, as a user meets them in Chromium."""
import json
from pathlib import Path

import pytest

import scripted
from harness import report, tracer
from readers import browse, export


@pytest.fixture(autouse=True, params=[1024, 1280])
def window_width(request, monkeypatch):
    monkeypatch.setenv("WINDOW_WIDTH", str(request.param))


def test_the_flame_graph():
    scripted.profiled().write()
    browse("flame_graph.js", export("flamegraph"))


def test_the_html_report():
    scripted.server(troubled=True).write()
    browse("report.js", export("html"), json.dumps(report()))


@pytest.mark.parametrize("check", ["search", "labels", "address"])
@pytest.mark.parametrize("kind", ["html", "flamegraph"])
def test_either_kind_of_flame_graph(kind, check):
    scripted.server(troubled=True).write()
    browse("flame_checks.js", check, export(kind))


@pytest.mark.parametrize("kind", ["html", "flamegraph"])
def test_a_hostile_link_or_name_does_no_harm(kind):
    scripted.hostile().write()
    browse("flame_checks.js", "hostileLinks", export(kind))


@pytest.mark.parametrize("check", ["table", "searchOfViews", "slowestCall", "keys", "address",
                                   "banner", "timelineLabels"])
def test_the_report_of_a_large_program(check):
    scripted.crowded().write()
    browse("report_checks.js", check, export("html"))


def test_the_notes_of_a_flame_graph_are_whole():
    scripted.crowded().write()
    browse("flame_checks.js", "notes", export("flamegraph"), json.dumps(report()["caveats"]))


@pytest.mark.parametrize("options, lines", [
    ([], ["600 ms, 33.3% of all; self 600 ms", "before: 100 ms; self 100 ms",
          "change: +500 ms (+500.0%); self +500 ms (+500.0%)"]),
    (["--per-second"], ["200 ms per second, 33.3% of all; self 200 ms",
                        "before: 100 ms; self 100 ms",
                        "change: +100 ms (+100.0%); self +100 ms (+100.0%)"])])
def test_the_tooltip_of_a_diff_has_the_change(options, lines):
    before, after = scripted.steady("before", 1), scripted.steady("after", 3, query_ms=2)
    tracer("diff", before, after, "-o", "diff.svg", *options)
    tooltip = browse("flame_checks.js", "tooltip", Path("diff.svg").resolve(), "query")
    assert tooltip.splitlines()[2:5] == lines
