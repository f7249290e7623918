"""Live calls, so that any replica can take one up or tell how it stands."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tembr.core.decisions import Purpose
from tembr.store import schema
from tembr.store.notes import NoteWriter
from tembr.store.reader import StoreReader

_PRUNED_AT_ONCE = 2000
_sessions = schema.sessions.c
_UPDATE = sa.update(schema.sessions).where(_sessions.id == sa.bindparam("own"), ~_sessions.is_final)


class StoredSession(NamedTuple):
    id: str
    purpose: Purpose
    ticket_hash: str | None
    speaker_hash: str | None
    is_final: bool
    ends_at: float
    content: bytes | None


def _one(reader: StoreReader, wanted: sa.ColumnElement[bool]) -> StoredSession | None:
    row = reader.connection.execute(sa.select(schema.sessions).where(wanted)).first()
    if row is None:
        return None
    return StoredSession(*row)._replace(
        content=row.content and reader.cipher.open(row.content, row.id)
    )


def with_id(reader: StoreReader, session_id: str) -> StoredSession | None:
    return _one(reader, _sessions.id == session_id)


def add(writer: NoteWriter, session: StoredSession) -> None:
    sealed = session._replace(content=writer.cipher.seal(session.content or b"", session.id))
    writer.connection.execute(sa.insert(schema.sessions), sealed._asdict())


def waiting_for(reader: StoreReader, ticket_hash: str, now: float) -> StoredSession | None:
    return _one(reader, (_sessions.ticket_hash == ticket_hash) & (_sessions.ends_at > now))


def use_ticket(writer: NoteWriter, session: StoredSession) -> bool:
    """False if another connection was quicker."""
    unused = _UPDATE.where(_sessions.ticket_hash.is_not(None))
    changes = {"own": session.id, "ticket_hash": None}
    return bool(writer.connection.execute(unused, changes).rowcount)


def update(writer: NoteWriter, session: StoredSession) -> bool:
    """False if an erasure has ended it."""
    changes = {
        "own": session.id,
        "speaker_hash": session.speaker_hash,
        "is_final": session.is_final,
        "ends_at": session.ends_at,
        "content": writer.cipher.seal(session.content or b"", session.id),
    }
    return bool(writer.connection.execute(_UPDATE, changes).rowcount)


def erase(writer: NoteWriter, speaker_hashes: Sequence[str]) -> None:
    """Ends these speakers' calls, and keeps nothing of what was heard in them."""
    theirs = sa.update(schema.sessions).where(_sessions.speaker_hash.in_(speaker_hashes))
    writer.connection.execute(
        theirs.values(ticket_hash=None, speaker_hash=None, is_final=True, content=None)
    )


def ended_before(reader: StoreReader, moment: float) -> Sequence[str]:
    old = sa.select(_sessions.id).where(_sessions.ends_at < moment).limit(_PRUNED_AT_ONCE)
    return reader.connection.scalars(old).all()


def remove(writer: NoteWriter, session_ids: Sequence[str]) -> None:
    writer.connection.execute(sa.delete(schema.sessions).where(_sessions.id.in_(session_ids)))
