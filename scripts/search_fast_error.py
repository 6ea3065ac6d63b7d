"""Searches structured matrices for the largest error of fast mode.

    python scripts/search_fast_error.py [--draws 20] [--side 96] [--steps 872 ...] [FAMILY ...]

Prints each family's largest error with d levels of recursion, in the units of docs/accuracy.md and
divided by 3^d, among the products that did not fall back. Fails if one is over its bound.
Pairing without recursion (d = 0) needs a side of `paired_from`, and on threads of `copies_from`.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from structured_matrices import BIASED_FAMILIES, FAMILIES, Family, draw_operands, error_measure

import tuned

BOUND = 32
BIASED_BOUND = 256
# Depths and paired eighths. With neither, fast mode is the default mode.
METHODS = [method for method in itertools.product(range(4), (0, 7, 8)) if any(method)]
# The error is largest where the recursion ends in one whole chain, so k goes with the chains.
STEPS = (512, 872, 1744, 2047, 3488, 4096, 6976, 20000)
CHAINS = (32, 436, 873, 873, 2048)


class Finding(NamedTuple):
    error: float  # over 3^depth; 0 if the product fell back
    default_error: float
    depth: int
    case: str


def search(family: Family, seeds: range, side: int, steps: tuple[int, ...]) -> Iterator[Finding]:
    for seed in seeds:
        random = np.random.default_rng(seed)
        k, kc = int(random.choice(steps)), int(random.choice(CHAINS))
        dtype = ("float32", "float64")[seed % 2]
        a, b = draw_operands(family, seed, side, k, dtype)
        error_of = error_measure(a, b)
        default = tuned.multiply(a, b, plan=tuned.Plan(kc=kc))
        default_error = error_of(default)
        for depth, paired in METHODS:
            plan = tuned.Plan(kc=kc, strassen_cutoff=1, strassen_depth=depth, paired=paired)
            result = tuned.multiply(a, b, mode="fast", plan=plan)
            error = 0 if np.array_equal(result, default) else error_of(result) / 3**depth
            case = f"seed {seed}, {dtype}, k {k}, kc {kc}, d {depth}, paired {paired}"
            yield Finding(error, default_error, depth, case)


def main() -> None:
    families = FAMILIES | BIASED_FAMILIES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(families))
    parser.add_argument("--draws", type=int, default=20, help="of each family")
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--side", type=int, default=96, help="m and n")
    parser.add_argument("--steps", type=int, nargs="+", default=STEPS, help="values of k")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.draws)
    failed = []
    print("| Family | Ran fast | Default mode | d = 0 | 1 | 2 | 3 | Worst case |")
    for name in options.families or families:
        found = list(search(families[name], seeds, options.side, tuple(options.steps)))
        errors = [max(f.default_error for f in found)]
        errors += [max(f.error for f in found if f.depth == depth) for depth in range(4)]
        share, worst = np.mean([f.error > 0 for f in found]), max(found)
        cells = [name, f"{share:.0%}", *(f"{error:.1f}" for error in errors), worst.case]
        print(f"| {' | '.join(cells)} |", flush=True)
        if worst.error > (BIASED_BOUND if name in BIASED_FAMILIES else BOUND):
            failed.append(name)
    if failed:
        sys.exit(f"Over the bound: {', '.join(failed)}")


if __name__ == "__main__":
    main()
