"""The commands that read, on a recording of format version 1 that every version must open.

tests/data/version-1.data came from `script_to_recording FILE < tests/data/version-1.script`, and
is never made again. After a deliberate change to a view, run these tests with UPDATE_GOLDEN=1.
"""
import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

import scripted
from harness import BUILD, ROOT, TIMEOUT_S, TRACER, folded, functions, report, run, tell, tracer

DATA = ROOT / "tests" / "data"
KEPT = DATA / "version-1.data"
VIEWS = [
    "replay", "replay --raw --elapsed --no-fold -F step", "graph", "graph parse", "report",
    "report --by-thread --sort self --top 2", "report --histogram step", "info",
    "export --format folded",
]


@pytest.fixture(autouse=True)
def recording(own_folder):
    return Path(shutil.copy(KEPT, "bpftrace-graph.data"))


def test_views_are_as_expected():
    text = "".join(f"$ {view}\n{tracer(*view.split()).stdout}\n" for view in VIEWS)
    expected = DATA / "version-1.expected"
    if os.environ.get("UPDATE_GOLDEN"):
        expected.write_text(text)
    assert text == expected.read_text()


def test_the_same_run_written_today_reads_the_same():
    with (DATA / "version-1.script").open() as script:
        run(BUILD / "tests/tools/script_to_recording", "today.data", stdin=script)
    assert tracer("replay", "-i", "today.data").stdout == tracer("replay").stdout


def test_json_report():
    assert report()["lost_events"] == 12
    rows = functions()
    assert {"module": "app", "calls": 4, "estimated": False, "total_ns": 100_000,
            "self_ns": 100_000, "min_ns": 3000, "p99_ns": 90_000,
            "max_ns": 90_000}.items() <= rows["step"].items()
    assert (rows["hash"]["calls"], rows["hash"]["estimated"]) == (50, True)
    assert [rows["load"][part] for part in ("user_ns", "kernel_ns", "off_cpu_ns")] == \
        [26_000, 7000, 2_000_000]
    assert functions("--raw")["load"]["total_ns"] == rows["load"]["total_ns"] + 400
    assert [thread["tid"] for thread in report("--by-thread")["threads"]] == [100, 101]
    assert report("--by-thread", "--tid", "1")["threads"] == []
    buckets = functions("--histogram", "step")["step"]["histogram"]
    assert sum(bucket["calls"] for bucket in buckets) == 4


def test_json_info():
    info = json.loads(tracer("info", "--format", "json").stdout)
    assert (info["target"], info["muted"], info["complete"]) == ("./app", ["hash"], True)


def test_a_run_under_the_budget_ends_in_notes_and_no_warning():
    scripted.sampled_server()
    graph = tracer("graph")
    assert graph.stderr == \
        "bpftrace-graph: 5 of 7 functions were not watched throughout; absent ones may have run\n"
    assert graph.stdout.endswith("\n# ~ estimate, ? not counted.\n")
    assert "does not mean that it was not called" in tracer("graph", "-v").stderr
    assert "/* sampled: hash */" in tracer("replay", "-F", "serve", "--slower-than", "5ms").stdout


@pytest.mark.parametrize("words, heading", [
    ("graph --fields calls,total%", "# CALLS TOTAL% FUNCTION"),
    ("graph --fields +p99 --fields module", "# TOTAL SELF CALLS P99 MODULE FUNCTION"),
    ("report", "# TOTAL SELF CALLS INTERVAL P50 P99 MAX FUNCTION"),
    ("report --fields self,off-cpu", "# SELF OFF-CPU FUNCTION"),
])
def test_fields_choose_the_columns(words, heading):
    scripted.sampled_server()
    assert tracer(*words.split()).stdout.splitlines()[0].split() == heading.split()


def test_record_counts_calls_as_info_does(obedient, processes):
    target = processes.start(obedient)
    tell(target, "work 1")
    recorder = processes.attach("record", "--exact", "-p", target.pid)
    target.communicate("work 3\n", timeout=TIMEOUT_S)
    assert recorder.wait(TIMEOUT_S) == 0
    calls = json.loads(tracer("info", "--format", "json").stdout)["calls"]
    assert f"wrote {calls} calls" in recorder.log.read_text()


def test_reads_standard_input():
    with KEPT.open() as file:
        assert tracer("graph", "-i", "-", stdin=file).stdout == tracer("graph").stdout


def test_a_cut_recording_gives_what_is_whole(recording):
    recording.write_bytes(KEPT.read_bytes()[:-1])
    assert "stops before the run's end" in tracer("report").stderr
    assert folded()["main;step"] == 4
    assert "serve" not in folded()


def test_a_damaged_recording_gives_the_rest(recording):
    data = bytearray(KEPT.read_bytes())
    data[data.index(data[:8], 1) + 40] ^= 1
    recording.write_bytes(data)
    assert "damaged" in tracer("report").stderr
    assert folded()["main;step"] == 4
    assert "main;load" not in folded()


@pytest.mark.parametrize("words, status, message", [
    ("report -i missing", 1, "cannot open missing"),
    (f"report -i {DATA / 'version-1.script'}", 1, "not a bpftrace-graph recording"),
    ("graph typo", 1, "'typo' matches no function"),
    ("report -F typo", 0, "-F typo matches no function"),
    ("replay -t 1m --tid 100", 0, "loosen the filters"),
    ("replay -t 5", 2, "--time-filter"),
    ("replay -r 2s~1s", 2, "ends before it starts"),
    ("replay -D 0", 2, "-D 0"),
    ("replay --slower-than 1ms", 2, "name it with -F"),
    ("report --sort size", 2, "not a sort key"),
    ("report --fields total,size", 2, "'size' is not a field"),
    ("graph --fields size", 2, "choose from total, self, calls, interval"),
    ("export", 2, "no format"),
    ("export --format folded -o ./bpftrace-graph.data", 2, "the recording that is being read"),
])
def test_mistakes_are_explained(words, status, message):
    result = tracer(*words.split(), status=status)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_failed_run_leaves_the_earlier_recording(recording):
    tracer("record", "--", "./missing", status=127)
    assert os.listdir() == [recording.name]
    assert recording.read_bytes() == KEPT.read_bytes()


def test_no_recording_is_written_through_a_link(recording):
    Path("planted").symlink_to(recording)
    result = tracer("record", "-o", "planted", "--", "true", status=125)
    assert "symbolic link" in result.stderr
    assert recording.read_bytes() == KEPT.read_bytes()


def test_a_failed_export_leaves_the_earlier_file():
    Path("out").write_text("earlier")
    tracer("export", "--format", "folded", "-i", "missing", "-o", "out", status=1)
    assert Path("out").read_text() == "earlier"


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_long_read_shows_progress_only_on_a_terminal(on_terminal):
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    # The reader's clock has started once it takes more than a pipe holds.
    filler = bytes(1 << 20)
    feed = f"cat filler; sleep 0.6; cat '{KEPT}'"
    Path("filler").write_bytes(filler)
    subprocess.run(["sh", "-c", f"({feed}) | '{TRACER}' report -i -"], stderr=theirs, check=True,
                   stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"},
                   timeout=TIMEOUT_S)
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert (b"reading" in shown) == on_terminal
