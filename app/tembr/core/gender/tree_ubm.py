"""A universal background model whose Gaussians are the leaves of a binary tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tembr.core.gender.gaussians import log_densities, powers
from tembr.core.types import Floats, Integers

AXIS_BITS = 10
# One product serves every node above this depth, which is cheaper than fetching each frame's own.
_SHARED_LEVELS = 5


@dataclass(frozen=True)
class TreeUbm:
    """Node 0 is the root, and node n has the children 2n + 1 (bit 0) and 2n + 2 (bit 1).

    A frame goes to the child whose Gaussian makes it likelier.
    """

    node_means: Floats  # (2·leaves − 1, dimensions); the last `leaves` rows are the Gaussians'
    axes: Floats  # (leaves, dimensions, dimensions): a row is an axis, largest variance first
    variances: Floats  # (leaves, dimensions), along those axes
    weights: Floats  # (leaves,)
    # Format 1 has neither of these, so its frames go as they are to the nearer mean.
    node_variances: Floats | float = 1.0  # as `node_means`
    scales: Floats | float = 1.0  # (dimensions,): frames are divided by these first

    @property
    def depth(self) -> int:
        return len(self.weights).bit_length() - 1

    @cached_property
    def _splits(self) -> Floats:
        """(inner nodes, 2·dimensions + 1): the log-likelihood ratio of each node's children."""
        nodes = log_densities(self.node_means, self.node_variances)
        return (nodes[2::2] - nodes[1::2]).astype(np.float32)

    @cached_property
    def _leaf_planes(self) -> Floats:
        """(leaves, AXIS_BITS, dimensions + 1): planes through the mean, across each axis."""
        axes = self.axes[:, :AXIS_BITS]
        offsets = -axes @ self.node_means[-len(self.weights) :, :, None]
        return np.concatenate([axes, offsets], axis=2).astype(np.float32)

    def codes(self, frames: Floats) -> Integers:
        """(frames,): the path to the leaf, root first, then the side along each principal axis."""
        x = powers(frames / self.scales)
        shared_levels = min(_SHARED_LEVELS, self.depth)
        sides = (x @ self._splits[: 2**shared_levels - 1].T > 0).ravel()
        rows = np.arange(len(x)) * (2**shared_levels - 1)
        node = np.zeros(len(x), np.intp)
        for level in range(self.depth):
            if level < shared_levels:
                right = sides.take(rows + node)
            else:
                right = np.einsum("ij,ij->i", self._splits.take(node, axis=0), x) > 0
            node = 2 * node + 1 + right
        leaf = node - len(self._splits)
        unsquared = x[:, frames.shape[1] :, None]
        positive = (self._leaf_planes.take(leaf, axis=0) @ unsquared)[:, :, 0] > 0
        return np.asarray(leaf << AXIS_BITS | positive @ (1 << np.arange(AXIS_BITS)[::-1]))
