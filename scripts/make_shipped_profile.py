"""Tunes this host from scratch, and writes the result where the package ships it from.

Run it on an idle machine, with the current source built. For another instruction set that the
CPU has, set TUNED_ISA. With --defaults, the calibration also becomes that instruction set's
defaults in the engine's table, which serve every CPU that has no profile. Build again after that.

What is shipped serves many hosts, so it is judged otherwise than by `tune`. The measured values are
taken unless they are slower. A searched value is taken only if it wins by itself, twice.
"""

import argparse
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import fmean

from _tuned_engine import lib
from tuned import cache
from tuned.coefficients import declared
from tuned.problem import ISAS
from tuned.profile import read_profile, this_cpu
from tuner.fleet import quiet_optuna
from tuner.profile_store import write_profile
from tuner.search.bench import Bench, Candidate
from tuner.search.calibration import Proposals, calibrate, sample
from tuner.search.confirmation import Verdict, confirm
from tuner.search.context import Context
from tuner.search.goals import Goal, class_goals
from tuner.search.incumbents import Incumbents
from tuner.search.ledger import Ledger
from tuner.search.schedule import search_plans
from tuner.search.space import CoefficientSpace
from tuner.search.worker_bench import WorkerBench

ROOT = Path(__file__).resolve().parents[1]
SHIPPED = ROOT / "tuned" / "profiles"
TABLE = ROOT / "native" / "dispatch" / "machine.cpp"
HEIRS = {"baseline": ["neon"]}  # which have never been timed

SEARCH_SHARE, PROBES_SHARE = 0.7, 0.5
SECONDS_PER_CLASS = 0.3
PROBLEMS, LONGEST_CALL_SECONDS = 500, 0.03
TOLERATED_LOSS = 0.004


def audit(bench: Bench, goals: Sequence[Goal], found: Proposals, until: float) -> Candidate:
    """The defaults, with those of the proposals that hold on new problems."""
    plain = Candidate.of(coefficients=found.thread_costs)
    chosen = Candidate.of(coefficients=found.measured | found.thread_costs)
    samples = [sample(goals, PROBLEMS, Random(n), longest=LONGEST_CALL_SECONDS) for n in range(2)]
    space = CoefficientSpace(samples[0], [plain])
    defaults, leader = plain.coefficients, found.leader.coefficients
    # A value can explain the probes well, and yet mislead the model on other problems.
    undone = [{n: x} for n, x in defaults.items() if x != chosen.coefficients[n]]
    searched = [{n: x} for n, x in leader.items() if x != defaults[n] and declared()[n].searched]
    turns_left = len(undone) + 2 + len(searched)

    def verdicts(challenger: Candidate, holder: Candidate) -> Iterator[Verdict]:
        nonlocal turns_left
        seconds, turns_left = (until - bench.now()) / turns_left, turns_left - 1
        return (
            confirm(bench, space, x, challenger, holder, bench.now() + seconds) for x in samples
        )

    def with_winners(best: Candidate, changes: list[dict[str, float]]) -> Candidate:
        for change in changes:
            challenger = Candidate.of(coefficients=best.coefficients | change)
            if not any(verdict.objection for verdict in verdicts(challenger, best)):
                print(f"{change} wins by itself")
                best = challenger
        return best

    chosen = with_winners(chosen, undone)
    gain = fmean(verdict.log_gain for verdict in verdicts(chosen, plain))
    print(f"The measured values run at {math.exp(gain):.3f}x the defaults' speed")
    return with_winners(chosen if gain > -TOLERATED_LOSS else plain, searched)


def calibration_for(goals: Sequence[Goal], context: Context, seconds: float) -> dict[str, float]:
    """The coefficients that are to differ from the defaults."""
    start = context.bench.now()
    found = calibrate(goals, context, start + SEARCH_SHARE * seconds, PROBES_SHARE)
    if not found or not found.measured:
        sys.exit("the hardware was not measured, so nothing was written")
    chosen, defaults = audit(context.bench, goals, found, start + seconds), Candidate.of()
    context.incumbents.keep_calibration(chosen, 1.0, {})
    return {name: x for name, x in chosen.coefficients.items() if x != defaults.coefficients[name]}


def with_defaults(source: str, isa: str, coefficients: Mapping[str, float]) -> str:
    """The source of the table, with these values as the defaults of `isa`."""
    for name, value in coefficients.items():
        row = re.search(
            rf'\{{"{name}",.*?(?:measured|searched|preset),\s*\{{(.*?)\}}', source, re.DOTALL
        )
        if not row:
            raise ValueError(f"the table has no row for {name}")
        defaults = row[1].split(", ")
        defaults[ISAS.index(isa)] = f"{value:g}"
        source = source[: row.start(1)] + ", ".join(defaults) + source[row.end(1) :]
    return source


def write_defaults(changes: Mapping[str, float]) -> None:
    isa = this_cpu().isa
    for each in isa, *HEIRS.get(isa, ()):
        TABLE.write_text(with_defaults(TABLE.read_text(), each, changes))
    for name, value in changes.items():  # a profile's figures compare with what will be untuned
        declared()[name].defaults[isa] = value
    print(f"Wrote the defaults of {isa} to {TABLE}")


def ship_profile(goals: Sequence[Goal], context: Context) -> None:
    for _ in range(3):  # a slow host may not reach every class at once
        if left := [goal for goal in goals if goal.target not in context.incumbents.outcomes]:
            search_plans(left, context, context.bench.now() + 1 + SECONDS_PER_CLASS * len(left))
    if len(context.incumbents.outcomes) < len(goals):
        sys.exit("some classes could not be timed, so no profile was written")
    for outcome in context.incumbents.outcomes.values():
        if outcome.entry.plan.as_dict():
            print(f"{outcome.entry.target}: {outcome.entry.plan}, {outcome.gain:.2f}x the engine's")
    SHIPPED.mkdir(exist_ok=True)
    write_profile(path := SHIPPED / cache.file_name(this_cpu()), read_profile(cache.profile_path()))
    print(f"Wrote {path}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--budget", type=float, default=600, help="seconds to calibrate for (600)")
    parser.add_argument("--defaults", action="store_true", help="also write the engine's table")
    parser.add_argument("--no-profile", action="store_true", help="leave the shipped profiles")
    options = parser.parse_args()
    goals = class_goals([], sorted({lib.tuned_thread_limit(), 1}, reverse=True))
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(WorkerBench(math.inf)) as bench,
        quiet_optuna(),
    ):
        # No profile or trial that exists is read or changed.
        os.environ.pop("TUNED_PROFILE", None)
        os.environ["TUNED_CACHE_DIR"] = folder
        cache.SHIPPED_DIRECTORY = str(Path(folder, "none shipped"))
        context = Context(bench, Ledger(None, lambda _: None, 0), Incumbents())
        changes = calibration_for(goals, context, options.budget)
        for name, value in changes.items():
            print(f"{name}: {value:g}, in place of {declared()[name].defaults[this_cpu().isa]:g}")
        if options.defaults:
            write_defaults(changes)
        if not options.no_profile:
            ship_profile(goals, context)


if __name__ == "__main__":
    main()
