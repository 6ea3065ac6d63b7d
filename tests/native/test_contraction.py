"""The engine's contractions, through its C interface."""

import math
from functools import reduce
from string import ascii_letters

import numpy as np
import pytest
from product_support import FLOATS, Fenced, normal, whole

import tuned
from _tuned_engine import ffi, lib
from tuned import cache
from tuned.coefficients import declared
from tuned.problem import DTYPES, MODES


class Contraction:
    """Explicit subscripts and their operands, as the engine takes them."""

    def __init__(self, subscripts, *operands, out=None, conjugated=(), path=None, **fields):
        inputs, output = subscripts.split("->")
        terms = inputs.split(",")
        sizes = {
            i: n
            for term, x in zip(terms, operands, strict=True)
            for i, n in zip(term, x.shape, strict=True)
        }
        if out is None:
            out = np.full([sizes[i] for i in output], 77, np.result_type(*operands))
        self.out = out

        def tensor(term, x, is_conjugated):
            strides = [
                sum(s for j, s in zip(term, x.strides, strict=True) if j == i) for i in sizes
            ]
            data = ffi.cast("char*", x.ctypes.data)
            indices = sum(1 << place for place, i in enumerate(sizes) if i in term)
            dtype = DTYPES.index(x.dtype.name)
            return data, ffi.new("int64_t[]", strides), dtype, is_conjugated, indices

        tensors = [
            tensor(*pair, i in conjugated)
            for i, pair in enumerate(zip(terms, operands, strict=True))
        ]
        self.fields = fields | {
            "mode": MODES.index(fields.get("mode", "accurate")),
            "index_count": len(sizes),
            "operand_count": len(operands),
            "sizes": ffi.new("int64_t[]", list(sizes.values())),
            "operands": ffi.new("tuned_tensor[]", tensors),
            "result": tensor(output, out, 0),
            "path": ffi.new("int32_t[]", path) if path else ffi.NULL,
        }
        self.alive = operands, tensors
        self.pointer = ffi.new("tuned_contraction*", self.fields)

    def run(self):
        assert lib.tuned_contract(self.pointer) == lib.TUNED_DONE
        return self.out

    def steps(self):
        self.listed, count = ffi.new("tuned_step[128]"), ffi.new("int32_t*")
        assert lib.tuned_steps_of(self.pointer, self.listed, 128, count) == lib.TUNED_DONE
        return list(self.listed[0 : count[0]])


def contract(*arguments, **options):
    return Contraction(*arguments, **options).run()


def operands_for(subscripts, sizes, dtype="float64", make=whole):
    terms = subscripts.split("->")[0].split(",")
    return [make(tuple(sizes[i] for i in term), dtype, seed) for seed, term in enumerate(terms)]


def expected(subscripts, operands):
    dtype = np.result_type(*operands)
    wide = {"b": "float64", "f": "float64", "c": "complex128"}.get(dtype.kind, dtype)
    operands = [x.astype(wide) for x in operands]
    with np.errstate(over="ignore"):
        return np.asarray(np.einsum(subscripts, *operands, optimize="greedy")).astype(dtype)


def scrambled(x, random):
    """The same entries with the axes in any order in memory, some reversed or with gaps."""
    if x.ndim == 0:
        return x.copy()
    order, steps = random.permutation(x.ndim), random.choice([1] * 8 + [-1, 2], x.ndim)
    memory = np.zeros((np.array(x.shape) * abs(steps))[order], x.dtype)
    view = memory.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
    view[...] = x
    return view


def drawn(random, most_terms):
    """Subscripts, their sizes and a path."""
    letters = list("abcdefg"[: random.integers(1, 8)])
    sizes = {i: int(random.choice([1, 2, 2, 3, 4, 5, 8, 13, 17, 32, 70, 301])) for i in letters}
    while math.prod(sizes.values()) > most_terms:
        sizes[random.choice(letters)] //= 2
        sizes = {i: max(n, 1) for i, n in sizes.items()}
    terms = []
    for _ in range(random.choice([1, 2, 2, 2, 3, 3, 4])):
        term = random.permutation(letters)[: random.integers(len(letters) // 3, len(letters) + 1)]
        diagonal = [i for i in term[:1] if sizes[i] < 5 and random.random() < 0.2]
        terms.append("".join([*term, *diagonal]))
    used = random.permutation(sorted(set("".join(terms))))
    waiting, path = list(range(len(terms))), []
    for step in range(len(terms) - 1):
        path += [waiting.pop(random.integers(len(waiting))) for _ in "ab"]
        waiting.append(len(terms) + step)
    return ",".join(terms) + "->" + "".join(i for i in used if random.random() < 0.5), sizes, path


@pytest.fixture(params=[lib.TUNED_ISA_BASELINE, lib.TUNED_ISA_AVX2, None])
def any_isa(request):
    own = lib.tuned_this_host().isa
    if request.param is not None and not lib.tuned_use_isa(request.param):
        pytest.skip("the host lacks this instruction set")
    yield
    lib.tuned_use_isa(own)


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_contractions_are_exact(dtype, any_isa):
    random = np.random.default_rng(DTYPES.index(dtype))
    for _ in range(20):
        subscripts, sizes, path = drawn(random, random.choice([2_000, 200_000]))
        operands = operands_for(subscripts, sizes, dtype)
        if random.random() < 0.3:
            narrower = [other for other in DTYPES if np.can_cast(other, dtype) and other[0] != "u"]
            small = whole(operands[0].shape, "float32")
            operands[0] = small.astype(random.choice(narrower))
        if operands[-1].ndim and random.random() < 0.15 and len(set(subscripts)) > 5:
            operands[-1] = np.broadcast_to(operands[-1][:1], operands[-1].shape)
        else:
            operands = [scrambled(x, random) for x in operands]
        conjugated = [i for i in range(len(operands)) if dtype[0] == "c" and random.random() < 0.3]
        plain = [(x.conj() if i in conjugated else x).astype(dtype) for i, x in enumerate(operands)]
        wanted = expected(subscripts, plain)
        found = contract(
            subscripts,
            *operands,
            out=scrambled(np.full_like(wanted, 77), random),
            conjugated=conjugated,
            path=path,
            threads=random.choice([1, 2, 5]),
            mode=random.choice(MODES),
            temporary_limit=random.choice([0, 0, 50]),
        )
        assert np.array_equal(found, wanted), (subscripts, sizes, path)


def test_any_coefficients_are_safe():
    random = np.random.default_rng(0)
    try:
        for _ in range(150):
            values = {
                c.name: float(random.choice([c.low, c.high, c.defaults["avx2"]]))
                for c in declared().values()
            }
            cache.install([], values)
            subscripts, sizes, path = drawn(random, 50_000)
            operands = [scrambled(np.asarray(x), random) for x in operands_for(subscripts, sizes)]
            found = contract(subscripts, *operands, path=path, threads=3)
            assert np.array_equal(found, expected(subscripts, operands)), (subscripts, sizes)
    finally:
        cache.activate()


# Each outgrows the caches' share in another way, with sizes that no piece divides.
BIG = [
    ("ij,ij->j", {"i": 30011, "j": 37}),
    ("ij,ji->", {"i": 701, "j": 653}),
    ("prqs,rs->pq", {"p": 23, "q": 29, "r": 31, "s": 37}),
    ("imae,mbej->ijab", {"i": 5, "j": 7, "m": 9, "a": 37, "b": 41, "e": 23}),
    ("ijae,ekbc->ijkabc", {"i": 3, "j": 5, "k": 7, "a": 11, "b": 13, "c": 17, "e": 19}),
    ("cad,dcb->ab", {"a": 19, "b": 23, "c": 149, "d": 151}),
    ("abcd,icjdk->iajbk", {"a": 2, "b": 2, "c": 2, "d": 2, "i": 37, "j": 41, "k": 43}),
    ("ni,ij,nj->n", {"n": 20011, "i": 13, "j": 11}),
    ("nk,ni,nj->kij", {"n": 10007, "k": 5, "i": 9, "j": 7}),
    ("ijk,jr,kr->ir", {"i": 97, "j": 53, "k": 59, "r": 17}),
    ("ijk,jl->il", {"i": 301, "j": 203, "k": 7, "l": 5}),
]


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float64", "complex64"])
@pytest.mark.parametrize(("subscripts", "sizes"), BIG)
def test_pieces_cover_a_big_contraction(subscripts, sizes, dtype):
    operands = operands_for(subscripts, sizes, dtype)
    wanted = expected(subscripts, operands)
    for threads in (1, 3):
        assert np.array_equal(contract(subscripts, *operands, threads=threads), wanted)


@pytest.mark.parametrize(("subscripts", "sizes"), BIG)
def test_bits_do_not_depend_on_who_claims_what(subscripts, sizes):
    operands = operands_for(subscripts, sizes, "float32", normal)
    first, *others = (contract(subscripts, *operands, threads=4) for _ in range(5))
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(("case", "dtype"), list(zip(BIG, FLOATS * 3, strict=False)))
def test_reproducible_bits_ignore_strides_threads_and_cpu(case, dtype):
    subscripts, sizes = case
    operands = operands_for(subscripts, sizes, dtype, normal)
    first = contract(subscripts, *operands, mode="reproducible", threads=1)
    random, own = np.random.default_rng(0), lib.tuned_this_host().isa
    try:
        for isa, threads in (
            (own, 2),
            (own, 7),
            (lib.TUNED_ISA_AVX2, 3),
            (lib.TUNED_ISA_BASELINE, 2),
        ):
            lib.tuned_use_isa(isa)
            others = [scrambled(x, random) for x in operands]
            out = scrambled(np.zeros_like(first), random)
            contract(subscripts, *others, out=out, mode="reproducible", threads=threads)
            assert out.tobytes() == first.tobytes()
    finally:
        lib.tuned_use_isa(own)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(8, 8), (19, 11), (40, 129), (27, 263), (9, 16500)])
def test_reproducible_row_dots_have_the_bits_of_single_products(dtype, shape, any_isa):
    a, b = normal((2, *shape), dtype)
    wanted = [tuned.multiply(x, y, mode="reproducible") for x, y in zip(a, b, strict=True)]
    assert np.array_equal(contract("ij,ij->i", a, b, mode="reproducible"), wanted)


def test_reproducible_bits_of_a_broadcast_view_are_those_of_its_copy():
    view, other = np.broadcast_to(normal((40, 1)), (40, 300)), normal((300, 7))
    view_bits, copy_bits = (
        contract("ij,jk->ik", x, other, mode="reproducible") for x in (view, view.copy())
    )
    assert np.array_equal(view_bits, copy_bits)


def test_reproducible_step_is_the_product_of_its_flattened_operands():
    a, b = normal((9, 50, 31), "float32"), normal((31, 9, 20), "float32")
    flat = a.transpose(1, 0, 2).reshape(50, -1), b.transpose(1, 0, 2).reshape(-1, 20)
    found = contract("cad,dcb->ab", a, b, mode="reproducible")
    assert np.array_equal(found, tuned.multiply(*flat, mode="reproducible"))


@pytest.mark.parametrize(
    ("subscripts", "shape"),
    [("ij,ij->", (2000, 1500)), ("ij,ij->j", (1_000_000, 3)), ("ij,ji->", (1500, 1500))],
)
def test_long_sums_stay_accurate(subscripts, shape):
    tenths = np.full(shape, 0.1, "float32")
    exact = expected(subscripts, [tenths.astype("float64")] * 2)
    assert np.allclose(contract(subscripts, tenths, tenths), exact, rtol=1e-5, atol=0)


def test_sums_of_no_terms_are_zero():
    found = contract("ij,jk,l->ik", np.ones((3, 0)), np.ones((0, 4)), np.full(2, np.inf))
    assert np.array_equal(found, np.zeros((3, 4)))


def test_a_complex_sum_keeps_its_parts_apart():
    assert contract("i->", np.array([complex(np.inf, 1), 2j])) == complex(np.inf, 3)


def test_an_infinity_stays_out_of_unused_lanes(any_isa):
    x = np.ones((40, 5))
    x[3, 4] = np.inf
    for subscripts, other in ("ij,ij->i", x), ("ij,ij->j", x), ("ij,i->j", x[:, 4]):
        assert np.array_equal(contract(subscripts, x, other), np.einsum(subscripts, x, other))


@pytest.mark.parametrize("dtype", ["int32", "float64", "complex64"])
def test_nothing_past_an_operand_is_touched(dtype, any_isa):
    fences = Fenced(), Fenced(), Fenced()
    for subscripts in "ij,ij->j", "ij,ji->", "ij,i->ij", "ij->", "ijk,kji->j", "jkk->jk", "ij->i":
        for length in [2, 4, *range(1, 36, 2)]:
            operands = operands_for(subscripts, {"i": 19, "j": length, "k": 3}, dtype)
            wanted = expected(subscripts, operands)
            out, *fenced = map(Fenced.at_end, fences, [np.zeros_like(wanted), *operands])
            assert np.array_equal(contract(subscripts, *fenced, out=out), wanted)


@pytest.mark.parametrize("dtype", ["int64", "float32", "complex128"])
@pytest.mark.parametrize("subscripts", ["ij,ij->i", "ij,ij->j", "ij,ij->", "ij,ij->ij"])
def test_operands_with_no_contiguous_axis(subscripts, dtype, any_isa):
    a, b = whole((203, 150), dtype)[:, ::2], whole((203, 225), dtype)[:, ::-3]
    assert np.array_equal(contract(subscripts, a, b), np.einsum(subscripts, a, b))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint64", *FLOATS])
def test_sweeps_of_every_length_and_stride(dtype, any_isa):
    for length in [*range(2, 10), 16, 23, 32, 47, 64, 65, 100]:
        a, b = whole((21, 2 * length), dtype), whole((21, 2 * length), dtype, 1)
        for x, y in (a[:, :length].copy(), b[:, :length].copy()), (a[:, ::2], b[::-1, length:]):
            for result in "i", "j", "ij", "":
                for term, other in ("ij", y), ("i", y[:, 0]), ("j", y[0]):
                    subscripts = f"ij,{term}->{result}"
                    found = contract(subscripts, x, other)
                    assert np.array_equal(found, expected(subscripts, [x, other])), subscripts


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64", "complex64"])
@pytest.mark.parametrize("width", [2, 4, 8])
@pytest.mark.parametrize("rows", [9, 70, 2001])
def test_narrow_rows_are_summed_in_whole_vectors(dtype, width, rows, any_isa):
    a, b = whole((3, rows, width), dtype), whole((3, rows, width), dtype, 1)
    for subscripts, *operands in ("nij->nj", a), ("nij,nij->j", a[::2], b[::2]), ("nij->n", a):
        assert np.array_equal(contract(subscripts, *operands), expected(subscripts, operands))


@pytest.mark.parametrize("dtype", ["int8", "float32", "int64", "complex128"])
@pytest.mark.parametrize("shape", [(2, 512, 3), (1, 777, 5), (3, 30_001, 7)])
def test_short_rows_are_scaled_by_one_row(dtype, shape, any_isa):
    rows, scales = whole(shape, dtype), whole(shape[::2], dtype, 1)
    assert np.array_equal(contract("nij,nj->nij", rows, scales), rows * scales[:, None])
    assert np.array_equal(contract("j,nij->nij", scales[0], rows), rows * scales[0])


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
@pytest.mark.parametrize(("count", "side"), [(50, 3), (90_001, 5), (700, 33)])
def test_diagonals_of_a_stack(dtype, count, side):
    stack, weights = whole((count, side, side), dtype), whole((count,), dtype)
    for subscripts in "nii,n->ni", "nii,n->in", "nii,n->n", "nii,n->i", "nii,n->":
        found = contract(subscripts, stack, weights)
        assert np.array_equal(found, np.einsum(subscripts, stack, weights)), subscripts


@pytest.mark.parametrize("length", [2, 37, 1025, 32768, 32769])
@pytest.mark.parametrize("step", [1, -2])
def test_either_vector_of_a_lone_sum_may_be_conjugated(length, step, any_isa):
    a, b = (whole((2 * length,), "complex128", seed)[::step][:length] for seed in range(2))
    for conjugated, wanted in ([0], a.conj() @ b), ([1], a @ b.conj()), ([0, 1], (a @ b).conj()):
        assert contract("i,i->", a, b, conjugated=conjugated) == wanted


def test_no_count_of_true_terms_wraps_round_to_false():
    trues = np.ones(1 << 16, bool)
    assert contract("i,j->", trues, trues)


def test_sliding_windows_are_read_where_they_lie():
    windows = np.lib.stride_tricks.sliding_window_view(whole((90, 101)), (7, 9))
    for subscripts, shape in ("yxij,ij->yx", (7, 9)), ("yxij,ijf->yxf", (7, 9, 12)):
        weights = whole(shape)
        assert np.array_equal(
            contract(subscripts, windows, weights), np.einsum(subscripts, windows, weights)
        )


@pytest.mark.parametrize(("limit", "side"), [(0, 66), (100, 24)])
def test_no_temporary_passes_the_limit_on_any_path(limit, side):
    operands = operands_for("ab,cd,ac,bd->", dict.fromkeys("abcd", side))
    contraction = Contraction("ab,cd,ac,bd->", *operands, temporary_limit=limit)
    assert contraction.run() == expected("ab,cd,ac,bd->", operands)
    for step in contraction.steps():
        assert step.problem.batch * step.problem.m * step.problem.n <= (limit or side**2)


def test_a_strided_product_is_one_step_that_follows_plans():
    contraction = Contraction("ijk,kl->ijl", np.ones((20, 30, 200)), np.ones((200, 100)))
    (step,) = contraction.steps()
    assert (step.problem.m, step.problem.n, step.problem.k) == (600, 100, 200)
    assert (step.pieces, step.follows_plans) == (1, 1)


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_boxes_of_a_big_product_stay_thick(threads):
    a, b, c = np.empty((3, 32, 32, 32, 32))
    contraction = Contraction("aebf,dfce->adcb", a, b, out=c, threads=threads)
    (step,) = contraction.steps()
    assert min(step.problem.m, step.problem.n, step.problem.k) >= 16


def test_a_long_chain_reuses_its_temporaries():
    terms = [ascii_letters[i : i + 2] for i in range(40)]
    operands = [whole((30 + i, 31 + i), "uint64", i) for i in range(40)]
    found = contract(",".join(terms) + "->a" + terms[-1][1], *operands)
    assert np.array_equal(found, reduce(np.matmul, operands))


def test_analyses_are_told_apart_and_pushed_out():
    x = whole((7, 700))
    for length in [*range(1, 700), *range(1, 700, 50)]:
        some = x[:, :length]
        assert np.array_equal(contract("ij,ij->j", some, some), (some * some).sum(0))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("subscripts", ["abcd,dcba->", "abcd,cdef->ae", "abcd,dcef,ae->b"])
def test_an_endless_contraction_can_be_interrupted(subscripts, threads):
    endless = np.lib.stride_tricks.as_strided(np.ones(50_000), (3000,) * 4, (8, 16, 24, 40))
    operands = [endless, endless, endless[0, 0]][: subscripts.count(",") + 1]
    stop = ffi.callback("int32_t(void*)", lambda _: 1)
    contraction = Contraction(subscripts, *operands, interrupted=stop, threads=threads)
    assert lib.tuned_contract(contraction.pointer) == lib.TUNED_INTERRUPTED
