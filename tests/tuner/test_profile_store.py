import errno
import multiprocessing
import os
import stat
import time
from pathlib import Path

import pytest
from profile_support import ENTRY, OTHER_CPU, PLAN, document, save

from tuned.cache import profile_path
from tuned.plan import Plan
from tuned.problem import Problem
from tuned.profile import Entry, Profile, ProfileWarning, read_profile
from tuner import profile_store
from tuner.errors import UsageError
from tuner.reference import describe_numpy

fork = multiprocessing.get_context("fork")


def store_many(tuner, count, stored=None):
    for index in range(1, count + 1):
        profile_store.store(Entry(Problem(tuner, index, 1), PLAN), Plan())
        if stored is not None:
            stored.value = index


def test_an_entry_is_stored_with_what_it_was_compared_with():
    kept = profile_store.store(ENTRY, Plan())
    assert profile_store.stored_entries() == {ENTRY.target: kept}
    assert (kept.plan, kept.speedup, kept.compared_with) == (PLAN, 1.5, describe_numpy())
    assert kept.compared_with.startswith("NumPy 2")


def test_a_stale_tuner_does_not_displace_a_faster_winner():
    winner = profile_store.store(ENTRY, Plan())
    assert profile_store.store(ENTRY._replace(plan=Plan(), speedup=1.2), Plan()) == winner
    challenger = ENTRY._replace(plan=Plan("packed"), speedup=1.1)
    assert profile_store.store(challenger, incumbent=PLAN).plan == Plan("packed")


def test_eight_tuners_keep_every_result():
    tuners = [fork.Process(target=store_many, args=(tuner, 4)) for tuner in range(1, 9)]
    for tuner in tuners:
        tuner.start()
    for tuner in tuners:
        tuner.join()
    assert len(profile_store.stored_entries()) == 8 * 4


def test_a_tuner_killed_at_any_moment_leaves_its_results_and_no_lock(monkeypatch):
    monkeypatch.setattr(profile_store, "LOCK_SECONDS", 2)
    for tuner in range(1, 11):
        stored = fork.RawValue("i", 0)
        process = fork.Process(target=store_many, args=(tuner, 10**6, stored))
        process.start()
        while not stored.value and process.is_alive():
            time.sleep(0.001)
        time.sleep(tuner * 0.0007)
        process.kill()
        process.join()
        assert Problem(tuner, stored.value, 1) in profile_store.stored_entries()
    assert {path.suffix for path in Path(profile_path()).parent.iterdir()} <= {".json", ".lock"}


def test_a_full_disk_leaves_the_old_profile_whole(monkeypatch):
    path = save(ENTRY)
    before = path.read_bytes()

    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        store_many(1, 1)
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*.draft"))


def test_damaged_files_are_set_aside_and_never_deleted():
    path = save()
    for text in "first", "second":
        path.write_text(text)
        with pytest.warns(ProfileWarning, match="set aside"):
            profile_store.prepare()
    profile_store.store(ENTRY, Plan())
    assert profile_store.remove()
    assert {aside.read_text() for aside in path.parent.glob("*.damaged-*")} == {"first", "second"}


def test_a_later_releases_profile_is_left_alone():
    path = save()
    later = str(document(ENTRY) | {"version": 2}).replace("'", '"')
    path.write_text(later)
    with pytest.raises(UsageError, match="later release"):
        profile_store.prepare()
    assert path.read_text() == later


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUNED_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.raises(UsageError, match=r"file/cache.*TUNED_CACHE_DIR"):
        profile_store.prepare()


def test_merging_keeps_other_entries_and_other_cpus_apart():
    ours = save(ENTRY)
    exact = Entry(Problem(5, 6, 7), PLAN)
    for entry in ENTRY, exact:
        theirs = profile_store.merge(Profile(OTHER_CPU, {entry.target: entry}))
    assert set(read_profile(theirs).entries) == {ENTRY.target, exact.target}
    assert set(read_profile(ours).entries) == {ENTRY.target}


def test_a_profile_is_as_readable_as_any_new_file(tmp_path):
    profile_store.store(ENTRY, Plan())
    (tmp_path / "plain").touch()
    modes = {stat.S_IMODE(Path(p).stat().st_mode) for p in (profile_path(), tmp_path / "plain")}
    assert len(modes) == 1
