"""Error rates and their intervals."""

import math

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from tembr.core.types import Floats, Mask

CHI_SQUARE_BINS = 8
CHI_SQUARE_CRITICAL = 11.07  # five degrees of freedom, at the 5% level
# A refused recording has this score, so it is a miss and never a false accept.
REFUSED = -np.inf


class Ranking:
    """Trials in order of score, so that many resamplings cost one sort."""

    def __init__(self, scores: Floats, is_target: Mask) -> None:
        self._order = np.argsort(scores, kind="stable")
        self._scores, self._is_target = scores[self._order], is_target[self._order]
        # No threshold lies between equal scores.
        self._cuts = np.flatnonzero(np.append(self._scores[1:] != self._scores[:-1], True))

    def curve(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Miss and false-accept rates as the threshold rises through every score."""
        ordered = np.ones(len(self._order)) if weights is None else weights[self._order]
        targets = np.append(0, np.cumsum(ordered * self._is_target)[self._cuts])
        others = np.append(0, np.cumsum(ordered * ~self._is_target)[self._cuts])
        return targets / max(targets[-1], 1e-9), 1 - others / max(others[-1], 1e-9)

    def equal_error_rate(self, weights: Floats | None = None) -> float:
        misses, false_accepts = self.curve(weights)
        return float(np.interp(0, misses - false_accepts, misses))

    def cllr(self) -> tuple[float, float]:
        """The scores' cost as log-likelihood ratios, and the least that their order allows."""
        scored = self._scores > REFUSED
        scores, is_target = self._scores[scored], self._is_target[scored]
        if is_target.all() or not is_target.any():
            return 1.0, 1.0
        best = np.clip(isotonic_regression(is_target.astype(float)).x, 1e-12, 1 - 1e-12)
        prior = math.log(is_target.sum() / (~is_target).sum())
        return _cllr(scores, is_target), _cllr(np.log(best / (1 - best)) - prior, is_target)


def _cllr(llrs: Floats, is_target: Mask) -> float:
    costs = np.logaddexp(0, -llrs[is_target]).mean() + np.logaddexp(0, llrs[~is_target]).mean()
    return float(costs / (2 * math.log(2)))


def wilson_interval(errors: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a rate, for independent trials."""
    z2 = 1.96**2
    centre = (errors + z2 / 2) / (trials + z2)
    half = math.sqrt(z2 * (errors * (trials - errors) / trials + z2 / 4)) / (trials + z2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def chi_square_normality(values: Floats) -> float:
    """Pearson's χ² against the fitted normal, over bins that it makes equally likely."""
    edges = values.mean() + values.std(ddof=1) * ndtri(
        np.arange(1, CHI_SQUARE_BINS) / CHI_SQUARE_BINS
    )
    observed = np.bincount(np.searchsorted(edges, values), minlength=CHI_SQUARE_BINS)
    expected = len(values) / CHI_SQUARE_BINS
    return float(np.sum((observed - expected) ** 2) / expected)
