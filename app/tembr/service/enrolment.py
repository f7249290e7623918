"""Enrolling speakers, and adding to their recordings."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tembr import replies
from tembr.audio.reader import AudioReader, Recording, Upload
from tembr.core.audio_options import AudioOptions
from tembr.core.decisions import Kind
from tembr.core.errors import TembrError
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.other_voice import stretches_of
from tembr.core.voiceprint.voices import Voices, find_voices, whole_voice
from tembr.service import describe, hearing
from tembr.service.arrivals import KeptVoiceprints, stored_recording
from tembr.service.attempts import Attempts
from tembr.service.audit import Audit, AuditLine, Caller
from tembr.service.comparison import Comparer
from tembr.service.customers import CustomerMirror
from tembr.service.enrolment_guards import Arrival, joined_voice, require_admissible
from tembr.service.replays import resembles_format_1
from tembr.service.roster import Roster, RosterMirror
from tembr.store import opt_outs
from tembr.store.reader import StoreReader
from tembr.store.records import StoredRecording, StoredSpeaker
from tembr.store.store import Store

MAX_RECORDINGS_EACH = 1000
_MOST_DUPLICATES = 5

# Each file's name and what is heard in it. It is called again if another request came between.
Hear = Callable[[], Iterable[tuple[str, Recording]]]


@dataclass(frozen=True)
class Application:
    speaker_id: str
    mode: replies.Mode = "create"
    kind: Kind | None = None  # a known speaker's own, or else a customer
    force: bool = False
    consent_reference: str | None = None

    @property
    def needs_admin(self) -> bool:
        return self.mode == "replace" or self.force or self.kind not in (None, "customer")

    def known_in(self, reader: StoreReader, caller: Caller) -> StoredSpeaker | None:
        """The speaker who has this id, if the application may go on."""
        if opt_outs.barred_among(reader, [self.speaker_id]):
            detail = "This id has opted out. An admin can lift that with DELETE /opt-outs/{id}."
            raise TembrError("opted_out", detail)
        known = reader.speaker(self.speaker_id)
        kind = self.kind or (known.kind if known and caller.is_admin else "customer")
        if known and known.kind != kind and self.mode != "replace":
            detail = "This id belongs to another kind of speaker. An admin can use mode=replace."
            raise TembrError("speaker_exists", detail)
        return known

    def require_may_change(self) -> None:
        if self.mode == "create":
            detail = "This id is enrolled already. Use mode=add for more speech, or mode=replace."
            raise TembrError("speaker_exists", detail)

    def kind_of(self, known: StoredSpeaker | None) -> Kind:
        return self.kind or (known.kind if known else "customer")


def _sorted_in(
    arrivals: Sequence[Arrival], stored: Sequence[StoredRecording], roster: Roster
) -> tuple[list[StoredRecording], list[Arrival]]:
    """The stored recordings, and the arrivals that are new.

    One that is sent again counts once, and brings the voiceprints that it had lacked.
    """
    kept, new = list(stored), list[Arrival]()
    places = {each.digest: place for place, each in enumerate(stored)}
    for arrival in {each.recording.digest: each for each in reversed(arrivals)}.values():
        again, voice = arrival.recording, KeptVoiceprints(arrival.recording.voiceprints)
        alike = (
            place for place, each in enumerate(kept) if resembles_format_1(voice, each, roster)
        )
        if (place := places.get(again.digest, next(alike, None))) is None:
            new.append(arrival)
        elif not kept[place].fingerprint or roster.model.graph_id not in kept[place].voiceprints:
            kept[place] = replace(again, created_at=kept[place].created_at, batch=kept[place].batch)
    return kept, sorted(new, key=lambda each: each.index)


def _require_room(application: Application, stored: int, new: int) -> None:
    if stored:
        application.require_may_change()
    if stored + new > MAX_RECORDINGS_EACH:
        detail = f"A speaker holds up to {MAX_RECORDINGS_EACH} recordings. Use mode=replace."
        raise TembrError("too_many_recordings", detail)


def _revised(
    application: Application,
    known: StoredSpeaker | None,
    recordings: Sequence[StoredRecording],
    roster: Roster,
) -> StoredSpeaker:
    now = time.time()
    speaker = known or StoredSpeaker.new(
        application.speaker_id, recordings, roster.model.graph_id, now
    )
    return replace(
        speaker.holding(recordings, list(roster.models)),
        updated_at=now,
        kind=application.kind_of(known),
        consent_reference=application.consent_reference or speaker.consent_reference,
    )


@dataclass(frozen=True)
class Enrolment:
    store: Store
    rosters: RosterMirror
    customers: CustomerMirror
    reader: AudioReader
    network: VoiceprintModel
    false_accept_rate: float
    attempts: Attempts
    audit: Audit

    def enrol(
        self,
        caller: Caller,
        application: Application,
        uploads: Sequence[Upload],
        audio: AudioOptions,
    ) -> tuple[replies.Enrolment, bool]:
        """The speaker as now stored, and whether they are new."""
        application = replace(application, speaker_id=valid_id(application.speaker_id))
        names = [upload.name for upload in uploads]
        with self.audit.refusals("enrol", caller, application.speaker_id):
            return self.enrolled(
                caller,
                application,
                lambda: zip(names, self.reader.read(uploads, audio), strict=True),
            )

    def enrolled(
        self, caller: Caller, application: Application, hear: Hear
    ) -> tuple[replies.Enrolment, bool]:
        while not (outcome := self._attempt(caller, application, hear)):
            pass
        with suppress(TembrError):
            self.rosters.current()  # `/gender` never asks for new staff itself
        return outcome

    def _voices(
        self, application: Application, kind: Kind, recording: Recording, roster: Roster
    ) -> Voices:
        if application.force and recording.speech.seconds:
            return Voices([whole_voice(recording.speech, self.network)])
        staff = None if kind == "staff" else hearing.staff_search(roster, application.speaker_id)
        return find_voices(recording.speech, self.network, staff)

    def _arrivals(
        self, application: Application, known: StoredSpeaker | None, hear: Hear, roster: Roster
    ) -> Iterable[Arrival]:
        for index, (name, recording) in enumerate(hear()):
            voices = self._voices(application, application.kind_of(known), recording, roster)
            try:
                voice = hearing.only_voice(voices)
            except TembrError as refusal:
                raise refusal.about_file(index, name) from None
            judge = known and application.mode == "add" and roster.model_of(known.graph_id)
            yield Arrival(
                index,
                name,
                recording.speech.channel,
                describe.voices(voices),
                stored_recording(recording, voice, roster.models.values()),
                [each.voiceprint(judge) for each in stretches_of(voice)] if judge else (),
            )

    def _attempt(
        self, caller: Caller, application: Application, hear: Hear
    ) -> tuple[replies.Enrolment, bool] | None:
        """None if the speaker or the model changed meanwhile."""
        with self.store.reading() as reader:
            known = application.known_in(reader, caller)
            stored = reader.recordings(known) if known and application.mode != "replace" else []
        roster = self.rosters.current(reader.state)
        comparer = Comparer(roster, self.false_accept_rate)
        arrivals = list(self._arrivals(application, known, hear, roster))
        recordings, new = _sorted_in(arrivals, stored, roster)
        if new:
            _require_room(application, len(stored), len(new))
        if new and not application.force:
            is_customer = application.kind_of(known) == "customer"
            require_admissible(comparer, known, recordings, new, is_customer=is_customer)
        batch = max((each.batch + 1 for each in stored), default=0)
        recordings += [replace(each.recording, batch=batch) for each in new]
        speaker = _revised(application, known, recordings, roster)
        if known and recordings == stored and speaker.consent_reference == known.consent_reference:
            speaker = known
        duplicates = self._duplicates(comparer, speaker, arrivals)

        with self.store.writing() as writer:
            writer.held(speaker.id)
            held = application.known_in(writer, caller)
            versions = [each and each.version for each in (held, known)]
            if versions[0] != versions[1] or writer.state.models != roster.state.models:
                return None
            if speaker is not known:
                writer.put(speaker, recordings)
            if held:
                writer.set_standing(held, replace(held.standing, idle_since=time.time()))
            line = AuditLine.of(
                "enrol",
                caller,
                writer.state,
                speaker.id,
                mode=application.mode,
                kind=speaker.kind,
                force=application.force,
                recordings_added=len(new),
                speech_seconds=round(sum(each.recording.quality.speech_seconds for each in new), 2),
                duplicate=bool(duplicates),
                duplicate_of=[writer.state.speaker_hash(name) for name in duplicates],
            )
            self.audit.keep(writer, speaker, line)
        line.log()
        described = describe.speaker(speaker, recordings, writer.state, self.attempts)
        reply = replies.Enrolment(
            **dict(described),
            duplicate=bool(duplicates),
            duplicate_of=duplicates if caller.is_admin else None,
        )
        _point_to_files(reply, recordings, arrivals)
        return reply, known is None

    def _duplicates(
        self, comparer: Comparer, speaker: StoredSpeaker, arrivals: Sequence[Arrival]
    ) -> list[str]:
        """The other customers whom the new recordings match."""
        gallery = self.customers.current(comparer.roster.state)
        hits = comparer.hits(joined_voice(comparer, arrivals), gallery, _MOST_DUPLICATES)
        return [each.speaker_id for each in hits if each.speaker_id != speaker.id][
            :_MOST_DUPLICATES
        ]


def _point_to_files(
    reply: replies.Enrolment, recordings: Sequence[StoredRecording], arrivals: Sequence[Arrival]
) -> None:
    by_digest = {each.recording.digest: each for each in reversed(arrivals)}
    for shown, recording in zip(reply.recordings, recordings, strict=True):
        if arrival := by_digest.get(recording.digest):
            shown.file_index, shown.file_name = arrival.index, arrival.name
            shown.channel, shown.voices = arrival.channel, arrival.voices
