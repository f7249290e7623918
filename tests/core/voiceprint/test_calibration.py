from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from tembr.core.errors import TembrError
from tembr.core.metrics import Ranking
from tembr.core.voiceprint.calibration import ImpostorQuantiles, finest_rate, speakers_needed
from tembr.core.voiceprint.model import Voiceprint, traits_of
from tembr.core.voiceprint.scoring import unit
from tembr.manifest import Clip
from tembr.training.voiceprint.calibration_trials import TREATMENTS
from tembr.training.voiceprint.fit_calibration import fit_calibration

TAIL = ImpostorQuantiles.fit([np.random.default_rng(0).normal(0, 2, 300_000)], speaker_pairs=10_000)


@pytest.mark.parametrize("candidates", [1, 10, 1000, 10**7])
def test_a_stranger_matches_no_more_often_than_asked(candidates):
    threshold = TAIL.threshold(0.01, candidates)
    assert 1 - norm.cdf(threshold.score / 2) ** candidates <= 0.0105
    assert threshold.extrapolated == (candidates > 20)


def test_threshold_rises_with_candidates_and_with_strictness():
    assert np.all(np.diff([TAIL.threshold(0.01, n).score for n in (1, 2, 3, 19, 20, 21, 500)]) > 0)
    assert TAIL.threshold(0.001, 1).score > TAIL.threshold(0.01, 1).score


def test_the_worst_condition_sets_the_threshold():
    scores = np.random.default_rng(0).normal(0, 2, 300_000)
    both = ImpostorQuantiles.fit([scores, scores + 3], 10_000)
    assert both.threshold(0.01, 1).score == pytest.approx(
        TAIL.threshold(0.01, 1).score + 3, abs=1e-3
    )


def test_a_rate_finer_than_the_data_is_refused_with_the_data_it_needs():
    TAIL.require(0.001)
    with pytest.raises(TembrError, match="448 speakers"):
        TAIL.require(0.0001)
    assert speakers_needed(0.01) == 46
    assert (finest_rate(46 * 45 // 2), finest_rate(45 * 44 // 2)) == (0.01, 0.02)


def test_score_is_the_documented_formula(model):
    rng, scorer = np.random.default_rng(0), model.calibration.scorer
    vectors = unit(rng.standard_normal((2, model.embedding_size)))
    probe, speaker = Voiceprint(vectors[0], 2.0, 1.0, 12.0), Voiceprint(vectors[1], 15.0, 0.0, 30.0)
    directions, z = unit(vectors - scorer.centres[::-1]), 0
    for side in directions:
        nearest = sorted(scorer.cohort @ side)[::-1][3 : 3 + scorer.nearest]
        z += (directions[0] @ directions[1] - np.mean(nearest)) / np.std(nearest) / 2
    z += directions[0] @ directions[1] * scorer.usual[0] - scorer.usual[1]
    p, e = traits_of([probe, speaker]).T
    expected = np.exp(p @ scorer.slope @ e) * z + p @ scorer.offset @ e
    assert model.score(probe, speaker) == pytest.approx(expected, abs=1e-3)


def test_a_speaker_who_is_in_the_cohort_scores_as_one_who_is_not(model):
    scorer, rng = model.calibration.scorer, np.random.default_rng(0)
    takes = (
        unit(scorer.cohort[7] + rng.normal(0, 0.03, (2, model.embedding_size))) + scorer.centres[0]
    )
    own = np.argsort(scorer.cohort @ scorer.cohort[7])[-3:]
    scores = []
    for each in (scorer, replace(scorer, cohort=np.delete(scorer.cohort, own, axis=0))):
        sides = each.sides(takes, np.ones((4, 2)) * [[1], [0.4], [0], [0]])
        scores.append(each.exact(sides[:1], sides[1:])[0])
    assert scores[0] == pytest.approx(scores[1], rel=0.25)


def test_calibration_carries_over_to_new_speakers():
    rng = np.random.default_rng(0)

    def heard(centre, treatment):
        seconds, spread = (1.0, 1.6) if treatment == "shortest" else (5.0, 1.0)
        return Voiceprint(unit(centre + spread * rng.standard_normal(32)), seconds, 0.0, 30.0)

    centres = rng.standard_normal((400, 32))
    clips = [
        Clip(Path(f"{s}-{take}"), str(s), role="probe" if take else "enrol")
        for s in range(100)
        for take in range(4)
    ]
    prints = {
        kind: {clip: heard(centres[int(clip.speaker)], kind) for clip in clips}
        for kind in TREATMENTS
    }
    calibration, _ = fit_calibration(clips, prints)
    seldom_probed = [clip for clip in clips if clip.role == "enrol" or clip.speaker in ("0", "1")]
    coarse, _ = fit_calibration(seldom_probed, prints)
    assert (calibration.tail.finest_rate, coarse.tail.finest_rate) == (0.005, 0.1)

    def sides(treatment):
        new = [heard(centre, treatment) for centre in centres[100:]]
        return calibration.scorer.sides(np.array([each.embedding for each in new]), traits_of(new))

    for treatment in ("clean", "shortest"):
        probes, gallery, own = sides(treatment), sides("clean"), np.eye(300, dtype=bool)
        scores = np.array(
            [calibration.scorer.scores(probes[i : i + 1], gallery) for i in range(300)]
        )
        cllr, least = Ranking(scores.ravel(), own.ravel()).cllr()
        assert cllr < least + 0.05
        assert 0.001 < np.mean(scores[~own] >= calibration.tail.threshold(0.01, 1).score) < 0.01


def test_a_refit_from_few_speakers_keeps_the_finer_rates_and_never_loosens_them():
    few = ImpostorQuantiles.fit([np.random.default_rng(1).normal(-1, 1, 2000)], 1000).backed_by(
        TAIL
    )
    few.require(0.001)
    assert few.threshold(0.001, 1).score >= TAIL.threshold(0.001, 1).score
    assert few.threshold(0.01, 1).score < TAIL.threshold(0.01, 1).score
