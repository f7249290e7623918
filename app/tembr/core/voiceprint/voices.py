"""The voices in a recording.

The built-in network finds them, whichever model makes the voiceprints: one pass of it gives the
embedding of any part. Speech is first cut into parts that may be different voices. Those that are
staff are set aside, and the rest are joined again unless they plainly differ.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from tembr.core.sound.quality import Quality
from tembr.core.sound.speech import MIN_SPEECH_SECONDS, Segment, Speech
from tembr.core.types import FRAMES_PER_SECOND, Floats, Mask, Seconds
from tembr.core.voiceprint import diarisation
from tembr.core.voiceprint.embedding import EmbeddedFrames
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint

_MOST_PARTS = 4
# Two parts of one recording that score less may be two voices.
_DOUBTFUL_SCORE = 2.0


class Proof(NamedTuple):
    """What it takes to show a second voice."""

    least_seconds: Seconds
    apart_score: float  # between the two
    not_claimed_score: float  # of a doubtful part, against a speaker whom the whole would match


IN_A_RECORDING = Proof(1.2, -1.0, 0.0)


class HasVoiceprints(Protocol):
    def voiceprint(self, model: VoiceprintModel, *, with_decoys: bool = False) -> Voiceprint: ...


@dataclass(frozen=True)
class EarlierSpeech:
    """What is left of a voice's speech in a live call, once its frames have gone."""

    seconds: Seconds
    segments: Sequence[Segment]
    quality: Quality
    voiceprints: Mapping[str, Sequence[Voiceprint]]  # by graph id, one for each stretch


@dataclass(frozen=True, eq=False)
class Voice:
    """Some frames of a recording's speech."""

    recording: Speech
    network: VoiceprintModel
    frames: EmbeddedFrames  # the network's, of the whole recording
    chosen: Mask  # (frames,)
    parts: Sequence["Voice"] = ()  # if it may yet be several
    staff_id: str | None = None
    earlier: EarlierSpeech | None = None
    _prints: dict[str, Voiceprint] = field(default_factory=dict, init=False)

    @cached_property
    def speech(self) -> Speech:
        return self.recording if self.chosen.all() else self.recording.only(self.chosen)

    @cached_property
    def present_seconds(self) -> Seconds:
        return np.count_nonzero(self.recording.is_speech & self.chosen) / FRAMES_PER_SECOND

    @property
    def seconds(self) -> Seconds:
        return round(self.present_seconds + (self.earlier.seconds if self.earlier else 0), 2)

    @property
    def segments(self) -> list[Segment]:
        before, own = list(self.earlier.segments if self.earlier else ()), self.speech.segments
        if before and own and before[-1].end == own[0].start:
            return [*before[:-1], Segment(before[-1].start, own[0].end), *own[1:]]
        return before + own

    @property
    def quality(self) -> Quality:
        is_brief = self.earlier and self.present_seconds < MIN_SPEECH_SECONDS
        measured = self.earlier.quality if self.earlier and is_brief else self.speech.quality
        return replace(measured, speech_seconds=self.seconds)

    def only(self, chosen: Mask) -> "Voice":
        return replace(self, chosen=self.chosen & chosen, parts=(), earlier=None)

    @staticmethod
    def joined(voices: Sequence["Voice"]) -> "Voice":
        if len(voices) == 1:
            return voices[0]
        return replace(
            max(voices, key=lambda each: each.earlier is not None),
            chosen=np.any([each.chosen for each in voices], axis=0),
            parts=[part for each in voices for part in each.parts or [each]],
        )

    @cached_property
    def _embedding(self) -> Floats:
        return self.frames.embedding(self.chosen)

    def voiceprint(self, model: VoiceprintModel, *, with_decoys: bool = False) -> Voiceprint:
        whole = self._prints.get(model.graph_id) or self._with_earlier(model)
        if with_decoys and whole.decoys is None and self.present_seconds >= MIN_SPEECH_SECONDS:
            whole = replace(whole, decoys=model.decoys(self.speech))
        self._prints[model.graph_id] = whole
        return whole

    def _with_earlier(self, model: VoiceprintModel) -> Voiceprint:
        earlier = self.earlier.voiceprints[model.graph_id] if self.earlier else []
        if earlier and self.present_seconds < MIN_SPEECH_SECONDS:
            return Voiceprint.joined(earlier)
        if model.graph_id == self.network.graph_id:
            own = Voiceprint.of(self._embedding, self.speech.quality)
        else:
            own = model.voiceprint(self.speech)
        if not earlier:
            return own
        return Voiceprint.joined([*earlier, replace(own, decoys=earlier[0].decoys)])

    @cached_property
    def _rough_print(self) -> Voiceprint:
        """The network's, with the quality of the whole recording, which is measured just once."""
        if self.earlier or self.chosen.all():
            return self.voiceprint(self.network)
        quality = replace(self.recording.quality, speech_seconds=self.present_seconds)
        return Voiceprint.of(self._embedding, quality)

    def score_with(self, other: "Voice") -> float:
        return self.network.score(self._rough_print, other._rough_print)


@dataclass(frozen=True)
class Voices:
    callers: Sequence[Voice] = ()  # all who are not staff; first the one with the most speech
    staff: Sequence[Voice] = ()
    proof: Proof = IN_A_RECORDING

    @property
    def main(self) -> Voice | None:
        return self.callers[0] if self.callers else None

    def with_callers(self, callers: Iterable[Voice]) -> "Voices":
        return replace(self, callers=sorted(callers, key=lambda each: -each.seconds))

    def beside_claim(self, score: Callable[[Voice], float]) -> "Voices":
        """A claimed speaker tells doubtful parts apart: one who passes is theirs throughout."""
        if len(self.callers) != 1 or not (parts := self.callers[0].parts):
            return self
        others = [part for part in parts if score(part) < self.proof.not_claimed_score]
        own = [part for part in parts if part not in others]
        return self.with_callers([Voice.joined(own), *others]) if own and others else self


# For each of a recording's parts, the id of the staff member whom it is.
StaffSearch = Callable[[Sequence[Voice]], Sequence[str | None]]


def _parts(whole: Voice, least: Seconds) -> list[Voice]:
    speech = whole.recording
    if speech.seconds < 2 * least:
        return [whole]
    starts = diarisation.piece_starts(speech)
    seconds = diarisation.piece_seconds(speech, starts)
    embeddings = whole.frames.embeddings(diarisation.piece_slices(starts, len(whole.chosen)))
    piece_of_frame = np.repeat(np.arange(len(starts)), np.diff([*starts, len(whole.chosen)]))
    parts: list[Voice] = []
    waiting = [whole]
    while waiting and len(parts) + len(waiting) < _MOST_PARTS:
        voice = waiting.pop(0)
        own = np.flatnonzero(voice.chosen[starts])
        side = diarisation.likeliest_split(embeddings[own], seconds[own], least)
        if side is not None:
            chosen = np.isin(piece_of_frame, own[side])
            halves = voice.only(chosen), voice.only(~chosen)
            if halves[0].score_with(halves[1]) < _DOUBTFUL_SCORE:
                waiting += halves
                continue
        parts.append(voice)
    return parts + waiting


def _rejoined(parts: Sequence[Voice], apart_score: float) -> list[Voice]:
    voices = list(parts)
    while len(voices) > 1:
        scores = {pair: pair[0].score_with(pair[1]) for pair in combinations(voices, 2)}
        closest = max(scores, key=scores.__getitem__)
        if scores[closest] < apart_score:
            break
        joined = Voice.joined(closest)
        if scores[closest] >= _DOUBTFUL_SCORE and not any(each.parts for each in closest):
            joined = replace(joined, parts=())
        voices = [each for each in voices if each not in closest] + [joined]
    return voices


def whole_voice(speech: Speech, network: VoiceprintModel) -> Voice:
    return Voice(speech, network, network.frames(speech), np.ones(len(speech.is_speech), bool))


def voices_in(
    whole: Voice,
    staff_search: StaffSearch | None = None,
    proof: Proof = IN_A_RECORDING,
    known: Sequence[Voice] = (),
) -> Voices:
    """`known` are the voices of a live call's earlier speech."""
    parts = _parts(whole, proof.least_seconds)
    if staff_search and whole.seconds >= MIN_SPEECH_SECONDS:
        names = staff_search([*parts, *(each for each in known if not each.staff_id)])
        parts = [
            replace(part, staff_id=name) if name else part
            for part, name in zip(parts, names, strict=False)
        ]
    by_id: dict[str | None, list[Voice]] = {None: []}
    for part in (*known, *parts):
        by_id.setdefault(part.staff_id, []).append(part)
    callers = _rejoined(by_id.pop(None), proof.apart_score)
    return Voices((), list(map(Voice.joined, by_id.values())), proof).with_callers(callers)


def find_voices(
    speech: Speech, network: VoiceprintModel, staff_search: StaffSearch | None = None
) -> Voices:
    return voices_in(whole_voice(speech, network), staff_search) if speech.seconds else Voices()
