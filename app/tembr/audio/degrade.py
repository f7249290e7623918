"""What a telephone line and a noisy place do to speech, for training and evaluation."""

import io
from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import numpy as np
import scipy.signal
import soundfile
import soxr

from tembr.core.types import NARROW_RATE_HZ, RATE_HZ, Decibels, Floats, Samples

Item = TypeVar("Item")


def rms(samples: Samples) -> float:
    return float(np.sqrt(np.dot(samples, samples) / max(len(samples), 1))) + 1e-9


def add_noise(samples: Samples, noise: Samples, *, snr_db: Decibels) -> Samples:
    return samples + noise * np.float32(rms(samples) / rms(noise) * 10 ** (-snr_db / 20))


def one_of(choices: Sequence[Item], rng: np.random.Generator) -> Item:
    return choices[int(rng.integers(len(choices)))]


def piece_of(source: Samples, length: int, rng: np.random.Generator) -> Samples:
    """A random stretch of `source`, which repeats if it is too short."""
    if len(source) < length:
        return np.resize(np.roll(source, rng.integers(len(source))), length)
    start = rng.integers(len(source) - length + 1)
    return source[start : start + length]


@cache
def _band_pass(order: int, low_hz: float, high_hz: float) -> Floats:
    band = [low_hz, high_hz]
    return np.asarray(scipy.signal.butter(order, band, "band", fs=NARROW_RATE_HZ, output="sos"))


def telephone(
    samples: Samples,
    *,
    low_hz: float = 300,
    high_hz: float = 3400,
    order: int = 4,
    codec: str = "ULAW",
) -> Samples:
    """16 kHz samples, sent through an 8 kHz line and brought back. `codec` is a WAV subtype."""
    narrow = soxr.resample(samples, RATE_HZ, NARROW_RATE_HZ)
    narrow = scipy.signal.sosfilt(_band_pass(order, low_hz, high_hz), narrow)
    line = io.BytesIO()
    soundfile.write(line, np.clip(narrow, -1, 1), NARROW_RATE_HZ, codec, format="WAV")
    line.seek(0)
    received = soundfile.read(line, len(narrow), dtype="float32")[0]
    return np.resize(soxr.resample(received, NARROW_RATE_HZ, RATE_HZ), len(samples))
