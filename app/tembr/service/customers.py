"""Keeps this process's gallery of customers equal to the database. Only searches need it."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from tembr.core.errors import TembrError
from tembr.core.waiting import before_waiting
from tembr.service.gallery import Gallery
from tembr.service.roster import RosterMirror, stored_models
from tembr.store.database import LONG_WAIT_SECONDS, WAIT_SECONDS, holding
from tembr.store.reader import CUSTOMERS, PAGE_SPEAKERS, DatabaseState, StoreReader
from tembr.store.records import StoredSpeaker
from tembr.store.store import Store

_log = logging.getLogger(__name__)


class CustomerMirror:
    """Follows the log of changes. At the start, and where the log is not enough, a thread reads a
    new gallery."""

    def __init__(self, store: Store, rosters: RosterMirror) -> None:
        self._store, self._rosters, self._catching_up = store, rosters, threading.Lock()
        self._loading: threading.Thread | None = None
        self._closed = threading.Event()
        self._seen: tuple[Gallery, DatabaseState | None] = Gallery(), None

    def close(self) -> None:
        self._closed.set()
        if self._loading:
            self._loading.join()

    @property
    def last_seen(self) -> Gallery:
        return self._seen[0]

    def current(self, state: DatabaseState) -> Gallery:
        """At least as new as `state`."""
        gallery, seen = self._seen
        if state == seen:
            return gallery
        if not self.catch_up():
            before_waiting()
            if self._loading:
                self._loading.join(WAIT_SECONDS)
            if not self.catch_up():
                raise TembrError("storage_unavailable", "This process is reading the speakers.")
        return self.last_seen

    def catch_up(self) -> bool:
        """False if a new gallery is needed, which is then being read."""
        with holding(self._catching_up, "catch up", WAIT_SECONDS), self._store.reading() as reader:
            gallery, seen = self._seen
            if seen and (serials := reader.changed_since(seen)) is not None:
                self._update(gallery, reader, serials, reader.with_serials(serials))
            elif self._loading and self._loading.is_alive():
                return False
            elif len(everyone := reader.page(wanted=CUSTOMERS)) < PAGE_SPEAKERS:
                self._update(gallery := Gallery(), reader, (), everyone)
            else:
                self._seen = Gallery(), None
                self._loading = threading.Thread(target=self._load, name="load", daemon=True)
                self._loading.start()
                return False
            self._seen = gallery, reader.state
            return True

    def _update(
        self,
        gallery: Gallery,
        reader: StoreReader,
        serials: Sequence[int],
        speakers: Sequence[StoredSpeaker],
    ) -> None:
        models = stored_models(reader, self._rosters.last_seen.models)
        gallery.update(serials, [each for each in speakers if each.kind == "customer"], models)

    def _load(self) -> None:
        """In a transaction for each page, since one long reader would hold up erasures."""
        _log.info("reading the customers")
        gallery, after = Gallery(), ""
        # A failure is logged where it happens, and the next request starts another thread.
        with suppress(TembrError):
            known = self._rosters.current(wait=LONG_WAIT_SECONDS).state
            while not self._closed.is_set():
                started = time.thread_time(), time.process_time()
                with self._store.reading(LONG_WAIT_SECONDS) as reader:
                    if (serials := reader.changed_since(known)) is None:
                        return
                    changed = [each for each in reader.with_serials(serials) if each.id <= after]
                    page, known = reader.page(after, wanted=CUSTOMERS), reader.state
                    self._update(gallery, reader, serials, changed + page)
                if not page:
                    with self._catching_up:
                        self._seen = gallery, known
                    return
                after = page[-1].id
                # While requests run, they get the interpreter to themselves for half of the time.
                own = time.thread_time() - started[0]
                time.sleep(min(own, 10 * max(time.process_time() - started[1] - own, 0)))
