import numpy as np
import pytest
from scipy.stats import norm

from tembr.core.spectrum import linear
from tembr.core.spectrum.linear import Moments
from tembr.core.spectrum.pairwise import PairwiseClassifiers


def random_class(seed, spread=1.0):
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((6, 9)) * spread
    return Moments(rng.standard_normal(6) * 2, mixing @ mixing.T)


def test_equal_covariances_give_fishers_direction_and_the_bayes_error():
    first = random_class(0)
    second = Moments(random_class(1).mean, first.covariance)
    fisher = np.linalg.solve(first.covariance, second.mean - first.mean)
    fitted = linear.fit(first, second)
    np.testing.assert_allclose(fitted.weights, fisher, rtol=1e-6)
    distance = np.sqrt(fisher @ (second.mean - first.mean))
    assert fitted.predicted_error == pytest.approx(norm.cdf(-distance / 2), rel=1e-4)
    assert fitted(first.mean) < 0 < fitted(second.mean)


def test_predicted_error_agrees_with_simulation():
    first, second, rng = random_class(2), random_class(3, spread=0.4), np.random.default_rng(0)
    fitted = linear.fit(first, second)
    one, two = (
        fitted(rng.multivariate_normal(c.mean, c.covariance, 400_000)) for c in (first, second)
    )
    assert fitted.predicted_error > 0.005
    assert fitted.predicted_error == pytest.approx(
        (np.mean(one > 0) + np.mean(two < 0)) / 2, abs=4e-4
    )


def test_golden_section_finds_the_best_s_of_a_fine_grid():
    first, second = random_class(2), random_class(3, spread=0.4)
    at, grid = linear.family(first, second), np.linspace(0.001, 0.999, 999)
    best = grid[np.argmin([at(s).predicted_error for s in grid])]
    assert linear.fit(first, second).s == pytest.approx(best, abs=2e-3)
    assert abs(best - 0.5) > 0.05


@pytest.mark.parametrize("recordings", [5, 200])
def test_weights_and_bias_are_the_published_formulas_by_least_squares(recordings):
    rng, s = np.random.default_rng(4), 0.3
    first, second = (Moments.of(rng.normal(mean, 1, (recordings, 50))) for mean in (0, 1))
    blend = s * first.covariance + (1 - s) * second.covariance
    v = np.linalg.lstsq(blend, second.mean - first.mean, rcond=1e-10)[0]
    one, two = s * v @ first.covariance @ v, (1 - s) * v @ second.covariance @ v
    fitted = linear.family(first, second)(s)
    np.testing.assert_allclose(fitted.weights, v, atol=1e-8)
    assert fitted.bias == pytest.approx(
        -(one * v @ second.mean + two * v @ first.mean) / (one + two)
    )


def test_identical_speakers_give_a_finite_classifier():
    same = Moments(np.ones(3), np.zeros((3, 3)))
    fitted = linear.fit(same, same)
    assert (fitted(np.ones(3)), fitted.predicted_error) == (0, 0.5)


def test_each_speaker_wins_all_their_pairs_at_their_own_mean():
    speakers = [random_class(seed) for seed in range(5)]
    voters = PairwiseClassifiers.fit(speakers)
    for index, speaker in enumerate(speakers):
        order, votes = voters.vote(speaker.mean)
        assert (order[0], votes[index], votes.sum()) == (index, 4, 10)


def test_summed_margin_breaks_a_circle_of_votes():
    # 1 beats 0 by 1, 0 beats 2 by 2, and 2 beats 1 by 5.
    voters = PairwiseClassifiers(np.ones((3, 1)), np.array([1.0, -2.0, 5.0]), np.zeros(3))
    order, votes = voters.vote(np.zeros(1))
    assert (order.tolist(), votes.tolist()) == ([2, 0, 1], [1, 1, 1])
