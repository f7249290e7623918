"""Made-up voiceprints: a voice, the day's noise, and a part that conditions add to everyone."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tembr.core.voiceprint.gallery_witness import GalleryFindings, GallerySample
from tembr.core.voiceprint.scoring import NormalisedVoiceprints
from tembr.core.voiceprint.unfamiliar import threshold_rises
from tembr.core.voiceprint.voiceprint import Voiceprint, unit


class Population:
    def __init__(self, model, *, shared, decoys_share_it=True):
        self._model, self._rng = model, np.random.default_rng(0)
        self.condition = self._direction()
        self._shared = np.sqrt(shared / (1 - shared)) * self.condition
        self._in_decoys = self._shared * decoys_share_it

    def _direction(self):
        # A random blend of the cohort, so that strangers' cosines spread as real ones do.
        members = self._model.calibration.scorer.cohort.members
        return unit(self._rng.standard_normal(len(members)) @ members)

    def voices(self, count):
        return [self._direction() for _ in range(count)]

    def heard(self, voices, unlike=0.5):
        centre, prints = self._model.calibration.scorer.cohort.centres[0], []
        for voice in voices:
            own = unit(unit(voice + unlike * self._direction()) + self._shared)
            decoys = unit(np.array(self.voices(2)) + self._in_decoys)
            prints.append(Voiceprint(own + centre, 8.0, 0.0, 30.0, decoys + centre))
        return self._model.normalised(prints)


def thresholds(model, probes, enrolled, gallery=None):
    calibration = model.calibration
    findings = gallery and GallerySample.of(calibration, gallery).findings(
        calibration, probes, enrolled
    )
    rises = threshold_rises(calibration, probes, enrolled, findings)
    return calibration.impostors.threshold(0.01, 1).score + rises


def passes(model, probes, enrolled, gallery=None):
    scores = model.calibration.scorer.exact(probes, enrolled)
    return scores >= thresholds(model, probes, enrolled, gallery)


def assert_rate_holds(model, people, *, with_gallery):
    customers = people.voices(30)
    enrolled, owners, strangers = map(people.heard, (customers, customers, people.voices(300)))
    unguarded = model.calibration.scorer.exact(strangers, enrolled)
    assert np.mean(unguarded >= model.calibration.impostors.threshold(0.01, 1).score) > 0.05
    gallery = enrolled if with_gallery else None
    assert passes(model, strangers, enrolled, gallery).mean() < 0.015
    assert np.diag(passes(model, owners, enrolled, gallery)).mean() > 0.8


@pytest.mark.parametrize("with_gallery", [False, True])
def test_decoys_hold_the_rate_from_the_first_customer(model, with_gallery):
    assert_rate_holds(model, Population(model, shared=0.3), with_gallery=with_gallery)


def test_the_gallery_holds_the_rate_where_the_decoys_show_nothing(model):
    people = Population(model, shared=0.35, decoys_share_it=False)
    assert_rate_holds(model, people, with_gallery=True)


def with_landmarks(model, *directions):
    return SimpleNamespace(calibration=replace(model.calibration, landmarks=np.array(directions)))


def test_a_landmark_holds_the_rate_alone_where_the_decoys_show_nothing(model):
    people = Population(model, shared=0.35, decoys_share_it=False)
    # Real ones explain about two thirds of what a condition adds to a cosine.
    landmark = unit(people.condition + 0.7 * people.voices(1)[0])
    knowing = with_landmarks(model, *people.voices(2), landmark)
    assert_rate_holds(knowing, people, with_gallery=False)


def test_a_landmark_needs_both_sides_to_lie_towards_it(model):
    odd, plain = (Population(model, shared=share, decoys_share_it=False) for share in (0.5, 0))
    enrolled, probes = odd.heard(odd.voices(20)), plain.heard(plain.voices(20))
    towards, away = (with_landmarks(model, sign * odd.condition) for sign in (1, -1))

    def gain(knowing, side):
        return thresholds(knowing, side, enrolled) - thresholds(model, side, enrolled)

    assert np.median(gain(towards, enrolled)) > 5 > 0.2 > np.median(gain(towards, probes))
    assert not gain(away, enrolled).any()


def test_the_less_a_gallery_is_like_the_pair_the_more_the_decoys_count(model):
    people, calibration = Population(model, shared=0.15), model.calibration
    probes, enrolled = people.heard(people.voices(40)), people.heard(people.voices(40))

    def mean_rise(likeness):
        upper_half = np.full((40, 40), calibration.usual_gallery_excess + likeness)
        findings = GalleryFindings(np.full((40, 40), -9.0), upper_half, np.ones((40, 40), bool))
        return threshold_rises(calibration, probes, enrolled, findings).mean()

    alone = threshold_rises(calibration, probes, enrolled).mean()
    assert alone > mean_rise(-9) == mean_rise(-3) > mean_rise(0) > mean_rise(3) > mean_rise(30) == 0


@pytest.mark.parametrize("others", [0, 5, 30])
def test_one_voice_under_many_ids_does_not_lock_its_owner_out(model, others):
    people = Population(model, shared=0)
    [owner] = people.voices(1)
    enrolled = people.heard([owner] * 60 + people.voices(others))
    assert passes(model, people.heard([owner] * 20), enrolled[:1], enrolled).all()


def test_unlike_recordings_of_one_voice_neither_raise_its_threshold_nor_lower_the_others(model):
    people = Population(model, shared=0)
    [owner], others = people.voices(1), people.voices(9)
    # As with CAM++, whose single recordings seldom score as well as a whole enrolment.
    demanding = SimpleNamespace(calibration=replace(model.calibration, usual_owner_score=20))
    enrolled, probes = people.heard([owner, *others]), people.heard([owner] * 10 + others)
    crowded = NormalisedVoiceprints.stacked([enrolled, people.heard([owner] * 12, unlike=0.7)])
    before, after = (thresholds(demanding, probes, enrolled, each) for each in (enrolled, crowded))
    assert np.abs(after - before).max() < 0.5


def test_one_voice_under_many_ids_does_not_dilute_the_gallery(model):
    people = Population(model, shared=0.35, decoys_share_it=False)
    enrolled = people.heard(people.voices(20) + people.voices(1) * 200)
    strangers = people.heard(people.voices(50))
    before, after = (
        thresholds(model, strangers, enrolled[:1], gallery) for gallery in (enrolled[:20], enrolled)
    )
    assert np.mean(after - before) > -0.15


def test_odd_enrolments_do_not_make_a_small_gallery_trusted(model):
    odd = Population(model, shared=0.5)
    gallery = odd.heard(odd.voices(20))
    assert not GallerySample.of(model.calibration, gallery).suffices
    plain = Population(model, shared=0)
    assert GallerySample.of(model.calibration, plain.heard(plain.voices(20))).suffices


def test_a_few_relatives_raise_a_threshold_by_little(model):
    people = Population(model, shared=0)
    [owner] = people.voices(1)
    relatives = [unit(owner + 1.3 * each) for each in people.voices(3)]
    enrolled = people.heard([owner, *relatives, *people.voices(30)])
    assert passes(model, people.heard([owner] * 20), enrolled[:1], enrolled).all()


def test_strangers_in_a_strong_condition_are_not_taken_for_one_voice(model):
    people = Population(model, shared=0.62, decoys_share_it=False)
    enrolled = people.heard(people.voices(30))

    def voices(usual_owner_score):
        calibration = replace(model.calibration, usual_owner_score=usual_owner_score)
        return len(set(GallerySample.of(calibration, enrolled).voices))

    assert voices(0) < 15 < 25 < voices(7.5)
