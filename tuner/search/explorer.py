"""Runs and records one goal's trials: the classic plans, some likely ones, then the proposer's."""

import math
from collections.abc import Iterable, Iterator
from statistics import fmean, geometric_mean

from tuned.plan import Plan
from tuned.problem import Problem
from tuner.search.bench import Case, TrialFailedError
from tuner.search.confirmation import rounds_for
from tuner.search.context import Context
from tuner.search.goals import Goal
from tuner.search.ledger import Origin, Trial
from tuner.search.proposer import Proposer
from tuner.search.race import DEFAULT, FAILED_SCORE, Race, Standing
from tuner.search.shapes import nominal_seconds
from tuner.search.space import Space, classic_plans, knobs_for
from tuner.timing import SAMPLE_SECONDS, gflops

_BASELINE_CASES = 3
_HINTS = 4
_TRIALS_DUE = 2
_FAILED_BEFORE_SCORE = FAILED_SCORE / 2  # only a failure seen here unseats an incumbent


class Explorer:
    """`pace` is how many times its nominal seconds a product takes here."""

    def __init__(self, goal: Goal, context: Context, until: float) -> None:
        """Times the default beside NumPy, to which each trial's speed is then tied."""
        self._goal, self._context, bench = goal, context, context.bench
        self.race = Race(bench, goal.search_cases())
        self.exhausted = False
        self.recalled_seconds = 0.0
        start = bench.now()
        timings: list[tuple[Problem, float, float]] = []
        for case in self.race.cases[:_BASELINE_CASES]:
            if not timings or bench.now() < until:
                [ours], numpys = bench.against_numpy(
                    case, [DEFAULT], rounds_for(case) // 2, SAMPLE_SECONDS
                )
                timings.append((case.problem, ours, numpys))
        self._default_gflops = geometric_mean(gflops(p, ours) for p, ours, _ in timings)
        self._numpy_gflops = geometric_mean(gflops(p, numpys) for p, _, numpys in timings)
        self.pace = geometric_mean(ours / nominal_seconds(p) for p, ours, _ in timings)
        self._baseline_seconds: float | None = bench.now() - start

        problem_class = goal.problem_class
        self._space = Space(knobs_for(goal.target), list(map(bench.derived_plan, self.race.cases)))
        self._kinship = context.kinships[problem_class.kind, problem_class.mode]
        self._proposer = Proposer(
            self._space,
            context.random,
            self._kinship.experience,
            context.turned[problem_class.dtype],
        )

    def explore(self, incumbent: Plan, hints: Iterable[Plan], until: float, cutoff: float) -> None:
        """Start trials up to the time `until`, and cut short one that runs past `cutoff`."""
        self._recall()
        for plan in classic_plans():
            if plan not in self.race.standings:
                self._try(plan, "classic", cutoff)
        if self._baseline_seconds is not None:
            self._record(self.race.standings[DEFAULT], "default", self._baseline_seconds)
            self._baseline_seconds = None
        if not self.race.is_current(incumbent):
            self._try(incumbent, "incumbent", cutoff, patient=True)
        for _ in range(_TRIALS_DUE):  # so that even a short run varies every parameter
            if not self.race.pretender() and (due := self._proposer.ask(only_neglected=True)):
                self._try(due, "search", cutoff)
        likely = self._likely_plans(hints)
        while self._context.bench.now() < until and not self.exhausted:
            if pretender := self.race.pretender():
                self._try(pretender, "search", cutoff, patient=True)
            elif proposal := next(likely, None) or self._proposer.ask():
                self._try(proposal, "search", cutoff)
            else:
                self.exhausted = True
        self._kinship.leaders[self._goal.target] = self.race.leader.plan

    def seconds_for(self, case: Case) -> float:
        """About how long one turn of a plan takes on `case`."""
        return max(self.pace * nominal_seconds(case.problem), SAMPLE_SECONDS)

    def best_classic(self) -> Plan | None:
        """The fastest of the classic plans, unless all failed."""
        standings = [self.race.standings[plan] for plan in classic_plans()]
        timed = [standing for standing in standings if standing.gains]
        return max(timed, key=lambda standing: fmean(standing.gains)).plan if timed else None

    def algorithm_of(self, plan: Plan) -> str:
        """The plan's own, or else the one that the engine picks most often."""
        return str(plan.algorithm or self._space.algorithms.most_common(1)[0][0])

    def disqualify(self, plan: Plan, *, failed: bool = False) -> None:
        """Keep `plan` from leading, and from looking like a good place to search from."""
        self.race.disqualify(plan, failed=failed)
        self._proposer.tell(plan, self.race.standings[plan].score)

    def _likely_plans(self, hints: Iterable[Plan]) -> Iterator[Plan]:
        relatives = [plan for plan in self._kinship.leaders.values() if plan != DEFAULT]
        for plan in map(self._space.tidy, (*hints, *relatives[-_HINTS:])):
            if plan not in self.race.standings:
                yield plan

    def _recall(self) -> None:
        for trial in self._context.ledger.news(self._goal.target):
            self.recalled_seconds += trial.seconds
            if trial.origin != "confirmation":
                score = _FAILED_BEFORE_SCORE if trial.state == "failed" else trial.score or 0.0
                complete = trial.state == "complete"
                self.race.recall(Standing(trial.plan, score, tuple(trial.log_gains), complete))
                self._proposer.tell(trial.plan, self.race.standings[trial.plan].score)
            elif trial.state == "failed" or trial.failure == "slower":
                self.disqualify(trial.plan)

    def _try(self, plan: Plan, origin: Origin, cutoff: float, *, patient: bool = False) -> None:
        start = self._context.bench.now()
        try:
            standing = self.race.run(plan, cutoff, patient=patient)
        except TrialFailedError as failure:
            self.disqualify(plan, failed=True)
            self.record_failure(plan, origin, failure, self._context.bench.now() - start)
        else:
            self._record(standing, origin, self._context.bench.now() - start)
            self._proposer.tell(plan, standing.score)

    def record_failure(
        self, plan: Plan, origin: Origin, failure: TrialFailedError, seconds: float
    ) -> None:
        algorithm = self.algorithm_of(plan)
        trial = Trial(origin, plan, "failed", seconds, algorithm, failure.kind, failure.detail)
        self._context.ledger.add(self._goal, trial)

    def _record(self, standing: Standing, origin: Origin, seconds: float) -> None:
        gain = math.exp(fmean(standing.gains))
        trial = Trial(
            origin,
            standing.plan,
            "complete" if standing.complete else "pruned",
            seconds,
            self.algorithm_of(standing.plan),
            gflops=gain * self._default_gflops,
            reference_gflops=self._numpy_gflops,
            gain=gain,
            score=standing.score,
            log_gains=standing.gains,
        )
        self._context.ledger.add(self._goal, trial)
