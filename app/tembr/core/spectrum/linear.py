"""Fukunaga's linear classifier for two classes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tembr.core.types import Floats

_GOLDEN = (math.sqrt(5) - 1) / 2
_TINY = 1e-30


@dataclass(frozen=True)
class Moments:
    mean: Floats  # (dimensions,)
    covariance: Floats  # (dimensions, dimensions)

    @classmethod
    def of(cls, examples: Floats) -> "Moments":
        """From (examples, dimensions)."""
        mean = examples.mean(axis=0, dtype=np.float64)
        centred = examples - mean
        return cls(mean, centred.T @ centred / max(len(examples) - 1, 1))


@dataclass(frozen=True)
class LinearClassifier:
    """h(x) = weights·x + bias; positive for the second class."""

    weights: Floats  # (dimensions,)
    bias: float
    s: float
    predicted_error: float

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(x @ self.weights + self.bias)


def _phi(x: float) -> float:
    return 0.5 * math.erfc(-x / math.sqrt(2))


def golden_section(f: Callable[[float], float], *, tolerance: float = 1e-3) -> float:
    """The point of [0, 1] where `f` is least."""
    low, high = 0.0, 1.0
    left, right = 1 - _GOLDEN, _GOLDEN
    f_left, f_right = f(left), f(right)
    while high - low > tolerance:
        if f_left < f_right:
            high, right, f_right = right, left, f_left
            left = high - _GOLDEN * (high - low)
            f_left = f(left)
        else:
            low, left, f_left = left, right, f_right
            right = low + _GOLDEN * (high - low)
            f_right = f(right)
    return (low + high) / 2


def family(first: Moments, second: Moments) -> Callable[[float], LinearClassifier]:
    """The classifier for each s in (0, 1).

    The axes found here make both covariances diagonal, so that [sΣ₁ + (1−s)Σ₂]⁻¹ is a division.
    They leave out directions in which neither class varies, which is the least-squares solution.
    """
    spread, axes = np.linalg.eigh(first.covariance + second.covariance)
    varies = spread > spread[-1] * 1e-10
    axes = axes[:, varies] / np.sqrt(spread[varies])
    shares, rotation = np.linalg.eigh(axes.T @ first.covariance @ axes)
    axes = axes @ rotation
    sigma1 = np.clip(shares, 0, 1)
    sigma2 = 1 - sigma1
    m1, m2 = first.mean @ axes, second.mean @ axes

    def at(s: float) -> LinearClassifier:
        v = (m2 - m1) / (s * sigma1 + (1 - s) * sigma2)
        variance1, variance2 = float(v * v @ sigma1) + _TINY, float(v * v @ sigma2) + _TINY
        vm1, vm2 = float(v @ m1), float(v @ m2)
        weight1, weight2 = s * variance1, (1 - s) * variance2
        v0 = -(weight1 * vm2 + weight2 * vm1) / (weight1 + weight2)
        eta1, eta2 = vm1 + v0, vm2 + v0
        error = (_phi(eta1 / math.sqrt(variance1)) + _phi(-eta2 / math.sqrt(variance2))) / 2
        return LinearClassifier(axes @ v, v0, s, error)

    return at


def fit(first: Moments, second: Moments) -> LinearClassifier:
    """The member of the family with the least predicted error."""
    at = family(first, second)
    # Far-apart classes predict an error that rounds to zero over a range of s. The second term
    # then leads the search to the middle of that range instead of its edge.
    return at(golden_section(lambda s: at(s).predicted_error + 1e-300 * abs(s - 0.5)))
