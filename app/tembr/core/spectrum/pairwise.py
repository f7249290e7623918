"""Many speakers from two-class classifiers: every pair votes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tembr.core.spectrum import linear
from tembr.core.spectrum.linear import Moments
from tembr.core.types import Floats, Integers


@dataclass(frozen=True)
class PairwiseClassifiers:
    """One row for each pair of speakers i < j, in the order of `itertools.combinations`."""

    weights: Floats  # (pairs, dimensions)
    biases: Floats  # (pairs,)
    predicted_errors: Floats  # (pairs,)

    @classmethod
    def fit(cls, speakers: Sequence[Moments]) -> "PairwiseClassifiers":
        pairs = [linear.fit(first, second) for first, second in combinations(speakers, 2)]
        return cls(
            np.reshape([pair.weights for pair in pairs], (len(pairs), len(speakers[0].mean))),
            np.array([pair.bias for pair in pairs]),
            np.array([pair.predicted_error for pair in pairs]),
        )

    def vote(self, x: Floats) -> tuple[Integers, Integers]:
        """The speakers, best first, and each speaker's votes. Summed margins break ties."""
        speakers = round((1 + np.sqrt(1 + 8 * len(self.biases))) / 2)
        first, second = np.triu_indices(speakers, 1)
        h = self.weights @ x + self.biases
        votes = np.bincount(np.where(h > 0, second, first), minlength=speakers)
        # The distance to the boundary, unlike h, means the same in every pair.
        distance = h / (np.linalg.norm(self.weights, axis=1) + 1e-30)
        margins = np.bincount(second, distance, speakers) - np.bincount(first, distance, speakers)
        return np.lexsort((-margins, -votes)), votes
