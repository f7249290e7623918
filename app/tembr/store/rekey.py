"""Turns encryption on or changes its key, in small steps, while the service runs.

Every sealed value first gets a second form under the new key. One commit then makes that key the
database's, and the old forms are removed. So a kill at any moment leaves one key that opens all.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from tembr.store import schema
from tembr.store.cipher import PAIR_MARK, Cipher
from tembr.store.database import LONG_WAIT_SECONDS
from tembr.store.reader import HASH_SECRET_OWNER, StoreReader
from tembr.store.store import Store
from tembr.store.writer import StoreWriter

_BATCH_ROWS = 500
_SECRET = schema.state.c.hash_secret


def _begins_with(column: sa.Column[bytes], prefix: bytes) -> sa.ColumnElement[bool]:
    return sa.func.substr(column, 1, len(prefix), type_=sa.LargeBinary) == prefix


def _owner(table: sa.Table) -> sa.ColumnElement[str]:
    if "speaker_serial" not in table.c:
        return table.c.id
    return (
        sa.select(schema.speakers.c.id).filter_by(serial=table.c.speaker_serial).scalar_subquery()
    )


def _written_since(table: sa.Table, revision: int) -> sa.ColumnElement[bool]:
    """A cheap condition that every row written under this revision or a later one meets."""
    speakers = schema.speakers.c
    if "speaker_serial" not in table.c:
        return speakers.written_in >= revision if table is schema.speakers else sa.true()
    return table.c.speaker_serial.in_(
        sa.select(speakers.serial).where(speakers.written_in >= revision)
    )


def _rewrite(
    column: sa.Column[bytes],
    wanted: sa.ColumnElement[bool],
    rewritten: Callable[[bytes, str], bytes],
    reading: Callable[[], AbstractContextManager[StoreReader]],
    writing: Callable[[], AbstractContextManager[StoreWriter]],
) -> None:
    """Replaces each wanted value by `rewritten(value, owner)`, unless it has changed meanwhile."""
    table, key = column.table, list(column.table.primary_key)
    query = sa.select(column, _owner(table).label("owner"), *key).where(wanted).order_by(*key)
    names = [f"old_{each.name}" for each in (column, *key)]
    update = sa.update(table).where(
        *(each == sa.bindparam(name) for each, name in zip((column, *key), names, strict=True))
    )
    rest = query
    while True:
        with reading() as reader:
            rows = reader.connection.execute(rest.limit(_BATCH_ROWS)).all()
        if not rows:
            return
        changes = [
            {**dict(zip(names, (value, *place), strict=True)), column.name: rewritten(value, owner)}
            for value, owner, *place in rows
        ]
        with writing() as writer:
            writer.connection.execute(update, changes)
        rest = query.where(sa.tuple_(*key) > tuple(rows[-1][2:]))


@contextmanager
def _alone(store: Store) -> Iterator[StoreWriter]:
    with store.writing(LONG_WAIT_SECONDS) as writer:
        store.database.stop_notes(writer.connection)
        yield writer


def _change_key(store: Store, old: Cipher, new: Cipher) -> None:
    paired = partial(old.paired, new=new)
    unpaired = {column: ~_begins_with(column, new.pair_prefix) for column in schema.SEALED}
    reading = partial(store.reading, LONG_WAIT_SECONDS)
    # The second pass takes what the service wrote during the first, and leaves little for the last.
    done_up_to = 0
    for _ in range(2):
        with _alone(store) as writer:
            writer.advance()
        for column, wanted in unpaired.items():
            recent = _written_since(column.table, done_up_to) if done_up_to else sa.true()
            _rewrite(column, wanted & recent, paired, reading, store.writing_batch)
        done_up_to = writer.state.revision
    with _alone(store) as writer:
        if writer.cipher is new:  # another run was quicker
            return
        held = nullcontext(writer)
        for column, wanted in unpaired.items():
            recent = _written_since(column.table, done_up_to)
            _rewrite(column, wanted & recent, paired, lambda: held, lambda: held)
        secret = writer.connection.execute(sa.select(_SECRET)).scalar_one()
        writer.advance(key_check=new.check, hash_secret=paired(secret, HASH_SECRET_OWNER))


def _remove_old_forms(store: Store, new: Cipher) -> None:
    for column in schema.SEALED:
        _rewrite(
            column,
            _begins_with(column, PAIR_MARK),
            lambda value, _: new.own_form(value),
            partial(store.reading, LONG_WAIT_SECONDS),
            store.writing_batch,
        )
    with store.writing(LONG_WAIT_SECONDS) as writer:
        secret = writer.connection.execute(sa.select(_SECRET)).scalar_one()
        writer.connection.execute(sa.update(schema.state), {_SECRET.name: new.own_form(secret)})


class Rekeyed(NamedTuple):
    speakers: int
    unrewritten: list[str]  # the tables whose free space may still hold old forms


def rekey(store: Store, new: Cipher) -> Rekeyed:
    """`new` is one of the store's ciphers."""
    with store.reading() as reader:
        old = reader.cipher
    if old is not new:
        _change_key(store, old, new)
    _remove_old_forms(store, new)
    tables = [schema.state, *(column.table for column in schema.SEALED)]
    unrewritten = [table.name for table in tables if not store.database.rewrite(table)]
    store.require_no_remains(LONG_WAIT_SECONDS)
    with store.reading(LONG_WAIT_SECONDS) as reader:
        return Rekeyed(reader.count(), unrewritten)


def is_unfinished(store: Store) -> bool:
    """The key was changed, and the old forms were not all removed."""
    with store.reading() as reader:
        return bool(reader.connection.scalar(sa.select(_begins_with(_SECRET, PAIR_MARK))))
