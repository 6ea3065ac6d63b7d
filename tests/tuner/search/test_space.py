from random import Random

import pytest

from tuned import cache
from tuned.coefficients import declared
from tuned.parameters import PARAMETERS
from tuned.plan import Plan
from tuned.problem import Problem
from tuned.profile import Entry
from tuned.schedule import decide
from tuner.search.bench import Candidate, Case
from tuner.search.calibration import sample
from tuner.search.decisions import decision
from tuner.search.goals import class_goals
from tuner.search.space import CoefficientSpace, PlanSpace

DEFAULT = Candidate.of()
DEEP = Problem(24, 40, 9000)
CASES = sample(class_goals([], [2, 1]), 100, Random(0))


def tidy(problem, plan):
    space = PlanSpace([Case(problem)], DEFAULT, [plan])
    return space.candidate_of(space.params_of(Candidate.of(plan))).plan


def test_the_knobs_cover_the_engines_tables_with_valid_values():
    knobs = PlanSpace([Case(DEEP)], DEFAULT, []).knobs
    assert list(knobs) == list(PARAMETERS)
    for name, knob in knobs.items():
        assert len({Plan(**{name: value}) for value in knob.settings}) > 2
    knobs = CoefficientSpace(CASES, [DEFAULT]).knobs
    for name, coefficient in declared().items():
        values = set(map(coefficient.check, knobs[name].settings))
        assert len(values) > 2 if coefficient.searched else len(values) == 1


def test_what_has_no_effect_is_left_out():
    derived, _ = decide(DEEP, Plan(), coefficients={})
    idle = Plan("direct", form=derived.form, tile=32, parts=2, split="k", strassen_depth=1)
    assert tidy(DEEP, idle) == Plan()
    assert tidy(DEEP, idle.replace(kc=21)) == Plan(kc=21)
    assert tidy(DEEP, Plan("tiled", kc=64, tile=32)) == Plan("tiled", tile=32)


@pytest.mark.parametrize(("dtype", "algorithm"), [("float64", None), ("int32", "numpy")])
def test_numpy_is_no_candidate_where_the_engine_would_ignore_it(dtype, algorithm):
    assert tidy(Problem(40, 40, 900, dtype, 1, "F", "G"), Plan("numpy")).algorithm == algorithm


def test_a_decision_is_the_engines():
    for problem in (case.problem for case in CASES if case.problem.mode == "accurate"):
        plan, schedule = decide(problem, Plan(kc=32), coefficients={"l2_share": 0.2})
        made = decision(problem, Candidate.of(Plan(kc=32), {"l2_share": 0.2}))
        assert (made.plan, made.path) == (plan, schedule.path)


@pytest.mark.parametrize(
    ("problem", "name", "values"),
    [
        (Problem(1, 4000, 4000), "row_ahead", (256, 1024)),
        (Problem(3, 3, 3, batch=100_000), "stack_lead", (0.1, 0.5)),
        (Problem(16, 1000, 500), "cold_load", (40, 80)),
    ],
)
def test_a_decision_shows_what_only_the_running_loops_read(problem, name, values):
    plan = Plan(prefetch_when="cold") if name == "cold_load" else Plan()
    first, second = (decision(problem, Candidate.of(plan, {name: x})) for x in values)
    assert first.plan == second.plan
    assert first != second


def test_what_only_contractions_read_is_not_tried_on_products():
    space = CoefficientSpace(CASES, [DEFAULT])
    for name in "trial_time", "tile_margin", "l3_ceiling", "pair_ahead":
        assert name not in space.unseen
        assert space.knobs[name].settings == (DEFAULT.coefficients[name],)


def test_every_searched_coefficient_changes_some_behaviour():
    space = CoefficientSpace(CASES, [DEFAULT])
    for name, c in ((name, c) for name, c in declared().items() if c.searched):
        others = [
            Candidate.of(None, {name: x}) for x in (c.low, c.high, *space.knobs[name].settings)
        ]
        assert any(len({space.behaviour(case, c) for c in others}) > 1 for case in CASES), name


@pytest.mark.parametrize(("cutoff", "path"), [(500, "fast"), (5000, "blocked")])
def test_a_decision_is_the_one_that_a_profile_leads_to(cutoff, path):
    problem = Problem(4000, 4000, 4000, mode="fast")
    plan = Plan(kc=48, strassen_cutoff=cutoff, strassen_depth=1, paired=0)
    plain = Entry(problem._replace(mode="accurate"), Plan())
    try:
        cache.install([(Entry(problem, plan), "tuned"), (plain, "tuned")])
        filled_in, schedule = decide(problem)
    finally:
        cache.activate()
    assert decision(problem, Candidate.of(plan)).plan == filled_in
    assert (schedule.path, filled_in.kc == 48) == (path, path == "fast")


def test_the_probe_for_cold_operands_is_never_tried_so_lax_that_it_misses_memory():
    values, *_ = CoefficientSpace(CASES, [DEFAULT]).knobs["cold_load"]
    assert min(values) < DEFAULT.coefficients["cold_load"] < max(values) <= 100
