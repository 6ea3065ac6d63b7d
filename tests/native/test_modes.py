"""The promises of mode="fast" and mode="reproducible"."""

import itertools
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np
import pytest
from product_support import FLOATS, OWN, PLANS, at_offset, normal

from _tuned_engine import multiply_with_threads
from tuned import Plan, explain, gemm, multiply

REALS = ["float32", "float64"]
M, N, K = 101, 99, 203


def fast_plan(depth=2, paired=5):
    """Makes the fast methods run at sizes that are quick to test."""
    return Plan(strassen_cutoff=8, strassen_depth=depth, paired=paired)


def spread(count, dtype, seed):
    """Factors over a third of the exponent's range."""
    reach = np.finfo(dtype).maxexp // 6
    return 2.0 ** np.random.default_rng(seed).uniform(-reach, reach, count)


def ordinary_data(dtype):
    a, b = normal((M, K), seed=1), normal((K, N), seed=2)
    huge = 2.0 ** (np.finfo(dtype).maxexp // 2)
    kinds = {
        "normal": (a, b),
        "positive": (abs(a), abs(b)),
        "offset": (a + 1000, b - 1000),
        "rectified": (np.maximum(a, 0), b),
        "triangular": (np.triu(a), np.tril(b)),
        "unlike operands": (a * huge, b / huge),
        "unlike rows and columns": (a * spread(M, dtype, 1)[:, None], b * spread(N, dtype, 2)),
        "rows of zeros": (a * (np.arange(M) % 7 > 0)[:, None], b * (np.arange(N) % 5 > 0)),
    }
    return {kind: tuple(x.astype(dtype) for x in pair) for kind, pair in kinds.items()}


def unsuitable_data(dtype):
    a, b = normal((M, K), seed=1), normal((K, N), seed=2)
    limits, steps = np.finfo(dtype), spread(K, dtype, 3)
    first_half = np.where(np.arange(K) < K // 2, 1e6, 1.0)

    def with_entry(x, value):
        x = x.copy()
        x[-1, 3] = value
        return x

    kinds = {
        "NaN": (with_entry(a, np.nan), b),
        "infinity": (a, with_entry(b, -np.inf)),
        "near overflow": (a * float(limits.max) ** 0.5 / 16, b * float(limits.max) ** 0.5 / 16),
        "overflow": (a * (float(limits.max) / 8), b),
        "near underflow": (a * float(limits.tiny), b),
        "unlike steps": (a * steps, b / steps[:, None]),
        "opposite halves": (a * first_half, b * first_half[::-1, None]),
        "identity": (np.eye(M, K), b),
        "zeros": (a * 0, b),
    }
    return {kind: tuple(x.astype(dtype) for x in pair) for kind, pair in kinds.items()}


def precise_product(a, b):
    return a.astype(np.longdouble) @ b.astype(np.longdouble)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("kind", ordinary_data("float32"))
def test_fast_mode_keeps_its_error_bound(kind, dtype, isa):
    a, b = ordinary_data(dtype)[kind]
    exact = precise_product(a, b)
    means = np.outer(abs(a).mean(axis=1, dtype=float), abs(b).mean(axis=0, dtype=float))
    for (depth, paired), order in zip([(1, 0), (1, 8), (2, 5), (3, 7)], "CFCF", strict=True):
        # Lines so concentrated keep the bound only in short chains.
        plan = fast_plan(depth, paired).replace(kc=42 if kind == "triangular" else None)
        result = multiply(np.asarray(a, order=order), b, mode="fast", plan=plan)
        bound = 32 * 3**depth * np.finfo(dtype).eps * K * means
        assert (abs(result - exact) <= bound).all()
        assert not np.array_equal(result, multiply(a, b, plan=OWN)), "the fast methods did not run"


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("kind", unsuitable_data("float32"))
def test_fast_mode_gives_the_default_result_on_unsuitable_data(kind, dtype, isa):
    a, b = unsuitable_data(dtype)[kind]
    outcomes = []
    for mode in ("fast", "accurate"):
        flags = set()
        with np.errstate(all="call", call=lambda name, _, flags=flags: flags.add(name)):
            outcomes.append((multiply(a, b, mode=mode, plan=fast_plan()).tobytes(), flags))
    assert outcomes[0] == outcomes[1]


def test_fast_mode_judges_each_matrix_of_a_stack_apart():
    a, b = normal((3, M, K)), normal((3, K, N))
    a[1, 0, 0] = np.nan
    result = multiply(a, b, mode="fast", plan=fast_plan())
    assert np.isnan(result).sum() == N
    np.testing.assert_allclose(result, a @ b, atol=1e-10)


@pytest.mark.parametrize("kind", ["normal", "unlike rows and columns"])
@pytest.mark.parametrize(("alpha", "beta"), [(-1.5, 0), (1, 1), (0.25, -2)])
def test_fast_gemm(kind, alpha, beta):
    a, b = ordinary_data("float64")[kind]
    c = np.asfortranarray(a[:, :1] * b[:1] if beta else np.full((M, N), np.nan))
    expected = alpha * a @ b + (beta * c if beta else 0)
    gemm(a, b, c, alpha, beta, mode="fast", plan=fast_plan())
    assert (abs(c - expected) <= 1e-12 * (abs(a) @ abs(b))).all()


def test_fast_mode_gives_the_same_bits_each_time():
    a, b = normal((450, 460)), normal((460, 470))
    results = {
        multiply_with_threads(2, at_offset(a, offset), b, mode="fast", plan=fast_plan()).tobytes()
        for offset in (0, 8, 48)
    }
    assert len(results) == 1


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


STORED = {
    "float32": lambda x: x.astype("float32"),
    "int16": lambda x: (x * 100).astype("int16"),
    "swapped": swapped,
    "unaligned": lambda x: at_offset(x, 1),
    "spaced float32": lambda x: np.repeat(x.astype("float32"), 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize("kind", ["normal", "rows of zeros"])
def test_fast_mode_casts_operands_as_it_packs(kind, stored, isa):
    a, b = ordinary_data("float64")[kind]
    for order, plan in zip("CF", [fast_plan(1, 0), fast_plan(2, 7)], strict=True):
        x, y = (STORED[stored](z) if order == "C" else STORED[stored](z.T.copy()).T for z in (a, b))
        for pair in (x, b), (a, y), (x, y):
            result = multiply(*pair, dtype="float64", mode="fast", plan=plan)
            cast = (z.astype("float64") for z in pair)
            assert np.array_equal(result, multiply(*cast, mode="fast", plan=plan))
        assert explain(x, b, mode="fast", plan=plan).schedule.path == "fast"


@pytest.mark.parametrize("order", "CF")
def test_operands_to_cast_fall_back_too(order):
    a, b = unsuitable_data("float32")["NaN"]
    fast, default = (
        multiply(a, b.astype(">f8"), mode=mode, order=order, plan=fast_plan())
        for mode in ("fast", "accurate")
    )
    assert np.array_equal(fast, default, equal_nan=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("kind", "beta"), [("normal", 0), ("normal", -2), ("rows of zeros", 0)])
def test_fast_mode_writes_to_a_result_that_must_be_cast(kind, beta, order):
    a, b = ordinary_data("float64")[kind]
    plain, default = (normal((M, N)).copy(order) for _ in range(2))
    result = swapped(plain)
    for c in plain, result:
        gemm(a, b, c, 3, beta, mode="fast", plan=fast_plan())
    assert np.array_equal(result, plain)
    assert not np.array_equal(result, gemm(a, b, default, 3, beta))


def test_big_integers_of_mixed_dtypes_take_the_recursion():
    random = np.random.default_rng(0)
    a, b = random.integers(-(2**31), 2**31, (M, K), "int32"), random.integers(2**62, size=(K, N))
    assert explain(a, swapped(b), plan=fast_plan()).schedule.path == "fast"
    out = swapped(np.ones((M, N), "int64"))
    assert np.array_equal(multiply(a, swapped(b), out=out, plan=fast_plan()), a @ b)


@pytest.mark.parametrize("dtype", REALS)
def test_fast_mode_overwrites_all_of_the_result_on_any_threads(dtype, isa):
    random = np.random.default_rng(0)
    for depth, paired in itertools.product([1, 2, 3], [0, 7]):
        m, n, k = random.integers(64, 260, 3)
        a, b = normal((m, k), dtype), normal((k, n), dtype, seed=1)
        plan = fast_plan(depth, paired).replace(kc=14, nc=50, thread_work=0)
        alone, shared = (
            multiply_with_threads(
                threads, a, b, out=np.full((m, n), np.nan, dtype), mode="fast", plan=plan
            )
            for threads in (1, 5)
        )
        assert np.array_equal(alone, shared)
        assert abs(alone - a @ b).max() <= 32 * 3**depth * np.finfo(dtype).eps * k


def test_the_default_mode_never_uses_the_fast_methods_on_floats():
    a, b = normal((M, K)), normal((K, N))
    assert np.array_equal(multiply(a, b, plan=fast_plan()), multiply(a, b, plan=OWN))
    assert explain(a, b, mode="fast", plan=fast_plan(depth=3)).plan.strassen_depth == 3


def documented_sum(x, y):
    """Reproducible mode's order for real numbers of one type."""
    real = x.dtype.type

    def fused(total, pair):
        return real(float(Fraction(pair[0]) * Fraction(pair[1]) + Fraction(float(total))))

    def in_groups(items, size):
        return [items[start : start + size] for start in range(0, len(items), size)]

    pairs = list(zip(x.tolist(), y.tolist(), strict=True))
    return [
        [reduce(fused, steps, real(0)) for steps in slab]
        for slab in in_groups(in_groups(pairs, 128), 16384 // 128)
    ]


def documented_entry(x, y):
    if x.dtype.kind != "c":
        return reduce(add, (reduce(add, slab) for slab in documented_sum(x, y)))
    parts = [documented_sum(p, q) for p in (x.real, x.imag) for q in (y.real, y.imag)]
    slabs = [
        [x.dtype.type(complex(rr - ii, ri + ir)) for rr, ri, ir, ii in zip(*slab, strict=True)]
        for slab in zip(*parts, strict=True)
    ]
    return reduce(add, (reduce(add, slab) for slab in slabs))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 2, 50), (2, 2, 300), (1, 1, 16_500), (2, 2, 16_700)])
def test_reproducible_mode_follows_the_documented_order(shape, dtype, every_isa):
    m, n, k = shape
    a, b = normal((m, k), dtype), normal((k, n), dtype, seed=1)
    wide = np.promote_types(dtype, "float32")
    expected = documented_entry(a[-1].astype(wide), b[:, -1].astype(wide)).astype(dtype)
    for _ in every_isa():
        assert multiply(a, b, mode="reproducible")[-1, -1] == expected


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
@pytest.mark.parametrize(
    ("stack", "m", "n", "k"),
    [((), 40, 20, 300), ((), 70, 1, 200), ((), 3, 5, 17_000), ((130,), 3, 3, 4), ((9,), 1, 9, 150)],
)
def test_reproducible_bits_depend_on_nothing_else(stack, m, n, k, dtype, every_isa):
    a, b = normal((*stack, m, k), dtype), normal((*stack, k, n), dtype, seed=1)
    plans = [
        *PLANS,
        Plan("numpy"),
        Plan.classic("packed").replace(kc=7),
        Plan(form="dots", kc=200, split="k", thread_work=0),
        Plan(form="columns", pack="both", mc=9, split="m", thread_work=0),
        Plan(form="rows", nr=1, kc=300, split="n", thread_work=0),
    ]
    layouts = [
        (a, b),
        (a.mT.copy().mT, b),
        (at_offset(a, a.itemsize), b.mT.copy().mT),
        (a[..., ::-1].copy()[..., ::-1], np.repeat(b, 2, axis=-1)[..., ::2]),
    ]
    results = set()
    for _ in every_isa():
        for plan, pair, threads in zip(plans, itertools.cycle(layouts), itertools.cycle([1, 2, 5])):
            result = multiply_with_threads(threads, *pair, mode="reproducible", plan=plan)
            results.add(result.tobytes())
    assert len(results) == 1


def test_reproducible_bits_ignore_shared_memory():
    a, stack = normal((60, 400)), normal((5, 1, 400))
    for left, right in ((a, a.T), (stack, np.broadcast_to(a.T, (5, 400, 60)))):
        shared = multiply(left, right, mode="reproducible")
        assert np.array_equal(shared, multiply(left, right.copy(), mode="reproducible"))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("k", [9, 100, 700, 17_000])
def test_a_reproducible_entry_depends_only_on_its_row_and_column(k, dtype):
    a, b = normal((70, k), dtype), normal((k, 21), dtype, seed=1)
    whole = multiply(a, b, mode="reproducible")
    for rows, columns in itertools.product([3, slice(2, 3), slice(5, 9), slice(None)], repeat=2):
        some = multiply(a[rows], b[:, columns], mode="reproducible")
        assert np.array_equal(some, whole[rows][..., columns])
