"""The process that runs plans, so that one which crashes or hangs takes nothing else with it."""

import functools
import gc
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np

from tuned import cache
from tuned.explanation import explain
from tuned.plan import Plan
from tuned.problem import Target
from tuned.profile import Entry
from tuner import timing
from tuner.operands import Operands, blank_operands, cold_operands, make_operands
from tuner.search.bench import Case, Comparison, TrialFailedError
from tuner.search.verification import computes_product

# An exact problem has the only say on its plan, and no dearer ones outweigh the cost of asking.
_SAMPLE_SECONDS, _EXACT_SAMPLE_SECONDS = 2.5e-4, 1.5e-3
_NAP_SECONDS = 3e-4
_CACHES_MATTER_BELOW_FLOPS = 1e9


class Stopwatch:
    """Adds up the time spent in its `with` blocks."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __enter__(self) -> None:
        self.seconds -= time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter()


def compare(stopwatch: Stopwatch, comparison: Comparison) -> timing.Seconds:
    """See `Bench.compare`."""
    case, problem = comparison.case, comparison.case.problem
    other = _in_mode(case, comparison.reference_mode or problem.mode)
    ours, theirs = _entries(case, comparison.plan), _entries(other, comparison.reference)
    # Fast mode hands some products on to the default mode's plan, so that one must be there too.
    enactments = [_enactment(ours if other == case else ours | theirs), _enactment(theirs)]
    plans = comparison.plan, comparison.reference
    algorithms = [plan.algorithm or _derived_plan(case).algorithm for plan in plans]
    one_pool = problem.threads == 1 or "numpy" not in algorithms

    def calls_on(operands: Operands) -> list[Callable[..., object]]:
        return [timing.engine_call(side.problem, None, *operands) for side in (case, other)]

    calls = calls_on(make_operands(problem, case.largest))
    cold = cold_operands(problem, case.largest)
    if comparison.condition == "cold":
        next(cold)  # fills the pool, which is not timing
    with timing.numpy_threads(problem.threads):
        enactments[0]()
        if comparison.check and not computes_product(calls[0], problem, case.largest):
            raise TrialFailedError("wrong result", f"on {case}")
        with stopwatch:
            if problem.flops < _CACHES_MATTER_BELOW_FLOPS:
                calls[0]()  # or the first to be timed would fetch the memory for both
            if comparison.condition == "warm":
                return timing.interleave(
                    calls,
                    rounds=comparison.rounds,
                    sample_seconds=_EXACT_SAMPLE_SECONDS if case.exact else _SAMPLE_SECONDS,
                    one_pool=one_pool,
                    preparations=enactments,
                )
            seconds = np.empty((comparison.rounds, 2))
            for round_, side in timing.turns(comparison.rounds, 2):
                enactments[side]()
                if comparison.condition == "cold":
                    calls = calls_on(next(cold))
                if comparison.condition == "asleep" or not one_pool:
                    timing.wait_for_idle_threads()
                    time.sleep(_NAP_SECONDS)
                seconds[round_, side] = timing.time_calls(calls[side])
            return seconds


def against_numpy(
    stopwatch: Stopwatch, case: Case, plans: list[Plan], rounds: int, sample_seconds: float
) -> tuple[list[float], float]:
    """See `Bench.against_numpy`."""
    make_operands(case.problem, case.largest)  # fills the pool, which is not timing
    with stopwatch:
        return timing.against_numpy(
            case.problem,
            [None] * len(plans),
            largest=case.largest,
            rounds=rounds,
            sample_seconds=sample_seconds,
            preparations=[_enactment(_entries(case, plan)) for plan in plans],
        )


def _in_mode(case: Case, mode: str) -> Case:
    return case._replace(problem=case.problem._replace(mode=mode))


def _entries(case: Case, plan: Plan) -> dict[Target, Plan]:
    """What a profile must hold for `plan` to run on `case`."""
    # An algorithm that has no fast methods runs, in fast mode, only as the default mode's plan.
    cases = [case, _in_mode(case, "accurate")] if plan.algorithm else [case]
    return {each.problem if case.exact else each.problem.classify(): plan for each in cases}


def _enactment(plans: dict[Target, Plan]) -> timing.Call:
    """Makes `plans` the profile. Passed with each call, a plan would not run as in programs."""
    return functools.partial(cache.install, [(Entry(*pair), "tuned") for pair in plans.items()])


def derived_plan(_: Stopwatch, case: Case) -> Plan:
    """See `Bench.derived_plan`."""
    return _derived_plan(case)


@functools.lru_cache(maxsize=1024)
def _derived_plan(case: Case) -> Plan:
    problem = case.problem
    with timing.numpy_threads(problem.threads):  # the engine follows this limit
        return explain(*blank_operands(problem), mode=problem.mode, plan=Plan()).plan


_SERVICES: dict[str, Callable[..., object]] = {
    service.__name__: service for service in (compare, against_numpy, derived_plan)
}


def serve(descriptor: int) -> None:
    """Answer requests until the tuner hangs up."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash is only a failed trial
    gc.freeze()  # keeps collections too short to spoil a timing
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        connection.send("ready")
        while True:
            name, arguments, limit_seconds = connection.recv()
            # Ends a hang even if the tuner, which would otherwise do that, has been killed.
            signal.setitimer(signal.ITIMER_REAL, limit_seconds + 1)
            stopwatch = Stopwatch()
            try:
                answer = _SERVICES[name](stopwatch, *arguments)
            except TrialFailedError as failure:
                answer = failure
            except MemoryError:
                answer = TrialFailedError("out of memory")
            except Exception as error:  # noqa: BLE001 (whatever it is, only this trial has failed)
                answer = TrialFailedError("error", repr(error))
            signal.setitimer(signal.ITIMER_REAL, 0)
            connection.send((answer, stopwatch.seconds))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
