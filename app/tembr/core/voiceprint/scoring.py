"""From embeddings to log-likelihood ratios.

c   = the cosine of the two embeddings, each less the centre for its bandwidth
z   = ½(c − μₚ)/σₚ + ½(c − μₑ)/σₑ + (c − μ̄)/σ̄
LLR = exp(tₚᵀ·slope·tₑ)·z + tₚᵀ·offset·tₑ    t: each side's length, bandwidth and noise

μ and σ describe a side's cosines with its nearest cohort members (adaptive S-norm). They are noisy,
so the usual μ̄ and σ̄ get half the say.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tembr.core.types import Floats, Integers

TERMS = 6
NARROWNESS = 2  # its row among the traits
SMALLEST_DEVIATION = 1e-3
# A cohort has three members for each speaker. The very nearest may be this speaker themself,
# whose cosines would swell σ and flatten every score.
SKIPPED_NEAREST = 3


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30))


def nearest_of(cosines: Floats, count: int) -> Floats:
    """(sides, count) from (sides, members): the cosines that S-norm describes."""
    return np.sort(cosines, axis=1)[:, -count - SKIPPED_NEAREST : -SKIPPED_NEAREST]


def centred(embeddings: Floats, traits: Floats, centres: Floats) -> Floats:
    """Directions of length one. A telephone line moves every voice the same way; this undoes it."""
    offsets = embeddings - np.column_stack([1 - traits[NARROWNESS], traits[NARROWNESS]]) @ centres
    return unit(offsets)


@dataclass(frozen=True)
class Sides:
    """Voiceprints made ready for scoring, as probes or as enrolled speakers."""

    directions: Floats  # (sides, dimensions)
    terms: Floats  # (TERMS, sides): the four traits, 1/σ and μ/σ, each halfway to the usual

    def __getitem__(self, rows: Integers | slice) -> "Sides":
        return Sides(self.directions[rows], self.terms[:, rows])


@dataclass(frozen=True)
class Scorer:
    centres: Floats  # (2, dimensions): of wide-band and of telephone speech
    cohort: Floats  # (members, dimensions), centred and of length one
    nearest: int
    usual: Floats  # 1/σ̄ and μ̄/σ̄
    slope: Floats  # (4, 4)
    offset: Floats  # (4, 4)

    @cached_property
    def _cohort_columns(self) -> Floats:
        return np.ascontiguousarray(self.cohort.T, np.float64)

    def sides(self, embeddings: Floats, traits: Floats) -> Sides:
        # Double precision, so that a side does not depend on which others share its batch.
        directions = centred(embeddings.astype(np.float64), traits, self.centres)
        cosines = directions @ self._cohort_columns
        nearest = nearest_of(cosines, self.nearest)
        deviation = np.maximum(nearest.std(axis=1), SMALLEST_DEVIATION)
        own = np.stack([1 / deviation, nearest.mean(axis=1) / deviation])
        terms = np.vstack([traits, (own + self.usual[:, None]) / 2])
        return Sides(directions.astype(np.float32), terms.astype(np.float32))

    def scores(self, probe: Sides, enrolled: Sides) -> Floats:
        """(enrolled,) for one probe, in the precision of `enrolled`."""
        traits, (inverse, shift) = probe.terms[:4, 0], probe.terms[4:, 0]
        # The first trait is one, so each term of the formula is linear in the enrolled terms.
        mixing = np.zeros((4, TERMS), enrolled.terms.dtype)
        mixing[0, :4], mixing[1, :4] = traits @ self.slope, traits @ self.offset
        mixing[2, [0, 4]], mixing[3, [0, 5]] = (inverse, 1), (shift, 1)
        log_slope, offset, scale, mean = mixing @ enrolled.terms
        scores = enrolled.directions @ probe.directions[0]
        scores *= scale
        scores -= mean
        scores *= np.exp(log_slope, out=log_slope)
        scores += offset
        return np.asarray(scores)

    def exact(self, probe: Sides, enrolled: Sides) -> Floats:
        """The scores that callers see. Single precision would vary with a speaker's row."""
        wide = Sides(enrolled.directions.astype(np.float64), enrolled.terms.astype(np.float64))
        return np.round(self.scores(probe, wide), 4)
