"""A migrated database, together with the key to it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from tembr.settings import Settings
from tembr.store import schema
from tembr.store.cipher import Cipher
from tembr.store.classifier_cache import ClassifierCache
from tembr.store.database import Database, open_database
from tembr.store.migrations import migrate
from tembr.store.transaction import HASH_SECRET_OWNER, DatabaseState, StoreReader, StoreWriter


def ciphers_of(settings: Settings) -> tuple[Cipher, Cipher]:
    """The current one, and the one before a rotation."""
    keys = settings.encryption_key, settings.old_encryption_key
    current, old = (Cipher(key.get_secret_value() if key else None) for key in keys)
    return current, old


def database_of(settings: Settings, *, create: bool) -> Database:
    url = settings.database_url.get_secret_value() if settings.database_url else None
    return open_database(settings.data_dir, url, create=create)


class Store:
    def __init__(self, database: Database, cipher: Cipher, *others: Cipher) -> None:
        """Opens with the first cipher that fits. If none does, nothing is changed."""
        self.database = database
        self.classifiers = ClassifierCache(database.data_dir and database.data_dir / "models")
        try:
            with database.writing() as connection:
                migrate(connection)
                check = connection.scalar(sa.select(schema.state.c.key_check))
                if check is None:
                    secret = cipher.seal(secrets.token_bytes(32), HASH_SECRET_OWNER)
                    first = {"id": 1, "revision": 0, "stamp": "", "key_check": cipher.check}
                    connection.execute(sa.insert(schema.state), {**first, "hash_secret": secret})
                self.cipher = next((other for other in others if other.check == check), cipher)
                StoreReader(connection, self.cipher)
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_settings(cls, settings: Settings, *, create: bool) -> "Store":
        return cls(database_of(settings, create=create), ciphers_of(settings)[0])

    def close(self) -> None:
        self.database.engine.dispose()

    def state(self) -> DatabaseState:
        with self.database.connected() as connection:
            return StoreReader(connection, self.cipher).state

    @contextmanager
    def reading(self) -> Iterator[StoreReader]:
        with self.database.reading() as connection:
            yield StoreReader(connection, self.cipher)

    @contextmanager
    def writing(self) -> Iterator[StoreWriter]:
        with self.database.writing() as connection:
            writer = StoreWriter(connection, self.cipher)
            before = writer.state
            yield writer
            if writer.state != before:
                # Before the commit, so that a crash cannot leave files of an erased speaker.
                self.classifiers.clear()
