"""SQLite, with a write-ahead log so that readers wait for nobody.

The log is moved into the file and emptied after each change. So the file alone is the whole
database, and the log does not hold on to an erased speaker.
"""

import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa
import tenacity

from tembr.core.errors import TembrError
from tembr.core.types import Seconds
from tembr.store import schema
from tembr.store.database import LONG_WAIT_SECONDS, Access, Database, unavailable

DATABASE_NAME = "tembr.db"
# A checkpoint keeps writers out while it waits for readers, so it waits briefly and tries again.
_TRY_SECONDS = 0.02
_PAUSE_SECONDS = 0.05
_MOVED_ROWS = 300


def _succeeds(attempt: Callable[[], bool], within_seconds: Seconds) -> bool:
    return tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool),
        stop=tenacity.stop_after_delay(within_seconds),
        wait=tenacity.wait_fixed(_PAUSE_SECONDS),
        retry_error_callback=lambda _: False,
    )(attempt)


def _prepared(connection: sa.Connection, wait_seconds: Seconds) -> sqlite3.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    driver.execute(f"PRAGMA busy_timeout={round(wait_seconds * 1000)}")
    # Not on connecting, since these can wait for a lock too.
    if "prepared" not in connection.info:
        for pragma in ("secure_delete=ON", "foreign_keys=ON"):
            driver.execute(f"PRAGMA {pragma}")
        connection.info["prepared"] = True
    return driver


def _opened(path: Path) -> sqlite3.Connection:
    # `mode=rw` keeps a lost database from coming back as an empty one.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    return sqlite3.connect(uri, isolation_level=None, check_same_thread=False, uri=True)


class _Sqlite(Database):
    def _begin(self, connection: sa.Connection, wait_seconds: Seconds, access: Access) -> None:
        driver = _prepared(connection, wait_seconds)
        if access != "read":
            # A note outlasts a crash of the process. It reaches the disk with the next checkpoint.
            driver.execute(f"PRAGMA synchronous={'NORMAL' if access == 'note' else 'EXTRA'}")
        connection.exec_driver_sql("BEGIN" if access == "read" else "BEGIN IMMEDIATE")

    def rewrite(self, table: sa.Table) -> bool:
        """VACUUM would keep `/verify` out for as long as it took. So the rows move to the table's
        end a few at a time, and each page that they leave empty is zeroed."""
        if table is schema.state:
            return True  # its one row never changes pages, and so leaves no piece behind
        rowid = sa.literal_column("rowid", sa.Integer)
        first, last = (
            sa.select(end(rowid)).select_from(table) for end in (sa.func.min, sa.func.max)
        )
        move = f"UPDATE {table.name} SET rowid = rowid + ? WHERE rowid <= ?"
        with self.reading(LONG_WAIT_SECONDS) as connection:
            end = connection.scalar(last) or 0
        while True:
            with self.writing(LONG_WAIT_SECONDS) as connection:
                started, start = time.monotonic(), connection.scalar(first)
                if start is None or start > end:
                    return True
                distance = connection.execute(last).scalar_one() + 1 - start
                connection.exec_driver_sql(move, (distance, min(start + _MOVED_ROWS, end)))
            self.give_way(time.monotonic() - started)


class SqliteFile(_Sqlite):
    def __init__(self, data_dir: Path, *, create: bool) -> None:
        super().__init__()
        self.data_dir = data_dir.absolute()
        self._path = self.data_dir / DATABASE_NAME
        if create:
            _make_private(data_dir)
        if not self._path.exists():
            if not create:
                raise TembrError(
                    "invalid_settings",
                    f"There is no database at {data_dir / DATABASE_NAME}. "
                    "Give --data-dir or TEMBR_DATABASE_URL.",
                )
            self._path.touch(0o600)
        self._inode, self._reopening = self._path.stat().st_ino, threading.Lock()
        self.engine = sa.create_engine(
            "sqlite://",
            creator=lambda: _opened(self._path),
            poolclass=sa.QueuePool,
            max_overflow=-1,  # so nobody waits for the pool
            hide_parameters=True,
        )

    def _connect(self) -> sa.Connection:
        # Open connections would go on reading a file that was deleted or replaced.
        inode = self._path.stat().st_ino
        with self._reopening:
            if inode != self._inode:
                self.engine.dispose()
                self._inode = inode
        return self.engine.connect()

    def start_log(self) -> None:
        def switched() -> bool:
            with self._connected() as connection:
                driver = _prepared(connection, LONG_WAIT_SECONDS)
                try:
                    # The log is opened by the first read, and a checkpoint before that fails.
                    driver.executescript("PRAGMA journal_mode=WAL; PRAGMA schema_version")
                except sqlite3.OperationalError as error:
                    # SQLite does not wait if another process is writing, or switching too.
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                        raise
                    return False
            return True

        if not _succeeds(switched, LONG_WAIT_SECONDS):
            raise unavailable("database is locked")

    def give_way(self, held_seconds: Seconds) -> None:
        time.sleep(held_seconds)  # they only poll, and would miss a short gap

    def empty_log(self, wait_seconds: Seconds = 0) -> bool:
        def emptied() -> bool:
            with self._connected() as connection:
                driver = _prepared(connection, _TRY_SECONDS)
                # This does the copying, and unlike the next keeps no writer out.
                driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                blocked, *_ = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                return not blocked

        return _succeeds(emptied, wait_seconds)


class NamelessSqlite(_Sqlite):
    """Loses its name while still empty, so that nothing of it outlasts the process."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        descriptor, name = tempfile.mkstemp(dir=folder, prefix=".tembr-")
        try:
            self.file, self._driver = os.fdopen(descriptor, "r+b"), _opened(Path(name))
        finally:
            os.unlink(name)
        self.engine = sa.create_engine(
            "sqlite://", creator=self._unjournalled, poolclass=sa.StaticPool, hide_parameters=True
        )

    def _unjournalled(self) -> sqlite3.Connection:
        self._driver.execute("PRAGMA journal_mode=MEMORY")
        return self._driver

    def _begin(self, connection: sa.Connection, wait_seconds: Seconds, access: Access) -> None:
        # It has one user, and no crash to survive.
        _prepared(connection, wait_seconds).execute("PRAGMA synchronous=OFF")
        connection.exec_driver_sql("BEGIN")

    def close(self) -> None:
        super().close()
        self._driver.close()
        self.file.close()


def _make_private(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # A folder that others use, such as /tmp, is not ours to close. Our files in it are private.
    ours = all(path.name.startswith((DATABASE_NAME, "models")) for path in folder.iterdir())
    if ours and folder.stat().st_uid == os.geteuid():
        folder.chmod(0o700)
