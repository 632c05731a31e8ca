"""The tests run here, and send the guests only what needs another kernel."""
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
sys.path[1:1] = [str(TESTS / "live"), str(TESTS / "acceptance")]
from breaches import breaches  # noqa: E402, F401 (a fixture of every test)
from guest import SERIES, Guest  # noqa: E402


@pytest.fixture(scope="session")
def guests(tmp_path_factory):
    booted = [Guest(series, tmp_path_factory.mktemp("guest")) for series in SERIES]
    yield booted
    for guest in booted:
        guest.stop()


@pytest.fixture
def on_each_kernel(guests, tmp_path_factory, monkeypatch):
    """Calls `check(guest, folder)` for all guests at once, each in a copy of this folder."""
    monkeypatch.chdir(tmp_path_factory.mktemp("test"))

    def start(pool, check, guest):
        folder = tmp_path_factory.mktemp(f"linux-{guest.series}-")
        shutil.copytree(".", folder, dirs_exist_ok=True)
        return pool.submit(check, guest, folder)

    def call(check):
        with ThreadPoolExecutor() as pool:
            outcomes = [(guest, start(pool, check, guest)) for guest in guests]
        for guest, outcome in outcomes:
            if error := outcome.exception():
                raise AssertionError(f"on Linux {guest.series}") from error

    return call
