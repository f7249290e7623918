from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from tembr.audio.conditions import CLEAN, CONDITIONS, ONE_SECOND, treatments_of
from tembr.core.errors import TembrError
from tembr.core.metrics import Ranking
from tembr.core.voiceprint.calibration import ImpostorQuantiles, finest_rate, speakers_needed
from tembr.core.voiceprint.voiceprint import Voiceprint, traits_of, unit
from tembr.manifest import Clip
from tembr.training.voiceprint.fit_calibration import fit_calibration
from tembr.training.voiceprint.whole_rule import with_usual_excess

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


@pytest.mark.parametrize("only_lowers", [True, False])
def test_score_is_the_documented_formula(model, only_lowers):
    scorer = model.calibration.scorer
    cohort, ratio = replace(scorer.cohort, only_lowers=only_lowers), scorer.likelihood_ratio
    # One is unlike the whole cohort, and the other in the thick of it.
    unlike = np.random.default_rng(0).standard_normal(model.embedding_size)
    vectors = unit(np.array([unlike, np.linalg.svd(cohort.members, full_matrices=False)[2][0]]))
    probe, speaker = Voiceprint(vectors[0], 2.0, 1.0, 12.0), Voiceprint(vectors[1], 15.0, 0.0, 30.0)
    directions, z = unit(vectors - cohort.centres[::-1]), 0
    least = np.array([cohort.usual_shift, 1]) / cohort.usual_scale if only_lowers else -1
    for side in directions:
        nearest = sorted(cohort.members @ side)[::-1][3 : 3 + cohort.nearest]
        mean, deviation = np.maximum([np.mean(nearest), np.std(nearest)], least)
        z += (directions[0] @ directions[1] - mean) / deviation / 2
    z += directions[0] @ directions[1] * cohort.usual_scale - cohort.usual_shift
    p, e = traits_of([probe, speaker])
    expected = np.exp(p @ ratio.slope @ e) * z + p @ ratio.offset @ e
    both = cohort.normalised([probe, speaker])
    assert scorer.exact(both[:1], both[1:])[0, 0] == pytest.approx(expected, abs=1e-3)


def test_a_speaker_who_is_in_the_cohort_keeps_most_of_their_score(model):
    scorer, rng = model.calibration.scorer, np.random.default_rng(0)
    cohort = scorer.cohort
    near = unit(cohort.members[7] + rng.normal(0, 0.03, (2, model.embedding_size)))
    takes = [Voiceprint(each + cohort.centres[0], 6.0, 0.0, 30.0) for each in near]
    own = np.argsort(cohort.members @ cohort.members[7])[-3:]
    scores = []
    for each in (cohort, replace(cohort, members=np.delete(cohort.members, own, axis=0))):
        prints = each.normalised(takes)
        scores.append(scorer.exact(prints[:1], prints[1:])[0, 0])
    # Their own members in the shared conditions are more than are skipped.
    assert scores[0] > 0.8 * scores[1] > 6


def test_calibration_carries_over_to_new_speakers():
    rng = np.random.default_rng(0)

    def heard(centre, treatment):
        seconds, spread = (1.0, 1.6) if treatment == ONE_SECOND else (5.0, 1.0)
        return Voiceprint(unit(centre + spread * rng.standard_normal(32)), seconds, 0.0, 30.0)

    centres = rng.standard_normal((400, 32))
    clips = [
        Clip(Path(f"{s}-{take}"), str(s), role="probe" if take else "enrol")
        for s in range(100)
        for take in range(4)
    ]
    everyday = [each for each in CONDITIONS.values() if each.kind == "everyday"]
    prints = {
        kind: {clip: heard(centres[int(clip.speaker)], kind) for clip in clips}
        for kind in treatments_of(everyday)
    }
    calibration, _ = fit_calibration(clips, prints, everyday)
    seldom_probed = [clip for clip in clips if clip.role == "enrol" or clip.speaker in ("0", "1")]
    coarse, _ = fit_calibration(seldom_probed, prints, everyday)
    assert (calibration.impostors.finest_rate, coarse.impostors.finest_rate) == (0.005, 0.1)

    def normalised(treatment):
        new = [heard(centre, treatment) for centre in centres[100:]]
        return calibration.scorer.cohort.normalised(new)

    for treatment in (CLEAN, ONE_SECOND):
        probes, gallery, own = normalised(treatment), normalised(CLEAN), np.eye(300, dtype=bool)
        scores = calibration.scorer.scores(probes, gallery)
        cllr, least = Ranking(scores.ravel(), own.ravel()).cllr()
        assert cllr < least + 0.05
        assert (
            0.001 < np.mean(scores[~own] >= calibration.impostors.threshold(0.01, 1).score) < 0.015
        )


def test_joined_quantiles_keep_the_finer_rates_and_the_stricter_score_at_every_rate():
    wider = ImpostorQuantiles.fit([np.random.default_rng(1).normal(-4, 4, 20_000)], 1000)
    joined = wider.at_least(TAIL)
    joined.require(0.001)
    rates = np.geomspace(1e-9, 0.5, 50)
    stricter = np.maximum(wider.exceeded_by(rates), TAIL.exceeded_by(rates))
    assert np.all(joined.exceeded_by(rates) >= stricter - 1e-9)
    np.testing.assert_allclose(joined.exceeded_by(rates[-15:]), stricter[-15:], atol=0.02)


@pytest.mark.parametrize(("needed", "fitted"), [(9, 1.0), (0.8, 0.8), (-9, 0.5)])
def test_the_gallery_is_set_as_strictly_as_the_worst_condition_needs(model, needed, fitted):
    def condition(usual, most):
        return SimpleNamespace(
            witnessed=np.ones(1, bool),
            usual_excess=lambda: usual,
            holds_the_rate=lambda calibration: calibration.usual_gallery_excess <= most,
        )

    conditions = [condition(0.5, needed), condition(1.5, 9)]
    assert with_usual_excess(model.calibration, conditions).usual_gallery_excess == fitted
