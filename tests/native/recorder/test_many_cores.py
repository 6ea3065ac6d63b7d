"""What the driver does on hosts of many cores, by counting. Nothing here is timed."""

from collections import namedtuple
from itertools import pairwise

import numpy as np
import pytest

from _tuned_engine import ffi
from tuned import Plan
from tuned.problem import Problem
from tuned.schedule import call_for, decide, host_with

Counts = namedtuple("Counts", "work packed_a packed_b serial parts")

# By cores: one socket with one cache, chiplets of 8 or 6 cores, and sockets with a big cache each.
HOSTS = [(4, 4), (8, 8), (12, 6), (16, 8), (32, 32), (64, 8), (96, 12), (112, 56), (128, 8)]
PROBLEMS = {
    "large": Problem(4096, 4096, 4096),
    "large, transposed": Problem(3000, 3500, 3100, layout_a="F", layout_b="F"),
    "symmetric": Problem(4000, 4000, 3000, layout_b="G"),
    "tall": Problem(2_000_000, 20, 200, layout_b="F"),
    "flat": Problem(24, 1_000_000, 300, layout_b="F"),
    "shallow": Problem(10_000, 9_000, 48, layout_b="F"),
    "deep": Problem(48, 48, 8_000_000, layout_b="F"),
    "deep and wide": Problem(300, 300, 400_000, layout_a="F"),
    "small stacked": Problem(12, 12, 12, batch=200_000, layout_b="F"),
    "large stacked": Problem(512, 512, 512, batch=36, layout_b="F"),
}


def host_of(cores_per_cache):
    sizes = {"l1_bytes": 48 << 10, "l2_bytes": 1 << 20, "l3_bytes": cores_per_cache * 4 << 20}
    return {"isa": "avx512", "cores_per_cache": cores_per_cache, **sizes}


@pytest.fixture(scope="module")
def count(made_up_engine):
    def run(problem, cores, cores_per_cache, plan=None):
        call, axis = call_for(problem._replace(threads=cores))
        structs = call, axis, (plan or Plan()).to_struct(), host_with(host_of(cores_per_cache))
        *threads, last = made_up_engine("counts", *(ffi.buffer(x)[:].hex() for x in structs))
        return Counts(*np.array(threads, float).T, *map(int, last))

    return run


def most_in_a_cache(packed, cores_per_cache):
    return np.add.reduceat(packed, range(0, len(packed), cores_per_cache)).max()


@pytest.mark.parametrize(("cores", "cores_per_cache"), HOSTS)
@pytest.mark.parametrize("kind", PROBLEMS)
def test_each_cache_packs_once_and_threads_share_evenly(count, kind, cores, cores_per_cache):
    problem = PROBLEMS[kind]
    m, n, k, batch = *problem[:3], problem.batch
    counts = count(problem, cores, cores_per_cache)
    # Small matrices are bound by memory, which some of a cache's cores use up.
    busy = min(cores_per_cache, 16) / cores_per_cache if kind == "small stacked" else 1
    assert len(counts.work) > 0.8 * busy * cores
    # A triangle's longest shares are only a few tiles thick.
    assert counts.work.max() <= (1.2 if kind == "symmetric" else 1.1) * counts.work.mean()
    assert counts.work.sum() >= batch * m * n * k / (2 if kind == "symmetric" else 1)

    # Both operands of a symmetric product lie in A, and may each be packed.
    sizes = [m * k * (2 if kind == "symmetric" else 1), k * n]
    for packed, size in zip((counts.packed_a, counts.packed_b), sizes, strict=True):
        assert most_in_a_cache(packed, cores_per_cache) <= batch * size
        assert packed.sum() <= batch * size * -(-cores // cores_per_cache)


@pytest.mark.parametrize(("cores", "cores_per_cache"), [(8, 8), (16, 8), (128, 8)])
@pytest.mark.parametrize("split", ["m", "n"])
def test_packing_both_operands_repeats_neither(count, split, cores, cores_per_cache):
    counts = count(PROBLEMS["large"], cores, cores_per_cache, Plan("packed", split=split))
    for packed in counts.packed_a, counts.packed_b:
        assert 0 < most_in_a_cache(packed, cores_per_cache) <= 4096**2
    # Each cache's share of the result needs only some of A's rows and of B's columns.
    caches = cores // cores_per_cache
    assert counts.packed_a.sum() + counts.packed_b.sum() <= (caches + 1) * 4096**2


@pytest.mark.parametrize(("cores", "cores_per_cache"), [(8, 8), (64, 8)])
def test_strassens_products_share_their_panels_too(count, cores, cores_per_cache):
    plan = Plan(strassen_cutoff=2304, strassen_depth=1, paired=0)
    counts = count(Problem(4608, 4608, 4608, mode="fast"), cores, cores_per_cache, plan)
    assert counts.work.sum() == 7 * 2304**3
    assert counts.work.max() <= 1.1 * counts.work.mean()
    for packed in counts.packed_a, counts.packed_b:
        # The seven products read the four quadrants once between them.
        assert 0 < most_in_a_cache(packed, cores_per_cache) <= 4 * 2304**2


@pytest.mark.parametrize("kind", PROBLEMS)
def test_no_serial_pass_grows_with_the_problem(count, kind):
    # What is too little to be worth a second thread: some hundred kilobytes.
    assert count(PROBLEMS[kind], 64, 8).serial < 50_000


def test_partial_results_are_added_by_all_threads(count):
    counts = count(Problem(600, 600, 300_000), 16, 8, Plan(split="k"))
    assert (len(counts.work), counts.serial) == (16, 0)


def test_an_operand_that_a_stack_shares_is_packed_once(count):
    problem = Problem(10, 10, 10, batch=100_000, layout_a="F", layout_b="B")
    assert count(problem, 16, 8, Plan(form="dots")).packed_b.sum() == 10 * 10


@pytest.mark.parametrize("kind", ["large", "tall", "flat", "small stacked"])
@pytest.mark.parametrize("parts", [1, 2, 4])
def test_parts_cuts_each_threads_work_for_cores_of_unequal_speed(count, kind, parts):
    problem = Problem(16_384, 4096, 512) if kind == "large" else PROBLEMS[kind]
    assert count(problem, 4, 4, Plan(parts=parts)).parts == 4 * parts


@pytest.mark.parametrize("kind", PROBLEMS)
def test_the_models_time_falls_with_threads_until_memory_binds(kind):
    def seconds(threads, **coefficients):
        problem = PROBLEMS[kind]._replace(threads=threads)
        return decide(problem, Plan(), host=host_of(128), coefficients=coefficients)[1].seconds

    limits = [2**power for power in range(8)]
    unbound = [seconds(threads, saturating_cores=1024) for threads in limits]
    assert all(later < 0.7 * earlier for earlier, later in pairwise(unbound))
    bound = [seconds(threads, saturating_cores=2) for threads in limits]
    assert all(later <= earlier for earlier, later in pairwise(bound))
    if kind in ("tall", "flat", "deep", "small stacked"):
        assert bound[-1] > 0.8 * bound[-2]
