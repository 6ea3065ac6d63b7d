"""The plans worth trying for one class, as the engine's parameter table implies them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from _tuned_engine import ffi, lib
from tuned.parameters import ALGORITHMS, PARAMETERS, Parameter, Value
from tuned.plan import Plan
from tuned.problem import DTYPES, Problem, ProblemClass, Target

CLASSIC_ALGORITHMS = ("standard", "tiled", "recursive", "packed")

_LINEAR_STEPS = 8
_MOST_TILES = 64
# The fast methods act only on large products, for which there is time for only a few trials.
_RARE_WEIGHT = 5.0
# Fewer levels may suit the sizes that there is time for, but would hold back all bigger ones.
# A higher cutoff does the same for the former, and carries over.
_LEAST_DEPTH_FOR_A_CLASS = 1
# All that the fast methods read of the parameters that have no scope of their own.
_READ_IN_FAST_MODE = ("algorithm", "kc", "nc")


class Knob(NamedTuple):
    """Parameters that are changed together, and the values to try, in order of size.

    `weight` is how much more often than others it should be turned.
    """

    parameters: tuple[str, ...]
    settings: tuple[tuple[Value, ...], ...]
    ordered: bool = True
    weight: float = 1.0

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


class Space:
    """`derived` has what the engine fills in by itself on each of the problems searched."""

    def __init__(self, knobs: Sequence[Knob], derived: Sequence[Plan]) -> None:
        self.knobs = knobs
        self.algorithms = Counter(plan.algorithm for plan in derived)
        self._always_derived = set.intersection(*(set(plan.as_dict().items()) for plan in derived))

    def knobs_of(self, algorithm: str | None) -> list[Knob]:
        """The knobs that have an effect on plans with this algorithm."""
        running = {algorithm} if algorithm else set(self.algorithms)
        return [
            knob
            for knob in self.knobs
            if knob.name == "algorithm" or running & {*PARAMETERS[knob.parameters[0]].algorithms}
        ]

    def tidy(self, plan: Plan) -> Plan:
        """`plan` without what would have no effect here, so that equal plans are timed once."""
        read = {name for knob in self.knobs_of(plan.algorithm) for name in knob.parameters}
        values = {name: value for name, value in plan.as_dict().items() if name in read}
        changes = dict(values.items() - self._always_derived)
        if "algorithm" in changes or "form" in changes:  # the engine derives all else from these
            changes |= {name: value for name, value in values.items() if name != "algorithm"}
        return Plan.from_dict(changes)


def knobs_for(target: Target) -> list[Knob]:
    """Every parameter that matters to the class or problem, over its searched range."""
    problem_class = target.classify() if isinstance(target, Problem) else target
    tiles = Knob(("mr", "nr"), _tiles(problem_class.dtype))
    knobs = [tiles] if _matters(PARAMETERS["mr"], problem_class) else []
    for parameter in PARAMETERS.values():
        if parameter.name == "strassen_depth" and target is problem_class:
            parameter = parameter._replace(search_low=_LEAST_DEPTH_FOR_A_CLASS)
        if _matters(parameter, problem_class):
            settings = tuple((value,) for value in parameter.choices or _ladder(parameter))
            weight = _RARE_WEIGHT if parameter.scope == "strassen" else 1.0
            knobs.append(Knob((parameter.name,), settings, not parameter.choices, weight))
    return knobs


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
        "always": not fast or parameter.name in _READ_IN_FAST_MODE,
        "threads": not fast and problem_class.threads > 1,
        "integers": integers,
        "strassen": fast or (large and integers),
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
