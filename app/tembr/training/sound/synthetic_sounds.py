"""Sounds that a call carries and that are not speech: tones, hum, music, birds and clicks."""

from collections.abc import Callable

import numpy as np

from tembr.core.types import RATE_HZ, Floats, Samples

_SIGNAL_TONES_HZ = [
    (350, 440),
    (440, 480),
    (480, 620),
    (400, 450),
    (425,),
    (400,),
    (1000,),
    (2100,),
]
_KEY_ROWS_HZ, _KEY_COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)
_TABLE_SAMPLES = 1024


def _time(length: int) -> Floats:
    return np.arange(length, dtype=np.float32) / RATE_HZ


def played(cycles: Floats, harmonics: Floats) -> Floats:
    """A periodic wave with these harmonic amplitudes, at these phases."""
    table = np.fft.irfft(np.concatenate([[0], harmonics]), _TABLE_SAMPLES).astype(np.float32)
    return np.asarray(
        table[(cycles * _TABLE_SAMPLES).astype(np.intp) % _TABLE_SAMPLES] / table.std()
    )


def _tones(length: int, rng: np.random.Generator) -> Floats:
    """Dial, ring, busy and key tones, and arbitrary beeps."""
    sound = np.zeros(length, np.float32)
    kind = rng.integers(3)
    on, off = (RATE_HZ * np.exp(rng.uniform(-3, [1.5 if kind == 0 else -0.5, 0]))).astype(int)
    steady = _SIGNAL_TONES_HZ[rng.integers(len(_SIGNAL_TONES_HZ))]
    for start in range(0, length, on + off):
        keys = (rng.choice(_KEY_ROWS_HZ), rng.choice(_KEY_COLUMNS_HZ))
        t = _time(min(on, length - start))
        for hz in (steady, keys, np.exp(rng.uniform(4.4, 8.3, rng.integers(1, 4))))[kind]:
            sound[start : start + len(t)] += np.sin(np.float32(2 * np.pi * hz) * t)
    return sound


def _buzz(length: int, rng: np.random.Generator) -> Floats:
    """Mains hum, engines and sirens: a harmonic sound that holds or drifts, at times pulsing."""
    t = _time(length)
    base_hz = rng.choice([50, 60, 100, 120, rng.uniform(70, 300), rng.uniform(70, 900)])
    drift = rng.choice([0, 0.02, 0.3]) * np.sin(2 * np.pi * rng.uniform(0.05, 5) * t)
    orders = np.arange(1, rng.integers(2, max(3, min(60, 6000 // base_hz))))
    harmonics = orders ** -rng.uniform(0, 2) * rng.random(len(orders)) ** rng.integers(2)
    wave = played(np.cumsum(base_hz * (1 + drift)) / RATE_HZ, harmonics)
    return np.asarray(wave * (1 + rng.choice([0, 0, 1]) * np.sin(rng.uniform(5, 40) * t)))


def _instrument(length: int, beat: int, rng: np.random.Generator) -> Floats:
    sound = np.zeros(length, np.float32)
    lowest_note, vibrato = rng.integers(33, 72), rng.choice([0, 0, 0.004, 0.015])
    orders = np.arange(1, 41)
    timbre = orders ** -rng.uniform(0.4, 2.5) * rng.lognormal(0, 0.8, len(orders))
    attack_seconds, decay_seconds = np.exp(rng.uniform([-6, -2.5], [-2, 1.5]))
    start = int(rng.integers(beat))
    while start < length:
        step = beat * int(rng.choice([1, 1, 2, 2, 4]))
        t = _time(min(int(step * rng.uniform(0.6, 2)), length - start))
        hz = 440 * 2 ** ((lowest_note + rng.integers(18) - 69) / 12)
        bend = rng.choice([0, 0, 0, 0.005]) * np.exp(-t * 15)
        cycles = hz * (t + vibrato * np.sin(35 * t) / 35 + bend)
        harmonics = timbre[: max(1, int(7500 / hz))]
        # The upper harmonics of a plucked or struck note die first.
        bright = np.exp(-t * 3 / decay_seconds)
        note = bright * played(cycles, harmonics) + (1 - bright) * played(cycles, harmonics[:4])
        release = np.minimum(t[::-1] / 0.02, 1)
        envelope = np.minimum(t / attack_seconds, 1) * np.exp(-t / decay_seconds) * release
        sound[start : start + len(t)] += note * envelope * rng.uniform(0.4, 1)
        start += step
    return sound


def _hits(length: int, rng: np.random.Generator, beat: int = 0) -> Floats:
    """Drums on a beat; with none, clicks, knocks and gusts at random."""
    sound = np.zeros(length, np.float32)
    for start in range(0, length, beat) if beat else rng.integers(length, size=rng.integers(1, 20)):
        t = _time(min(RATE_HZ // 2, length - start))
        rattle = np.convolve(rng.standard_normal(len(t)), np.ones(rng.integers(1, 20)))[: len(t)]
        thump = np.sin(2 * np.pi * rng.uniform(2, 8) * (1 - np.exp(-t * 25)) + 300 * t)
        hit = rattle / (rattle.std() + 1) * rng.random() + thump * rng.random() ** 2
        sound[start : start + len(t)] += hit * np.exp(-t / np.exp(rng.uniform(-6, -1.5)))
    return sound


def _music(length: int, rng: np.random.Generator) -> Floats:
    beat = int(RATE_HZ * rng.uniform(0.1, 0.45))
    parts = [
        _instrument(length, beat, rng) * rng.uniform(0.3, 1) for _ in range(rng.integers(1, 5))
    ]
    return np.asarray(sum(parts) + rng.choice([0, 1, 2]) * _hits(length, rng, beat))


def _birds(length: int, rng: np.random.Generator) -> Floats:
    sound = np.zeros(length, np.float32)
    for start in rng.integers(length, size=rng.integers(3, 25)):
        t = _time(min(int(RATE_HZ * rng.uniform(0.04, 0.4)), length - start))
        hz = rng.uniform(1200, 5500) * (
            1 + 0.3 * np.sin(rng.uniform(5, 150) * t + rng.uniform(0, 7))
        )
        sound[start : start + len(t)] += np.sin(2 * np.pi * np.cumsum(hz) / RATE_HZ) * np.hanning(
            len(t)
        )
    return sound


_MAKERS: list[Callable[[int, np.random.Generator], Floats]] = [_tones, _buzz, _music, _hits, _birds]


def synthetic_sound(length: int, rng: np.random.Generator) -> Samples:
    make = _MAKERS[rng.choice(len(_MAKERS), p=[0.15, 0.17, 0.52, 0.1, 0.06])]
    return make(length, rng).astype(np.float32)
