import json
import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click
import pytest
from profile_support import ENTRY, OTHER_CPU, run_python, save
from search_support import model_the_machine

import tuner
from tuned import cache
from tuned.profile import read_profile, this_cpu
from tuner import profile_store
from tuner.cli.commands import tune
from tuner.cli.options import duration
from tuner.reference import describe_numpy

pytest_plugins = ["profile_support", "command_support"]
pytestmark = pytest.mark.usefixtures("shipped_dir")


@pytest.fixture
def shapes(tmp_path):
    (tmp_path / "shapes.csv").write_text("name,m,n,k\nprojection,40,30,20\n")
    return tmp_path / "shapes.csv"


def test_help_loads_nothing_heavy():
    result = run_python("-X", "importtime", "-m", "tuner", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "optuna", "rich", "plotly", "tuned"}


def test_version_is_the_distributions(command, tmp_path, monkeypatch):
    (tmp_path / "tuned_gemm-9.8.dist-info").mkdir()
    (tmp_path / "tuned_gemm-9.8.dist-info" / "METADATA").write_text(
        "Name: tuned-gemm\nVersion: 9.8"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert command("--version") == (0, "tuned-gemm 9.8\n", "")


@pytest.mark.parametrize("name", ["", *tune.commands])
def test_every_help_has_examples(command, name):
    status, out, _ = command(*name.split(), "--help")
    assert status == 0
    assert f"tune {name}" in out.partition("Examples:")[2]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("30s", 30), ("2m", 120), ("1.5 MIN", 90), ("1h30m", 5400), (".5", 0.5)],
)
def test_budgets(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5", "soon", "5ms", "1m30", "1.2.3", "nan", "1e3"])
def test_what_is_no_budget(text):
    with pytest.raises(click.BadParameter):
        duration(text)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--budget soon", 2, "'soon' is not a length of time"),
        ("--threads 0", 2, "--threads"),
        ("--dtype float128", 1, "float128"),
        ("--workload missing.csv", 2, "missing.csv"),
        ("--workload bad.csv", 1, "bad.csv, line 2: k must be"),
        ("--dtype float32 bench", 2, "--dtype cannot come before `bench`"),
        ("shwo", 2, "shwo"),
        ("show postgresql://me:secret@localhost/db", 2, "(postgresql://... See"),
        ("bench --dtype text", 1, "dtype must be one of"),
        ("run --mode quick -- python", 2, "'quick' is not one of"),
        ("bench --csv nowhere/times.csv", 2, "no folder nowhere"),
        ("import bad.csv", 1, "bad.csv: it is cut short or not JSON"),
        ("export profile.json", 1, "Run `tune`"),
        ("report --html report.html", 1, "Run `tune`"),
        ("record -- python", 2, "--output"),
        ("run", 2, "COMMAND"),
    ],
)
def test_a_mistake_gets_one_line(command, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    Path("bad.csv").write_text("m,n,k\n1,2,x\n")
    finished = command(*arguments.split())
    assert (finished.status, finished.out) == (status, "")
    [line] = finished.err.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]


@pytest.mark.parametrize("name", ["show", "report"])
def test_before_any_tuning_it_says_what_to_run(command, cache_dir, name):
    status, out, _ = command(name)
    assert status == 0
    assert "Run `tune`" in out
    assert not list(cache_dir.iterdir())


def test_show_lists_the_plans_and_notices_another_numpy(command):
    path = save(ENTRY._replace(compared_with=describe_numpy()))
    out = command("show").out
    for part in str(path), ENTRY.target.describe(), "tiled tile=37", "50.0", "1.50x":
        assert part in out
    assert "has changed" not in out
    save(ENTRY._replace(compared_with="NumPy 1.0 on ATLAS"))
    assert "has changed: speeds here were compared with NumPy 1.0" in command("show").out
    [profile] = json.loads(command("show", "--json").out)["profiles"]
    assert (profile["source"], profile["numpy_changed"]) == ("tuned", True)
    assert profile["entries"][0]["plan"] == {"algorithm": "tiled", "tile": 37}


def test_a_profile_survives_export_clear_and_import(command, tmp_path):
    ours, theirs = save(ENTRY), save(ENTRY, cpu=OTHER_CPU)
    before = read_profile(ours)
    assert command("export", "--quiet", f"{tmp_path}/fleet/") == (0, "", "")
    assert command("--quiet", "clear") == (0, "", "")
    assert (ours.exists(), theirs.exists()) == (False, True)
    status, out, err = command("import", tmp_path / "fleet" / cache.file_name(this_cpu()))
    assert (status, err) == (0, "")
    assert "1 plan" in out
    assert read_profile(ours) == before


def test_a_calibration_is_shown_exported_cleared_and_imported(command, tmp_path):
    profile_store.store_coefficients({"l2_share": 0.375})
    out = command("show").out
    assert ["l2_share", "0.375"] in [line.split()[:2] for line in out.splitlines()]
    assert "Run `tune`" not in out
    [shown] = json.loads(command("show", "--json").out)["profiles"]
    assert shown["coefficients"] == {"l2_share": 0.375}
    assert "a calibration" in command("export", tmp_path / "p.json").out
    command("clear")
    assert not profile_store.stored_coefficients()
    command("import", tmp_path / "p.json")
    assert profile_store.stored_coefficients() == {"l2_share": 0.375}


def test_importing_another_cpus_profile_says_so(command, tmp_path):
    status, out, err = command("import", save(ENTRY, cpu=OTHER_CPU, path=tmp_path / "p.json"))
    assert status == 0
    assert "Some Other CPU" in out
    assert "is for another CPU" in err
    assert cache.active_profiles() == []


def test_it_says_when_a_pinned_profile_hides_the_cache(command, tmp_path, monkeypatch):
    path = save(ENTRY, path=tmp_path / "p.json")
    monkeypatch.setenv("TUNED_PROFILE", str(path))
    assert "while TUNED_PROFILE is set" in command("import", path).err


def test_tune_says_at_once_that_it_cannot_write(command, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUNED_CACHE_DIR", str(tmp_path / "file" / "cache"))
    status, _, err = command("--budget", "1h")
    assert status == 1
    assert "cannot write to the cache directory" in err


def test_tune_goes_on_past_a_damaged_profile_and_ends_with_its_table(command, shapes, monkeypatch):
    model_the_machine(monkeypatch).clock = time.monotonic()
    path = save()
    path.write_text("{")
    status, out, err = command("--budget", "1s", "--workload", shapes, "--threads", 1)
    assert status == 0
    assert "set aside" in err.splitlines()[0]
    [entry] = read_profile(path).entries.values()
    for part in "projection", str(entry.plan), f"Profile: {path}":
        assert part in out
    assert "projection" in command("report").out
    assert command("clear").status == 0
    assert tuner.trials().empty


def test_a_plain_tune_ends_with_its_calibration_and_no_rows_of_automatic(command, monkeypatch):
    bench = model_the_machine(monkeypatch)
    bench.clock = time.monotonic()
    bench.fit = lambda candidate, _: 0.5 if candidate.coefficients["l2_share"] == 0.05 else 1
    profile_store.store_coefficients({"l2_share": 0.05})
    status, out, _ = command("--budget", "8s", "--dtype", "float32", "--threads", 1)
    assert status == 0
    assert re.match(r"The new calibration is 1\.\d\dx as fast as the last \(.* cold\)", out)
    assert "NumPy's speed" in out
    assert "automatic" not in out


def test_a_budget_too_short_for_a_trial_is_not_told_to_run_again(command, monkeypatch):
    model_the_machine(monkeypatch).clock = time.monotonic() + 60
    status, out, _ = command("--budget", "0.001s")
    assert status == 0
    assert "give it a longer --budget" in out
    assert "run it again" not in out


def test_an_interrupted_run_lists_each_class_once_and_exits_by_the_signal(command, monkeypatch):
    entries = [ENTRY._replace(target=ENTRY.target._replace(threads=n)) for n in (4, 1)]
    outcomes = [tuner.Outcome("", entry, False, 1.0) for entry in entries]
    result = tuner.TuningResult(outcomes, ["int32 large"], Path("p.json"), 9, 1.0, 0.9, 15)
    monkeypatch.setattr(tuner, "tune", lambda **_: result)
    status, out, _ = command()
    [row] = [line for line in out.splitlines() if "tile=37" in line]
    assert (status, row.split()[2:5]) == (143, ["4", "50.0", "1.50x"])
    assert "interrupted: 2 plans confirmed" in out
    assert "1 search did not finish;" in out


@pytest.mark.parametrize("quiet", [False, True])
def test_progress_shows_on_a_terminal_and_without_colour_if_asked(shapes, quiet):
    screen, terminal = pty.openpty()
    arguments = ["bench", "--workload", shapes, "--threads", "1", *["--quiet"] * quiet]
    process = subprocess.Popen(
        [sys.executable, "-m", "tuner", *arguments],
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": "1"},
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while chunk := file.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert shown == b"" if quiet else b"0% projection" in shown
    assert not any(style in shown for style in (b"[1m", b"[0m"))
