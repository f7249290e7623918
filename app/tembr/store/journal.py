"""Sealed entries that requests leave with a speaker: events, fingerprints, logins and answers."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tembr.store import schema
from tembr.store.notes import NoteWriter
from tembr.store.reader import StoreReader
from tembr.store.records import StoredSpeaker

_NEVER_NS = 2**63 - 1
_PRUNED_AT_ONCE = 2000


class Entry(NamedTuple):
    speaker_id: str
    moment_ns: int
    content: bytes


class Journal:
    def __init__(self, table: sa.Table, *, most_each: int | None = None) -> None:
        self._table, self._most_each, columns = table, most_each, table.c
        own, moment_ns = columns.speaker_serial == sa.bindparam("serial"), columns.moment_ns
        self._insert, self._clear = sa.insert(table), sa.delete(table).where(own)
        self._own = sa.select(columns.content).where(own).order_by(moment_ns)
        newest = sa.select(moment_ns).where(own).order_by(moment_ns.desc()).correlate(None)
        first_dropped = newest.offset(most_each).limit(1).scalar_subquery()
        self._trim = self._clear.where(moment_ns <= first_dropped)

    def contents(self, reader: StoreReader, speaker: StoredSpeaker) -> list[bytes]:
        """The oldest first."""
        sealed = reader.connection.scalars(self._own, {"serial": speaker.serial})
        return [reader.cipher.open(each, speaker.id) for each in sealed]

    def entries(
        self,
        reader: StoreReader,
        speakers: Sequence[StoredSpeaker] | None,
        *,
        after_ns: int = 0,
        before_ns: int | None = None,
        limit: int | None = None,
    ) -> list[Entry]:
        """The newest first, of these speakers or of all."""
        columns = self._table.c
        owner = sa.select(schema.speakers.c.id).filter_by(serial=columns.speaker_serial)
        query = sa.select(owner.scalar_subquery(), columns.moment_ns, columns.content).where(
            columns.moment_ns > after_ns, columns.moment_ns < (before_ns or _NEVER_NS)
        )
        if speakers is not None:
            query = query.where(columns.speaker_serial.in_([each.serial for each in speakers]))
        rows = reader.connection.execute(query.order_by(columns.moment_ns.desc()).limit(limit))
        return [
            Entry(name, moment, reader.cipher.open(sealed, name)) for name, moment, sealed in rows
        ]

    def add(
        self,
        writer: NoteWriter,
        speaker: StoredSpeaker,
        content: bytes,
        moment_ns: int | None = None,
        **more: str,
    ) -> None:
        """The writer holds the speaker's row."""
        row = {
            "speaker_serial": speaker.serial,
            "moment_ns": moment_ns or time.time_ns(),
            "content": writer.cipher.seal(content, speaker.id),
        }
        writer.connection.execute(self._insert, row | more)
        if self._most_each:
            writer.connection.execute(self._trim, {"serial": speaker.serial})

    def _old(self, before_ns: int) -> sa.Select[int, int]:
        key = self._table.primary_key
        return sa.select(*key).where(self._table.c.moment_ns < before_ns).correlate(None)

    def has_older(self, reader: StoreReader, before_ns: int) -> bool:
        return reader.connection.scalar(self._old(before_ns).limit(1)) is not None

    def remove(self, writer: NoteWriter, speaker: StoredSpeaker, moment_ns: int) -> None:
        one = self._clear.where(self._table.c.moment_ns == moment_ns)
        writer.connection.execute(one, {"serial": speaker.serial})

    def prune(self, writer: NoteWriter, before_ns: int) -> None:
        """Removes some of the older entries: few enough to keep no request waiting."""
        old = sa.tuple_(*self._table.primary_key).in_(self._old(before_ns).limit(_PRUNED_AT_ONCE))
        writer.connection.execute(sa.delete(self._table).where(old))


class Answers(Journal):
    def __init__(self) -> None:
        super().__init__(schema.answers)
        columns = schema.answers.c
        self._answer = self._own.where(
            columns.request_key == sa.bindparam("key"), columns.moment_ns > sa.bindparam("after_ns")
        )

    def find(
        self, reader: StoreReader, speaker: StoredSpeaker, request_key: str, after_ns: int
    ) -> bytes | None:
        wanted = {"serial": speaker.serial, "key": request_key, "after_ns": after_ns}
        sealed = reader.connection.scalar(self._answer, wanted)
        return sealed and reader.cipher.open(sealed, speaker.id)


EVENTS = Journal(schema.events)
FINGERPRINTS = Journal(schema.fingerprints, most_each=50)
LOGINS = Journal(schema.logins, most_each=4)
ANSWERS = Answers()
