import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from profile_support import ENTRY, OTHER_CPU, PLAN, SQUARE, document, run_python, save

import tuned
from tuned import cache
from tuned.plan import Plan
from tuned.problem import Problem, ProblemClass
from tuned.profile import Entry, NewerProfileError, ProfileWarning, read_profile, this_cpu

SAMPLE = Path(__file__).parent / "samples" / "profile-version-1.json"
A = np.random.default_rng(0).standard_normal((SQUARE.m, SQUARE.k))
B = A.copy()

pytest_plugins = ["profile_support"]
pytestmark = pytest.mark.usefixtures("shipped_dir")


def chosen(a=A, b=B):
    cache.activate()
    explanation = tuned.explain(a, b)
    return explanation.source, explanation.plan.tile


def with_entry(**changes):
    broken = document(ENTRY)
    broken["entries"][0] |= changes
    return json.dumps(broken)


def test_tuned_comes_before_shipped_and_shipped_before_default(shipped_dir):
    assert chosen()[0] == "default"
    shipped = ENTRY._replace(plan=PLAN.replace(tile=50))
    save(shipped, path=shipped_dir / cache.file_name(this_cpu()))
    assert chosen() == ("shipped", 50)
    save(ENTRY)
    assert chosen() == ("tuned", 37)


def test_an_exact_entry_comes_before_its_class():
    save(ENTRY, Entry(SQUARE, PLAN.replace(tile=21)))
    assert chosen() == ("tuned", 21)
    assert tuned.explain(A, B).exact
    assert chosen(A[1:], B) == ("tuned", 37)


DAMAGES = {
    "empty": (lambda: "", "it is empty"),
    "cut short": (lambda: json.dumps(document(ENTRY))[:-20], "cut short"),
    "not JSON": (lambda: "tile = 80", "not JSON"),
    "zeros after a crash": (lambda: "\0" * 512, "not JSON"),
    "nested without end": (lambda: "[" * 100_000, "not JSON"),
    "other JSON": (lambda: "[1, 2]", "not a tuned-gemm profile"),
    "zero": (lambda: with_entry(plan={"tile": 0}), "entry 1, tile must be"),
    "negative": (lambda: with_entry(plan={"kc": -1}), "entry 1, kc must be"),
    "huge": (lambda: with_entry(plan={"mc": 2**40}), "entry 1, mc must be"),
    "unknown parameter": (lambda: with_entry(plan={"colour": 1}), "'colour'"),
    "no plan": (lambda: with_entry(plan=None), "plan must be an object"),
    "no threads": (lambda: with_entry(threads=0), "threads must be"),
    "unknown kind": (lambda: with_entry(kind="round"), "kind must be one of"),
    "speed is no number": (lambda: with_entry(gflops=float("nan")), "gflops must be"),
    "later format": (lambda: json.dumps(document(ENTRY) | {"version": 2}), "later release"),
    "another CPU's": (lambda: json.dumps(document(ENTRY, cpu=OTHER_CPU)), "Some Other CPU"),
}


@pytest.mark.parametrize(("text", "cause"), DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_profile_gives_one_warning_defaults_and_right_results(text, cause):
    path = save()
    path.write_text(text())
    with pytest.warns(ProfileWarning) as caught:
        assert chosen()[0] == "default"
    assert len(caught) == 1
    assert str(path) in str(caught[0].message)
    assert cause in str(caught[0].message)
    assert path.read_text() == text()
    np.testing.assert_allclose(tuned.multiply(A, B), A @ B, atol=1e-10)


def test_two_cpu_types_share_a_cache():
    theirs = save(ENTRY._replace(plan=PLAN.replace(tile=99)), cpu=OTHER_CPU)
    assert chosen()[0] == "default"
    assert save(ENTRY) != theirs
    assert chosen() == ("tuned", 37)
    assert read_profile(theirs).cpu == OTHER_CPU


def test_the_fingerprint_follows_identity_and_instruction_set_only():
    changed = [OTHER_CPU._replace(isa="baseline"), OTHER_CPU._replace(identity="x")]
    assert OTHER_CPU.fingerprint == OTHER_CPU._replace(name="renamed").fingerprint
    assert OTHER_CPU.fingerprint not in [cpu.fingerprint for cpu in changed]


def test_a_pinned_file_takes_the_place_of_the_cache(tmp_path, monkeypatch):
    save(ENTRY._replace(plan=PLAN.replace(tile=99)))
    monkeypatch.setenv("TUNED_PROFILE", str(save(ENTRY, path=tmp_path / "any name")))
    assert chosen() == ("tuned", 37)


def test_a_pinned_folder_is_matched_by_what_its_files_hold(tmp_path, monkeypatch):
    folder = tmp_path / "fleet"
    save(ENTRY._replace(plan=PLAN.replace(tile=99)), cpu=OTHER_CPU, path=folder / "a.json")
    monkeypatch.setenv("TUNED_PROFILE", str(folder))
    with warnings.catch_warnings(action="error"):
        assert chosen()[0] == "default"
        (folder / "b.json").write_text("{")
        ours = save(ENTRY, path=folder / "c.json")
        assert chosen() == ("tuned", 37)
    ours.unlink()
    with pytest.warns(ProfileWarning, match=r"b\.json"):
        assert chosen()[0] == "default"


def test_a_pinned_file_that_cannot_serve_is_named(tmp_path, monkeypatch):
    path = tmp_path / "pinned.json"
    monkeypatch.setenv("TUNED_PROFILE", str(path))
    with pytest.warns(ProfileWarning, match=r"pinned\.json: No such file"):
        assert chosen()[0] == "default"
    save(ENTRY, cpu=OTHER_CPU, path=path)
    with pytest.warns(ProfileWarning, match="another CPU"):
        assert chosen()[0] == "default"


@pytest.mark.parametrize("xdg", [None, "", "relative", "/somewhere/else"])
def test_the_cache_is_in_the_platforms_user_cache_directory(monkeypatch, xdg):
    monkeypatch.delenv("TUNED_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    if xdg is not None:
        monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    assert cache.cache_directory() == platformdirs.user_cache_dir("tuned-gemm")


def test_a_new_process_loads_the_profile_quietly_and_lightly():
    path = save(ENTRY)
    code = """if True:
        import sys, numpy as np, os
        before = set(sys.modules)
        import tuned
        heavy = {"optuna", "pandas", "tuner", "pathlib", "dataclasses", "tempfile", "hashlib"}
        print(heavy & (set(sys.modules) - before) or "light")
        print(tuned.explain(np.ones((300, 300)), np.ones((300, 300))).source)
    """
    result = run_python("-c", code)
    assert (result.stdout, result.stderr) == ("light\ntuned\n", "")
    assert list(path.parent.iterdir()) == [path]


def test_multiply_works_without_a_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    code = "import tuned; print(tuned.multiply([[2.0]], [[3.0]]))"
    result = run_python("-c", code, TUNED_CACHE_DIR=str(tmp_path / "file" / "cache"))
    assert (result.stdout, result.stderr) == ("[[6.]]\n", "")


def test_the_stored_sample_of_version_1_still_opens():
    profile = read_profile(SAMPLE)
    assert profile.cpu.fingerprint == "avx512-46518499"
    large = profile.entries[ProblemClass("float64", "large", threads=2)]
    assert large.plan == Plan("packed", mr=6, nr=32, kc=384, prefetch_a=4)
    assert (large.gflops, large.speedup, large.classic_speedup) == (200.0, 1.1, 0.9)
    exact = profile.entries[Problem(10000, 20, 2000, "float32", layout_a="F")]
    assert (exact.name, exact.plan) == ("update", Plan("direct", pack="b"))


def test_fields_that_a_later_release_adds_are_ignored(tmp_path):
    path = Path(shutil.copy(SAMPLE, tmp_path))
    later = json.loads(path.read_text()) | {"comment": "new"}
    later["entries"][0]["watts"] = 3
    path.write_text(json.dumps(later))
    assert read_profile(path) == read_profile(SAMPLE)
    path.write_text(json.dumps(later | {"version": 2}))
    with pytest.raises(NewerProfileError):
        read_profile(path)
