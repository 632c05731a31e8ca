"""Builds with Go 1.26, and holds planned sites against objdump."""
import os
import re
import subprocess
from pathlib import Path

from harness import BUILD, PROGRAMS, run

GO_LINKS = {
    "external": ["-ldflags=-linkmode=external"],
    "static": ["-ldflags=-extldflags=-static"],
    "internal": ["-ldflags=-linkmode=internal"],
    "pie": ["-buildmode=pie"],
}


def build_with_new_go(link, output):
    """Build tests/programs/sites/with_c.go, and strip it. OUTPUT.full keeps its symbols."""
    settings = {name: value for name, value in os.environ.items() if name != "GOROOT"}
    run(BUILD / "conda" / "bin" / "go", "build", *GO_LINKS[link], "-o", f"{output}.full",
        PROGRAMS / "sites" / "with_c.go",
        env={**settings, "CGO_ENABLED": "1", "CC": "gcc", "GOTOOLCHAIN": "local"})
    run("strip", "-o", output, f"{output}.full")
    return str(Path(output).resolve())


def planned_sites(program, **options):
    """Return how many functions have a plan, and the addresses of all their sites."""
    result = run(BUILD / "tests" / "tools" / "list_sites", program, **options)
    assert result.stderr == "", result.stderr
    lines = result.stdout.splitlines()
    return int(lines[0].split()[1]), {int(line, 16) for line in lines if not line.startswith("#")}


def instruction_starts(program):
    """objdump decodes in order, and starts afresh at each symbol."""
    command = ["objdump", "--disassemble", "--disassemble-zeroes", "--no-show-raw-insn", program]
    start = re.compile(rb" *([0-9a-f]+):\t(?!\(bad\))")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as objdump:
        starts = {int(found[1], 16) for found in map(start.match, objdump.stdout) if found}
    assert objdump.returncode == 0
    return starts


def compare_with_objdump(program, folder, **options):
    """For the file and a stripped copy, yield its functions, its sites, and the misplaced ones."""
    bare = Path(folder, "stripped-copy")
    run("strip", "-o", bare, program)
    starts = instruction_starts(program)
    for build in (program, bare):
        functions, sites = planned_sites(build, **options)
        yield functions, sites, sorted(sites - starts)
