"""Calibrates the cost model: measures what can be measured, searches the rest, and confirms."""

import math
import zlib
from collections.abc import Collection, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

from tuned.coefficients import declared
from tuned.problem import ProblemClass
from tuner.conditions import WARM, bigger_cold
from tuner.history import CALIBRATION
from tuner.search import shapes
from tuner.search.bench import Candidate, Case, TrialFailedError
from tuner.search.context import Context
from tuner.search.explorer import Explorer
from tuner.search.goals import Goal, class_goals
from tuner.search.hardware import SECONDS_BETWEEN_SPELLS, Hardware
from tuner.search.ledger import Subject
from tuner.search.race import by_group
from tuner.search.space import CoefficientSpace

_PROBES_SHARE = 0.2
_LEAST_PROBES_SECONDS = 1.0
# A run may be stopped at any time, and only what has been confirmed is kept.
_ROUND_SECONDS = 45.0
_CONFIRMING_SHARE = 0.15
_LOST_CAUSE = -0.02  # a log-gain in confirming, below which the search goes on from what is held
_PROBLEMS_PER_SECOND = 6
_PROBLEMS = 96, 600
_LONGEST_CALL_SHARE = 1e-3
# One set of coefficients serves all, so what was not asked for must not get slower.
_WEIGHT_OF_THE_REST = 0.2
_SHORT_CALL_SECONDS = 5e-4


class Proposals(NamedTuple):
    """The coefficients that a calibration found, whether or not it could confirm them."""

    measured: dict[str, float]
    thread_costs: dict[str, float]
    leader: Candidate


def calibrate(
    goals: Sequence[Goal], context: Context, until: float, probes_share: float = _PROBES_SHARE
) -> Proposals | None:
    """Look until the time `until` for coefficients that speed up the classes of `goals`."""
    bench, seconds = context.bench, until - context.bench.now()
    threads = max(goal.target.threads for goal in goals)
    asked = sorted({f"{goal.target.dtype}/{goal.target.threads}" for goal in goals})
    subject = Subject(CALIBRATION, threads, " ".join(asked))
    count = min(max(int(_PROBLEMS_PER_SECOND * seconds), _PROBLEMS[0]), _PROBLEMS[1])
    longest = max(_LONGEST_CALL_SHARE * seconds, _SHORT_CALL_SECONDS)
    cases = sample(goals, count, Random(zlib.crc32(subject.conditions.encode())), (), longest)
    default, incumbent = Candidate.of(), context.incumbents.calibration
    probing = probes_share * seconds
    hardware = Hardware(bench, threads if probing >= _LEAST_PROBES_SECONDS else 1)

    def settle(explorer: Explorer, end: float) -> None:
        used = {case._replace(condition=WARM) for case in (*cases, *explorer.race.gains)}
        _settle(explorer, context, sample(goals, count, context.random, used, longest), end)
        context.ledger.flush()

    try:
        context.ledger.announce("measuring the hardware")
        measured = hardware.measure(probing) if probing >= _LEAST_PROBES_SECONDS else {}
        every_sort = sample(class_goals([], {1, threads, 64}), _PROBLEMS[1], Random(0))
        space = CoefficientSpace(
            [*cases, *every_sort], [incumbent, default, Candidate.of(None, measured)]
        )
        explorer = Explorer(context, subject, space, cases, default)
        explorer.queue.append(("incumbent", incumbent))
        explorer.work_off_queue(until, until)
        if (
            explorer.race.leader != explorer.held
        ):  # the defaults may be faster than what is in force
            settle(explorer, bench.now() + _CONFIRMING_SHARE * seconds)
        explorer.try_measured(measured)
        rounds = max(round(seconds / _ROUND_SECONDS), 1 + (seconds > _ROUND_SECONDS / 3))
        for rounds_left in range(rounds, 0, -1):
            span = (until - bench.now()) / rounds_left
            end = bench.now() + span
            stop = end - _CONFIRMING_SHARE * span
            explorer.recall()
            while bench.now() < stop and not explorer.exhausted:
                explorer.explore(min(bench.now() + SECONDS_BETWEEN_SPELLS, stop), stop)
                hardware.watch_threads()
            # A race would tell only what threads cost at this moment.
            explorer.try_measured(thread_costs := hardware.thread_costs(), imposed=True)
            settle(explorer, end)
    except TrialFailedError as failure:
        # Candidates' failures are dealt with further in. This leaves nothing to compare with.
        context.ledger.give_up(subject, failure)
        return None
    finally:
        context.ledger.flush()
    return Proposals(measured, thread_costs, explorer.race.leader)


def sample(
    goals: Sequence[Goal],
    count: int,
    random: Random,
    used: Collection[Case] = (),
    longest: float = math.inf,
) -> list[Case]:
    """About `count` new problems of the goals' classes, half of them cold, in random order.

    Those that nominally take more than `longest` seconds are left out.
    """
    rest = class_goals([], {goal.target.threads for goal in goals})
    weights = {goal.target: _WEIGHT_OF_THE_REST * goal.weight for goal in rest}
    weights |= {goal.target: goal.weight for goal in goals}
    spacing = sum(weights.values()) / count
    cases, due = [], random.random() * spacing
    for target, weight in weights.items():
        assert isinstance(target, ProblemClass)
        # A product that suits the fast methods takes as long as a hundred others.
        number, due = divmod(due + weight / (3 if target.mode == "fast" else 1), spacing)
        for case in shapes.spread_cases(target, int(number), used, random):
            is_short = shapes.nominal_seconds(case.problem) < _SHORT_CALL_SECONDS
            condition = random.choice([WARM, bigger_cold(case.problem)])
            if target.threads > 1 and is_short and random.random() < 0.25:
                condition = condition._replace(asleep=True)
            cases.append(case._replace(condition=condition))
    random.shuffle(cases)
    return [case for case in cases if shapes.nominal_seconds(case.problem) <= longest]


def _settle(explorer: Explorer, context: Context, fresh: list[Case], until: float) -> None:
    start, gain, gains = context.bench.now(), 1.0, {}
    verdict = explorer.challenge(fresh, until) if explorer.race.leader != explorer.held else None
    if verdict and verdict.objection:  # perhaps only for one of its changes
        leader, held = explorer.race.leader.coefficients, explorer.held.coefficients
        undone = (leader | {name: held[name]} for name in held if declared()[name].searched)
        explorer.queue += [("search", Candidate.of(coefficients=each)) for each in undone]
        if verdict.log_gain < _LOST_CAUSE:
            explorer.race.start_over()
        start = context.bench.now()
    elif verdict:
        gain = math.exp(verdict.log_gain)
        groups = by_group(explorer.space, verdict.gains)
        gains = {name: math.exp(fmean(each)) for name, each in sorted(groups.items())}
    context.incumbents.keep_calibration(explorer.held, gain, gains)
    explorer.record("confirmation", explorer.held, "complete", start, gain=gain)
