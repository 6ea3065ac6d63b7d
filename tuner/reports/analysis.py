"""What the trials say: whether the search is still gaining, and what failed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tuned.coefficients import declared
from tuner.history import CALIBRATION

SEARCH = ["problem", "threads"]
"""The columns that tell one search from another."""

FEW_TRIALS = 20
WORTHWHILE_GAIN = 1.03

_TRIALS_PER_COEFFICIENT = 4
_CURVE_POINTS = 100


class Outlook(NamedTuple):
    """How far along the searches are."""

    searches: int
    shallow: int
    """How many have had fewer than FEW_TRIALS or, for a calibration, a few for each coefficient."""
    late_gain: float
    """The mean factor by which the last third of a search's trials raised its best speed."""

    @property
    def is_worth_more(self) -> bool:
        """Whether a longer search is likely to pay."""
        return self.late_gain >= WORTHWHILE_GAIN or self.shallow > self.searches / 4


def scored(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials whose `gain`, the speed over the untuned default, was measured, oldest first."""
    has_gain = (trials["origin"] != "confirmation") & (trials["gain"] > 0)
    return trials[has_gain.fillna(False)].dropna(subset=SEARCH).sort_values("time", kind="stable")


def current(trials: pd.DataFrame) -> pd.DataFrame:
    """The scored trials, less those of the classes once a calibration decides for them."""
    trials = scored(trials)
    is_calibration = trials["problem"] == CALIBRATION
    return trials[is_calibration | trials["m"].notna()] if is_calibration.any() else trials


def best_so_far(trials: pd.DataFrame) -> pd.DataFrame:
    """Each search's best speed over the default (columns), by seconds spent in all (the index).

    The searches really take turns. Here they advance side by side, so that curves level off when
    the searches stop gaining, and not just when the last has had its turn.
    """
    moments = np.linspace(0, trials["seconds"].sum(), _CURVE_POINTS + 1)
    trials = _as_led(scored(trials))
    seconds = trials.groupby(SEARCH)["seconds"]
    done = (seconds.cumsum() / seconds.transform("sum")).fillna(1).clip(0, 1)
    trials = trials.assign(step=done.mul(_CURVE_POINTS).apply(np.ceil))
    best = trials.pivot_table("gain", index="step", columns=SEARCH, aggfunc="max")
    return best.reindex(range(len(moments))).set_axis(moments).fillna(1).clip(lower=1).cummax()


def outlook(trials: pd.DataFrame) -> Outlook:
    """Judge from how the best speeds have been rising."""
    trials = _as_led(scored(trials))
    searches = trials.groupby(SEARCH)["gain"]
    is_early = searches.cumcount() < searches.transform("size") * 2 / 3
    early = trials[is_early].groupby(SEARCH)["gain"].max()
    rise = searches.max().clip(lower=1) / early.clip(lower=1)
    sizes = searches.size()
    few_to_calibrate = _TRIALS_PER_COEFFICIENT * sum(c.searched for c in declared().values())
    few = np.where(sizes.index.get_level_values(0) == CALIBRATION, few_to_calibrate, FEW_TRIALS)
    shallow = int((sizes < few).sum())
    return Outlook(searches.ngroups, shallow, float(np.exp(np.log(rise).mean())))


def failures(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that crashed, hung, or went wrong in another way."""
    return trials[trials["state"] == "failed"].fillna({"failure": "unknown"})


def _as_led(trials: pd.DataFrame) -> pd.DataFrame:
    """A trial that looked fast but did not take the lead was lucky, and gains nothing."""
    may_have_led = trials["leads"].astype("boolean").fillna(value=True)
    return trials[[*SEARCH, "seconds"]].assign(gain=trials["gain"].where(may_have_led, 1.0))
