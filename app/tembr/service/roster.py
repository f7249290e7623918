"""What every request needs of the database: its models, staff, watchlist and sample."""

import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tembr.core.decisions import Kind
from tembr.core.errors import TembrError
from tembr.core.types import Seconds
from tembr.core.voiceprint.gallery_witness import SAMPLE_SPEAKERS, GallerySample
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.scoring import NormalisedVoiceprints
from tembr.service.gallery import Gallery
from tembr.store.database import LONG_WAIT_SECONDS, WAIT_SECONDS, holding
from tembr.store.reader import DatabaseState, SpeakerFilter, StoreReader
from tembr.store.records import StoredSpeaker
from tembr.store.store import Store

# Unfinished enrolments and copies of one voice give up their places, as far as so many speakers.
_MOST_DRAWN = 16 * SAMPLE_SPEAKERS


def just_changed() -> TembrError:
    return TembrError("storage_unavailable", "The database has just changed. Try again.")


class _Sample(NamedTuple):
    speakers: GallerySample
    last_serial: float  # a change to a higher serial leaves the sample as it is


def _drawn(reader: StoreReader, model: VoiceprintModel) -> _Sample:
    """Serials are random and stored, so the lowest are a fair sample, alike on all replicas."""
    customers, last_serial = SpeakerFilter(kind="customer", graph_ids=[model.graph_id]), math.inf

    def pages() -> Iterator[NormalisedVoiceprints]:
        nonlocal last_serial
        for skipped in range(0, _MOST_DRAWN, SAMPLE_SPEAKERS):
            page = reader.with_lowest_serials(SAMPLE_SPEAKERS, skipped, customers)
            is_last = len(page) < SAMPLE_SPEAKERS
            last_serial = math.inf if is_last else max(each.serial for each in page)
            yield model.normalised([each.voiceprint for each in page if each.voiceprint.ready])
            if is_last:
                return

    speakers = GallerySample.drawn(model.calibration, pages())
    return _Sample(speakers, last_serial)


@dataclass(frozen=True)
class Roster:
    store: Store
    state: DatabaseState
    models: Mapping[str, VoiceprintModel]  # by graph id; first the one that new speakers get
    # Whole, since `/gender` sets staff aside without the database.
    staff: Mapping[int, StoredSpeaker]
    staff_gallery: Gallery
    watchlist: Gallery
    samples: dict[str, _Sample] = field(default_factory=dict)

    @property
    def model(self) -> VoiceprintModel:
        return next(iter(self.models.values()))

    def model_of(self, graph_id: str) -> VoiceprintModel:
        if graph_id not in self.models:
            raise just_changed()
        return self.models[graph_id]

    def sample(self, graph_id: str) -> GallerySample:
        if graph_id not in self.samples:
            with self.store.reading() as reader:
                self.samples[graph_id] = _drawn(reader, self.models[graph_id])
        return self.samples[graph_id].speakers


def stored_models(
    reader: StoreReader, known: Mapping[str, VoiceprintModel]
) -> dict[str, VoiceprintModel]:
    """Those that are `known` are not read again."""
    models = {}
    for graph_id, fingerprint in reader.state.models.items():
        model = known.get(graph_id)
        if model and model.file.fingerprint == fingerprint:
            models[graph_id] = model
        elif file := reader.model_file(graph_id):
            models[graph_id] = VoiceprintModel(file, model)
    if not models:
        detail = "The database has no voiceprint model yet. Start `tembr serve` on it."
        raise TembrError("storage_unavailable", detail)
    return models


class RosterMirror:
    """Keeps this process's roster equal to the database."""

    def __init__(self, store: Store, loaded: Mapping[str, VoiceprintModel]) -> None:
        self._store, self._catching_up = store, threading.Lock()
        with store.reading(LONG_WAIT_SECONDS) as reader:
            self.last_seen = self._read(reader, stored_models(reader, loaded))

    def current(self, state: DatabaseState | None = None, wait: Seconds = WAIT_SECONDS) -> Roster:
        """At least as new as `state`, or as the database is now."""
        seen = self.last_seen
        if (state or self._store.state()) == seen.state:
            return seen
        with holding(self._catching_up, "catch up", wait), self._store.reading(wait) as reader:
            self.last_seen = self._caught_up(reader, self.last_seen)
            return self.last_seen

    def _read(self, reader: StoreReader, models: Mapping[str, VoiceprintModel]) -> Roster:
        staff: dict[int, StoredSpeaker] = {}
        galleries: dict[Kind, Gallery] = {"staff": Gallery(), "fraudster": Gallery()}
        for kind, gallery in galleries.items():
            after = ""
            while page := reader.page(after, wanted=SpeakerFilter(kind=kind)):
                gallery.update((), page, models)
                staff |= {each.serial: each for each in page if kind == "staff"}
                after = page[-1].id
        return Roster(
            self._store, reader.state, models, staff, galleries["staff"], galleries["fraudster"]
        )

    def _caught_up(self, reader: StoreReader, seen: Roster) -> Roster:
        models, serials = stored_models(reader, seen.models), reader.changed_since(seen.state)
        if serials is None or models != seen.models:
            return self._read(reader, models)
        changed, staff = reader.with_serials(serials), seen.staff
        new_staff, fraudsters = (
            [each for each in changed if each.kind == kind] for kind in ("staff", "fraudster")
        )
        seen.staff_gallery.update(serials, new_staff, models)
        seen.watchlist.update(serials, fraudsters, models)
        if new_staff or staff.keys() & serials:
            staff = {serial: staff[serial] for serial in staff.keys() - serials}
            staff |= {each.serial: each for each in new_staff}
        samples = {
            graph_id: sample
            for graph_id, sample in seen.samples.copy().items()
            if all(serial > sample.last_serial for serial in serials)
        }
        galleries = seen.staff_gallery, seen.watchlist
        return Roster(self._store, reader.state, models, staff, *galleries, samples)
