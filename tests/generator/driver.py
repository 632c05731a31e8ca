"""Runs a check of random programs for each seed that the command line gives."""
import argparse
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIMEOUT_S = 120
# From the warning of the anomaly inconsistent_times.
BREACH = "contradict each other, so"

# From a seed, the tracer and an empty folder to the number of calls compared, and the faults.
Check = Callable[[int, str, Path], tuple[int, list[str]]]


def run(command: list[str], folder: Path) -> str:
    result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True,
                            text=True, timeout=TIMEOUT_S)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(command)}: status {result.returncode}\n{result.stderr}")
    if BREACH in result.stderr:
        raise RuntimeError(f"{' '.join(command)}: {result.stderr}")
    return result.stdout


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("seeds", nargs="+", help="a number, or FIRST-LAST")
    parser.add_argument("--tracer", type=Path, default=Path("build/bpftrace-graph"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the programs and their traces")
    return parser


def check_seeds(arguments: argparse.Namespace, check: Check) -> int:
    """Return the exit status."""
    ranges = [[int(end) for end in text.split("-")] for text in arguments.seeds]
    seeds = [seed for ends in ranges for seed in range(ends[0], ends[-1] + 1)]

    def check_in_own_folder(seed: int) -> tuple[int, list[str]]:
        with tempfile.TemporaryDirectory() as temporary:
            folder = arguments.keep / str(seed) if arguments.keep else Path(temporary)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                return check(seed, str(arguments.tracer.resolve()), folder)
            except (RuntimeError, subprocess.TimeoutExpired) as error:
                return 0, [f"seed {seed}: {error}"]

    calls = failed = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for compared, faults in pool.map(check_in_own_folder, seeds):
            calls += compared
            failed += bool(faults)
            for fault in faults:
                print(f"FAIL {fault}", flush=True)
    print(f"{len(seeds) - failed} passed, {failed} failed, {calls} calls compared")
    return 1 if failed else 0
