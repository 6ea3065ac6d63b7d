"""Keeps every test away from the user's own cache and settings, and makes Hypothesis repeatable."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Set before any test module imports `tuned`, which reads the cache once.
_session_cache = tempfile.TemporaryDirectory(prefix="tuned-tests-")
os.environ["TUNED_CACHE_DIR"] = _session_cache.name
for _setting in ("TUNED_PROFILE", "TUNED_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.pop(_setting, None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_unconfigure():
    _session_cache.cleanup()


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """An empty cache directory for this test and the processes that it starts."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TUNED_CACHE_DIR", str(folder))
    return folder
