"""Fits the traits of men and of women in each condition."""

from collections.abc import Sequence

import numpy as np

from tembr.core.gender.populations import Populations
from tembr.core.types import Floats, Mask

_FEWEST_CLIPS = 20
_SMALLEST_VARIANCE = 1e-3
_MOST_DEVIATIONS = 3
_DEVIATIONS_PER_MEDIAN_DISTANCE = 1.4826


def _moments(traits: Floats) -> tuple[Floats, Floats]:
    """Of (clips, traits). Wild values, such as those of wrong labels, are drawn in."""
    centre = np.median(traits, axis=0)
    deviation = _DEVIATIONS_PER_MEDIAN_DISTANCE * np.median(np.abs(traits - centre), axis=0)
    offsets = np.clip(traits - centre, -_MOST_DEVIATIONS * deviation, _MOST_DEVIATIONS * deviation)
    return centre, offsets.T @ offsets / len(traits) + _SMALLEST_VARIANCE * np.eye(len(centre))


def fit_populations(
    traits: Floats, is_female: Mask, conditions: Sequence[str]
) -> Populations | None:
    """From the clips that have every trait, in the conditions that leave enough of them, if any."""
    whole, names = ~np.isnan(traits).any(axis=1), np.array(conditions)
    genders = (whole & ~is_female, whole & is_female)
    groups = [names == name for name in np.unique(names)]
    groups = [own for own in groups if min((own & each).sum() for each in genders) >= _FEWEST_CLIPS]
    if not groups:
        return None
    moments = [[_moments(traits[own & each]) for own in groups] for each in genders]
    return Populations(*(np.array([[own[k] for own in row] for row in moments]) for k in (0, 1)))
