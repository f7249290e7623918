"""Keeps this process's gallery equal to the database."""

import threading

from tembr.core.errors import TembrError
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.service.gallery import Gallery
from tembr.store.database import WAIT_SECONDS, holding
from tembr.store.store import Store
from tembr.store.transaction import DatabaseState, StoreReader


class Mirror:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._catching_up = threading.Lock()
        with store.reading() as reader:
            self._seen = _loaded(reader, None), reader.state

    @property
    def last_seen(self) -> tuple[Gallery, DatabaseState]:
        return self._seen

    def current(self) -> tuple[Gallery, DatabaseState]:
        """Holds everything that any process had acknowledged when this was called."""
        if self._store.state().stamp != self._seen[1].stamp:
            with (
                holding(self._catching_up, "catch up", WAIT_SECONDS),
                self._store.reading() as reader,
            ):
                self._seen = self._caught_up(reader), reader.state
        return self._seen

    def _caught_up(self, reader: StoreReader) -> Gallery:
        gallery, known = self._seen
        serials = reader.changed_since(known)
        if serials is None or reader.state.model_fingerprint != known.model_fingerprint:
            return _loaded(reader, gallery.model)
        gallery.update(serials, reader.with_serials(serials))
        return gallery


def _loaded(reader: StoreReader, model: VoiceprintModel | None) -> Gallery:
    if model is None or model.file.fingerprint != reader.state.model_fingerprint:
        file = reader.model_file()
        if file is None:
            detail = "The database has no voiceprint model yet. Start `tembr serve` on it."
            raise TembrError("storage_unavailable", detail)
        model = VoiceprintModel(file)
    gallery = Gallery(model, reader.count())
    for page in reader.pages():
        gallery.update((), page)
    return gallery
