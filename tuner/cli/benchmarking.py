"""`tune bench`."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pandas as pd

from tuned.problem import Problem, count_threads
from tuner.benchmark import COMPARED_ALGORITHMS, LONGEST_SECONDS, MULTIPLY, bench
from tuner.cli.terminal import print_table, progress_bar, say
from tuner.reports.export import write_csv
from tuner.reports.wording import duration, figure

_LEFT_OUT = "left out"


def bench_and_print(*, csv: Path | None, **settings: Any) -> None:
    """Run `tuner.bench` and print its tables."""
    with progress_bar() as show_progress:
        table = bench(**settings, progress=show_progress)
    if csv:
        write_csv(csv, table)
    is_ladder = settings["workload"] is None
    say(f"{table['cpu'].iloc[0]}, beside {table['reference'].iloc[0]}", "bold")
    for _, part in table.groupby(["dtype", "threads"] if is_ladder else ["threads"], sort=False):
        threads = count_threads(part["threads"].iloc[0])
        say()
        say(f"{part['dtype'].iloc[0]} squares, {threads}" if is_ladder else threads, "bold")
        _print_speeds(part[part["algorithm"] == MULTIPLY], is_ladder)
        if settings["algorithms"]:
            say()
            _print_algorithms(part, is_ladder)
    if is_ladder:
        say()
        say("Time ratio: over the size before. 8 is ideal; a jump shows a cache cliff.")
    if table["seconds"].isna().any():
        say(f"Sizes are {_LEFT_OUT} where one product would take over {LONGEST_SECONDS:g} s.")


def _print_speeds(part: pd.DataFrame, is_ladder: bool) -> None:
    def cells(row: dict[Any, Any]) -> list[str]:
        speeds = [figure(row["gflops"]), figure(row["reference_gflops"])]
        timing = [duration(row["seconds"]), *speeds, figure(row["speedup"], "x")]
        if is_ladder:
            return [str(row["n"]), *timing, figure(row["time_ratio"])]
        problem = Problem._make(row[field] for field in Problem._fields)
        return [row["name"], *timing, problem.describe()]

    headers = [">time", ">GFLOP/s", ">NumPy's", ">vs NumPy"]
    headers = [">n", *headers, ">time ratio"] if is_ladder else ["name", *headers, "problem"]
    print_table(headers, map(cells, part.to_dict("records")))
    say(f"Geometric mean: {figure(geometric_mean(part['speedup']), 'x')} NumPy's speed.")


def _print_algorithms(part: pd.DataFrame, is_ladder: bool) -> None:
    def cell(gflops: float, time_ratio: float) -> str:
        if pd.isna(gflops):
            return _LEFT_OUT
        return f"{figure(gflops)} ({figure(time_ratio):>4})" if is_ladder else figure(gflops)

    ours = part[part["algorithm"] == MULTIPLY]
    columns = [list(ours["n"].astype(str) if is_ladder else ours["name"])]
    for algorithm in COMPARED_ALGORITHMS:
        own = part[part["algorithm"] == algorithm]
        columns.append(list(map(cell, own["gflops"], own["time_ratio"])))
    columns.append(list(map(figure, ours["reference_gflops"])))
    say("GFLOP/s (and time ratio) by algorithm:" if is_ladder else "GFLOP/s by algorithm:")
    headers = [">n" if is_ladder else "name", *(f">{name}" for name in COMPARED_ALGORITHMS)]
    print_table([*headers, ">NumPy"], zip(*columns, strict=True))
