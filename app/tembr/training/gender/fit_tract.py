"""Fits the mixture by which a vocal tract is measured."""

from collections.abc import Sequence

import numpy as np

from tembr.core.gender.gaussians import log_densities, powers
from tembr.core.gender.tract import SHIFTS_OCTAVES, TractModel
from tembr.core.types import Floats, Mask
from tembr.training.gender.fit_tree import gaussians_of

_GAUSSIANS = 96
_ROUNDS, _ITERATIONS = 3, 6
_USUAL_OCTAVES, _MOST_OCTAVES = 0.1, 0.3


def fit_tract(clips: Sequence[Floats], is_female: Mask, seed: int) -> TractModel:
    """From each clip's `shifted_cepstra`. The mixture and the clips' shifts are found in turn."""
    octaves = np.where(is_female, _USUAL_OCTAVES, -_USUAL_OCTAVES)
    owners = np.random.default_rng(seed).integers(_GAUSSIANS, size=sum(c.shape[1] for c in clips))
    for _ in range(_ROUNDS):
        nearest = np.abs(SHIFTS_OCTAVES - octaves[:, None]).argmin(axis=1)
        frames = np.concatenate([own[shift] for own, shift in zip(clips, nearest, strict=True)])
        for _ in range(_ITERATIONS):
            densities = log_densities(*gaussians_of(frames, owners, _GAUSSIANS)).astype(np.float32)
            densities[:, -1] += np.log1p(np.bincount(owners, minlength=_GAUSSIANS))
            owners = (powers(frames) @ densities.T).argmax(axis=1)
        model = TractModel(densities)
        octaves = np.clip([model.octaves(own) for own in clips], -_MOST_OCTAVES, _MOST_OCTAVES)
    return model
