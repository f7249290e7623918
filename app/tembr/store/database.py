"""Transactions on SQLite or PostgreSQL. Every wait has an end, and any failure is one refusal."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from tembr.core.errors import TembrError
from tembr.core.types import Seconds
from tembr.core.waiting import before_waiting

# For one lock or one statement: while a caller waits, and for a start or a command.
WAIT_SECONDS = 4.0
LONG_WAIT_SECONDS = 60.0
Access = Literal["read", "note", "write"]
_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())  # a command has no log, and prints the refusal's note


def unavailable(cause: str) -> TembrError:
    """The cause can name hosts and paths, so it is for the operator and not for a reply."""
    _log.error("database failed", extra={"fields": {"cause": cause}})
    refusal = TembrError("storage_unavailable", "The database cannot be reached, read or written.")
    refusal.add_note(f"The cause: {cause}")
    return refusal


@contextmanager
def holding(lock: threading.Lock, purpose: str, wait_seconds: Seconds) -> Iterator[None]:
    """For a lock whose holder may be waiting for the database."""
    before_waiting()
    if not lock.acquire(timeout=wait_seconds):
        raise unavailable(f"waited {wait_seconds:g} s for a turn to {purpose}")
    try:
        yield
    finally:
        lock.release()


class Database(ABC):
    engine: sa.Engine
    data_dir: Path | None = None  # a folder of Tembr's own, as private as the database
    _one_writer = True

    def __init__(self) -> None:
        # Threads queue here, which is fairer and quicker than polling the database's own lock.
        self._writer = threading.Lock()

    def close(self) -> None:
        self.engine.dispose()

    def _connect(self) -> sa.Connection:
        return self.engine.connect()

    @abstractmethod
    def _begin(self, connection: sa.Connection, wait_seconds: Seconds, access: Access) -> None: ...

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        before_waiting()
        try:
            with self._connect() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error, OSError) as error:
            # Only the first line: the rest can quote a row.
            raise unavailable(str(getattr(error, "orig", error)).partition("\n")[0]) from error

    @contextmanager
    def reading(self, wait_seconds: Seconds = WAIT_SECONDS) -> Iterator[sa.Connection]:
        """Every statement sees the same moment. Keep it short: on SQLite it holds up erasures."""
        with self._connected() as connection:
            self._begin(connection, wait_seconds, "read")
            yield connection

    @contextmanager
    def writing(self, wait_seconds: Seconds = WAIT_SECONDS) -> Iterator[sa.Connection]:
        """One writer at a time, across all processes. The change is durable when the block ends."""
        with holding(self._writer, "write", wait_seconds), self._connected() as connection:
            self._begin(connection, wait_seconds, "write")
            yield connection
            connection.commit()

    @contextmanager
    def noting(self, wait_seconds: Seconds = WAIT_SECONDS) -> Iterator[sa.Connection]:
        """For what requests leave behind. A server takes many at once, beside a writer."""
        turn = holding(self._writer, "write", wait_seconds) if self._one_writer else nullcontext()
        with turn, self._connected() as connection:
            self._begin(connection, wait_seconds, "note")
            yield connection
            connection.commit()

    def stop_notes(self, connection: sa.Connection) -> None:  # noqa: B027 (one writer has already)
        """Waits for those under way, and keeps others out until this writer's commit."""

    def start_log(self) -> None:  # noqa: B027 (a server has its log already)
        """Lets readers and a writer work side by side from now on."""

    def give_way(self, held_seconds: Seconds) -> None:  # noqa: B027 (a server queues its writers)
        """Lets other writers in, after the lock was held so long."""

    def empty_log(self, wait_seconds: Seconds = 0) -> bool:
        """Rids our files of the rows that were removed. False if a reader still needs them."""
        return True

    @abstractmethod
    def rewrite(self, table: sa.Table) -> bool:
        """So that its files keep no old version of a row. False if that would stop the answers."""
