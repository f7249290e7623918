"""What an idle process must still do, since no request will do it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tembr.core.errors import TembrError
from tembr.core.types import Seconds
from tembr.store.journal import Journal
from tembr.store.store import Store

_EVERY_SECONDS = 5.0
_log = logging.getLogger(__name__)


@dataclass
class Chore:
    step: Callable[[], object]  # short, and true if there is more to do
    every_seconds: Seconds = 0
    due: float = 0


def prune_some(store: Store, journal: Journal, before_ns: int) -> bool:
    with store.reading() as reader:
        if not journal.has_older(reader, before_ns):
            return False
    started = time.monotonic()
    with store.noting() as writer:
        journal.prune(writer, before_ns)
    store.database.give_way(time.monotonic() - started)
    return True


class Upkeep:
    def __init__(self, chores: Sequence[Chore]) -> None:
        self._chores, self._closed = chores, threading.Event()
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._closed.wait(_EVERY_SECONDS):
            for chore in self._chores:
                try:
                    self._do(chore)
                except TembrError:
                    pass  # logged where it happened
                except Exception:
                    _log.exception("upkeep failed")

    def _do(self, chore: Chore) -> None:
        """For one round's time at most, so that a backlog does not hold up the others."""
        end = time.monotonic() + _EVERY_SECONDS
        while chore.due <= time.monotonic() < end and not self._closed.is_set():
            if not chore.step():
                chore.due = time.monotonic() + chore.every_seconds
                return

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
