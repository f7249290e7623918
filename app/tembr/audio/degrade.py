"""What places, microphones and lines do to speech, for training, calibration and evaluation.

Each function takes 16 kHz samples and returns as many, but for `played_at`.
"""

import io
from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import numpy as np
import scipy.fft
import scipy.signal
import soundfile
import soxr

from tembr.core.sound.filterbank import mel
from tembr.core.types import NARROW_RATE_HZ, RATE_HZ, Decibels, Floats, Samples, Seconds

Item = TypeVar("Item")

CURVE_HZ = np.linspace(0, RATE_HZ / 2, 257)  # where a gain curve is given
_RIPPLES = np.arange(1, 13)
_RIPPLE_SHAPES = np.cos(np.pi * _RIPPLES[:, None] * mel(CURVE_HZ) / mel(RATE_HZ / 2))
PACKET_SAMPLES = RATE_HZ // 50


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


def synthetic_room(
    rng: np.random.Generator, *, rt60_seconds: Seconds = 0.5, direct_db: Decibels = 0
) -> Samples:
    """An impulse response: the direct sound, `direct_db` above a tail of decaying noise."""
    seconds = np.arange(int(rt60_seconds * RATE_HZ), dtype=np.float32) / RATE_HZ
    noise = rng.standard_normal(len(seconds), np.float32)
    # Reflections come singly at first and then crowd together, and walls absorb the high end first.
    noise *= rng.random(len(seconds)) < (seconds / 0.05) ** 2
    decay = 10 ** (-3 * seconds / rt60_seconds)
    low = coloured(noise, 1 / (1 + (CURVE_HZ / rng.uniform(1500, 4000)) ** 2))
    tail = low * decay + (noise - low) * decay**1.6
    response = tail * np.float32(10 ** (-direct_db / 20) / np.linalg.norm(tail))
    response[0] = 1
    return np.asarray(response, np.float32)


def reverberated(samples: Samples, response: Samples) -> Samples:
    """As heard through an impulse response, with no delay and at the same level."""
    response = response[np.argmax(np.abs(response)) :][: max(len(samples), 1)]
    size = scipy.fft.next_fast_len(len(samples) + len(response), real=True)
    spectrum = scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size)
    heard = np.asarray(scipy.fft.irfft(spectrum, size)[: len(samples)], np.float32)
    return heard * np.float32(rms(samples) / rms(heard))


def microphone(rng: np.random.Generator, *, depth_db: Decibels) -> Floats:
    """A random smooth gain curve for `coloured`, at times with its low or high end cut."""
    gain = 10 ** (
        depth_db * (rng.standard_normal(len(_RIPPLES)) / _RIPPLES**0.7) @ _RIPPLE_SHAPES / 20
    )
    if rng.random() < 0.3:
        gain /= np.sqrt(1 + (rng.uniform(40, 250) / (CURVE_HZ + 15)) ** 4)
    if rng.random() < 0.2:
        gain /= np.sqrt(1 + (CURVE_HZ / rng.uniform(3600, 7800)) ** rng.choice([8, 80]))
    return np.asarray(gain)


def coloured(samples: Samples, gain: Floats) -> Samples:
    """Filters by a gain curve given at `CURVE_HZ`."""
    size = scipy.fft.next_fast_len(max(len(samples), 2), real=True)
    bins = size // 2 + 1
    nearest = np.arange(bins, dtype=np.float32) * np.float32((len(gain) - 1) / (bins - 1)) + 0.5
    spectrum = scipy.fft.rfft(samples, size) * gain.astype(np.float32)[nearest.astype(np.intp)]
    return np.asarray(scipy.fft.irfft(spectrum, size)[: len(samples)], np.float32)


def clipped(samples: Samples, *, over_db: Decibels = 20) -> Samples:
    """As if recorded with its peak `over_db` above full scale, and then turned down again."""
    limit = np.abs(samples).max(initial=0) * np.float32(10 ** (-over_db / 20))
    return np.clip(samples, -limit, limit)


def with_lost_packets(
    samples: Samples, rng: np.random.Generator, *, share: float = 0.25
) -> Samples:
    """Silences a share of the 20 ms packets."""
    arrived = rng.random(-(-len(samples) // PACKET_SAMPLES)) >= share
    return samples * np.repeat(arrived, PACKET_SAMPLES)[: len(samples)]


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


def played_at(samples: Samples, speed: float) -> Samples:
    """As under a header that states the wrong rate."""
    return np.asarray(soxr.resample(samples, RATE_HZ * speed, RATE_HZ))
