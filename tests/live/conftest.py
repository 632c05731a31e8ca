"""Fixtures shared by the tests that run the built program."""
import pytest

from faults import Worker, build_worker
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


@pytest.fixture(scope="session")
def worker_program(tmp_path_factory):
    return build_worker(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def worker(processes, worker_program):
    """A running tests/programs/faults/worker.cc."""
    return Worker.start(processes, worker_program)
