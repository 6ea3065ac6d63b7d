"""The real worker process, with faults planted in the plans that it runs."""

import math
import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from tuned.plan import Plan
from tuned.problem import Problem
from tuner.search import worker_bench
from tuner.search.bench import Case, Comparison, OutOfTimeError, TrialFailedError
from tuner.search.worker_bench import WorkerBench

CASE = Case(Problem(40, 50, 60, threads=2))
FAULTS = {"crash": 1, "hang": 2, "wrong result": 3, "out of memory": 4, "error": 5}
FAULTY_WORKER = """
import ctypes, sys, time
import tuned
from tuner import timing
from tuner.search import worker

def faulty(threads, a, b, out=None):
    fault = tuned.explain(a, b).plan.tile
    result = tuned.multiply(a, b, out)
    if fault == 1: ctypes.string_at(0)
    if fault == 2: time.sleep(600)
    if fault == 3: result[17, 23] += 0.01
    if fault == 4: raise MemoryError
    if fault == 5: raise ValueError("unforeseen")

timing.multiply_with_threads = faulty
worker.serve(int(sys.argv[1]))
"""


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setattr(worker_bench, "COMMAND", [sys.executable, "-P", "-c", FAULTY_WORKER])
    before = set(psutil.Process().children())
    with closing(WorkerBench(math.inf)) as bench:
        yield bench
    assert set(psutil.Process().children()) <= before


def compare(bench, tile):
    return bench.compare(Comparison(CASE, Plan("tiled", tile=tile), Plan(), 2, check=True))


@pytest.mark.parametrize("kind", FAULTS)
def test_a_bad_plan_fails_with_its_kind_and_the_next_one_runs(faulty, kind, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TrialFailedError) as failure:
        if kind == "hang":
            patch.setattr(worker_bench, "PATIENCE_SECONDS", 0.2)
        compare(faulty, FAULTS[kind])
    assert failure.value.kind == kind
    assert compare(faulty, 32).shape == (2, 2)


def test_the_deadline_ends_a_timing_under_way(faulty):
    compare(faulty, 32)
    faulty.deadline = time.monotonic() + 0.1
    with pytest.raises(OutOfTimeError):
        compare(faulty, FAULTS["hang"])


def test_a_worker_that_cannot_start_is_an_error_and_no_failed_trial(monkeypatch):
    monkeypatch.setattr(worker_bench, "COMMAND", [sys.executable, "-c", "pass"])
    with pytest.raises(OSError, match="could not start"):
        compare(WorkerBench(math.inf), 32)


def test_every_condition_and_reference_can_be_timed():
    fast = Case(CASE.problem._replace(mode="fast"))
    with closing(WorkerBench(math.inf)) as bench:
        for condition in "warm", "cold", "asleep":
            comparison = Comparison(fast, Plan("numpy"), Plan(), 3, condition, True, "accurate")
            seconds = bench.compare(comparison)
            assert seconds.shape == (3, 2)
            assert (seconds > 0).all()
        assert bench.derived_plan(CASE).algorithm in ("direct", "packed")


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="counts the CPUs it may use")
def test_a_busy_process_is_noticed():
    command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            bench = WorkerBench(math.inf)
            time.sleep(0.3)
            assert bench.free_cpus() < len(os.sched_getaffinity(0)) - 0.5
        finally:
            busy.kill()
