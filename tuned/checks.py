"""Checks of single values, whose errors name the value and what it may be."""

import operator
import reprlib
from collections.abc import Sequence
from typing import Any


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int, or raise ValueError unless it is one from `low` to `high`."""
    try:
        number = operator.index(value)
    except TypeError:
        pass
    else:
        if low <= number <= high and not isinstance(value, bool):
            return number
    raise ValueError(
        f"{name} must be a whole number from {low} to {high}, not {reprlib.repr(value)}"
    )


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    """Return `value`, or raise ValueError unless it is among `choices`."""
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]
    raise ValueError(f"{name} must be one of {', '.join(choices)}, not {reprlib.repr(value)}")
