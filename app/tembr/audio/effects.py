"""Distortions of 16 kHz samples that are kept out of training and calibration."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import hilbert

from tembr.audio.degrade import add_noise, rms
from tembr.core.types import RATE_HZ, Samples

_ECHO_SAMPLES = round(0.09 * RATE_HZ)


def echoed(samples: Samples) -> Samples:
    """One reflection, 90 ms late and 4 dB down, as from a line's far end."""
    return samples + np.float32(0.63) * np.pad(samples, (_ECHO_SAMPLES, 0))[: len(samples)]


def compressed(samples: Samples) -> Samples:
    """A fast automatic gain control: eight to one, from 30 dB under the mean level."""
    power = uniform_filter1d(np.square(samples / np.float32(rms(samples))), RATE_HZ // 50)
    return np.asarray(samples * np.maximum(power, 1e-3) ** (-7 / 16), np.float32)


def with_hum(samples: Samples) -> Samples:
    """The buzz of 50 Hz mains, 10 dB down."""
    period = np.linspace(-1, 1, RATE_HZ // 50, dtype=np.float32) ** 9
    return add_noise(samples, np.resize(period, len(samples)), snr_db=10)


def in_five_bits(samples: Samples) -> Samples:
    """As a quiet voice comes out of an 8-bit file."""
    step = np.abs(samples).max(initial=1e-9) / np.float32(16)
    return np.asarray(np.round(samples / step) * step, np.float32)


def detuned(samples: Samples) -> Samples:
    """Every frequency 80 Hz higher, as on a radio link that is off its carrier."""
    turns = np.arange(len(samples)) * (80 / RATE_HZ)
    return np.asarray((hilbert(samples) * np.exp(2j * np.pi * turns)).real, np.float32)


def aliased(samples: Samples) -> Samples:
    """Every third sample, held: a change of rate without a filter."""
    return np.repeat(samples[::3], 3)[: len(samples)]
