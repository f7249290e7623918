"""Finds where one side of a call holds nothing but the echo of another side.

The speech detector ignores level, so it takes even a faint echo for speech. Faintness alone is no
proof either, since a quiet customer may talk over a loud agent. An echo also follows its source.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d

from tembr.core.sound.passages import Passage
from tembr.core.types import Floats, Mask

# How late a copy may come, in frames. A recorder's two sides can also be a little out of step.
MOST_LAG_FRAMES = 60
_LAGS = np.arange(-10, MOST_LAG_FRAMES + 1)
# An echo is at least this much fainter than its source.
_LEAST_LOSS_DB = 12
# The changes of an echo's spectrum correlate with its source's above this; another talker's do not.
_ECHO_CORRELATION = 0.3
_LEAST_FRAMES = 20
_RING_FRAMES = 15  # how long a room sustains a sound
# A side's own speech stands this far above both the echo and the line's noise,
_OWN_DB = 9
_LEAST_OWN_FRAMES = 5  # for this many frames,
_OWN_REACH_FRAMES = 15  # within this reach.
_HISTORY_FRAMES = 200


def lagged_products(late: Floats, early: Floats) -> Floats:
    """Of two (frames, bands) arrays: Σ late[t]·early[t − lag], indexed by lag of either sign."""
    size = scipy.fft.next_fast_len(len(late) + 2 * MOST_LAG_FRAMES + 1, real=True)
    spectra = [scipy.fft.rfft(each.T, size) for each in (late, early)]
    products = scipy.fft.irfft((spectra[0] * spectra[1].conj()).sum(axis=0), size)
    return np.concatenate([products[: MOST_LAG_FRAMES + 1], products[-MOST_LAG_FRAMES:]])


def _level_db(log_mel: Floats) -> Floats:
    return np.asarray(10 * np.log10(np.exp(log_mel, dtype=np.float64).sum(axis=1)))


def _delayed(values: Floats, lag: int) -> Floats:
    return values[np.clip(np.arange(len(values)) - lag, 0, len(values) - 1)]


def _changes(log_mel: Floats) -> Floats:
    """How each frame's spectrum differs from a moment before, as a vector of length one."""
    # The cube root of amplitude favours the bands that stand above the noise.
    loudness = np.exp(log_mel / 6)
    changes = loudness - _delayed(loudness, 3)
    return np.asarray(changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-20))


def _echo_frames(side: Passage, source: Passage) -> Mask:
    level, source_level = _level_db(side.log_mel), _level_db(source.log_mel)
    reach = {"size": len(_LAGS), "origin": int(_LAGS[0] + _LAGS[-1]) // 2}
    follows_speech = maximum_filter1d(source.is_speech, **reach)
    is_faint = level < maximum_filter1d(source_level, **reach) - _LEAST_LOSS_DB
    suspect = side.is_speech & follows_speech & is_faint
    none = np.zeros(len(level), bool)
    if suspect.sum() < _LEAST_FRAMES:
        return none
    changes, source_changes = _changes(side.log_mel), _changes(source.log_mel)
    lag = int(_LAGS[lagged_products(changes * suspect[:, None], source_changes)[_LAGS].argmax()])
    source_level = _delayed(source_level, lag)
    # The louder half: the rest of an echo may lie under the noise.
    telling = suspect & (source_level >= np.median(source_level[suspect]))
    likeness = (changes * _delayed(source_changes, lag)).sum(axis=1)[telling].mean()
    loss_db = np.median((source_level - level)[telling])
    if likeness < _ECHO_CORRELATION or loss_db < _LEAST_LOSS_DB:
        return none
    ringing = maximum_filter1d(source_level, _RING_FRAMES + 4, origin=_RING_FRAMES // 2 - 1)
    is_own = side.is_speech & (level > np.maximum(ringing - loss_db, _noise_db(level)) + _OWN_DB)
    nearby = np.convolve(
        np.pad(is_own, _OWN_REACH_FRAMES), np.ones(2 * _OWN_REACH_FRAMES + 1), "valid"
    )
    return np.asarray(side.is_speech & follows_speech & (nearby < _LEAST_OWN_FRAMES))


def _noise_db(level: Floats) -> float:
    return float(np.quantile(level, 0.1))


class EchoFilter:
    """Takes the same passage of every channel, in order."""

    def __init__(self) -> None:
        self._before: Sequence[Passage] = ()

    def __call__(self, sides: Sequence[Passage]) -> Sequence[Passage]:
        """The passages, with the frames that hold only echo no longer marked as speech."""
        before, self._before = self._before, sides
        frames = len(sides[0].is_speech)
        if len(sides) == 1 or not frames:
            return sides
        # An echo at the start of a passage has its source in the last one.
        heard = list(map(_after, before, sides)) if len(before) == len(sides) else sides
        spoken = [side.is_speech for side in sides]
        for own, other in permutations(range(len(sides)), 2):
            if spoken[own].any() and heard[other].is_speech.any():
                spoken[own] = spoken[own] & ~_echo_frames(heard[own], heard[other])[-frames:]
        return [replace(side, is_speech=own) for side, own in zip(sides, spoken, strict=True)]


def _after(before: Passage, side: Passage) -> Passage:
    return replace(
        side,
        log_mel=np.concatenate([before.log_mel[-_HISTORY_FRAMES:], side.log_mel]),
        is_speech=np.concatenate([before.is_speech[-_HISTORY_FRAMES:], side.is_speech]),
    )
