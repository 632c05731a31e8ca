"""Past each stated limit of recordings and ELF files there is a clear word, under a memory cap."""
import json
import lzma
import os
import struct
from pathlib import Path

import pytest

import forged
from forged import (END_TRACK, ENTER, ENTER_WITH_DETAILS, FUNCTION, LONGEST_TEXT, OPEN_TRACK,
                    RENAME_TRACK, RETURN, SAMPLE, field, payload, sized, track_entry, track_names)
from harness import TRACER, build, run

MB = 1 << 20
GB = 1 << 30


def capped(cap, *arguments, status=0):
    return run("prlimit", f"--as={cap}", TRACER, *arguments, status=status)


def numbered(head, count):
    """`head` before each of `count` different varints of four bytes, which also serve as names."""
    halves = [bytes([number & 0x7f | 0x80, number >> 7 | 0x80]) for number in range(1 << 14)]
    rows = []
    for start in range(0, count, len(halves)):
        tail = bytes([start // len(halves) & 0x7f | 0x80, 1 + start // len(halves) // 128])
        rows.append(head + (tail + head).join(halves[:count - start]) + tail)
    return b"".join(rows)


def live_tracks(count):
    yield payload(OPEN_TRACK * count, numbered(b"\x05\x08", count))


def programs(count):
    # The track's first program, which has no name, is one of them.
    yield payload(OPEN_TRACK + RENAME_TRACK * (count - 1),
                  track_entry(1) + numbered(b"\x06\x1a\x04", count - 1))


def long_thread_names(count):
    for serial in range(1, count + 1):
        yield payload(OPEN_TRACK + RENAME_TRACK,
                      track_entry(serial) + sized(track_names(thread=bytes(LONGEST_TEXT))))


def open_calls(count):
    yield payload(OPEN_TRACK + ENTER * count, track_entry(1))


def calls_under_way(count):
    yield payload(OPEN_TRACK, track_entry(1, stack=b"\0\0\1" * count))


def deep_threads(count):
    for serial in range(1, count + 1):
        yield payload(OPEN_TRACK + ENTER * (1 << 16) + RETURN * (1 << 16), track_entry(serial))


def megabytes_of_arguments(count):
    call = b"\0\0\0\x40" + sized(field(4, bytes(LONGEST_TEXT))) * 64
    for serial in range(1, count + 1):
        yield payload(OPEN_TRACK + ENTER_WITH_DETAILS, track_entry(serial) + call)


def functions(count):
    yield payload(names=numbered(b"\x1a\x06\x0a\x04", count))


def megabytes_of_names(count):
    for number in range(count):
        names = (b"%d.%d" % (number, each) for each in range(64))
        yield payload(names=b"".join(field(FUNCTION, field(1, name.ljust(LONGEST_TEXT)))
                                     for name in names))


def samples(count, depth=1 << 16):
    yield payload(OPEN_TRACK + SAMPLE * count,
                  track_entry(1) + b"\0" + sized(bytes(2 * depth)) + b"\1" * (count - 1))


@pytest.mark.parametrize("make, count, limit", [
    (live_tracks, (1 << 20) + 1, "1,048,576 live threads"),
    (programs, (1 << 20) + 1, "1,048,576 programs"),
    (long_thread_names, 4097, "64.0 MB of long thread names"),
    (open_calls, 10_000_000, "2,097,152 open calls"),
    (calls_under_way, 10_000_000, "2,097,152 open calls"),
    (deep_threads, 129, "8,388,608 frames in its threads' deepest stacks"),
    (megabytes_of_arguments, 257, "256.0 MB of arguments"),
    (functions, 1 << 21, "2,097,152 functions and modules"),
    (megabytes_of_names, 513, "512.0 MB of names"),
    (samples, 10_000_000, "268,435,456 sampled frames"),
])
def test_a_recording_past_a_limit_is_refused(make, count, limit):
    assert forged.write(make(count)) < 16 * MB
    message, hint = capped(2 * GB, "info", status=1).stderr.splitlines()
    assert f"it has more than {limit}" in message and "recording-format.md" in hint


@pytest.mark.parametrize("make, count", [
    (live_tracks, 1 << 20), (long_thread_names, 4096), (megabytes_of_arguments, 250), (samples, 1)])
def test_a_recording_at_a_limit_is_read(make, count):
    forged.write(make(count))
    assert "damaged" not in capped(2 * GB, "info").stdout


def test_threads_that_end_make_room_for_others():
    calls = ENTER * (1 << 16) + RETURN * (1 << 16)
    forged.write(payload(OPEN_TRACK + calls + END_TRACK, track_entry(serial) + b"\0")
                 for serial in range(1, 131))
    assert json.loads(capped(256 * MB, "info", "--format", "json").stdout)["calls"] == 130 << 16


@pytest.mark.parametrize("make", [
    lambda: [payload(names=field(99, bytes(200 * MB)))],
    lambda: samples(1, depth=(1 << 16) + 1),
    lambda: [payload(OPEN_TRACK + ENTER_WITH_DETAILS,
                     track_entry(1) + b"\0\0\0" + forged.varint(4097) + bytes(4097))],
], ids=["block", "frames", "values"])
def test_an_oversized_part_of_a_recording_is_damage(make):
    forged.write(make())
    assert "damaged" in capped(128 * MB, "info").stdout


def test_a_recording_that_does_not_fit_in_memory_says_so():
    forged.write(open_calls(1 << 21))
    message, hint = capped(256 * MB, "info", status=1).stderr.splitlines()
    assert "does not fit in memory" in message and "-D" in hint


class Elf:
    """A program whose section headers a test changes. What is added to it is a hole."""

    def __init__(self, path):
        self.path = Path(path)
        self.bytes = bytearray(self.path.read_bytes())
        self.table, = struct.unpack_from("<Q", self.bytes, 40)
        count, names = struct.unpack_from("<HH", self.bytes, 60)
        strings, = struct.unpack_from("<Q", self.bytes, self.table + 64 * names + 24)
        self.headers = {}
        for at in range(self.table, self.table + 64 * count, 64):
            start = strings + struct.unpack_from("<I", self.bytes, at)[0]
            self.headers[self.bytes[start:self.bytes.index(0, start)].decode()] = at

    def stretch(self, section, size, file_size):
        struct.pack_into("<Q", self.bytes, self.headers[section] + 32, size)
        self.path.write_bytes(self.bytes)
        os.truncate(self.path, max(file_size, len(self.bytes)))


@pytest.mark.parametrize("section, size, file_size, words", [
    (".symtab", 1 << 62, 0, "runs past the end"),
    (".strtab", 64 * GB, 65 * GB, "larger than 1.0 GB"),
    (".eh_frame", GB, 2 * GB, "no memory for its 1.0 GB"),
    (".shstrtab", GB, 2 * GB, "larger than 16.0 MB"),
])
def test_an_absurd_section_is_not_read(obedient, section, size, file_size, words):
    Elf(obedient).stretch(section, size, file_size)
    result = capped(512 * MB, "list", obedient)
    assert words in result.stderr and "functions with" in result.stdout


def test_symbols_past_the_limit_are_not_read(obedient):
    elf = Elf(obedient)
    start, size = struct.unpack_from("<QQ", elf.bytes, elf.headers[".symtab"] + 24)
    struct.pack_into("<Q", elf.bytes, elf.headers[".symtab"] + 24, len(elf.bytes))
    elf.bytes += elf.bytes[start:start + size]
    elf.stretch(".symtab", 24 * 9_000_000, GB)
    result = capped(GB, "list", obedient)
    assert "first 8,388,608 symbols" in result.stderr and " obey\n" in result.stdout


def test_a_file_that_claims_a_billion_sections_is_refused(obedient):
    elf = Elf(obedient)
    struct.pack_into("<H", elf.bytes, 60, 0)
    elf.stretch("", 1 << 30, 65 * GB)
    assert "65,536 sections" in capped(256 * MB, "list", obedient, status=1).stderr


def test_mini_debug_info_past_the_limit_is_ignored(obedient):
    Path("zeros.xz").write_bytes(lzma.compress(bytes(257 * MB), preset=0))
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=zeros.xz", obedient)
    assert "larger than 256.0 MB" in capped(GB, "list", obedient).stderr


def test_many_stubs_that_lead_to_one_long_name():
    Path("stubs.s").write_text(f"""
        .section .plt.many, "ax"
        .set far, {"x" * LONGEST_TEXT}
        .rept 100000
        jmp *far@GOTPCREL(%rip)
        ud2
        .endr
        .section .note.GNU-stack""")
    build("library.c", "stubs.s", "-shared", "-fPIC", output="libstubs.so")
    assert "library_step" in capped(GB, "list", "./libstubs.so").stdout


def test_memory_that_runs_out_at_any_step_is_reported():
    forged.write(open_calls(200_000))
    results = [capped(cap * MB, "export", "--format", "pprof", "-o", "out", status=None)
               for cap in range(80, 180, 20)]
    assert all(result.returncode in (0, 1) for result in results)
    assert any("out of memory" in result.stderr for result in results)
    assert all("memory" in result.stderr for result in results if result.returncode)
