"""What a search may change, as the engine's tables of parameters and coefficients imply it."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

from _tuned_engine import ffi, lib
from tuned.coefficients import Coefficient, declared
from tuned.parameters import PARAMETERS, Parameter
from tuned.plan import Plan
from tuned.problem import DTYPES, count_threads
from tuner.search.bench import Candidate, Case
from tuner.search.decisions import decision
from tuner.search.sampler import Knob, Params

CLASSIC_PLANS = tuple(map(Plan.classic, ("standard", "tiled", "recursive", "packed")))
NUMPY = Plan("numpy")

# Costs are logarithms of speed, so these are about fractions of it.
# Whatever a plan fixes no longer follows the calibration, so it has to earn its place.
_COST_PER_PARAMETER = 0.003
# A product handed to NumPy loses the engine's guarantees, and wakes a second pool of threads.
_COST_OF_NUMPY = 0.03
# How often to change what single problems gain most from, beside 1 for the rest.
WEIGHTS = {"form": 4, "pack": 3, "kc": 4, "prefetch_next": 4, "split": 3, "mr": 2, "nr": 2}
_MOST_TILES = 64
_REACH = 6  # how many times bigger or smaller a coefficient may get in one run
# Loads from memory take little longer. A bound near their time finds cold operands only by luck.
_HIGHEST_TRIED = {"cold_load": 100.0}
_FRACTIONAL_UNITS = ("share", "ratio")


class Space(ABC):
    """`knobs` hold the values to try, among them all those of the candidates that come first."""

    knobs: dict[str, Knob]
    pair_share: float
    """Of the trials, how many change two knobs at once."""
    is_general = False
    """Whether the problems timed are only a sample of those that a winner will serve."""
    unseen: Collection[str] = ()
    """The knobs that no decision shows, so that any problem may run differently for them."""

    @abstractmethod
    def values_of(self, candidate: Candidate) -> Params:
        """The candidate's value for each knob."""

    @abstractmethod
    def candidate_of(self, params: Params) -> Candidate:
        """The inverse of `values_of`."""

    @abstractmethod
    def groups_of(self, case: Case) -> list[str]:
        """The sorts of problem that `case` belongs to. A winner may lose on none of them."""

    @abstractmethod
    def tolerance(self, candidate: Candidate, cases: int) -> float:
        """The mean loss on a group of so many problems that is not yet counted as such."""

    def handicap(self, candidate: Candidate) -> float:
        """How much faster than an equal `candidate` has to be."""
        return 0.0

    def algorithm_of(self, candidate: Candidate) -> str | None:
        """What the trial's column of this name says."""
        return None

    def behaviour(self, case: Case, candidate: Candidate) -> Hashable:
        """Equal for candidates that run `case` in the same way."""
        return decision(case.problem, candidate)

    def params_of(self, candidate: Candidate) -> Params:
        """The nearest values that the knobs have."""
        values = self.values_of(candidate)
        return {name: knob.nearest(values[name]) for name, knob in self.knobs.items()}


class PlanSpace(Space):
    """The plans for some problems of one kernel type, under the coefficients of `base`."""

    pair_share = 0.3  # a form may win only with its own packing, and a depth with a lookahead

    def __init__(self, cases: Sequence[Case], base: Candidate, first: Iterable[Plan]) -> None:
        self._problems, self._base = list(dict.fromkeys(case.problem for case in cases)), base
        self._derived = [decision(problem, base).plan for problem in self._problems]
        known = [plan.as_dict() for plan in first]
        tiles = _tiles(self._problems[0].classify().dtype)
        self.knobs = {}
        for name, parameter in PARAMETERS.items():
            values: set[Any] = {plan[name] for plan in known if name in plan}
            if parameter.choices:
                values = set(parameter.choices)
            elif tiles.get(name):
                values |= tiles[name]
            else:
                values |= _plan_ladder(parameter, getattr(self._derived[0], name))
            settings = None, *sorted(values)  # None leaves it to the engine
            self.knobs[name] = Knob(settings, not parameter.choices, WEIGHTS.get(name, 1))

    def values_of(self, candidate: Candidate) -> Params:
        return dict.fromkeys(PARAMETERS) | candidate.plan.as_dict()

    def candidate_of(self, params: Params) -> Candidate:
        """Leaves out what has no effect, so that plans which run alike are one."""
        candidate = self._base._replace(plan=Plan.from_dict(params))
        if candidate.plan in CLASSIC_PLANS:
            return candidate
        made = {problem: decision(problem, candidate) for problem in self._problems}
        for name in reversed(candidate.plan.as_dict()):
            without = candidate._replace(plan=candidate.plan.replace(**{name: None}))
            if all(decision(p, without).runs_like(made[p]) for p in made):
                candidate = without
        return candidate

    def groups_of(self, case: Case) -> list[str]:
        return [str(case)]

    def tolerance(self, candidate: Candidate, cases: int) -> float:
        # Where NumPy loses to the engine, the program is still no slower than it was without.
        return math.inf if candidate.plan == NUMPY and len(self._problems) > 1 else 0.05

    def handicap(self, candidate: Candidate) -> float:
        plan = candidate.plan
        return _COST_OF_NUMPY if plan == NUMPY else _COST_PER_PARAMETER * len(plan.as_dict())

    def algorithm_of(self, candidate: Candidate) -> str:
        [(usual, _)] = Counter(plan.algorithm for plan in self._derived).most_common(1)
        return str(candidate.plan.algorithm or usual)


class CoefficientSpace(Space):
    """The cost model's coefficients. One that is not searched has only its values in `first`.

    `cases` should be of every sort, since they tell which coefficients bear on decisions.
    """

    pair_share = 0.0
    is_general = True

    def __init__(self, cases: Sequence[Case], first: Sequence[Candidate]) -> None:
        self.knobs, self._default = {}, Candidate.of()
        columns = zip(*(candidate.values for candidate in first), strict=True)
        for coefficient, known in zip(declared().values(), columns, strict=True):
            ladder = _coefficient_ladder(coefficient, known) if coefficient.searched else ()
            bounds = coefficient.low, coefficient.high
            self.knobs[coefficient.name] = Knob(tuple(sorted({*known, *ladder})), bounds=bounds)
        # Some act while a product runs, such as how far packing reads ahead.
        problems = {case.problem for case in cases}
        made = {(p, base): decision(p, base) for base in dict.fromkeys(first) for p in problems}

        def is_shown(name: str, value: float) -> bool:
            other = {base: self.candidate_of(base.coefficients | {name: value}) for base in first}
            return any(decision(p, other[base]) != known for (p, base), known in made.items())

        self.unseen = [
            c.name
            for c in declared().values()
            if c.searched and not (is_shown(c.name, c.low) or is_shown(c.name, c.high))
        ]
        self._unseen_places = [list(self.knobs).index(name) for name in self.unseen]
        for name in self.unseen:
            self.knobs[name] = self.knobs[name]._replace(weight=0.4)  # dear, as all may change

    def values_of(self, candidate: Candidate) -> Params:
        return candidate.coefficients

    def candidate_of(self, params: Params) -> Candidate:
        return Candidate.of(coefficients=params)

    def groups_of(self, case: Case) -> list[str]:
        problem, cache = case.problem, "cold" if case.condition.is_cold else "warm"
        return [cache, count_threads(problem.threads), problem.classify().dtype]

    def tolerance(self, candidate: Candidate, cases: int) -> float:
        if candidate == self._default:  # which a poor calibration must not hold off by one group
            return math.inf
        return 0.02 + 0.15 / cases  # a change for the better in general still loses here and there

    def behaviour(self, case: Case, candidate: Candidate) -> Hashable:
        unseen = (candidate.values[place] for place in self._unseen_places)
        return decision(case.problem, candidate), *unseen


def _steps(low: float, high: float, bases: Sequence[int] = (2, 3)) -> set[float]:
    """Round numbers, far enough apart that a timing can tell them apart."""
    every = (base * 2.0**shift for base in bases for shift in range(-9, 31))
    return {step for step in every if low <= step <= high}


def _plan_ladder(parameter: Parameter, derived: int | None) -> set[int]:
    low, high = parameter.search_low, parameter.search_high
    steps = {low, high, *(int(step) for step in _steps(low, high, [2]) if step >= 1)}
    if high <= 8 and not parameter.logarithmic:
        steps.update(range(low, high))
    if derived and parameter.logarithmic:
        steps |= {max(derived // 4, 1), max(derived // 2, 1), min(2 * derived, parameter.high)}
    return steps


def _coefficient_ladder(coefficient: Coefficient, known: Sequence[float]) -> set[float]:
    low, high = coefficient.low, _HIGHEST_TRIED.get(coefficient.name, coefficient.high)
    if min(known) == 0:  # which says nothing about the scale
        steps = _steps(high / 8, high) if high <= 8 else _steps(high / 256, high / 4, [2])
    else:
        steps = _steps(min(known) / _REACH, max(known) * _REACH, (4, 5, 6))
    is_count = all(x % 1 == 0 for x in (low, *coefficient.defaults.values()))
    if is_count and coefficient.unit not in _FRACTIONAL_UNITS:
        steps = {step for step in steps if step % 1 == 0}
    steps = {step for step in steps if not any(math.isclose(step, x, rel_tol=0.1) for x in known)}
    return {step for step in {0.0, *steps} if low <= step <= high}


def _tiles(dtype: str) -> dict[str, set[int]]:
    tiles = ffi.new("tuned_tile[]", _MOST_TILES)
    count = min(lib.tuned_tiles(DTYPES.index(dtype), tiles, _MOST_TILES), _MOST_TILES)
    return {side: {getattr(tiles[i], side) for i in range(count)} for side in ("mr", "nr")}
