"""Finds a recording that is plainly another voice than the rest of an enrolment."""

from collections.abc import Iterator, Sequence

import numpy as np

from tembr.core.types import Mask
from tembr.core.voiceprint.model import VoiceprintModel
from tembr.core.voiceprint.voiceprint import Voiceprint
from tembr.core.voiceprint.voices import Voice

# The least score of a recording against the rest, by the speech of the shorter side: a word or two
# can be very unlike their own speaker. With these CAM++ catches 85% of dev.csv's mixed batches.
_BATCH_SECONDS, _BATCH_SCORES = (1.0, 3.0), (-5.0, -1.0)
_STRETCH_SECONDS, _STRETCH_SCORE = 2.0, -1.0
_FRAGMENT_SECONDS, _FRAGMENT_SCORE = 1.5, 1.0


def _suspects(prints: Sequence[Voiceprint]) -> Iterator[Mask]:
    """Each recording alone, then the likeliest group: two of one stranger vouch for each other."""
    yield from np.eye(len(prints), dtype=bool)[::-1]
    if len(prints) >= 4:
        embeddings = np.array([each.embedding for each in prints], np.float64)
        side = np.linalg.svd(embeddings - embeddings.mean(axis=0), full_matrices=False)[0][:, 0] > 0
        group = side != side[0]
        if group.any():
            yield group if 2 * group.sum() <= len(prints) else ~group


def _margin(model: VoiceprintModel, one: Voiceprint, other: Voiceprint) -> float:
    """Under zero if they are plainly two voices. A rise for unfamiliar audio would refuse many
    honest enrolments."""
    seconds = min(one.speech_seconds, other.speech_seconds)
    return model.score(one, other) - float(np.interp(seconds, _BATCH_SECONDS, _BATCH_SCORES))


def other_voice(model: VoiceprintModel, batch: Sequence[Voiceprint]) -> int | None:
    """The index of the recording that fits worst, if it is clearly someone else."""
    if len(batch) < 2:
        return None
    fits = []
    for group in _suspects(batch):
        sides = ([batch[i] for i in np.flatnonzero(part).tolist()] for part in (group, ~group))
        fits.append((_margin(model, *map(Voiceprint.joined, sides)), int(group.argmax())))
    margin, index = min(fits, key=lambda fit: fit[0])
    # Of two recordings neither is the odd one, so the later is named.
    return (1 if len(batch) == 2 else index) if margin < 0 else None


def stretches_of(voice: Voice) -> list[Voice]:
    """Parts of a voice in which a splice would show."""
    spoken = np.cumsum(voice.recording.is_speech & voice.chosen)
    count = int(voice.speech.seconds // _STRETCH_SECONDS)
    numbers = np.minimum(spoken * count // spoken[-1], count - 1)
    even = [voice.only(numbers == number) for number in range(count)] if count > 1 else []
    return [*voice.parts, *even]


def is_throughout(
    model: VoiceprintModel, stretches: Sequence[Voiceprint], speaker: Voiceprint, rise: float
) -> bool:
    """Whether no stretch is someone else. `rise` is the threshold's, for unfamiliar audio."""
    scores = model.scores(stretches, [speaker])[:, 0] - rise
    # A fragment is too short ever to be plainly someone else, so it must show that it is not.
    is_fragment = np.array([each.speech_seconds < _FRAGMENT_SECONDS for each in stretches])
    return bool(np.all(scores >= np.where(is_fragment, _FRAGMENT_SCORE, _STRETCH_SCORE)))
