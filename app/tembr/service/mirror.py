"""Keeps this process's gallery equal to the database."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.unfamiliar import SAMPLE_SPEAKERS
from tembr.core.waiting import before_waiting
from tembr.service.gallery import Gallery
from tembr.store.database import LONG_WAIT_SECONDS, WAIT_SECONDS, holding
from tembr.store.records import StoredSpeaker
from tembr.store.store import Store
from tembr.store.transaction import PAGE_SPEAKERS, DatabaseState, StoreReader

_log = logging.getLogger(__name__)

Mirrored = tuple[Gallery, DatabaseState]


def _equal(first: Any, second: Any) -> bool:
    """Of dataclasses that hold arrays."""
    if not is_dataclass(first):
        return np.array_equal(first, second)
    return all(
        _equal(getattr(first, each.name), getattr(second, each.name)) for each in fields(first)
    )


def _stored_model(reader: StoreReader, known: VoiceprintModel | None) -> VoiceprintModel:
    if known and known.file.fingerprint == reader.state.model_fingerprint:
        return known
    file = reader.model_file()
    if file is None:
        detail = "The database has no voiceprint model yet. Start `tembr serve` on it."
        raise TembrError("storage_unavailable", detail)
    return VoiceprintModel(file, known)


def _gallery_of(model: VoiceprintModel, speakers: Sequence[StoredSpeaker]) -> Gallery:
    gallery = Gallery(model)
    gallery.update((), speakers)
    return gallery


def _under(gallery: Gallery, state: DatabaseState) -> DatabaseState:
    """Names the model that answers, and so differs from the database's while that is another."""
    return replace(state, model_fingerprint=gallery.model.file.fingerprint)


class Mirror:
    """Follows the log of changes. Where that is not enough, a thread builds a new gallery, and
    requests are answered meanwhile as `current` describes."""

    def __init__(self, store: Store) -> None:
        self._store, self._catching_up = store, threading.Lock()
        self._reloading: threading.Thread | None = None
        self._closed = threading.Event()
        with store.reading(LONG_WAIT_SECONDS) as reader:
            self._model = _stored_model(reader, None)  # the database's, as last seen
        self._seen = self._loaded(rest=False)

    def close(self) -> None:
        self._closed.set()
        if self._reloading:
            self._reloading.join()

    @property
    def last_seen(self) -> Mirrored:
        return self._seen

    def current(self, among: Sequence[str] | None = None) -> Mirrored:
        """Holds every speaker as any process had acknowledged them when this was called.

        With `among` it may hold only those speakers and the sample that sets thresholds, and never
        waits for a reload. After a new calibration a large gallery keeps the former one until its
        reload is done.
        """
        seen = self._seen
        if self._store.state() == seen[1]:
            return seen
        with holding(self._catching_up, "catch up", WAIT_SECONDS), self._store.reading() as reader:
            if self._catch_up(reader):
                return self._seen
            if among is not None:
                needed = [*reader.with_ids(among), *reader.with_lowest_serials(SAMPLE_SPEAKERS)]
                distinct = list({speaker.id: speaker for speaker in needed}.values())
                return _gallery_of(self._model, distinct), reader.state
        return self._after_reload()

    def model(self) -> VoiceprintModel:
        return self.current(among=())[0].model

    def _catch_up(self, reader: StoreReader) -> bool:
        """False if the gallery is of no use until a reload, which is then under way."""
        gallery, known = self._seen
        model = self._model = _stored_model(reader, self._model)
        same_graph = model.graph_id == gallery.model.graph_id
        serials = reader.changed_since(known) if same_graph else None
        if serials is not None:
            gallery.update(serials, reader.with_serials(serials))
            # New thresholds leave the rows as they are.
            if model is gallery.model or _equal(
                model.calibration.scorer, gallery.model.calibration.scorer
            ):
                gallery.model, self._seen = model, (gallery, reader.state)
                return True
            self._seen = gallery, _under(gallery, reader.state)
        if not (self._reloading and self._reloading.is_alive()):
            if len(everyone := reader.page()) < PAGE_SPEAKERS:
                self._seen = _gallery_of(model, everyone), reader.state
                return True
            self._reloading = threading.Thread(target=self._reload, name="reload", daemon=True)
            self._reloading.start()
        return serials is not None

    def _after_reload(self) -> Mirrored:
        before_waiting()
        if self._reloading:
            self._reloading.join(WAIT_SECONDS)
        with holding(self._catching_up, "catch up", WAIT_SECONDS), self._store.reading() as reader:
            if self._catch_up(reader):
                return self._seen
        raise TembrError("storage_unavailable", "This process is reading the speakers again.")

    def _reload(self) -> None:
        _log.info("reloading the gallery")
        # A failure is logged where it happens, and the next request starts another reload.
        with suppress(TembrError):
            loaded = self._loaded(rest=True)
            with self._catching_up:
                self._seen = loaded

    def _loaded(self, *, rest: bool) -> Mirrored:
        """In a transaction for each page, since one long reader would hold up erasures."""
        with self._store.reading(LONG_WAIT_SECONDS) as reader:
            gallery, after = Gallery(_stored_model(reader, self._model), reader.count()), ""
        while not self._closed.is_set():
            known, started = reader.state, time.thread_time()
            with self._store.reading(LONG_WAIT_SECONDS) as reader:
                serials = reader.changed_since(known)
                if serials is None or reader.state.graph_id != known.graph_id:
                    break
                changed, page = reader.with_serials(serials), reader.page(after)
            gallery.update(serials, [speaker for speaker in changed if speaker.id <= after] + page)
            if not page:
                return gallery, _under(gallery, reader.state)
            after = page[-1].id
            if rest:  # half of the time, so that requests get the interpreter and a core
                time.sleep(time.thread_time() - started)
        raise TembrError("storage_unavailable", "The database changed while it was being read.")
