"""Ranks plans by their speed over the untuned default, spending least on those that lose."""

import math
from statistics import fmean
from typing import NamedTuple

from tuned.plan import Plan
from tuner.search.bench import Bench, Case, Comparison, log_gain, log_gains
from tuner.search.confirmation import Check, is_slower
from tuner.search.shapes import nominal_seconds, shrunk

DEFAULT = Plan()
FAILED_SCORE = -10.0

# Gains and scores are logarithms of speed, so these are about fractions of it.
# After each problem, a plan must be this far ahead of the leader to go on.
_BARS = (-0.15, -0.05, -0.01, 0.0, 0.003)
_HOPELESS = -math.log(4)
# Whatever a plan fixes is no longer fitted to each call, so it has to earn its place.
_COST_PER_PARAMETER = 0.005
# A product handed to NumPy loses the engine's guarantees, and wakes a second pool of threads.
_COST_OF_NUMPY = 0.08
_NOISE = 0.04

_GLANCE_SECONDS = 2e-5
_GLANCE_ABOVE_SECONDS = 3e-4
# In a single round the caches are still warming, which costs whoever goes first several percent.
_TWO_ROUNDS_BELOW_SECONDS = 8e-3


class Standing(NamedTuple):
    """A plan's log-gain on each problem that it ran. Only a `complete` one can lead."""

    plan: Plan
    score: float
    gains: tuple[float, ...]
    complete: bool


class Race:
    """Every plan meets the same problems in the same order, for as long as it keeps up."""

    def __init__(self, bench: Bench, cases: list[Case]) -> None:
        self._bench, self.cases = bench, cases
        self.standings = {DEFAULT: Standing(DEFAULT, 0.0, (0.0,) * len(cases), complete=True)}
        self._current = {DEFAULT}  # timed on this host, in this run, against all the traps
        self._traps: list[Check] = []

    @property
    def leader(self) -> Standing:
        """The best of the plans whose standing is current."""
        standings = (self.standings[plan] for plan in self._current)
        return max((s for s in standings if s.complete), key=lambda s: s.score)

    def is_current(self, plan: Plan) -> bool:
        return plan in self._current

    def pretender(self) -> Plan | None:
        """A plan that leads by old results or another host's, and so must run again."""
        best = max((s for s in self.standings.values() if s.complete), key=lambda s: s.score)
        return None if best.plan in self._current else best.plan

    def recall(self, standing: Standing) -> None:
        """Enter a result of another run."""
        if standing.plan not in self._current:
            complete = standing.complete and len(standing.gains) == len(self.cases)
            self.standings[standing.plan] = standing._replace(complete=complete)

    def doubt(self, plan: Plan) -> None:
        """Make `plan` run again before it may lead."""
        self._current -= {plan} - {DEFAULT}

    def disqualify(self, plan: Plan, *, failed: bool) -> None:
        """Keep `plan` from leading."""
        if plan != DEFAULT:
            gains = self.standings[plan].gains if plan in self.standings else ()
            score = FAILED_SCORE if failed else -_NOISE
            self.standings[plan] = Standing(plan, score, gains, complete=False)
            self._current.add(plan)

    def add_trap(self, trap: Check) -> None:
        """A leader lost on `trap`, as its relatives may: all have to pass it from now on."""
        self._traps.append(trap)
        self._current = {DEFAULT}

    def run(self, plan: Plan, cutoff: float, *, patient: bool = False) -> Standing:
        """Time `plan`, and enter the result. A `patient` race ends early only at `cutoff`."""
        self.standings[plan] = standing = self._run(plan, cutoff, patient)
        self._current.add(plan)
        return standing

    def _run(self, plan: Plan, cutoff: float, patient: bool) -> Standing:
        if nominal_seconds(self.cases[0].problem) > _GLANCE_ABOVE_SECONDS:
            glance = self._gain(plan, shrunk(self.cases[0], _GLANCE_SECONDS), check=True)
            if glance < _HOPELESS and not patient:
                return Standing(plan, glance, (glance,), complete=False)
        leader, gains = self.leader, [self._gain(plan, self.cases[0], check=True)]
        for done, case in enumerate(self.cases[1:], start=1):
            lead = _score(plan, gains) - _score(leader.plan, list(leader.gains[:done]))
            behind = lead < _BARS[min(done, len(_BARS)) - 1] and not patient
            if behind or self._bench.now() > cutoff:
                return Standing(plan, leader.score + min(lead, 0), tuple(gains), complete=False)
            gains.append(self._gain(plan, case, check=False))
        if _score(plan, gains) > leader.score:
            if any(is_slower(self._bench, trap, plan, DEFAULT) for trap in self._traps):
                return Standing(plan, -_NOISE, tuple(gains), complete=False)
            # Whoever comes first among many was probably lucky as well.
            for index, case in enumerate(self.cases):
                if self._bench.now() < cutoff:
                    gains[index] = (gains[index] + self._gain(plan, case, check=False)) / 2
        return Standing(plan, _score(plan, gains), tuple(gains), complete=True)

    def _gain(self, plan: Plan, case: Case, *, check: bool) -> float:
        rounds = 2 if nominal_seconds(case.problem) < _TWO_ROUNDS_BELOW_SECONDS else 1
        comparison = Comparison(case, plan, DEFAULT, rounds, check=check)
        seconds = self._bench.compare(comparison)
        gains = log_gains(seconds)
        if gains.max() - gains.min() > 2 * _NOISE and gains.max() > _BARS[0]:  # disturbed
            seconds = self._bench.compare(comparison._replace(rounds=4, check=False))
        return log_gain(seconds)


def handicap(plan: Plan) -> float:
    """How much faster than an equal `plan` has to be, beyond the noise."""
    return _COST_OF_NUMPY if plan.algorithm == "numpy" else 0.0


def _score(plan: Plan, gains: list[float]) -> float:
    """The mean gain, less half of the worst clear loss, less the plan's costs."""
    loss = max(0.0, -_NOISE - min(gains)) if len(gains) > 1 else 0.0
    return fmean(gains) - loss / 2 - _COST_PER_PARAMETER * len(plan.as_dict()) - handicap(plan)
