"""A migrated database, together with the keys to it."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from tembr.core.errors import TembrError
from tembr.core.types import Seconds
from tembr.settings import Settings
from tembr.store import schema
from tembr.store.cipher import Cipher
from tembr.store.classifier_cache import ClassifierCache
from tembr.store.database import LONG_WAIT_SECONDS, WAIT_SECONDS, Database
from tembr.store.migrations import is_newest, migrate
from tembr.store.notes import NoteWriter
from tembr.store.reader import (
    EVERYONE,
    HASH_SECRET_OWNER,
    DatabaseState,
    SpeakerFilter,
    StoreReader,
)
from tembr.store.records import StoredSpeaker
from tembr.store.sqlite import SqliteFile
from tembr.store.writer import StoreWriter

_MIGRATION_SECONDS = 10 * LONG_WAIT_SECONDS


def ciphers_of(settings: Settings) -> list[Cipher]:
    """The present one and, if it is set, the one that `tembr encrypt` is going to change to."""
    present, coming = settings.encryption_key, settings.next_encryption_key
    return [
        Cipher(present.get_secret_value() if present else None),
        *([Cipher(coming.get_secret_value())] if coming else []),
    ]


def old_cipher_of(settings: Settings) -> Cipher:
    key = settings.old_encryption_key
    return Cipher(key.get_secret_value() if key else None)


def database_of(settings: Settings, *, create: bool) -> Database:
    if settings.database_url is None:
        return SqliteFile(settings.data_dir, create=create)
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise TembrError(
            "invalid_settings",
            "TEMBR_DATABASE_URL must look like postgresql://user:password@host/name. "
            "For SQLite leave it unset, and choose the place with --data-dir.",
        )
    from tembr.store.postgres import Postgres  # its driver is an extra

    return Postgres(url)


class Store:
    def __init__(self, database: Database, *ciphers: Cipher) -> None:
        """Each transaction uses the cipher that fits, and a new database gets the first.

        If none fits, nothing is changed.
        """
        self.database, self._ciphers = database, ciphers
        self.classifiers = ClassifierCache(database.data_dir and database.data_dir / "models")
        try:
            self._migrate()
            self.state()
            database.start_log()
            self.tidy()  # a kill may have come between an erasure and this
        except BaseException:
            self.close()
            raise

    def _migrate(self) -> None:
        with self.database.reading(LONG_WAIT_SECONDS) as connection:
            if is_newest(connection):
                return
        with self.database.writing(_MIGRATION_SECONDS) as connection:
            migrate(connection)
            if connection.scalar(sa.select(schema.state.c.id)) is None:
                cipher = self._ciphers[0]
                secret = cipher.seal(secrets.token_bytes(32), HASH_SECRET_OWNER)
                first = {"id": 1, "revision": 0, "stamp": "", "key_check": cipher.check}
                connection.execute(sa.insert(schema.state), {**first, "hash_secret": secret})
            StoreReader(connection, self._ciphers)

    @classmethod
    def from_settings(cls, settings: Settings, *, create: bool) -> "Store":
        return cls(database_of(settings, create=create), *ciphers_of(settings))

    def close(self) -> None:
        self.database.close()

    def state(self) -> DatabaseState:
        with self.reading() as reader:
            return reader.state

    @contextmanager
    def reading(self, wait_seconds: Seconds = WAIT_SECONDS) -> Iterator[StoreReader]:
        with self.database.reading(wait_seconds) as connection:
            yield StoreReader(connection, self._ciphers)

    def pages(self, wanted: SpeakerFilter = EVERYONE) -> Iterator[list[StoredSpeaker]]:
        """In a transaction for each page: one long reader would hold up erasures."""
        after = ""
        while True:
            with self.reading() as reader:
                page = reader.page(after, wanted=wanted)
            if not page:
                return
            yield page
            after = page[-1].id

    @contextmanager
    def noting(self, wait_seconds: Seconds = WAIT_SECONDS) -> Iterator[NoteWriter]:
        with self.database.noting(wait_seconds) as connection:
            yield NoteWriter(connection, self._ciphers)

    @contextmanager
    def writing(self, wait_seconds: Seconds = WAIT_SECONDS) -> Iterator[StoreWriter]:
        with self.database.writing(wait_seconds) as connection:
            writer = StoreWriter(connection, self._ciphers)
            before = writer.state
            yield writer
            if writer.state != before:
                # Before the commit, so that a crash cannot leave files of an erased speaker.
                self.classifiers.clear()
        self.tidy()

    @contextmanager
    def writing_batch(self) -> Iterator[StoreWriter]:
        """One of a command's many writes, between which the service gets its turn."""
        with self.writing(LONG_WAIT_SECONDS) as writer:
            started = time.monotonic()
            yield writer
        self.database.give_way(time.monotonic() - started)

    def tidy(self) -> None:
        """Empties the log if that can be done at once. What was committed stands either way."""
        with suppress(TembrError):
            self.database.empty_log()

    def require_no_remains(self, wait_seconds: Seconds = WAIT_SECONDS) -> None:
        """Call this after an erasure, and before saying that it is done."""
        if not self.database.empty_log(wait_seconds):
            raise TembrError(
                "storage_unavailable",
                "The change is made, but another program has been reading the database since "
                "before it, and so the files still hold what was removed. Repeat this when that "
                "program has finished.",
            )
