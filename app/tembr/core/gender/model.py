"""Whether a voice sounds male or female: by the binary codes, alone or fused."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.gender.code_table import CODE_BITS, CodeTable
from tembr.core.gender.mfcc import MFCC_FRONT_END, mfcc
from tembr.core.gender.tree_ubm import TreeUbm
from tembr.core.model_file import ModelFile, reading
from tembr.core.sound import pitch
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import Floats, Integers, Mask, Samples, Seconds
from tembr.core.voiceprint.embedding import Embedder

Gender = Literal["male", "female", "unknown"]
MIN_GENDER_SECONDS = 0.3
PARTS = ("codes", "pitch_codes", "pitch", "network")

_PITCH_STEPS, _PATH_BITS = 32, 5
PITCH_CODES = _PITCH_STEPS << _PATH_BITS
_MIDDLE_PITCH_HZ = 160.0
# Pitch is slow to change, and a few seconds of it are enough.
_MOST_PITCH_FRAMES = 400
_PITCH_STRIDE = 3


@dataclass(frozen=True)
class Verdict:
    gender: Gender
    confidence: float  # the probability that `gender` is right; one half for `unknown`

    @classmethod
    def from_log_odds(cls, female: float) -> "Verdict":
        gender: Gender = "unknown" if female == 0 else "female" if female > 0 else "male"
        return cls(gender, round(min(1 / (1 + math.exp(-abs(female))), 0.9999), 4))


def confidence_terms(evidence: float, seconds: Seconds) -> Floats:
    """The log-odds are a positive mix of these: evidence counts for more from longer speech."""
    return np.array([evidence, evidence * min(seconds, 5) / 5])


def speech_cepstra(narrow_samples: Samples, is_speech: Mask) -> Floats:
    cepstra = mfcc(narrow_samples)[is_speech]
    return np.asarray(cepstra - cepstra.mean(axis=0))


def code_evidence(table: CodeTable, codes: Integers) -> float:
    """From −1 (all male) to 1 (all female); zero on a tie or when no code is in the table."""
    male, female = table.sums(codes)
    return (female - male) / (female + male) if female != male else 0.0


class CodeModel:
    """The published method."""

    def __init__(self, ubm_file: ModelFile, table_file: ModelFile) -> None:
        self.ubm_file, self.file = ubm_file, table_file
        with reading(ubm_file.name):
            self.ubm = TreeUbm(**ubm_file.arrays)
        with reading(table_file.name):
            _require_made_from(table_file, ubm_file)
            self.table = CodeTable(table_file.arrays["codes"], table_file.arrays["counts"])
            self._confidence = table_file.arrays["confidence"]

    @classmethod
    def from_folder(cls, folder: Path | None) -> "CodeModel":
        return cls(*(ModelFile.from_folder(folder, kind) for kind in ("tree_ubm", "code_table")))

    def codes(self, narrow_samples: Samples, is_speech: Mask) -> Integers:
        return self.ubm.codes(speech_cepstra(narrow_samples, is_speech))

    def verdict(self, evidence: float, seconds: Seconds) -> Verdict:
        return Verdict.from_log_odds(float(confidence_terms(evidence, seconds) @ self._confidence))


def _require_made_from(file: ModelFile, source: ModelFile) -> None:
    if file.header["made_from"] != source.fingerprint:
        detail = f"{file.name} was not trained with {source.name}. Run `tembr train gender` again."
        raise TembrError("invalid_model", detail)


@dataclass(frozen=True)
class Cues:
    """What the fused method hears in a recording."""

    codes: Integers
    pitches_hz: Floats  # of the voiced frames
    # A second binarisation: each voiced frame's semitone, then the top of its path in the tree.
    pitch_codes: Integers
    embedding: Floats

    @classmethod
    def of(
        cls,
        narrow_samples: Samples,
        log_mel: Floats,
        is_speech: Mask,
        coder: CodeModel,
        embedder: Embedder,
    ) -> "Cues":
        codes = coder.codes(narrow_samples, is_speech)
        rows = np.arange(0, len(codes), max(_PITCH_STRIDE, len(codes) // _MOST_PITCH_FRAMES))
        overhang = (pitch.FRAME_SAMPLES - MFCC_FRONT_END.frame_samples) // 2 + 1
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(narrow_samples, overhang), pitch.FRAME_SAMPLES
        )
        hz = pitch.pitch_hz(windows[np.flatnonzero(is_speech)[rows] * MFCC_FRONT_END.hop_samples])
        voiced = hz > 0
        semitones = np.clip(12 * np.log2(hz[voiced] / 63), 0, _PITCH_STEPS - 1).astype(np.intp)
        paths = codes[rows[voiced]] >> (CODE_BITS - _PATH_BITS)
        return cls(
            codes, hz[voiced], semitones << _PATH_BITS | paths, embedder(log_mel).embedding()
        )


@dataclass(frozen=True)
class Parts:
    """Turns cues into one number for each of PARTS, positive for female."""

    table: CodeTable
    pitch_log_odds: Floats  # (PITCH_CODES,)
    probe: Floats  # (dimensions + 1,): a linear classifier on the embedding, its bias last

    def evidence(self, cues: Cues) -> Floats:
        voiced = len(cues.pitches_hz)
        octaves = np.log2(np.median(cues.pitches_hz) / _MIDDLE_PITCH_HZ) if voiced else 0.0
        # Each part levels off where it is sure, which keeps the two classes near to normal.
        return np.array(
            [
                code_evidence(self.table, cues.codes),
                self.pitch_log_odds[cues.pitch_codes].sum() / (voiced + 3),
                np.tanh(2 * octaves) * voiced / (voiced + 3),
                np.tanh(cues.embedding @ self.probe[:-1] + self.probe[-1]),
            ]
        )


class FusedModel:
    """The parts, joined by Fukunaga's classifier. It has its own copy of the network, so that it
    works alike beside any voiceprint model."""

    def __init__(self, file: ModelFile, coder: CodeModel) -> None:
        self.file, self.coder = file, coder
        with reading(file.name):
            _require_made_from(file, coder.file)
            self._embedder = Embedder(file.arrays, BUILT_IN_FRONT_END)
            self._parts = Parts(coder.table, file.arrays["pitch_log_odds"], file.arrays["probe"])
            self._fusion, self._confidence = file.arrays["fusion"], file.arrays["confidence"]

    def evidence(self, narrow_samples: Samples, log_mel: Floats, is_speech: Mask) -> Floats:
        cues = Cues.of(narrow_samples, log_mel, is_speech, self.coder, self._embedder)
        return self._parts.evidence(cues)

    def verdict(self, evidence: Floats, seconds: Seconds) -> Verdict:
        h = float(evidence @ self._fusion[:-1] + self._fusion[-1])
        return Verdict.from_log_odds(float(confidence_terms(h, seconds) @ self._confidence))
