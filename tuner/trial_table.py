"""The stored trials as a DataFrame."""

from typing import Any

import pandas as pd

from tuned.parameters import PARAMETERS
from tuner import history

_PARAMETER_TYPES = {p.name: "string" if p.choices else "Int64" for p in PARAMETERS.values()}

COLUMNS: dict[str, str] = {
    "time": "datetime64[us, UTC]",
    **dict.fromkeys(("run", "host", "cpu", "release", "problem", "name"), "string"),
    **dict.fromkeys(("dtype", "kind", "mode"), "string"),
    **dict.fromkeys(("threads", "batch", "m", "n", "k"), "Int64"),
    **dict.fromkeys(("layout_a", "layout_b", "origin"), "string"),
    **_PARAMETER_TYPES,
    **dict.fromkeys(("state", "failure", "detail"), "string"),
    **dict.fromkeys(("gflops", "reference_gflops", "speedup", "gain", "seconds"), "float64"),
    "sizes": "string",
}


def trials(storage: str | None = None) -> pd.DataFrame:
    """Every trial run on this type of CPU, oldest first, a row each.

    With `storage`, the URL of a fleet's database, it holds that database's trials, of all CPUs.
    docs/trials.md describes the columns.
    """
    if storage is None:
        records = list(history.read())[::-1]
    else:
        from tuner.fleet import read_all  # loads Optuna, which takes a moment

        records = read_all(storage)
    rows = [record["plan"] | record for record in records]
    loose = pd.DataFrame(rows, columns=list(COLUMNS), dtype=object)
    frame = pd.DataFrame({name: _typed(loose[name], kind) for name, kind in COLUMNS.items()})
    frame["speedup"] = frame["gflops"] / frame["reference_gflops"]
    return frame.sort_values("time", kind="stable", ignore_index=True)


def _typed(column: "pd.Series[Any]", kind: Any) -> "pd.Series[Any]":
    """A damaged value goes missing, and does not take the table with it."""
    if kind.startswith("datetime"):
        column = pd.to_datetime(
            column.astype("string"), utc=True, format="ISO8601", errors="coerce"
        )
    elif kind != "string":
        column = pd.to_numeric(column, errors="coerce")
        if kind == "Int64":
            column = column.where((column % 1 == 0) & (column.abs() < 2**53))
    return column.astype(kind)
