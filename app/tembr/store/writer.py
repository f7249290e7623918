"""The changes to the gallery and its models. Each is logged, so that every process follows."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import fields

import sqlalchemy as sa

from tembr.core.voiceprint.model import VoiceprintModel
from tembr.store import schema, sessions
from tembr.store.notes import NoteWriter
from tembr.store.reader import Erasure, SpeakerFilter
from tembr.store.records import (
    StoredRecording,
    StoredSpeaker,
    joined_voiceprints,
    voiceprint_to_bytes,
)

# A process that is further behind than this reads everything again.
KEPT_CHANGES = 1000
_speakers, _changes = schema.speakers.c, schema.changes.c
_PLAIN_COLUMNS = [each.name for each in fields(StoredSpeaker) if each.name in _speakers]

Enrolled = tuple[StoredSpeaker, Sequence[StoredRecording]]


class StoreWriter(NoteWriter):
    def advance(self, speaker_serials: Sequence[int] = (), **changed: object) -> None:
        """Logs a change, by which every process learns what to read again."""
        revision, run = self.state.revision + 1, self.connection.execute
        moment = {"revision": revision, "stamp": secrets.token_hex(8)}
        run(sa.update(schema.state), {**moment, **changed})
        run(sa.insert(schema.changes), {**moment, "speaker_serials": list(speaker_serials)})
        run(sa.delete(schema.changes).where(_changes.revision <= revision - KEPT_CHANGES))
        self._read_state()

    def set_model(self, model: VoiceprintModel) -> None:
        """New speakers get it, and so does everyone who has a voiceprint of it already."""
        graph_id = model.graph_id
        if graph_id != self.state.graph_id:
            prints = sa.select(schema.voiceprints).filter_by(
                speaker_serial=_speakers.serial, graph_id=graph_id
            )
            moving = sa.update(schema.speakers).where(prints.exists())
            if self.connection.execute(moving.values(graph_id=graph_id)).rowcount:
                self.connection.execute(sa.delete(schema.changes))  # so everyone reads them again
        self._store_model(model)
        others = {each: own for each, own in self.state.models.items() if each != graph_id}
        self._advance_models({graph_id: model.file.fingerprint, **others})
        self._retire_unused_models()

    def add_former_model(self, model: VoiceprintModel) -> None:
        """For speakers of it whom this transaction is about to put."""
        self._store_model(model)
        self._advance_models({**self.state.models, model.graph_id: model.file.fingerprint})

    def _store_model(self, model: VoiceprintModel) -> None:
        row, run = {"content": model.file.content}, self.connection.execute
        if not run(sa.update(schema.models).filter_by(graph_id=model.graph_id), row).rowcount:
            run(sa.insert(schema.models), {"graph_id": model.graph_id, **row})

    def _advance_models(self, models: Mapping[str, str]) -> None:
        (graph_id, fingerprint), *former = models.items()
        self.advance(
            graph_id=graph_id, model_fingerprint=fingerprint, former_models=json.dumps(dict(former))
        )

    def _retire_unused_models(self) -> None:
        for graph_id in list(self.state.models)[1:]:
            if not self.has_any(SpeakerFilter(graph_ids=[graph_id])):
                emptied = sa.update(schema.models).filter_by(graph_id=graph_id).values(content=b"")
                self.connection.execute(emptied)
                self._advance_models(
                    {each: own for each, own in self.state.models.items() if each != graph_id}
                )

    def put(self, speaker: StoredSpeaker, recordings: Sequence[StoredRecording]) -> None:
        """Stores the speaker with exactly these recordings. A known one keeps their standing."""
        self.put_all([(speaker, recordings)])

    def put_all(self, enrolled: Sequence[Enrolled]) -> None:
        if not enrolled:
            return
        serials = [speaker.serial for speaker, _ in enrolled]
        self._put_speakers([speaker for speaker, _ in enrolled])
        self._remove_voices(serials)
        voiceprints, recordings = [], []
        for speaker, own in enrolled:
            key = {"speaker_serial": speaker.serial, "graph_id": speaker.graph_id}
            # Those under the other models are there for a change back.
            others = joined_voiceprints(own, self.state.models.keys() - {speaker.graph_id})
            ready = {graph_id: each for graph_id, each in others.items() if each.ready}
            voiceprints += [
                {
                    **key,
                    "graph_id": graph_id,
                    "voiceprint": self.cipher.seal(voiceprint_to_bytes(each), speaker.id),
                }
                for graph_id, each in {speaker.graph_id: speaker.voiceprint, **ready}.items()
            ]
            recordings += [
                {
                    **key,
                    "position": position,
                    "created_at": recording.created_at,
                    "features": self.cipher.seal(recording.to_bytes(), speaker.id),
                }
                for position, recording in enumerate(own)
            ]
        self.connection.execute(sa.insert(schema.voiceprints), voiceprints)
        self.connection.execute(sa.insert(schema.recordings), recordings)
        self.advance(serials)
        self._retire_unused_models()

    def _put_speakers(self, speakers: Sequence[StoredSpeaker]) -> None:
        serials = _speakers.serial.in_([each.serial for each in speakers])
        known = set(self.connection.scalars(sa.select(_speakers.serial).where(serials)))
        new = []
        for speaker in speakers:
            consent = speaker.consent_reference
            row = {name: getattr(speaker, name) for name in _PLAIN_COLUMNS} | {
                "consent_reference": consent and self.cipher.seal(consent.encode(), speaker.id),
                "written_in": self.state.revision,
            }
            if speaker.serial in known:
                self.connection.execute(sa.update(schema.speakers).filter_by(id=speaker.id), row)
            else:
                new.append(row | vars(speaker.standing))
        if new:
            self.connection.execute(sa.insert(schema.speakers), new)

    def erasure_of(self, speaker: StoredSpeaker, now: float) -> Erasure:
        return Erasure(speaker.serial, self.state.speaker_hash(speaker.id), now)

    def erase(self, *erasures: Erasure) -> None:
        """Those that are known already are skipped. See `Store.require_no_remains`."""
        new = {erasure.speaker_serial: erasure for erasure in erasures}
        for known in self.erasures(schema.erasures.c.speaker_serial.in_(new)):
            del new[known.speaker_serial]
        if new:
            # Before the other rows, as a request does, or the two could wait for each other.
            gone = _speakers.serial.in_(new)
            self.connection.execute(sa.select(_speakers.serial).where(gone).with_for_update())
            self._remove_voices(list(new))
            self.connection.execute(sa.delete(schema.speakers).where(gone))
            sessions.erase(self, [each.speaker_hash for each in new.values()])
            self.connection.execute(sa.insert(schema.erasures), list(map(vars, new.values())))
            self.advance(list(new))
            self._retire_unused_models()

    def _remove_voices(self, serials: Sequence[int]) -> None:
        # Logins were compared with the voiceprint that is going.
        for table in (schema.recordings, schema.voiceprints, schema.logins):
            self.connection.execute(sa.delete(table).where(table.c.speaker_serial.in_(serials)))
