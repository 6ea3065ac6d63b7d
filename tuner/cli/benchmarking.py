"""`tune bench`."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from tuned.problem import Problem, count_threads
from tuner.benchmark import COMPARED_ALGORITHMS, LONGEST_SECONDS, MULTIPLY, bench
from tuner.cli.terminal import print_table, progress_bar, say
from tuner.conditions import WARM
from tuner.reference import handicap
from tuner.reports.export import write_csv
from tuner.reports.wording import MISSING, duration, figure
from tuner.timing import can_limit_numpy

_LEFT_OUT = "left out"
_PROBLEM = [field for field in Problem._fields if field != "threads"]


def bench_and_print(*, csv: Path | None, **settings: Any) -> None:
    """Run `tuner.bench` and print its tables."""
    with progress_bar() as show_progress:
        table = bench(**settings, progress=show_progress)
    if csv:
        write_csv(csv, table)
    say(f"{table['cpu'].iloc[0]}, beside {table['reference'].iloc[0]}", "bold")
    if handicap():
        say(handicap())
    ours = table[table["algorithm"] == MULTIPLY]
    if disturbed := int(ours["disturbed"].sum()):
        say(f"The CPUs were busy during {disturbed} of {len(ours)} timings, which may be far off.")
    if settings["scaling"]:
        _print_scaling(ours)
    if settings["algorithms"] or not settings["scaling"]:
        is_ladder = settings["workload"] is None and not settings["scaling"]
        _print_each_limit(table, is_ladder, settings["algorithms"])


def _print_scaling(table: pd.DataFrame) -> None:
    def cells(row: dict[Any, Any]) -> list[str]:
        used = MISSING if pd.isna(row["threads_used"]) else str(row["threads_used"] or "NumPy")
        ours = figure(row["gflops"]), figure(row["scaling"], "x")
        numpys = figure(row["reference_gflops"]), figure(row["reference_scaling"], "x")
        timing = duration(row["seconds"]), *ours, *numpys, figure(row["speedup"], "x")
        return [str(row["threads"]), used, *timing]

    over_one = ">vs 1 thread"
    headers = [">threads", ">used", ">time", ">GFLOP/s", over_one, ">NumPy's", over_one]
    for _, part in table.groupby(["name", "condition", *_PROBLEM], sort=False):
        rows = part.to_dict("records")
        say()
        say(": ".join(dict.fromkeys([rows[0]["name"], _describe(rows[0])])), "bold")
        print_table([*headers, ">vs NumPy"], map(cells, rows))
    logarithms = table[["scaling", "reference_scaling", "speedup"]].apply(np.log)
    means = logarithms.groupby(table["threads"]).mean().apply(np.exp)
    say()
    say("Geometric means", "bold")
    print_table(
        [">threads", over_one, ">NumPy vs 1 thread", ">vs NumPy"],
        ([str(threads), *(figure(x, "x") for x in row)] for threads, *row in means.itertuples()),
    )
    if len(means) == 1:
        say("The thread limit is 1, so there is no scaling to show.")
    elif not can_limit_numpy():
        say("This BLAS's threads cannot be limited, so NumPy may use all cores in every row.")


def _describe(row: dict[Any, Any]) -> str:
    if row["subscripts"]:
        return f"{row['dtype']} {row['subscripts']} {row['sizes']}"
    problem = Problem(**{field: row[field] for field in _PROBLEM}).describe()
    return problem if row["condition"] == str(WARM) else f"{problem}, {row['condition']}"


def _print_each_limit(table: pd.DataFrame, is_ladder: bool, algorithms: bool) -> None:
    for _, part in table.groupby(["dtype", "threads"] if is_ladder else ["threads"], sort=False):
        threads = count_threads(part["threads"].iloc[0])
        say()
        say(f"{part['dtype'].iloc[0]} squares, {threads}" if is_ladder else threads, "bold")
        _print_speeds(part[part["algorithm"] == MULTIPLY], is_ladder)
        if algorithms:
            say()
            _print_algorithms(part, is_ladder)
    if is_ladder:
        say()
        say("Time ratio: to the previous size. Expect 8, or more where a cache overflows.")
    if table["seconds"].isna().any():
        say(f"Sizes are {_LEFT_OUT} where one product would take over {LONGEST_SECONDS:g} s.")


def _print_speeds(part: pd.DataFrame, is_ladder: bool) -> None:
    def cells(row: dict[Any, Any]) -> list[str]:
        speeds = [figure(row["gflops"]), figure(row["reference_gflops"])]
        timing = [duration(row["seconds"]), *speeds, figure(row["speedup"], "x")]
        if is_ladder:
            return [str(row["n"]), *timing, figure(row["time_ratio"])]
        return [row["name"], *timing, _describe(row)]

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
