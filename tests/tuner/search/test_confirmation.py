from random import Random

import pytest
from search_support import ModelBench

from tuned.plan import Plan
from tuned.problem import ProblemClass
from tuner.search.confirmation import confirm
from tuner.search.goals import Goal

CHALLENGER = Plan(kc=64)
CASES = Goal(ProblemClass("float64", "deep", threads=2), 1).fresh_cases([], Random(0))


def verdict(speed, **settings):
    def of_plan(plan, case, condition):
        return speed(case, condition) if plan == CHALLENGER else 1

    return confirm(ModelBench(of_plan, **settings), CASES, CHALLENGER, Plan())


def wins(speed, noise):
    return sum(not verdict(lambda *_: speed, noise=noise, seed=s).objection for s in range(100))


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.3])
def test_luck_does_not_replace_an_incumbent(noise):
    assert wins(1.0, noise) <= 1
    assert wins(0.97, noise) == 0


def test_a_real_gain_does():
    assert wins(1.06, noise=0.02) >= 95


def test_the_gain_reported_is_the_one_measured():
    assert verdict(lambda *_: 1.25, noise=0.001).log_gain == pytest.approx(0.223, abs=0.002)


@pytest.mark.parametrize("loser", [CASES[0], CASES[-2], CASES[-1]], ids=str)
def test_no_mean_gain_excuses_a_loss_on_one_problem(loser):
    found = verdict(lambda case, _: 0.88 if case == loser else 1.5)
    assert (found.objection, found.lost_on.case) == ("slower", loser)


@pytest.mark.parametrize("weakness", ["cold", "asleep"])
@pytest.mark.parametrize("speed", [0.8, 0.96])
def test_a_gain_that_needs_warm_caches_or_waking_workers_is_none(weakness, speed):
    found = verdict(lambda _, condition: speed if condition == weakness else 1.3)
    assert (found.objection, found.lost_on.condition) == ("slower", weakness)


def test_every_problems_result_is_checked():
    bench = ModelBench(lambda plan, *_: 1.2 if plan == CHALLENGER else 1)
    confirm(bench, CASES, CHALLENGER, Plan())
    assert [comparison.case for comparison in bench.comparisons if comparison.check] == CASES
