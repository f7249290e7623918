"""The ids that may not be enrolled, known only by a keyed hash."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tembr.store import schema
from tembr.store.reader import StoreReader, keyed_hash
from tembr.store.writer import StoreWriter

_opt_outs = schema.opt_outs.c


class OptOut(NamedTuple):
    speaker_hash: str
    is_barred: bool  # false once it is lifted
    changed_at: float


def hash_secrets(reader: StoreReader) -> list[bytes]:
    rows = reader.connection.execute(sa.select(schema.other_secrets))
    return [reader.state.hash_secret, *(reader.cipher.open(sealed, name) for name, sealed in rows)]


def add_hash_secrets(writer: StoreWriter, secrets: Iterable[bytes]) -> None:
    for secret in set(secrets) - set(hash_secrets(writer)):
        name = keyed_hash(secret, "")
        row = {"id": name, "secret": writer.cipher.seal(secret, name)}
        writer.connection.execute(sa.insert(schema.other_secrets), row)


def listed(reader: StoreReader, hashes: Iterable[str] | None = None) -> list[OptOut]:
    """The oldest first."""
    query = sa.select(schema.opt_outs).order_by(_opt_outs.changed_at)
    if hashes is not None:
        query = query.where(_opt_outs.speaker_hash.in_(hashes))
    return [OptOut(*row) for row in reader.connection.execute(query)]


def barred_among(reader: StoreReader, speaker_ids: Sequence[str]) -> set[str]:
    ids = {
        keyed_hash(secret, name): name for secret in hash_secrets(reader) for name in speaker_ids
    }
    latest = {ids[each.speaker_hash]: each.is_barred for each in listed(reader, ids)}
    return {name for name, is_barred in latest.items() if is_barred}


def put(writer: StoreWriter, opt_outs: Sequence[OptOut]) -> None:
    if opt_outs:
        hashes = _opt_outs.speaker_hash.in_([each.speaker_hash for each in opt_outs])
        writer.connection.execute(sa.delete(schema.opt_outs).where(hashes))
        writer.connection.execute(sa.insert(schema.opt_outs), [each._asdict() for each in opt_outs])
