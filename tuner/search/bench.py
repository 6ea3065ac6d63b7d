"""What the search asks of the machine. A worker process answers; tests use models."""

from statistics import median
from typing import Literal, NamedTuple, Protocol

import numpy as np

from tuned.plan import Plan
from tuned.problem import Problem
from tuner.timing import Seconds

Condition = Literal["warm", "cold", "asleep"]
"""Operands that were just used; operands that no cache holds; or workers that must be woken."""

Failure = Literal["crash", "hang", "wrong result", "out of memory", "error"]


class Case(NamedTuple):
    """A problem to time, with a bound on the size of its integer entries.

    An `exact` one gets the plans as its own; any other gets them through its class.
    """

    problem: Problem
    largest: int | None = None
    exact: bool = False

    def __str__(self) -> str:
        bound = f" up to {self.largest}" if self.largest is not None else ""
        return self.problem.describe() + bound


class Comparison(NamedTuple):
    """Asks for `plan` and `reference` to be timed in turns."""

    case: Case
    plan: Plan
    reference: Plan
    rounds: int
    condition: Condition = "warm"
    check: bool = False
    reference_mode: str | None = None
    """If not the problem's own."""


class TrialFailedError(Exception):
    """A plan could not be timed."""

    def __init__(self, kind: Failure, detail: str = "") -> None:
        super().__init__(kind, detail)
        self.kind, self.detail = kind, detail


class OutOfTimeError(Exception):
    """The budget is spent."""


class Bench(Protocol):
    """The methods that run plans raise TrialFailedError or OutOfTimeError."""

    def now(self) -> float:
        """The clock that budgets are counted on."""

    def compare(self, comparison: Comparison) -> Seconds:
        """Seconds per call: a row for each round, holding the plan's and the reference's."""

    def against_numpy(
        self, case: Case, plans: list[Plan], rounds: int, sample_seconds: float
    ) -> tuple[list[float], float]:
        """The best seconds per call of each plan, and of NumPy."""

    def derived_plan(self, case: Case) -> Plan:
        """What the engine fills in if a plan leaves everything out."""

    def free_cpus(self) -> float:
        """How many CPUs other programs left free, on average since this was last asked."""


def log_gains(seconds: Seconds) -> Seconds:
    """The logarithm of the plan's speed over the reference's, in each round of a comparison."""
    return np.log(seconds[:, 1] / seconds[:, 0])


def log_gain(seconds: Seconds) -> float:
    """The median of `log_gains`."""
    return float(median(log_gains(seconds).tolist()))
