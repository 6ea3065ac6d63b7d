"""`gemm` follows its formula, and BLAS's rules for zero coefficients."""

import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from product_support import (
    FLOATS,
    PLANS,
    arrays,
    modes,
    normal,
    operands,
    plans,
    whole,
)

import tuned
from tuned import Plan, gemm

pytestmark = pytest.mark.filterwarnings("error")

ALL_PLANS = (*PLANS, Plan("numpy"))


class Overriding(np.ndarray):
    """Has its own way to compute, as arrays with units do."""

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        plain = [np.asarray(each) if isinstance(each, Overriding) else each for each in inputs]
        return np.asarray(getattr(ufunc, method)(*plain, **keywords)).view(Overriding)


class Boxed:
    """Tells neither its shape nor its dtype."""

    def __init__(self, array):
        self.array = array

    def __array_ufunc__(self, ufunc, method, *inputs):
        return ufunc(*(getattr(each, "array", each) for each in inputs))


def mapped(array):
    return array.view(np.memmap)


def overriding(array):
    return array.view(Overriding)


# Each makes gemm's first arguments and its keywords.
WAYS = {
    "plain": lambda a, b, c: (a, b, c, {}),
    "numpy plan": lambda a, b, c: (a, b, c, {"plan": Plan("numpy")}),
    "mapped c": lambda a, b, c: (a, b, mapped(c), {}),
    "mapped, numpy plan": lambda a, b, c: (*map(mapped, (a, b, c)), {"plan": Plan("numpy")}),
    "masked": lambda a, b, c: (*map(np.ma.masked_array, (a, b, c)), {}),
    "buffer": lambda a, b, c: (memoryview(a), b, c, {}),
    "overriding a": lambda a, b, c: (overriding(a), b, c, {}),
    "overriding c": lambda a, b, c: (a, b, overriding(c), {}),
    "all overriding": lambda a, b, c: (*map(overriding, (a, b, c)), {}),
    "frames": lambda a, b, c: (pd.DataFrame(a), pd.DataFrame(b), c, {}),
}


@pytest.fixture(params=WAYS)
def any_gemm(request):
    def call(a, b, c, *factors):
        a, b, c, keywords = WAYS[request.param](a, b, c.copy())
        assert gemm(a, b, c, *factors, **keywords) is c
        return np.asarray(c)

    return call


def coefficients(dtype):
    extra = {"b": [], "i": [-1, 3], "u": [3], "f": [-1, 0.5], "c": [-1, 0.5, 1j, 2 - 1j]}
    return st.sampled_from([1, 0, *extra[dtype.kind]]).map(dtype.type)


@pytest.mark.usefixtures("isa")
@given(operands(), st.none() | plans, modes, st.data())
def test_the_formula(pair, plan, mode, data):
    product = np.asarray(np.matmul(*pair))
    c = data.draw(arrays(product.shape, product.dtype, writable=True))
    alpha, beta = data.draw(coefficients(product.dtype)), data.draw(coefficients(product.dtype))
    with np.errstate(over="ignore"):
        expected = alpha * product + beta * c
    assert gemm(*pair, c, alpha, beta, plan=plan, mode=mode) is c
    assert_array_equal(c, expected)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", [*FLOATS, "longdouble"])
def test_zero_coefficients_hide_nan(dtype):
    for plan, (m, n, k) in itertools.product(ALL_PLANS, [(13, 17, 5), (1, 9, 40), (70, 50, 90)]):
        a, b, c = whole((m, k), dtype), whole((k, n), dtype), whole((m, n), dtype)
        nan_a, nan_c = np.full_like(a, np.nan), np.full_like(c, np.nan)
        assert_array_equal(gemm(a, b, nan_c.copy(), 2, 0, plan=plan), 2 * (a @ b))
        assert_array_equal(gemm(nan_a, b, c.copy(), 0, 3, plan=plan), 3 * c)
        assert not gemm(nan_a, b, nan_c.copy(), 0, 0, plan=plan).any()
        assert np.isnan(gemm(a, b, nan_c.copy(), 1, 1, plan=plan)).all()


@pytest.mark.usefixtures("isa")
def test_an_empty_sum_only_scales_c():
    c = whole((3, 4))
    for plan in ALL_PLANS:
        result = gemm(np.ones((3, 0)), np.ones((0, 4)), c.copy(), beta=2, plan=plan)
        assert_array_equal(result, 2 * c)


@pytest.mark.usefixtures("isa")
def test_c_need_not_be_symmetric_when_the_product_is():
    a, c = whole((150, 70)), whole((150, 150))
    for plan in ALL_PLANS:
        assert_array_equal(gemm(a, a.T, c.copy(), 2, -1, plan=plan), 2 * a @ a.T - c)


@pytest.mark.parametrize("shape", [(9, 60, 40), (3, 260, 300), (2, 40, 20_000)])
def test_a_stack_of_symmetric_products_is_added_to_c(shape):
    a, c = whole(shape), whole((*shape[:2], shape[1]), seed=2)
    assert_array_equal(gemm(a, a.mT, c.copy(), 2, -1), 2 * a @ a.mT - c)


@pytest.mark.parametrize("size", [5, 200])
def test_c_may_be_an_operand(size):
    a = whole((size, size))
    expected = 2 * a @ a.T + 3 * a
    assert_array_equal(gemm(a, a.T, a, 2, 3), expected)


def test_updating_a_block_from_its_neighbours_copies_nothing():
    matrix = whole((400, 400))
    a, b, c = matrix[32:, :32], matrix[:32, 32:], matrix[32:, 32:]
    expected = c - a @ b
    tracemalloc.start()
    try:
        gemm(a, b, c, alpha=-1, beta=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < c.nbytes / 10
    assert_array_equal(c, expected)


def test_mixed_types_are_computed_in_the_one_that_holds_all_three():
    a, b = np.full((2, 4), 100, "int8"), np.full((4, 2), 100, "int8")
    assert (gemm(a, b, np.ones((2, 2), "int32"), plan=Plan("numpy")) == 40000).all()
    assert (gemm(a, b, np.ones((2, 2), "int32").view(np.memmap), beta=1) == 40001).all()
    assert (gemm(a, b, np.ones((2, 2), "int32"), beta=1) == 40001).all()
    assert (gemm(a, b, np.ones((2, 2)), 0.5, 0.5) == 20000.5).all()
    assert (gemm(a / 1, b.tolist(), np.ones((2, 2), ">f4"), 1, 2) == 40002).all()


@pytest.mark.parametrize("alpha", [-1, -1.0, np.int8(-1), np.float32(-1), np.array(-1), 2**64 - 1])
def test_whole_coefficients_wrap_like_the_sums(alpha):
    ones = np.ones((2, 2), "uint8")
    assert (gemm(ones, ones, 5 * ones, alpha, True) == 3).all()


def test_big_integer_coefficients_are_exact():
    ones = np.ones((1, 1), "int64")
    for alpha in (2**60 + 1, np.int64(2**60 + 1), np.array(2**60 + 1)):
        assert gemm(ones, ones, ones.copy(), alpha).item() == 2**60 + 1


def test_overflow_follows_errstate():
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match=r"overflow .* gemm"):
        gemm(np.ones((3, 3)), np.ones((3, 3)), np.full((3, 3), 1e300), beta=1e300)


def test_float16_is_rounded_once_whatever_the_way(any_gemm):
    a, c = np.full((4, 1000), 10, "float16"), np.full((4, 4), 60000, "float16")
    assert (any_gemm(a, a.T, c, 1e-3) == 100).all()
    assert (any_gemm(a, a.T, c, 1, -1.5) == 10000).all()


def test_integers_wrap_whatever_the_way(any_gemm):
    a, b = np.full((3, 4), 100, "uint8"), np.full((4, 2), 100, "uint8")
    assert (any_gemm(a, b, np.ones((3, 2), "uint8"), -1, 2.0) == (2 - 40000) % 256).all()
    assert (any_gemm(a, b, np.ones((3, 2), "int32")) == 40000).all()
    assert (any_gemm(a, b, np.ones((3, 2), "int32"), -1, 1) == -39999).all()
    assert any_gemm(a > 0, b > 0, np.zeros((3, 2), bool), 1.0, 1).all()
    with pytest.raises(TypeError, match="alpha must be a number that int32 can hold"):
        any_gemm(a, b, np.ones((3, 2), "int32"), 0.5)


def test_zero_coefficients_hide_nan_whatever_the_way(any_gemm):
    a, nan = whole((3, 3)), np.full((3, 3), np.nan)
    assert_array_equal(any_gemm(a, a, nan, 2, 0), 2 * a @ a)
    assert_array_equal(any_gemm(nan, a, a, 0, 3), 3 * a)
    assert not any_gemm(nan, a, nan, 0, 0).any()


def test_every_mix_of_integers_is_exact_or_refused(any_gemm):
    types = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 4, 8)]
    for first, second, third in itertools.product(types, repeat=3):
        a, b, c = (np.full((1, 1), np.iinfo(t).max // 8 + 2, t) for t in (first, second, third))
        for alpha, beta in (1, 0), (-3, 5):
            if not np.can_cast(np.promote_types(first, second), third, "same_kind"):
                with pytest.raises(TypeError, match="cannot hold"):
                    any_gemm(a, b, c, alpha, beta)
                continue
            exact = alpha * a.item() * b.item() + beta * c.item()
            assert (any_gemm(a, b, c, alpha, beta).item() - exact) % 256**third.itemsize == 0


@pytest.mark.parametrize("mode", ["accurate", "fast", "reproducible"])
@pytest.mark.parametrize("way", ["numpy plan", "mapped c", "masked", "buffer"])
def test_the_bits_are_those_for_plain_arrays(way, mode):
    a, b, c = normal((40, 900)), normal((900, 30)), normal((40, 30))
    *arguments, keywords = WAYS[way](a, b, c.copy())
    with tuned.record() as calls:
        result = gemm(*arguments, 0.3, 0.7, mode=mode, **keywords)
    assert [call.reason for call in calls] == [""]
    plan = Plan() if keywords else None
    assert np.asarray(result).tobytes() == gemm(a, b, c, 0.3, 0.7, mode=mode, plan=plan).tobytes()


def test_wider_types_keep_their_precision():
    third, one = np.longdouble(1) / 3, np.ones((1, 1), np.longdouble)
    assert gemm(one, one, one.copy(), third, 2 + 0j) == third + 2
    assert gemm(one, one, 1j * one, 1j * third) == 1j * third
    assert gemm([[2**62]], [[4]], np.ones((1, 1), object), 2**70, 1).item() == 2**134 + 1
    assert gemm([2**62], [1], np.array(2**62, object), 1, 1).item() == 2**63


def test_objects_and_subclasses(tmp_path):
    third = np.full((2, 2), Fraction(1, 3))
    assert (gemm(third, third, third.copy(), 3, Fraction(1, 2)) == Fraction(5, 6)).all()

    a, c = whole((3, 3)), np.memmap(tmp_path / "c", float, "w+", shape=(3, 3))
    c[...] = 1
    assert gemm(a, a, c, 2, 1) is c
    assert_array_equal(c, 2 * a @ a + 1)

    masked = np.ma.masked_array(np.ones((3, 3)), np.eye(3))
    assert gemm(a, a, masked, 2, 1).tolist() == np.ma.array(2 * a @ a + 1, mask=np.eye(3)).tolist()


SQUARE = np.ones((2, 2))
WHOLE = np.ones((2, 2), int)
LONG, OBJECTS = SQUARE.astype(np.longdouble), SQUARE.astype(object)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((SQUARE, np.ones((3, 2)), SQUARE), ValueError, r"\(2, 2\) times b of shape \(3, 2\)"),
        ((SQUARE, SQUARE, np.ones((2, 3))), ValueError, r"c of shape \(2, 3\)"),
        ((SQUARE.astype(object), np.ones((2, 1)), SQUARE.astype(object)), ValueError, "shape"),
        ((SQUARE, 2.0, SQUARE), ValueError, r"b of shape \(\)"),
        ((SQUARE.astype(object).tolist(), [[Fraction(1)]] * 2, OBJECTS), ValueError, "shape"),
        ((Boxed(SQUARE[:1]), SQUARE, SQUARE), ValueError, r"product of shape \(1, 2\)"),
        ((Boxed(SQUARE), WHOLE, WHOLE), TypeError, "cannot hold a result of dtype float64"),
        ((LONG, LONG, WHOLE, 0), TypeError, "int64 cannot hold"),
        ((LONG, LONG, LONG, 1j), TypeError, "alpha must be"),
        ((LONG, LONG, LONG, None), TypeError, "alpha must be"),
        ((LONG, LONG, LONG, 1, "2"), TypeError, "beta must be"),
        ((LONG, LONG, LONG, np.ones(2)), TypeError, "alpha must be"),
        ((LONG, LONG, np.broadcast_to(LONG, (2, 2))), ValueError, "c is read-only"),
        ((OBJECTS, OBJECTS, OBJECTS, None), TypeError, "alpha must be"),
        ((OBJECTS, OBJECTS, OBJECTS, "2"), TypeError, "alpha must be"),
        ((OBJECTS, OBJECTS, OBJECTS, 1, [1, 2]), TypeError, "beta must be"),
        ((WHOLE, WHOLE, WHOLE.view(Overriding), 1.5), TypeError, "alpha must be"),
        ((WHOLE, WHOLE, WHOLE, Fraction(2**61 + 1, 2)), TypeError, "alpha must be"),
        ((WHOLE, WHOLE, WHOLE, "2"), TypeError, "alpha must be"),
        ((WHOLE, WHOLE, WHOLE, np.inf), TypeError, "alpha must be"),
        ((WHOLE > 0, WHOLE > 0, WHOLE > 0, 2**64), TypeError, "alpha must be"),
        ((SQUARE, SQUARE, WHOLE), TypeError, "int64 cannot hold a result of dtype float64"),
        ((WHOLE, WHOLE, WHOLE, 0.5), TypeError, "alpha must be a number that int64 can hold"),
        ((WHOLE, WHOLE, WHOLE, np.complex128(1j)), TypeError, "alpha must be"),
        ((SQUARE, SQUARE, SQUARE, 1, 1j), TypeError, "beta must be"),
        ((SQUARE, SQUARE, SQUARE, "2"), TypeError, "alpha must be"),
        ((SQUARE, SQUARE, SQUARE, None), TypeError, "alpha must be"),
        ((SQUARE, SQUARE, SQUARE, np.ones(2)), TypeError, "alpha must be"),
        ((WHOLE > 0, WHOLE > 0, WHOLE > 0, 2), TypeError, "alpha must be"),
        ((SQUARE, SQUARE, SQUARE.tolist()), TypeError, "c must be a NumPy array, not list"),
        ((SQUARE, SQUARE, None), TypeError, "c must be a NumPy array"),
        ((SQUARE, SQUARE, np.broadcast_to(SQUARE, (2, 2))), ValueError, "c is read-only"),
        ((SQUARE, SQUARE, SQUARE, 1, 0, "fast"), TypeError, "at most alpha and beta"),
    ],
)
def test_a_bad_call_says_why_and_leaves_c_alone(arguments, error, message):
    before = np.copy(arguments[2])
    with pytest.raises(error, match=message):
        gemm(*arguments)
    assert_array_equal(arguments[2], before)


def test_arguments_by_name():
    assert (gemm(c=np.ones((2, 2)), b=SQUARE, a=SQUARE, beta=3, alpha=2) == 7).all()
    with pytest.raises(TypeError, match="unexpected keyword argument 'out'"):
        gemm(SQUARE, SQUARE, out=SQUARE)
    with pytest.raises(TypeError, match="takes a, b and c"):
        gemm(SQUARE, SQUARE)
