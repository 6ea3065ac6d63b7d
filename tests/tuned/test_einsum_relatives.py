"""tensordot, inner, vdot, vecdot, matvec and vecmat give NumPy's answers in the engine."""

import functools

import numpy as np
import pytest
from contraction_support import (
    castings,
    caught,
    operands_of,
    orders,
    reasons,
    sizes,
    small_arrays,
    sometimes,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from product_support import assert_same_outcome, dtypes, normal, whole

import tuned

UFUNCS = [name for name in ("vecdot", "matvec", "vecmat") if hasattr(np, name)]
NAMES = ["tensordot", "inner", "vdot", *UFUNCS]
shapes = st.lists(sizes, max_size=3)


def assert_like_numpy(name, *arguments, **keywords):
    call = functools.partial(getattr(np, name), *arguments, **keywords)
    assert_same_outcome(lambda: caught(call), call)


def call_of(name, a, b):
    """Arguments that fit for two square matrices."""
    return (a, b, 1) if name == "tensordot" else (a, b)


@settings(max_examples=150)
@given(st.data())
def test_tensordot(data):
    summed = data.draw(shapes)
    sides, axes = [], []
    for _ in range(2):
        shape = summed + data.draw(shapes)[:2]
        order = data.draw(st.permutations(range(len(shape))))
        sides.append([shape[axis] for axis in order])
        offset = data.draw(st.sampled_from([0, len(shape)]))
        axes.append([order.index(axis) - offset for axis in range(len(summed))])
    a, b = data.draw(operands_of(sides))
    if sometimes(data.draw, 4):
        axis = st.integers(-3, 3)
        axes = data.draw(axis | st.lists(axis | st.lists(axis, max_size=2), max_size=3))
    assert_like_numpy("tensordot", a, b, axes)
    assert_same_outcome(
        lambda: tuned.tensordot(a, b=b, axes=axes), lambda: np.tensordot(a, b, axes)
    )


@given(shapes, shapes, sizes, st.data())
def test_inner(a_shape, b_shape, length, data):
    ends = [[length]] * 2 if not sometimes(data.draw, 5) else [[], []]
    assert_like_numpy("inner", *data.draw(operands_of([a_shape + ends[0], b_shape + ends[1]])))


@given(shapes, st.data())
def test_vdot(shape, data):
    other = data.draw(st.just(shape) | st.permutations(shape) | shapes)
    assert_like_numpy("vdot", *data.draw(operands_of([shape, other])))


@settings(max_examples=300)
@given(st.sampled_from(UFUNCS), shapes, sizes, sizes, st.data())
def test_ufuncs(name, stack, side, length, data):
    cores = {
        "vecdot": ([length], [length]),
        "matvec": ([side, length], [length]),
        "vecmat": ([length], [length, side]),
    }[name]
    sides = [
        [1 if sometimes(data.draw, 8) else x for x in stack[data.draw(st.integers(0, 1)) :] + core]
        for core in cores
    ]
    a, b = data.draw(operands_of(sides))
    keywords = {}
    if sometimes(data.draw, 2):
        a[...], b[...] = a != 0, b != 0
        choices = {"order": orders, "dtype": dtypes, "casting": castings, "keepdims": st.booleans()}
        for keyword in data.draw(st.lists(st.sampled_from(sorted(choices)), max_size=2)):
            keywords[keyword] = data.draw(choices[keyword])
    if sometimes(data.draw, 3):  # the core axes go to the front
        counts = [len(core) for core in cores]
        a, b = (np.moveaxis(x, range(-n, 0), range(n)) for x, n in zip((a, b), counts, strict=True))
        axes = [tuple(range(count)) for count in counts]
        ends = st.sampled_from([[], [()], [0], [(-1,)]])
        keywords |= data.draw(st.just({"axis": 0}) | ends.map(lambda end: {"axes": axes + end}))
    assert_like_numpy(name, a, b, **keywords)
    if not keywords and a.shape[-1] == b.shape[-len(cores[1])]:
        plain = getattr(np, name)(a, b)
        out = data.draw(small_arrays(plain.shape, plain.dtype, writable=True))
        assert caught(getattr(np, name), a, b, out=out) is out
        np.testing.assert_array_equal(out, plain)


@pytest.mark.parametrize("name", NAMES)
def test_references_taken_earlier_are_caught(name):
    a = normal((5, 5), "complex128")
    assert reasons(getattr(np, name), *call_of(name, a, a)) == {name: ""}


@pytest.mark.parametrize("name", ["inner", "vdot", "vecdot"])
@pytest.mark.parametrize("length", [2, 50, 3000, 40_000])
def test_a_recording_changes_no_bits_of_a_sum(name, length):
    a, b = normal((2, length))
    with tuned.record():
        recorded = getattr(np, name)(a, b)
    assert caught(getattr(np, name), a, b) == recorded == pytest.approx(a @ b)
    assert_like_numpy(name, a * 1e200, np.sign(a) * 1e200)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(50,), (6, 6), (30, 40, 5), (128, 256)])
def test_a_recording_changes_no_bits_of_vdot(dtype, shape):
    a, b = normal((2, *shape), dtype)
    with tuned.record():
        recorded = np.vdot(a, b)
    assert caught(np.vdot, a, b) == caught(np.vdot, a, b.ravel()) == recorded
    assert recorded == pytest.approx(np.vdot(a.astype(complex), b), rel=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(5, 4, 7, 3), (90, 30, 41, 70), (1, 300, 200, 2)])
def test_reproducible_tensordot_has_the_bits_of_the_flat_product(dtype, shape):
    a, b = normal(shape[:3], dtype), normal(shape[1:], dtype)
    flat = tuned.multiply(a.reshape(len(a), -1), b.reshape(-1, shape[3]), mode="reproducible")
    for layout in (np.ascontiguousarray, np.asfortranarray):
        np.testing.assert_array_equal(tuned.tensordot(layout(a), b, mode="reproducible"), flat)
    turned = tuned.tensordot(a.swapaxes(1, 2), b, ([2, 1], [0, 1]), mode="reproducible")
    np.testing.assert_array_equal(turned, flat)


def test_the_forms_in_linalg_are_caught():
    a = normal((5, 5))
    assert reasons(np.linalg.vecdot, a, a) == {"vecdot": ""}
    assert reasons(np.linalg.tensordot, a, a, axes=1) == {"tensordot": ""}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [1e200, np.inf])
def test_flags_are_reported_as_numpy_does(name, value):
    a = np.array([[value, 0], [0, value]])
    assert_like_numpy(name, *call_of(name, a, a[::-1].copy() if value == np.inf else a))
    with np.errstate(all="raise"):
        assert_like_numpy(name, *call_of(name, a, a[::-1].copy() if value == np.inf else a))


class Plain(np.ndarray):
    pass


class Own(np.ndarray):
    def __array_function__(self, function, types, arguments, keywords):
        return function

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return ufunc


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", NAMES)
def test_other_classes(name):
    a = whole((4, 4))
    others = [a.view(Plain), a.view(np.memmap), np.matrix(a), np.ma.array(a), a.tolist(), 2, []]
    for other in [*others, a.astype(object), a[0].view(Plain), a[:0]]:
        for pair in [(a, other), (other, a), (other, other), (other, a[0])]:
            assert_like_numpy(name, *call_of(name, *pair))
    assert caught(getattr(np, name), a, a.view(Own)) is getattr(np, name)


@pytest.mark.parametrize("name", UFUNCS)
def test_out_may_overlap(name):
    a = whole((40, 40))
    expected = getattr(np, name)(a, a)
    out = a[0] if name == "vecdot" else a
    np.testing.assert_array_equal(caught(getattr(np, name), a, a, out), expected)


@pytest.mark.parametrize("shape", [(7, 5), (300, 70), (70, 300)])
def test_an_array_with_itself_is_exactly_symmetric(shape):
    a = normal(shape)
    for result in (tuned.tensordot(a, a, (0, 0)), caught(np.inner, a, a)):
        np.testing.assert_array_equal(result, result.T)
