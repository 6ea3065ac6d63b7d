"""Which plan and how many threads a product gets, on this host and on made-up ones."""

import numpy as np
import pytest
from product_support import normal

from _tuned_engine import ffi, lib
from tuned import Plan, cache, explain, multiply
from tuned.native import text_of
from tuned.problem import SOURCES, Problem, ProblemClass
from tuned.profile import Entry
from tuned.schedule import decision_for

LARGE = Problem(1000, 1000, 1000)
DESKTOP = {
    "isa": "avx2",
    "l1_bytes": 32 << 10,
    "l2_bytes": 1 << 20,
    "l3_bytes": 32 << 20,
    "cores_per_cache": 8,
}


@pytest.fixture(autouse=True)
def no_profile():
    cache.install([])
    yield
    cache.activate()


def install(*entries, source="tuned"):
    cache.install((Entry(target, plan), source) for target, plan in entries)


def decide(problem, plan=None, **host):
    return decision_for(problem, plan, DESKTOP | host, None)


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
        ({"isa": "neon"}, 8, "instruction set"),
        ({"isa": "baseline"}, 1, "instruction set"),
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
    sides = [8, 60, 120, 4000]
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


def test_blocks_fit_the_smallest_cache():
    hybrid = plan_of(LARGE._replace(threads=14), l2_bytes=256 << 10)
    assert hybrid.kc * hybrid.nc * 8 <= 256 << 10


def test_a_plan_forces_its_cut_only_at_the_limit_that_it_was_tuned_for():
    flat = Problem(64, 50_000, 100, threads=2)
    for target in flat, flat.classify():
        install((target, Plan(split="m", parts=1, kc=50)))
        assert (plan_of(flat).split, plan_of(flat).kc) == ("m", 50)
        many = plan_of(flat._replace(threads=16))
        assert (many.split, many.kc) == ("n", 50)


def test_an_entry_for_one_tiny_problem_leaves_the_others_their_path():
    install((Problem(5, 6, 7), Plan("tiled", tile=2)))
    a, b = normal((5, 7)), normal((7, 6))
    assert explain(a, b).schedule.path == "blocked"
    assert np.array_equal(multiply(a, b), multiply(a, b, plan=Plan("tiled", tile=2)))
    assert not np.array_equal(multiply(a, b), multiply(a, b, plan=Plan()))
    for left, right in (a[:4], b), (a, b[:, :5].copy()), (a.astype("f4"), b.astype("f4")):
        assert explain(left, right).schedule.path == "tiny"


def test_an_entry_for_a_tiny_class_serves_its_dtypes_only():
    install((ProblemClass("float32", "tiny"), Plan("tiled", tile=2)))
    for dtype, is_served in ("float32", True), ("complex64", True), ("float64", False):
        a, b = normal((5, 17), dtype), normal((17, 6), dtype)
        assert np.array_equal(multiply(a, b), multiply(a, b, plan=Plan())) != is_served


def test_a_repeated_call_follows_a_new_profile():
    a, b = normal((90, 300)), normal((300, 80))
    before = multiply(a, b)
    install((Problem(90, 80, 300), Plan(kc=7)))
    assert np.array_equal(multiply(a, b), multiply(a, b, plan=Plan(kc=7)))
    assert not np.array_equal(multiply(a, b), before)


def test_the_engine_itself_refuses_a_plan_out_of_range():
    entry = ffi.new("tuned_entry*")  # zero is no block size
    assert lib.tuned_install(entry, 1, ffi.NULL) == lib.TUNED_INVALID_PLAN
    call = ffi.new("tuned_call*", {"plan": ffi.addressof(entry[0], "plan")})
    assert lib.tuned_multiply(call) == lib.TUNED_INVALID_PLAN


def test_a_set_stride_acts_as_the_power_of_two_below_it():
    def plans(set_stride):
        squares = [Problem(n, n, n) for n in (120, 128, 160, 192, 240)]
        coefficients = {"set_stride": set_stride, "straddling": 0, "spread": 0}
        found = [decision_for(p, Plan(pack="none"), DESKTOP, coefficients) for p in squares]
        return [(Plan.from_struct(one.plan), one.seconds) for one in found]

    assert plans(640) == plans(512) != plans(4096)


def plan_under(problem, **coefficients):
    return Plan.from_struct(decision_for(problem, None, DESKTOP, coefficients).plan)


@pytest.mark.parametrize(("n", "is_crowded"), [(1024, True), (1025, True), (1040, False)])
def test_more_rows_than_a_set_has_ways_are_packed_if_they_are_about_a_page_apart(n, is_crowded):
    problem = Problem(256, n, 12, "float32")
    assert plan_under(problem, ways=8).pack == ("b" if is_crowded else "none")
    assert plan_under(problem, ways=16).pack == "none"


def test_many_rows_pack_a_b_that_would_come_from_l2_and_few_rows_do_not():
    assert plan_under(Problem(480, 48, 500), straddling=0.1).pack == "b"
    assert plan_under(Problem(480, 48, 500), straddling=0).pack == "none"
    assert plan_under(Problem(24, 24, 500), straddling=0.1).pack == "none"


def test_a_big_a_is_packed_only_if_many_blocks_of_b_pass_it():
    assert plan_under(Problem(2000, 2000, 2000), reread=0.1).pack == "both"
    assert plan_under(Problem(2000, 2000, 2000), reread=0).pack == "b"
    assert plan_under(Problem(2000, 100, 2000), reread=0.1).pack == "b"


@pytest.mark.parametrize(
    ("side", "form"), [(48, "dots"), (100, "dots"), (33, "rows"), (64, "rows")]
)
def test_a_small_result_with_a_long_k_is_fetched_ahead_in_blocks_that_span_it(side, form):
    plan = plan_of(Problem(side, side, 100_000, layout_b="G"), plan=Plan(form=form))
    assert (plan.nc, plan.prefetch_next > 0) == (side, True)


def test_packing_a_for_its_rereading_gives_the_bits_of_the_plan_that_reports_it():
    cache.install([], {"reread": 0.4, "l2_share": 0.05, "masked_edge": 20})
    a = normal((lib.tuned_this_host().l2_bytes // 4096 + 70, 512))
    for n in 97, 130, 321:
        b = normal((512, n), seed=2)
        assert np.array_equal(multiply(a, b), multiply(a, b, plan=explain(a, b).plan))


def test_a_transposed_a_is_packed_if_the_lines_of_its_steps_outgrow_l1():
    assert plan_of(Problem(230, 2224, 300, "float32", layout_a="F")).pack == "both"
    assert plan_of(Problem(230, 2224, 100, "float32", layout_a="F")).pack == "b"


def test_steps_that_lie_pages_apart_are_read_in_thinner_blocks():
    depths = {"least_depth": 64, "paged_depth": 32}
    assert plan_under(Problem(12, 900, 4000, "float32"), **depths).kc == 32
    assert plan_under(Problem(12, 200, 4000, "float32"), **depths).kc == 64


def test_a_big_result_has_no_lookahead_if_k_is_too_short():
    problem = Problem(5000, 5000, 4)
    assert plan_under(problem, fetching_depth=4).prefetch_next > 0
    assert plan_under(problem, fetching_depth=5).prefetch_next == 0


def test_a_scan_for_narrow_entries_starts_sooner_where_integers_multiply_slowly():
    coefficients = {"narrow_from": 40, "multiply_int32": 0.25, "multiply_int64": 1}
    sizes = {
        dtype: plan_under(Problem(100, 100, 100, dtype), **coefficients).narrow_from
        for dtype in ("int32", "int64", "uint64")
    }
    assert sizes == {"int32": 40, "int64": 10, "uint64": 10}


def test_threads_do_not_meet_to_share_what_lies_in_l2():
    assert decide(Problem(200, 200, 200, layout_a="C", layout_b="F", threads=2)).team_size == 1
    assert decide(Problem(2000, 2000, 2000, threads=8), Plan(split="m")).team_size == 8


def test_a_small_symmetric_result_is_mirrored_if_its_tiles_start_on_the_diagonal():
    assert decide(Problem(8, 8, 20_000, layout_a="F", layout_b="G"), Plan(mr=4)).mirrors
