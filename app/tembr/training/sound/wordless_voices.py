"""Voices that say nothing: laughter, crying, barking and coughing.

Each is one vowel, or none, again and again. Speech changes its formants several times a second.
"""

from dataclasses import dataclass

import numpy as np
import soxr

from tembr.audio.degrade import CURVE_HZ, coloured, rms
from tembr.audio.resynthesis import whispered
from tembr.core.types import RATE_HZ, Floats, Samples
from tembr.training.sound.synthetic_sounds import played

Range = tuple[float, float]


@dataclass(frozen=True)
class _Kind:
    burst_seconds: Range
    gap_seconds: Range
    pitch_hz: Range
    formant_scale: Range  # one for a man
    breath: Range  # the level of the noise against the voice's


_LAUGH = _Kind((0.06, 0.2), (0.03, 0.16), (100, 520), (0.9, 1.35), (0.02, 1.2))
_CRY = _Kind((0.3, 1.6), (0.1, 0.5), (300, 650), (1.3, 1.9), (0.02, 0.4))
_BARK = _Kind((0.08, 0.35), (0.1, 0.7), (150, 900), (0.7, 1.6), (0.1, 1))
_COUGH = _Kind((0.1, 0.35), (0.08, 0.5), (120, 400), (0.9, 1.3), (1, 6))
_BREATH_SAMPLES = RATE_HZ // 25


def _drawn(bounds: Range, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


def _envelope(length: int, rng: np.random.Generator) -> Floats:
    done = (np.arange(length, dtype=np.float32) + 0.5) / length
    return np.asarray(np.sin(np.pi * done ** rng.uniform(0.3, 1)) ** rng.uniform(0.4, 2))


def _vowel(scale: float, rng: np.random.Generator) -> Floats:
    """The gain of four resonances, in a row or side by side."""
    formants_hz = scale * rng.uniform([350, 950, 2300, 3200], [900, 2100, 2900, 3900])[:, None]
    widths_hz = rng.uniform(60, 260, (4, 1))
    peaks = formants_hz**2 / np.hypot(formants_hz**2 - CURVE_HZ**2, widths_hz * CURVE_HZ)
    if rng.random() < 0.5:
        return np.asarray(peaks.prod(axis=0) * (CURVE_HZ + 50))
    return np.asarray((peaks * widths_hz * (CURVE_HZ + 50) / formants_hz**2).sum(axis=0))


def _bout(kind: _Kind, rng: np.random.Generator) -> list[Floats]:
    """Bursts of one vowel and the gaps between them, on one breath."""
    seconds, gap_seconds = _drawn(kind.burst_seconds, rng), _drawn(kind.gap_seconds, rng)
    pitch_hz, breath = _drawn(kind.pitch_hz, rng), _drawn(kind.breath, rng)
    slope, arch, fall, fade = rng.uniform([-0.35, 0, 0.94, 0.85], [0.1, 0.3, 1.01, 1.02]).tolist()
    tilt, tremor, unevenness = rng.uniform([0.6, 0, 0], [2, 0.04, 0.2]).tolist()
    parts = []
    for burst in range(rng.integers(2, 3 + int(2.4 // (seconds + gap_seconds)))):
        length, gap = (RATE_HZ * rng.lognormal(np.log([seconds, gap_seconds]), unevenness)) // 1
        done = np.linspace(0, 1, int(length), dtype=np.float32)
        wobble = np.interp(done, np.linspace(0, 1, 12), rng.normal(0, tremor, 12))
        hz = pitch_hz * fall**burst * np.exp(slope * done + arch * np.sin(np.pi * done) + wobble)
        harmonics = np.arange(1, max(2, 7500 // hz.max())) ** -tilt
        voice = played(np.cumsum(hz) / RATE_HZ, harmonics) * _envelope(len(done), rng)
        air = 0.3 * breath * rng.standard_normal(len(done) + _BREATH_SAMPLES, np.float32)
        air *= _envelope(len(air), rng)
        air[_BREATH_SAMPLES:] += voice
        parts += [air * fade**burst, np.zeros(max(int(gap) - _BREATH_SAMPLES, 0), np.float32)]
    source = np.concatenate(parts, dtype=np.float32)
    bout = coloured(source, _vowel(_drawn(kind.formant_scale, rng), rng))
    return [bout / rms(bout), np.zeros(rng.integers(RATE_HZ // 2), np.float32)]


def wordless_voice(length: int, rng: np.random.Generator) -> Samples:
    kind = (_LAUGH, _CRY, _BARK, _COUGH)[rng.choice(4, p=[0.55, 0.2, 0.15, 0.1])]
    parts: list[Floats] = []
    while sum(map(len, parts)) < length:
        parts += _bout(kind, rng)
    return np.concatenate(parts, dtype=np.float32)[:length]


def laughter_from(speech: Samples, length: int, rng: np.random.Generator) -> Samples:
    """A real voice's loudest vowel, repeated in breathy bursts that fall in pitch."""
    size = min(int(RATE_HZ * rng.uniform(0.07, 0.16)), len(speech))
    start = max(int(np.argmax(np.abs(speech))) - size // 2, 0)
    vowel = speech[start : start + size]
    air = whispered(vowel, rng) * np.float32(rng.uniform(0.05, 0.6))
    parts: list[Floats] = []
    while sum(map(len, parts)) < length:
        speed, gap_seconds = rng.uniform([1, 0.02], [1.5, 0.12])
        for burst in range(rng.integers(4, 12)):
            rate_hz = RATE_HZ * speed * rng.uniform(0.96, 1.04) * 0.98**burst
            voiced = soxr.resample(vowel, rate_hz, RATE_HZ, "QQ")
            onset = air[: rng.integers(1, len(air))]
            parts += [each * _envelope(len(each), rng) * 0.93**burst for each in (onset, voiced)]
            parts.append(np.zeros(int(RATE_HZ * gap_seconds * rng.uniform(0.7, 1.3)), np.float32))
        parts.append(np.zeros(rng.integers(RATE_HZ // 2), np.float32))
    return np.concatenate(parts, dtype=np.float32)[:length]
