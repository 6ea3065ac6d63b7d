"""Tells, without running them, whether two candidates would run a problem in the same way."""

import functools
from typing import NamedTuple

from _tuned_engine import ffi, lib
from tuned.coefficients import to_array
from tuned.plan import Plan
from tuned.problem import Problem
from tuned.schedule import Schedule, decision_for
from tuner.search.bench import Candidate


class Decision(NamedTuple):
    """A filled-in plan, as the bytes of its C struct, and the rest of its schedule."""

    filled_in: bytes
    path: str
    schedule: tuple[object, ...]

    @property
    def plan(self) -> Plan:
        return Plan.from_struct(ffi.from_buffer("tuned_plan*", self.filled_in))

    def runs_like(self, other: "Decision") -> bool:
        """A filled-in plan repeats some parameters that were given, even if nothing read them."""
        ours, theirs = (memoryview(each.filled_in).cast("i") for each in (self, other))
        pairs = zip(ours, theirs, strict=True)
        agree = all(x == y or lib.TUNED_LEFT_OUT in (x, y) for x, y in pairs)
        return agree and (self.path, self.schedule) == (other.path, other.schedule)


def decision(problem: Problem, candidate: Candidate) -> Decision:
    """What the engine would decide if `candidate` were the profile."""
    made = decision_for(problem, candidate.plan, None, _as_array(candidate.values), as_entry=True)
    schedule = Schedule.from_struct(made)
    # The model's estimate of the time is no part of what runs.
    rest = {**schedule._asdict(), "grid": tuple(schedule.grid.values()), "seconds": 0}
    filled_in = bytes(ffi.buffer(ffi.addressof(made.plan)))
    return Decision(filled_in, schedule.path, (*rest.values(), made.lead, made.cold_load))


@functools.lru_cache(maxsize=16)
def _as_array(values: tuple[float, ...]) -> object:
    return to_array(Candidate(Plan(), values).coefficients)
