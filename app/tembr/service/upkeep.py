"""What an idle process must still do, since no request will do it."""

import threading
from contextlib import suppress

from tembr.core.errors import TembrError
from tembr.service.mirror import Mirror
from tembr.store.store import Store

_EVERY_SECONDS = 5.0


class Upkeep:
    """Drops erased speakers from memory, and from files that a reader had held. It also keeps
    the process within the log of changes, so that its next request has little to catch up on."""

    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store, self._mirror, self._closed = store, mirror, threading.Event()
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._closed.wait(_EVERY_SECONDS):
            with suppress(TembrError):  # logged where it happened
                self._mirror.current(among=())
            self._store.tidy()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
