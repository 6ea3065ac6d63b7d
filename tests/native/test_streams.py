"""The ways of reading an operand that comes from memory, on each instruction set that runs here."""

import itertools

import numpy as np
import pytest
from product_support import check_between_fences, normal, whole

from _tuned_engine import multiply_with_threads
from tuned import Plan, cache, explain, gemm, multiply
from tuned.problem import Problem
from tuned.schedule import decide

pytestmark = pytest.mark.usefixtures("isa")

FLOATS = ["float32", "float64", "complex64", "complex128"]


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
def test_two_rows_over_long_rows_of_any_depth(dtype):
    for m, k in itertools.product([1, 2], [2, 7, 8, 9, 17, 24, 256]):
        for n in 20_000 // k + 19, 20_000 // k + 32:
            a, b = whole((m, k), dtype, 1), whole((k, n), dtype, 2)
            check_between_fences(a, b)
            c = whole((m, n), dtype, 3)
            assert np.array_equal(gemm(a, b, c.copy(), 2, 3), 2 * (a @ b) + 3 * c)


@pytest.mark.parametrize("ways", [2, 7, 16])
@pytest.mark.parametrize("gap", [4096, 36_864, 1 << 24])
def test_streams_in_bands_take_each_row_once(gap, ways):
    cache.install([], {"stream_gap": gap, "ways": ways})
    for n, k in itertools.product([128, 256, 500, 512], [53, 247, 256, 601]):
        a, b = whole((2, k), "float64", 1), whole((k, n), "float64", 2)
        if b.nbytes < 1 << 19:
            check_between_fences(a, b)
        for rows in b, b[::-1], np.broadcast_to(b[0], b.shape):
            assert np.array_equal(multiply(a, rows), a @ rows)


@pytest.mark.parametrize("dtype", FLOATS)
def test_more_rows_than_a_kernel_has_go_over_the_streams_again(dtype, isa):
    cache.install([], {"streamed_rows": 32, "least_streamed": 16, "paged": 0, "streamed": 0})
    plan, k = Plan(form="rows", pack="none"), 3 * 8 + 5
    for m in 5, 9, 13, 16:
        a, b = whole((m, k), dtype, 1), whole((k, 30_011), dtype, 2)
        assert explain(a, b, plan=plan).schedule.chain == 8 or isa == "baseline"
        assert np.array_equal(multiply(a, b, plan=plan), a @ b)
        c = whole((m, 30_011), dtype, 3)
        assert np.array_equal(gemm(a, b, c.copy(), 2, 3, plan=plan), 2 * (a @ b) + 3 * c)


def test_fewer_streams_are_read_at_once_if_they_share_a_set_of_l1(isa):
    if isa == "baseline":
        pytest.skip("it has no kernels for streams")
    problems = [Problem(1, n, 1000) for n in (1000, 1024)]
    schedules = [decide(each, Plan(), coefficients={"ways": 7})[1] for each in problems]
    assert [schedule.chain for schedule in schedules] == [8, 6]


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_streams_that_are_cut_narrower_than_a_tile(dtype):
    a, b = normal((2, 90), dtype), normal((90, 700), dtype)
    results = [multiply(a, b, plan=Plan(kc=90, nc=nc, prefetch_next=0)) for nc in (1, 100, 700)]
    assert len({result.tobytes() for result in results}) == 1
    np.testing.assert_allclose(results[0], a @ b, atol=1e-4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dots_over_rows_that_lie_far_apart(dtype):
    for n, k in itertools.product([2, 3, 5, 6, 7, 8, 11, 17], [9, 70]):
        m = 25_000 // k + n
        a, b = whole((m, k), dtype, 1), whole((k, n), dtype, 2)
        if m * n * a.itemsize < 1 << 19:
            check_between_fences(a, b, Plan(form="dots"))
        assert np.array_equal(multiply(b.T.copy(), a.T, plan=Plan(form="dots")), (a @ b).T)


@pytest.mark.parametrize("gap", [4096, 36_864])
def test_spread_rows_in_bands_are_each_taken_once(gap):
    cache.install([], {"stream_gap": gap})
    for m, n, k in itertools.product([61, 248, 1003], [1, 3, 9], [128, 512]):
        a, b = whole((m, k), "float64", 1), whole((k, n), "float64", 2)
        for rows in a, a[::-1]:
            assert np.array_equal(multiply(rows, b, plan=Plan(form="dots")), rows @ b)


def test_equal_rows_give_equal_results_wherever_a_tile_takes_them_from():
    a, b = np.tile(normal((1, 3000)), (103, 1)), normal((3000, 4))
    for threads in 1, 2:
        result = multiply_with_threads(threads, a, b, plan=Plan(form="dots", thread_work=0))
        assert (result == result[0]).all()


def test_a_few_rows_over_a_big_transposed_b_are_spread_as_the_transpose(isa):
    # NEON's dot tiles span two columns of float64 at most.
    problem, host = (
        Problem(2 if isa == "neon" else 4, 50_000, 768, layout_b="F"),
        {"l1_bytes": 48 << 10},
    )
    plan, schedule = decide(problem, Plan(form="dots"), host=host)
    assert (schedule.transposes, plan.prefetch_next, plan.prefetch_a > 0) == (True, 0, True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("columns", [2, 3, 4])
def test_a_result_of_a_few_columns_is_woven_from_its_transpose(columns, dtype):
    for m in 7, 16, 1003:
        a, b = whole((5, m), dtype, 1).T, whole((5, columns), dtype, 2)
        check_between_fences(a, b, Plan(form="columns"))


@pytest.mark.parametrize("prefetch_next", [0, 8])
def test_reading_cold_operands_at_once_stays_within_them(prefetch_next):
    cache.install([], {"cold_load": 10, "l3_share": 0.02})
    plan = Plan(form="rows", prefetch_next=prefetch_next, prefetch_when="cold")
    for shape, dtype in itertools.product([(3, 41, 146), (70, 5, 33)], ["float64", "int16"]):
        m, n, k = shape
        a, b = whole((2, m, k), dtype, 1), whole((2, k, n), dtype, 2)
        assert explain(a, b, plan=plan).plan.prefetch_when == "cold"
        for left, right in (a, b), (a[0], b[0]), (b.mT, a.mT):
            check_between_fences(left, right, plan)
        for left, right in (a[:, ::-1], b[:, :, ::-1]), (a[:, :, ::2], b[::-1, ::2]):
            assert np.array_equal(multiply(left, right, plan=plan), left @ right)


@pytest.mark.parametrize("stored", ["float64", "complex64", "int8", "int64", "float32"])
def test_long_rows_by_a_vector(stored):
    dtype = np.result_type(stored, np.float64 if stored != "complex64" else np.float32)
    for m in 8, 61, 99:
        a, x = whole((m, 601), seed=1).astype(stored), whole((601, 1), dtype, 2)
        check_between_fences(a, x)
        c = whole((m, 1), dtype, 3)
        assert np.array_equal(gemm(a, x, c.copy(), 2, 3), 2 * (a @ x) + 3 * c)
