"""Times the programs of programs.py as they are, and under `tune run`.

Each runs in fresh processes, the two ways taking turns. A process does its program's work three
times and reports the median, leaving out start-up, imports and the making of data.
"""

import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

import click
from programs import PROGRAMS

from tuned.profile import this_cpu
from tuner.reference import describe_numpy

TUNE_RUN = [sys.executable, "-m", "tuner", "run", "--"]


def run(name: str, launcher: list[str]) -> dict[str, float]:
    command = [*launcher, sys.executable, str(Path(__file__).with_name("programs.py")), name]
    result: dict[str, float] = json.loads(subprocess.check_output(command))
    return result


def compare(name: str, rounds: int) -> tuple[float, float]:
    """The best seconds without and with `tune run`."""
    pairs = [(run(name, []), run(name, TUNE_RUN)) for _ in range(rounds)]
    for plain, tuned in pairs:
        if not math.isclose(plain["figure"], tuned["figure"], rel_tol=1e-4):
            raise click.ClickException(f"{name} gave {tuned['figure']}, not {plain['figure']}")
    return min(plain["seconds"] for plain, _ in pairs), min(tuned["seconds"] for _, tuned in pairs)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(PROGRAMS)))
@click.option("--rounds", default=2, show_default=True, type=click.IntRange(min=1))
def main(names: tuple[str, ...], rounds: int) -> None:
    print(f"{this_cpu().name}; {describe_numpy()}")
    print(f"{'program':20} {'NumPy':>8} {'tune run':>9} {'speed-up':>9}")
    speedups = []
    for name in names or PROGRAMS:
        plain, tuned = compare(name, rounds)
        speedups.append(plain / tuned)
        print(f"{name:20} {plain:7.3f}s {tuned:8.3f}s {speedups[-1]:8.2f}×", flush=True)
    print(f"{'geometric mean':39} {statistics.geometric_mean(speedups):8.2f}×")


if __name__ == "__main__":
    main()
