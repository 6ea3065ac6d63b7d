"""Makes profiles, and runs new processes that load them.

PYTEST_DONT_REWRITE: tests import this before pytest loads it as a plugin.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tuned import cache
from tuned.plan import Plan
from tuned.problem import Problem
from tuned.profile import Cpu, Entry, Profile, this_cpu, to_document

OTHER_CPU = Cpu("Some Other CPU", "another vendor, family 1, model 2", "avx2")
PLAN = Plan("tiled", tile=37)
SQUARE = Problem(300, 300, 300)
ENTRY = Entry(SQUARE.classify(), PLAN, gflops=50.0, speedup=1.5)


@pytest.fixture
def shipped_dir(tmp_path_factory):
    """An empty folder in place of the shipped profiles. Later tests get the real ones back."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("shipped")
        patch.setattr(cache, "SHIPPED_DIRECTORY", str(folder))
        cache.activate()
        yield folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNED_CACHE_DIR", str(tmp_path_factory.mktemp("empty")))
        patch.delenv("TUNED_PROFILE", raising=False)
        cache.activate()


def document(*entries, cpu=None):
    return to_document(Profile(cpu or this_cpu(), {}).with_entries(entries))


def save(*entries, cpu=None, path=None):
    """Write a profile, by default into the cache, and return its path."""
    path = Path(path or cache.profile_path(cpu))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document(*entries, cpu=cpu), indent=1))
    return path


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
