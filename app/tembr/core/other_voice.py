"""Finds a recording that is plainly another voice than the rest of an enrolment."""

from collections.abc import Iterator, Sequence

import numpy as np

from tembr.core.types import Mask
from tembr.core.voiceprint import Voiceprint, VoiceprintModel

# The evidence must favour two voices by about 30 to 1.
OTHER_VOICE_SCORE = -3.5


def _suspects(prints: Sequence[Voiceprint]) -> Iterator[Mask]:
    """Each recording alone, then the likeliest group: two of one stranger vouch for each other."""
    yield from np.eye(len(prints), dtype=bool)[::-1]
    if len(prints) >= 4:
        embeddings = np.array([each.embedding for each in prints], np.float64)
        side = np.linalg.svd(embeddings - embeddings.mean(axis=0), full_matrices=False)[0][:, 0] > 0
        group = side != side[0]
        if group.any():
            yield group if 2 * group.sum() <= len(prints) else ~group


def other_voice(
    model: VoiceprintModel, new: Sequence[Voiceprint], stored: Sequence[Voiceprint] = ()
) -> int | None:
    """The index in `new` of the recording that fits worst, if it is clearly someone else."""
    if stored:
        known = Voiceprint.joined(stored)
        fits = [(model.score(each, known), index) for index, each in enumerate(new)]
    elif len(new) > 1:
        fits = []
        for group in _suspects(new):
            inside, rest = (
                [new[i] for i in np.flatnonzero(part).tolist()] for part in (group, ~group)
            )
            score = model.score(Voiceprint.joined(inside), Voiceprint.joined(rest))
            fits.append((score, int(group.argmax())))
    else:
        return None
    score, index = min(fits, key=lambda fit: fit[0])
    # Of two recordings neither is the odd one, so the later is named.
    return (1 if len(new) == 2 and not stored else index) if score < OTHER_VOICE_SCORE else None
