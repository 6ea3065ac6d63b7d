"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

SCALING = "scaling"
"""What --threads holds when it is given no number."""

_QUIET = "tuner.quiet"
_UNIT_SECONDS = {"h": 3600, "m": 60, "min": 60, "s": 1, "sec": 1, "": 1}
_AMOUNT = r"(\d{1,9}(?:\.\d*)?|\.\d+)(?![\d.]) *(h|min|m|sec|s|) *"


def duration(text: str) -> float:
    """Seconds, from text such as 90, 90s, 1.5m or 1h30m."""
    plain = str(text).strip().lower()
    amounts = re.findall(_AMOUNT, plain)
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in amounts)
    has_units = len(amounts) == 1 or all(unit for _, unit in amounts)
    if re.sub(_AMOUNT, "", plain) or not has_units or not seconds:
        raise click.BadParameter(f"{text!r} is not a length of time such as 30s, 2m or 1h.")
    return seconds


def is_quiet() -> bool:
    """Whether --quiet was given, before or after the command's name."""
    return _QUIET in click.get_current_context().meta


def _remember_quiet(context: click.Context, _: click.Parameter, given: bool) -> None:
    if given:
        context.meta[_QUIET] = True


def _check_folder(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}.")
    return path


def _check_mode(context: click.Context, option: click.Parameter, mode: str) -> str:
    if mode == option.default:  # spares `tune run` the import of NumPy
        return mode
    from tuned.problem import MODES

    return click.Choice(MODES, case_sensitive=False).convert(mode, option, context)


def _thread_limit_or_scaling(value: Any) -> str | int:
    return value if value == SCALING else int(click.IntRange(min=1).convert(value, None, None))


def output(*names: str, help: str, required: bool = False) -> Callable[[Any], Any]:
    """A file to write, whose folder is checked before any time is spent."""
    kind = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)
    return click.option(*names, type=kind, callback=_check_folder, required=required, help=help)


def budget(default: str) -> Callable[[Any], Any]:
    """The time that a search may take."""
    return click.option(
        "--budget",
        type=duration,
        metavar="TIME",
        default=default,
        show_default=True,
        help="How long to search, such as 30s, 2m or 1h.",
    )


def dtypes(help: str) -> Callable[[Any], Any]:
    """The dtypes to work on."""
    return click.option(
        "--dtype", "dtypes", metavar="TYPE", multiple=True, help=f"{help} Repeatable."
    )


quiet = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_remember_quiet,
    help="Print only warnings and errors.",
)
threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    multiple=True,
    help="Tune for programs that may use N threads. Repeatable.",
)
threads_or_scaling = click.option(
    "--threads",
    type=_thread_limit_or_scaling,
    metavar="[N]",
    multiple=True,
    is_flag=False,
    flag_value=SCALING,
    help="Use up to N threads. Repeatable. Without N, show how speed grows with threads.",
)
workload = click.option(
    "--workload",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the products from this CSV file, which has the columns m, n and k.",
)
mode = click.option(
    "--mode",
    metavar="MODE",
    default="accurate",
    callback=_check_mode,
    help="accurate (the default), fast or reproducible.",
)
