"""From embeddings to log-likelihood ratios.

c   = the cosine of the two centred embeddings
z   = (c − μₚ)/σₚ + (c − μₑ)/σₑ        adaptive S-norm: μ and σ of each side's nearest cohort
LLR = exp(tₚᵀ·slope·tₑ)·z + tₚᵀ·offset·tₑ    t: each side's length, bandwidth and noise
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tembr.core.types import Floats, Integers

TERMS = 6
SMALLEST_DEVIATION = 1e-3
# A cohort has three members for each speaker. The very nearest may be this speaker themself,
# whose cosines would swell σ and flatten every score.
SKIPPED_NEAREST = 3


@dataclass(frozen=True)
class Sides:
    """Voiceprints made ready for scoring, as probes or as enrolled speakers."""

    directions: Floats  # (sides, dimensions)
    terms: Floats  # (TERMS, sides): the four traits, 1/σ and μ/σ

    def __getitem__(self, rows: Integers | slice) -> "Sides":
        return Sides(self.directions[rows], self.terms[:, rows])


@dataclass(frozen=True)
class Scorer:
    centre: Floats  # (dimensions,)
    cohort: Floats  # (members, dimensions), centred and of length one
    nearest: int
    slope: Floats  # (4, 4)
    offset: Floats  # (4, 4)

    @cached_property
    def _cohort_columns(self) -> Floats:
        return np.ascontiguousarray(self.cohort.T, np.float64)

    def sides(self, embeddings: Floats, traits: Floats) -> Sides:
        # Double precision, so that a side does not depend on which others share its batch.
        centred = embeddings.astype(np.float64) - self.centre
        directions = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30)
        cosines = directions @ self._cohort_columns
        nearest = np.sort(cosines, axis=1)[:, -self.nearest - SKIPPED_NEAREST : -SKIPPED_NEAREST]
        deviation = np.maximum(nearest.std(axis=1), SMALLEST_DEVIATION)
        terms = np.vstack([traits, 1 / deviation, nearest.mean(axis=1) / deviation])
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
