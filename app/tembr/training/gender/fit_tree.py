"""Grows the binary tree of Gaussians."""

import numpy as np

from tembr.core.gender.tree_ubm import TreeUbm
from tembr.core.types import Floats, Mask

DEPTH = 10
_SPLIT_ITERATIONS = 15
_MOST_SPLIT_FRAMES = 200_000


def _two_means(frames: Floats, parent: Floats, rng: np.random.Generator) -> Floats:
    """(2, dimensions), starting from a cut across the direction of most variance."""
    if len(frames) < 2:
        return np.stack([parent, parent])
    if len(frames) > _MOST_SPLIT_FRAMES:
        frames = frames[rng.choice(len(frames), _MOST_SPLIT_FRAMES, replace=False)]
    axis = np.linalg.eigh(np.cov(frames.T))[1][:, -1]
    means = frames.mean(axis=0) + np.outer([-1e-2, 1e-2], axis)
    for _ in range(_SPLIT_ITERATIONS):
        right = _nearer_second(frames, means)
        if right.all() or not right.any():
            break
        sides = np.stack([~right, right]).astype(np.float32)
        means = sides @ frames / sides.sum(axis=1, keepdims=True)
    return np.asarray(means, np.float32)


def _nearer_second(frames: Floats, means: Floats) -> Mask:
    normal = (means[1] - means[0]).astype(np.float32)
    return np.asarray(frames @ normal > means.mean(axis=0) @ normal)


def fit_tree(frames: Floats, *, depth: int = DEPTH, seed: int = 0) -> TreeUbm:
    """Splits (frames, dimensions) in two, `depth` times over, and fits a Gaussian to each leaf."""
    rng = np.random.default_rng(seed)
    means, level = [frames.mean(axis=0, dtype=np.float64)], [frames]
    for _ in range(depth):
        children = []
        for members, parent in zip(level, means[-len(level) :], strict=True):
            pair = _two_means(members, parent, rng)
            right = _nearer_second(members, pair)
            means += list(pair)
            children += [members[~right], members[right]]
        level = children
    # One frame's worth of the overall spread keeps a nearly empty leaf a proper Gaussian.
    prior = np.cov(frames.T) / len(level) ** (2 / frames.shape[1])
    covariances = [
        ((members - mean).T @ (members - mean) + prior) / (len(members) + 1)
        for members, mean in zip(level, means[-len(level) :], strict=True)
    ]
    variances, axes = np.linalg.eigh(np.array(covariances))
    return TreeUbm(
        np.array(means, np.float32),
        axes.transpose(0, 2, 1)[:, ::-1].astype(np.float32),
        variances[:, ::-1].astype(np.float32),
        np.array([len(members) / len(frames) for members in level], np.float32),
    )
