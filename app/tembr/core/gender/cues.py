"""What the fused method hears in a recording, and the evidence that each of its parts gives."""

import math
from dataclasses import dataclass

import numpy as np

from tembr.core.gender.code_table import CODE_BITS, CodeTable, code_evidence
from tembr.core.gender.mfcc import MFCC_FRONT_END, speech_cepstra
from tembr.core.gender.tract import TractModel, shifted_cepstra
from tembr.core.gender.tree_ubm import TreeUbm
from tembr.core.sound import pitch
from tembr.core.sound.speech import Speech
from tembr.core.types import Floats, Integers, Seconds

PARTS = ("codes", "pitch_codes", "pitch", "network", "tract")

_PITCH_STEPS, _PATH_BITS = 32, 5
PITCH_CODES = _PITCH_STEPS << _PATH_BITS
_MIDDLE_PITCH_HZ = 160.0
# Pitch is slow to change, and a few seconds of it are enough.
_MOST_PITCH_FRAMES = 400
_PITCH_STRIDE = 3
_LEAST_VOICED_SHARE = 0.25
_TEMPO_LAGS = np.array([2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30])
_TEMPO_CEPSTRA, _TEMPO_CHANGE = 8, 0.6
_FEWEST_TEMPO_FRAMES, _MOST_TEMPO_FRAMES = 120, 1000


def _pitches_hz(speech: Speech, rows: Integers) -> Floats:
    """Of these among the frames of speech."""
    overhang = (pitch.FRAME_SAMPLES - MFCC_FRONT_END.frame_samples) // 2 + 1
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(speech.narrow_samples, overhang), pitch.FRAME_SAMPLES
    )
    starts = np.flatnonzero(speech.is_speech)[rows] * MFCC_FRONT_END.hop_samples
    return pitch.pitch_hz(windows[starts])


def tempo_octaves(cepstra: Floats) -> float:
    """One more for speech twice as fast, by how soon its spectrum changes; NaN if it is brief."""
    if len(cepstra) < _FEWEST_TEMPO_FRAMES:
        return math.nan
    x = cepstra[:_MOST_TEMPO_FRAMES, :_TEMPO_CEPSTRA]
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-6)
    change = np.array([np.square(x[lag:] - x[:-lag]).mean() / 2 for lag in _TEMPO_LAGS])
    # The change at the shortest lag is mostly noise.
    enough = change[0] + _TEMPO_CHANGE * (1 - change[0])
    return -math.log2(np.interp(enough, np.maximum.accumulate(change), _TEMPO_LAGS))


@dataclass(frozen=True)
class Cues:
    seconds: Seconds
    codes: Integers
    # A second binarisation: each voiced frame's semitone, then the top of its path in the tree.
    pitch_codes: Integers
    voiced_share: float
    # Each of these is NaN where it cannot be measured.
    tract_octaves: float
    pitch_octaves: float
    tempo_octaves: float

    @property
    def traits(self) -> Floats:
        """For `Populations`. The few frames of a whisper that seem voiced have no true pitch."""
        pitch_octaves = self.pitch_octaves if self.voiced_share > _LEAST_VOICED_SHARE else math.nan
        return np.array([self.tract_octaves, pitch_octaves, self.tempo_octaves])

    @classmethod
    def of(cls, speech: Speech, ubm: TreeUbm, tract: TractModel | None) -> "Cues":
        cepstra = speech_cepstra(speech.narrow_samples, speech.is_speech)
        codes = ubm.codes(cepstra)
        rows = np.arange(0, len(codes), max(_PITCH_STRIDE, len(codes) // _MOST_PITCH_FRAMES))
        hz = _pitches_hz(speech, rows)
        voiced = hz > 0
        semitones = np.clip(12 * np.log2(hz[voiced] / 63), 0, _PITCH_STEPS - 1).astype(np.intp)
        return cls(
            speech.seconds,
            codes,
            semitones << _PATH_BITS | codes[rows[voiced]] >> (CODE_BITS - _PATH_BITS),
            float(voiced.mean()),
            tract.octaves(shifted_cepstra(speech.log_mel[speech.is_speech])) if tract else math.nan,
            math.log2(np.median(hz[voiced]) / _MIDDLE_PITCH_HZ) if voiced.any() else math.nan,
            tempo_octaves(cepstra),
        )


@dataclass(frozen=True)
class Parts:
    """Turns cues into one number for each of PARTS, positive for female."""

    table: CodeTable
    pitch_log_odds: Floats  # (PITCH_CODES,)
    probe: Floats  # (dimensions + 1,): a linear classifier on the embedding, its bias last

    def evidence(self, cues: Cues, embedding: Floats) -> Floats:
        voiced = len(cues.pitch_codes)
        # Each part levels off where it is sure, which keeps the two classes near to normal.
        return np.nan_to_num(
            [
                code_evidence(self.table, cues.codes),
                self.pitch_log_odds[cues.pitch_codes].sum() / (voiced + 3),
                np.tanh(2 * cues.pitch_octaves) * voiced / (voiced + 3),
                np.tanh(embedding @ self.probe[:-1] + self.probe[-1]),
                np.tanh(5 * cues.tract_octaves),
            ]
        )
