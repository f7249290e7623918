"""Enrolling speakers, and adding to their recordings."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from tembr import replies
from tembr.audio.reader import AudioReader, Upload
from tembr.core.audio_options import AudioOptions
from tembr.core.errors import TembrError
from tembr.core.sound.speech import MIN_SPEECH_SECONDS
from tembr.core.speaker_id import speaker_id as valid_id
from tembr.core.spectrum.features import Spectra
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.other_voice import may_join, other_voice
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.service import describe
from tembr.service.audit import Caller, audit
from tembr.service.mirror import Mirror
from tembr.store.records import StoredRecording, StoredSpeaker
from tembr.store.store import Store

MAX_RECORDINGS_EACH = 1000


@dataclass(frozen=True)
class _Arrival:
    index: int
    name: str
    recording: StoredRecording
    channel: int


def _require_one_voice(model: VoiceprintModel, batch: Sequence[_Arrival]) -> None:
    odd = other_voice(model, [arrival.recording.voiceprint for arrival in batch])
    if odd is not None:
        detail = "This is plainly another voice than the other files. Nothing was stored."
        raise TembrError("different_voice", detail).about_file(batch[odd].index, batch[odd].name)


@dataclass(frozen=True)
class Enrolment:
    store: Store
    mirror: Mirror
    reader: AudioReader

    def _arrivals(
        self, model: VoiceprintModel, uploads: Sequence[Upload], audio: AudioOptions
    ) -> dict[str, _Arrival]:
        """By digest, so that a recording sent twice counts once."""
        arrivals: dict[str, _Arrival] = {}
        for index, heard in enumerate(self.reader.read(uploads, audio)):
            speech, name = heard.speech, uploads[index].name
            if speech.seconds < MIN_SPEECH_SECONDS:
                detail = (
                    f"It holds under {MIN_SPEECH_SECONDS} s of speech. Nothing was stored; "
                    "leave it out or record again."
                )
                raise TembrError("no_speech", detail).about_file(index, name)
            voiceprint = model.voiceprint(speech, with_decoys=True)
            recording = StoredRecording(
                voiceprint.embedding,
                Spectra.of(speech.samples),
                speech.quality,
                speech.digest,
                heard.truncated,
                time.time(),
                voiceprint.decoys,
            )
            arrivals.setdefault(recording.digest, _Arrival(index, name, recording, speech.channel))
        return arrivals

    def enrol(
        self,
        caller: Caller,
        speaker_id: str,
        uploads: Sequence[Upload],
        mode: replies.Mode,
        audio: AudioOptions,
    ) -> tuple[replies.Speaker, bool]:
        """The speaker as now stored, and whether they are new."""
        speaker_id, model = valid_id(speaker_id), self.mirror.model()
        arrivals = self._arrivals(model, uploads, audio)
        _require_one_voice(model, list(arrivals.values()))
        with self.store.writing() as writer:
            if writer.state.graph_id != model.graph_id:
                raise TembrError("storage_unavailable", "The model has just changed. Try again.")
            speaker = known = writer.speaker(speaker_id)
            recordings = writer.recordings(known) if known and mode != "replace" else []
            digests = {recording.digest for recording in recordings}
            new = [arrival for digest, arrival in arrivals.items() if digest not in digests]
            if speaker is None or new:
                if recordings:
                    _require_addable(model, mode, new, recordings)
                recordings += [arrival.recording for arrival in new]
                speaker = _revised(speaker_id, known, recordings)
                writer.put(speaker, recordings)
        audit("enrol", caller, writer.state, speaker_id, mode=mode, recordings_added=len(new))
        reply = describe.speaker(speaker, recordings)
        for shown, recording in zip(reply.recordings, recordings, strict=True):
            if arrival := arrivals.get(recording.digest):
                shown.file_index, shown.file_name = arrival.index, arrival.name
                shown.channel = arrival.channel
        return reply, known is None


def _require_addable(
    model: VoiceprintModel,
    mode: replies.Mode,
    new: Sequence[_Arrival],
    stored: Sequence[StoredRecording],
) -> None:
    if mode == "create":
        detail = "This id is enrolled already. Use mode=add for more speech, or mode=replace."
        raise TembrError("speaker_exists", detail)
    if len(stored) + len(new) > MAX_RECORDINGS_EACH:
        detail = f"A speaker holds up to {MAX_RECORDINGS_EACH} recordings. Use mode=replace."
        raise TembrError("too_many_recordings", detail)
    known = Voiceprint.joined([recording.voiceprint for recording in stored])
    for arrival in new:
        if not may_join(model, arrival.recording.voiceprint, known):
            detail = (
                "This is another voice than the speaker's, or too short to tell. "
                "Nothing was stored."
            )
            raise TembrError("different_voice", detail).about_file(arrival.index, arrival.name)


def _revised(
    speaker_id: str, known: StoredSpeaker | None, recordings: Sequence[StoredRecording]
) -> StoredSpeaker:
    now = time.time()
    serial, created_at = (known.serial, known.created_at) if known else (secrets.randbits(63), now)
    voiceprint = Voiceprint.joined([recording.voiceprint for recording in recordings])
    return StoredSpeaker(speaker_id, serial, created_at, now, len(recordings), voiceprint)
