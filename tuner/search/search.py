"""One goal's search, which goes on over several visits: explore, confirm, keep."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence

from tuned.plan import Plan
from tuned.problem import Problem
from tuned.profile import Entry
from tuner.search import figures
from tuner.search.bench import Case, TrialFailedError
from tuner.search.confirmation import LEAST_GAIN, Check, Verdict, confirm, is_slower, rounds_for
from tuner.search.context import Context
from tuner.search.explorer import Explorer
from tuner.search.goals import Goal
from tuner.search.ledger import State, Trial
from tuner.search.race import DEFAULT, FAILED_SCORE, handicap
from tuner.search.shapes import nominal_seconds
from tuner.search.space import bare_plans

_ATTEMPTS = 2
_CPUS_PER_THREAD = 0.8
_ALWAYS_AFFORDABLE_SECONDS = 0.2


class Search:
    """`spent` is the time that this run has given to the goal."""

    def __init__(self, goal: Goal, context: Context) -> None:
        self.goal, self._context, self._bench = goal, context, context.bench
        self.spent = 0.0
        self._explorer: Explorer | None = None
        self._abandoned = False
        self._allowance = 0.0
        self._attempts: Counter[Plan] = Counter()

    def urgency(self) -> float:
        """What more time here is likely to buy. It is 0 if there is nothing left to do."""
        explorer = self._explorer
        if self._abandoned or explorer is None:
            return 0.0
        pending = self._challenger(explorer) is not None
        if explorer.exhausted and not pending:
            return 0.0
        # A workload's problems share the time by what they really cost.
        weight = self.goal.weight * (explorer.pace if isinstance(self.goal.target, Problem) else 1)
        promise = (1 + 10 * min(max(explorer.race.leader.score, 0), 0.2)) * (2 if pending else 1)
        return weight * promise / (self.spent + explorer.recalled_seconds + 1e-3)

    def visit(self, until: float, latest: float) -> None:
        """Try plans up to the time `until`. Confirming one may then take until `latest`."""
        start = self._bench.now()
        self._allowance = until - start
        self._bench.free_cpus()  # starts the span that it will next average over
        try:
            explorer = self._explorer = self._explorer or Explorer(self.goal, self._context, until)
            cutoff = min(until + (until - start) / 2, latest)
            explorer.explore(self._incumbent, self._hints(explorer), until, cutoff)
            self._settle(explorer, latest)
        except TrialFailedError as failure:
            # Candidates' failures are dealt with further in. This leaves nothing to compare with.
            self._abandoned = True
            trial = Trial("default", DEFAULT, "failed", 0.0, None, failure.kind, failure.detail)
            self._context.ledger.add(self.goal, trial)
            message = f"gave up on {self.goal.target}: {failure.kind} {failure.detail}".strip()
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        finally:
            self._context.ledger.flush()
            self.spent += self._bench.now() - start

    @property
    def _incumbent(self) -> Plan:
        """The plan in force or, should that one fail on this host, the default."""
        plan = self._context.incumbents.plan_for(self.goal.target)
        standing = self._explorer.race.standings.get(plan) if self._explorer else None
        return DEFAULT if standing and standing.score == FAILED_SCORE else plan

    def _challenger(self, explorer: Explorer) -> Plan | None:
        leader, standing = explorer.race.leader, explorer.race.standings.get(self._incumbent)
        ahead = leader.score - (standing.score if standing else 0) > LEAST_GAIN * 3 / 4
        return leader.plan if ahead and self._attempts[leader.plan] < _ATTEMPTS else None

    def _settle(self, explorer: Explorer, latest: float) -> None:
        """Confirm the challenger if there is one, and see that the goal has an entry."""
        challenger, start = self._challenger(explorer), self._bench.now()
        has_entry = self.goal.target in self._context.incumbents.outcomes
        if has_entry and not challenger:
            return
        cases = self.goal.fresh_cases(explorer.race.cases, self._context.random)
        needed = sum((2 * rounds_for(case) + 8) * explorer.seconds_for(case) for case in cases)
        # Running out of time would leave a goal that has no entry yet without one.
        if challenger and start + needed * (1 if has_entry else 2) < latest:
            verdict = self._challenge(explorer, challenger, cases)
            if verdict:
                self._keep(explorer, challenger, math.exp(verdict.log_gain), cases, latest, start)
                return
        if has_entry:
            return
        spare = max(latest - self._bench.now(), _ALWAYS_AFFORDABLE_SECONDS)
        if cases[0].exact and 6 * explorer.seconds_for(cases[0]) > spare:
            self._abandoned = True  # even one timing would take the other problems' time
        else:
            self._keep(explorer, self._incumbent, 1.0, cases, latest, self._bench.now())

    def _challenge(self, explorer: Explorer, plan: Plan, cases: Sequence[Case]) -> Verdict | None:
        """The verdict, if `plan` beats the incumbent."""
        race, start = explorer.race, self._bench.now()
        self._attempts[plan] += 1
        try:
            margin = max(handicap(plan) - handicap(self._incumbent), 0)
            verdict = confirm(self._bench, cases, plan, self._incumbent, margin)
        except TrialFailedError as failure:
            explorer.disqualify(plan, failed=True)
            explorer.record_failure(plan, "confirmation", failure, self._bench.now() - start)
            return None
        # Short of CPUs, a plan that uses fewer threads wins for real, but not for long.
        threads = self.goal.target.threads
        if threads > 1 and self._bench.free_cpus() < _CPUS_PER_THREAD * threads:
            verdict = Verdict(verdict.log_gain, "host busy")
            message = "other programs are busy, so plans for several threads may stay as they are"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        if not verdict.objection:
            return verdict
        if verdict.lost_on:
            race.add_trap(verdict.lost_on)
        if verdict.lost_on or self._attempts[plan] == _ATTEMPTS:
            explorer.disqualify(plan)
        else:
            race.doubt(plan)
        trial = self._confirmation(explorer, plan, "rejected", start)._replace(
            failure=verdict.objection,
            detail=f"on {verdict.lost_on}" if verdict.lost_on else None,
            gain=math.exp(verdict.log_gain),
        )
        self._context.ledger.add(self.goal, trial)
        return None

    def _keep(
        self,
        explorer: Explorer,
        plan: Plan,
        gain: float,
        cases: Sequence[Case],
        latest: float,
        start: float,
    ) -> None:
        if self.goal.target.mode == "fast" and self._loses_to_accurate(plan, cases, latest):
            explorer.disqualify(plan)
            self._attempts[plan] = _ATTEMPTS
            plan, gain = _plain_plan([*cases, *explorer.race.cases]), 1.0
        # An exact problem's figures are the ones that users can check against a benchmark.
        seconds = self._allowance * (0.25 if isinstance(self.goal.target, Problem) else 0.05)
        until = min(self._bench.now() + self._allowance, latest)
        entry = Entry(self.goal.target, plan, self.goal.name)
        entry, used = figures.measure_entry(
            self._bench, entry, explorer.best_classic(), cases, seconds, until
        )
        self._context.incumbents.keep(self.goal.label, entry, gain)
        trial = self._confirmation(explorer, plan, "complete", start)._replace(
            gflops=entry.gflops,
            reference_gflops=entry.gflops and entry.speedup and entry.gflops / entry.speedup,
            gain=gain,
            sizes="; ".join(map(str, dict.fromkeys(used))),
        )
        self._context.ledger.add(self.goal, trial)

    def _confirmation(self, explorer: Explorer, plan: Plan, state: State, start: float) -> Trial:
        seconds = self._bench.now() - start
        return Trial("confirmation", plan, state, seconds, explorer.algorithm_of(plan))

    def _hints(self, explorer: Explorer) -> list[Plan]:
        if self.goal.target.mode != "fast":
            return bare_plans()
        # The default mode's search has compared the algorithms, and these trials are dear.
        return [Plan("numpy"), _plain_plan(explorer.race.cases)]

    def _loses_to_accurate(self, plan: Plan, cases: Sequence[Case], latest: float) -> bool:
        accurate = self._context.incumbents.plan_for(self.goal.target._replace(mode="accurate"))
        # The fast methods gain least on the smallest problems, which are also quickest to time.
        smallest = sorted(set(cases), key=lambda case: nominal_seconds(case.problem))[:3]
        return any(
            is_slower(self._bench, Check(case, reference_mode="accurate"), plan, accurate)
            for case in smallest
            if self._bench.now() < latest
        )


def _plain_plan(cases: Sequence[Case]) -> Plan:
    """Leaves all of `cases` to the default mode, and only bigger products to Strassen."""
    return Plan(paired=0, strassen_cutoff=max(min(case.problem[:3]) for case in cases) // 2 + 1)
