"""Times our products in alternation with calls of NumPy's and SciPy's BLAS and LAPACK.

"apart" is the sum of the two calls' times, each in a loop of its own. "NumPy" is the same
alternation with NumPy doing our product too. Times are microseconds for one pair of calls.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg

from tuned import multiply
from tuned.profile import this_cpu
from tuner.reference import describe_numpy

Call = Callable[[], object]

ROUNDS = 3
LOOP_SECONDS = 0.06
SPIN_SECONDS = 0.12  # for which OpenBLAS's threads stay busy after a call

# The other library's call, the size of its matrix, and the size of our product.
CASES: list[tuple[str, Callable[..., object], int, int]] = [
    ("numpy matmul", lambda a: a @ a, 128, 96),
    ("numpy matmul", lambda a: a @ a, 128, 128),
    ("numpy matmul", lambda a: a @ a, 256, 256),
    ("numpy matmul", lambda a: a @ a, 600, 600),
    ("numpy solve", lambda a: np.linalg.solve(a, a), 200, 400),
    ("numpy qr", np.linalg.qr, 200, 400),
    ("scipy cholesky", scipy.linalg.cholesky, 300, 300),
    ("scipy lu_factor", scipy.linalg.lu_factor, 400, 400),
]


def loop_microseconds(*calls: Call) -> float:
    time.sleep(SPIN_SECONDS)
    for call in calls:
        call()
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < LOOP_SECONDS:
        for call in calls:
            call()
        count += 1
    return 1e6 * elapsed / count


def positive_definite(size: int) -> np.ndarray:
    a = np.random.default_rng(size).random((size, size))
    return a + a.T + size * np.eye(size)


def main() -> None:
    print(f"{this_cpu().name}; {describe_numpy()}")
    print(f"{'theirs':20} {'ours':>5} {'mixed':>8} {'/ apart':>8} {'/ NumPy':>8}")
    for name, function, their_size, our_size in CASES:
        theirs = partial(function, positive_definite(their_size))
        a = positive_definite(our_size)
        ours, numpys = (
            partial(product, a, a, np.empty_like(a)) for product in (multiply, np.matmul)
        )
        loops = [(theirs,), (ours,), (theirs, ours), (theirs, numpys)]
        rounds = [[loop_microseconds(*calls) for calls in loops] for _ in range(ROUNDS)]
        alone, our_own, mixed, all_numpy = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{f'{name} {their_size}':20} {our_size:5} {mixed:8.0f}"
            f" {mixed / (alone + our_own):8.2f} {mixed / all_numpy:8.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
