"""How options are read. One that cannot apply gets a warning, and the command goes on."""
import os
import re
from pathlib import Path

import pytest

import scripted
from harness import report, tracer

NO_SERVERS = {**os.environ, "DEBUGINFOD_URLS": ""}


def unused(*words, **options):
    """Return the options of which the command says that they have no effect."""
    return re.findall(r"warning: (.*?) has no effect", tracer(*words, **options).stderr)


@pytest.fixture(autouse=True)
def recording(own_folder):
    scripted.server().write()


@pytest.mark.parametrize("words, options", [
    ("graph --full --max-paths 3", ["--max-paths"]),
    ("graph --max-paths 3 --by-time --raw -t 1us", []),
    ("report --fields calls --format json", ["--fields"]),
    ("report --fields calls --histogram render", ["--fields"]),
    ("report --sort samples,kernel,self,name", ["--sort samples"]),
    *[(f"export -o out --weight calls --format {kind}", ["--weight"])
      for kind in ("html", "chrome", "perfetto", "pprof", "callgrind")],
    *[(f"export --weight calls --format {kind}", []) for kind in ("folded", "flamegraph", "dot")],
    ("diff bpftrace-graph.data bpftrace-graph.data -o out.svg -s total -n 3", ["--sort", "--top"]),
    ("diff bpftrace-graph.data bpftrace-graph.data -s total -n 3", []),
    ("serve --check --process x --as-root --auto-args --debuginfod",
     ["--as-root", "--auto-args", "--debuginfod"]),
    ("serve --check --as-root -- true", []),
])
def test_with_no_target(words, options):
    assert unused(*words.split(), env=NO_SERVERS) == options


def test_tui_on_a_recording():
    # It warns before it finds that it has no terminal.
    assert unused("tui", "-P", "main", "-k", "--buffer-size", "1MB", "-F", "main", status=1) \
        == ["--buffer-size", "--probe", "--kernel"]
    assert unused("tui", "-i", "bpftrace-graph.data", "--", "true", status=125) == ["--input"]


def test_in_a_config_file():
    Path("c.yml").write_text("targets:\n- {name: a, process: x, retval: f@retval}\n")
    assert unused("serve", "--config", "c.yml", "--check") == ["-A or -R"]


def test_list(obedient):
    assert unused("list", "--debuginfod", obedient, env=NO_SERVERS) == ["--debuginfod"]
    result = tracer("list", "-P", "obey", "-P", "p0", "-U", "main", "-U", "u0", "-A", "a0@arg1",
                    obedient)
    assert re.findall(r"'(\w+)' matches no", result.stderr) == ["a0", "p0", "u0"]
    assert "pgrep" in tracer("list", "-p", 2**32 + 1, status=1).stderr


def test_a_mistyped_exclusion(obedient):
    result = tracer("record", "-U", "obey", "-U", "u0", "--", obedient, "work 1")
    assert re.findall(r"-U '(\w+)' matches no", result.stderr) == ["u0"]


def test_each_view_of_a_trace(obedient):
    flags = ["--elapsed", "--by-time", "--full", "-A", "obey@arg1/s", "--", obedient, "work 1"]
    assert unused(*flags) == ["--elapsed", "-A or -R"]
    assert unused("--stream", *flags) == ["--by-time"]


def test_filters_that_time_calls_on_a_profile(obedient, processes):
    target = ["-p", processes.start(obedient).pid, "--duration", "50ms"]
    assert unused("profile", *target, "--as-root", "-t", "1ms") == ["--as-root", "--time-filter"]
    assert unused("report", "--raw") == ["--raw"]
    slow = ["-F", "main", "--slower-than", "1ms"]
    assert "keeps nothing of a profile" in tracer("report", *slow).stderr
    assert "would keep no sample" in tracer("profile", *target, *slow, status=2).stderr


def test_lists_may_have_spaces():
    for tids in ("100, 101", " 100\n 101\n"):
        assert report("--tid", tids, "--sort", "calls, name") == report("--sort", "calls,name")
    for tids in ("", "100,", "100 x", "0"):
        assert "not a list of ids" in tracer("report", "--tid", tids, status=2).stderr
    Path("c.yml").write_text("targets:\n- name: a\n  pid: 1, 2\n  buckets: 1ms , 2ms\n"
                             "  label: {team: x}\n")
    tracer("serve", "--config", "c.yml", "--check")


def test_a_word_in_the_wrong_place():
    assert "goes after --" in tracer("record", "./server", status=2).stderr
    assert "goes before the options" in tracer("-v", "report", status=2).stderr
