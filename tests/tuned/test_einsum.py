"""`einsum` gives NumPy's answers."""

import functools
import pickle
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from contraction_support import (
    castings,
    caught,
    einsum_arguments,
    optimizes,
    orders,
    reasons,
    small_arrays,
    sometimes,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from product_support import assert_same, assert_same_outcome, dtypes, modes, normal, whole

import tuned
from tuned import contraction_order, indices, result_layout

TAKEN = {"einsum": ""}
WAYS = [tuned.einsum, functools.partial(caught, np.einsum)]
ways = st.sampled_from(WAYS)


def operands_in(arguments):
    return [argument for argument in arguments if isinstance(argument, np.ndarray)]


def assert_like_numpy(*arguments, einsum=tuned.einsum, **keywords):
    assert_same_outcome(
        lambda: einsum(*arguments, **keywords), lambda: np.einsum(*arguments, **keywords)
    )


@settings(max_examples=300)
@given(einsum_arguments(), ways)
def test_any_subscripts_strides_and_dtypes(arguments, einsum):
    assert_like_numpy(*arguments, einsum=einsum)


@settings(max_examples=200)
@given(einsum_arguments(), ways, st.data())
def test_any_optimize(arguments, einsum, data):
    optimize = data.draw(optimizes(len(operands_in(arguments))))
    order = data.draw(st.just("K") | orders)
    assert_like_numpy(*arguments, einsum=einsum, optimize=optimize, order=order)


@settings(max_examples=200)
@given(einsum_arguments(), ways, st.data())
def test_any_keywords(arguments, einsum, data):
    for operand in operands_in(arguments):  # a negative or wide number has no exact cast
        operand[...] = operand != 0
    choices = {"dtype": dtypes, "casting": castings, "order": orders, "optimize": st.booleans()}
    keywords = data.draw(st.fixed_dictionaries({}, optional=choices))
    if sometimes(data.draw, 2):
        return assert_like_numpy(*arguments, einsum=einsum, **keywords)
    plain = np.einsum(*arguments)
    dtype = data.draw(st.just(plain.dtype.char) | dtypes)
    out = data.draw(small_arrays(plain.shape, dtype, writable=True))

    def into_out(function):
        out[...] = 1
        assert function(*arguments, out=out, **keywords) is out
        return out.copy()

    assert_same_outcome(lambda: into_out(einsum), lambda: into_out(np.einsum))


@given(einsum_arguments(counts=(2, 3, 4)), modes)
def test_the_engine_takes_them_in_every_mode(arguments, mode):
    assert reasons(tuned.einsum, *arguments, mode=mode) == TAKEN
    assert_same(tuned.einsum(*arguments, mode=mode), np.einsum(*arguments))


@settings(max_examples=200)
@given(st.text("ij.,-> 1é", max_size=9) | st.sampled_from(["...,...", "i...,..."]), st.data())
def test_any_text_as_subscripts(text, data):
    shapes = st.lists(st.sampled_from([2, 2, 1, 3, 0]), max_size=2)
    operands = [whole(tuple(data.draw(shapes))) for _ in range(text.count(",") + 1)]
    assert_like_numpy(text, *operands, optimize=data.draw(st.booleans()))


A, B = whole((3, 4)), whole((4, 3))


@pytest.mark.parametrize("einsum", WAYS)
@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ((), {}),
        (("ij",), {}),
        (("ij,jk", A), {}),
        (("ij,jk", A, A), {}),
        (("ij,jk->iki", A, B), {}),
        (("ij,jk->l", A, B), {}),
        (("ii,i", A[:1], B[:, 0]), {}),
        (("...j,jk->k", A, B), {}),
        (("...j,jk->k", A, B), {"optimize": True}),
        ((b"ij,jk", A, B), {}),
        ((np.str_(" i j , jk -> k i "), A, B), {}),
        (("ij,jk", A.tolist(), tuple(B)), {}),
        (("ij,jk", [[1, 2], [3]], B), {}),
        (("ij,,", A.astype("float32"), 2.0, np.int8(3)), {}),
        (("ij,jk", A.astype(object), B), {}),
        (("ij,jk", A.astype(np.longdouble), B), {}),
        (("ij,jk", A.astype(str), B), {}),
        ((A, [0, 1], B, [1.0, 2]), {}),
        ((A, [0, 1], B, [True, 2]), {}),
        ((A, [0, 1], B, [1, 52]), {}),
        ((A, [0, 1], B, [1, -1]), {}),
        ((A, [0, 1], B, 1), {}),
        ((A, range(2), B, np.array([1, 2]), (np.int8(2),)), {}),
        ((A, [30, 1], B, [1, 2]), {"optimize": True}),
        ((A, [30, 1], B, [1, 2]), {"optimize": True, "order": "C"}),
        (("ij,jk", A, B), {"out": np.empty((3, 2))}),
        (("ij,jk", A, B), {"out": [0]}),
        (("ij,jk", A, B), {"out": np.broadcast_to(0.0, (3, 3))}),
        (("ij,jk", A[:1], B), {"out": np.empty((3, 3))}),
        (("ij,jk", A, B), {"out": None, "dtype": None, "order": None}),
        (("ij,jk", A, B), {"dtype": ">f8"}),
        (("ij,jk", A, B), {"dtype": "nonsense"}),
        (("ij,jk", A, B), {"order": "X"}),
        (("ij,jk", A, B), {"casting": "X"}),
        (("ij,jk", A, B), {"subok": True}),
        (("ij,jk", A, B), {"optimize": 1}),
        (("ij,jk", A, B), {"optimize": "quickest"}),
        (("ij,jk,kl", A, B, A), {"optimize": "quickest"}),
        (("ij,jk,kl", A, B, A), {"optimize": ()}),
        (("ij,jk,kl", A, B, A), {"optimize": ("greedy", float("inf"))}),
        (("ij,jk,kl", A, B, A), {"optimize": ["einsum_path"]}),
        (("ij,jk,kl", A, B, A), {"optimize": ["einsum_path", (0, 1)]}),
        (("ij,jk,kl", A, B, A), {"optimize": ["einsum_path", (0, 5), (0, 1)]}),
        (("ij,jk,kl", A, B, A), {"optimize": ["einsum_path", (0, 0), (0, 1)]}),
        (("ij,jk,kl", A, B, A), {"optimize": ["einsum_path", (0, -1), (0, 1)]}),
        (("ij,jk,kl", A, B, A), {"optimize": ["einsum_path", [0, 1], [0, 1]]}),
        (("ijkl,k->ij", whole((3, 2, 2, 2)), A[0, :2]), {"optimize": ["einsum_path", [0], [0, 1]]}),
        (("i," * 62 + "i", *[np.arange(2)] * 63), {}),
        (("i," * 63 + "i", *[np.arange(2)] * 64), {}),
        (("i," * 79 + "i", *[np.arange(2)] * 80), {"optimize": ["einsum_path", *[(0, 1)] * 79]}),
    ],
)
def test_odd_and_faulty_calls(einsum, arguments, keywords):
    assert_like_numpy(*arguments, einsum=einsum, **keywords)


def test_it_is_a_function_of_the_package():
    assert pickle.loads(pickle.dumps(tuned.einsum)) is tuned.einsum
    with pytest.raises(ValueError, match="mode must be"):
        tuned.einsum("ij,jk", A, B, mode="quick")
    assert_same(tuned.einsum("ij,jk", A, B, plan=tuned.Plan("packed"), order="C"), A @ B)


@pytest.mark.parametrize("einsum", WAYS)
@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("subscripts", ["ij", "ji", "ii->i", "...->..."])
def test_views_stay_views(einsum, subscripts, optimize):
    square = np.zeros((3, 3))
    einsum(subscripts, square, optimize=optimize)[...] = 1
    assert square.trace() == 3


@pytest.mark.parametrize("size", [5, 90])
@pytest.mark.parametrize("view", [lambda x: x, np.transpose, lambda x: x[::-1]])
def test_out_may_overlap_any_operand(size, view):
    for place in range(3):
        operands = [whole((size, size), seed=seed) for seed in range(3)]
        expected = operands[0] @ operands[1] @ operands[2]
        out = view(operands[place])
        assert tuned.einsum("ij,jk,kl", *operands, out=out) is out
        np.testing.assert_array_equal(out, expected)


def test_integers_are_exact_and_wrap():
    a, b, c = (np.random.default_rng(seed).integers(2**62, size=(20, 20)) for seed in range(3))
    assert_like_numpy("ij,jk,kl->il", a, b, c)
    narrow = np.full((20, 20), 100, np.int8)
    for optimize in (False, True):
        assert_like_numpy("ij,jk,kl->il", narrow, narrow, np.eye(20), optimize=optimize)
        assert_like_numpy("ij,k->k", narrow, np.ones(3), optimize=optimize)
        assert_like_numpy("ij,jk,kl->il", narrow > 0, narrow > 0, a, optimize=optimize)


@pytest.mark.parametrize("mode", ["accurate", "reproducible"])
@pytest.mark.parametrize(("dtype", "big"), [("float64", 1e200), ("complex64", 1e25)])
@pytest.mark.parametrize("size", [2, 24])
def test_another_order_keeps_results_in_range(mode, dtype, big, size):
    ones = np.ones((size, size), dtype)
    for scales in ([1 / big, big, big], [big, 1 / big, 1 / big]):
        a, b, c = (ones * scale for scale in scales)
        expected = np.einsum("ij,jk,k->i", a, b, c[0])
        assert np.isfinite(expected).all() and expected.all()
        result = tuned.einsum("ij,jk,k->i", a, b, c[0], mode=mode)
        np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_an_early_sum_keeps_results_in_range():
    assert_like_numpy("ij,j->j", np.full((64, 8), 2.0**1023), np.full(8, 2.0**-100))
    assert_like_numpy("ij,jk->k", np.full((64, 8), 2.0**1023), np.full((8, 40), 2.0**-100))
    halves = np.full((300, 300), 32, np.float16)
    assert_like_numpy("ij,j,j->i", halves / 2**15, halves[0] * 16, halves[0] * 8)


def test_underflow_that_loses_nothing_stays_in_the_engine():
    x, weights = normal((500, 4)), np.exp(-np.linspace(0, 800, 1000).reshape(500, 2))
    assert reasons(tuned.einsum, "nk,ni,nj->kij", weights, x, x) == TAKEN
    assert reasons(tuned.einsum, "nk,ni,nj->kij", weights, x * 1e30, x) == TAKEN


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("value", [1e200, np.inf, np.nan])
def test_flags_are_reported_only_where_numpy_does(optimize, value):
    a = np.array([[value, 0], [0, value]])
    assert_like_numpy("ij,jk", a, a, optimize=optimize)
    with np.errstate(all="raise"):
        assert_like_numpy("ij,jk", a, a, optimize=optimize)
        assert_like_numpy("ij,jk", a, a, dtype="float32", casting="same_kind")
        assert_like_numpy("ij,jk", a, np.eye(2), out=np.empty((2, 2), "f4"), casting="same_kind")


class Plain(np.ndarray):
    pass


class Own(np.ndarray):
    def __array_function__(self, function, types, arguments, keywords):
        return function, sorted(keywords)


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return A


@pytest.mark.parametrize("einsum", WAYS)
@pytest.mark.parametrize("optimize", [False, True])
def test_other_classes(einsum, optimize):
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        others = [A.view(Plain), A.view(np.memmap), np.matrix(A), Convertible()]
    for a in others:
        assert_like_numpy("ij,jk", a, B, einsum=einsum, optimize=optimize)
    out = np.empty((3, 3)).view(Plain)
    assert einsum("ij,jk", A, B, out=out, optimize=optimize) is out
    assert einsum("ij,jk", A, B.view(Own), optimize=optimize) == (np.einsum, ["optimize"])
    assert einsum("ij,jk", A, B, out=out.view(Own)) == (np.einsum, ["out"])


def test_metadata_is_kept_as_numpy_keeps_it():
    tagged = A.astype(np.dtype(float, metadata={"unit": "m"}))
    for arguments in [("ij,ij->i", tagged, tagged), ("ij,ij->i", A, tagged), ("ij->i", tagged)]:
        assert tuned.einsum(*arguments).dtype.metadata == np.einsum(*arguments).dtype.metadata


def test_reasons_for_leaving_a_call_to_numpy():
    long = np.ones(100_000, ">f8" if sys.byteorder == "little" else "<f8")
    for arguments, words in [
        (("ij->ji", A), "nothing to multiply"),
        (("ij,jk", A[:0], B), "nothing to multiply"),
        (("ij,jk", A.astype(object), B), "dtype"),
        (("i,i", long, long), "converting an operand"),
        (("ij,jk", A * 1e200, B * 1e200), "overflowed"),
    ]:
        with tuned.record() as calls:
            np.einsum(*arguments)
        assert [(words in call.reason, call.calls) for call in calls] == [(True, 1)]
    assert reasons(tuned.einsum, "i,i", long, long, mode="reproducible") == TAKEN


@pytest.mark.parametrize("optimize", [False, True, "optimal", ["einsum_path", (1, 2), (0, 1)]])
def test_a_repeated_call_runs_no_python(optimize):
    a, events = normal((40, 40)), []
    for einsum in (tuned.einsum, np.einsum):
        with tuned.enabled():
            einsum("ij,jk,kl->li", a, a, a, optimize=optimize)
            sys.setprofile(lambda frame, event, _: events.append(event))
            einsum("ij,jk,kl->li", a, a, a, optimize=optimize)
            sys.setprofile(None)
    assert "call" not in events


def test_changing_shapes_are_seldom_analysed():
    caches = indices.indices_of, result_layout.layout_of, contraction_order.order_of
    before = sum(cache.cache_info().misses for cache in caches)
    x = whole((1000, 8))
    for rows in range(2, 1000):
        tuned.einsum("ni,ij,nk->jk", x[:rows], x[:8], x[:rows])
    assert sum(cache.cache_info().misses for cache in caches) - before < 15
    assert all(cache.cache_info().maxsize for cache in caches)


def test_a_callers_path_is_followed():
    a, b, c = (normal((30, 30), seed=seed) for seed in range(3))
    product = functools.partial(tuned.einsum, mode="reproducible")
    left = product("ij,jk", product("ij,jk", a, b), c)
    right = product("ij,jk", a, product("ij,jk", b, c))
    assert not np.array_equal(left, right)
    for first, expected in [((0, 1), left), ((1, 2), right)]:
        result = product("ij,jk,kl", a, b, c, optimize=["einsum_path", first, (0, 1)])
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int16", "bool"])
@pytest.mark.parametrize("length", [3, 40, 700, 5000])
def test_short_and_long_contractions_agree_with_numpy(dtype, length):
    x, square = whole((length, 4), dtype), whole((4, 4), dtype)
    assert_like_numpy("ni,ij,nj->n", x, square, x)
    assert_like_numpy("ni,ni->ni", x, x)
    assert_like_numpy("ni->i", x)
    assert_like_numpy("ni,in", x, x.T.copy())
    assert_like_numpy("ni,nj,nk->kij", x, x, x[::-1])
    assert_like_numpy("ni,ij,jk,kl,nl", x, square, square.T, square, x)


def test_a_long_chain_is_ordered():
    """NumPy's own loop would take 30**9 steps."""
    matrices = [whole((30, 30), "int64", seed) for seed in range(8)]
    result = tuned.einsum(
        "gh,ab,ef,cd,hi,bc,fg,de", *(matrices[i] for i in (6, 0, 4, 2, 7, 1, 5, 3))
    )
    np.testing.assert_array_equal(result, functools.reduce(np.matmul, matrices))


@pytest.mark.parametrize("rows", [40, 300, 3000])
def test_no_temporary_outgrows_the_operands_or_4096_elements(rows):
    x = whole((rows, 4))
    assert_like_numpy("ni,nj,nk->ijk", x, x, x)
    for step in tuned.explain("ni,nj,nk->ijk", x, x, x).steps:
        assert step.problem.batch * step.problem.m * step.problem.n <= max(x.size, 4096)


def test_windows_are_not_copied():
    image, kernel = whole((120, 160)), whole((9, 9))
    windows = sliding_window_view(image, kernel.shape)
    tuned.tensordot(windows, kernel)
    tracemalloc.start()
    result = tuned.tensordot(windows, kernel)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * result.nbytes
    assert_same(result, np.tensordot(windows, kernel))


@pytest.mark.parametrize("subscripts", ["ij,ij->i", "ij,kj->ik", "ij,jk,ik->i", "ij,ik,il->jkl"])
def test_reproducible_mode_ignores_layout_and_instruction_set(subscripts, every_isa):
    size = {"i": 300, "j": 17, "k": 9, "l": 5}
    terms = subscripts.split("->")[0].split(",")
    operands = [normal([size[x] for x in term], seed=seed) for seed, term in enumerate(terms)]
    expected = tuned.einsum(subscripts, *operands, mode="reproducible")
    for _ in every_isa():
        for layout in (np.ascontiguousarray, np.asfortranarray):
            with tuned.enabled(mode="reproducible"):
                np.testing.assert_array_equal(
                    np.einsum(subscripts, *map(layout, operands)), expected
                )


def test_no_reference_is_kept_or_lost():
    a, out, path = whole((8, 8)), np.empty((8, 8)), ["einsum_path", (0, 1), (0, 1)]
    watched = a, out, path, a.dtype
    calls = [
        lambda: tuned.einsum("ij,jk,kl", a, a, a, out=out, optimize=path, mode="fast"),
        lambda: tuned.einsum(a, [0, 1], a.astype("f4"), [1, 2], dtype=a.dtype),
        lambda: tuned.einsum("ij,ij,ij,ij,ij,ij", a, a, a, a, a, a),
        lambda: tuned.einsum("ij", a, mode="fast", order="K").shape,
    ]
    counts = []
    for _ in range(3):
        for call in calls:
            call()
        counts.append([sys.getrefcount(item) for item in watched])
    assert counts[1] == counts[2]
