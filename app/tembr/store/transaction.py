"""The questions that can be asked of the store, and the changes that can be made to it."""

import hmac
import secrets
from collections.abc import Sequence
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
# A process that is further behind than this reads everything again.
KEPT_CHANGES = 1000
HASH_SECRET_OWNER = ""  # no speaker has an empty id
# Every request asks this, so it is spared SQLAlchemy's compiler.
_STATE = f"SELECT {', '.join(schema.state.c.keys())} FROM state"
_speakers, _recordings, _changes = schema.speakers.c, schema.recordings.c, schema.changes.c
_voiceprints, _erasures = schema.voiceprints.c, schema.erasures.c

Enrolled = tuple[StoredSpeaker, Sequence[StoredRecording]]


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
    def __init__(self, connection: sa.Connection, ciphers: Sequence[Cipher]) -> None:
        self.connection, self._ciphers = connection, ciphers
        self._read_state()

    def _read_state(self) -> None:
        row = self.connection.exec_driver_sql(_STATE).one()
        cipher = next((each for each in self._ciphers if each.opens(row.key_check)), None)
        if cipher is None:
            raise _wrong_key(row.key_check, self._ciphers[0])
        self.cipher: Cipher = cipher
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
        # As a join, the planner might begin with the voiceprints and sort them all for each page.
        voiceprint = sa.select(_voiceprints.voiceprint).filter_by(
            speaker_serial=_speakers.serial, graph_id=self.state.graph_id
        )
        query = sa.select(schema.speakers, voiceprint.scalar_subquery()).where(*conditions)
        rows = self.connection.execute(query.order_by(_speakers.id).limit(limit))
        return [
            StoredSpeaker(
                name,
                serial,
                created,
                updated,
                count,
                voiceprint_from_bytes(self.cipher.open(sealed, name)),
            )
            for name, serial, created, updated, count, sealed in rows
        ]

    def with_ids(self, speaker_ids: Sequence[str]) -> list[StoredSpeaker]:
        """Those who are enrolled, in the order of their ids."""
        return self._select(_speakers.id.in_(speaker_ids))

    def speaker(self, speaker_id: str) -> StoredSpeaker | None:
        return next(iter(self._select(_speakers.id == speaker_id)), None)

    def with_serials(self, serials: Sequence[int]) -> list[StoredSpeaker]:
        return [
            speaker
            for start in range(0, len(serials), PAGE_SPEAKERS)
            for speaker in self._select(
                _speakers.serial.in_(serials[start : start + PAGE_SPEAKERS])
            )
        ]

    def with_lowest_serials(self, count: int) -> list[StoredSpeaker]:
        lowest = sa.select(_speakers.serial).order_by(_speakers.serial).limit(count)
        return self.with_serials(self.connection.scalars(lowest).all())

    def page(self, after: str = "", limit: int = PAGE_SPEAKERS) -> list[StoredSpeaker]:
        return self._select(_speakers.id > after, limit=limit)

    def recordings(self, speaker: StoredSpeaker) -> list[StoredRecording]:
        return self.recordings_of([speaker])[0]

    def recordings_of(self, speakers: Sequence[StoredSpeaker]) -> list[list[StoredRecording]]:
        ids = {speaker.serial: speaker.id for speaker in speakers}
        query = (
            sa.select(_recordings.speaker_serial, _recordings.features, _recordings.created_at)
            .where(_recordings.speaker_serial.in_(ids), _recordings.graph_id == self.state.graph_id)
            .order_by(_recordings.speaker_serial, _recordings.position)
        )
        own: dict[int, list[StoredRecording]] = {serial: [] for serial in ids}
        for serial, sealed, created_at in self.connection.execute(query):
            content = self.cipher.open(sealed, ids[serial])
            own[serial].append(StoredRecording.from_bytes(content, created_at))
        return [own[speaker.serial] for speaker in speakers]

    def changed_since(self, known: DatabaseState) -> list[int] | None:
        """The serials that changed, or None if `known` was pruned from the log or rolled back."""
        stamp = self.connection.scalar(sa.select(_changes.stamp).filter_by(revision=known.revision))
        if stamp != known.stamp:
            return None
        later = sa.select(_changes.speaker_serials).where(_changes.revision > known.revision)
        return list({serial for serials in self.connection.scalars(later) for serial in serials})

    def erasures(self, *conditions: Any) -> list[Erasure]:
        query = sa.select(schema.erasures).where(*conditions)
        return [Erasure(*row) for row in self.connection.execute(query)]

    def id_was_erased(self, speaker_id: str) -> bool:
        return bool(self.erasures(_erasures.speaker_hash == self.state.speaker_hash(speaker_id)))

    def erased_among(self, speakers: Sequence[StoredSpeaker]) -> set[int]:
        """The serials of those whose enrolment was erased, or whose id was since it began."""
        by_hash = {self.state.speaker_hash(speaker.id): speaker for speaker in speakers}
        serials = [speaker.serial for speaker in speakers]
        return {
            each.speaker_serial for each in self.erasures(_erasures.speaker_serial.in_(serials))
        } | {
            by_hash[each.speaker_hash].serial
            for each in self.erasures(_erasures.speaker_hash.in_(by_hash))
            if each.erased_at >= by_hash[each.speaker_hash].created_at
        }


class StoreWriter(StoreReader):
    def advance(self, speaker_serials: Sequence[int] = (), **changed: object) -> None:
        """Logs a change, by which every process learns what to read again."""
        revision, run = self.state.revision + 1, self.connection.execute
        moment = {"revision": revision, "stamp": secrets.token_hex(8)}
        run(sa.update(schema.state), {**moment, **changed})
        run(sa.insert(schema.changes), {**moment, "speaker_serials": list(speaker_serials)})
        run(sa.delete(schema.changes).where(_changes.revision <= revision - KEPT_CHANGES))
        self._read_state()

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
        self.advance(graph_id=model.graph_id, model_fingerprint=model.file.fingerprint)

    def put(self, speaker: StoredSpeaker, recordings: Sequence[StoredRecording]) -> None:
        """Stores the speaker with exactly these recordings."""
        self.put_all([(speaker, recordings)])

    def put_all(self, enrolled: Sequence[Enrolled]) -> None:
        if not enrolled:
            return
        serials = [speaker.serial for speaker, _ in enrolled]
        self._remove(serials)
        speakers, voiceprints, recordings = [], [], []
        for speaker, own in enrolled:
            speakers.append({column.name: getattr(speaker, column.name) for column in _speakers})
            key = {"speaker_serial": speaker.serial, "graph_id": self.state.graph_id}
            sealed = self.cipher.seal(voiceprint_to_bytes(speaker.voiceprint), speaker.id)
            voiceprints.append({**key, "voiceprint": sealed})
            recordings += [
                {
                    **key,
                    "position": position,
                    "created_at": recording.created_at,
                    "features": self.cipher.seal(recording.to_bytes(), speaker.id),
                }
                for position, recording in enumerate(own)
            ]
        self.connection.execute(sa.insert(schema.speakers), speakers)
        self.connection.execute(sa.insert(schema.voiceprints), voiceprints)
        self.connection.execute(sa.insert(schema.recordings), recordings)
        self.advance(serials)

    def erase(self, *erasures: Erasure) -> None:
        """Those that are known already are skipped. See `Store.require_no_remains`."""
        new = {erasure.speaker_serial: erasure for erasure in erasures}
        for known in self.erasures(_erasures.speaker_serial.in_(new)):
            del new[known.speaker_serial]
        if new:
            self._remove(list(new))
            self.connection.execute(sa.insert(schema.erasures), list(map(vars, new.values())))
            self.advance(list(new))

    def _remove(self, serials: Sequence[int]) -> None:
        for column in (_recordings.speaker_serial, _voiceprints.speaker_serial, _speakers.serial):
            self.connection.execute(sa.delete(column.table).where(column.in_(serials)))
