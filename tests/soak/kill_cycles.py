#!/usr/bin/env python3
"""Kills the tracer at random moments, and fails if it leaves a breakpoint. Run it as root."""
import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "live"))

from harness import Processes  # noqa: E402
from kills import MOMENTS, build_wide_program, kill_at_random, start_wide_program  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draws = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        program = build_wide_program()
        for kill in range(options.kills):
            moment = list(MOMENTS)[kill % len(MOMENTS)]
            with Processes() as processes:
                target = start_wide_program(processes, program)
                kill_at_random(processes, target, moment, draws)
    print(f"{options.kills} kills have left no breakpoint")


if __name__ == "__main__":
    main()
