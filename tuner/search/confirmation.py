"""Decides, from fresh timings alone, whether a challenger replaces the incumbent."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from tuned.plan import Plan
from tuner.search.bench import Bench, Case, Comparison, Condition, log_gains
from tuner.search.shapes import nominal_seconds
from tuner.timing import Seconds

# Gains are logarithms of speed, so these are about fractions of it.
LEAST_GAIN = 0.02
_TOLERATED_LOSS = {"warm": 0.05, "cold": 0.08, "asleep": 0.08}  # on any one problem
_STANDARD_ERRORS = 3

_COLD_BELOW_SECONDS = 1.5e-3  # bigger operands do not fit the caches anyway
_ASLEEP_BELOW_SECONDS = 1e-3
_CASES_TO_GIVE_UP = 6


class Check(NamedTuple):
    """One problem under one condition. The reference may run in another mode."""

    case: Case
    condition: Condition = "warm"
    reference_mode: str | None = None

    def __str__(self) -> str:
        return f"{self.case}, {self.condition}"


class Verdict(NamedTuple):
    """The challenger won if there is no `objection`. `lost_on` is where it was slower."""

    log_gain: float
    objection: Literal["slower", "within noise", "host busy"] | None = None
    lost_on: Check | None = None


def confirm(
    bench: Bench, cases: Sequence[Case], challenger: Plan, incumbent: Plan, margin: float = 0.0
) -> Verdict:
    """The challenger must gain `margin` and more on average, and lose clearly on no problem."""
    rounds: list[Seconds] = []
    for case in cases:
        rounds.append(_measure(bench, Check(case), challenger, incumbent, check_result=True))
        gain = _mean(rounds)
        if _loses(bench, Check(case), challenger, incumbent, rounds[-1]):
            return Verdict(gain, "slower", Check(case))
        if len(rounds) >= _CASES_TO_GIVE_UP and gain < 0:
            return Verdict(gain, "within noise")
    if gain - margin < max(LEAST_GAIN, _STANDARD_ERRORS * _standard_error(rounds)):
        return Verdict(gain, "within noise")
    for checks in _unfavourable_checks(cases):
        rounds = []
        for check in checks:
            rounds.append(_measure(bench, check, challenger, incumbent))
            if _loses(bench, check, challenger, incumbent, rounds[-1]):
                return Verdict(gain, "slower", check)
        if rounds and _mean(rounds) < -_STANDARD_ERRORS * _standard_error(rounds):
            return Verdict(gain, "slower", checks[int(np.argmin([np.median(r) for r in rounds]))])
    return Verdict(gain)


def is_slower(bench: Bench, check: Check, plan: Plan, reference: Plan) -> bool:
    """Whether `plan` clearly and repeatably loses to `reference`."""
    return _loses(bench, check, plan, reference, _measure(bench, check, plan, reference))


def rounds_for(case: Case) -> int:
    """Long calls average out disturbances by themselves."""
    seconds = nominal_seconds(case.problem)
    return 4 if seconds < 3e-3 else 3 if seconds < 2e-2 else 2


def _unfavourable_checks(cases: Sequence[Case]) -> Iterator[list[Check]]:
    seconds = [(case, nominal_seconds(case.problem)) for case in cases]
    yield [Check(case, "cold") for case, s in seconds if s < _COLD_BELOW_SECONDS]
    threaded = [(case, s) for case, s in seconds if case.problem.threads > 1]
    yield [Check(case, "asleep") for case, s in threaded if s < _ASLEEP_BELOW_SECONDS]


def _measure(
    bench: Bench, check: Check, plan: Plan, reference: Plan, *, check_result: bool = False
) -> Seconds:
    # A cold or waking call cannot be repeated in a loop, so it takes more rounds.
    rounds = rounds_for(check.case) if check.condition == "warm" else 8
    comparison = Comparison(
        check.case, plan, reference, rounds, check.condition, check_result, check.reference_mode
    )
    return log_gains(bench.compare(comparison))


def _loses(bench: Bench, check: Check, plan: Plan, reference: Plan, gains: Seconds) -> bool:
    """Among dozens of checks some look bad by chance, so a loss has to show twice more."""
    tolerated = -_TOLERATED_LOSS[check.condition]
    if np.median(gains) >= tolerated:
        return False
    again = np.concatenate([_measure(bench, check, plan, reference) for _ in range(2)])
    return bool(np.median(again) < tolerated)


def _mean(rounds: list[Seconds]) -> float:
    return fmean(float(np.median(gains)) for gains in rounds)


def _standard_error(rounds: list[Seconds]) -> float:
    """Of `_mean`, from how rounds on one problem differ; a few outliers do not sway it."""
    steps = np.concatenate([abs(np.diff(gains)) for gains in rounds])
    deviation = float(np.median(steps)) / 0.954  # as for normally distributed noise
    of_medians = 1.25 * deviation
    return of_medians * math.sqrt(sum(1 / len(gains) for gains in rounds)) / len(rounds)
