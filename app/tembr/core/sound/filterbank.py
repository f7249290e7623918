"""Kaldi's log-mel filterbank: the one feature path of training, evaluation and serving."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from tembr.core.types import RATE_HZ, Floats, Samples

_ENERGY_FLOOR = np.finfo(np.float32).eps
# Frames are transformed in blocks that stay in the processor's cache.
_BLOCK_FRAMES = 128


def mel(frequency_hz: Floats | float) -> Floats:
    return np.asarray(1127.0 * np.log1p(np.asarray(frequency_hz) / 700.0))


def triangles(hz: Floats, low_hz: float, high_hz: float, bands: int) -> Floats:
    """(..., bands): the weight of each frequency in filters that are straight on the mel scale."""
    edges, mels = np.linspace(mel(low_hz), mel(high_hz), bands + 2), mel(hz)[..., None]
    weights = np.minimum(mels - edges[:-2], edges[2:] - mels) / (edges[1] - edges[0])
    return np.asarray(np.maximum(weights, 0), np.float32)


@dataclass(frozen=True)
class FrontEnd:
    """How samples become features. A model file stores these fields."""

    rate_hz: int = RATE_HZ
    frame_samples: int = 400
    hop_samples: int = 160
    window: Literal["hamming", "povey"] = "hamming"
    preemphasis: float = 0.97
    bands: int = 80
    low_hz: float = 20.0
    high_hz: float = 8000.0
    subtract_mean: bool = True
    full_scale: float = 32768.0  # Kaldi reads 16-bit integers; this sets where its floor lies

    @property
    def fft_size(self) -> int:
        return 1 << (self.frame_samples - 1).bit_length()

    @cached_property
    def taper(self) -> Floats:
        """(frame_samples,)"""
        size = self.frame_samples
        shape = np.hamming(size) if self.window == "hamming" else np.hanning(size) ** 0.85
        return (shape * self.full_scale).astype(np.float32)

    @cached_property
    def filters(self) -> Floats:
        """(fft_size / 2 + 1, bands)"""
        bins_hz = np.fft.rfftfreq(self.fft_size, 1 / self.rate_hz)
        return triangles(bins_hz, self.low_hz, self.high_hz, self.bands)

    @cached_property
    def centres_hz(self) -> Floats:
        """(bands,)"""
        edges = np.linspace(mel(self.low_hz), mel(self.high_hz), self.bands + 2)
        return np.asarray(700.0 * np.expm1(edges[1:-1] / 1127.0))

    def frames(self, samples: Samples) -> Floats:
        """(frames, frame_samples): a view of every whole frame."""
        if len(samples) < self.frame_samples:
            return np.empty((0, self.frame_samples), np.float32)
        return sliding_window_view(samples, self.frame_samples)[:: self.hop_samples]

    def log_mel(self, samples: Samples) -> Floats:
        """(frames, bands), before any mean is subtracted."""
        raw = self.frames(samples)
        energies = np.empty((len(raw), self.bands), np.float32)
        if not len(raw):
            return energies
        # Kaldi removes each frame's mean and then pre-emphasises it. Both are linear, so the
        # signal is pre-emphasised once, and the mean's remainder is taken from each frame.
        emphasised = samples.copy()
        emphasised[1:] -= np.float32(self.preemphasis) * samples[:-1]
        framed = self.frames(emphasised)
        kept = np.float32(1 - self.preemphasis)
        offsets = np.einsum("ij->i", raw) * (kept / self.frame_samples)
        padded = np.zeros((min(len(raw), _BLOCK_FRAMES), self.fft_size), np.float32)
        for start in range(0, len(raw), _BLOCK_FRAMES):
            rows = slice(start, start + _BLOCK_FRAMES)
            block = padded[: len(raw[rows]), : self.frame_samples]
            np.subtract(framed[rows], offsets[rows, None], out=block)
            block[:, 0] = kept * raw[rows, 0] - offsets[rows]
            block *= self.taper
            magnitude = np.abs(scipy.fft.rfft(padded[: len(block)]))
            np.matmul(np.square(magnitude, out=magnitude), self.filters, out=energies[rows])
        np.maximum(energies, _ENERGY_FLOOR, out=energies)
        return np.asarray(np.log(energies, out=energies))

    def normalise(self, log_mel: Floats) -> Floats:
        return log_mel - log_mel.mean(axis=0) if self.subtract_mean else log_mel


# The built-in networks share these features, so a request computes them once. Frames of 32 ms
# resolve the harmonics of a low voice. Each network normalises the level inside its own graph.
BUILT_IN_FRONT_END = FrontEnd(frame_samples=512, subtract_mean=False)
