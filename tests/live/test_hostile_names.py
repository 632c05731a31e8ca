"""Whatever a target calls its functions, threads and files stays text in every format."""
import json
import re
from xml.etree import ElementTree

import pytest

import scripted
from harness import folded, tracer
from readers import (add_up, browse, callgrind_costs, export, graphviz, perfetto, pprof_top,
                     speedscope)


def printable(name):
    def escape(match):
        return b"".join(b"\\x%02x" % byte for byte in match[0])
    return re.sub(rb"[^ -~]", escape, name).decode()


# The self time of each, by the name that a reader should see.
COSTS = {"main": 1000, **{printable(name): 100_000 + 1000 * number
                          for number, name in enumerate(scripted.HOSTILE_NAMES)}}


def is_inert(text):
    return not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffd]", text)


@pytest.fixture(autouse=True)
def recording(own_folder):
    scripted.hostile().write()


@pytest.mark.parametrize("kind", ["folded", "flamegraph", "html", "chrome", "callgrind", "dot"])
def test_text_formats_and_warnings_hold_no_control_character_or_bad_utf8(kind):
    result = tracer("export", "--format", kind)
    assert "pwned" in result.stdout and is_inert(result.stdout)
    assert "pwned" in result.stderr and is_inert(result.stderr)


def test_folded():
    assert folded("time") == {"main" if name == "main" else "main;" + name.replace(";", ":"): cost
                              for name, cost in COSTS.items()}


def test_pprof():
    assert {name: flat for name, (flat, _) in pprof_top(export("pprof"), "time").items()} == COSTS


def test_callgrind():
    source = printable(b"".join(scripted.HOSTILE_NAMES[:-1]))
    assert callgrind_costs(export("callgrind"), inclusive=False, source=source) == COSTS


def test_dot():
    assert graphviz(export("dot"))[1].keys() \
        == {name if len(name) <= 60 else name[:59] + "…" for name in COSTS}


def test_perfetto():
    assert add_up(perfetto(export("perfetto"))[1])[2] == COSTS


def test_chrome():
    own = add_up(speedscope(export("chrome")))[2]
    assert {name.split(' {"arg1"')[0]: cost for name, cost in own.items()} == COSTS


def test_pages():
    scripted.server().write("before.data")
    tracer("diff", "before.data", "bpftrace-graph.data", "-o", "diff.svg")
    for path in (export("flamegraph"), "diff.svg"):
        assert len(ElementTree.parse(path).findall(".//{*}script")) == 1
    pages = json.loads(browse("visible_text.js", export("html"), "out.svg", "diff.svg"))
    assert len(pages) == 3
    for text in pages:
        assert [name for name in COSTS if name[:300] not in text] == []


def test_diff():
    scripted.server().write("before.data")
    table = tracer("diff", "before.data", "bpftrace-graph.data", "--top", 50, "--full").stdout
    assert is_inert(table) and all(name[:100] in table for name in COSTS)
    text = tracer("diff", "before.data", "bpftrace-graph.data", "--format", "json").stdout
    assert {row["name"]: row["after"]["self"] for row in json.loads(text)["functions"]
            if row["after"]["calls"]} == COSTS
