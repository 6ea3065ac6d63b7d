"""Inputs that have broken other matrix libraries, on every instruction set that the host runs."""

import itertools
import mmap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from product_support import (
    FLOATS,
    OWN,
    PLANS,
    Fenced,
    assert_same,
    at_offset,
    normal,
    whole,
)

from _tuned_engine import multiply_with_threads
from tuned import gemm, multiply
from tuned.problem import DTYPES, MODES

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.filterwarnings("error")]


def test_stacks_in_fortran_order():
    a, b = whole((4, 2, 3)), whole((4, 3, 5))
    for plan in PLANS:
        assert_same(multiply(a, b, order="F", plan=plan), np.matmul(a, b, order="F"))


def test_backward_steps_leave_skipped_elements_alone():
    for plan, (m, n, k) in itertools.product(PLANS, [(2, 5, 3), (37, 41, 43)]):
        a, b = whole((2 * m, 2 * k))[::-2, ::-2], whole((2 * k, 2 * n))[::-2, ::-2]
        around, expected = np.full((2, 2 * m, 2 * n), 77.0)
        expected[::-2, ::-2] = a.copy() @ b.copy()
        multiply(a, b, out=around[::-2, ::-2], plan=plan)
        assert_array_equal(around, expected)


def test_broadcast_swapped_and_unaligned_operands():
    a, b = whole((2, 4)), np.broadcast_to(3.0, (4, 1))
    for plan in PLANS:
        for first in (a, a.astype(a.dtype.newbyteorder()), at_offset(a, 3)):
            assert_same(multiply(first, b, plan=plan), a @ b.copy())


@pytest.mark.parametrize("target", ["a", "b", "a.T", "a shifted"])
def test_out_may_overlap_an_operand(target):
    around, b = whole((601, 601)), whole((600, 600))
    a = around[:600, :600]
    out = {"a": a, "b": b, "a.T": a.T, "a shifted": around[1:, 1:]}[target]
    expected = a @ b
    assert multiply(a, b, out=out, plan=OWN) is out
    assert_array_equal(out, expected)


def test_out_may_overlap_itself():
    out = as_strided(np.zeros(300), (300, 300), (0, 8))
    multiply(np.ones((300, 700)), np.ones((700, 300)), out=out)
    assert (out == 700).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_empty_sum_is_zero(dtype):
    a, b = np.ones((3, 0), dtype), np.ones((0, 4), dtype)
    for plan in PLANS:
        assert not multiply(a, b, out=np.ones((3, 4), dtype), plan=plan).any()


SHAPES = [(1, 1, 9), (2, 2, 2), (5, 3, 7), (1, 40, 70), (40, 1, 70), (70, 90, 50)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_invalid_and_overflow_follow_errstate(dtype):
    largest = np.finfo(dtype).max
    for plan, mode, (m, n, k) in itertools.product(PLANS, MODES, SHAPES):
        zeros, infinities = np.zeros((m, k), dtype), np.full((k, n), np.inf, dtype)
        with pytest.warns(RuntimeWarning, match="invalid value encountered in matmul"):
            assert np.isnan(multiply(zeros, infinities, plan=plan, mode=mode)).all()
        huge, twos = np.full((m, k), largest, dtype), np.full((k, n), 2, dtype)
        with np.errstate(all="ignore"):
            assert np.isposinf(multiply(huge, twos, plan=plan, mode=mode).real).all()
        with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
            multiply(huge, twos, plan=plan, mode=mode)


def test_underflow_follows_errstate():
    tiny, seen = np.full((9, 9), 1e-200), []
    assert not multiply(tiny, tiny).any()
    with np.errstate(under="call", call=lambda kind, _: seen.append(kind)):
        multiply(tiny, tiny)
    assert seen == ["underflow"]


def test_flags_from_earlier_arithmetic_are_not_reported():
    ones, huge = np.ones((3, 3)), 1e308
    with np.errstate(all="raise"):
        assert huge * 10 == np.inf
        assert multiply(ones, ones)[0, 0] == 3


def test_flags_raised_on_any_thread_are_reported():
    b = np.full((300, 400), 1e200)
    for row in range(0, 400, 57):
        a = np.ones((400, 300))
        a[row, 0] = 1e200
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            multiply_with_threads(4, a, b, plan=OWN)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_padded_lanes_raise_no_flags(dtype):
    layouts = itertools.product("CF", repeat=2)
    for plan, (m, n, k), orders in itertools.product(PLANS, [*SHAPES, (33, 17, 259)], layouts):
        for infinite in (0, 1):
            a, b = pair = np.ones((m, k), dtype, orders[0]), np.ones((k, n), dtype, orders[1])
            pair[infinite][-1, -1] = np.inf
            expected = (a[:, :, None] * b).sum(axis=1)
            assert_array_equal(multiply(a, b, plan=plan), expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_reaches_its_row_and_column_only(dtype):
    for plan, mode, (m, n, k) in itertools.product(PLANS, MODES, SHAPES):
        a, b = np.zeros((m, k), dtype), np.zeros((k, n), dtype)
        a[m // 2, 0] = b[-1, n // 2] = np.nan
        expected = np.zeros((m, n), bool)
        expected[m // 2] = expected[:, n // 2] = True
        assert_array_equal(np.isnan(multiply(a, b, plan=plan, mode=mode)), expected)


@pytest.mark.unsanitized
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_offsets_past_two_to_the_31_elements(dtype):
    size = np.dtype(dtype).itemsize
    step = (2**31 // 19 + 64) * size
    # Only the pages that are touched take memory.
    pages = mmap.mmap(-1, 21 * step, flags=mmap.MAP_SHARED)
    a, b, out = (np.ndarray((20, 20), dtype, pages, i * 20 * size, (step, size)) for i in range(3))
    a[...], b[...] = whole((2, 20, 20), dtype)
    for plan, (x, y, z) in itertools.product(PLANS, [(a, b, out), (a.T, b.T, out.T)]):
        out[...] = 0
        assert_array_equal(multiply(x, y, z, plan=plan), x.copy() @ y.copy())
    stack = a.reshape(20, 4, 5)
    assert_array_equal(multiply(stack, stack.mT), stack.copy() @ stack.mT.copy())


@pytest.mark.parametrize("dtype", [name for name in DTYPES if "int" in name])
def test_integers_are_exact_and_wrap(dtype):
    info = np.iinfo(dtype)
    edges = [2**bits + off for bits in (7, 8, 11, 15, 16, 22, 24, 26, 31, 53) for off in (-1, 0, 1)]
    for value in [info.min, info.max, *edges, *(-edge for edge in edges)]:
        if info.min <= value <= info.max:
            a, b = np.full((65, 130), value, dtype), np.full((130, 67), value, dtype)
            b[::3] = 1
            assert (multiply(a, b) == a[0] @ b[:, 0]).all(), value


def test_bool_is_an_or_of_ands_stored_as_one():
    for plan, (m, n), k in itertools.product(PLANS, [(1, 1), (3, 2), (40, 70)], [256, 512]):
        result = multiply(np.ones((m, k), bool), np.ones((k, n), bool), plan=plan)
        assert (result.view(np.uint8) == 1).all()
    a, b = np.full((40, 70), 2, np.uint8).view(bool), np.full((70, 40), 128, np.uint8).view(bool)
    assert (multiply(a, b).view(np.uint8) == 1).all()


def test_float16_is_summed_in_float32_over_all_of_k():
    for plan, (m, n) in itertools.product(PLANS, [(1, 1), (9, 17)]):
        a, b = np.ones((m, 20001), "float16"), np.ones((20001, n), "float16")
        b[:10000], b[10000:-1] = 9, -9  # on the way, the sum is too big for float16
        assert (multiply(a, b, plan=plan) == 1).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_product_with_its_own_transpose_is_exactly_symmetric(dtype):
    shapes = [(3, 5), (31, 9), (13, 1000), (131, 150), (3, 17, 40)]
    for plan, mode, shape in itertools.product(PLANS, MODES, shapes):
        values = normal(shape, dtype)
        for a in (values, at_offset(values, 1)):
            for result in (
                multiply(a, a.mT, plan=plan, mode=mode),
                *([multiply(a.mT, a, plan=plan, mode=mode)] if shape[-1] < 200 else []),
            ):
                assert (result == result.mT).all(), (plan, mode, shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_no_access_outside_the_operands(dtype):
    fences = Fenced(), Fenced(), Fenced()
    random = np.random.default_rng(0)
    values = whole((2, 33, 33), dtype)
    for size, side in itertools.product(range(1, 34), range(4)):
        m, n, k = (size if side in (own, 3) else random.integers(1, 34) for own in range(3))
        a, b = values[0, :m, :k], values[1, :k, :n]
        expected = a @ b
        for plan in PLANS:
            place = Fenced.at_end if random.random() < 0.8 else Fenced.at_start
            x, y, out = (
                place(fence, array.copy("CF"[random.integers(2)]))
                for fence, array in zip(fences, (a, b, np.zeros_like(expected)), strict=True)
            )
            assert (gemm(x, y, out, 1, 1, plan=plan) == expected).all()
            assert (multiply(x, y, out, plan=plan) == expected).all()
