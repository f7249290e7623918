"""The voices in a recording.

The built-in network finds them, whichever model makes the voiceprints: one pass of it gives the
embedding of any part. Speech is first cut into parts that may be different voices. Those that are
staff are set aside, and the rest are joined again unless they plainly differ.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Protocol

import numpy as np

from tembr.core.sound.speech import MIN_SPEECH_SECONDS, Speech
from tembr.core.types import Mask
from tembr.core.voiceprint import diarisation
from tembr.core.voiceprint.embedding import EmbeddedFrames
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint

_LEAST_VOICE_SECONDS = 1.2
_MOST_PARTS = 4
# Scores between two parts of one recording, which are high for one voice.
_DOUBTFUL_SCORE, _APART_SCORE = 3.0, -4.0
# Against a claimed speaker whom the whole would match.
_NOT_CLAIMED_SCORE = -3.0


class HasVoiceprints(Protocol):
    def voiceprint(self, model: VoiceprintModel, *, with_decoys: bool = False) -> Voiceprint: ...


@dataclass(frozen=True, eq=False)
class Voice:
    """Some frames of a recording's speech."""

    recording: Speech
    network: VoiceprintModel
    frames: EmbeddedFrames  # the network's, of the whole recording
    chosen: Mask  # (frames,)
    parts: Sequence["Voice"] = ()  # if it may yet be several
    _prints: dict[str, Voiceprint] = field(default_factory=dict, init=False)

    @cached_property
    def speech(self) -> Speech:
        return self.recording if self.chosen.all() else self.recording.only(self.chosen)

    def only(self, chosen: Mask) -> "Voice":
        return replace(self, chosen=self.chosen & chosen, parts=())

    @staticmethod
    def joined(voices: Sequence["Voice"]) -> "Voice":
        if len(voices) == 1:
            return voices[0]
        chosen = np.any([each.chosen for each in voices], axis=0)
        parts = [part for each in voices for part in each.parts or [each]]
        return replace(voices[0], chosen=chosen, parts=parts)

    def voiceprint(self, model: VoiceprintModel, *, with_decoys: bool = False) -> Voiceprint:
        own = self._prints.get(model.graph_id)
        if own is None and model.graph_id == self.network.graph_id:
            own = Voiceprint.of(self.frames.embedding(self.chosen), self.speech.quality)
        if own is None or (with_decoys and own.decoys is None):
            own = model.voiceprint(self.speech, with_decoys=with_decoys)
        self._prints[model.graph_id] = own
        return own

    def score_with(self, other: "Voice") -> float:
        return self.network.score(self.voiceprint(self.network), other.voiceprint(self.network))


@dataclass(frozen=True)
class Voices:
    callers: Sequence[Voice] = ()  # all who are not staff; first the one with the most speech
    staff: Sequence[Voice] = ()

    @classmethod
    def of(cls, callers: Sequence[Voice], staff: Sequence[Voice]) -> "Voices":
        return cls(sorted(callers, key=lambda each: -each.speech.seconds), staff)

    @property
    def main(self) -> Voice | None:
        return self.callers[0] if self.callers else None

    def beside_claim(self, score: Callable[[Voice], float]) -> "Voices":
        """A claimed speaker tells doubtful parts apart: one who passes is theirs throughout."""
        if len(self.callers) != 1 or not (parts := self.callers[0].parts):
            return self
        others = [part for part in parts if score(part) < _NOT_CLAIMED_SCORE]
        own = [part for part in parts if part not in others]
        return Voices.of([Voice.joined(own), *others], self.staff) if own and others else self


# For each of a recording's parts, the id of the staff member whom it is.
StaffSearch = Callable[[Sequence[Voice]], Sequence[str | None]]


def _parts(whole: Voice) -> list[Voice]:
    speech = whole.recording
    starts = diarisation.piece_starts(speech)
    seconds = diarisation.piece_seconds(speech, starts)
    if seconds.sum() < 2 * _LEAST_VOICE_SECONDS:
        return [whole]
    embeddings = whole.frames.embeddings(diarisation.piece_slices(starts, len(whole.chosen)))
    piece_of_frame = np.repeat(np.arange(len(starts)), np.diff([*starts, len(whole.chosen)]))
    parts: list[Voice] = []
    waiting = [whole]
    while waiting and len(parts) + len(waiting) < _MOST_PARTS:
        voice = waiting.pop(0)
        own = np.flatnonzero(voice.chosen[starts])
        side = diarisation.likeliest_split(embeddings[own], seconds[own], _LEAST_VOICE_SECONDS)
        if side is not None:
            chosen = np.isin(piece_of_frame, own[side])
            halves = voice.only(chosen), voice.only(~chosen)
            if halves[0].score_with(halves[1]) < _DOUBTFUL_SCORE:
                waiting += halves
                continue
        parts.append(voice)
    return parts + waiting


def _rejoined(parts: Sequence[Voice]) -> list[Voice]:
    voices = list(parts)
    while len(voices) > 1:
        scores = {pair: pair[0].score_with(pair[1]) for pair in combinations(voices, 2)}
        closest = max(scores, key=scores.__getitem__)
        if scores[closest] < _APART_SCORE:
            break
        voices = [each for each in voices if each not in closest] + [Voice.joined(closest)]
    return voices


def whole_voice(speech: Speech, network: VoiceprintModel) -> Voice:
    return Voice(speech, network, network.frames(speech), np.ones(len(speech.is_speech), bool))


def voices_in(whole: Voice, staff_search: StaffSearch | None = None) -> Voices:
    parts = _parts(whole)
    if not staff_search or whole.speech.seconds < MIN_SPEECH_SECONDS:
        return Voices.of(_rejoined(parts), ())
    by_name: dict[str | None, list[Voice]] = {None: []}
    for part, name in zip(parts, staff_search(parts), strict=True):
        by_name.setdefault(name, []).append(part)
    return Voices.of(_rejoined(by_name.pop(None)), list(map(Voice.joined, by_name.values())))


def find_voices(
    speech: Speech, network: VoiceprintModel, staff_search: StaffSearch | None = None
) -> Voices:
    return voices_in(whole_voice(speech, network), staff_search) if speech.seconds else Voices()
