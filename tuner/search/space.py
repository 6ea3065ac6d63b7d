"""The plans worth trying for one class, as the engine's parameter table implies them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from _tuned_engine import ffi, lib
from tuned.parameters import ALGORITHMS, PARAMETERS, Parameter, Value
from tuned.plan import Plan
from tuned.problem import DTYPES, Problem, ProblemClass, Target

CLASSIC_ALGORITHMS = ("standard", "tiled", "recursive", "packed")

_LINEAR_STEPS = 8
_MOST_TILES = 64
# Fewer levels may suit the sizes that there is time for, but would hold back all bigger ones.
# A higher cutoff does the same for the former, and carries over.
_LEAST_DEPTH_FOR_A_CLASS = 3


class Knob(NamedTuple):
    """Parameters that are changed together, and the values to try, in order of size."""

    parameters: tuple[str, ...]
    settings: tuple[tuple[Value, ...], ...]
    ordered: bool = True

    @property
    def name(self) -> str:
        return " ".join(self.parameters)

    def turn(self, plan: Plan, index: int | None) -> Plan:
        """`plan` at one of the settings or, for None, with these parameters left out."""
        setting = (None,) * len(self.parameters) if index is None else self.settings[index]
        return plan.replace(**dict(zip(self.parameters, setting, strict=True)))

    def position(self, values: dict[str, Value]) -> int | None:
        """Which of the settings a plan's values hold, if any."""
        setting = tuple(values.get(name) for name in self.parameters)
        return self.settings.index(setting) if setting in self.settings else None


@dataclass(frozen=True)
class Space:
    """`default_algorithms` are those that the engine picks on the problems searched."""

    knobs: tuple[Knob, ...]
    default_algorithms: frozenset[str]

    def knobs_of(self, algorithm: str | None) -> list[Knob]:
        """The knobs that have an effect on plans with this algorithm."""
        return [knob for knob in self.knobs if self._reads(algorithm, knob.parameters[0])]

    def tidy(self, plan: Plan) -> Plan:
        """`plan` without what cannot have an effect here, so that equal plans are timed once."""
        searched = {name for knob in self.knobs for name in knob.parameters}
        algorithm = plan.algorithm
        if self.default_algorithms == {algorithm}:
            algorithm = None
        values = plan.as_dict()
        kept = {n: v for n, v in values.items() if n in searched and self._reads(algorithm, n)}
        return Plan.from_dict(kept | {"algorithm": algorithm})

    def _reads(self, algorithm: str | None, name: str) -> bool:
        running = {algorithm} if algorithm else self.default_algorithms
        return name == "algorithm" or not running.isdisjoint(PARAMETERS[name].algorithms)


def space_for(target: Target, default_algorithms: Collection[str]) -> Space:
    """Every parameter that matters to the class or problem, over its searched range."""
    problem_class = target.classify() if isinstance(target, Problem) else target
    knobs = [Knob(("mr", "nr"), _tiles(problem_class.dtype))]
    for parameter in PARAMETERS.values():
        if parameter.name == "strassen_depth" and target is problem_class:
            parameter = parameter._replace(search_low=_LEAST_DEPTH_FOR_A_CLASS)
        if _matters(parameter, problem_class):
            settings = tuple((value,) for value in parameter.choices or _ladder(parameter))
            knobs.append(Knob((parameter.name,), settings, ordered=not parameter.choices))
    return Space(tuple(knobs), frozenset(default_algorithms))


def classic_plans() -> list[Plan]:
    """The hand-picked plans that every search starts with."""
    return [Plan.classic(algorithm) for algorithm in CLASSIC_ALGORITHMS]


def bare_plans() -> list[Plan]:
    """Each algorithm with all its parameters left to the engine."""
    return [Plan(algorithm) for algorithm in ALGORITHMS]


def _matters(parameter: Parameter, problem_class: ProblemClass) -> bool:
    integers = problem_class.dtype.startswith("int")
    large = problem_class.kind == "large"
    fast = large and problem_class.mode == "fast" and not integers
    return {
        "always": True,
        "threads": problem_class.threads > 1,
        "integers": integers,
        "strassen": fast or (large and integers),
        "fast": fast,
    }[parameter.scope]


def _ladder(parameter: Parameter) -> list[int]:
    """Steps far enough apart that a timing can tell them apart."""
    low, high = parameter.search_low, parameter.search_high
    if parameter.logarithmic:
        bases = (2, 3) if high <= 64 * max(low, 1) else (2,)
        steps = [base << shift >> 1 for base in bases for shift in range(31)]
    else:
        steps = [low + round((high - low) * step / _LINEAR_STEPS) for step in range(_LINEAR_STEPS)]
    return sorted({low, high, *(step for step in steps if low < step < high)})


def _tiles(dtype: str) -> tuple[tuple[int, int], ...]:
    tiles = ffi.new("tuned_tile[]", _MOST_TILES)
    count = min(lib.tuned_tiles(DTYPES.index(dtype), tiles, _MOST_TILES), _MOST_TILES)
    return tuple(sorted((tiles[index].mr, tiles[index].nr) for index in range(count)))
