"""A recording's spectrum at fixed frequencies: the published set, and a better one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.fft

from tembr.core.model_file import ModelFile, reading
from tembr.core.spectrum.linear import Moments
from tembr.core.types import RATE_HZ, Floats, Samples

SpectrumMethod = Literal["spectrum", "spectrum_published"]
SPECTRUM_METHODS: tuple[SpectrumMethod, ...] = ("spectrum", "spectrum_published")

# Enrolments store both feature sets. Changing either needs a new version.
SPECTRA_VERSION = 1
PUBLISHED_HZ = np.arange(51.0, 493.0, 9.0)
# The published 9 Hz bands, then wider ones as far as an 8 kHz recording goes.
BAND_EDGES_HZ = np.concatenate([PUBLISHED_HZ - 4.5, np.geomspace(496.5, 3800, 51)])
BAND_CENTRES_HZ = (BAND_EDGES_HZ[:-1] + BAND_EDGES_HZ[1:]) / 2

_FRAME_SAMPLES = 1024
_FFT_SIZE = 4096


def published_features(samples: Samples) -> Floats:
    """(50,): the FFT magnitude of the whole recording, through a cubic spline."""
    from scipy.interpolate import CubicSpline  # 40 MB that most requests never need

    magnitude = np.abs(scipy.fft.rfft(samples))
    frequencies_hz = scipy.fft.rfftfreq(len(samples), 1 / RATE_HZ)
    low = frequencies_hz <= 600
    return np.asarray(CubicSpline(frequencies_hz[low], magnitude[low])(PUBLISHED_HZ), np.float32)


def band_features(samples: Samples) -> Floats:
    """(100,): the log level of each band, less the mean over the bands.

    Averaging the fourth root of short frames' power keeps a few loud vowels from ruling a band,
    so the result depends less on the words.
    """
    padded = np.pad(samples - samples.mean(), (0, _FRAME_SAMPLES))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME_SAMPLES)[
        :: _FRAME_SAMPLES // 3
    ]
    taper = np.hanning(_FRAME_SAMPLES).astype(np.float32)
    total = np.zeros(_FFT_SIZE // 2 + 1)
    for start in range(0, len(frames), 256):
        magnitude = np.abs(scipy.fft.rfft(frames[start : start + 256] * taper, _FFT_SIZE))
        total += np.sqrt(magnitude).sum(axis=0)
    upper_hz = scipy.fft.rfftfreq(_FFT_SIZE, 1 / RATE_HZ) + RATE_HZ / _FFT_SIZE / 2
    area = np.interp(BAND_EDGES_HZ, upper_hz, np.cumsum(total))
    levels = 4 * np.log(np.diff(area) / np.diff(BAND_EDGES_HZ) + 1e-12)
    return np.asarray(levels - levels.mean(), np.float32)


@dataclass(frozen=True)
class Spectra:
    published: Floats
    bands: Floats

    @classmethod
    def of(cls, samples: Samples) -> "Spectra":
        return cls(published_features(samples), band_features(samples))


class SpectrumModel:
    """Which bands tell speakers apart, and how one speaker's recordings vary in them."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        with reading(file.name):
            self._chosen = file.arrays["chosen"]
            self._pooled_covariance = file.arrays["pooled_covariance"]
            self._pooled_weight = float(file.header["pooled_weight"])

    def frequencies_hz(self, method: SpectrumMethod) -> Floats:
        return BAND_CENTRES_HZ[self._chosen] if method == "spectrum" else PUBLISHED_HZ

    def features(self, spectra: Spectra, method: SpectrumMethod) -> Floats:
        return spectra.bands[self._chosen] if method == "spectrum" else spectra.published

    def moments(self, recordings: list[Spectra], method: SpectrumMethod) -> Moments:
        own = Moments.of(np.stack([self.features(spectra, method) for spectra in recordings]))
        if method == "spectrum":
            return shrunk(own, len(recordings), self._pooled_covariance, self._pooled_weight)
        if len(recordings) == 1:
            # The magnitude in one FFT bin is Rayleigh-distributed, which fixes its variance.
            variance = (4 / np.pi - 1) * np.mean(own.mean**2)
            return Moments(own.mean, variance * np.eye(len(own.mean)))
        return own


def shrunk(own: Moments, recordings: int, pooled: Floats, pooled_weight: float) -> Moments:
    """A speaker's covariance, joined with the pooled one as if that were so many recordings."""
    share = (recordings - 1) / (recordings - 1 + pooled_weight)
    return Moments(own.mean, share * own.covariance + (1 - share) * pooled)
