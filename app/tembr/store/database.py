"""Transactions on SQLite or PostgreSQL. Any failure of either becomes one refusal."""

import logging
import os
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from tembr.core.errors import TembrError

DATABASE_NAME = "tembr.db"
_WAIT_SECONDS = 20
_WRITER_LOCK = int.from_bytes(b"tembr")
_log = logging.getLogger(__name__)


class Database(ABC):
    engine: sa.Engine
    data_dir: Path | None = None  # a folder of Tembr's own, as private as the database

    def __init__(self) -> None:
        # Threads queue here, which is fairer and quicker than polling the database's own lock.
        self._writer = threading.Lock()

    @abstractmethod
    def _begin(self, connection: sa.Connection, *, writing: bool) -> None: ...

    @contextmanager
    def connected(self) -> Iterator[sa.Connection]:
        """For a single statement."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, OSError) as error:
            # Only the first line: the rest can quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            _log.error("database failed", extra={"fields": {"cause": cause}})
            raise TembrError(
                "storage_unavailable",
                "The database cannot be reached, read or written; the log has the cause. "
                "Try again later.",
            ) from error

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Every statement sees the same moment."""
        with self.connected() as connection:
            self._begin(connection, writing=False)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One writer at a time, across all processes. The change is durable when the block ends."""
        with self._writer, self.connected() as connection:
            self._begin(connection, writing=True)
            yield connection
            connection.commit()

    @abstractmethod
    def compact(self) -> None:
        """Rewrites the tables, so that their files keep no old version of a row."""


class Sqlite(Database):
    """With a rollback journal, not a write-ahead log: between writes everything is in one file,
    and no log holds on to a deleted speaker."""

    def __init__(self, path: Path, data_dir: Path | None = None) -> None:
        super().__init__()
        self.path, self.data_dir = path.absolute(), data_dir
        self.engine = sa.create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=sa.QueuePool,
            max_overflow=-1,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "checkout", self._require_same_file)

    def _connect(self) -> sqlite3.Connection:
        # `mode=rw` keeps a lost database from coming back as an empty one.
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            _WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            for pragma in ("synchronous=EXTRA", "secure_delete=ON", "foreign_keys=ON"):
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _require_same_file(self, _: object, entry: sa.pool.ConnectionPoolEntry, __: object) -> None:
        """An open connection would go on reading a file that was deleted or replaced."""
        inode = self.path.stat().st_ino
        if entry.info.setdefault("inode", inode) != inode:
            raise sa.exc.DisconnectionError

    def _begin(self, connection: sa.Connection, *, writing: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    def compact(self) -> None:
        with self.connected() as connection:
            connection.exec_driver_sql("VACUUM")


class Postgres(Database):
    def __init__(self, url: sa.URL) -> None:
        super().__init__()
        # Without these a server that vanishes holds each request for minutes.
        patience = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query={**patience, **url.query}),
            pool_pre_ping=True,
            max_overflow=-1,
            hide_parameters=True,
        )

    def _begin(self, connection: sa.Connection, *, writing: bool) -> None:
        if not writing:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            return
        # Whatever the server's defaults: see what the last writer did, and wait for the disk. A
        # replica that freezes while it holds the lock must not stop the others for ever.
        connection.exec_driver_sql(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
            "SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off';"
            f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s';"
            f"SET LOCAL idle_in_transaction_session_timeout = '{_WAIT_SECONDS}s';"
            f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
        )

    def compact(self) -> None:
        with self.connected() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql("VACUUM FULL state, speakers, recordings")


def _sqlite(path: Path, *, create: bool) -> Sqlite:
    if not path.exists():
        if not create:
            detail = f"There is no database at {path}. Give --data-dir or TEMBR_DATABASE_URL."
            raise TembrError("invalid_settings", detail)
        path.touch(0o600)
    return Sqlite(path, path.absolute().parent)


def _make_private(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # A folder that others use, such as /tmp, is not ours to close. Our files in it are private.
    ours = all(path.name.startswith((DATABASE_NAME, "models")) for path in folder.iterdir())
    if ours and folder.stat().st_uid == os.geteuid():
        folder.chmod(0o700)


def open_database(data_dir: Path, url: str | None, *, create: bool) -> Database:
    if url is None:
        if create:
            _make_private(data_dir)
        return _sqlite(data_dir / DATABASE_NAME, create=create)
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise TembrError(
            "invalid_settings",
            "TEMBR_DATABASE_URL must look like postgresql://user:password@host/name. "
            "For SQLite leave it unset, and choose the place with --data-dir.",
        )
    return Postgres(parsed)
