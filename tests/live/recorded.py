"""For tests that hold a whole trace against what a program did."""
import pytest

from harness import functions, run, tracer


@pytest.fixture(params=["--exact", "--overhead=100000"])
def record(request):
    """Records a command with each kind of plan, and checks that it behaves as it does alone."""
    def record_unchanged(*command, options=()):
        alone = run(*command, status=None)
        status = alone.returncode if alone.returncode >= 0 else 128 - alone.returncode
        traced = tracer("record", request.param, *options, "--", *command, status=status)
        assert traced.stdout == alone.stdout
        return traced
    return record_unchanged


def odd_endings():
    kinds = ("under_way", "unwound", "unfinished", "unseen_ends")
    return {(name, kind): row[kind] for name, row in functions().items() for kind in kinds
            if row[kind]}
