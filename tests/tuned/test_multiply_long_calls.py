"""Long products share the interpreter: the GIL, signals, shutdown and memory."""

import contextlib
import signal
import sys
import threading
import time

import numpy as np
import pytest
from product_support import ENGINE_ALGORITHMS, OWN, run_script

from tuned import Plan, multiply


def endless(m, n, k, dtype="float64", stack=()):
    """Operands that take no memory and far too long."""
    one = np.ones((), dtype)
    return np.broadcast_to(one, (*stack, m, k)), np.broadcast_to(2 * one, (*stack, k, n))


@contextlib.contextmanager
def alarms(handler):
    """Calls `handler` on the main thread after every 20 ms of work, as signals from outside would.

    By the wall clock, a busy host could bring the first signal before the product had begun.
    """

    def handle(*_):
        handler()
        # A timer that repeats would enter a slow handler again, without end.
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)

    previous = signal.signal(signal.SIGVTALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("operands", "plan"),
    [
        *((endless(600, 600, 10**9), Plan(name)) for name in ENGINE_ALGORITHMS),
        (endless(1, 1, 10**13), OWN),
        (endless(1, 1, 10**13), Plan("standard")),
        (endless(8, 8, 10**12, "float32"), OWN),
        (endless(2, 2, 10**7, stack=(10**5,)), OWN),
        (endless(300, 300, 10**9, "complex64"), Plan("packed")),
        (endless(300, 300, 10**9, "float16"), OWN),
        (endless(300, 300, 10**10, "int64"), OWN),
        (endless(300, 300, 10**10, "int8"), OWN),
    ],
)
def test_ctrl_c_ends_a_long_product(operands, plan):
    with pytest.raises(KeyboardInterrupt), alarms(interrupt):
        multiply(*operands, plan=plan)
    assert multiply(np.ones((300, 300)), np.ones((300, 300))).min() == 300


def test_a_signal_handler_may_multiply():
    ones, results = np.ones((200, 200)), []

    def handler():
        results.append(multiply(ones, ones).min())
        if len(results) == 2:
            interrupt()

    with pytest.raises(KeyboardInterrupt), alarms(handler):
        multiply(*endless(600, 600, 10**9), plan=Plan("packed"))
    assert results == [200, 200]


def test_other_threads_run_during_a_large_product_but_not_a_small_one():
    small, large = np.ones((8, 8)), np.ones((300, 300))
    turns, done = [], threading.Event()

    def take_turns():
        while not done.is_set():
            turns.append(None)
            time.sleep(1e-4)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the GIL now changes hands only when it is released
    thread = threading.Thread(target=take_turns)
    try:
        thread.start()
        before = len(turns)
        for _ in range(10_000):
            multiply(small, small, plan=Plan("direct"))
        assert len(turns) == before
        assert any(multiply(large, large)[0, 0] and len(turns) > before for _ in range(5000))
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()


def test_daemon_threads_may_be_multiplying_at_exit():
    script = """
        import threading, time, numpy as np, tuned

        def work(size):
            while True:
                tuned.multiply(np.ones((size, size)), np.ones((size, size), "float32"))

        for size in (50, 60, 300):
            threading.Thread(target=work, args=(size,), daemon=True).start()
        time.sleep(0.05)
        print("done")
    """
    assert run_script(script) == "done\n"


def test_ctrl_c_works_when_the_import_was_on_another_thread():
    script = """
        import signal, threading, numpy as np
        thread = threading.Thread(target=__import__, args=("tuned",))
        thread.start()
        thread.join()
        import tuned
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        a = np.broadcast_to(1, (600, 10**10))
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            tuned.multiply(a, a.T)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(script) == "interrupted\n"


@pytest.mark.unsanitized
def test_a_result_that_cannot_be_allocated():
    with pytest.raises(MemoryError):
        multiply(*endless(2**28, 2**28, 1))


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_no_memory_for_working_space():
    script = """
        import resource, numpy as np, psutil, tuned
        a, b, out = np.ones((3, 1500, 1500))
        plan = tuned.Plan("packed", pack="both", mc=1500, kc=1500, nc=1500)
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms, limits[1]))
        try:
            tuned.multiply(a, b, out, plan=plan)
        except MemoryError:
            resource.setrlimit(resource.RLIMIT_AS, limits)
            print(tuned.multiply(a[:200], b, plan=plan).min())
    """
    assert run_script(script) == "1500.0\n"
