"""Measures how much of a long tuning's speed a short one reaches.

Tunes twice from scratch, then times both winners of each class and the untuned default in turns,
on problems that neither run saw. The user's own cache is left alone.
"""

import argparse
import math
from contextlib import closing
from random import Random
from statistics import geometric_mean

from make_shipped_profile import tune_from_scratch

from tuned.plan import Plan
from tuned.problem import Target
from tuner.search.bench import Bench, Comparison, log_gain
from tuner.search.confirmation import rounds_for
from tuner.search.goals import Goal
from tuner.search.worker_bench import WorkerBench


def winners(budget: float, dtypes: list[str] | None) -> dict[Target, Plan]:
    result = tune_from_scratch(budget, dtypes)
    print(
        f"budget {budget:g} s: took {result.seconds:.1f} s, "
        f"{result.timing_seconds / result.seconds:.0%} of it timing; {result.trials} trials; "
        f"{sum(o.replaced for o in result.outcomes)} of {len(result.outcomes)} defaults replaced"
    )
    return {outcome.entry.target: outcome.entry.plan for outcome in result.outcomes}


def speeds(bench: Bench, target: Target, plan: Plan, reference: Plan) -> list[float]:
    """The plan's speed over the reference's on each of the class's fresh problems."""
    if plan == reference:
        return [1.0]
    goal = Goal(target, 1)
    cases = goal.fresh_cases(goal.search_cases(), Random(0))
    comparisons = (Comparison(case, plan, reference, rounds_for(case)) for case in cases)
    return [math.exp(log_gain(bench.compare(comparison))) for comparison in comparisons]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", type=float, default=120, help="seconds (default: 120)")
    parser.add_argument("--long", type=float, default=1200, help="seconds (default: 1200; 0: none)")
    parser.add_argument("--dtype", action="append")
    options = parser.parse_args()
    short = winners(options.short, options.dtype)
    rivals = {"the default": dict.fromkeys(short, Plan())}
    if options.long:
        rivals["the long run"] = winners(options.long, options.dtype)
    with closing(WorkerBench(math.inf)) as bench:
        for name, plans in rivals.items():
            print(f"The short run's speed over that of {name}:")
            means = []
            for target in (target for target in short if target in plans):
                found = speeds(bench, target, short[target], plans[target])
                means.append(geometric_mean(found))
                if short[target] != plans[target]:
                    print(
                        f"  {target}: {means[-1]:.3f}, at worst {min(found):.3f} ({short[target]})"
                    )
            print(f"  geometric mean of {len(means)} classes: {geometric_mean(means):.3f}")


if __name__ == "__main__":
    main()
