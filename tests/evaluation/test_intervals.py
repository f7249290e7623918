from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tembr.evaluation.trials import Trials
from tembr.manifest import Clip


def test_two_speakers_told_apart_every_time_get_the_interval_of_no_errors():
    """Half of all resamplings draw one speaker twice, and so hold no impostor."""
    speakers = [Clip(Path(name), name) for name in "ab"]
    scores = np.tile([[5.0, -5.0], [-5.0, 5.0]], (20, 1))
    trials = Trials(speakers * 20, speakers, scores, np.full(40, 5.0), np.ones(2, bool), 0, 0)
    eer = trials.equal_error_rate(trials.counted)
    expected = stats.binomtest(0, 40).proportion_ci(method="wilson").high
    assert (eer.value, eer.low, eer.high) == pytest.approx((0, 0, expected), abs=1e-4)
