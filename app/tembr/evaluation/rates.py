"""Rates with 95% intervals. Speakers are resampled, since one speaker's trials are alike."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tembr.core.metrics import wilson_interval
from tembr.core.types import Floats, Integers, Mask

RESAMPLES = 400


@dataclass(frozen=True)
class Rate:
    value: float  # a share, from 0 to 1
    low: float
    high: float
    trials: int

    @property
    def percent(self) -> str:
        return f"{self.value:.2%}"

    @property
    def interval(self) -> str:
        places = 2 if self.high < 0.01 else 1
        return f"{100 * self.low:.{places}f}–{100 * self.high:.{places}f}"

    def __str__(self) -> str:
        return f"{self.percent} ({self.interval})"


def resamplings(speakers: int) -> Integers:
    """(RESAMPLES, speakers): how often each speaker is drawn."""
    return np.random.default_rng(0).multinomial(
        speakers, np.full(speakers, 1 / speakers), RESAMPLES
    )


def with_interval(value: float, resampled: Floats, trials: int) -> Rate:
    """Never narrower than for independent trials: with no errors, resampling shows no doubt."""
    low, high = np.quantile(resampled, [0.025, 0.975])
    least, most = wilson_interval(round(value * trials), trials)
    return Rate(
        round(value, 5), round(min(float(low), least), 5), round(max(float(high), most), 5), trials
    )


def rate(happened: Mask, speakers: ArrayLike) -> Rate | None:
    """Of trials, each of which belongs to a speaker. None if there are no trials."""
    if not len(happened):
        return None
    names, owner = np.unique(speakers, return_inverse=True)
    draws = resamplings(len(names))
    resampled = draws @ np.bincount(owner, happened) / (draws @ np.bincount(owner))
    return with_interval(float(np.mean(happened)), resampled, len(happened))


class Tally:
    """Named outcomes, each of a speaker's account."""

    def __init__(self) -> None:
        self._outcomes: dict[str, list[tuple[bool, str]]] = defaultdict(list)

    def count(self, name: str, speaker: str, *, happened: bool) -> None:
        self._outcomes[name].append((happened, speaker))

    def rates(self) -> dict[str, Rate | None]:
        return {
            name: rate(np.array([each[0] for each in own]), [each[1] for each in own])
            for name, own in self._outcomes.items()
        }
