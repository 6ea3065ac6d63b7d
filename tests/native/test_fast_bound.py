"""Fast mode keeps its error bound on structured matrices, and still runs on ordinary ones."""

import importlib
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from product_support import normal

from _tuned_engine import multiply_with_threads
from tuned import Plan, cache

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    structured = importlib.import_module("structured_matrices")
    searching = importlib.import_module("search_fast_error")

REALS = ["float32", "float64"]
# The error depends on k and on the length of the chains, and hardly on m and n.
SIDE, K, CHAIN = 64, 2048, 1024


def fast_error(a, b, depth, paired=8, kc=CHAIN):
    """In units times 3^depth, or None if the product fell back. No flag may be raised."""
    plan = Plan(kc=kc, strassen_cutoff=1, strassen_depth=depth, paired=paired)
    with np.errstate(all="raise"):
        fast, default = (
            multiply_with_threads(1, a, b, mode=mode, plan=plan) for mode in ("fast", "accurate")
        )
    return (
        None if np.array_equal(fast, default) else structured.error_measure(a, b)(fast) / 3**depth
    )


@pytest.fixture
def pairs_small_products():
    cache.install([], {"paired_from": 512})
    yield
    cache.activate()


def uniform(dtype="float64", side=SIDE, k=K):
    """a and the transpose of b."""
    return np.random.default_rng(0).random((2, side, k)).astype(dtype)


def test_the_measure_of_error_agrees_with_exact_arithmetic():
    a, b = normal((3, 500), seed=1), normal((500, 2), seed=2)
    rational = np.vectorize(Fraction)
    result = a @ b
    errors = abs(rational(result) - rational(a) @ rational(b)).astype(float)
    units = np.finfo(float).eps * 500 * np.outer(abs(a).mean(axis=1), abs(b).mean(axis=0))
    assert structured.error_measure(a, b)(result) == pytest.approx((errors / units).max(), 1e-4)


@pytest.mark.parametrize("name", structured.FAMILIES)
def test_structured_matrices_keep_the_bound(name):
    worst = max(searching.search(structured.FAMILIES[name], range(4), SIDE, (872, 1744)))
    assert worst.error <= searching.BOUND


@pytest.mark.parametrize("name", structured.BIASED_FAMILIES)
def test_biased_roundings_keep_the_wider_bound(name):
    worst = max(searching.search(structured.BIASED_FAMILIES[name], range(6), SIDE, (872, 1744)))
    assert 0 < worst.error <= searching.BIASED_BOUND


LINE, STEP = np.ogrid[0 : K : K // SIDE, :K]
CONCENTRATED = {
    "band": abs(LINE - STEP) <= 50,
    "wide band": abs(LINE - STEP) <= 200,
    "4 blocks": LINE // 512 == STEP // 512,
    "16 blocks": LINE // 128 == STEP // 128,
    "one short row": np.where(LINE == 0, 20 * (STEP < 100), 1),
}


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", CONCENTRATED)
def test_concentrated_lines_fall_back(kind, order, dtype, isa):
    a, b = (np.asarray(x * CONCENTRATED[kind], dtype, order) for x in uniform())
    assert [fast_error(a, b.T, depth) for depth in (2, 3)] == [None, None]


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("exponent", [-0.6, 0.6])
def test_concentration_is_seen_where_squares_are_out_of_range(exponent, dtype):
    scale = float(np.finfo(dtype).max) ** exponent
    a, b = uniform() + 1
    assert fast_error((a * scale).astype(dtype), (b.T / scale).astype(dtype), 2) <= 32
    banded = a * CONCENTRATED["band"] * scale
    assert fast_error(banded.astype(dtype), b.T.astype(dtype), 2) is None


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("weakness", [0.3, 0.6, 0.8])
def test_weak_lines_among_even_ones_keep_the_bound(weakness, depth, dtype):
    a, b = pair = uniform(dtype) + 1
    pair[:, ::5] *= weakness
    assert fast_error(a, b.T, depth) <= 32


@pytest.mark.parametrize("dtype", REALS)
def test_pairing_alone_shortens_its_chains_to_keep_the_bound(dtype, pairs_small_products):
    a, b = uniform(dtype, side=512) + 10
    assert fast_error(a, -b.T, depth=0, kc=K) <= 32


@pytest.mark.parametrize("kc", [300, 436])
def test_smooth_operands_that_cancel_in_pairs_keep_the_bound(kc, isa):
    a, b = structured.draw_operands(structured.FAMILIES["kernel"], 2, 96, 6976, "float32")
    assert a.min() > 0 > b.max()
    assert fast_error(a, b, 2, kc=kc) <= 32


@pytest.mark.parametrize("kind", ["exponential", "rectified"])
def test_uneven_data_gets_shorter_blocks_and_does_not_fall_back(kind):
    a, b = (x.astype("float32") for x in ordinary(kind, 1024, K))
    assert fast_error(a, b.T, 1, kc=K) <= 32


@pytest.mark.parametrize(("k", "kc"), [(2**15, 2), (2**17, 128)])
def test_a_great_many_chains_keep_the_bound(k, kc):
    a, b = uniform("float32", side=16, k=k) * (np.arange(k) % 8 == 0 if kc > 2 else 1)
    assert (fast_error(a, b.T, 1, kc=kc) or 0) <= 32


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("kind", ["constant", "nearly constant", "two values", "constant rows"])
def test_repeated_values_fall_back(kind, dtype):
    x, y = uniform(dtype)
    repeating = {
        "constant": np.full_like(x, 0.23),
        "nearly constant": 0.23 + x * 10 * np.finfo(dtype).eps,
        "two values": np.where(x < 0.5, 0.1, 0.3).astype(dtype),
        "constant rows": np.repeat(1 + x[:, :1] / 10, K, axis=1),
    }[kind]
    assert fast_error(repeating, y.T, 1) is None
    assert fast_error(y, repeating.T, 1) is None


def ordinary(kind, side, k):
    random = np.random.default_rng(1)
    x, y = random.standard_normal((2, side, k))
    scales = 10 ** random.uniform(-6, 6, (2, side, 1))
    return {
        "normal": lambda: (x, y),
        "uniform": lambda: random.random((2, side, k)),
        "exponential": lambda: random.exponential(size=(2, side, k)),
        "offset": lambda: (x + 1000, y + 1000),
        "rectified by normal": lambda: (np.maximum(x, 0), y),
        "rectified": lambda: (np.maximum(x, 0), np.maximum(y, 0)),
        "signs": lambda: (np.sign(x), y),
        "whole numbers": lambda: (random.integers(10, size=x.shape), y),
        "scaled": lambda: (x, y) * scales,
        "scaled uniform": lambda: random.random((2, side, k)) * scales,
    }[kind]()


UNSCALED = ["normal", "uniform", "exponential", "offset", "signs", "whole numbers"]
UNSCALED += ["rectified by normal", "rectified"]


# These kinds differ in their errors, so one is enough for the slow sanitizers.
KINDS = [UNSCALED[0], *(pytest.param(kind, marks=pytest.mark.unsanitized) for kind in UNSCALED[1:])]


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("kind", [*KINDS, "scaled", "scaled uniform"])
def test_ordinary_data_takes_the_recursion(kind, dtype, isa):
    a, b = (x.astype(dtype) for x in ordinary(kind, SIDE, 2 * K))
    for depth, paired, order in [(1, 0, "C"), (1, 8, "F"), (2, 5, "F"), (3, 8, "C")]:
        error = fast_error(np.asarray(a, order=order), b.T, depth, paired, kc=873)
        assert error is not None
        assert error <= 32


@pytest.mark.parametrize("kind", KINDS)
def test_ordinary_data_takes_pairing_alone(kind, pairs_small_products):
    a, b = (x.astype("float32") for x in ordinary(kind, 512, K))
    error = fast_error(a, b.T, depth=0, kc=873)
    assert error is not None
    assert error <= 32


@pytest.mark.parametrize("order", "CF")
def test_the_survey_reaches_every_corner_on_several_threads(order):
    a, b = normal((1100, 600), "float32"), normal((600, 400), "float32", seed=1)
    plan = Plan(kc=128, strassen_cutoff=1, strassen_depth=1)

    def falls_back(x):
        fast, default = (
            multiply_with_threads(2, x, b, mode=mode, plan=plan) for mode in ("fast", "accurate")
        )
        return np.array_equal(fast, default)

    assert not falls_back(np.asarray(a, order=order))
    for corner in [(0, 0), (0, -1), (-1, 0), (-1, -1)]:
        spiked = a.copy(order)
        spiked[corner] = 1000
        assert falls_back(spiked)
