"""Any plan on any machine gives a schedule that is right, and that its reported plan repeats."""

import itertools
from random import Random

import numpy as np
import pytest
from product_support import normal, whole

from _tuned_engine import ffi, lib, multiply_with_threads
from tuned import Plan, cache, explain, gemm
from tuned.coefficients import declared
from tuned.parameters import PARAMETERS
from tuned.problem import DTYPES, MODES, Problem
from tuned.schedule import decide
from tuner.operands import make_operands


@pytest.fixture(autouse=True)
def no_profile():
    cache.install([])
    yield
    cache.activate()


def draw_problem(random, longest, most_work):
    while True:
        batch = random.choice([1, 1, 1, 2, 7, 300])
        m, n, k = (int(longest ** random.random()) for _ in range(3))
        layouts = random.choice("CFS"), random.choice("CFSG" + "B" * (batch > 1))
        dtype = random.choice([*DTYPES, *["float32", "float64"] * 5])
        threads = random.choice([1, 2, 3, 8, 13, 64])
        n = m if layouts[1] == "G" else n
        if batch * m * n * k <= most_work:
            return Problem(m, n, k, dtype, batch, *layouts, random.choice(MODES), threads)


def draw_plan(random):
    def value(parameter):
        if parameter.choices:
            return random.choice([name for name in parameter.choices if name != "numpy"])
        return min(parameter.high, parameter.low + int(2 ** random.uniform(-1, 9)))

    chosen = random.sample(list(PARAMETERS.values()), random.choice([0, 0, 1, 2, 4, 10]))
    return Plan(**{parameter.name: value(parameter) for parameter in chosen})


def draw_coefficients(random):
    def value(c):
        return random.choice([c.low, c.high, random.uniform(c.low, c.high)])

    chosen = random.sample(list(declared().values()), random.choice([0, 3, 20, len(declared())]))
    return {coefficient.name: value(coefficient) for coefficient in chosen}


@pytest.mark.parametrize("seed", range(4))
def test_the_reported_plan_gives_the_same_schedule(seed, isa):
    random = Random(seed)
    for _ in range(2500):
        problem, plan = (
            draw_problem(random, random.choice([70, 9000, 200_000]), 1e13),
            draw_plan(random),
        )
        host = {"cores_per_cache": random.choice([1, 4, 6, 64]), "separate_adders": seed % 2}
        machine = {"host": host, "coefficients": draw_coefficients(random) if seed > 1 else {}}
        found = decide(problem, plan, **machine)
        assert decide(problem, found[0], **machine) == found, (problem, plan)
        assert found[1].threads <= problem.threads


@pytest.mark.parametrize("seed", range(3))
def test_any_coefficients_and_plan_give_numpys_answer(seed, isa):
    random = Random(seed)
    for _ in range(120):
        problem, plan = draw_problem(random, random.choice([40, 400, 3000]), 2e6), draw_plan(random)
        a, b = (whole(x.shape, x.dtype) for x in make_operands(problem))
        a = a.mT.copy().mT if problem.layout_a == "F" else a
        b = {"F": b.mT.copy().mT, "G": a.mT}.get(problem.layout_b, b)
        out = np.empty_like(a @ b, order=random.choice("CCF"))
        coefficients = draw_coefficients(random)
        cache.install([], coefficients)
        plan = plan.replace(thread_work=random.choice([0, 0, None]))
        multiply_with_threads(problem.threads, a, b, out, plan=plan)
        assert np.array_equal(out, a @ b), (problem, plan, coefficients)


@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize("shape", [(8, 2048, 512), (4096, 12, 300), (24, 24, 8192), (90, 700, 400)])
def test_the_bits_are_the_same_whether_an_operand_is_found_cold_or_not(shape, orders):
    m, n, k = shape
    a, b = normal((m, k)).copy(orders[0]), normal((k, n)).copy(orders[1])
    results = set()
    for when, slowest_load in ("always", 55), ("cold", 10), ("cold", 200):
        cache.install([], {"cold_load": slowest_load})
        plan = Plan(prefetch_next=8, prefetch_when=when)
        results.add(multiply_with_threads(1, a, b, plan=plan).tobytes())
    assert len(results) == 1


def test_a_skinny_product_that_would_fit_the_cache_looks_before_it_prefetches():
    host = {"l2_bytes": 1 << 20, "l3_bytes": 32 << 20}
    costs = {"l3_stall": 0, "memory_stall": 1, "memory_rate": 20, "streamed_rows": 8}
    for k, when in (512, "cold"), (50_000, "always"):
        plan, _ = decide(Problem(12, 1024, k), Plan(), host=host, coefficients=costs)
        assert (plan.prefetch_when, plan.prefetch_next > 0) == (when, True)


@pytest.fixture
def small_caches():
    """Has the engine take this host for one with little shelves, shared by four cores each."""
    host = ffi.cast("tuned_host*", lib.tuned_this_host())
    real = host.cores_per_cache, host.l3_bytes, host.l2_bytes
    host.cores_per_cache, host.l3_bytes, host.l2_bytes = 4, 256 << 10, 64 << 10
    cache.install([], {"hand_over": 100, "wake": 0})
    yield
    host.cores_per_cache, host.l3_bytes, host.l2_bytes = real


@pytest.mark.usefixtures("small_caches")
@pytest.mark.parametrize("dtype", ["float64", "complex64", "float16", "int8", "int64", "bool"])
@pytest.mark.parametrize("split", ["m", "n", "k", "stack"])
def test_the_real_pool_with_64_threads_in_teams(split, dtype):
    a, b = whole((3, 210, 330), dtype, 1), whole((3, 330, 270), dtype, 2)
    pairs = [(a, b), (a[0], b[0].T.copy().T), (a[0].T.copy().T, b[0]), (a[0], a[0].T)]
    for (left, right), pack in zip(pairs, ["b", None, "both", "both"], strict=True):
        plan = Plan(split=split, pack=pack, thread_work=0)
        assert np.array_equal(multiply_with_threads(64, left, right, plan=plan), left @ right)
    schedule = decide(
        Problem(210, 270, 330, dtype, threads=64), Plan(pack="both", split="m", thread_work=0)
    )[1]
    assert (schedule.threads, schedule.team_size) == (64, 4)


@pytest.mark.usefixtures("small_caches")
def test_strassen_with_64_threads_in_teams():
    a, b = np.random.default_rng(0).integers(-(2**62), 2**62, (2, 401, 401))
    for depth, order in itertools.product([1, 2], "CF"):
        plan = Plan(strassen_cutoff=50, strassen_depth=depth, thread_work=0)
        assert explain(a, b, plan=plan).schedule.path == "fast"
        assert np.array_equal(multiply_with_threads(64, a.copy(order), b, plan=plan), a @ b)


@pytest.mark.usefixtures("small_caches")
@pytest.mark.parametrize("order", "CF")
def test_a_triangle_too_big_to_hold_is_added_strip_by_strip(order):
    a, c = whole((420, 300)), whole((420, 420), seed=1).copy(order)
    expected = 3 * (a @ a.T) - 2 * c
    assert np.array_equal(gemm(a, a.T, c, 3, -2, plan=Plan(thread_work=0)), expected)
