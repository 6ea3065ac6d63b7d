"""Chooses the next plan to try: a good one so far, with one knob turned.

A class gets some dozens of trials for some twenty parameters, and the engine's own choices are
hard to beat, so plans that set everything at once nearly always lose. The knob is drawn by what
turning it has done before, and Optuna's TPE picks its setting.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from tuned.plan import Plan
from tuner.search.space import Knob, Space

# Scores are logarithms of speed, so these are about fractions of it.
_UNTRIED_EFFECT = 0.1
_CLOSE = 0.04
_RUNNERS_UP = 3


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
        trial: optuna.trial.FrozenTrial,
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
        sampler = _UntriedSampler(
            n_startup_trials=0, multivariate=False, constant_liar=False, seed=random.getrandbits(32)
        )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._turns_here: Counter[tuple[str | None, str]] = Counter()
        self._spent: set[tuple[Plan, str]] = set()
        self._proposal: _Proposal | None = None

    def ask(self, scores: Mapping[Plan, float]) -> Plan | None:
        """A plan that is not among `scores`, or None once there is none."""
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        for bases in _good_plans(ranked), *([plan] for plan in ranked):
            moves = self._moves(bases, scores)
            while moves:
                [(base, knob)] = self._random.choices(list(moves), list(moves.values()))
                if options := self._untried(base, knob, scores):
                    return self._propose(base, knob, options, scores[base])
                self._spent.add((base, knob.name))
                del moves[base, knob]
        return None

    def tell(self, plan: Plan, score: float) -> None:
        """Take note of a result, whether or not it was asked for."""
        proposal = self._proposal
        if proposal and proposal.plan == plan:
            self._proposal = None
            self._experience.add(proposal.knob, score - proposal.base_score)
            if proposal.trial:
                self._study.tell(proposal.trial, score)
                return
        positions, distributions = self._encode(plan)
        self._study.add_trial(
            optuna.create_trial(params=positions, distributions=distributions, value=score)
        )

    def _moves(
        self, bases: list[Plan], scores: Mapping[Plan, float]
    ) -> dict[tuple[Plan, Knob], float]:
        moves = {}
        for base in bases:
            behind, algorithm = scores[bases[0]] - scores[base], base.algorithm
            closeness = 1 if base is bases[0] else max(0.25 * math.exp(-behind / _CLOSE), 0.01)
            for knob in self._space.knobs_of(algorithm):
                if (base, knob.name) not in self._spent:
                    weight = self._experience.promise(knob) / (
                        1 + self._turns_here[algorithm, knob.name]
                    )
                    # Two values are the least that show a parameter's effect in the reports.
                    neglected = self._turned[knob.name] < 2
                    moves[base, knob] = 1.0 if neglected else closeness * weight
        return moves

    def _untried(
        self, base: Plan, knob: Knob, scores: Mapping[Plan, float]
    ) -> dict[int | None, Plan]:
        indices = (None, *range(len(knob.settings)))
        plans = {index: self._space.tidy(knob.turn(base, index)) for index in indices}
        return {index: plan for index, plan in plans.items() if plan not in scores}

    def _propose(
        self, base: Plan, knob: Knob, options: dict[int | None, Plan], base_score: float
    ) -> Plan:
        self._turns_here[base.algorithm, knob.name] += 1
        self._turned[knob.name] += 1
        index, trial = None, None
        if None not in options:  # first see whether the plan needs this knob at all
            kept, distributions = self._encode(knob.turn(base, None))
            self._study.enqueue_trial(kept, user_attrs={"untried": list(options)})
            trial = self._study.ask(distributions | {knob.name: _distribution(knob)})
            index = trial.params[knob.name]
        self._proposal = _Proposal(options[index], knob, base_score, trial)
        return options[index]

    def _encode(self, plan: Plan) -> tuple[dict[str, int], dict[str, BaseDistribution]]:
        values = plan.as_dict()
        found = {k: at for k in self._space.knobs if (at := k.position(values)) is not None}
        return {k.name: at for k, at in found.items()}, {k.name: _distribution(k) for k in found}


def _good_plans(ranked: list[Plan]) -> list[Plan]:
    """The best few, and the best of each algorithm."""
    champions = {plan.algorithm: plan for plan in reversed(ranked)}
    return list(dict.fromkeys([*ranked[: 1 + _RUNNERS_UP], *champions.values()]))


def _distribution(knob: Knob) -> BaseDistribution:
    count = len(knob.settings)
    return IntDistribution(0, count - 1) if knob.ordered else CategoricalDistribution(range(count))
