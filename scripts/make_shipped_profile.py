"""Tunes this host from scratch, and writes the result where the package ships it from.

Run it on an idle machine, with the current source built. To ship a profile for another
instruction set that the CPU has, set TUNED_ISA.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import tuner
from tuned import cache
from tuned.profile import Profile, this_cpu
from tuner.profile_store import write_profile

SHIPPED = Path(__file__).resolve().parents[1] / "tuned" / "profiles"


def tune_from_scratch(budget: float, dtypes: list[str] | None = None) -> tuner.TuningResult:
    """A run that neither reads nor changes any profile or trial that exists."""
    os.environ.pop("TUNED_PROFILE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TUNED_CACHE_DIR"] = folder
        cache.SHIPPED_DIRECTORY = str(Path(folder, "none shipped"))
        return tuner.tune(budget, dtypes=dtypes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=600, help="seconds (default: 600)")
    result = tune_from_scratch(parser.parse_args().budget)
    if result.skipped:
        sys.exit(f"{len(result.skipped)} classes got no entry, so nothing was written")
    path = SHIPPED / cache.file_name(this_cpu())
    path.parent.mkdir(exist_ok=True)
    write_profile(path, Profile(this_cpu(), {}).with_entries(o.entry for o in result.outcomes))
    for outcome in result.outcomes:
        if outcome.replaced:
            print(f"{outcome.entry.target}: {outcome.entry.plan}, {outcome.gain:.2f}x the default")
    print(f"{result.trials} trials; wrote {len(result.outcomes)} entries to {path}")


if __name__ == "__main__":
    main()
