"""The service's own values, as the replies show them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tembr import replies
from tembr.audio.reader import Recording
from tembr.core.model_file import ModelFile
from tembr.core.sound.quality import Quality
from tembr.core.voiceprint.verdict import Candidate
from tembr.core.voiceprint.voiceprint import MIN_ENROLMENT_SECONDS
from tembr.store.records import StoredRecording, StoredSpeaker


def status(ready: bool) -> replies.Status:
    return "enrolled" if ready else "needs_more_speech"


def quality(measured: Quality) -> replies.Quality:
    return replies.Quality.model_validate(measured, from_attributes=True)


def heard(recording: Recording, model: ModelFile) -> dict[str, Any]:
    """The fields of `replies.Heard`."""
    return {
        "speech_seconds": recording.speech.seconds,
        "quality": quality(recording.speech.quality),
        "truncated": recording.truncated,
        "channel": recording.speech.channel,
        "model": model.fingerprint,
    }


def candidate(found: Candidate, votes: int | None) -> replies.Candidate:
    return replies.Candidate(
        speaker_id=found.speaker_id, score=found.score, status=status(found.ready), votes=votes
    )


def summary(stored: StoredSpeaker) -> replies.SpeakerSummary:
    seconds = stored.voiceprint.speech_seconds
    return replies.SpeakerSummary(
        speaker_id=stored.id,
        status=status(stored.voiceprint.ready),
        speech_seconds=seconds,
        needed_seconds=round(max(MIN_ENROLMENT_SECONDS - seconds, 0), 2),
        recording_count=stored.recordings,
        created_at=datetime.fromtimestamp(stored.created_at, UTC),
        updated_at=datetime.fromtimestamp(stored.updated_at, UTC),
    )


def speaker(stored: StoredSpeaker, recordings: Sequence[StoredRecording]) -> replies.Speaker:
    described = [
        replies.Recording(
            speech_seconds=each.quality.speech_seconds,
            quality=quality(each.quality),
            truncated=each.truncated,
            created_at=datetime.fromtimestamp(each.created_at, UTC),
            file_index=None,
            file_name=None,
            channel=None,
        )
        for each in recordings
    ]
    return replies.Speaker(**dict(summary(stored)), recordings=described)


def model(file: ModelFile) -> replies.Model:
    name = file.header.get("name", file.header["kind"])
    return replies.Model(
        name=name,
        kind=file.header["kind"],
        file=f"{name}.npz",
        fingerprint=file.fingerprint,
        size_bytes=len(file.content),
        shapes={key: list(array.shape) for key, array in file.arrays.items()},
        provenance=file.header.get("provenance", {}),
        measured=file.header.get("measured", {}),
    )
