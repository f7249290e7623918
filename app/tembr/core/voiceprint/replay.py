"""Finds where a probe reuses recordings that were heard before, by their fingerprints.

1. Pieces of the stored words are looked up in a table of the probe's, and the hits vote for a few
   leads in each part of the probe. So the cost grows with the sum of the two lengths.
2. Each lead is aligned: first in pitch and time, from what is near it, and then in tempo.
3. Likeness is summed along the alignment, less what an honest repeat of the phrase would earn.
   A stretch whose sum passes a limit is a reuse, unless the likeness lies in the background.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tembr.core.sound.speech import Segment
from tembr.core.types import Floats, Integers
from tembr.core.voiceprint.fingerprint import (
    ROW_TICKS,
    SPEEDS,
    TICKS_PER_SECOND,
    WORD_BITS,
    Fingerprint,
    ProbePrint,
    Words,
)

_KEY = np.dtype("<u2")  # a quarter of a word of harmonics
_KEY_PLACES = np.arange(4) << 16
_KEYED_SPEEDS = np.arange(0, len(SPEEDS), 2)
_CHANCE_AGREEMENT_BITS = 4
_VOTING_ROWS = np.array([-2, 0, 2])  # a hit's vote is the agreement at and beside it
_PART_TICKS = 128
_OFFSET_TICKS = 8  # hits this close in offset vote together, whatever their speed
_LEADS_PER_PART = 4
_NEAR_ROWS, _NEAR_SHIFTS = np.arange(-8, 9), np.arange(-3, 4)
# From anywhere in its part, a lead reaches all of that part.
_FAR_ROWS, _FAR_SHIFTS = np.arange(-64, 65), np.arange(-1, 2)
_TEMPOS = SPEEDS[::2]
_NEVER_TICKS = 1 << 40  # the distance to a row that does not exist

# Three tests, any of which shows a reuse. Each weighs the likeness of the low and high halves of
# the harmonics and of the grain. Each limit lies where about one in 10,000 of the closest honest
# repeats would reach, by the tail of phrases joined from words that speakers said twice.
_WEIGHTS = np.array(
    [
        [0.10, 0.50, 0.20, 0.20],  # seconds of speech through a room
        [0.15, 0.15, 0.45, 0.25],  # a codec of few bits, which keeps the low end best
        [0.08, 0.08, 0.42, 0.42],  # a short, faithful copy
    ],
    np.float32,
)
_HONEST_LIKENESS = np.array([[0.07], [0.12], [0.10]], np.float32)
_LIMITS = np.array([[8.3], [3.6], [3.0]], np.float32)
# A replay agrees best where the sound is loudest, and a shared background where it is not.
_LOUDEST_SHARE = 0.1
_LEAST_LOUD_RATIO = 0.65


class Reuse(NamedTuple):
    recording: int  # which of the stored fingerprints
    segment: Segment  # in the probe's recording; the blur can make either end 0.4 s late
    strength: float  # the evidence over its limit, so at least 1


@dataclass(frozen=True)
class _Heard:
    """The rows of all the stored fingerprints, end to end."""

    ticks: Integers  # (rows,)
    words: Words  # (rows, 2)
    recordings: Integers  # (rows,)

    @classmethod
    def of(cls, stored: Sequence[Fingerprint]) -> "_Heard":
        return cls(
            np.concatenate([each.ticks for each in stored], dtype=np.int64),
            np.concatenate([each.words for each in stored]),
            np.repeat(np.arange(len(stored)), [len(each.ticks) for each in stored]),
        )

    def around(self, rows: Integers, steps: Integers) -> tuple[Integers, Words]:
        """(rows, steps): the neighbours' distances in ticks, and their words."""
        wanted = rows[:, None] + steps
        near = wanted.clip(0, len(self.ticks) - 1)
        exists = (near == wanted) & (self.recordings[near] == self.recordings[rows, None])
        distances = np.where(exists, self.ticks[near] - self.ticks[rows, None], _NEVER_TICKS)
        return distances, self.words.take(near, axis=0)


class _Alignments(NamedTuple):
    """The stored rows around each lead, laid along the probe."""

    recordings: Integers  # (leads,)
    speeds: Integers  # (leads,)
    columns: Integers  # (leads, rows) of the probe, or -1
    differing: Words  # (leads, rows, 2)


def _agreement(differing: Words) -> Integers:
    """(...,): how many more bits agree than by chance."""
    counts = np.bitwise_count(differing).view(np.int8)
    return np.asarray(np.int8(WORD_BITS) - counts[..., 0] - counts[..., 1])


def _keys(words: Words) -> Integers:
    return np.asarray(words.view(_KEY)[:, : len(_KEY_PLACES)] + _KEY_PLACES).ravel()


def _hits(probe: ProbePrint, heard: _Heard) -> tuple[Integers, Integers, Floats]:
    """Stored rows that share a key with the probe, the probe's ticks there, and their votes."""
    words, columns = probe.words.reshape(-1, 2), len(probe.ticks)
    keyed = (np.arange(columns)[:, None] + columns * _KEYED_SPEEDS).ravel()
    # A key keeps one place only, so that no sound, however monotonous, can multiply the hits.
    table = np.full(len(_KEY_PLACES) << 16, -1, np.int32)
    table[_keys(words.take(keyed, axis=0))] = keyed.repeat(len(_KEY_PLACES))
    found = table.take(_keys(heard.words))
    hits = np.flatnonzero(found >= 0)
    rows, places = hits // len(_KEY_PLACES), found[hits]
    own = words.take(places + ROW_TICKS * _VOTING_ROWS[:, None], axis=0, mode="clip")
    own ^= heard.words.take(rows + _VOTING_ROWS[:, None], axis=0, mode="clip")
    agreement = _agreement(own).mean(axis=0, dtype=np.float32)
    votes = np.maximum(agreement - _CHANCE_AGREEMENT_BITS, 0) ** 2
    return rows, probe.ticks[places % columns], votes


def _leads(probe: ProbePrint, heard: _Heard) -> tuple[Integers, Integers]:
    """A stored row and a tick of the probe for each of the likeliest alignments."""
    rows, ticks, votes = _hits(probe, heard)
    parts, offsets = ticks // _PART_TICKS, (heard.ticks[rows] - ticks) // _OFFSET_TICKS
    ballots = (heard.recordings[rows] << 44) + (parts << 24) + offsets
    # Hits at one place share a ballot, and its strongest hit stands for it.
    names, ballot = np.unique(ballots, return_inverse=True)
    strongest = np.zeros(len(names), np.float32)
    np.maximum.at(strongest, ballot, votes)
    firm = np.flatnonzero(votes == strongest[ballot])
    anchors = np.empty(len(names), np.intp)
    anchors[ballot[firm]] = firm
    totals = np.bincount(ballot, votes)
    # By part, and within a part by falling total.
    ranked = anchors[np.argsort(parts[anchors] - totals / (totals.max(initial=0) + 1))]
    rank_in_part = np.arange(len(ranked)) - np.searchsorted(parts[ranked], parts[ranked])
    leads = ranked[rank_in_part < _LEADS_PER_PART]
    return rows[leads], ticks[leads]


def _best_trial(differing: Words, columns: Integers) -> tuple[Integers, ...]:
    """For each lead of (leads, one, other, rows): which `one` and which `other` agree most."""
    sums = (_agreement(differing) * (columns >= 0)).sum(axis=-1, dtype=np.int16)
    return np.unravel_index(sums.reshape(len(sums), -1).argmax(axis=1), sums.shape[1:])


def _aligned(probe: ProbePrint, heard: _Heard, rows: Integers, ticks: Integers) -> _Alignments:
    distances, words = heard.around(rows, _NEAR_ROWS)
    columns = probe.columns_at((ticks[:, None] + distances)[:, None, None] + _NEAR_SHIFTS[:, None])
    differing = probe.words_at(np.arange(len(SPEEDS))[:, None, None], columns)
    differing ^= words[:, None, None]
    speeds, shifts = _best_trial(differing, columns)
    ticks = ticks + _NEAR_SHIFTS[shifts]

    distances, words = heard.around(rows, _FAR_ROWS)
    paced = ticks[:, None, None] + np.rint(distances[:, None] / _TEMPOS[:, None]).astype(np.int64)
    columns = probe.columns_at(paced[:, :, None] + _FAR_SHIFTS[:, None])
    differing = probe.words_at(speeds[:, None, None, None], columns)
    differing ^= words[:, None, None]
    best = np.arange(len(rows)), *_best_trial(differing, columns)
    return _Alignments(heard.recordings[rows], speeds, columns[best], differing[best])


def _evidence(aligned: _Alignments) -> Floats:
    """(leads, tests, rows + 1): the running sum of likeness beyond the honest, over its limit."""
    halves = np.bitwise_count(aligned.differing.view(np.uint32))
    likeness = 1 - _WEIGHTS @ halves.transpose(0, 2, 1) * np.float32(4 / WORD_BITS)
    gains = (likeness - _HONEST_LIKENESS) / _LIMITS * (aligned.columns[:, None] >= 0)
    return np.cumsum(np.insert(gains, 0, 0, axis=2), axis=2)


def _lies_in_the_voice(differing: Words, power: Floats, weights: Floats) -> bool:
    bits = np.unpackbits(differing.view(np.uint8), bitorder="little").reshape(power.shape)
    likeness = 1 - 2.0 * bits
    loudest = power >= np.quantile(power, 1 - _LOUDEST_SHARE, axis=(0, 2), keepdims=True)
    by_word = weights.reshape(2, 2).sum(axis=1)
    overall, loud = (by_word @ likeness.mean(axis=(0, 2), where=at) for at in (True, loudest))
    return bool(loud >= _LEAST_LOUD_RATIO * overall)


def _merged(found: list[Reuse]) -> list[Reuse]:
    """Joins the overlapping stretches of each recording."""
    merged: list[Reuse] = []
    for recording, (start, end), strength in sorted(found):
        if merged and merged[-1].recording == recording and start <= merged[-1].segment.end:
            last = merged.pop()
            start, end = last.segment.start, max(last.segment.end, end)
            strength = max(last.strength, strength)
        merged.append(Reuse(recording, Segment(start, end), strength))
    return sorted(merged, key=lambda reuse: reuse.segment)


def find_reuses(probe: ProbePrint, stored: Sequence[Fingerprint]) -> list[Reuse]:
    """In the probe's order, and none for a fresh recording.

    Where many fingerprints hold the same sound, only a few of them are named.
    """
    if not stored:
        return []
    heard = _Heard.of(stored)
    rows, ticks = _leads(probe, heard)
    if not len(rows):
        return []
    aligned = _aligned(probe, heard, rows, ticks)
    evidence = _evidence(aligned)
    rises = evidence - np.minimum.accumulate(evidence, axis=2)
    found = []
    for lead, test in np.argwhere(rises.max(axis=2) >= 1):
        end = rises[lead, test].argmax()
        stretch = np.arange(evidence[lead, test, :end].argmin(), end)
        stretch = stretch[aligned.columns[lead, stretch] >= 0]
        columns = aligned.columns[lead, stretch]
        power = probe.power_at(aligned.speeds[lead], columns)
        if _lies_in_the_voice(aligned.differing[lead, stretch], power, _WEIGHTS[test]):
            first, last = probe.ticks[columns[[0, -1]]].tolist()
            segment = Segment(first / TICKS_PER_SECOND, (last + ROW_TICKS) / TICKS_PER_SECOND)
            strength = float(rises[lead, test, end])
            found.append(Reuse(int(aligned.recordings[lead]), segment, strength))
    return _merged(found)
