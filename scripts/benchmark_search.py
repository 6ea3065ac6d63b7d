"""Compares the search with random search, on timings that were recorded once and are replayed.

    python scripts/benchmark_search.py record FILE M N K [LAYOUTS]
    python scripts/benchmark_search.py replay FILE...

`record` times every plan of a coarse grid on one float64 problem, several times over. That needs
an idle machine, or the best plan is merely the luckiest. `replay` counts the trials until a search
has tried a plan within 3% of the grid's best. The search steers by single recordings, noise and
all, and is charged for the classic plans. Its rivals never repeat a plan.
"""

import argparse
import itertools
import json
import math
from collections import Counter
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import Any, cast

import numpy as np

from tuned.plan import Plan
from tuned.problem import Problem
from tuned.profile import this_cpu
from tuner.fleet import quiet_optuna
from tuner.search.bench import Bench, Case, Comparison, log_gain
from tuner.search.goals import Goal
from tuner.search.proposer import Experience, Proposer
from tuner.search.race import DEFAULT, Race
from tuner.search.space import Knob, Space, classic_plans
from tuner.search.worker_bench import WorkerBench
from tuner.timing import Seconds

GRID: dict[str, list[Any]] = {
    "algorithm": ["tiled", "recursive", "packed", "direct"],
    "tile": [32, 96, 384],
    "cutoff": [128, 1024],
    "leaf": [32, 96, 384],
    "mr": [4, 8, 12],
    "kc": [48, 192, 1024],
    "mc": [32, 512],
    "form": ["rows", "columns", "dots"],
    "pack": ["none", "a", "b"],
    "prefetch_next": [0, 24],
}
PASSES, ROUNDS = 3, 6
SEEDS = 20
MOST_TRIALS = 300
NEAR = math.log(0.97)


class Recording:
    """The log-gains over the default of every plan in a grid. It answers the race's timings."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.problem = Problem(**document["problem"])
        self.space = make_space(document["grid"], Plan.from_dict(document["derived"]))
        passes = (np.array(document["thousandths"]).T / 1000).tolist()
        self._passes = dict(zip(every_plan(self.space), passes, strict=True))
        self.gains: dict[Plan, float] = {plan: median(g) for plan, g in self._passes.items()}
        self.gains[DEFAULT] = 0.0
        self.best = max(self.gains.values())
        self._random = Random()

    def now(self) -> float:
        return 0.0

    def compare(self, comparison: Comparison) -> Seconds:
        return np.array([[1, math.exp(self._random.choice(self._passes[comparison.plan]))]])

    def is_near_best(self, plan: Plan) -> bool:
        return self.gains[plan] >= self.best + NEAR

    def trials_of_search(self, seed: int) -> int:
        self._random.seed(seed)
        race = Race(cast(Bench, self), Goal(self.problem, 1).search_cases())
        proposer = Proposer(self.space, Random(seed), Experience(), Counter())
        plan: Plan | None = DEFAULT
        while plan and not self.is_near_best(plan) and len(race.standings) < MOST_TRIALS:
            if plan := proposer.ask():
                proposer.tell(plan, race.run(plan, math.inf).score)
        return len(classic_plans()) + len(race.standings)

    def trials_of_random_search(self, seed: int) -> int:
        """Draws an algorithm and then its parameters, as Optuna's RandomSampler does."""
        sizes = Counter(plan.algorithm for plan in self.gains)
        random = Random(seed)
        order = {plan: random.expovariate(1 / sizes[plan.algorithm]) for plan in self.gains}
        return self._trials_along(sorted(order, key=order.__getitem__))

    def trials_of_shuffled_grid(self, seed: int) -> int:
        """A harder rival: nearly all of the grid's plans are `direct`, which usually wins."""
        return self._trials_along(Random(seed).sample(list(self.gains), len(self.gains)))

    def _trials_along(self, plans: list[Plan]) -> int:
        return 1 + list(map(self.is_near_best, plans)).index(True)


def make_space(grid: dict[str, list[Any]], derived: Plan) -> Space:
    knobs = (
        Knob((name,), tuple((value,) for value in values), ordered=isinstance(values[0], int))
        for name, values in grid.items()
    )
    return Space(list(knobs), [derived])


def every_plan(space: Space) -> list[Plan]:
    plans = []
    for (algorithm,) in space.knobs[0].settings:
        knobs = space.knobs_of(str(algorithm))[1:]
        for settings in itertools.product(*([(None,), *knob.settings] for knob in knobs)):
            values = {knob.name: value for knob, (value,) in zip(knobs, settings, strict=True)}
            named = None if algorithm in space.algorithms else algorithm
            plans.append(Plan.from_dict(values | {"algorithm": named}))
    return plans


def record(problem: Problem) -> dict[str, Any]:
    bench, case = WorkerBench(math.inf), Case(problem)
    try:
        derived = bench.derived_plan(case)
        plans = every_plan(make_space(GRID, derived))
        thousandths = [
            [
                round(1000 * log_gain(bench.compare(Comparison(case, p, DEFAULT, ROUNDS))))
                for p in plans
            ]
            for _ in range(PASSES)
        ]
    finally:
        bench.close()
    return {
        "cpu": str(this_cpu()),
        "problem": problem._asdict(),
        "grid": GRID,
        "derived": derived.as_dict(),
        "thousandths": thousandths,
    }


def replay(path: Path) -> dict[str, float]:
    """The mean trials that each way of searching needs."""
    recording = Recording(json.loads(path.read_text()))
    print(
        f"{recording.problem.describe()}: the best of {len(recording.gains)} plans is "
        f"{math.exp(recording.best):.2f}x the default, and "
        f"{sum(map(recording.is_near_best, recording.gains))} are within 3% of it"
    )
    ways = {
        "the search": recording.trials_of_search,
        "random search": recording.trials_of_random_search,
        "the shuffled grid": recording.trials_of_shuffled_grid,
    }
    with quiet_optuna():
        counts = {name: list(map(trials, range(SEEDS))) for name, trials in ways.items()}
    means = {name: fmean(each) for name, each in counts.items()}
    print("   mean trials:", ", ".join(f"{name} {mean:.0f}" for name, mean in means.items()))
    if stopped := sum(count > MOST_TRIALS for count in counts["the search"]):
        print(f"   {stopped} of the searches were stopped unfinished, so their mean is too low")
    return means


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    recorder = commands.add_parser("record")
    recorder.add_argument("file", type=Path)
    recorder.add_argument("sizes", type=int, nargs=3)
    recorder.add_argument("layouts", nargs="?", default="CC")
    commands.add_parser("replay").add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    if options.command == "record":
        (m, n, k), (layout_a, layout_b) = options.sizes, options.layouts
        document = record(Problem(m, n, k, layout_a=layout_a, layout_b=layout_b))
        options.file.write_text(json.dumps(document, separators=(",", ":")) + "\n")
    else:
        results = list(map(replay, options.files))
        ours, *rivals = ((name, sum(means[name] for means in results)) for name in results[0])
        for name, trials in rivals:
            print(f"In all, the search needs {ours[1] / trials:.2f} of the trials of {name}.")


if __name__ == "__main__":
    main()
