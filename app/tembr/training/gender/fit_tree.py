"""Grows the binary tree of Gaussians."""

import numpy as np

from tembr.core.gender.gaussians import log_densities, powers
from tembr.core.gender.tree_ubm import TreeUbm
from tembr.core.types import Floats, Integers, Mask

DEPTH = 10
_MEAN_ITERATIONS, _LIKELIHOOD_ITERATIONS = 15, 3
_MOST_SPLIT_FRAMES = 30_000
_PRIOR_FRAMES = 4
_SMALLEST_VARIANCE = 1e-6

Gaussians = tuple[Floats, Floats]  # the means and the variances, each (Gaussians, dimensions)


def gaussians_of(frames: Floats, owners: Integers | Mask, count: int) -> Gaussians:
    """Each has a few frames' worth of the whole, which keeps a nearly empty one proper."""
    x = powers(frames)
    sums = np.eye(count, dtype=np.float32)[owners.astype(np.intp)].T @ x
    sums += _PRIOR_FRAMES * x.mean(axis=0)
    squares, means = np.split(sums[:, :-1] / sums[:, -1:], 2, axis=1)
    return means, np.maximum(squares - means * means, _SMALLEST_VARIANCE)


def _second_is_likelier(frames: Floats, means: Floats, variances: Floats | float) -> Mask:
    first, second = log_densities(means, variances)
    return np.asarray(powers(frames) @ (second - first).astype(np.float32) > 0)


def _split(frames: Floats, rng: np.random.Generator) -> Gaussians:
    """From a cut across the direction of most variance, by nearest mean and then by likelihood."""
    if len(frames) > _MOST_SPLIT_FRAMES:
        frames = frames[rng.choice(len(frames), _MOST_SPLIT_FRAMES, replace=False)]
    axis = np.linalg.eigh(np.cov(frames.T))[1][:, -1]
    means, variances = gaussians_of(frames, (frames - frames.mean(axis=0)) @ axis > 0, 2)
    for iteration in range(_MEAN_ITERATIONS + _LIKELIHOOD_ITERATIONS):
        right = _second_is_likelier(frames, means, 1 if iteration < _MEAN_ITERATIONS else variances)
        means, variances = gaussians_of(frames, right, 2)
    return means, variances


def fit_tree(frames: Floats, *, depth: int = DEPTH, seed: int = 0) -> TreeUbm:
    """Splits (frames, dimensions) in two, `depth` times over, and fits a Gaussian to each leaf."""
    rng = np.random.default_rng(seed)
    nodes, level = [(frames.mean(axis=0, dtype=np.float64), frames.var(axis=0))], [frames]
    for _ in range(depth):
        children = []
        for members, parent in zip(level, nodes[-len(level) :], strict=True):
            if len(members) < 2 * _PRIOR_FRAMES:
                nodes += [parent, parent]
                children += [members, members[:0]]
                continue
            pair = _split(members, rng)
            right = _second_is_likelier(members, *pair)
            nodes += zip(*pair, strict=True)
            children += [members[~right], members[right]]
        level = children
    means, node_variances = (np.array(column, np.float32) for column in zip(*nodes, strict=True))
    # One frame's worth of the overall spread keeps a nearly empty leaf a proper Gaussian.
    prior = np.cov(frames.T) / len(level) ** (2 / frames.shape[1])
    covariances = [
        ((members - mean).T @ (members - mean) + prior) / (len(members) + 1)
        for members, mean in zip(level, means[-len(level) :], strict=True)
    ]
    variances, axes = np.linalg.eigh(np.array(covariances))
    return TreeUbm(
        means,
        axes.transpose(0, 2, 1)[:, ::-1].astype(np.float32),
        variances[:, ::-1].astype(np.float32),
        np.array([len(members) / len(frames) for members in level], np.float32),
        node_variances,
    )
