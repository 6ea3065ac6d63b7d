import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from profile_support import save
from trial_support import CLASSES, made_up_entries, made_up_trials

import tuner
from tuned.problem import KINDS, Problem
from tuner.reports import analysis

pytest_plugins = ["profile_support", "command_support"]
pytestmark = pytest.mark.usefixtures("shipped_dir")

AWKWARD_NAME = "=A1 </script><b id=live>[red]x\x1b[2J"


@pytest.fixture
def pretend(monkeypatch):
    def pretend(entries, trials):
        save(*entries)
        monkeypatch.setattr(tuner, "trials", lambda: trials)

    return pretend


def test_importance_finds_the_parameters_that_matter():
    shares = analysis.importances(made_up_trials())
    assert list(shares.index[:2]) == ["kc", "algorithm"]
    assert shares["kc"] > 0.6
    assert shares.drop(["kc", "algorithm"]).max() < 0.02
    assert "mc" not in shares


@pytest.mark.parametrize(
    ("each", "drift", "worth_more"), [(90, 0, False), (90, 0.5, True), (5, 0, True)]
)
def test_a_longer_search_is_advised_while_it_still_gains(each, drift, worth_more):
    assert analysis.outlook(made_up_trials(each=each, drift=drift)).is_worth_more == worth_more


def test_best_so_far_rises_from_the_default_to_the_best_trial():
    trials = made_up_trials()
    best = analysis.best_so_far(trials)
    assert (best.iloc[0] == 1).all()
    assert (best.diff().iloc[1:] >= 0).all(axis=None)
    assert best.iloc[-1].to_dict() == trials.groupby(analysis.SEARCH)["gain"].max().to_dict()
    assert best.index[-1] == pytest.approx(trials["seconds"].sum())


def test_a_whole_tuning_fits_one_screen(command, pretend):
    pretend(made_up_entries(), made_up_trials())
    status, out, err = command("report")
    lines = out.splitlines()
    assert (status, err) == (0, "")
    assert len(lines) <= 24
    assert max(map(len, lines[1:])) <= 80
    assert out.count("2.00 1.60 0.50") == 4 * len(KINDS)
    assert "floats, 2 threads: 2.00x NumPy, 1.25x default, 4.00x classic" in out
    assert re.search(r"What mattered\? +kc \d+%, algorithm", out)
    assert re.search(r"Tune longer\? +Probably not", out)
    assert "most over the default: 1.25x, float32" in out
    assert "hang: 4" in out
    assert "Speed over NumPy with 1 thread" in command("report", "--threads", 1).out


@pytest.mark.parametrize(("targets", "each"), [(1, 0), (0, 1), (1, 2), (0, 8)])
def test_a_tuning_that_has_hardly_begun_gives_a_report(command, pretend, tmp_path, targets, each):
    pretend(made_up_entries(CLASSES[:targets]), made_up_trials(CLASSES[:1], each))
    status, out, err = command("report", "--html", tmp_path / "r.html")
    assert (status, err) == (0, "")
    assert "Tune longer?" in out
    assert "nan" not in out.lower().split()


@pytest.fixture
def awkward_report(command, pretend, tmp_path):
    entries = made_up_entries([Problem(9, 9, 9)], AWKWARD_NAME)
    pretend(entries, made_up_trials(name=AWKWARD_NAME))
    return command("report", "--html", tmp_path / "r.html", "--csv", tmp_path / "t.csv")


def test_names_stay_text_in_the_terminal_the_csv_and_the_page(awkward_report, command, tmp_path):
    for out in awkward_report.out, command("show").out:
        assert r"=A1 </script><b id=live>[red]x\x1b[2J" in out
    written = pd.read_csv(tmp_path / "t.csv")
    assert list(written.columns) == list(tuner.trials().columns)
    assert list(written["name"]) == ["'" + AWKWARD_NAME] * len(tuner.trials())
    assert "<b id=live>" not in (tmp_path / "r.html").read_text()
    assert (
        json.loads(command("show", "--json").out)["profiles"][0]["entries"][0]["name"]
        == AWKWARD_NAME
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_every_plot_from_the_one_file(awkward_report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'browser'}"]
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "r.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    drawn = re.sub(r"(?s)<script.*?</script>", "", page)
    assert drawn.count('class="cartesianlayer"') == drawn.count("plotly-graph-div") == 13
    for classic in 80, 400, 16, 4, 2, 10:
        assert f">classic: {classic}<" in drawn
    assert "=A1 &lt;/script&gt;&lt;b id=live&gt;" in drawn
    assert not re.search(r'id="live"|(src|href)="http', drawn)
