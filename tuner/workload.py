"""Workloads: lists of the products that a program makes."""

import csv
import io
import math
import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tuned.checks import one_of, whole_number
from tuned.contraction import ENTRIES, Contraction
from tuned.problem import DTYPES, LARGEST_SIZE, OWN_DTYPES, SIZES, Problem, check_target
from tuned.recording import RecordedCall
from tuner.conditions import WARM, Condition, bigger_cold
from tuner.contractions import bytes_to_contract
from tuner.errors import UsageError
from tuner.files import StrPath, write_atomically
from tuner.memory import bytes_to_measure, free_bytes
from tuner.spreadsheet import Sheet, column_name, parse_whole_number, read_sheet
from tuner.text import for_spreadsheet, from_spreadsheet, printable

COLUMNS = (
    *("name", "entry", "dtype", "batch", "m", "n", "k"),
    *("layout_a", "layout_b", "largest", "calls", "mode"),
    *("seconds", "cache", "cold_operand", "workers"),
    *OWN_DTYPES,
    *("subscripts", "sizes", "optimize"),
)
REQUIRED_COLUMNS = ("m", "n", "k")
CONTRACTION_COLUMNS = ("subscripts", "sizes")
MOST_ROWS = 100_000
NO_PLAN_BEARS = "these contractions run in fixed loops, which need no plan"

_MOST_NAMED = 10
_NUMBER_COLUMNS = ("batch", "m", "n", "k", "largest", "calls")
_TOTALS = ("total", "totals", "grand_total", "sum")
_CHOICES = {
    "cache": ("warm", "cold"),
    "cold_operand": ("a", "b", "both"),
    "workers": ("awake", "asleep"),
}
_MAY_BE_UNKNOWN = ("largest", "seconds", *_CHOICES)
_MOST_SECONDS = 1e12
_UNKNOWN = ("na", "n/a", "nan", "none", "null", "-")  # as R, pandas and people write it
_DTYPE_ALIASES: dict[object, str] = {
    alias: np.dtype(scalar).name for alias, scalar in np.sctypeDict.items() if len(alias) > 1
}


@dataclass(frozen=True)
class Row:
    """A problem, and what is known of its calls. `largest` bounds the size of integer entries.

    In the row of a `contraction`, the problem has the sizes of its costliest step.
    """

    problem: Problem
    name: str
    entry: str = "matmul"
    largest: int | None = None
    calls: int = 1
    seconds: float | None = None
    cache: str | None = None
    cold_operand: str | None = None
    workers: str | None = None
    contraction: Contraction | None = None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The one that the calls had or, if the row does not say, both a warm and a cold one."""
        cold = bigger_cold(self.problem)
        if self.cold_operand:
            cold = Condition(cold_a=self.cold_operand != "b", cold_b=self.cold_operand != "a")
        cache = "cold" if self.cold_operand else self.cache
        ways = {"warm": [WARM], "cold": [cold], None: [WARM, cold]}[cache]
        return tuple(way._replace(asleep=self.workers == "asleep") for way in ways)

    def as_record(self) -> dict[str, object]:
        """The row's value in each column of a workload file."""
        values = self.problem._asdict() | vars(self)
        values |= self.contraction._asdict() if self.contraction else {}
        return {column: values.get(column) for column in COLUMNS}

    def products(self) -> list["Row"]:
        """What plans can be tuned for: the row itself, or some of its contraction's steps."""
        if not self.contraction:
            return [self]
        steps = self.contraction.steps()
        total = sum(step.flops for step in steps)
        # A piece of a step mostly finds its operands in the cache, and the workers awake.
        usual: dict[str, Any] = {"cache": "warm", "cold_operand": None, "workers": None}
        return [
            replace(
                self,
                problem=step.problem._replace(threads=1),
                name=f"{self.name}, step {number}" if len(steps) > 1 else self.name,
                entry="matmul",
                calls=min(self.calls * step.pieces, 2**64),
                seconds=self.seconds and self.seconds * step.flops / total,
                contraction=None,
                **(usual if len(steps) > 1 or step.pieces > 1 else {}),
            )
            for number, step in enumerate(steps, start=1)
            if step.product
        ]


Workload = StrPath | Iterable[Any]
"""A file, a DataFrame, what `tuned.record()` gave, or rows that have the file's columns."""

_Record = Mapping[str, Any]


def load_workload(
    source: Workload, dtypes: Collection[str] = (), *, keep_contractions: bool = False
) -> list[Row]:
    """Read and check a workload, and give its rows or those of `dtypes`.

    Without `keep_contractions`, a contraction is replaced by the products of its steps.
    Rows too big for the free memory are left out with a warning. Raises UsageError if no row is
    left, or for the first bad one, naming it and the cause.
    """
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    rows: list[tuple[str, Row]] = []
    for place, row in _read_file(path) if path else _convert(source):
        if len(rows) == MOST_ROWS:
            raise UsageError(f"{place}: a workload may have at most {MOST_ROWS} rows")
        rows.append((place, row))
    if not rows:
        raise UsageError(f"{path or 'the workload'} lists no products")
    rows = [(place, row) for place, row in rows if not dtypes or row.problem.dtype in dtypes]
    if not rows:
        raise UsageError(f"the workload has no products of {' or '.join(dtypes)}")
    if not keep_contractions:
        rows = [(place, product) for place, row in rows for product in row.products()]
    if not rows:
        raise UsageError(f"there is nothing to tune: {NO_PLAN_BEARS}")
    return _fitting_in_memory(rows)


def has_products(rows: Iterable[Any]) -> bool:
    """Whether a plan could be tuned for any of the rows."""
    return any(row.products() for _, row in _convert(rows))


def write_workload(path: StrPath, rows: Iterable[Any]) -> None:
    """Write a workload file, in one step."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for _, row in _convert(rows):
        record = row.as_record()
        texts = (column for column in ("name", "entry", "subscripts") if record[column])
        writer.writerow(record | {column: for_spreadsheet(str(record[column])) for column in texts})
    write_atomically(path, text.getvalue())


def row_of(call: RecordedCall) -> Row:
    """The row that a workload file would have for these calls."""
    return _parse_row(call.describe(), call._asdict())


def dtype_name(spelling: object) -> str:
    """The usual name for a dtype as users give it: "float64" for "Double" or `np.float64`."""
    text = str(getattr(spelling, "__name__", spelling)).strip().lower()
    name = text.removeprefix("numpy.").removeprefix("np.")
    return _DTYPE_ALIASES.get(name, name)


def _fitting_in_memory(rows: list[tuple[str, Row]]) -> list[Row]:
    free = free_bytes()
    fitting, complaints = [], []
    for place, row in rows:
        whole = row.contraction
        if (needed := bytes_to_contract(whole) if whole else bytes_to_measure(row.problem)) <= free:
            fitting.append(row)
            continue
        described = (whole or row.problem).describe()
        name = described if row.name == described else f"{printable(row.name)} ({described})"
        complaints.append(
            f"{place}: {name} needs {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB are free"
        )
    if not fitting:
        raise UsageError(complaints[0] + (". No other row fits either." if complaints[1:] else ""))
    for complaint in complaints[:_MOST_NAMED]:
        warnings.warn(f"{complaint}. Going on without it.", RuntimeWarning, stacklevel=1)
    if unnamed := len(complaints[_MOST_NAMED:]):
        message = f"the memory is also too small for {unnamed:,} more of the rows"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return fitting


def _read_file(path: Path) -> Iterator[tuple[str, Row]]:
    sheet = read_sheet(path, REQUIRED_COLUMNS, CONTRACTION_COLUMNS)
    _check_columns(path, sheet)
    sum_of_m = 0
    for line, cells in sheet.rows:
        place = f"{path}, line {line}"
        if any(cells[len(sheet.columns) :]):
            raise UsageError(f"{place}: {len(cells)} cells under {len(sheet.columns)} columns")
        record = dict(zip(sheet.columns, map(from_spreadsheet, cells), strict=False))
        row = _parse_row(place, record, comma_groups=sheet.separator == ",")
        is_sum_row = row.problem.m == sum_of_m and column_name(row.name) in _TOTALS
        if not is_sum_row:
            sum_of_m += row.problem.m
            yield place, row


def _check_columns(path: Path, sheet: Sheet) -> None:
    for column in COLUMNS:
        if sheet.columns.count(column) > 1:
            raise UsageError(f"{path}: the header has the column {column} more than once")
    if unknown := [column for column in sheet.columns if column and column not in COLUMNS]:
        # A misspelt column would otherwise get its default in silence.
        warnings.warn(
            f"{path}: ignoring {', '.join(unknown[:10])}; the columns are {', '.join(COLUMNS)}",
            stacklevel=1,
        )


def _convert(source: Any) -> Iterator[tuple[str, Row]]:
    if hasattr(source, "to_dict"):  # a DataFrame
        source = source.to_dict("records")
    elif hasattr(source, "workload"):  # a Recording
        source = source.workload()
    for number, item in enumerate(source, 1):
        place = f"row {number} of the workload"
        if isinstance(item, Row):
            item = item.as_record()
        elif hasattr(item, "_asdict"):
            item = item._asdict()
        elif not isinstance(item, Mapping):
            raise UsageError(f"{place}: expected a mapping with at least the keys m, n and k")
        yield place, _parse_row(place, {column_name(str(key)): item[key] for key in item})


def _parse_row(place: str, record: _Record, *, comma_groups: bool = False) -> Row:
    try:
        values = {
            column: _parse_cell(column, record[column], comma_groups)
            for column in COLUMNS
            if column in record and not _is_blank(record[column])
        }
        return _make_row(values)
    except ValueError as error:
        raise UsageError(f"{place}: {printable(str(error))}") from error


def _is_blank(value: object) -> bool:
    return math.isnan(value) if isinstance(value, float) else value is None or str(value) == ""


def _parse_cell(column: str, value: object, comma_groups: bool) -> object:
    text = str(value).strip()
    if column in _MAY_BE_UNKNOWN and text.lower() in _UNKNOWN:
        return None
    if column in _CHOICES:
        return one_of(column, text.lower(), _CHOICES[column])
    if column == "seconds":
        return _parse_seconds(text, comma_groups)
    if column in _NUMBER_COLUMNS:
        if isinstance(value, float) and not value.is_integer():
            return value  # refused later; as text, 2.125 would read as a grouped 2125
        return parse_whole_number(column, text, comma_groups=comma_groups)
    if column in OWN_DTYPES:
        return "" if text.lower() in _UNKNOWN else one_of(column, dtype_name(value), DTYPES)
    if column == "dtype":
        return dtype_name(value)
    if column in ("name", *CONTRACTION_COLUMNS):
        return text if column == "name" or text.lower() not in _UNKNOWN else ""
    if column == "optimize":
        return one_of(column, text.lower(), ("false", "true", *_UNKNOWN)) == "true"
    return text.upper() if column.startswith("layout") else text.lower()


def _parse_seconds(text: str, comma_groups: bool) -> float:
    # With both marks the last is the decimal one. A lone comma may group only thousands.
    is_grouped = comma_groups and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text)
    has_decimal_comma = text.rfind(",") > text.rfind(".") and not is_grouped
    plain = text.replace(".", "").replace(",", ".") if has_decimal_comma else text.replace(",", "")
    with suppress(ValueError):
        if 0 <= (seconds := float(plain)) <= _MOST_SECONDS:
            return seconds
    raise ValueError(f"seconds must be a number from 0 to {_MOST_SECONDS:g}, not {text[:40]!r}")


def _make_row(values: dict[str, Any]) -> Row:
    subscripts, sizes = values.pop("subscripts", ""), values.pop("sizes", "")
    optimize, contraction = values.pop("optimize", False), None
    for column in REQUIRED_COLUMNS:
        if column not in values and not subscripts:
            raise ValueError(f"{column} is missing")
    if own := [values[name] for name in OWN_DTYPES if values.get(name)]:
        # An operand that is left out is of `dtype`, and so by default float64.
        values.setdefault("dtype", np.result_type(*[*own, "float64"][:2]).name)
        values |= {name: "" for name in OWN_DTYPES if values.get(name) == values["dtype"]}
    if subscripts:
        entry = one_of("entry", values.setdefault("entry", "einsum"), ENTRIES)
        one_of("dtype", values.setdefault("dtype", "float64"), DTYPES)
        shared = {name: values[name] for name in ("dtype", *OWN_DTYPES, "mode") if name in values}
        spelling = subscripts.replace(" ", ""), " ".join(sizes.split())
        contraction = Contraction(*spelling, **shared, entry=entry, optimize=optimize)
        contraction.check()
        chief = max(contraction.steps(), key=lambda step: step.flops).problem
        values |= {name: min(getattr(chief, name), LARGEST_SIZE) for name in SIZES}
        values |= {"layout_a": "C", "layout_b": "C"}
    problem = Problem(**{name: values.pop(name) for name in Problem._fields if name in values})
    check_target(problem)
    if problem.layout_b == "G" and problem.m != problem.n:
        raise ValueError("layout_b is G, a's own transpose, so m and n must be equal")
    if problem.layout_b == "G" and problem.dtype_a != problem.dtype_b:
        raise ValueError("layout_b is G, a's own transpose, so their dtypes must be equal")
    for column, low in ("largest", 0), ("calls", 1):
        if values.get(column) is not None:
            whole_number(column, values[column], low, 2**64)
    if values.get("cold_operand") and values.get("cache") == "warm":
        raise ValueError("cache is warm, so cold_operand must be empty")
    name = values.pop("name", None) or (contraction or problem).describe()
    return Row(problem, name, **values, contraction=contraction)
