"""From a recording to its voices, with the staff set aside."""

from dataclasses import dataclass
from functools import cached_property, partial

from tembr.audio.reader import Recording
from tembr.core.errors import TembrError
from tembr.core.sound.speech import MIN_SPEECH_SECONDS, Speech
from tembr.core.types import Seconds
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voices import StaffSearch, Voice, Voices, find_voices
from tembr.service.comparison import staff_among
from tembr.service.roster import Roster


@dataclass(frozen=True)
class Heard:
    recording: Recording
    voices: Voices

    @property
    def seconds(self) -> Seconds:
        """Of the main voice."""
        return self.voices.main.seconds if self.voices.main else 0.0

    @cached_property
    def speech(self) -> Speech:
        """The main voice's, which is empty if only staff spoke."""
        whole, main = self.recording.speech, self.voices.main
        return main.speech if main else whole.only(whole.is_speech & False)


def staff_search(roster: Roster, but: str | None = None) -> StaffSearch | None:
    """`but` is for an id that is about to become another kind."""
    return partial(staff_among, roster, but) if roster.staff else None


def heard(recording: Recording, network: VoiceprintModel, roster: Roster) -> Heard:
    return Heard(recording, find_voices(recording.speech, network, staff_search(roster)))


def only_voice(voices: Voices) -> Voice:
    """The one to enrol."""
    if len(voices.callers) > 1:
        stretches = ", ".join(
            f"{each.speech.segments[0].start:g}–{each.speech.segments[-1].end:g} s"
            for each in voices.callers
        )
        raise TembrError(
            "several_voices",
            f"It holds {len(voices.callers)} voices, within {stretches}. Nothing was stored. Send "
            "`start` and `end`, or enrol agents and announcements as staff.",
        )
    if not voices.main or voices.main.seconds < MIN_SPEECH_SECONDS:
        whose = " other than staff's" if voices.staff else ""
        raise TembrError(
            "no_speech",
            f"It holds under {MIN_SPEECH_SECONDS} s of speech{whose}. "
            "Nothing was stored; leave it out or record again.",
        )
    return voices.main
