"""`tune report`, which fits one screen."""

from pathlib import Path

from rich.text import Text

import tuner
from tuned.plan import AUTOMATIC
from tuned.problem import KINDS, ProblemClass, count_threads
from tuned.profile import Entry, in_order, this_cpu
from tuner.cli.profiles import NOT_TUNED, tuned_profile
from tuner.cli.terminal import print_table, say
from tuner.errors import UsageError
from tuner.files import write_atomically
from tuner.reports.export import write_csv
from tuner.reports.findings import Findings
from tuner.reports.wording import MISSING, figure, label

_MOST_LISTED = 11
_MOST_LISTED_UNDER_GRID = 3


def report(html: Path | None, csv: Path | None, threads: int | None) -> None:
    """Print the report, and write the files asked for."""
    loaded = tuned_profile()
    entries = in_order(loaded.profile.entries.values()) if loaded else []
    findings = Findings(this_cpu(), entries, tuner.trials())
    if not entries and findings.trials.empty:
        if html or csv:
            raise UsageError(f"there is nothing to write. {NOT_TUNED}")
        say(NOT_TUNED)
        return
    if threads and threads not in findings.thread_limits:
        raise UsageError(
            f"nothing is tuned for {count_threads(threads)}. Run `tune --threads {threads}`."
        )
    _print_findings(findings, threads)
    if csv:
        write_csv(csv, findings.trials)
    if html:
        from tuner.reports.page import render_page

        write_atomically(html, render_page(findings))
    if written := [str(path) for path in (html, csv) if path]:
        say(f"Wrote {' and '.join(written)}.")


def _print_findings(findings: Findings, threads: int | None) -> None:
    say(findings.heading(), "bold")
    if findings.entries:
        threads = threads or findings.thread_limits[0]
        _print_speeds(findings.at(threads), count_threads(threads))
    say()
    for question, lines in findings.answers().items():
        for index, line in enumerate(lines):
            say(f"{'' if index else question:18}{line}")


def _print_speeds(entries: list[Entry], threads: str) -> None:
    classes = {e.target: e for e in entries if isinstance(e.target, ProblemClass)}
    if len(entries) <= _MOST_LISTED or len(classes) <= _MOST_LISTED_UNDER_GRID:
        say(f"Speed over NumPy with {threads}:")
        _print_list(entries, _MOST_LISTED)
        return
    say(f"Speed over NumPy with {threads} (winner, untuned default, classic constants):")
    _print_grid(classes)
    if exact := [entry for entry in entries if entry.target not in classes]:
        _print_list(exact, _MOST_LISTED_UNDER_GRID)


def _print_grid(classes: dict[ProblemClass, Entry]) -> None:
    def cell(entry: Entry | None) -> str | Text:
        if not entry:
            return MISSING
        winner, default, classic = (f"{figure(speed):>4}" for speed in _speeds(entry))
        return Text.assemble((winner, "bold"), f" {default} {classic}")

    dtypes = sorted({target.dtype for target in classes})
    shapes = sorted({t._replace(dtype="") for t in classes}, key=lambda t: (KINDS.index(t.kind), t))
    print_table(
        ["", *(f">{dtype}" for dtype in dtypes)],
        (
            [
                shape.describe().strip(),
                *(cell(classes.get(shape._replace(dtype=d))) for d in dtypes),
            ]
            for shape in shapes
        ),
    )


def _print_list(entries: list[Entry], most: int) -> None:
    print_table(
        ["problem", ">winner", ">default", ">classic", ">GFLOP/s", "algorithm"],
        (
            [label(e), *map(figure, _speeds(e)), figure(e.gflops), e.plan.algorithm or AUTOMATIC]
            for e in entries[:most]
        ),
    )
    if len(entries) > most:
        say(f"... and {len(entries) - most} more, which --html lists.")


def _speeds(entry: Entry) -> tuple[float | None, ...]:
    return entry.speedup, entry.default_speedup, entry.classic_speedup
