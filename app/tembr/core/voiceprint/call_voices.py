"""The voices of a live call, at a cost that follows the new speech and not the call so far.

The last few seconds are split into voices as a recording is. What leaves that window is settled:
only its times and voiceprints stay, and each voice goes on from them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tembr.core.sound.speech import MAX_SPEECH_SECONDS, MIN_SPEECH_SECONDS, Speech, joined_speech
from tembr.core.types import FRAMES_PER_SECOND, Mask
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voices import (
    EarlierSpeech,
    Proof,
    StaffSearch,
    Voice,
    Voices,
    voices_in,
    whole_voice,
)

_FULL_SECONDS, _KEPT_SECONDS = 8, 4
# Stricter than in a recording, since an honest call must pass it every second.
_IN_A_CALL = Proof(2.0, -4.0, 0.0)
# While each new second is so like the caller, the window need not be searched for another voice.
_GOES_ON_SCORE = 1.0
_UNSPLIT = _IN_A_CALL._replace(least_seconds=math.inf)
_MOST_STAFF = 8


class CallVoices:
    def __init__(
        self, network: VoiceprintModel, models: Sequence[VoiceprintModel], *, with_decoys: bool
    ) -> None:
        """`models` may judge the call. `with_decoys` is for a speaker of format 1."""
        self._network, self._models, self._with_decoys = network, models, with_decoys
        self._window: Voice | None = None
        self._settled: list[tuple[str | None, EarlierSpeech]] = []
        self.voices = Voices()
        self.is_steady = False  # the last speech settled nothing, and was plainly the caller's

    @property
    def is_full(self) -> bool:
        """The next speech will settle some of the window."""
        return self._window is not None and self._window.seconds >= _FULL_SECONDS

    def add(self, speech: Speech, staff_search: StaffSearch | None) -> None:
        """Once two callers have lasted until they would be settled, nothing changes any more."""
        before, settles = self.voices.main if self._is_beyond_doubt() else None, self.is_full
        self.is_steady = False
        if self._window and settles:
            if len(self.voices.callers) > 1:
                return
            self._window = self._settle(self._window)
        if self._window:
            joined = joined_speech([self._window.recording, speech])
            frames = self._window.frames.followed_by(speech.log_mel)
            window = Voice(joined, self._network, frames, np.ones(len(joined.is_speech), bool))
        else:
            window = whole_voice(speech, self._network)
        self._window, nothing = window, ~window.chosen
        known = [
            replace(window, chosen=nothing, staff_id=staff_id, earlier=earlier)
            for staff_id, earlier in self._settled
        ]
        is_new = np.arange(len(nothing)) >= len(nothing) - len(speech.is_speech)
        goes_on = before and window.only(is_new).score_with(before) >= _GOES_ON_SCORE
        voices = voices_in(window, staff_search, _UNSPLIT if goes_on else _IN_A_CALL, known)
        self.voices = replace(voices, proof=_IN_A_CALL)
        self.is_steady = bool(goes_on) and not settles and self._is_beyond_doubt()

    def _is_beyond_doubt(self) -> bool:
        """One caller fills the window, and nothing hints at another."""
        callers = self.voices.callers
        return len(callers) == 1 and not callers[0].parts and bool(callers[0].chosen.all())

    def _settle(self, window: Voice) -> Voice:
        """Returns what stays of the window."""
        spoken = np.flatnonzero(window.recording.is_speech)
        first_kept = int(spoken[-_KEPT_SECONDS * FRAMES_PER_SECOND])
        leaves = np.arange(len(window.chosen)) < first_kept
        voices = (*self.voices.callers, *self.voices.staff[-_MOST_STAFF:])
        earlier = ((each.staff_id, self._earlier(each, leaves)) for each in voices)
        self._settled = [(staff_id, own) for staff_id, own in earlier if own]
        frames = window.frames.without_first(first_kept)
        return Voice(
            window.recording.only(~leaves), self._network, frames, window.chosen[first_kept:]
        )

    def _earlier(self, voice: Voice, leaves: Mask) -> EarlierSpeech | None:
        leaving, before = voice.only(leaves), voice.earlier
        if leaving.seconds < MIN_SPEECH_SECONDS or (
            before and before.seconds >= MAX_SPEECH_SECONDS
        ):
            return before
        voiceprints = {}
        for model in () if voice.staff_id else (self._network, *self._models):
            # Decoys show the conditions, for which the first stretch is enough.
            own = leaving.voiceprint(model, with_decoys=self._with_decoys and not before)
            earlier = before.voiceprints[model.graph_id] if before else [own]
            voiceprints[model.graph_id] = (
                [*earlier, replace(own, decoys=earlier[0].decoys)] if before else earlier
            )
        both = replace(leaving, earlier=before)
        return EarlierSpeech(both.seconds, both.segments, leaving.quality, voiceprints)
