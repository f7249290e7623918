"""Remembers the recordings that a speaker was enrolled or verified with, and knows them again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation

from tembr.core.voiceprint.fingerprint import Fingerprint, ProbePrint
from tembr.core.voiceprint.replay import find_reuses
from tembr.core.voiceprint.voices import HasVoiceprints, Voice
from tembr.service.roster import Roster
from tembr.store.journal import FINGERPRINTS
from tembr.store.reader import StoreReader
from tembr.store.records import StoredRecording, StoredSpeaker

# An announcement is the same in every call, so no piece of it may stay with the caller's speech.
_MARGIN_FRAMES = 60
# Two recordings of one speaker on one day stay under this cosine.
_SAME_RECORDING_COSINE = 0.95


def probe_print(voice: Voice, first_frame: int = 0) -> ProbePrint:
    others = voice.recording.is_speech & ~voice.chosen
    if first_frame > voice.recording.frame_numbers[0]:
        voice = voice.only(voice.recording.frame_numbers >= first_frame)
    if not others.any():
        return ProbePrint.of(voice.speech)
    clear = voice.only(~binary_dilation(others, np.ones(2 * _MARGIN_FRAMES + 1)))
    return ProbePrint.of((clear if clear.speech.seconds else voice).speech)


def resembles_format_1(voice: HasVoiceprints, stored: StoredRecording, roster: Roster) -> bool:
    """Such a recording has no fingerprint, but a copy of it has nearly the same embedding."""
    return stored.fingerprint is None and any(
        voice.voiceprint(roster.models[graph_id]).embedding @ own.embedding > _SAME_RECORDING_COSINE
        for graph_id, own in stored.voiceprints.items()
        if graph_id in roster.models
    )


@dataclass(frozen=True)
class Remembered:
    recordings: Sequence[StoredRecording]
    verified: Sequence[Fingerprint]

    @classmethod
    def of(cls, reader: StoreReader, speaker: StoredSpeaker) -> "Remembered":
        verified = map(Fingerprint.from_bytes, FINGERPRINTS.contents(reader, speaker))
        return cls(reader.recordings(speaker), list(verified))

    def include(self, voice: Voice, probe: ProbePrint, roster: Roster) -> bool:
        enrolled = [each.fingerprint for each in self.recordings if each.fingerprint]
        return bool(find_reuses(probe, [*enrolled, *self.verified])) or any(
            resembles_format_1(voice, each, roster) for each in self.recordings
        )
