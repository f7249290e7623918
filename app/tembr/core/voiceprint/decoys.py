"""A recording played slower and faster: other voices, in the very same conditions.

A network takes a room, a line or a whisper that it has never met for part of the voice. The decoys
keep that part and change the rest, so they show what any stranger recorded alike would score.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from tembr.core.sound.filterbank import FrontEnd
from tembr.core.types import RATE_HZ, Floats, Samples, Seconds

# A band that lies 36 dB under the strongest holds no sound.
_EMPTY_BAND = np.log(10**-3.6)


def _band_levels(log_mel: Floats) -> Floats:
    peak = log_mel.max()
    return np.asarray(2 * np.log(np.exp((log_mel - peak) / 2).mean(axis=0)) + peak)


@dataclass(frozen=True)
class DecoyRecipe:
    """A model file may state these fields. Those of format 1 never do."""

    slow_speed: float = 0.82
    fast_speed: float = 1.22
    most_seconds: Seconds = 8  # of a recording's speech

    def features(self, samples: Samples, log_mel: Floats, front_end: FrontEnd) -> Iterator[Floats]:
        """Each decoy's log-mel energies, from the recording's samples and its own."""
        levels = _band_levels(log_mel)
        is_empty = levels < levels.max() + _EMPTY_BAND
        piece = samples[: round(self.most_seconds * RATE_HZ)]
        for speed in (self.slow_speed, self.fast_speed):
            features = front_end.log_mel(soxr.resample(piece, RATE_HZ * speed, RATE_HZ, "MQ"))
            # The bandwidth is part of the conditions, so a decoy must not reach past it.
            yield features + is_empty * np.minimum(levels - _band_levels(features), 0)
