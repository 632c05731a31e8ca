"""Probes go only on instructions, and only on those that every kernel handles."""
import os
import re
import struct
from pathlib import Path

import pytest

from harness import ROOT, TRACER, build, ending_in, folded, interrupt, run, tell, tracer
from sites import GO_LINKS, build_with_new_go, compare_with_objdump, planned_sites


@pytest.fixture(scope="module")
def new_go(tmp_path_factory):
    """Stripped builds by Go 1.26, by how they are linked."""
    folder = tmp_path_factory.mktemp("go")
    return {link: build_with_new_go(link, folder / link) for link in GO_LINKS}


def ask(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


def section_offset(program, name):
    return int(re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+)",
                         run("readelf", "-SW", program).stdout)[1], 16)


@pytest.mark.parametrize("link", GO_LINKS)
def test_a_stripped_program_of_go_1_26_is_traced_under_its_true_names(new_go, link, processes):
    launched = tracer("record", "--exact", "--", new_go[link], input="\n\n\n", stdin=None)
    assert launched.stdout == "2\n4\n6\n"
    assert ending_in(folded(), "main.main;main.work;main.leaf") == 6

    target = processes.start(new_go[link])
    assert ask(target) == "2\n"
    recording = processes.attach("record", "--exact", "-p", target.pid)
    assert [ask(target), ask(target)] == ["4\n", "6\n"]
    interrupt(recording)
    assert ending_in(folded(), "main.work;main.leaf") == 4


def profile_of_spinning(program):
    result = tracer("profile", "--", program, input="s\n", stdin=None)
    assert result.stdout.startswith("2\n")
    return folded("samples"), result.stderr


def test_a_stripped_program_of_go_1_26_is_profiled_under_its_true_names(new_go):
    paths, _ = profile_of_spinning(new_go["static"])
    assert any("main.main;main.spin" in path for path in paths), paths


def claim_a_later_release(program, content):
    content[:] = content.replace(b"go1.26.", b"go1.27.")


def claim_a_later_layout(program, content):
    content[section_offset(program, ".gopclntab")] = 0xf2


def misplace_the_text(program, content):
    """The runtime no longer reads this word of the header, so the program still runs."""
    text, = struct.unpack_from("<Q", content, section_offset(program, ".go.module") + 176)
    struct.pack_into("<Q", content, section_offset(program, ".gopclntab") + 24, text - 0x100)


def edited_copy(program, edit):
    content = bytearray(Path(program).read_bytes())
    edit(program, content)
    copy = Path("edited").resolve()
    copy.write_bytes(content)
    copy.chmod(0o755)
    return copy


@pytest.mark.parametrize("edit, reason", [(claim_a_later_release, "from a newer Go"),
                                          (misplace_the_text, "does not fit the code")])
def test_a_go_table_in_doubt_gives_neither_probes_nor_names(new_go, edit, reason):
    program = edited_copy(new_go["static"], edit)
    refused = tracer("record", "--exact", "--", program, status=125)
    assert "its Go function table is refused" in refused.stderr and reason in refused.stderr
    paths, warnings = profile_of_spinning(program)
    assert reason in warnings
    assert paths and not any("main." in path or "runtime." in path for path in paths), paths


@pytest.mark.parametrize("edit", [claim_a_later_release, claim_a_later_layout])
def test_a_later_go_is_refused_even_if_it_has_symbols(new_go, edit):
    listing = tracer("list", edited_copy(new_go["external"] + ".full", edit)).stdout
    assert re.search("is skipped: its Go function table is refused.*upgrade", listing), listing


def test_a_debug_file_of_another_build_leaves_the_target_unchanged_and_unnamed():
    build("obedient.c", "-O0", "-g", output="other")
    program = build("obedient.c", "-s", "-Wl,--build-id=none")
    run("objcopy", "--only-keep-debug", "other", "other.debug")
    run("objcopy", "--add-gnu-debuglink=other.debug", program)
    result = tracer("record", "--exact", "--", program, input="work 7\n", stdin=None)
    assert result.stdout == "done\n"
    assert re.search("its debug file .*other.debug is refused", result.stderr), result.stderr
    calls = folded()
    assert 7 in calls.values()
    assert not any(re.search(r"\b(work|step|obey)\b", path) for path in calls), calls


def test_nothing_that_passes_for_a_five_byte_nop_is_probed():
    program = build("sites/red_zone.c")
    listing = run("objdump", "-d", program).stdout
    idle = {int(address, 16) for address in re.findall(
        r"(\w+):\t(?:e9 00 00 00 00|0f 1f 44 00 00|48 8d 64 24 00) ", listing)}
    assert len(idle) >= 3 and not idle & planned_sites(program)[1]
    assert tracer("record", "--exact", "--", program, input="\n\n", stdin=None).stdout == "6\n6\n"
    calls = folded()
    assert [calls[f"main;across_{name}"] for name in ("jump", "nop", "lea")] == [2, 2, 2]


def on_old_kernel(has_shadow_stacks):
    """The tracer's command, as if on a kernel whose probed calls skip the shadow stack."""
    Path("cpuinfo").write_text("flags : fpu" + " user_shstk" * has_shadow_stacks)
    return ("unshare", "--mount", "sh", "-c", 'mount --bind cpuinfo /proc/cpuinfo && exec "$@"',
            "sh", "setarch", "--uname-2.6", TRACER)


@pytest.mark.parametrize("is_marked, has_shadow_stacks", [(0, 1), (1, 0), (1, 1)])
def test_calls_are_left_alone_only_where_they_could_break_a_shadow_stack(
        is_marked, has_shadow_stacks, processes):
    program = build("obedient.c", "-no-pie", "-fcf-protection=none", *["-Wl,-z,shstk"] * is_marked)
    may_break = bool(is_marked and has_shadow_stacks)
    listing = run(*on_old_kernel(has_shadow_stacks), "list", program).stdout
    assert ("No probes on calls" in listing) == may_break

    recording = processes.start(*on_old_kernel(has_shadow_stacks), "record", "--exact", "--",
                                program)
    tell(recording, "work 5")
    calls = re.findall(r"(\w+):\tcall", run("objdump", "-d", "--no-show-raw-insn", program).stdout)
    with open(f"/proc/{run('pgrep', '-xf', program).stdout.strip()}/mem", "rb") as memory:
        first_bytes = {os.pread(memory.fileno(), 1, int(call, 16)) for call in calls}
    assert (b"\xcc" not in first_bytes) == may_break
    recording.communicate()
    assert ending_in(folded(), "work;step") == 5


REAL_CODE = {
    "c": lambda _: build("sqlite_job.c", "-static", "-lsqlite3", "-lm"),
    "c++": lambda _: build("shapes/untraced_catcher.cc", "-static"),
    "rust": lambda _: build(ROOT / "tests/acceptance/cases/panic.rs"),
    "go-1.19": lambda _: build(ROOT / "tests/acceptance/cases/goroutines.go"),
    "go-1.26": lambda new_go: new_go["static"] + ".full",
}


@pytest.mark.parametrize("language", REAL_CODE)
def test_every_site_in_real_code_is_an_instruction_to_objdump(language, new_go):
    for functions, sites, misplaced in compare_with_objdump(REAL_CODE[language](new_go), "."):
        assert functions > 300 and len(sites) > functions
        assert misplaced == []
