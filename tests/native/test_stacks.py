"""The kernels for stacks of small matrices, on each instruction set that runs here."""

import itertools

import numpy as np
import pytest
from product_support import FENCES, OWN, at_offset, check_between_fences, normal, whole

from _tuned_engine import multiply_with_threads
from tuned import Plan, cache, explain, gemm, multiply
from tuned.problem import Problem
from tuned.schedule import decide

pytestmark = pytest.mark.usefixtures("isa")

REALS = ["float32", "float64"]
FLOATS = [*REALS, "complex64", "complex128"]
DTYPES = [*FLOATS, "int32", "int64"]
# With these, the tiles get only what the other kernels cannot take.
SLOW_TILES = {"tile_write": 20, "dot_sum": 10, "block_start": 5000, "stack_start": 0}
MACHINES = {
    "dense": SLOW_TILES | {"shuffle": 0.01, "held_write": 1},
    "held": SLOW_TILES | {"shuffle": 20},
    "streamed": SLOW_TILES | {"shuffle": 0.01, "stream_from": 0, "memory_rate": 0.5},
}


@pytest.fixture(params=MACHINES)
def machine(request):
    cache.install([], MACHINES[request.param])
    yield
    cache.activate()


def by_columns(x):
    return x.mT.copy().mT


def very_small_products(make, dtype, count=37):
    """Each size and layout that has a dense kernel, and their neighbours."""
    for m, n, k in itertools.product([1, 2, 3, 4], repeat=3):
        a, b = make((count, m, k), dtype, 1), make((count, k, n), dtype, 2)
        yield from [(a, b), (by_columns(a), b), (a, by_columns(b))]
        if m == n:
            yield a, a.mT
        if m == 1:
            points = make((5 * count, k), dtype, 3)
            yield from [(points, b[0]), (points, by_columns(b[0])), (b[0].T, points.T)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_very_small_matrices_stay_within_their_arrays(dtype, machine):
    assert explain(*whole((2, 37, 2, 2), dtype), plan=OWN).schedule.path == "gathered"
    for a, b in very_small_products(whole, dtype, 32 + 5 * (dtype in ("float32", "complex128"))):
        check_between_fences(a, b)


@pytest.mark.parametrize("dtype", REALS)
def test_every_width_and_depth(dtype, machine):
    assert explain(*whole((2, 9, 13, 13), dtype), plan=OWN).schedule.path == "gathered"
    for n in [*range(1, 20), 23, 24, 25, 31, 32, 33, 47, 48, 49, 64]:
        for k in [*range(1, 18), 23, 33]:
            a, b = whole((3, 1 + k % 3, k), dtype, 1), whole((3, k, n), dtype, 2)
            check_between_fences(a, by_columns(b) if (n + k) % 5 == 0 else b)


@pytest.mark.parametrize("dtype", REALS)
def test_operands_that_both_lie_by_columns(dtype, machine):
    for m, n in itertools.product(
        [2, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 49, 64], [2, 4, 7, 8, 13, 75]
    ):
        count = 3 if n < 64 else 1  # a lone product with a long side is a stack of its columns
        a, b = whole((count, m, 19), dtype, 1), whole((count, 19, n), dtype, 2)
        check_between_fences(by_columns(a), by_columns(b))
        check_between_fences(a, by_columns(b))


@pytest.mark.parametrize("dtype", REALS)
def test_matrices_by_vectors_and_dot_products(dtype, machine):
    for k in [*range(1, 36), 63, 64]:
        for count, m in [(2, 1), (39, 1), (5, 3), (5, 4), (5, 7), (1, 70)]:
            check_between_fences(whole((count, m, k), dtype, 1), whole((count, k, 1), dtype, 2))
        x, y = whole((k, 39), dtype, 1), whole((k, 39), dtype, 2)
        for fence in (FENCES[0].at_start, FENCES[0].at_end):
            columns = multiply(fence(x).T[:, None], y.T[..., None], plan=OWN)
            assert np.array_equal(columns.ravel(), (x * y).sum(axis=0))


@pytest.mark.parametrize("dtype", REALS)
def test_equal_rows_by_a_vector_give_equal_results(dtype, machine):
    for k, m in itertools.product([5, 8, 13, 30], [1, 2, 7]):
        a = np.tile(normal((k,), dtype), (4099, m, 1))
        b = np.tile(normal((k, 1), dtype), (4099, 1, 1))
        for right in (b, b[0]):
            assert len(np.unique(multiply(a, right, plan=OWN))) == 1


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int64"])
def test_any_strides_and_stacks(dtype, machine):
    for m, n, k in [
        (1, 1, 3),
        (3, 1, 3),
        (1, 4, 2),
        (3, 3, 3),
        (5, 7, 4),
        (1, 1, 9),
        (5, 1, 9),
        (6, 13, 11),
    ]:
        a, b = whole((2, 150, m, k), dtype, 1), whole((2, 150, k, n), dtype, 2)
        pairs = [(a[:, :99], b[:, :99]), (a[:, ::-2], b[:, ::2]), (a[0, 0], b), (a, b[:, :1])]
        pairs += [(a[..., ::-1, ::-1], b[..., ::-1, ::-1]), (np.asfortranarray(a), b[0])]
        for (left, right), step in itertools.product(pairs, [1, 2]):
            expected = left @ right
            padded = np.ones((*expected.shape[:-1], step * n + 1), dtype)
            out = padded[..., :-1:step]
            assert np.array_equal(multiply(left, right, out, plan=OWN), expected)
            out[...] = 1
            assert (padded == 1).all()
            assert np.array_equal(multiply(left, right, plan=OWN), expected)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_long_stacks_on_several_threads_at_any_alignment(dtype, machine):
    plan = Plan(thread_work=0)
    a, points = whole((5003, 3, 3), dtype), whole((20_011, 3), dtype)
    wide, tall = whole((301, 9, 9), dtype), whole((33, 3), dtype)
    for left, right in [
        (a, a),
        (wide, wide.mT),
        (points, a[0]),
        (a[0], points.T),
        (tall, points.T),
    ]:
        expected = left @ right
        for threads, offset in [(1, 0), (1, 24), (3, 40)]:
            out = at_offset(np.ones_like(expected), offset)
            multiply_with_threads(threads, left, right, out, plan=plan)
            assert np.array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["float64", "complex64", "int32"])
def test_factors(dtype, machine):
    sizes = [(5, 7), (5, 1), (1, 1)]
    deep = [(whole((70, m, 23), dtype), whole((70, 23, n), dtype)) for m, n in sizes]
    deep.append((whole((50, 3), dtype), whole((33, 3), dtype).T))
    for a, b in [*itertools.islice(very_small_products(whole, dtype), 0, None, 5), *deep]:
        old = whole((a @ b).shape, dtype, 4)
        for alpha, beta in [(2, 0), (1, 1), (3, 2)]:
            padded = np.concatenate([old, old], axis=-1)[..., : old.shape[-1]]
            for c in (old.copy(), padded):
                gemm(a, b, c, alpha, beta, plan=OWN)
                assert np.array_equal(c, alpha * (a @ b) + beta * old)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reproducible_bits_are_those_of_the_tiles(dtype, machine):
    wide = [(normal((9, 6, k), dtype), normal((9, k, n), dtype)) for k in (7, 29) for n in (1, 19)]
    turned = [(by_columns(normal((9, 19, 11), dtype)), by_columns(normal((9, 11, 13), dtype)))]
    for a, b in [*very_small_products(normal, dtype), *wide, *turned]:
        expected = multiply(a, b, mode="reproducible", plan=Plan("packed"))
        assert multiply(a, b, mode="reproducible", plan=OWN).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", FLOATS)
def test_equal_matrices_give_equal_and_symmetric_results(dtype, machine):
    for m, k in [(2, 2), (3, 3), (4, 4), (3, 4), (7, 5), (13, 19), (5, 27)]:
        a = np.tile(normal((m, k), dtype), (37, 1, 1))
        result = multiply(a, a.mT, plan=OWN)
        assert (result == result[0].T).all()


@pytest.mark.parametrize("dtype", REALS)
def test_no_lane_raises_a_flag_of_its_own(dtype, machine):
    for m, n, k in itertools.product([1, 3], [1, 2, 3, 5, 7, 13, 23], [3, 9]):
        a, b = np.ones((37, m, k), dtype), np.ones((37, k, n), dtype)
        a[:, 0, 0] = b[:, -1, -1] = np.inf
        with np.errstate(all="raise"):
            assert np.isinf(multiply(a, b, plan=OWN)).sum() == 37 * (m + n - 1)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_stacks_of_tall_matrices_are_taken_row_by_row(dtype, machine):
    for (m, n, k), order in itertools.product([(67, 3, 3), (101, 1, 8), (90, 6, 7)], "CF"):
        a, b = whole((3, 7, m, k), dtype, 1), whole((3, 7, k, n), dtype, 2)
        a = by_columns(a) if order == "F" else a
        check_between_fences(a[0], b[0])
        for left, right in (a, b), (a, by_columns(b)), (a[:, :6], b[0, :6]), (b.mT, a.mT):
            for threads in 1, 2, 5:
                result = multiply_with_threads(threads, left, right, plan=Plan(thread_work=0))
                assert np.array_equal(result, left @ right)
        c = whole((3, 7, m, n), dtype, 3)
        assert np.array_equal(gemm(a, b, c.copy(), 2, 3), 2 * (a @ b) + 3 * c)
    points, rotations = whole((50, 100, 3), "float32"), whole((50, 3, 3), "float32")
    assert explain(points, rotations).schedule.path == "gathered"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_last_few_rows_of_a_result_that_lies_by_columns(dtype):
    for m, n in itertools.product(range(4, 70), [13, 50]):
        check_between_fences(whole((n, 40), dtype, 1), by_columns(whole((40, m), dtype, 2)))


def test_many_planes_that_crowd_l1_go_to_the_tiles():
    costs = {"ways": 8, "set_stride": 1024}
    problem = Problem(64, 8192, 3, layout_b="F")
    assert decide(problem, Plan(), coefficients=costs)[1].path == "blocked"
