"""A plain `tune`, on modelled machines."""

import functools
import json
import math
from pathlib import Path
from random import Random
from statistics import geometric_mean
from types import SimpleNamespace

import optuna
import pytest
from profile_support import save
from search_support import ModelBench, load_script, run_on

import tuner
from tuned.coefficients import declared
from tuned.plan import Plan
from tuned.problem import ISAS, ProblemClass
from tuned.profile import Entry
from tuner import profile_store
from tuner.conditions import WARM
from tuner.search.bench import Candidate, TrialFailedError
from tuner.search.calibration import Proposals, sample
from tuner.search.decisions import decision
from tuner.search.goals import Goal, class_goals
from tuner.search.hardware import Hardware
from tuner.search.space import CLASSIC_PLANS

pytest_plugins = ["profile_support", "search_support"]
pytestmark = pytest.mark.usefixtures("shipped_dir", "modelled_cpu")

DEEP = Goal(ProblemClass("float64", "deep", threads=2), 1)
GOALS = class_goals(["float64"], [2])


def wrong_by_up_to(factor, seed):
    spoil = load_script("measure_recovery").wrong_by_up_to
    return spoil(factor, Candidate.of().coefficients, seed)


def fit_to(truth):
    """A machine on which a call is slower the further its decision is from that under `truth`."""
    best = Candidate.of(None, truth)

    @functools.cache
    def between(ours, ideal):
        made, wanted = ours.plan.as_dict(), ideal.plan.as_dict()
        loss = 0.05 * (ours.schedule[2] != ideal.schedule[2])  # the threads
        for name, value in wanted.items():
            if isinstance(value, str) or name not in made:
                loss += 0.05 * (made.get(name) != value)
            else:
                loss += 0.04 * abs(math.log((made[name] + 1) / (value + 1)))
        return math.exp(-loss)

    def fit(candidate, case):
        plain = candidate._replace(plan=Plan())
        return between(decision(case.problem, plain), decision(case.problem, best))

    return fit


@pytest.fixture
def probes_find(monkeypatch):
    """Real probes follow this CPU's caches, which a seeded search must not depend on."""

    def probes_find(values):
        found = {name: values[name] for name, c in declared().items() if c.measured}
        monkeypatch.setattr(Hardware, "measure", lambda *_: found)

    return probes_find


def unseen_speed(fit, coefficients):
    cases = sample(GOALS, 200, Random("unseen"))
    return geometric_mean(fit(Candidate.of(None, coefficients), case) for case in cases)


def test_a_plain_run_calibrates_and_then_gives_every_class_an_entry():
    goals = class_goals([], [2, 1])
    bench = ModelBench(budget=40)
    incumbents = run_on(bench, goals)
    assert set(profile_store.stored_entries()) == {goal.target for goal in goals}
    assert {outcome.entry.plan for outcome in incumbents.outcomes.values()} == {Plan()}
    assert profile_store.stored_coefficients() == Candidate.of().coefficients
    assert (incumbents.calibrated.replaced, incumbents.calibrated.gain) == (False, 1)
    trials = tuner.trials()
    assert trials.problem[0] == "calibration"
    for _, search in trials.query("mode == 'accurate'").groupby(["problem", "threads"]):
        classics = search[search.origin == "classic"]
        assert list(classics.algorithm) == [plan.algorithm for plan in CLASSIC_PLANS]
        assert (classics.tile.iloc[1], classics.cutoff.iloc[2], classics.mr.iloc[3]) == (
            80,
            400,
            30,
        )
        assert "numpy" in set(search.algorithm)
    timed = {(c.case.problem.threads, c.case.condition.is_cold) for c in bench.comparisons[:300]}
    assert timed == {(1, False), (1, True), (2, False), (2, True)}


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_coefficients_that_are_each_up_to_four_times_the_defaults(seed, probes_find):
    truth = wrong_by_up_to(4, seed)
    bench = ModelBench(fit=fit_to(truth), budget=40, seed=seed)
    probes_find(truth)
    calibrated = run_on(bench, GOALS, seed=seed).calibrated
    before, after = (unseen_speed(bench.fit, c) for c in ({}, profile_store.stored_coefficients()))
    assert 1 - after < (1 - before) / 2  # of what there is to gain, in a third of the usual time
    assert calibrated.replaced
    assert calibrated.gain == pytest.approx(after / before, rel=0.1)
    study = tuner.study()
    assert study.best_value > 0.95 * after / before  # it is the luckiest trial
    assert {"l2_share", "prefetch_b"} <= set(optuna.importance.get_param_importances(study))


def test_it_recovers_from_a_wrong_calibration_and_from_probes_that_mislead(probes_find):
    profile_store.store_coefficients(wrong_by_up_to(4, 0))
    bench = ModelBench(fit=fit_to({}), budget=15)
    probes_find(wrong_by_up_to(4, 1))
    run_on(bench, GOALS)
    assert unseen_speed(bench.fit, profile_store.stored_coefficients()) > 0.99


def test_a_poor_calibration_gives_way_to_the_defaults_though_it_suits_one_dtype():
    profile_store.store_coefficients(wrong := wrong_by_up_to(4, 0))

    def fit(candidate, case):
        is_wrong = candidate.coefficients["l2_share"] == wrong["l2_share"]
        return (1.3 if case.problem.dtype == "int64" else 0.85) if is_wrong else 1

    run_on(ModelBench(fit=fit, budget=8), GOALS)
    assert profile_store.stored_coefficients() == Candidate.of().coefficients


def test_a_calibration_that_suits_only_the_problems_searched_is_not_kept():
    searched = set()

    def fit(candidate, case):
        if bench.now() < 6:
            searched.add(case)
        return 1 if candidate.values == Candidate.of().values else 1.3 if case in searched else 0.9

    bench = ModelBench(fit=fit, budget=12)
    assert not run_on(bench, GOALS).calibrated.replaced
    assert profile_store.stored_coefficients() == Candidate.of().coefficients
    assert "rejected" in set(tuner.trials().query("problem == 'calibration'").state)


def test_a_trial_times_only_the_problems_that_it_changes():
    bench = ModelBench(budget=6)
    run_on(bench, GOALS)
    trials = tuner.trials().query("problem == 'calibration' and origin == 'search'")
    assert trials.affected.median() < 0.7
    assert trials.query("changed == 'stream_ahead'").affected.isna().all()
    for case, ours, theirs, *_ in bench.comparisons:
        if ours.coefficients["l2_share"] != theirs.coefficients["l2_share"]:
            assert decision(case.problem, ours) != decision(case.problem, theirs)


def test_probes_that_crash_leave_the_search():
    def crash(*_, **__):
        raise TrialFailedError("crash")

    bench = ModelBench(budget=10)
    bench.probe = crash
    with pytest.warns(RuntimeWarning, match="could not measure the hardware: crash"):
        assert run_on(bench, [DEEP]).calibrated


@pytest.mark.parametrize(("over_engine", "algorithm"), [(1.0, None), (1.1, "numpy")])
def test_a_class_goes_to_numpy_if_that_is_faster(over_engine, algorithm):
    bench = ModelBench(lambda plan, *_: over_engine / 0.7 if plan.algorithm == "numpy" else 1)
    bench.budget = 8
    assert run_on(bench, [DEEP]).outcomes[DEEP.target].entry.plan.algorithm == algorithm


def test_where_numpy_is_far_ahead_a_short_run_hands_over_every_class_that_it_reaches():
    bench = ModelBench(lambda plan, *_: 1.8 / 0.7 if plan.algorithm == "numpy" else 1, budget=10)
    outcomes = run_on(bench, class_goals(["float32"], [2, 1])).outcomes
    plans = [o.entry.plan for target, o in outcomes.items() if target.mode == "accurate"]
    assert len(plans) > 8
    assert set(plans) == {Plan("numpy")}


def test_a_class_that_numpy_wins_in_part_and_loses_badly_in_part_stays():
    others = {}  # of which NumPy loses every third

    def speed(plan, case, _):
        if plan.algorithm != "numpy":
            return 1
        is_searched = case._replace(condition=WARM) in DEEP.search_cases()
        wins = is_searched or others.setdefault(case.problem, len(others)) % 3 != 2
        return (1.7 if wins else 0.4) / 0.7

    assert run_on(ModelBench(speed, budget=8), [DEEP]).outcomes[DEEP.target].entry.plan == Plan()


@pytest.mark.parametrize(("speed", "stays"), [(0.8, False), (1.0, False), (1.2, True)])
def test_an_earlier_class_entry_stays_only_if_it_beats_the_calibration(speed, stays):
    other = DEEP.target._replace(dtype="int64")
    save(Entry(DEEP.target, Plan(kc=21)), Entry(other, Plan(kc=21)))
    run_on(ModelBench(lambda plan, *_: speed if plan.kc else 1, budget=8), [DEEP])
    entries = profile_store.stored_entries()
    assert (entries[DEEP.target].plan, entries[other].plan.kc) == (
        Plan(kc=21 if stays else None),
        21,
    )


def test_short_runs_take_up_the_classes_that_earlier_ones_did_not_reach():
    goals = class_goals(["int32", "int64"], [1])
    first, second = (run_on(ModelBench(budget=0.8), goals).outcomes for _ in range(2))
    assert 0 < len(first) < len(goals)
    assert next(iter(second)) not in first


def test_only_what_holds_by_itself_is_shipped():
    default = Candidate.of().coefficients
    proposed = {name: 2 * default[name] for name in ("l2_share", "l1_share", "stream_ahead")}
    measured, costs = {"pack": 2 * default["pack"]}, {"hand_over": 2 * default["hand_over"]}
    misleading = {"memory_stall": default["memory_stall"] / 9}
    found = Proposals(measured | misleading, costs, Candidate.of(None, proposed))

    def fit(candidate, _):
        values = candidate.coefficients
        gain = 1.05 if values["l2_share"] == proposed["l2_share"] else 1
        return gain * (0.9 if values["memory_stall"] == misleading["memory_stall"] else 1)

    chosen = load_script("make_shipped_profile").audit(ModelBench(fit=fit), GOALS, found, 10)
    assert chosen == Candidate.of(None, measured | costs | {"l2_share": proposed["l2_share"]})


def test_a_calibration_has_the_costs_of_threads_in_slow_spells_even_if_none_is_on(monkeypatch):
    dear = {"hand_over": 4 * Candidate.of().coefficients["hand_over"]}
    monkeypatch.setattr(Hardware, "thread_costs", lambda _: dear)

    def fit(candidate, _):
        values = candidate.coefficients
        return (0.97 if values["hand_over"] == dear["hand_over"] else 1) * values["l2_share"] ** 0.2

    assert run_on(ModelBench(fit=fit, budget=15), GOALS).calibrated.replaced
    assert profile_store.stored_coefficients()["hand_over"] == dear["hand_over"]


def test_a_recording_of_the_calibration_can_be_replayed(tmp_path, monkeypatch):
    def fit(candidate, _):
        return candidate.coefficients["l2_share"] ** 0.2  # which many decisions depend on

    monkeypatch.syspath_prepend(Path(load_script("benchmark_search").__file__).parent)
    script, path = load_script("benchmark_calibration"), tmp_path / "recording.json"
    monkeypatch.setattr(script, "time", SimpleNamespace(process_time=lambda: 0))
    path.write_text(json.dumps(script.record(ModelBench(fit=fit), 40, 0)))
    before, after = script.replay(path, "neighbours", 1, (5,), right=True)
    assert after > before


def test_a_calibration_becomes_the_defaults_of_its_instruction_set_alone():
    script = load_script("make_shipped_profile")
    source = script.TABLE.read_text()
    changed = script.with_defaults(source, "neon", dict.fromkeys(declared(), 12345))
    rows = [line.split("{")[-1].split("}")[0] for line in changed.splitlines() if "12345" in line]
    assert [list(map(float, row.split(","))) for row in rows] == [
        [12345 if isa == "neon" else c.defaults[isa] for isa in ISAS] for c in declared().values()
    ]
