"""Proposes where a second voice speaks. Whether it is one is judged elsewhere."""

from itertools import pairwise

import numpy as np

from tembr.core.sound.speech import Speech
from tembr.core.types import FRAMES_PER_SECOND, Floats, Integers, Mask, Seconds

_PIECE_FRAMES = 50
_REFINEMENTS = 2
# A change of voice must be worth this many seconds of clear evidence.
_CHANGE_SECONDS = 0.5


def piece_starts(speech: Speech) -> Integers:
    """The first frame of each piece. Pieces are about half a second, and end at every pause."""
    spoken = np.flatnonzero(speech.is_speech)
    starts: list[int] = []
    for run in np.split(spoken, np.flatnonzero(np.diff(speech.frame_numbers[spoken]) > 1) + 1):
        count = max(round(len(run) / _PIECE_FRAMES), 1)
        starts += run[np.arange(count) * len(run) // count].tolist()
    # The pause before a piece is shared with the piece before it.
    before = spoken[np.searchsorted(spoken, starts[1:]) - 1]
    return np.array([0, *((before + starts[1:] + 1) // 2)])


def piece_slices(starts: Integers, frames: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise([*starts, frames])]


def piece_seconds(speech: Speech, starts: Integers) -> Floats:
    return np.asarray(np.add.reduceat(speech.is_speech, starts, dtype=float) / FRAMES_PER_SECOND)


def _oddest_stretch(centred: Floats, seconds: Floats, least: Seconds) -> Mask:
    """The consecutive pieces whose mean lies furthest from that of the rest."""
    sums = np.cumsum(np.insert(centred * seconds[:, None], 0, 0, axis=0), axis=0)
    products, elapsed = sums @ sums.T, np.cumsum(np.insert(seconds, 0, 0))
    squared = products.diagonal()[:, None] + products.diagonal() - 2 * products
    inside = elapsed - elapsed[:, None]
    outside = elapsed[-1] - inside
    allowed = np.minimum(inside, outside) >= least
    scatter = np.divide(squared, inside * outside, out=np.zeros_like(inside), where=allowed)
    first, end = np.unravel_index(scatter.argmax(), scatter.shape)
    return np.asarray((first <= np.arange(len(seconds))) & (np.arange(len(seconds)) < end))


def _turns(evidence: Floats) -> Mask:
    """Viterbi's path through two voices, from each piece's evidence for the second."""
    leads, lead = [], 0.0
    for each in evidence.tolist():
        lead = each + min(max(lead, -_CHANGE_SECONDS), _CHANGE_SECONDS)
        leads.append(lead)
    is_second, path = lead > 0, []
    for lead in reversed(leads):
        is_second = lead > 0 if abs(lead) > _CHANGE_SECONDS else is_second
        path.append(is_second)
    return np.array(path[::-1])


def likeliest_split(embeddings: Floats, seconds: Floats, least: Seconds) -> Mask | None:
    """Which of the pieces are one of two voices, if each can have the `least` speech."""
    centred = embeddings - seconds @ embeddings / seconds.sum()
    side = _oddest_stretch(centred, seconds, least)
    if not side.any():
        return None
    for _ in range(_REFINEMENTS):
        weights = side * seconds / seconds[side].sum() - ~side * seconds / seconds[~side].sum()
        # Each piece against the two means without itself, from −1 at one to 1 at the other.
        products = centred @ centred.T
        np.fill_diagonal(products, 0)
        along = products @ weights
        low, high = (np.average(along[own], weights=seconds[own]) for own in (~side, side))
        if high <= low:
            break
        refined = _turns(seconds * np.clip((2 * along - low - high) / (high - low), -1.5, 1.5))
        if min(seconds[refined].sum(), seconds[~refined].sum()) < least:
            break
        side = refined
    return side
