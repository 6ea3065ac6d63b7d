"""`tune` itself: the search's progress, and its closing table."""

from typing import Any

import tuner
from tuned.plan import AUTOMATIC
from tuned.problem import ProblemClass
from tuned.profile import Entry, in_order, this_cpu
from tuner.cli.profiles import print_entries, warn_if_overridden
from tuner.cli.terminal import progress_bar, say
from tuner.reference import describe_numpy, handicap
from tuner.reports.findings import Findings
from tuner.reports.wording import duration
from tuner.text import counted


def tune_and_summarise(**settings: Any) -> int:
    """Run `tuner.tune`, print what it kept, and return the exit status."""
    with progress_bar() as show_progress:

        def on_trial(progress: tuner.Progress) -> None:
            left = duration(max(progress.budget - progress.elapsed, 1))
            status = f"{left} left, {counted(progress.trials, 'trial')}: {progress.label}"
            show_progress(progress.elapsed / progress.budget, status)

        result = tuner.tune(**settings, progress=on_trial, return_on_signal=True)
    _summarise(result)
    return 128 + result.stopped_by if result.stopped_by else 0


def _summarise(result: tuner.TuningResult) -> None:
    entries = [outcome.entry for outcome in result.outcomes]
    improved = sum(outcome.replaced for outcome in result.outcomes)
    if result.calibration:
        say(_describe(result.calibration), "bold")
    if entries:
        _print_winners(entries)
        say(f"Speeds are fresh measurements, beside {describe_numpy()}.")
        if handicap():
            say(handicap())
    ending = ", then interrupted" if result.stopped_by else ""
    say(
        f"{counted(result.trials, 'trial')} in {duration(result.seconds)}{ending}: "
        f"{counted(len(entries), 'plan')} confirmed, {improved} of them new."
    )
    if not result.trials and not result.stopped_by:
        say("The budget ran out before the first trial; give it a longer --budget.")
    elif result.skipped:
        unreached = counted(len(result.skipped), "search", "searches")
        say(f"{unreached} did not finish; run the same command again to continue.")
    if entries or result.calibration:
        say(f"Profile: {result.profile}")
        say("`tune report` says what was gained, and whether a longer search would pay.")
        warn_if_overridden()


def _describe(calibration: tuner.Calibration) -> str:
    if not calibration.replaced:
        return "No new calibration proved faster, so the current one stays."
    gains = calibration.gains
    parts = ", ".join(f"{gains[name]:.2f}x {name}" for name in ("warm", "cold") if name in gains)
    return f"The new calibration is {calibration.gain:.2f}x as fast as the last ({parts})."


def _print_winners(entries: list[Entry]) -> None:
    """A row for each problem, and each class that has a plan, at its highest thread limit."""
    findings = Findings(this_cpu(), entries, {}, tuner.trials())
    say(findings.verdict(), "bold")
    listed = [e for e in entries if e.plan.as_dict() or not isinstance(e.target, ProblemClass)]
    shown = {entry.target._replace(threads=1): entry for entry in in_order(listed)}.values()
    say()
    if shown:
        print_entries(shown)
        say()
    if len(shown) < len(entries):
        say("`tune show` lists every entry, at every thread limit.")
    if any(entry.plan.algorithm is None for entry in shown):
        say(f"{AUTOMATIC}: the engine chooses the algorithm for each call.")
