"""Which plan and how many threads a product gets, on this host and on made-up ones."""

import numpy as np
import pytest

from _tuned_engine import ffi, lib
from tuned import Plan, cache, explain
from tuned.native import text_of
from tuned.problem import DTYPES, ISAS, MODES, SOURCES, Problem, ProblemClass
from tuned.profile import Entry

LARGE = Problem(1000, 1000, 1000)
DESKTOP = {
    "isa": ISAS.index("avx2"),
    "l1_bytes": 32 << 10,
    "l2_bytes": 1 << 20,
    "l3_bytes": 32 << 20,
}


@pytest.fixture(autouse=True)
def no_profile():
    cache.install([])
    yield
    cache.activate()


def install(*entries, source="tuned"):
    cache.install((Entry(target, plan), source) for target, plan in entries)


def decide(problem, plan=None, **host):
    """The decision for C-ordered operands, which are never read."""
    size = np.dtype(problem.dtype).itemsize
    m, n, k = problem.m, problem.n, problem.k
    axis = ffi.new("tuned_axis*", [problem.batch, m * k * size, k * n * size, m * n * size])
    call = ffi.new("tuned_call*", {"m": m, "n": n, "k": k, "axes": axis, "axis_count": 1})
    call.dtype, call.mode = DTYPES.index(problem.dtype), MODES.index(problem.mode)
    call.threads = problem.threads
    for address, (matrix, columns) in enumerate(((call.a, k), (call.b, n), (call.c, n)), 1):
        matrix.data = ffi.cast("char*", address << 40)
        matrix.row_stride, matrix.column_stride = columns * size, size
    call.plan = plan_struct = plan.to_struct() if plan else ffi.NULL
    decision = ffi.new("tuned_decision*")
    assert (
        lib.tuned_decide(call, ffi.new("tuned_host*", DESKTOP | host), decision) == lib.TUNED_DONE
    )
    del plan_struct
    return decision


def plan_of(problem, **host):
    return Plan.from_struct(decide(problem, **host).plan)


@pytest.mark.parametrize(
    ("problem", "kind"),
    [
        (Problem(6, 3, 6), "tiny"),
        (Problem(5000, 1, 300), "vector"),
        (Problem(4, 4, 4, batch=1000), "stack"),
        (Problem(4, 4, 4, batch=1000, layout_b="B"), "tall_rows"),
        (Problem(150, 120, 200), "medium"),
        (LARGE, "large"),
        (Problem(9000, 20, 700), "tall_rows"),
        (Problem(20, 9000, 700, layout_b="F"), "tall_rows"),
        (Problem(9000, 20, 700, layout_a="F"), "tall_columns"),
        (Problem(20, 9000, 700), "tall_columns"),
        (Problem(40, 40, 90_000), "deep"),
        (Problem(3000, 3000, 30), "shallow"),
    ],
)
def test_kinds_of_shape(problem, kind):
    assert problem.classify().kind == kind


@pytest.mark.parametrize(
    ("host", "threads", "cause"),
    [
        ({"numpy_on_accelerate": 1}, 8, "Accelerate"),
        ({"isa": ISAS.index("neon")}, 8, "instruction set"),
        ({"isa": ISAS.index("baseline")}, 1, "instruction set"),
        ({}, 128, "threads"),
    ],
)
def test_hosts_never_measured_leave_big_float_products_to_numpy(host, threads, cause):
    large = LARGE._replace(threads=threads)
    for problem in (large, large._replace(m=150, n=120, k=200, dtype="complex64")):
        install((problem.classify(), Plan("packed")), source="shipped")
        assert plan_of(problem, **host).algorithm == "numpy"
        assert cause in text_of(decide(problem, **host).reason)
    for change in ({"dtype": "int32"}, {"dtype": "float16"}, {"mode": "reproducible"}, {"n": 8}):
        assert plan_of(large._replace(**change), **host).algorithm != "numpy"

    install((large.classify(), Plan("packed")))
    assert plan_of(large, **host).algorithm == "packed"


def test_tuning_with_few_threads_says_nothing_of_very_many():
    install((LARGE._replace(threads=8).classify(), Plan("packed")))
    assert plan_of(LARGE._replace(threads=16)).algorithm == "packed"
    assert plan_of(LARGE._replace(threads=17)).algorithm == "numpy"


def test_an_exact_entry_comes_before_its_class_and_the_default():
    install((LARGE, Plan("tiled")), (LARGE.classify(), Plan("recursive")))
    assert plan_of(LARGE).algorithm == "tiled"
    assert plan_of(LARGE._replace(m=1001)).algorithm == "recursive"
    assert SOURCES[decide(LARGE._replace(dtype="float32")).source] == "default"


@pytest.mark.parametrize(("threads", "tile"), [(1, 1), (2, 4), (7, 4), (9, 12), (16, 12)])
def test_the_nearest_tuned_thread_limit_serves(threads, tile):
    install(
        *((ProblemClass("float64", "large", threads=t), Plan("tiled", tile=t)) for t in (1, 4, 12))
    )
    assert plan_of(LARGE._replace(threads=threads)).tile == tile


def test_other_dtypes_inherit_a_plan_but_not_numpy():
    single = LARGE._replace(dtype="float32")
    install((single.classify(), Plan("tiled")))
    assert plan_of(single._replace(dtype="float16")).algorithm == "tiled"
    install((single.classify(), Plan("numpy")))
    assert plan_of(single).algorithm == "numpy"
    assert plan_of(single._replace(dtype="float16")).algorithm == "direct"
    assert plan_of(single._replace(mode="reproducible")).algorithm == "direct"


def test_fast_mode_takes_the_default_modes_plan_where_it_cannot_gain():
    fast = LARGE._replace(mode="fast")
    install((LARGE.classify(), Plan(kc=100)), (fast.classify(), Plan(kc=200, strassen_cutoff=400)))
    assert (plan_of(fast).kc, plan_of(fast).strassen_depth) == (200, 1)
    assert (plan_of(fast._replace(m=300)).kc, plan_of(fast._replace(m=300)).strassen_depth) == (
        100,
        None,
    )


def test_threads_grow_with_the_work_up_to_the_limit():
    sides = [8, 100, 200, 4000]
    used = [decide(Problem(s, s, s, threads=128), Plan()).threads for s in sides]
    assert used[0] == 1 < used[2] < used[3] == 128
    assert used == sorted(used)
    assert decide(Problem(200, 200, 200, threads=128), Plan(thread_work=10_000)).threads == 1


@pytest.mark.parametrize(
    ("problem", "split"),
    [
        (Problem(50_000, 16, 100), "m"),
        (Problem(16, 50_000, 100), "n"),
        (Problem(16, 16, 1_000_000), "k"),
        (Problem(8, 8, 8, batch=100_000), "stack"),
    ],
)
def test_threads_share_the_long_dimension(problem, split):
    for threads in (2, 16, 128):
        decision = decide(problem._replace(threads=threads))
        assert Plan.from_struct(decision.plan).split == split
        assert decision.threads >= min(threads, 16)


def test_cores_of_unequal_speed_get_spare_parts_and_blocks_for_the_smallest_cache():
    hybrid = plan_of(LARGE._replace(threads=14), l2_bytes=256 << 10)
    assert hybrid.parts > 1
    assert hybrid.kc * hybrid.nc * 8 <= 256 << 10


def test_a_derived_plan_derives_itself():
    a, b = np.ones((900, 300)), np.ones((300, 20))
    plan = explain(a, b).plan
    assert explain(a, b, plan=plan).plan == plan


def test_the_engine_itself_refuses_a_plan_out_of_range():
    entry = ffi.new("tuned_entry*")  # zero is no block size
    assert lib.tuned_install(entry, 1) == lib.TUNED_INVALID_PLAN
    call = ffi.new("tuned_call*", {"plan": ffi.addressof(entry[0], "plan")})
    assert lib.tuned_multiply(call) == lib.TUNED_INVALID_PLAN
