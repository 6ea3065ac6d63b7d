"""Decides, from fresh timings alone, whether a challenger replaces what is in force."""

import math
import warnings
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from tuner.search.bench import Bench, Candidate, Case
from tuner.search.duel import Duel, rounds_for
from tuner.search.race import by_group
from tuner.search.space import Space

_STANDARD_ERRORS = 2.5
# A calibration gains mostly on a few problems, so their spread overstates the doubt.
_SHARE_OF_SPREAD = 0.5
_CPUS_PER_THREAD = 0.8


class Verdict(NamedTuple):
    """The challenger won if there is no `objection`. `lost_on` is a group where it was slower.

    `gains` are logarithms of its speed over the incumbent's.
    """

    gains: dict[Case, float]
    objection: Literal["slower", "within noise", "host busy"] | None = None
    lost_on: str | None = None

    @property
    def log_gain(self) -> float:
        return fmean(self.gains.values())


def confirm(
    bench: Bench,
    space: Space,
    cases: Sequence[Case],
    challenger: Candidate,
    incumbent: Candidate,
    until: float,
) -> Verdict:
    """The challenger must gain beyond doubt on average, and lose clearly on no group of problems.

    Of many cases, those that come too late for the time `until` are left out.
    """
    duel = Duel(bench, challenger, incumbent)
    gains: dict[Case, float] = {}
    bench.free_cpus()  # starts the span that it will next average over
    for case in cases:
        if not cases[0].exact and len(gains) >= len(cases) / 4 and bench.now() > until:
            break
        if space.behaviour(case, challenger) != space.behaviour(case, incumbent):
            duel.time(case, rounds_for(case), check=case not in gains)
        gains[case] = 0.0
    gains |= duel.gains()
    if not duel.timings:
        return Verdict(gains, "within noise")
    for group, each in sorted(by_group(space, gains).items(), key=lambda pair: fmean(pair[1])):
        tolerance = space.tolerance(challenger, len(each))
        if fmean(each) < -tolerance:  # some groups look bad by chance, so it has to recur
            again = Duel(bench, challenger, incumbent)
            for case in (case for case in duel.rounds if group in space.groups_of(case)):
                again.time(case, 2 * rounds_for(case))
            if fmean(by_group(space, gains | again.gains())[group]) < -tolerance:
                return Verdict(gains, "slower", group)
    margin = max(space.handicap(challenger) - space.handicap(incumbent), 0)
    if duel.mean() - margin < _STANDARD_ERRORS * _error(duel, space, cases[0].exact):
        return Verdict(gains, "within noise")
    # Short of CPUs, using fewer threads wins for real, but not for long.
    threads = max(case.problem.threads for case in cases)
    if threads > 1 and bench.free_cpus() < _CPUS_PER_THREAD * threads:
        message = "other programs are busy, so some gains on several threads could not be confirmed"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return Verdict(gains, "host busy")
    return Verdict(gains)


def _error(duel: Duel, space: Space, is_exact: bool) -> float:
    """Of the timings alone, or also of which problems happened to be drawn."""
    of_timings, of_sample = duel.error(len(duel.rounds)), duel.error(math.inf)
    may_lose = space.tolerance(duel.challenger, 1) == math.inf
    if space.is_general:  # where only the defaults may lose, and they get the benefit of the doubt
        return of_timings if may_lose else max(of_timings, _SHARE_OF_SPREAD * of_sample)
    # Where single losses are no objection, the mean must stand out from how the problems differ.
    return of_sample if may_lose and not is_exact else of_timings
