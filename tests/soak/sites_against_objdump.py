#!/usr/bin/python3
"""Check that every site planned in each FILE, stripped and not, is an instruction to objdump."""
import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "live"))
from sites import compare_with_objdump  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="a build that has its symbols")
    failed = False
    for program in parser.parse_args().files:
        with tempfile.TemporaryDirectory() as folder:
            outcomes = compare_with_objdump(program, folder, timeout=None)
            for build, (functions, sites, misplaced) in zip(("as it is", "stripped"), outcomes):
                print(f"{program}, {build}: {functions} functions, {len(sites)} sites, "
                      f"{len(misplaced)} misplaced", *map(hex, misplaced[:5]), flush=True)
                failed |= bool(misplaced) or not sites
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
