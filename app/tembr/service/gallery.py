"""Speakers in memory, from whom a search takes the few that are worth scoring exactly."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.sketches import Sketches, sketcher_for
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.core.voiceprint.voices import HasVoiceprints
from tembr.service.shared_lock import SharedLock
from tembr.store.records import StoredSpeaker

# So many, the nearest by their signs, are ranked. In a smaller gallery all are.
_RANKED = 2048


def _best(scores: Floats, ready: Mask, count: int) -> Integers:
    """The highest rows, and the highest that can match if none of them can."""
    rows = np.argsort(-scores)[:count]
    if ready[rows].any() or not ready.any():
        return rows
    return np.append(rows, np.where(ready, scores, -np.inf).argmax())


def _with_room(column: Any, rows: int) -> Any:
    # Rows that were never written take address space but no memory.
    larger = np.empty((2 * rows + 64, *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger


class SearchIndex:
    """The speakers of one model. It keeps the calibration that it began with, to rank them."""

    def __init__(self, model: VoiceprintModel) -> None:
        self.model, self._lock, self._count = model, SharedLock(), 0
        self._sketcher = sketcher_for(model.embedding_size)
        self._columns = self._columns_of([])
        self.ready_count = 0

    def __len__(self) -> int:
        return self._count

    def _columns_of(self, speakers: Sequence[StoredSpeaker]) -> list[Any]:
        return [
            np.array([each.serial for each in speakers], np.int64),
            np.array([each.voiceprint.ready for each in speakers], bool),
            *self._sketcher.sketched(self.model.normalised([each.voiceprint for each in speakers])),
        ]

    def update(self, removed_serials: Sequence[int], added: Sequence[StoredSpeaker]) -> None:
        new = self._columns_of(added)
        known = self._columns[0][: len(self)]
        removed = np.flatnonzero(np.isin(known, removed_serials)) if removed_serials else known[:0]
        with self._lock.alone():
            for row in removed[::-1]:
                # The last row takes its place, so that no others need to move.
                self._count -= 1
                for column in self._columns:
                    column[row], column[len(self)] = column[len(self)], 0
            start, end = len(self), len(self) + len(added)
            if end > len(self._columns[0]):
                for place, column in enumerate(self._columns):  # one copy at a time
                    self._columns[place] = _with_room(column[:start], end)
            for column, values in zip(self._columns, new, strict=True):
                column[start:end] = values
            self._count, self.ready_count = end, int(np.count_nonzero(self._columns[1][:end]))

    def shortlist(self, probe: Voiceprint, count: int) -> list[int]:
        """The serials of the best."""
        probes, sketcher = self.model.normalised([probe]), self._sketcher
        with self._lock.shared():
            serials, ready, *columns = (column[: len(self)] for column in self._columns)
            sketches = Sketches(*columns)
            rows = sketches.nearest(sketcher.sketched(probes), max(count, _RANKED))
            serials, ready, prints = serials[rows], ready[rows], sketcher.restored(sketches, rows)
        scores = self.model.calibration.scorer.scores(sketcher.rotated(probes), prints)
        return list(serials[_best(scores[0], ready, count)].tolist())


class Gallery:
    """The speakers of one kind, with an index for each model. One thread at a time updates it."""

    def __init__(self) -> None:
        self._indexes: dict[str, SearchIndex] = {}

    def __len__(self) -> int:
        return sum(self.sizes().values())

    @property
    def ready_count(self) -> int:
        """Those who can match. Only they share a search's false-accept rate."""
        return sum(index.ready_count for index in self._indexes.values())

    def sizes(self) -> dict[str, int]:
        return {graph_id: len(index) for graph_id, index in self._indexes.items()}

    def update(
        self,
        removed_serials: Sequence[int],
        added: Sequence[StoredSpeaker],
        models: Mapping[str, VoiceprintModel],
    ) -> None:
        known = self._indexes
        self._indexes = {
            graph_id: known[graph_id] if graph_id in known else SearchIndex(model)
            for graph_id, model in models.items()
        }
        for graph_id, index in self._indexes.items():
            own = [each for each in added if each.graph_id == graph_id]
            if own or (removed_serials and len(index)):
                index.update(removed_serials, own)

    def shortlist(self, probe: HasVoiceprints, count: int) -> list[int]:
        """The serials of the best under each model."""
        return [
            serial
            for index in filter(None, self._indexes.values())
            for serial in index.shortlist(probe.voiceprint(index.model), count)
        ]
