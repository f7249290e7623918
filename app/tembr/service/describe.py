"""The service's own values, as the replies show them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tembr import replies
from tembr.core.model_file import ModelFile
from tembr.core.sound.quality import Quality
from tembr.core.voiceprint.verdict import Candidate
from tembr.core.voiceprint.voiceprint import MIN_ENROLMENT_SECONDS
from tembr.core.voiceprint.voices import Voices
from tembr.service.attempts import Attempts
from tembr.service.hearing import Heard
from tembr.store.reader import DatabaseState
from tembr.store.records import StoredRecording, StoredSpeaker


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def status(ready: bool) -> replies.Status:
    return "enrolled" if ready else "needs_more_speech"


def quality(measured: Quality) -> replies.Quality:
    return replies.Quality.model_validate(measured, from_attributes=True)


def voices(found: Voices) -> list[replies.Voice]:
    return [
        replies.Voice(
            segments=list(each.segments),
            speech_seconds=each.seconds,
            is_staff=each.staff_id is not None,
        )
        for each in (*found.callers, *found.staff)
    ]


def heard(probe: Heard, model: ModelFile) -> dict[str, Any]:
    """The fields of `replies.Heard`."""
    main = probe.voices.main
    return {
        "speech_seconds": probe.seconds,
        "quality": quality(main.quality if main else probe.speech.quality),
        "truncated": probe.recording.truncated,
        "channel": probe.recording.speech.channel,
        "voices": voices(probe.voices),
        "model": model.fingerprint,
    }


def candidate(found: Candidate, votes: int | None) -> replies.Candidate:
    return replies.Candidate(
        speaker_id=found.speaker_id, score=found.score, status=status(found.ready), votes=votes
    )


def summary(
    stored: StoredSpeaker, state: DatabaseState, attempts: Attempts
) -> replies.SpeakerSummary:
    seconds, standing = stored.voiceprint.speech_seconds, stored.standing
    locked_until = attempts.locked_until(standing)
    return replies.SpeakerSummary(
        speaker_id=stored.id,
        kind=stored.kind,
        status=status(stored.voiceprint.ready),
        speech_seconds=seconds,
        needed_seconds=round(max(MIN_ENROLMENT_SECONDS - seconds, 0), 2),
        recording_count=stored.recordings,
        created_at=moment(stored.created_at),
        updated_at=moment(stored.updated_at),
        last_matched_at=moment(standing.matched_at) if standing.matched_at else None,
        failed_attempts=standing.failures,
        locked_until=moment(locked_until) if locked_until else None,
        consent_reference=stored.consent_reference,
        model=state.models[stored.graph_id],
    )


def speaker(
    stored: StoredSpeaker,
    recordings: Sequence[StoredRecording],
    state: DatabaseState,
    attempts: Attempts,
) -> replies.Speaker:
    described = [
        replies.Recording(
            recording_id=stored.recording_id(each),
            speech_seconds=each.quality.speech_seconds,
            quality=quality(each.quality),
            truncated=each.truncated,
            created_at=moment(each.created_at),
            from_login=each.from_login,
        )
        for each in recordings
    ]
    return replies.Speaker(**dict(summary(stored, state, attempts)), recordings=described)


def _title(file: ModelFile) -> str:
    provenance = file.header.get("provenance", {})
    trained = f"Tembr's own, format {file.header['format_version']}"
    return str(file.header.get("title") or provenance.get("graph") or trained)


def in_a_line(file: ModelFile) -> str:
    """A voiceprint model's name, and how accurate it is."""
    measured = file.header.get("measured", {})
    clean = measured.get("conditions", {}).get("clean")
    accuracy = f"; equal error rate {clean['eer']:.1%} on {measured['on']}" if clean else ""
    return f"{file.fingerprint[:12]} ({_title(file)}{accuracy})"


def model(file: ModelFile) -> replies.Model:
    name = file.header.get("name", file.header["kind"])
    return replies.Model(
        name=name,
        title=_title(file),
        kind=file.header["kind"],
        file=f"{name}.npz",
        fingerprint=file.fingerprint,
        size_bytes=len(file.content),
        shapes={key: list(array.shape) for key, array in file.arrays.items()},
        provenance=file.header.get("provenance", {}),
        measured=file.header.get("measured", {}),
    )
