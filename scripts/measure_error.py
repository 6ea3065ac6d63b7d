"""Measures each mode's rounding error against a product in higher precision.

    python scripts/measure_error.py [--size 2048]

Prints the largest error of an entry, in units of eps * k * (mean |entry| of its row of a) *
(mean |entry| of its column of b). Fast mode's figure is the default's where it declined the data.
"""

import argparse
import functools
from collections.abc import Callable, Iterator

import numpy as np

import tuned
from tuner.operands import Array

SAMPLED_ROWS = 24


def fast(levels: int) -> Callable[[Array, Array], Array]:
    plan = tuned.Plan(strassen_cutoff=1, strassen_depth=levels, paired=5)
    return functools.partial(tuned.multiply, mode="fast", plan=plan)


PRODUCTS: dict[str, Callable[[Array, Array], Array]] = {
    "NumPy": np.matmul,
    "accurate": tuned.multiply,
    "reproducible": functools.partial(tuned.multiply, mode="reproducible"),
    **{f"fast, {levels} levels": fast(levels) for levels in (1, 2, 3)},
}


def matrices(size: int) -> Iterator[tuple[str, Array, Array]]:
    random = np.random.default_rng(0)
    a, b = random.standard_normal((2, size, size))
    scales = 10 ** random.uniform(-6, 6, size)
    yield "normal", a, b
    yield "uniform in (0, 1)", random.random(a.shape), random.random(a.shape)
    yield "exponential", random.exponential(size=a.shape), random.exponential(size=a.shape)
    yield "normal plus 1000", a + 1000, b + 1000
    yield "triangular", np.triu(a), np.triu(b)
    yield "rows and columns over 12 decades", a * scales[:, None], b * scales


def largest_error(result: Array, a: Array, b: Array, rows: Array, exact: Array) -> float:
    means = np.outer(abs(a[rows]).mean(axis=1, dtype=float), abs(b).mean(axis=0, dtype=float))
    unit = np.finfo(a.dtype).eps * a.shape[1] * means
    return float((abs(result[rows] - exact) / unit).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048)
    size = parser.parse_args().size
    rows = np.linspace(0, size - 1, SAMPLED_ROWS).astype(int)
    for dtype in ("float32", "float64"):
        print(f"| {dtype} | {' | '.join(PRODUCTS)} |")
        for name, *pair in matrices(size):
            a, b = (x.astype(dtype) for x in pair)
            exact = a[rows].astype(np.longdouble) @ b.astype(np.longdouble, order="F")
            errors = (largest_error(f(a, b), a, b, rows, exact) for f in PRODUCTS.values())
            print(f"| {name} | {' | '.join(f'{error:.3g}' for error in errors)} |")


if __name__ == "__main__":
    main()
