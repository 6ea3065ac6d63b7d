"""What a program may do around its products. `python guest_scenarios.py NAME` plays one."""

import atexit
import contextlib
import itertools
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import threadpoolctl
from numpy.testing import assert_raises

from tuned import Plan, einsum, gemm, multiply

MIB = 1 << 20
DTYPES = ["bool", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex128"]
ALGORITHMS = ["standard", "tiled", "recursive", "packed", "direct"]


def operands(m, n, k, dtype="float64"):
    """Small whole numbers, whose product is the same in any order of summation."""
    random = np.random.default_rng([m, n, k])
    return random.integers(3, size=(m, k)).astype(dtype), random.integers(3, size=(k, n)).astype(
        dtype
    )


A, B = operands(400, 400, 400)
PRODUCT = A @ B


def check_product(_=None):
    assert np.array_equal(multiply(A, B), PRODUCT)


def thread_states(*, ours):
    """Of our workers or of OpenBLAS's threads: R for running, S for sleeping."""
    stats = []
    for task in Path("/proc/self/task").iterdir():
        if int(task.name) != os.getpid():
            with contextlib.suppress(OSError):  # it has just ended
                stats.append((task / "stat").read_text())
    return [stat.rpartition(") ")[2][0] for stat in stats if ("(tuned-gemm)" in stat) == ours]


def wait_until(condition):
    while not condition():
        time.sleep(0.001)


def keep_multiplying(a, b, stop=None):
    while not (stop and stop.is_set()):
        multiply(a, b)


@contextlib.contextmanager
def address_space_used_up():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def peak_growth(action):
    """By how many bytes the resident memory rose at most."""
    Path("/proc/self/clear_refs").write_text("5")
    before = psutil.Process().memory_info().rss
    action()
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 - before


def idle_workers_sleep():
    check_product()
    wait_until(lambda: set(thread_states(ours=True)) == {"S"})


def workers_are_not_pinned():
    check_product()
    for task in Path("/proc/self/task").iterdir():
        assert os.sched_getaffinity(int(task.name)) == os.sched_getaffinity(0)


def both_sides_of_a_fork_multiply():
    check_product()
    wait_until(lambda: thread_states(ours=True))
    child = os.fork()
    wait_until(lambda: not thread_states(ours=True))  # or Python would warn of them
    check_product()
    wait_until(lambda: thread_states(ours=True))
    if child == 0:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def processes_start_while_a_thread_multiplies():
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_multiplying, A, B, stop)
        for _ in range(5):
            subprocess.run(["true"], check=True)
            subprocess.run(["true"], check=True, preexec_fn=os.getpid)
        for method in multiprocessing.get_all_start_methods():
            with multiprocessing.get_context(method).Pool(1) as children:
                children.map(check_product, range(2))
        stop.set()
        busy.result()


def two_hundred_threads_get_the_serial_answers():
    random = np.random.default_rng(0)
    shapes = random.integers(1, 260, size=(200, 3))
    pairs = [(random.random((m, k)), random.random((k, n))) for m, n, k in shapes]
    serial = [multiply(a, b) for a, b in pairs]
    start = threading.Barrier(len(pairs))

    def agrees(pair, expected):
        start.wait()
        return all(np.array_equal(multiply(*pair), expected) for _ in range(3))

    with ThreadPoolExecutor(len(pairs)) as pool:
        assert all(pool.map(agrees, pairs, serial))


def on_the_smallest_stack(function):
    # Newer Pythons need more than 32 KiB for themselves.
    for size in range(32 << 10, MIB, 4 << 10):
        with contextlib.suppress(ValueError):
            threading.stack_size(size)
            break
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def the_smallest_thread_stack_is_enough_for_casts_stacks_and_contractions():
    shapes = [((150, 140), (140, 130)), ((300, 300), (300,)), ((999, 3, 3), (999, 3, 3))]
    shapes += [((500, 7, 9), (500, 9, 6)), ((5000, 3), (3, 3))]
    dtypes = [("f8", "f8"), ("i1", ">f8"), (">i4", "c16"), ("c8", "f8"), ("f2", ">f2")]

    def compute():
        results = []
        for (a_shape, b_shape), (a_dtype, b_dtype) in itertools.product(shapes, dtypes):
            a, b = np.ones(a_shape, a_dtype), np.ones(b_shape, b_dtype)
            result = multiply(a, b)
            cast = multiply(a, b, out=np.empty(result.shape, ">c16"))
            twice = gemm(a, b, result.copy(), 1, 1)
            results += [x / a_shape[-1] for x in (result, cast, twice / 2)]
        for dtype in "f8", "c8", "i1", "f2":
            x, y = np.ones((4, 30, 20, 5), dtype), np.ones((5, 20, 9, 4), "f4")
            results.append(einsum("abcd,dcea->eb", x, y) / 400)
            results.append(einsum("abcd,dcea,abcd,dcfa->bef", x, y, x, y) / 400)
        return results

    assert all((result == 1).all() for result in on_the_smallest_stack(compute))


def the_smallest_thread_stack_is_enough():
    cases = [
        (operands(*shape, dtype), options)
        for dtype in DTYPES
        for shape in [(3, 3, 3), (150, 130, 140), (1, 300, 300), (5, 4, 500)]
        for options in [
            *({"plan": Plan(algorithm)} for algorithm in [None, *ALGORITHMS]),
            {"mode": "reproducible"},
            {"mode": "fast", "plan": Plan(strassen_cutoff=64, strassen_depth=2)},
        ]
    ]
    results = on_the_smallest_stack(lambda: [multiply(*pair, **options) for pair, options in cases])
    for result, ((a, b), _) in zip(results, cases, strict=True):
        assert np.array_equal(
            result, (a.real.astype(float) @ b.real).astype(np.int64).astype(a.dtype)
        )


def exit_while_daemon_threads_multiply():
    endless = np.broadcast_to(1.0, (64, 1 << 40))
    for pair in [(A, B), (endless, endless.T)]:
        threading.Thread(target=keep_multiplying, args=pair, daemon=True).start()
    atexit.register(check_product)

    class SlowToGo:
        def __del__(self, sleep=time.sleep):
            sleep(0.5)  # so that the threads meet an interpreter that is shutting down

    sys.modules["slow_to_go"] = SlowToGo()
    time.sleep(0.05)


def a_product_goes_on_when_no_thread_can_start():
    with threadpoolctl.threadpool_limits(1):
        check_product()  # maps this thread's scratch
    out = np.empty_like(PRODUCT)
    with address_space_used_up():
        multiply(A, B, out=out)
    assert not thread_states(ours=True)
    assert np.array_equal(out, PRODUCT)
    wait_until(lambda: check_product() or thread_states(ours=True))


def a_failed_allocation_is_a_memory_error():
    out = np.empty_like(PRODUCT)
    plan = Plan("packed")
    with assert_raises(MemoryError), address_space_used_up():
        multiply(A, B, out=out, plan=plan)
    check_product()


def ctrl_c_ends_any_long_product_within_a_second():
    def endless(shape, dtype="float64"):
        return np.broadcast_to(np.zeros((), dtype), shape)

    k = 1 << 40
    cases = [
        *((endless((64, k), dtype), endless((k, 48), dtype), {}) for dtype in DTYPES),
        *((endless((64, k)), endless((k, 48)), {"plan": Plan(name)}) for name in ALGORITHMS),
        (endless(k), endless(k), {}),
        (endless((100_000, 2, 1 << 18)), endless((100_000, 1 << 18, 2)), {}),
        (endless((64, k)), endless((k, 48)), {"mode": "reproducible"}),
    ]
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    for a, b, options in cases:
        started = time.thread_time()  # which, unlike the wall clock, a busy machine cannot stretch
        with assert_raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            multiply(a, b, **options)
        assert time.thread_time() - started < 1, (a.shape, a.dtype, options)
    check_product()


def scratch_stays_under_64_mib_a_thread():
    greedy = Plan("packed", mc=4096, kc=4096, nc=8192)
    for shape, dtype, plan in [
        ((16, 6000, 4000), "float64", greedy),
        ((6000, 16, 4000), "float64", greedy),
        ((8, 8, 3_000_000), "float32", None),
        ((4200, 4200, 8), "float16", None),
        ((4200, 4200, 8), "int8", None),
    ]:
        m, n, k = shape
        a, b, out = np.ones((m, k), dtype), np.ones((k, n), dtype), np.ones((m, n), dtype)
        # A new thread has no scratch yet.
        with ThreadPoolExecutor(1) as pool:
            growth = peak_growth(lambda: pool.submit(multiply, a, b, out, plan=plan).result())  # noqa: B023
        assert growth <= 65 * MIB, (shape, dtype, growth)


def memory_does_not_grow_with_calls_or_finished_threads():
    def run_threads():
        for _ in range(100):
            thread = threading.Thread(target=check_product)
            thread.start()
            thread.join()

    run_threads()
    assert peak_growth(run_threads) < 16 * MIB


def openblas_threads_sleep_for_our_product_and_spin_again_later():
    """With OPENBLAS_THREAD_TIMEOUT=30, left alone they would spin for a quarter of a second."""
    check_product()
    import scipy.linalg  # its wheel brings a second OpenBLAS, after the engine has looked for them
    from threadpoolctl import ThreadpoolController

    libraries = len(ThreadpoolController().select(internal_api="openblas"))

    def spinning():
        return thread_states(ours=False).count("R")

    def spinners_give_way():
        np.linalg.solve(A, B)
        scipy.linalg.lu_factor(A)
        before, deadline = spinning(), time.monotonic() + 0.05
        while spinning() and time.monotonic() < deadline:
            multiply(A, B)
        return before >= libraries and spinning() == 0

    time.sleep(0.1)
    assert sum(spinners_give_way() for _ in range(10)) >= 5


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    globals()[sys.argv[1]]()
