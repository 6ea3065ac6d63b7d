"""The HTML report: one file that needs no network."""

import html
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import groupby
from string import Template
from typing import Any

import pandas as pd
from plotly.offline import get_plotlyjs

from tuned.coefficients import declared
from tuned.parameters import PARAMETERS
from tuned.plan import Plan
from tuned.problem import count_threads
from tuner.reports import analysis, figures
from tuner.reports.findings import (
    SPEED_HEADERS,
    WORTH_HEADERS,
    Answer,
    Findings,
    item_rows,
    title_of,
    with_unit,
    worth_row,
)
from tuner.reports.gains import Group
from tuner.reports.wording import MISSING, change, figure
from tuner.reports.worth import Worth, meaning_of
from tuner.text import counted, printable

_MOST_ENTRIES_PLOTTED = 150
_MOST_FAILURES_LISTED = 50
_MOST_ROWS_OPEN = 12
_MOST_CURVES = 16
_LEAST_VALUES_PLOTTED = 3
_SCOPES = {
    "products": "In the plans for your products",
    "calibration": "In this host's calibration",
    "classes": "In the plans for the classes",
}
_WORTH_HEADERS = ("", *WORTH_HEADERS[:-1], ">at worst", ">on", ">trials", "meaning")
_JOINT_PARAMETERS = ("cutoff", "leaf")
_PLOT_CONFIG = {"displayModeBar": False, "responsive": True}


def render_page(findings: Findings) -> str:
    """The whole page."""
    sections = [_answers(findings), _speeds(findings), _settings(findings), _search(findings)]
    sections += [_plans(findings), _hardware(findings), _parameters(findings)]
    sections += [_failures(findings.trials)]
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.substitute(
        heading=_escape(findings.heading()),
        plotly=get_plotlyjs(),
        body="\n".join(part for section in sections for part in section),
    )


def _answers(findings: Findings) -> Iterator[str]:
    yield f'<div class="verdict">{_escape(findings.verdict())}</div>'
    yield from (_tag("p", caveat) for caveat in findings.caveats())
    if not findings.groups:
        return
    references = " and ".join(sorted({entry.compared_with for entry in findings.entries} - {""}))
    yield from _answer(
        findings.how_much(every_limit=True),
        f"Measured afresh beside {references or 'NumPy'}. Untuned is this library with nothing "
        "tuned, and classic is the best of the classic algorithms with their own constants. Your "
        "products count by their time. The classes count as if NumPy spent equal time on each.",
    )
    yield from _answer(findings.where_numpy_wins())
    yield from _answer(findings.where_tuning_paid())


def _answer(answer: Answer, explanation: str = "") -> Iterator[str]:
    yield _tag("h2", answer.question)
    if answer.rows:
        yield from _long_table(["", *answer.headers], answer.rows)
    yield from (_tag("p", text) for text in (answer.note, explanation) if text)


def _speeds(findings: Findings) -> Iterator[str]:
    if findings.groups:
        yield _tag("h2", "Speed over NumPy")
        yield _tag("p", "Further right is faster. Red is where NumPy wins.")
    for _, alike in groupby(sorted(findings.groups, key=_sort_of), _sort_of):
        yield from _grid(map(_speed_panel, alike), "wide")


def _sort_of(group: Group) -> tuple[bool, bool]:
    return group.is_classes, not group.has_blas


def _speed_panel(group: Group) -> str:
    title = f"{title_of(group)}, {count_threads(group.threads)}".capitalize()
    if len(group.items) > _MOST_ENTRIES_PLOTTED:
        title += f": the costliest {_MOST_ENTRIES_PLOTTED}"
    return _tag("h3", title) + _plot(figures.speeds_over_numpy(group.items[:_MOST_ENTRIES_PLOTTED]))


def _settings(findings: Findings) -> Iterator[str]:
    if findings.searched.empty:
        return
    yield _tag("h2", "What mattered?")
    if not findings.worths:
        yield _tag("p", "No setting has been varied on its own yet.")
        return
    yield _tag(
        "p",
        "Changes in speed, from trials that changed only one setting. “Gained” compares the value "
        "in force with the untuned one. “If set wrong” compares a typical other value with the one "
        "in force. Both apply only to the share of the work under “on”.",
    )
    for scope, title in _SCOPES.items():
        if rows := [_worth_cells(worth) for worth in findings.worths if worth.scope == scope]:
            yield _tag("h3", title)
            yield from _long_table(_WORTH_HEADERS, rows, "settings")
    if untried := _untried(findings):
        yield _tag("p", f"Not varied on their own yet: {', '.join(untried)}.")
    if curves := [w for w in findings.worths if len(w.curve) >= _LEAST_VALUES_PLOTTED]:
        yield _tag("h2", "Speed at each value tried")
        yield _tag(
            "p",
            "Speeds are relative to the value in force, which is blue. A value that looked slow "
            "was dropped after few timings, so a lone dip can be noise.",
        )
        yield from _grid(map(_worth_panel, curves[:_MOST_CURVES]), "narrow")


def _worth_cells(worth: Worth) -> list[object]:
    *cells, reach = worth_row(worth)
    return [*cells, change(min(worth.worst, 1)), reach, worth.trials, meaning_of(worth)]


def _worth_panel(worth: Worth) -> str:
    unit = declared()[worth.name].unit if worth.scope == "calibration" else "value in the plan"
    return _tag("h3", worth.name) + _plot(figures.speed_by_value(worth, unit))


def _untried(findings: Findings) -> list[str]:
    tried = {worth.name for worth in findings.worths if worth.scope == "calibration"}
    return [n for n, c in declared().items() if tried and c.searched and n not in tried]


def _search(findings: Findings) -> Iterator[str]:
    yield _tag("h2", "Tune longer?")
    yield _tag("p", f"{findings.tune_longer()} {findings.next_step()}".replace("`", ""))
    if not findings.searched.empty:
        yield _plot(figures.best_over_time(findings.searched))
        yield _tag(
            "p",
            "The best speed so far by the searches' own timings, which are a little optimistic. "
            "Several searches are drawn as if they had run side by side.",
        )


def _plans(findings: Findings) -> Iterator[str]:
    listed = [item for item in findings.items if not item.is_class or item.entry.plan != Plan()]
    if not listed:
        return
    yield _tag("h2", "Plans")
    yield from _long_table(
        ["", *SPEED_HEADERS, ">GFLOP/s", "plan"],
        [
            [*cells, figure(entry.gflops), "" if entry.plan == Plan() else str(entry.plan)]
            for cells, (entry, *_) in zip(item_rows(listed), listed, strict=True)
        ],
    )
    if automatic := sum(item.entry.plan == Plan() for item in findings.items):
        entries = counted(automatic, "entry", "entries")
        yield _tag("p", f"For {entries} without a plan, the engine decides each call.")


def _hardware(findings: Findings) -> Iterator[str]:
    rows = [
        [name, with_unit(name, findings.in_force[name]), with_unit(name, default), c.meaning]
        for name, c in declared().items()
        if findings.coefficients
        for default in [c.defaults[findings.cpu.isa]]
    ]
    if rows:
        table = _table(["coefficient", ">in force", ">built in", "meaning"], rows)
        yield _tag("h2", "Calibration") + _folded(f"All {len(rows)} coefficients", table)


def _parameters(findings: Findings) -> Iterator[str]:
    # A classic plan sets many parameters at once, and would put a dip at each classic value.
    trials = findings.searched[~findings.searched["origin"].isin(["classic"])]
    if panels := list(_parameter_panels(trials)):
        yield _tag("h2", "Trials by their plans' parameters")
        yield _tag(
            "p",
            "A dot is a trial that set the parameter, and the dark line is their median. "
            "The other parameters vary too. The dashed line marks the classic value.",
        )
        yield from _grid(panels, "narrow")


def _parameter_panels(scored: pd.DataFrame) -> Iterator[str]:
    for name, parameter in PARAMETERS.items():
        if not parameter.choices and scored[name].nunique() > 1:
            plot = _plot(figures.speed_against(parameter, scored.dropna(subset=name)))
            yield _tag("h3", name) + _tag("p", parameter.meaning) + plot
        if name == _JOINT_PARAMETERS[-1]:
            yield from _joint_panel(scored.dropna(subset=list(_JOINT_PARAMETERS)))


def _joint_panel(trials: pd.DataFrame) -> Iterator[str]:
    if len(trials.drop_duplicates(list(_JOINT_PARAMETERS))) > 1:
        across, up = (PARAMETERS[name] for name in _JOINT_PARAMETERS)
        caption = _tag("p", "The colour is the speed over untuned.")
        plot = _plot(figures.speed_against_both(across, up, trials))
        yield _tag("h3", f"{across.name} and {up.name}") + caption + plot


def _failures(trials: pd.DataFrame) -> Iterator[str]:
    failed = analysis.failures(trials)
    if failed.empty:
        return
    yield _tag("h2", "Failed trials")
    yield _plot(figures.failures_by_cause(failed))
    if len(failed) > _MOST_FAILURES_LISTED:
        yield _tag("p", f"These are the last {_MOST_FAILURES_LISTED}; --csv writes them all.")
    yield _table(
        ["problem", "threads", "cause", "detail", "plan"],
        (
            [
                trial["problem"] if pd.isna(trial["name"]) else trial["name"],
                trial["threads"],
                trial["failure"],
                "" if pd.isna(trial["detail"]) else trial["detail"],
                " ".join(f"{name}={trial[name]}" for name in PARAMETERS if pd.notna(trial[name])),
            ]
            for trial in failed.tail(_MOST_FAILURES_LISTED).to_dict("records")
        ),
    )


def _plot(plot: Any) -> str:
    return str(plot.to_html(_PLOT_CONFIG, include_plotlyjs=False, full_html=False))


def _grid(panels: Iterable[str], width: str) -> Iterator[str]:
    sections = "".join(f"<section>{panel}</section>" for panel in panels)
    yield f'<div class="grid {width}">{sections}</div>'


def _long_table(
    headers: Sequence[str], rows: Sequence[Sequence[object]], css_class: str = "speeds"
) -> Iterator[str]:
    yield f'<div class="{css_class}">{_table(headers, rows[:_MOST_ROWS_OPEN])}'
    if rest := rows[_MOST_ROWS_OPEN:]:
        yield _folded(f"{len(rest):,} more", _table(headers, rest))
    yield "</div>"


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns whose header starts with ">" are set flush right."""

    def line(tag: str, cells: Iterable[object]) -> str:
        return "".join(
            _tag(
                tag,
                MISSING if cell is None or cell is pd.NA else cell,
                "number" * header.startswith(">"),
            )
            for cell, header in zip(cells, headers, strict=True)
        )

    head = line("th", (header.removeprefix(">") for header in headers))
    body = "\n".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f'<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>'


def _folded(summary: str, markup: str) -> str:
    return f"<details>{_tag('summary', summary)}{markup}</details>"


def _tag(name: str, text: object, css_class: str = "") -> str:
    attribute = f' class="{css_class}"' if css_class else ""
    return f"<{name}{attribute}>{_escape(text)}</{name}>"


def _escape(text: object) -> str:
    return html.escape(printable(str(text)))
