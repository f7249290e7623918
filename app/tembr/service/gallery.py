"""The enrolled speakers as one matrix, searched exactly."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.calibration import Calibration, Threshold
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.scoring import NormalisedVoiceprints
from tembr.core.voiceprint.unfamiliar import SAMPLE_SPEAKERS, GallerySample, threshold_rises
from tembr.core.voiceprint.verdict import Candidate
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.service.shared_lock import SharedLock
from tembr.store.records import StoredSpeaker

_SAMPLE_STRIDE = 64


@dataclass(frozen=True)
class Found:
    candidates: list[Candidate]  # best first
    threshold: Threshold  # the calibration's, for as many speakers as were searched
    model: VoiceprintModel  # the one that gave both


@dataclass(frozen=True)
class _Sample:
    speakers: GallerySample
    calibration: Calibration
    last_serial: float  # a change to a higher serial leaves the sample as it is


def unknown_speaker(speaker_id: str) -> TembrError:
    return TembrError("unknown_speaker", f"No speaker has the id {speaker_id!r}. Enrol them first.")


def _highest(scores: Floats, count: int) -> Integers:
    """The rows of the highest scores, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    # The best of a sample set a bar that few rows pass, which spares a partition of them all.
    sample = scores[::_SAMPLE_STRIDE] if len(scores) > count * _SAMPLE_STRIDE else scores
    rows = np.flatnonzero(scores >= np.partition(sample, -count)[-count])
    return rows[np.argpartition(scores[rows], -count)[-count:]]


def _best(scores: Floats, ready: Mask, count: int) -> Integers:
    """The highest rows, and the highest that can match if none of them can."""
    rows = _highest(scores, count)
    if ready[rows].any() or not ready.any():
        return rows
    return np.append(rows, np.where(ready, scores, -np.inf).argmax())


def _with_room(column: Any, rows: int) -> Any:
    # Rows that were never written take address space but no memory.
    larger = np.empty((2 * rows + 64, *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger


class Gallery:
    """Belongs to one graph and scorer. `model` may be replaced by one with other thresholds."""

    def __init__(self, model: VoiceprintModel, expected_speakers: int = 0) -> None:
        self.model = model
        self._lock = SharedLock()
        self._ids: list[str] = []
        self._serials: list[int] = []
        self._row_of_id: dict[str, int] = {}
        self._row_of_serial: dict[int, int] = {}
        self._prints, self._ready = model.normalised([]), np.zeros(0, bool)
        self._make_room(expected_speakers)
        self._without_decoys: set[int] = set()  # serials
        self._sample: _Sample | None = None

    def __len__(self) -> int:
        return len(self._ids)

    def _make_room(self, rows: int) -> None:
        columns = (_with_room(column, rows) for column in self._prints[: len(self)].columns)
        self._prints = NormalisedVoiceprints(*columns)
        self._ready = _with_room(self._ready[: len(self)], rows)

    def update(self, removed_serials: Sequence[int], added: Sequence[StoredSpeaker]) -> None:
        prints = self.model.normalised([speaker.voiceprint for speaker in added])
        changed = [*removed_serials, *(speaker.serial for speaker in added)]
        with self._lock.alone():
            if self._sample and any(serial <= self._sample.last_serial for serial in changed):
                self._sample = None
            self._without_decoys.difference_update(removed_serials)
            for serial in removed_serials:
                if serial in self._row_of_serial:
                    self._remove(self._row_of_serial[serial])
            self._append(added, prints)

    def _remove(self, row: int) -> None:
        """The last row takes its place, so the cost does not grow with the gallery."""
        last = len(self) - 1
        self._row_of_id[self._ids[last]] = self._row_of_serial[self._serials[last]] = row
        del self._row_of_id[self._ids[row]], self._row_of_serial[self._serials[row]]
        lists: tuple[list[Any], ...] = (self._ids, self._serials)
        for column in lists:
            column[row] = column[last]
            column.pop()
        for array in (*self._prints.columns, self._ready):
            array[row] = array[last]
            array[last] = 0

    def _append(self, speakers: Sequence[StoredSpeaker], prints: NormalisedVoiceprints) -> None:
        start, end = len(self), len(self) + len(speakers)
        if end > len(self._prints):
            self._make_room(end)
        for column, values in zip(self._prints.columns, prints.columns, strict=True):
            column[start:end] = values
        for row, speaker in enumerate(speakers, start):
            self._row_of_id[speaker.id] = self._row_of_serial[speaker.serial] = row
            self._ids.append(speaker.id)
            self._serials.append(speaker.serial)
            self._ready[row] = speaker.voiceprint.ready
            if speaker.voiceprint.decoys is None:
                self._without_decoys.add(speaker.serial)

    def _sampled(self, calibration: Calibration) -> GallerySample:
        """Serials are random and stored, so the lowest are a fair sample, alike on all replicas."""
        sample = self._sample
        if sample is None or sample.calibration is not calibration:
            serials = heapq.nsmallest(SAMPLE_SPEAKERS, self._serials)
            rows = [
                row for row in map(self._row_of_serial.__getitem__, serials) if self._ready[row]
            ]
            in_order = np.array(sorted(rows, key=self._ids.__getitem__), int)
            sample = self._sample = _Sample(
                GallerySample.of(calibration, self._prints[in_order]),
                calibration,
                serials[-1] if len(serials) == SAMPLE_SPEAKERS else math.inf,
            )
        return sample.speakers

    def search(
        self,
        probe: Voiceprint | None,
        count: int,
        among: Sequence[str] | None,
        false_accept_rate: float,
    ) -> Found:
        """The best `count`. No probe gives no candidates."""
        model = self.model  # read once, so that an answer never mixes two
        calibration, probes = model.calibration, model.normalised([probe] if probe else [])
        with self._lock.shared():
            rows = None if among is None else np.unique([self._row(name) for name in among])
            chosen = slice(len(self)) if rows is None else rows
            searched, ready = self._prints[chosen], self._ready[chosen]
            threshold = calibration.impostors.threshold(false_accept_rate, max(len(searched), 1))
            if probe is None:
                return Found([], threshold, model)
            best = _best(calibration.scorer.scores(probes, searched)[0], ready, count)
            scores = calibration.scorer.exact(probes, searched[best])[0].tolist()
            findings = self._sampled(calibration).findings(calibration, probes)
            rises = threshold_rises(calibration, probes, searched[best], findings)[0].tolist()
            found = (best if rows is None else rows[best]).tolist()
            candidates = [
                Candidate(self._ids[row], score, threshold.raised(rise), bool(self._ready[row]))
                for row, score, rise in zip(found, scores, rises, strict=True)
            ]
        candidates.sort(key=lambda each: (-each.score, each.speaker_id))
        return Found(candidates, threshold, model)

    def lacks_decoys(self, among: Sequence[str] | None) -> bool:
        """Whether any of these speakers was enrolled before decoys were kept."""
        with self._lock.shared():
            if among is None:
                return bool(self._without_decoys)
            return any(self._serials[self._row(name)] in self._without_decoys for name in among)

    def is_ready(self, speaker_id: str) -> bool:
        with self._lock.shared():
            return bool(self._ready[self._row(speaker_id)])

    def _row(self, speaker_id: str) -> int:
        if speaker_id not in self._row_of_id:
            raise unknown_speaker(speaker_id)
        return self._row_of_id[speaker_id]
