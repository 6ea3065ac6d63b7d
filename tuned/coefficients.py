"""The cost model's coefficients, as the engine's table declares them."""

import functools
import math
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from _tuned_engine import ffi, lib
from tuned.native import rows_of, text_of
from tuned.problem import ISAS


class Coefficient(NamedTuple):
    """A number from `low` to `high` that depends on the CPU, with a default for each ISA."""

    name: str
    unit: str
    meaning: str
    low: float
    high: float
    measured: bool
    """Whether probes measure it."""
    defaults: dict[str, float]
    searched: bool
    """Whether `tune` tries other values. It leaves one that is neither measured nor searched."""

    def check(self, value: object) -> float:
        """Return `value` as a float, or raise ValueError unless it is in range."""
        if (
            isinstance(value, int | float)
            and not isinstance(value, bool)
            and self.low <= value <= self.high
        ):
            return float(value)
        raise ValueError(
            f"the coefficient {self.name} must be a number from {self.low:g} to {self.high:g}, "
            f"not {reprlib.repr(value)}"
        )


@functools.cache
def declared() -> dict[str, Coefficient]:
    """Every coefficient by its name. Read on first use, which most programs never make."""
    return {
        text_of(row.name): Coefficient(
            name=text_of(row.name),
            unit=text_of(row.unit),
            meaning=text_of(row.meaning),
            low=row.low,
            high=row.high,
            measured=row.found == lib.TUNED_MEASURED,
            searched=row.found == lib.TUNED_SEARCHED,
            defaults=dict(zip(ISAS, row.defaults, strict=True)),
        )
        for row in rows_of(lib.tuned_coefficients())
    }


def to_array(values: Mapping[str, float]) -> Any:
    """A new C array of these values, in which the others are left to their defaults."""
    if unknown := values.keys() - declared().keys():
        raise ValueError(f"there is no coefficient {min(unknown)!r}")
    numbers = [
        c.check(values[name]) if name in values else math.nan for name, c in declared().items()
    ]
    return ffi.new("double[]", numbers)
