"""The enrolled speakers as one matrix, searched exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.types import Floats, Integers
from tembr.core.voiceprint.model import Voiceprint, VoiceprintModel
from tembr.core.voiceprint.scoring import TERMS, Sides
from tembr.service.shared_lock import SharedLock
from tembr.store.records import StoredSpeaker

_SAMPLE_STRIDE = 64


@dataclass(frozen=True)
class Hit:
    speaker_id: str
    score: float
    ready: bool  # has enough speech to be matched


def unknown_speaker(speaker_id: str) -> TembrError:
    return TembrError("unknown_speaker", f"No speaker has the id {speaker_id!r}. Enrol them first.")


def _best(scores: Floats, count: int) -> Integers:
    """The rows of the highest scores, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    # The best of a sample set a bar that few rows pass, which spares a partition of them all.
    sample = scores[::_SAMPLE_STRIDE] if len(scores) > count * _SAMPLE_STRIDE else scores
    rows = np.flatnonzero(scores >= np.partition(sample, -count)[-count])
    return rows[np.argpartition(scores[rows], -count)[-count:]]


class Gallery:
    """Belongs to one model and calibration, so an answer never mixes two."""

    def __init__(self, model: VoiceprintModel, expected_speakers: int = 0) -> None:
        self.model = model
        self._lock = SharedLock()
        self._ids: list[str] = []
        self._serials: list[int] = []
        self._ready: list[bool] = []
        self._row_of_id: dict[str, int] = {}
        self._row_of_serial: dict[int, int] = {}
        self._sides = self._room_for(expected_speakers)

    def __len__(self) -> int:
        return len(self._ids)

    def _room_for(self, speakers: int) -> Sides:
        # Rows that were never written take address space but no memory.
        rows = 2 * speakers + 64
        directions = np.empty((rows, self.model.embedding_size), np.float32)
        return Sides(directions, np.empty((TERMS, rows), np.float32))

    def update(self, removed_serials: Sequence[int], added: Sequence[StoredSpeaker]) -> None:
        sides = self.model.sides([speaker.voiceprint for speaker in added]) if added else None
        with self._lock.alone():
            for serial in removed_serials:
                if serial in self._row_of_serial:
                    self._remove(self._row_of_serial[serial])
            if sides:
                self._append(added, sides)

    def _remove(self, row: int) -> None:
        """The last row takes its place, so the cost does not grow with the gallery."""
        last = len(self) - 1
        self._row_of_id[self._ids[last]] = self._row_of_serial[self._serials[last]] = row
        del self._row_of_id[self._ids[row]], self._row_of_serial[self._serials[row]]
        columns: tuple[list[Any], ...] = (self._ids, self._serials, self._ready)
        for column in columns:
            column[row] = column[last]
            column.pop()
        for matrix in (self._sides.directions, self._sides.terms.T):
            matrix[row] = matrix[last]
            matrix[last] = 0

    def _append(self, speakers: Sequence[StoredSpeaker], sides: Sides) -> None:
        start, end = len(self), len(self) + len(speakers)
        if end > len(self._sides.directions):
            old, self._sides = self._sides[:start], self._room_for(end)
            self._sides.directions[:start], self._sides.terms[:, :start] = old.directions, old.terms
        self._sides.directions[start:end], self._sides.terms[:, start:end] = (
            sides.directions,
            sides.terms,
        )
        for row, speaker in enumerate(speakers, start):
            self._row_of_id[speaker.id] = self._row_of_serial[speaker.serial] = row
            self._ids.append(speaker.id)
            self._serials.append(speaker.serial)
            self._ready.append(speaker.voiceprint.ready)

    def search(
        self, probe: Voiceprint | None, count: int, among: Sequence[str] | None
    ) -> tuple[list[Hit], int]:
        """The best `count`, best first, and how many were compared. No probe gives no hits."""
        side = self.model.sides([probe]) if probe else None
        scorer = self.model.calibration.scorer
        with self._lock.shared():
            rows = None if among is None else np.unique([self._row(name) for name in among])
            searched = self._sides[slice(len(self)) if rows is None else rows]
            if side is None:
                return [], len(searched.directions)
            best = _best(scorer.scores(side, searched), count)
            scores = scorer.exact(side, searched[best]).tolist()
            found = (best if rows is None else rows[best]).tolist()
            hits = [
                Hit(self._ids[row], score, self._ready[row])
                for row, score in zip(found, scores, strict=True)
            ]
        return sorted(hits, key=lambda hit: (-hit.score, hit.speaker_id)), len(searched.directions)

    def is_ready(self, speaker_id: str) -> bool:
        with self._lock.shared():
            return self._ready[self._row(speaker_id)]

    def _row(self, speaker_id: str) -> int:
        if speaker_id not in self._row_of_id:
            raise unknown_speaker(speaker_id)
        return self._row_of_id[speaker_id]
