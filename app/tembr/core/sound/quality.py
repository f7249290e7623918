"""How good a recording is: for coaching the speaker, and for calibrating the score."""

from dataclasses import dataclass

import numpy as np

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import Decibels, Floats, Mask, Seconds

_MAX_SNR_DB = 60.0
# An empty band holds only the window's leakage, which lies further than this under the peak.
_EMPTY_BAND_DB = 36.0
NARROW_BANDWIDTH_HZ = 4500


@dataclass(frozen=True)
class Quality:
    speech_seconds: Seconds
    snr_db: Decibels
    clipped_share: float
    bandwidth_hz: int


def snr_db(hops: Floats, is_speech: Mask) -> Decibels:
    """The speech's mean power over that of the quietest tenth of the (frames, samples) given."""
    if not is_speech.any():
        return 0.0
    power = np.convolve(hops.var(axis=1), np.full(3, 1 / 3))[1:-1]
    speech = power[is_speech].mean()
    noise = np.sort(power)[len(power) // 10] + speech * 10 ** (-_MAX_SNR_DB / 10) + 1e-30
    return round(float(10 * np.log10(max(speech / noise - 1, 1))), 1)


def bandwidth_hz(speech_log_mel: Floats) -> int:
    """The highest frequency that carries sound, whatever the file's sample rate claims."""
    if not len(speech_log_mel):
        return 0
    energy = np.exp(speech_log_mel - speech_log_mel.max()).mean(axis=0)
    carrying = np.flatnonzero(energy > energy.max() * 10 ** (-_EMPTY_BAND_DB / 10))
    return int(round(BUILT_IN_FRONT_END.centres_hz[carrying[-1]], -2))
