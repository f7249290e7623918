"""Whether a voice is like those that the classifiers learned from: an adult's, at its own speed.

A voice is three traits, in octaves: its vocal tract, its pitch and its tempo. A wrong speed moves
all three alike, and a child has a higher tract and pitch than a woman, at no faster a tempo. Both
follow from adults' traits, so neither needs recordings of its own.
"""

from dataclasses import dataclass

import numpy as np

from tembr.core.types import Floats

# The usual sampling rates lie about half an octave apart.
_WRONG_SPEEDS_OCTAVES = np.array([-1.5, -1, -0.5, 0.5, 1, 1.5])
_SPEED_SPREAD_OCTAVES = 0.15
_CHILD_ABOVE_WOMAN_OCTAVES = np.array([0.2, 0.4, -0.1])
# Against an adult of one gender. A wrong speed is far rarer than this, but where it comes it comes
# in every recording, and the confidence has to hold there too.
_WRONG_SPEED_ODDS, _CHILD_ODDS, _OTHER_ODDS = 5.0, 0.1, 0.005
_OTHER_RANGE_OCTAVES = 3.0


@dataclass(frozen=True)
class Populations:
    means: Floats  # (2, conditions, traits): men, then women
    covariances: Floats  # (2, conditions, traits, traits)

    def chance_right(self, traits: Floats, *, said_female: bool, if_usual: float) -> float:
        """Of an answer that has the chance `if_usual` for a usual voice. A NaN is left out."""
        known = ~np.isnan(traits)

        def density(means: Floats, covariances: Floats) -> Floats:
            offsets, spread = (traits - means)[..., known], covariances[..., known, :][..., known]
            distances = np.einsum("...i,...ij,...j", offsets, np.linalg.inv(spread), offsets)
            each = np.exp(-distances / 2) / np.sqrt(np.linalg.det(2 * np.pi * spread))
            return np.asarray(each.mean(axis=-1))

        usual = density(self.means, self.covariances).sum()
        male, female = _WRONG_SPEED_ODDS * density(
            self.means + _WRONG_SPEEDS_OCTAVES[:, None, None, None],
            self.covariances + _SPEED_SPREAD_OCTAVES**2,
        ).mean(axis=0)
        child = density(self.means[1] + _CHILD_ABOVE_WOMAN_OCTAVES, self.covariances[1])
        either = _CHILD_ODDS * child + _OTHER_ODDS / _OTHER_RANGE_OCTAVES ** known.sum()
        right = usual * if_usual + (female if said_female else male) + either / 2
        return float(right / (usual + male + female + either))
