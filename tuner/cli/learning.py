"""`tune learn` and `tune run --summary`: run a program, and say what its products gain."""

import signal
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import click

import tuner
from _tuned_engine import lib
from tuned import cache
from tuned.problem import count_threads
from tuner import launch, profile_store
from tuner.cli.profiles import warn_if_overridden
from tuner.cli.terminal import progress_bar, say
from tuner.errors import UsageError
from tuner.reports.wording import duration
from tuner.summary import chief_thread_limit, summarise
from tuner.summary_text import lines_of
from tuner.text import counted
from tuner.workload import MOST_ROWS, NO_PLAN_BEARS, has_products


def learn(
    command: Sequence[str], budget: float, threads: Sequence[int], output: Path | None, mode: str
) -> int:
    """Returns the program's status as `launch.record` does, unless a signal ended the search."""
    limit = lib.tuned_thread_limit()
    if max(threads, default=1) > limit:  # `tune` would say so only after the program has run
        raise UsageError(f"threads must be at most this process's thread limit, which is {limit}")
    profile_store.prepare()
    before = cache.active_profiles()
    run = launch.watch(command, output, mode=mode)
    rows = run.recording.workload()[:MOST_ROWS]
    if not has_products(rows):
        if run.recording:
            _say_all(lines_of(summarise(run.recording)))
        if rows or not output:  # whose own warning has the cause
            cause = NO_PLAN_BEARS if rows else launch.why_empty(run)
            warnings.warn(f"nothing was learnt: {cause}", stacklevel=1)
        return run.status

    threads = threads or [chief_thread_limit(run.recording)]
    say()
    say(
        f"The program ran for {duration(run.seconds)}. Searching for {duration(budget)}, "
        f"on {count_threads(max(threads))}; Ctrl-C stops early and keeps what was found."
    )
    with progress_bar() as show_progress:

        def on_trial(progress: tuner.Progress) -> None:
            left = duration(max(progress.budget - progress.elapsed, 1))
            show_progress(progress.elapsed / progress.budget, f"{left} left: {progress.label}")

        result = tuner.tune(budget, rows, threads=threads, progress=on_trial, return_on_signal=True)
    _say_outcome(result)
    if result.stopped_by in (None, signal.SIGINT):  # SIGTERM leaves no time for more
        say()
        _say_all(lines_of(summarise(run.recording, before)))
    warn_if_overridden()
    return 128 + result.stopped_by if result.stopped_by else run.status


def run_and_summarise(command: Sequence[str], mode: str) -> int:
    """Returns the program's status. The summary goes to stderr, as stdout is the program's."""
    run = launch.watch(command, mode=mode)
    text = summarise(run.recording) if run.recording else f"No summary: {launch.why_empty(run)}."
    with suppress(OSError):  # the program's status matters more
        click.echo(text, err=True)
    return run.status


def _say_outcome(result: tuner.TuningResult) -> None:
    new = sum(outcome.replaced for outcome in result.outcomes)
    ending = ", then interrupted" if result.stopped_by else ""
    found = f"{counted(new, 'faster plan')}, kept in {result.profile}" if new else "no faster plan."
    say(f"{counted(result.trials, 'trial')} in {duration(result.seconds)}{ending}: {found}")
    if result.skipped:
        unreached = counted(len(result.skipped), "product")
        say(f"The search did not finish {unreached}; run the same command again to continue.")


def _say_all(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)
