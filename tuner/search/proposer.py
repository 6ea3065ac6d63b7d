"""Chooses the next plan to try: a good one so far, with one knob turned.

A class gets some dozens of trials for some twenty parameters, and the engine's own choices are
hard to beat, so plans that set everything at once nearly always lose. The knob is drawn by what
turning it has done before, and Optuna's TPE picks its setting.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from random import Random
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from tuned.plan import Plan
from tuner.search.space import Knob, Space

# Scores are logarithms of speed, so these are about fractions of it.
_UNTRIED_EFFECT = 0.1
_CLOSE = 0.04
_TRIALS_KEPT = 100
_RUNNERS_UP = 3
_NEGLECTED_SHARE = 0.15
_RUNNER_UP_SHARE = 0.05


@dataclass
class Experience:
    """What turning each knob did, shared between the searches of similar classes."""

    turns: Counter[str] = field(default_factory=Counter)
    effects: dict[str, float] = field(default_factory=dict)

    def add(self, knob: Knob, change: float) -> None:
        # Even a loss shows that the knob matters.
        effect = min(5 * change, 0.5) if change > 0 else min(-change / 2, 0.05)
        self.turns[knob.name] += 1
        self.effects[knob.name] = self.effects.get(knob.name, 0) + effect

    def promise(self, knob: Knob) -> float:
        return (_UNTRIED_EFFECT + self.effects.get(knob.name, 0)) / (1 + self.turns[knob.name])


class _Proposal(NamedTuple):
    plan: Plan
    knob: Knob
    base_score: float
    trial: optuna.Trial | None


class _UntriedSampler(optuna.samplers.TPESampler):
    """TPE repeats its favourites; this moves its pick to the nearest setting not yet timed."""

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        pick = super().sample_independent(study, trial, param_name, param_distribution)
        return min(trial.user_attrs["untried"], key=lambda index: abs(index - pick))


class Proposer:
    """`turned` counts the turns of each knob in the whole run, so that none is passed over."""

    def __init__(
        self, space: Space, random: Random, experience: Experience, turned: Counter[str]
    ) -> None:
        self._space, self._random = space, random
        self._experience, self._turned = experience, turned
        self._study = self._new_study([])
        self._scores: dict[Plan, float] = {Plan(): 0.0}
        self._algorithms: dict[Plan, str | None] = {Plan(): None}  # quicker than asking plans
        self._turns_here: Counter[tuple[Plan, str]] = Counter()
        self._spent: set[tuple[Plan, str]] = set()
        self._proposal: _Proposal | None = None

    def ask(self, *, only_neglected: bool = False) -> Plan | None:
        """A plan with no result yet, or None once there is none.

        A knob is neglected until the run has turned it twice, the least that shows its effect.
        """
        ranked = sorted(self._scores, key=self._scores.__getitem__, reverse=True)
        champions = {self._algorithms[plan]: plan for plan in reversed(ranked)}
        good = list(dict.fromkeys([*ranked[: 1 + _RUNNERS_UP], *champions.values()]))
        for bases in chain([good], () if only_neglected else ([plan] for plan in ranked)):
            moves = self._moves(bases, only_neglected)
            while moves:
                [(base, knob)] = self._random.choices(list(moves), list(moves.values()))
                if options := self._untried(base, knob):
                    return self._propose(base, knob, options)
                self._spent.add((base, knob.name))
                del moves[base, knob]
        return None

    def tell(self, plan: Plan, score: float) -> None:
        """Take note of a result, whether or not it was asked for. The default's is 0."""
        self._scores[plan], self._algorithms[plan] = score, plan.algorithm
        proposal = self._proposal if self._proposal and self._proposal.plan == plan else None
        if proposal:
            self._proposal = None
            self._experience.add(proposal.knob, score - proposal.base_score)
        if proposal and proposal.trial:
            self._study.tell(proposal.trial, score)
        else:
            positions, distributions = self._encode(plan)
            self._study.add_trial(
                optuna.create_trial(params=positions, distributions=distributions, value=score)
            )

    def _new_study(self, trials: list[FrozenTrial]) -> optuna.Study:
        seed = self._random.getrandbits(32)
        sampler = _UntriedSampler(
            n_startup_trials=0, multivariate=False, constant_liar=False, seed=seed
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(trials)
        return study

    def _shorten_study(self) -> None:
        """TPE reads every trial for every pick, which would soon take longer than the timings."""
        trials = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        if len(trials) > 4 * _TRIALS_KEPT:
            best = sorted(trials[:-_TRIALS_KEPT], key=lambda trial: trial.value or 0)
            self._study = self._new_study(best[-_TRIALS_KEPT // 4 :] + trials[-_TRIALS_KEPT:])

    def _moves(self, bases: list[Plan], only_neglected: bool) -> dict[tuple[Plan, Knob], float]:
        moves = {}
        for base in bases:
            behind = self._scores[bases[0]] - self._scores[base]
            closeness = (
                1 if base is bases[0] else max(_RUNNER_UP_SHARE * math.exp(-behind / _CLOSE), 0.005)
            )
            for knob in self._space.knobs_of(self._algorithms[base]):
                neglected = self._turned[knob.name] < 2
                if (base, knob.name) not in self._spent and (neglected or not only_neglected):
                    weight = self._experience.promise(knob) / (
                        1 + self._turns_here[base, knob.name]
                    )
                    least = _NEGLECTED_SHARE if neglected else 0
                    moves[base, knob] = max(closeness, least) * weight * knob.weight
        return moves

    def _untried(self, base: Plan, knob: Knob) -> dict[int | None, Plan]:
        indices = (None, *range(len(knob.settings)))
        plans = {index: self._space.tidy(knob.turn(base, index)) for index in indices}
        return {index: plan for index, plan in plans.items() if plan not in self._scores}

    def _propose(self, base: Plan, knob: Knob, options: dict[int | None, Plan]) -> Plan:
        self._turns_here[base, knob.name] += 1
        self._turned[knob.name] += 1
        index, trial = None, None
        if None not in options or self._random.random() > 1 / len(options):
            self._shorten_study()
            kept, distributions = self._encode(knob.turn(base, None))
            self._study.enqueue_trial(
                kept, user_attrs={"untried": [i for i in options if i is not None]}
            )
            trial = self._study.ask(distributions | {knob.name: _distribution(knob)})
            index = trial.params[knob.name]
        self._proposal = _Proposal(options[index], knob, self._scores[base], trial)
        return options[index]

    def _encode(self, plan: Plan) -> tuple[dict[str, int], dict[str, BaseDistribution]]:
        values = plan.as_dict()
        found = {k: at for k in self._space.knobs if (at := k.position(values)) is not None}
        return {k.name: at for k, at in found.items()}, {k.name: _distribution(k) for k in found}


def _distribution(knob: Knob) -> BaseDistribution:
    count = len(knob.settings)
    return IntDistribution(0, count - 1) if knob.ordered else CategoricalDistribution(range(count))
