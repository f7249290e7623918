import numpy as np
import pytest

from tembr.core.spectrum.features import BAND_CENTRES_HZ, band_features, published_features
from tembr.training.spectrum.fit_spectrum import ranked_bands
from tests.support.sounds import hiss, voice


def test_published_features_are_the_fourier_magnitude_at_every_ninth_hertz():
    samples = voice("john-1")[:32000]
    waves = np.exp(-2j * np.pi * np.outer(range(51, 493, 9), np.arange(32000) / 16000))
    assert len(waves) == 50
    np.testing.assert_allclose(published_features(samples), np.abs(waves @ samples), atol=1e-3)


def test_published_features_follow_a_curved_spectrum_between_the_fft_bins():
    """A click with one echo has a known spectrum. Straight lines between bins miss it by 0.02."""
    samples, delay = np.zeros(31_111, np.float32), 1_900
    samples[[0, delay]] = 1, 0.5
    expected = np.abs(1 + 0.5 * np.exp(-2j * np.pi * np.arange(51, 493, 9) * delay / 16000))
    np.testing.assert_allclose(published_features(samples), expected, atol=2e-3)


@pytest.mark.parametrize("hz", [123, 330, 2000])
def test_a_tone_raises_its_own_band(hz):
    tone = np.sin(2 * np.pi * hz * np.arange(32000) / 16000).astype(np.float32) + hiss(2, 0.01)
    assert band_features(tone).argmax() == np.abs(BAND_CENTRES_HZ - hz).argmin()


def test_band_features_ignore_the_gain():
    np.testing.assert_allclose(
        band_features(voice("john-1") / 50), band_features(voice("john-1")), atol=1e-3
    )


def test_bands_are_ranked_by_how_far_they_part_the_speakers():
    assert ranked_bands(np.diag([1.0, 4, 1]), np.diag([2.0, 4, 3])).tolist() == [2, 0, 1]
