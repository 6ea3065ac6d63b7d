"""Keeps docs/formats.md in step with the code."""

import re
from pathlib import Path

from tuned.parameters import ALGORITHMS, PARAMETERS
from tuned.problem import KINDS
from tuned.profile import Entry, read_profile
from tuner.workload import COLUMNS, load_workload

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text("utf-8")
SCOPES = {
    "always": "",
    "threads": "; with threads",
    "integers": "; on int32 and int64",
    "strassen": "; on big products of int32 or int64, or in fast mode",
}


def parameter_table():
    lines = ["| Parameter | Values | Classic | Read by | Meaning |", "|---|---|---|---|---|"]
    for p in PARAMETERS.values():
        values = ", ".join(f"`{choice}`" for choice in p.choices) or f"{p.low} to {p.high}"
        others = [algorithm for algorithm in ALGORITHMS if algorithm not in p.algorithms]
        readers = ", ".join(p.algorithms) if others[1:] else " but ".join(["all", *others])
        readers += SCOPES[p.scope]
        classic = "" if p.classic is None else p.classic
        lines.append(f"| `{p.name}` | {values} | {classic} | {readers} | {p.meaning} |")
    return "\n".join(lines)


def example(language, path):
    path.write_text(re.search(f"(?s)```{language}\n(.*?)```", PAGE)[1])
    return path


def test_the_table_of_parameters_is_the_engines():
    assert f"\n\n{parameter_table()}\n\n" in PAGE, f"the table should read:\n{parameter_table()}"


def test_every_field_and_column_is_described():
    names = {*COLUMNS, *KINDS, *Entry._fields} - {"target"}
    assert names <= set(re.findall(r"`(\w+)`", PAGE))


def test_the_example_files_open(tmp_path):
    assert len(read_profile(example("json", tmp_path / "p.json")).entries) == 2
    assert [row.calls for row in load_workload(example("csv", tmp_path / "w.csv"))] == [1, 250]
