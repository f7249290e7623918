import numpy as np
import pytest
from scipy import stats

from tembr.core.metrics import REFUSED, Ranking, chi_square_normality, wilson_interval
from tembr.evaluation.rates import rate

IS_TARGET = np.arange(200_000) < 100_000
# Normal scores whose variance is twice their mean are true log-likelihood ratios.
LLRS = np.random.default_rng(0).normal(np.where(IS_TARGET, 4.5, -4.5), 3)


def test_equal_error_rate_of_two_normals():
    assert Ranking(LLRS, IS_TARGET).equal_error_rate() == pytest.approx(
        stats.norm.cdf(-1.5), abs=2e-3
    )


def test_a_refused_target_is_a_miss():
    scores = np.array([REFUSED, 5, 6, 7, 0, 1, 2, REFUSED])
    assert Ranking(scores, np.arange(8) < 4).equal_error_rate() == 0.25


def test_cllr_is_least_for_true_ratios_and_its_minimum_ignores_a_shift():
    actual, least = Ranking(LLRS, IS_TARGET).cllr()
    shifted, shifted_least = Ranking(LLRS + 3, IS_TARGET).cllr()
    assert actual == pytest.approx(least, abs=3e-3)
    assert shifted > actual + 0.1
    assert shifted_least == pytest.approx(least)


def test_interval_agrees_with_scipy():
    expected = stats.binomtest(11, 100).proportion_ci(method="wilson")
    assert wilson_interval(11, 100) == pytest.approx(tuple(expected), abs=1e-4)


def test_errors_of_one_speaker_widen_the_interval():
    errors = np.arange(400) < 20
    one_speaker, spread = rate(errors, np.arange(400) // 20), rate(errors, np.arange(400) % 20)
    assert one_speaker.value == spread.value == 0.05
    assert one_speaker.high > spread.high + 0.05


def test_chi_square_seldom_rejects_normal_values_and_mostly_rejects_skewed_ones():
    normal = np.random.default_rng(1).standard_normal((500, 50))
    assert 0.02 < np.mean([chi_square_normality(row) > 11.07 for row in normal]) < 0.1
    assert np.mean([chi_square_normality(np.exp(row)) > 11.07 for row in normal]) > 0.9
