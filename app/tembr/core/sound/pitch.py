"""The fundamental frequency of each frame, by normalised autocorrelation (after P. Boersma)."""

import numpy as np
import scipy.fft

from tembr.core.types import NARROW_RATE_HZ, Floats

_FFT_SIZE = 512
_LAGS = np.arange(NARROW_RATE_HZ // 400, NARROW_RATE_HZ // 62)
FRAME_SAMPLES = _FFT_SIZE - int(_LAGS[-1])
_TAPER = np.hanning(FRAME_SAMPLES).astype(np.float32)
_TAPER_CORRELATION = np.correlate(_TAPER, _TAPER, "full")[FRAME_SAMPLES - 1 :] / (_TAPER @ _TAPER)
# Multiples of the period correlate as well as the period does, so shorter lags get a little help.
_LAG_WEIGHTS = ((1 - 0.06 * np.log2(_LAGS / _LAGS[0])) / _TAPER_CORRELATION[_LAGS]).astype(
    np.float32
)
# The low harmonics carry the period; hum lies below them, and the formants above.
_HZ = np.fft.rfftfreq(_FFT_SIZE, 1 / NARROW_RATE_HZ)
_PASS_BAND = ((_HZ > 55) / (1 + (_HZ / 1200) ** 4)).astype(np.float32)
_VOICED_CORRELATION = 0.45


def pitch_hz(frames: Floats) -> Floats:
    """(frames,) from (frames, FRAME_SAMPLES) at 8 kHz; zero where a frame is not voiced."""
    centred = (frames - frames.mean(axis=1, keepdims=True)) * _TAPER
    # Magnitude instead of power evens out the harmonics, so that no single one sets the period.
    magnitude = np.abs(scipy.fft.rfft(centred, _FFT_SIZE))
    correlation = scipy.fft.irfft(magnitude * np.sqrt(magnitude) * _PASS_BAND)
    strength = correlation[:, _LAGS[0] : _LAGS[-1] + 1] * _LAG_WEIGHTS
    voiced = strength.max(axis=1) > _VOICED_CORRELATION * correlation[:, 0]
    return np.where(voiced, NARROW_RATE_HZ / _LAGS[strength.argmax(axis=1)], 0.0)
