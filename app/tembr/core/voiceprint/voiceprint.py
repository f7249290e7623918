"""A voice as a vector, and how well it was heard."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tembr.core.sound.quality import NARROW_BANDWIDTH_HZ, Quality
from tembr.core.types import Floats, Seconds

MIN_ENROLMENT_SECONDS = 3.0


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30))


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """A voice as heard in one or more recordings, and how well it was heard."""

    embedding: Floats  # (dimensions,), of length one
    speech_seconds: Seconds
    narrow_share: float  # of the speech that came through a telephone band
    snr_db: float
    decoys: Floats | None = None  # (2, dimensions): the same, played slower and faster

    @property
    def ready(self) -> bool:
        """Has enough speech to be matched."""
        return self.speech_seconds >= MIN_ENROLMENT_SECONDS

    @classmethod
    def of(cls, embedding: Floats, quality: Quality, decoys: Floats | None = None) -> "Voiceprint":
        narrow = quality.bandwidth_hz < NARROW_BANDWIDTH_HZ
        return cls(embedding, quality.speech_seconds, float(narrow), quality.snr_db, decoys)

    @classmethod
    def joined(cls, prints: Sequence["Voiceprint"]) -> "Voiceprint":
        seconds = np.array([each.speech_seconds for each in prints], float)
        # A longer recording is better evidence, but each also brings its own day and microphone.
        # Fragments count by their length, so that cutting a recording up gains it no weight.
        weights = np.minimum(seconds, np.sqrt(MIN_ENROLMENT_SECONDS * seconds))
        weights /= weights.sum()
        return cls(
            unit(weights @ np.array([each.embedding for each in prints])).astype(np.float32),
            round(float(seconds.sum()), 2),
            float(weights @ [each.narrow_share for each in prints]),
            float(weights @ [each.snr_db for each in prints]),
            _joined_decoys(prints, weights),
        )


def _joined_decoys(prints: Sequence[Voiceprint], weights: Floats) -> Floats | None:
    """Recordings of format 1 have none, and a few later ones cannot speak for them."""
    weighted = [
        (weight, each.decoys)
        for weight, each in zip(weights, prints, strict=True)
        if each.decoys is not None
    ]
    if sum(weight for weight, _ in weighted) < 0.75:
        return None
    return unit(np.sum([weight * decoys for weight, decoys in weighted], axis=0)).astype(np.float32)


def traits_of(prints: Sequence[Voiceprint]) -> Floats:
    """(prints, 4): one, then shortness, narrowness and noisiness, each from 0 to about 1."""
    seconds, narrow, snr_db = np.reshape(
        [(each.speech_seconds, each.narrow_share, each.snr_db) for each in prints], (-1, 3)
    ).T
    # Past 20 s more speech is not credited, since calibration data is seldom that long.
    shortness = np.clip(seconds, 0.5, 20) ** -0.5
    noisiness = np.clip((25 - snr_db) / 20, 0, 1)
    return np.column_stack([np.ones(len(prints)), shortness, narrow, noisiness])
