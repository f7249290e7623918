"""The questions that can be asked of the store, and the changes that can be made to it."""

import hmac
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.store import schema
from tembr.store.cipher import Cipher
from tembr.store.records import (
    StoredRecording,
    StoredSpeaker,
    voiceprint_from_bytes,
    voiceprint_to_bytes,
)

PAGE_SPEAKERS = 500
HASH_SECRET_OWNER = ""  # no speaker has an empty id
# Every request asks this, so it is spared SQLAlchemy's compiler.
_STATE = f"SELECT {', '.join(schema.state.c.keys())} FROM state"
_speakers, _recordings, _changes = schema.speakers.c, schema.recordings.c, schema.changes.c


@dataclass(frozen=True)
class DatabaseState:
    revision: int
    stamp: str
    graph_id: str | None
    model_fingerprint: str | None
    hash_secret: bytes

    def speaker_hash(self, speaker_id: str) -> str:
        return hmac.digest(self.hash_secret, speaker_id.encode(), "sha256")[:16].hex()


@dataclass(frozen=True)
class Erasure:
    speaker_serial: int
    speaker_hash: str
    erased_at: float


def _wrong_key(stored_check: str, cipher: Cipher) -> TembrError:
    if not stored_check:
        cause = "is not encrypted, but TEMBR_ENCRYPTION_KEY is set. Run `tembr encrypt` first"
    elif not cipher.check:
        cause = "is encrypted. Set TEMBR_ENCRYPTION_KEY"
    else:
        cause = "is encrypted with another key than TEMBR_ENCRYPTION_KEY. Set the right one"
        cause += " (for `tembr encrypt` and `tembr restore`, as TEMBR_OLD_ENCRYPTION_KEY)"
    return TembrError("storage_unavailable", f"The database {cause}.")


class StoreReader:
    def __init__(self, connection: sa.Connection, cipher: Cipher) -> None:
        self.connection, self.cipher = connection, cipher
        row = connection.exec_driver_sql(_STATE).one()
        if not cipher.opens(row.key_check):
            raise _wrong_key(row.key_check, cipher)
        secret = cipher.open(row.hash_secret, HASH_SECRET_OWNER)
        self.state = DatabaseState(
            row.revision, row.stamp, row.graph_id, row.model_fingerprint, secret
        )

    def model_file(self) -> ModelFile | None:
        query = sa.select(schema.models.c.content).filter_by(graph_id=self.state.graph_id)
        content = self.connection.scalar(query)
        return content and ModelFile.parse(content, "the database's voiceprint.npz", "voiceprint")

    def count(self) -> int:
        return self.connection.execute(sa.select(sa.func.count(_speakers.serial))).scalar_one()

    def _select(self, *conditions: Any, limit: int | None = None) -> list[StoredSpeaker]:
        query = sa.select(schema.speakers).where(*conditions).order_by(_speakers.id).limit(limit)
        return [
            StoredSpeaker(
                name,
                serial,
                created,
                updated,
                count,
                voiceprint_from_bytes(self.cipher.open(sealed, name)),
            )
            for name, serial, created, updated, count, sealed in self.connection.execute(query)
        ]

    def speaker(self, speaker_id: str) -> StoredSpeaker | None:
        return next(iter(self._select(_speakers.id == speaker_id)), None)

    def with_serials(self, serials: Sequence[int]) -> list[StoredSpeaker]:
        return self._select(_speakers.serial.in_(serials))

    def page(self, after: str = "", limit: int = PAGE_SPEAKERS) -> list[StoredSpeaker]:
        return self._select(_speakers.id > after, limit=limit)

    def pages(self) -> Iterator[list[StoredSpeaker]]:
        after = ""
        while page := self.page(after):
            yield page
            after = page[-1].id

    def recordings(self, speaker: StoredSpeaker) -> list[StoredRecording]:
        query = (
            sa.select(_recordings.features, _recordings.created_at)
            .filter_by(speaker_serial=speaker.serial, graph_id=self.state.graph_id)
            .order_by(_recordings.position)
        )
        return [
            StoredRecording.from_bytes(self.cipher.open(sealed, speaker.id), created_at)
            for sealed, created_at in self.connection.execute(query)
        ]

    def changed_since(self, known: DatabaseState) -> list[int] | None:
        """The serials that changed, or None if everything must be read again."""
        query = sa.select(schema.changes).where(_changes.revision >= known.revision)
        rows = self.connection.execute(query.order_by(_changes.revision)).all()
        serials = {row.speaker_serial for row in rows[1:]}
        return (
            None if not rows or rows[0].stamp != known.stamp or None in serials else list(serials)
        )

    def erasures(self, *conditions: Any) -> list[Erasure]:
        query = sa.select(schema.erasures).where(*conditions)
        return [Erasure(*row) for row in self.connection.execute(query)]

    def was_erased(self, speaker: StoredSpeaker) -> bool:
        """This very enrolment, or the same id at any time since it began."""
        erased = schema.erasures.c
        same_id = erased.speaker_hash == self.state.speaker_hash(speaker.id)
        since = erased.erased_at >= speaker.created_at
        return bool(self.erasures((erased.speaker_serial == speaker.serial) | (same_id & since)))


class StoreWriter(StoreReader):
    def advance(self, speaker_serial: int | None, **changed: object) -> None:
        """Logs a change, by which every process learns what to read again."""
        moment = {"revision": self.state.revision + 1, "stamp": secrets.token_hex(8)}
        self.connection.execute(sa.update(schema.state), {**moment, **changed})
        self.connection.execute(
            sa.insert(schema.changes), {**moment, "speaker_serial": speaker_serial}
        )
        self.state = StoreReader(self.connection, self.cipher).state

    def set_model(self, model: VoiceprintModel) -> None:
        if self.state.graph_id != model.graph_id:
            if count := self.count():
                raise TembrError(
                    "invalid_model",
                    f"The database's {count} speakers were enrolled with another voiceprint model "
                    f"than {model.file.name}, and audio is not kept. Leave out --model to go on "
                    "with theirs, or enrol them again in a new --data-dir or database.",
                )
            self.connection.execute(sa.delete(schema.models))
            self.connection.execute(
                sa.insert(schema.models), {"graph_id": model.graph_id, "content": b""}
            )
        self.connection.execute(sa.update(schema.models), {"content": model.file.content})
        self.advance(None, graph_id=model.graph_id, model_fingerprint=model.file.fingerprint)

    def put(self, speaker: StoredSpeaker, recordings: Sequence[StoredRecording]) -> None:
        """Stores the speaker with exactly these recordings."""
        self._remove(speaker.serial)
        sealed = self.cipher.seal(voiceprint_to_bytes(speaker.voiceprint), speaker.id)
        self.connection.execute(sa.insert(schema.speakers), {**vars(speaker), "voiceprint": sealed})
        rows = [
            {
                "speaker_serial": speaker.serial,
                "position": position,
                "graph_id": self.state.graph_id,
                "created_at": recording.created_at,
                "features": self.cipher.seal(recording.to_bytes(), speaker.id),
            }
            for position, recording in enumerate(recordings)
        ]
        self.connection.execute(sa.insert(schema.recordings), rows)
        self.advance(speaker.serial)

    def erase(self, erasure: Erasure) -> None:
        if not self.erasures(schema.erasures.c.speaker_serial == erasure.speaker_serial):
            self._remove(erasure.speaker_serial)
            self.connection.execute(sa.insert(schema.erasures), vars(erasure))
            self.advance(erasure.speaker_serial)

    def _remove(self, serial: int) -> None:
        self.connection.execute(sa.delete(schema.recordings).filter_by(speaker_serial=serial))
        self.connection.execute(sa.delete(schema.speakers).filter_by(serial=serial))
