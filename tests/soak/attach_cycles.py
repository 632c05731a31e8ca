#!/usr/bin/env python3
"""Attaches to one loaded, throwing C++ program and detaches again, many times. Run it as root."""
import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "live"))

from faults import Worker, attach_and_detach, build_worker  # noqa: E402
from harness import Processes  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=500)
    parser.add_argument("--threads", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Processes() as processes:
        os.chdir(folder)
        worker = Worker.start(processes, build_worker(Path(folder)))
        worker.tell(f"load {options.threads}")
        for cycle in range(options.cycles):
            attach_and_detach(processes, worker, cycle)
            if cycle % 25 == 24:
                print(f"{cycle + 1} cycles", flush=True)
        worker.check_unharmed()
    print(f"the target is correct after {options.cycles} cycles")


if __name__ == "__main__":
    main()
