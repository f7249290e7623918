"""PostgreSQL. Nothing outlasts a transaction, so a pooler in transaction mode may stand between."""

from typing import Any

import psycopg
import sqlalchemy as sa
import tenacity

from tembr.core.types import Seconds
from tembr.store.database import LONG_WAIT_SECONDS, WAIT_SECONDS, Access, Database

_WRITER_LOCK, _NOTES_LOCK = int.from_bytes(b"tembr"), int.from_bytes(b"tembr n")
# A replica that freezes while it holds the lock must not stop the others for ever.
_IDLE_WRITER_SECONDS = 20
# A server that is alive ends the wait first, and says why.
_GRACE_SECONDS = 0.5
# Everybody queues behind a wait for a whole table, so that wait is short and tried again.
_TABLE_WAIT_MS = 200
# Nobody can read a table while it is rewritten. This much, old rows included, takes about a second.
_MOST_REWRITTEN_BYTES = 512 * 2**20


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a frozen server, whose kernel still answers TCP's keep-alives."""

    wait_seconds: Seconds = WAIT_SECONDS

    def wait(self, *arguments: Any, **options: Any) -> Any:
        options.setdefault("timeout", self.wait_seconds + _GRACE_SECONDS)
        try:
            return super().wait(*arguments, **options)
        except psycopg.OperationalError as error:
            if error.sqlstate is None:  # not the server's answer, which may yet come
                self.close()
            raise


def _table_is_in_use(error: BaseException) -> bool:
    return isinstance(getattr(error.__cause__, "orig", None), psycopg.errors.LockNotAvailable)


class Postgres(Database):
    _one_writer = False

    def __init__(self, url: sa.URL) -> None:
        super().__init__()
        patience = {"connect_timeout": f"{WAIT_SECONDS:.0f}", "keepalives_idle": "10"}
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query={**patience, **url.query}),
            pool_pre_ping=True,
            max_overflow=-1,  # so nobody waits for the pool
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "do_connect", self._open)
        sa.event.listen(self.engine, "checkin", self._forget_patience)

    @staticmethod
    def _open(_: object, __: object, arguments: Any, options: Any) -> _ImpatientConnection:
        # `_begin` starts each transaction itself, and sets its limits in the same round trip.
        return _ImpatientConnection.connect(
            *arguments, **options, autocommit=True, prepare_threshold=None
        )

    @staticmethod
    def _forget_patience(driver: _ImpatientConnection | None, _: object) -> None:
        if driver:
            driver.wait_seconds = WAIT_SECONDS

    def _begin(self, connection: sa.Connection, wait_seconds: Seconds, access: Access) -> None:
        driver = connection.connection.driver_connection
        assert isinstance(driver, _ImpatientConnection)
        driver.wait_seconds = wait_seconds
        limit = f"SET LOCAL statement_timeout = {round(wait_seconds * 1000)}"
        if access == "read":
            connection.exec_driver_sql(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {limit}")
            return
        lock = f"lock({_WRITER_LOCK})" if access == "write" else f"lock_shared({_NOTES_LOCK})"
        # Whatever the server's defaults: see what the last writer did, and wait for the disk.
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {limit};"
            "SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off';"
            f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_WRITER_SECONDS}s';"
            f"SELECT pg_advisory_xact_{lock}"
        )

    def stop_notes(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_NOTES_LOCK})")

    def rewrite(self, table: sa.Table) -> bool:
        with self.reading(LONG_WAIT_SECONDS) as connection:
            size_bytes = connection.scalar(sa.select(sa.func.pg_total_relation_size(table.name)))
        if is_brief := (size_bytes or 0) <= _MOST_REWRITTEN_BYTES:
            self._cluster(table)
        return is_brief

    @tenacity.retry(
        retry=tenacity.retry_if_exception(_table_is_in_use),
        stop=tenacity.stop_after_delay(LONG_WAIT_SECONDS),
        wait=tenacity.wait_fixed(1),
        reraise=True,
    )
    def _cluster(self, table: sa.Table) -> None:
        # As VACUUM FULL does, but inside a transaction, where its waits can be limited.
        with self.writing(LONG_WAIT_SECONDS) as connection:
            connection.exec_driver_sql(
                f"SET LOCAL lock_timeout = {_TABLE_WAIT_MS};"
                f"CLUSTER {table.name} USING {table.name}_pkey"
            )
