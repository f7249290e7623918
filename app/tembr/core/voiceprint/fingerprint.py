"""An acoustic fingerprint of a recording's speech, by which a replay of it is recognised.

A bit is the sign of a change, over time, in how the log spectrum L curves along frequency:

    c(t, f) = 2·L(t, f) − L(t, f − reach) − L(t, f + reach)
    bit     = c(t, f) > c(t − lag, f)

The level cancels in the curvature, and a microphone or a line in the change. Each 40 ms of speech
has two words of 64 bits. *Harmonics* come from a spectrum that is already blurred as a room would
blur it, so they survive one. *Grain* comes from the spectrum's finest detail, which codecs keep
and nobody can say twice, so half a second of it is enough.

Speech cannot be rebuilt from these signs. They hold no phase and no level, and the spectral
envelope, which carries the words, is nearly straight over the 80 Hz that a bit spans. They do
show when someone spoke and how the pitch moved, so they are still personal data.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tembr.core.sound.speech import MAX_SPEECH_SECONDS, Speech
from tembr.core.types import FRAMES_PER_SECOND, NARROW_RATE_HZ, Floats, Integers, Mask

Words = NDArray[np.uint64]  # (..., 2): harmonics, then grain
WORD_BITS = 64
# A probe has words for every tick of 20 ms, and a fingerprint has a row for every other tick.
_TICK_FRAMES = 2
TICKS_PER_SECOND = FRAMES_PER_SECOND // _TICK_FRAMES
ROW_TICKS = 2
_MOST_ROWS = MAX_SPEECH_SECONDS * TICKS_PER_SECOND // ROW_TICKS
# Halfway between two of these, the highest bit is read 7 Hz from its place.
SPEEDS = np.linspace(0.95, 1.05, 21)

_FRAME_SAMPLES = NARROW_RATE_HZ // FRAMES_PER_SECOND
_TAPER = np.hanning(512).astype(np.float32)  # 64 ms
_FFT_SIZE = 1024
_BIN_HZ = NARROW_RATE_HZ / _FFT_SIZE
_BINS = 400  # to 3.1 kHz, inside the telephone band
_POWER_FLOOR = np.float32(1e-20)
_ECHO_PER_TICK = 0.85  # 60 dB in 1.7 s
_BIT_VALUES = (1 << np.arange(8)).astype(np.uint8)

_FORMAT = b"\x01"
_TICK, _WORD = np.dtype("<u4"), np.dtype("<u8")
_ROW_BYTES = _TICK.itemsize + 2 * _WORD.itemsize


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """500 bytes for each second of speech, so 60 kB for the two minutes that are used."""

    ticks: Integers  # (rows,), rising: where each row lies in the recording
    words: Words  # (rows, 2)

    @classmethod
    def empty(cls) -> "Fingerprint":
        return cls(np.zeros(0, np.intp), np.zeros((0, 2), np.uint64))

    def followed_by(self, later: "Fingerprint") -> "Fingerprint":
        """With the rows that come after its own, as a call goes on."""
        new = later.ticks > self.ticks.max(initial=-1)
        ticks = np.concatenate([self.ticks, later.ticks[new]])[:_MOST_ROWS]
        return Fingerprint(ticks, np.concatenate([self.words, later.words[new]])[:_MOST_ROWS])

    def to_bytes(self) -> bytes:
        """A format byte, then the words and the ticks as little-endian integers."""
        return _FORMAT + self.words.astype(_WORD).tobytes() + self.ticks.astype(_TICK).tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Fingerprint":
        rows, rest = divmod(len(content) - len(_FORMAT), _ROW_BYTES)
        if rest or not content.startswith(_FORMAT):
            raise ValueError("The fingerprint is damaged, or of a format that is not known.")
        body = content[len(_FORMAT) :]
        words = np.frombuffer(body, _WORD, 2 * rows).reshape(rows, 2)
        return cls(np.frombuffer(body, _TICK, offset=words.nbytes), words)


@dataclass(frozen=True)
class _Comb:
    """Where the bits of one word are read."""

    low_hz: float
    step_hz: float
    reach_bins: int
    lag_ticks: int

    @cached_property
    def teeth(self) -> Integers:
        """(speeds, bits): the bin that each bit has moved to."""
        teeth_hz = np.outer(SPEEDS, self.low_hz + self.step_hz * np.arange(WORD_BITS))
        return np.asarray(np.rint(teeth_hz / _BIN_HZ), np.intp)

    def octets(self, power: Floats) -> NDArray[np.uint8]:
        """(speeds, 8, ticks), from (bins, ticks)."""
        reach, lag, lowest = self.reach_bins, self.lag_ticks, self.teeth.min()
        level = np.log(power[lowest - reach : self.teeth.max() + reach + 1])
        slope = level[reach:] - level[:-reach]
        curvature = slope[:-reach] - slope[reach:]
        signs = np.hstack([curvature[:, :lag] > 0, curvature[:, lag:] > curvature[:, :-lag]])
        # np.packbits is slow along any axis but the last.
        bits = signs.view(np.uint8)[self.teeth.reshape(len(SPEEDS), -1, 8) - lowest]
        return np.asarray(np.einsum("sobt,b->sot", bits, _BIT_VALUES))

    def power_at(self, power: Floats, speed: int, columns: Integers) -> Floats:
        """(columns, bits): the power from which each bit was read."""
        bins = self.teeth[speed] + np.arange(-2, 3)[:, None, None]
        return np.asarray(power[bins, columns[:, None]].sum(axis=0))


_HARMONICS = _Comb(low_hz=400, step_hz=39, reach_bins=5, lag_ticks=8)
_GRAIN = _Comb(low_hz=310, step_hz=24, reach_bins=2, lag_ticks=2)


def _power(speech: Speech, frames: Integers) -> Floats:
    """(bins, frames), each centred on the front end's frame of half the length."""
    padded = np.pad(speech.narrow_samples, (len(_TAPER) // 4, len(_TAPER)))
    windows = sliding_window_view(padded, len(_TAPER))
    blocks = np.zeros((len(frames), _FFT_SIZE), np.float32)
    np.multiply(windows[frames * _FRAME_SAMPLES], _TAPER, out=blocks[:, : len(_TAPER)])
    magnitude = np.abs(scipy.fft.rfft(blocks)[:, :_BINS])
    return np.asarray(np.square(magnitude.T, order="C") + _POWER_FLOOR)


def _blurred(power: Floats) -> Floats:
    """Spread over four bins, and echoing on for 32 ticks."""
    pairs = power + np.roll(power, 1, axis=0)
    blurred = np.ascontiguousarray((pairs + np.roll(pairs, -2, axis=0)).T)
    for ticks in (1, 2, 4, 8, 16):
        blurred[ticks:] += np.float32(_ECHO_PER_TICK**ticks) * blurred[:-ticks]
    return np.ascontiguousarray(blurred.T)


@dataclass(frozen=True, eq=False)
class ProbePrint:
    """A recording's words at every tick, and for every speed at which it may have been played."""

    ticks: Integers  # (columns,), rising
    is_speech: Mask  # (columns,)
    words: Words  # (speeds, columns, 2)
    power: Floats  # (bins, columns)

    @classmethod
    def of(cls, speech: Speech) -> "ProbePrint":
        frames = np.flatnonzero(speech.frame_numbers % _TICK_FRAMES == 0)
        power = _power(speech, frames)
        octets = np.hstack([_HARMONICS.octets(_blurred(power)), _GRAIN.octets(power)])
        words = np.ascontiguousarray(octets.transpose(0, 2, 1)).view(_WORD)
        # Digital silence has no grain, and is the same in every recording.
        is_speech = speech.is_speech[frames] & (words[0, :, 1] != 0)
        return cls(speech.frame_numbers[frames] // _TICK_FRAMES, is_speech, words, power)

    @property
    def fingerprint(self) -> Fingerprint:
        """The part that is kept."""
        rows = self.is_speech & (self.ticks % ROW_TICKS == 0)
        return Fingerprint(self.ticks[rows], self.words[len(SPEEDS) // 2, rows])

    def columns_at(self, ticks: Integers) -> Integers:
        """-1 in a long pause, and outside the recording."""
        return self._columns.take(ticks + 1, mode="clip")

    @cached_property
    def _columns(self) -> Integers:
        columns = np.full(self.ticks.max(initial=0) + 3, -1)
        columns[self.ticks + 1] = np.arange(len(self.ticks))
        return columns

    def words_at(self, speeds: Integers, columns: Integers) -> Words:
        return self.words.reshape(-1, 2).take(speeds * len(self.ticks) + columns, axis=0)

    def power_at(self, speed: int, columns: Integers) -> Floats:
        """(columns, 2, bits). Grain spans two moments, and is only as strong as the weaker."""
        earlier = np.maximum(columns - _GRAIN.lag_ticks, 0)
        grain = np.minimum(*(_GRAIN.power_at(self.power, speed, at) for at in (columns, earlier)))
        return np.stack([_HARMONICS.power_at(self.power, speed, columns), grain], axis=1)
