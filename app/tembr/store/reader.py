"""The questions that can be asked of the store."""

import hmac
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from tembr.core.decisions import Kind
from tembr.core.errors import TembrError
from tembr.core.model_file import ModelFile
from tembr.store import schema
from tembr.store.cipher import Cipher
from tembr.store.records import Standing, StoredRecording, StoredSpeaker, voiceprint_from_bytes

PAGE_SPEAKERS = 500
HASH_SECRET_OWNER = ""  # no speaker has an empty id
_speakers, _recordings, _changes = schema.speakers.c, schema.recordings.c, schema.changes.c
_voiceprints, _erasures = schema.voiceprints.c, schema.erasures.c

# Requests ask these, so they are built once.
_STATE = f"SELECT {', '.join(schema.state.c.keys())} FROM state"
# As a join, the planner might begin with the voiceprints and sort them all for each page.
_SPEAKERS = sa.select(
    schema.speakers,
    sa.select(_voiceprints.voiceprint)
    .filter_by(speaker_serial=_speakers.serial, graph_id=_speakers.graph_id)
    .scalar_subquery()
    .label("voiceprint"),
).order_by(_speakers.id)
_SPEAKER = _SPEAKERS.where(_speakers.id == sa.bindparam("id"))
_WITH_SERIALS = _SPEAKERS.where(_speakers.serial.in_(sa.bindparam("serials", expanding=True)))
_RECORDINGS = (
    sa.select(schema.recordings)
    .where(_recordings.speaker_serial.in_(sa.bindparam("serials", expanding=True)))
    .order_by(_recordings.speaker_serial, _recordings.position)
)


def keyed_hash(secret: bytes, text: str) -> str:
    return hmac.digest(secret, text.encode(), "sha256")[:16].hex()


@dataclass(frozen=True)
class DatabaseState:
    revision: int
    stamp: str
    models: Mapping[str, str]  # fingerprints by graph id; first the one that new speakers get
    hash_secret: bytes

    @property
    def graph_id(self) -> str | None:
        return next(iter(self.models), None)

    @property
    def model_fingerprint(self) -> str | None:
        return next(iter(self.models.values()), None)

    def speaker_hash(self, speaker_id: str) -> str:
        return keyed_hash(self.hash_secret, speaker_id)


@dataclass(frozen=True)
class Erasure:
    speaker_serial: int
    speaker_hash: str
    erased_at: float


@dataclass(frozen=True)
class SpeakerFilter:
    prefix: str = ""
    kind: Kind | None = None
    graph_ids: Sequence[str] | None = None
    idle_before: float | None = None

    def conditions(self) -> Iterator[sa.ColumnElement[bool]]:
        if self.prefix:
            # A range, since LIKE has wildcards, and on SQLite ignores letter case.
            yield _speakers.id >= self.prefix
            yield _speakers.id <= self.prefix + 128 * "\U0010ffff"
        if self.kind:
            yield _speakers.kind == self.kind
        if self.graph_ids is not None:
            yield _speakers.graph_id.in_(self.graph_ids)
        if self.idle_before is not None:
            yield _speakers.idle_since < self.idle_before


EVERYONE, CUSTOMERS = SpeakerFilter(), SpeakerFilter(kind="customer")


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
        newest = {row.graph_id: row.model_fingerprint} if row.graph_id else {}
        models = newest | json.loads(row.former_models)
        self.state = DatabaseState(row.revision, row.stamp, models, secret)

    def model_file(self, graph_id: str | None = None) -> ModelFile | None:
        """By default, the one that new speakers get."""
        query = sa.select(schema.models.c.content)
        content = self.connection.scalar(query.filter_by(graph_id=graph_id or self.state.graph_id))
        if not content:
            return None
        return ModelFile.parse(content, "the database's voiceprint.npz", "voiceprint")

    def count(self, wanted: SpeakerFilter = EVERYONE) -> int:
        query = sa.select(sa.func.count()).select_from(schema.speakers).where(*wanted.conditions())
        return self.connection.execute(query).scalar_one()

    def has_any(self, wanted: SpeakerFilter = EVERYONE) -> bool:
        query = sa.select(_speakers.serial).where(*wanted.conditions()).limit(1)
        return self.connection.scalar(query) is not None

    def _speakers(self, query: sa.Executable, **values: object) -> list[StoredSpeaker]:
        # Unpacked by position, which is several times quicker than by name.
        rows: Iterable[Any] = self.connection.execute(query, values)
        return [
            StoredSpeaker(  # type: ignore[call-arg]
                *plain,
                voiceprint_from_bytes(self.cipher.open(sealed, plain[0])),
                Standing(idle, matched, failures, lockouts, locked),
                consent and self.cipher.open(consent, plain[0]).decode(),
            )
            for *plain, consent, idle, matched, failures, lockouts, locked, _, sealed in rows
        ]

    def with_ids(self, speaker_ids: Sequence[str]) -> list[StoredSpeaker]:
        """Those who are enrolled, in the order of their ids."""
        return self._speakers(_SPEAKERS.where(_speakers.id.in_(speaker_ids)))

    def speaker(self, speaker_id: str) -> StoredSpeaker | None:
        return next(iter(self._speakers(_SPEAKER, id=speaker_id)), None)

    def with_serials(self, serials: Sequence[int]) -> list[StoredSpeaker]:
        return [
            speaker
            for start in range(0, len(serials), PAGE_SPEAKERS)
            for speaker in self._speakers(
                _WITH_SERIALS, serials=serials[start : start + PAGE_SPEAKERS]
            )
        ]

    def with_lowest_serials(
        self, count: int, skipped: int, wanted: SpeakerFilter
    ) -> list[StoredSpeaker]:
        serials = sa.select(_speakers.serial).where(*wanted.conditions())
        lowest = serials.order_by(_speakers.serial).offset(skipped).limit(count)
        return self.with_serials(self.connection.scalars(lowest).all())

    def page(
        self, after: str = "", limit: int = PAGE_SPEAKERS, wanted: SpeakerFilter = EVERYONE
    ) -> list[StoredSpeaker]:
        query = _SPEAKERS.where(_speakers.id > after, *wanted.conditions())
        return self._speakers(query.limit(limit))

    def recordings(self, speaker: StoredSpeaker) -> list[StoredRecording]:
        return self.recordings_of([speaker])[0]

    def recordings_of(self, speakers: Sequence[StoredSpeaker]) -> list[list[StoredRecording]]:
        ids = {speaker.serial: speaker.id for speaker in speakers}
        own: dict[int, list[StoredRecording]] = {serial: [] for serial in ids}
        rows = self.connection.execute(_RECORDINGS, {"serials": list(ids)})
        for serial, _, graph_id, created_at, sealed in rows:
            content = self.cipher.open(sealed, ids[serial])
            own[serial].append(StoredRecording.from_bytes(content, created_at, graph_id))
        return [own[speaker.serial] for speaker in speakers]

    def changed_since(self, known: DatabaseState) -> list[int] | None:
        """The serials that changed, or None if `known` was pruned from the log or rolled back."""
        query = sa.select(_changes.stamp, _changes.speaker_serials).order_by(_changes.revision)
        rows = self.connection.execute(query.where(_changes.revision >= known.revision)).all()
        if not rows or rows[0].stamp != known.stamp:
            return None
        return list({serial for row in rows[1:] for serial in row.speaker_serials})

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
