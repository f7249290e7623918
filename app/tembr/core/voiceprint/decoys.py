"""A recording played slower and faster: other voices, in the very same conditions.

A network takes a room, a line or a whisper that it has never met for part of the voice. The decoys
keep that part and change the rest, so they show what any stranger recorded alike would score.
"""

from collections.abc import Iterator

import numpy as np
import soxr

from tembr.core.sound.filterbank import FrontEnd
from tembr.core.types import RATE_HZ, Floats, Samples

DECOY_SPEEDS = (0.82, 1.22)
_MOST_SAMPLES = 8 * RATE_HZ
# A band that lies 36 dB under the strongest holds no sound.
_EMPTY_BAND = np.log(10**-3.6)


def _band_levels(log_mel: Floats) -> Floats:
    peak = log_mel.max()
    return np.asarray(2 * np.log(np.exp((log_mel - peak) / 2).mean(axis=0)) + peak)


def decoy_features(samples: Samples, log_mel: Floats, front_end: FrontEnd) -> Iterator[Floats]:
    """Each decoy's log-mel energies, from the recording's samples and its own."""
    levels = _band_levels(log_mel)
    is_empty = levels < levels.max() + _EMPTY_BAND
    for speed in DECOY_SPEEDS:
        played = soxr.resample(samples[:_MOST_SAMPLES], RATE_HZ * speed, RATE_HZ, "MQ")
        features = front_end.log_mel(played)
        # The bandwidth is part of the conditions, so a decoy must not reach past it.
        yield features + is_empty * np.minimum(levels - _band_levels(features), 0)
