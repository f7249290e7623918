"""Diagonal Gaussians, written so that one product gives every frame's log-density in each."""

import numpy as np

from tembr.core.types import Floats


def powers(frames: Floats) -> Floats:
    """(frames, 2·dimensions + 1): the squares, the values, and one."""
    ones = np.ones((len(frames), 1), np.float32)
    return np.concatenate([frames * frames, frames, ones], axis=1, dtype=np.float32)


def log_densities(means: Floats, variances: Floats | float) -> Floats:
    """(Gaussians, 2·dimensions + 1): the weights of `powers`, less a constant that all share."""
    precisions = np.ones(means.shape) / variances
    offsets = np.sum(np.log(precisions) - means * precisions * means, axis=1, keepdims=True)
    return np.hstack([-precisions / 2, means * precisions, offsets / 2])
