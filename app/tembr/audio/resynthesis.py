"""Changes made to the short-time spectrum of 16 kHz speech: a noise suppressor, and a whisper."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tembr.audio.degrade import rms
from tembr.core.types import Decibels, Samples

Spectra = NDArray[np.complex64]  # (frames, bins)

_HOP = 256
# Its squares at half overlap sum to one, so an unchanged spectrum gives the samples back.
_TAPER = np.sin(np.pi * np.arange(2 * _HOP) / (2 * _HOP)).astype(np.float32)
_QUIET_SHARE = 0.2
_LPC_ORDER = 18
_LAGS = np.abs(np.arange(_LPC_ORDER)[:, None] - np.arange(_LPC_ORDER))


def _spectra(samples: Samples) -> Spectra:
    padded = np.pad(samples, (_HOP, _HOP + -len(samples) % _HOP))
    return np.asarray(scipy.fft.rfft(sliding_window_view(padded, 2 * _HOP)[::_HOP] * _TAPER))


def _overlap_added(spectra: Spectra, length: int) -> Samples:
    frames = scipy.fft.irfft(spectra) * _TAPER
    return np.asarray((frames[:-1, _HOP:] + frames[1:, :_HOP]).ravel()[:length], np.float32)


def suppressed(samples: Samples, *, strength: float = 2.0, floor_db: Decibels = -26) -> Samples:
    """Spectral subtraction of `strength` times the magnitude of the quietest frames."""
    spectra = _spectra(samples)
    magnitude = np.abs(spectra)
    quietest = np.argsort(magnitude.sum(axis=1))[: int(_QUIET_SHARE * len(spectra)) + 1]
    gain = 1 - np.float32(strength) * magnitude[quietest].mean(axis=0) / (magnitude + 1e-9)
    return _overlap_added(spectra * gain.clip(min=10 ** (floor_db / 20)), len(samples))


def whispered(samples: Samples, rng: np.random.Generator) -> Samples:
    """Noise through each frame's linear-prediction filter: the formants stay, the pitch goes."""
    correlation = scipy.fft.irfft(np.abs(_spectra(samples)) ** 2)[:, : _LPC_ORDER + 1].astype(float)
    correlation[:, 0] = correlation[:, 0] * (1 + 1e-5) + 1e-20  # solvable for tones and silence
    weights = np.linalg.solve(correlation[:, _LAGS], correlation[:, 1:, None])[..., 0]
    inverse = np.column_stack([np.ones(len(weights)), -weights])
    residual = np.sqrt(np.abs((inverse * correlation).sum(axis=1, keepdims=True)))
    envelope = residual / np.abs(scipy.fft.rfft(inverse, 2 * _HOP))
    breath = _spectra(rng.standard_normal(len(samples), np.float32))
    whisper = _overlap_added(breath * envelope.astype(np.float32), len(samples))
    return whisper * np.float32(rms(samples) / rms(whisper))
