"""Rounding errors stay near NumPy's, and depend on nothing but the call."""

import itertools

import numpy as np
import pytest
from product_support import FLOATS, OWN, at_offset, normal

from _tuned_engine import multiply_with_threads
from tuned import multiply

pytestmark = pytest.mark.usefixtures("isa")

WIDER = {"e": float, "f": float, "F": complex, "d": np.longdouble, "D": np.clongdouble}


def assert_error_near_numpys(a, b):
    wider = WIDER[a.dtype.char]
    if np.finfo(wider).eps == np.finfo(a.dtype).eps:
        pytest.skip("this platform has no wider type")
    exact = a.astype(wider) @ b.astype(wider)
    # On a few entries NumPy may be lucky, and come nearer than half an ulp.
    rounding = np.linalg.norm(exact) * np.finfo(a.dtype).eps / 2
    allowed = 4 * max(np.linalg.norm(a @ b - exact), rounding)
    for mode in ("accurate", "reproducible"):
        assert np.linalg.norm(multiply(a, b, mode=mode, plan=OWN) - exact) <= allowed, mode


@pytest.mark.parametrize("dtype", FLOATS)
def test_error_is_within_four_times_numpys(dtype):
    shapes = [(40, 50, 600), (1, 60, 4000), (60, 1, 4000), (6, 6, 8000), (300, 4, 200), (9, 9, 9)]
    for (m, n, k), orders in itertools.product(shapes, ["CC", "CF", "FC"]):
        a, b = normal((m, k), dtype).copy(orders[0]), normal((k, n), dtype, 1).copy(orders[1])
        assert_error_near_numpys(a, b)
        assert_error_near_numpys(abs(a).astype(dtype), abs(b).astype(dtype))


@pytest.fixture(scope="module")
def long_rows():
    return np.random.default_rng(0).random((2, 4, 2_000_000), "float32")


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 4), (4, 4)])
@pytest.mark.parametrize("order", "CF")
def test_float32_sums_of_millions_of_terms(long_rows, m, n, order):
    a, b = long_rows[0, :m].copy(order), long_rows[1, :n].copy(order).T
    assert_error_near_numpys(a, b)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("threads", [1, 3])
def test_the_bits_are_the_same_wherever_the_arrays_lie(dtype, threads):
    shapes = [(1, 1, 5003), (1, 99, 701), (99, 1, 701), (7, 5, 9), (8, 8, 20011), (130, 150, 170)]
    for (m, n, k), orders in itertools.product(shapes, ["CC", "CF", "FC"]):
        a, b = normal((m, k), dtype).copy(orders[0]), normal((k, n), dtype, 1).copy(orders[1])
        first = multiply_with_threads(threads, a, b, plan=OWN)
        for offsets in [(0, 0, 0), (8, 16, 24), (56, 0, 40), (1, 2, 3)]:
            moved = map(at_offset, (a, b, np.zeros_like(first)), offsets)
            assert multiply_with_threads(threads, *moved, plan=OWN).tobytes() == first.tobytes()
