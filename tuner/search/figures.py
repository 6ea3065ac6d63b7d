"""Measures the figures that an entry shows, all on the same fresh problems."""

from collections.abc import Sequence
from statistics import geometric_mean

from tuned.plan import Plan
from tuned.profile import Entry
from tuner.search.bench import Bench, Case, OutOfTimeError
from tuner.search.confirmation import rounds_for
from tuner.search.race import DEFAULT
from tuner.timing import SAMPLE_SECONDS, gflops

_CASES = 4
_LONGEST_SAMPLE_SECONDS = 0.01


def measure_entry(
    bench: Bench,
    entry: Entry,
    classic: Plan | None,
    cases: Sequence[Case],
    seconds: float,
    until: float,
) -> tuple[Entry, list[Case]]:
    """`entry` with its figures, and the cases that there was time for: at least one.

    It aims to take `seconds`, and starts no further case after the time `until`.
    """
    plans = list(dict.fromkeys([entry.plan, DEFAULT, classic or DEFAULT]))
    used: list[Case] = []
    rates, speedups = [], []
    for case in cases[:_CASES]:
        if used and bench.now() >= until:
            break
        rounds = rounds_for(case) - 1
        # Operands that about fill a cache take many calls to reach the speed that benchmarks see.
        share = seconds / (len(cases[:_CASES]) * rounds * (len(plans) + 1))
        sample = min(max(share, SAMPLE_SECONDS), _LONGEST_SAMPLE_SECONDS)
        try:
            ours, numpys = bench.against_numpy(case, plans, rounds, sample)
        except OutOfTimeError:
            if used:
                break  # a confirmed plan must not be lost for the sake of its figures
            raise
        used.append(case)
        rates.append(gflops(case.problem, ours[0]))
        speedups.append([numpys / each for each in ours])
    means = dict(zip(plans, map(geometric_mean, zip(*speedups, strict=True)), strict=True))
    measured = entry._replace(
        gflops=geometric_mean(rates),
        speedup=means[entry.plan],
        default_speedup=means[DEFAULT],
        classic_speedup=means[classic] if classic else None,
    )
    return measured, used
