"""Subclasses, overrides and other libraries' objects behave as they do in NumPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from product_support import assert_same, assert_same_outcome, normal, whole

import tuned
from tuned import multiply

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")


class Tagged(np.ndarray):
    def __array_finalize__(self, parent):
        self.tag = getattr(parent, "tag", None)


class Humble(np.ndarray):
    __array_priority__ = -1


class ArrayLike:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


class Override:
    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return ufunc, method, len(inputs), sorted(keywords)

    def __array_function__(self, function, types, arguments, keywords):
        return function


def tagged(array):
    view = array.view(Tagged)
    view.tag = "kept"
    return view


CLASSES = {
    "plain": np.asarray,
    "matrix": np.asmatrix,
    "memmap": lambda array: array.view(np.memmap),
    "masked": lambda array: np.ma.masked_equal(array, 1),
    "tagged": tagged,
    "humble": lambda array: array.view(Humble),
    "array-like": ArrayLike,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("mode", ["accurate", "reproducible"])
@pytest.mark.parametrize("first", CLASSES)
def test_results_have_numpys_class(first, mode):
    for second in CLASSES.values():
        for shape in [(3, 3), (3,)]:
            a, b = CLASSES[first](whole(shape)), second(whole(shape, seed=1))
            for keywords in [{}, {"subok": False}]:
                assert_same_outcome(
                    lambda: multiply(a, b, mode=mode, **keywords),  # noqa: B023
                    lambda: np.matmul(a, b, **keywords),  # noqa: B023
                )
            caught_dot = tuned.enabled(mode=mode)(np.dot)
            assert_same_outcome(lambda: caught_dot(a, b), lambda: np.dot(a, b))  # noqa: B023


@pytest.mark.parametrize("mode", ["accurate", "reproducible"])
def test_subclasses_keep_their_attributes_and_identity(mode):
    a, out = whole((3, 3)), tagged(np.zeros((3, 3)))
    assert multiply(a, tagged(a), mode=mode).tag == "kept"
    assert multiply(a, a, out, mode=mode) is out
    np.testing.assert_array_equal(out, a @ a)
    with tuned.enabled(mode=mode):
        assert np.dot(tagged(a), a).tag == "kept"
        assert np.dot(a, a, out) is out


def test_a_wrap_with_fewer_parameters():
    class Brief(np.ndarray):
        def __array_wrap__(self, array):
            return array.tolist()

    assert multiply(np.ones((1, 2)).view(Brief), np.ones(2), mode="reproducible") == [2]


@pytest.mark.parametrize("mode", ["accurate", "reproducible"])
def test_overrides_see_numpys_own_call(mode):
    a = whole((2, 2))
    assert multiply(a, Override(), mode=mode) == (np.matmul, "__call__", 2, [])
    assert multiply(a, a, out=Override(), mode=mode) == (np.matmul, "__call__", 2, ["out"])
    with tuned.enabled(mode=mode):
        assert a @ Override() == (np.matmul, "__call__", 2, [])
        assert np.dot(a, Override()) is np.dot


@pytest.mark.parametrize("mode", ["accurate", "reproducible"])
def test_pandas_and_sparse_objects(mode):
    a = whole((3, 3))
    frame, sparse = pd.DataFrame(a, index=list("xyz")), scipy.sparse.csr_array(a)
    pd.testing.assert_frame_equal(multiply(frame, a, mode=mode), np.matmul(frame, a))
    assert_same_outcome(lambda: multiply(a, sparse, mode=mode), lambda: np.matmul(a, sparse))


@pytest.mark.parametrize(
    "call",
    [
        lambda f, a, b: f(a.tolist(), b),
        lambda f, a, b: f(a.view(np.memmap), b),
        lambda f, a, b: f(np.asmatrix(a), b),
        lambda f, a, b: f(memoryview(a), ArrayLike(b)),
        lambda f, a, b: f(a.astype(">f8"), b.astype("float32")),
        lambda f, a, b: f(a.astype("float32"), b.astype("float32"), dtype=float),
        lambda f, a, b: f(a, b, signature="dd->d", casting="no", order="F", subok=False),
        lambda f, a, b: f(a.T, b, axes=[(1, 0), (0, 1), (0, 1)]),
        lambda f, a, b: f(a, b, out=np.zeros((40, 30), object)),
        lambda f, a, b: f(a, b, out=tagged(np.zeros((40, 30)))),
        lambda f, a, b: f(a, b, out=np.zeros((2, 40, 30)))[1],
        lambda f, a, b: f(a[None], b, out=np.zeros((1, 40, 30)))[0],
    ],
)
def test_reproducible_products_never_reach_numpys_blas(call):
    a, b = (normal(shape, "float32").astype(float) for shape in [(40, 900), (900, 30)])

    def reproducibly(*arguments, **keywords):
        return multiply(*arguments, mode="reproducible", **keywords)

    with tuned.record() as calls:
        result = call(reproducibly, a, b)
    assert [call.reason for call in calls] == [""]
    assert_same(np.array(result, float, order="C"), reproducibly(a, b))
