"""From embeddings to log-likelihood ratios.

c   = the cosine of the two embeddings, each less the centre for its bandwidth
z   = ½(c − μₚ)/σₚ + ½(c − μₑ)/σₑ + (c − μ̄)/σ̄
LLR = exp(tₚᵀ·slope·tₑ)·z + tₚᵀ·offset·tₑ    t: each side's length, bandwidth and noise

μ and σ describe a side's cosines with its nearest cohort members (adaptive S-norm). They are noisy,
so the usual μ̄ and σ̄ get half the say. Both are low for audio that is unlike the whole cohort, which
would inflate its scores, so neither is taken below the usual. A calibration that must hold no
voices has an empty cohort. Then μ̄ and σ̄ have all the say, and z follows the plain cosine.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tembr.core.types import Floats, Integers, Mask
from tembr.core.voiceprint.voiceprint import Voiceprint, traits_of, unit

_SMALLEST_DEVIATION = 1e-3
# A cohort has a few members for each speaker. The very nearest may be this speaker themself,
# whose cosines would swell σ and flatten every score.
SKIPPED_NEAREST = 3


@dataclass(frozen=True)
class NormalisedVoiceprints:
    """Voiceprints made ready for scoring, as probes or as enrolled speakers. A row each."""

    directions: Floats  # (rows, dimensions), centred and of length one
    traits: Floats  # (rows, 4)
    scales: Floats  # (rows,): 1/σ, halfway to the usual
    shifts: Floats  # (rows,): μ/σ, halfway to the usual
    decoys: Floats  # (rows, dimensions): the mean of the two decoys' directions, or zeros
    decoy_likeness: Floats  # (rows,): the cosine between the two

    def __len__(self) -> int:
        return len(self.directions)

    def __getitem__(self, rows: Integers | Mask | slice) -> "NormalisedVoiceprints":
        return NormalisedVoiceprints(*(column[rows] for column in self.columns))

    @staticmethod
    def stacked(parts: Sequence["NormalisedVoiceprints"]) -> "NormalisedVoiceprints":
        columns = zip(*(each.columns for each in parts), strict=True)
        return NormalisedVoiceprints(*map(np.concatenate, columns))

    @property
    def columns(self) -> tuple[Floats, ...]:
        return tuple(vars(self).values())

    def astype(self, precision: type[np.floating]) -> "NormalisedVoiceprints":
        return NormalisedVoiceprints(
            *(column.astype(precision, copy=False) for column in self.columns)
        )


def centred(embeddings: ArrayLike, narrow_shares: ArrayLike, centres: Floats) -> Floats:
    """Directions of length one. A telephone line moves every voice the same way; this undoes it."""
    # Double precision, so that a row does not depend on which others share its batch.
    rows = np.reshape(np.asarray(embeddings, np.float64), (-1, centres.shape[1]))
    narrow = np.asarray(narrow_shares, np.float64)
    return unit(rows - np.column_stack([1 - narrow, narrow]) @ centres)


def nearest_moments(cosines: Floats, count: int) -> tuple[Floats, Floats]:
    """μ and σ of each row's highest cosines, from (rows, members)."""
    nearest = np.sort(cosines, axis=1)[:, -count - SKIPPED_NEAREST : -SKIPPED_NEAREST]
    return nearest.mean(axis=1), np.maximum(nearest.std(axis=1), _SMALLEST_DEVIATION)


@dataclass(frozen=True, eq=False)
class Cohort:
    """The fixed voices that every score is set against."""

    centres: Floats  # (2, dimensions): of wide-band and of telephone speech
    members: Floats  # (members, dimensions), centred and of length one
    nearest: int
    usual_scale: float  # 1/σ̄
    usual_shift: float  # μ̄/σ̄
    only_lowers: bool  # false in format 1, whose μ and σ may fall below the usual

    @cached_property
    def _member_columns(self) -> Floats:
        return np.ascontiguousarray(self.members.T, np.float64)

    def _own_scales_and_shifts(self, directions: Floats) -> tuple[Floats, Floats]:
        if not len(self.members):
            ones = np.ones(len(directions))
            return ones * self.usual_scale, ones * self.usual_shift
        mean, deviation = nearest_moments(directions @ self._member_columns, self.nearest)
        if self.only_lowers:
            mean = np.maximum(mean, self.usual_shift / self.usual_scale)
            deviation = np.maximum(deviation, 1 / self.usual_scale)
        return 1 / deviation, mean / deviation

    def normalised(self, prints: Sequence[Voiceprint]) -> NormalisedVoiceprints:
        narrow = [each.narrow_share for each in prints]
        directions = centred([each.embedding for each in prints], narrow, self.centres)
        slow, fast = np.zeros((2, *directions.shape))
        if rows := [row for row, each in enumerate(prints) if each.decoys is not None]:
            pairs = np.array([prints[row].decoys for row in rows])
            own = centred(pairs, np.repeat(np.take(narrow, rows), 2), self.centres)
            slow[rows], fast[rows] = own[::2], own[1::2]
        scales, shifts = self._own_scales_and_shifts(directions)
        return NormalisedVoiceprints(
            directions,
            traits_of(prints),
            scales=(scales + self.usual_scale) / 2,
            shifts=(shifts + self.usual_shift) / 2,
            decoys=(slow + fast) / 2,
            decoy_likeness=np.vecdot(slow, fast),
        ).astype(np.float32)


def s_norm(probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints) -> Floats:
    """z, as (probes, enrolled)."""
    cosines = probes.directions @ enrolled.directions.T
    scales = probes.scales[:, None] + enrolled.scales
    return np.asarray(cosines * scales - (probes.shifts[:, None] + enrolled.shifts))


@dataclass(frozen=True, eq=False)
class LikelihoodRatio:
    slope: Floats  # (4, 4)
    offset: Floats  # (4, 4)

    def slopes(self, probe_traits: Floats, enrolled_traits: Floats) -> Floats:
        return np.asarray(np.exp(_bilinear(probe_traits, self.slope, enrolled_traits)))

    def __call__(self, z: Floats, probe_traits: Floats, enrolled_traits: Floats) -> Floats:
        offsets = _bilinear(probe_traits, self.offset, enrolled_traits)
        return np.asarray(self.slopes(probe_traits, enrolled_traits) * z + offsets)


def _bilinear(left: Floats, matrix: Floats, right: Floats) -> Floats:
    return np.asarray((left @ matrix).astype(right.dtype) @ right.T)


@dataclass(frozen=True, eq=False)
class Scorer:
    cohort: Cohort
    likelihood_ratio: LikelihoodRatio

    def scores(self, probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints) -> Floats:
        """(probes, enrolled), in single precision, for searching."""
        return self.likelihood_ratio(s_norm(probes, enrolled), probes.traits, enrolled.traits)

    def per_cosine(self, probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints) -> Floats:
        """(probes, enrolled): how fast each score rises with its cosine."""
        slopes = self.likelihood_ratio.slopes(probes.traits, enrolled.traits)
        return np.asarray(slopes * (probes.scales[:, None] + enrolled.scales))

    def plain(self, prints: NormalisedVoiceprints) -> NormalisedVoiceprints:
        """With the usual μ and σ in place of their own, so that only the cosine counts."""
        ones = np.ones_like(prints.scales)
        return replace(
            prints, scales=ones * self.cohort.usual_scale, shifts=ones * self.cohort.usual_shift
        )

    def cosines_for(
        self, score: float, probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints
    ) -> Floats:
        """(probes, enrolled): the cosine at which each pair would have this score."""
        shifts = probes.shifts[:, None] + enrolled.shifts
        at_zero = self.likelihood_ratio(-shifts, probes.traits, enrolled.traits)
        return np.asarray((score - at_zero) / self.per_cosine(probes, enrolled))

    def exact(self, probes: NormalisedVoiceprints, enrolled: NormalisedVoiceprints) -> Floats:
        """The scores that callers see. Single precision would vary with a speaker's row."""
        return np.round(self.scores(probes.astype(np.float64), enrolled.astype(np.float64)), 4)
