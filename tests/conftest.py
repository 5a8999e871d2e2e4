import os

import pytest
from hypothesis import settings

from jobs.isolation import tune_libraries
from recmill.errors import Skip
from recmill.simulator import simulate

tune_libraries()  # As the command does: tests run two at a time.
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shop():
    """Monday 2024-01-01 to Thursday 2024-01-11."""
    return simulate(30_000, days=11)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test of real data is skipped, with the reason, where that data is missing."""
    try:
        return (yield)
    except Skip as reason:
        if "RECMILL_DATA" in str(reason):
            pytest.skip(str(reason))
        raise
