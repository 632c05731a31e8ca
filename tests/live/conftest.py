"""Fixtures shared by the tests that run the built program."""
import pytest

from harness import Processes


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def processes():
    """Starts processes in the background, and ends them with the test."""
    with Processes() as started:
        yield started
