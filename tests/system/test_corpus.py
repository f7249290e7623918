"""Fails when the shipped models get clearly worse. docs/accuracy.md has today's figures."""

import json

import pytest

from tembr.audio.clip_reader import read_sounds
from tembr.core.sound.speech import speech_of
from tests.support.programs import tembr
from tests.support.sounds import ROOT

CORPUS = ROOT.parent / "shared/corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="the speech corpus is not in ../shared")


def evaluated(manifest, *options):
    done = tembr("evaluate", CORPUS / manifest, "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def figures():
    return evaluated("test.csv")


@pytest.mark.parametrize(
    ("condition", "most"), [("clean", 0.036), ("phone", 0.049), ("noisy", 0.046), ("short", 0.044)]
)
def test_voiceprints_tell_speakers_apart_and_are_calibrated(figures, condition, most):
    measured = figures["voiceprint"][condition]
    assert (measured["target_trials"], measured["other_trials"]) == (640, 23908)
    assert measured["eer"]["value"] < most
    assert measured["eer_of_accepted"]["value"] < most - 0.01
    assert measured["cllr"] < measured["min_cllr"] + 0.06


def test_strangers_are_turned_away_in_every_condition(figures):
    assert len(figures["voiceprint"]) == 6
    for condition, measured in figures["voiceprint"].items():
        for rate in ("identify_strangers_matched", "verify_false_accept_same_gender"):
            assert measured[rate]["value"] <= 0.02, (condition, rate)


def test_honest_speakers_get_through(figures):
    assert figures["voiceprint"]["clean"]["identify_right"]["value"] > 0.58
    assert figures["other_voice_check"]["honest_batches_refused"]["value"] < 0.025
    assert figures["other_voice_check"]["mixed_batches_caught"]["value"] > 0.8
    for condition, most in (("clean", 0.01), ("phone", 0.01), ("noisy", 0.03)):
        assert figures["voiceprint"][condition]["probes_refused"]["value"] < most


@pytest.mark.parametrize(
    ("condition", "method", "most"),
    [("clean", "codes", 0.03), ("clean", "fused", 0.018), ("phone", "fused", 0.018)],
)
def test_gender_on_books(figures, condition, method, most):
    errors = figures["gender"][condition]["errors"][method]["books"]
    assert (errors["male"]["value"] + errors["female"]["value"]) / 2 <= most


def test_gender_does_not_rest_on_the_network_where_that_fails():
    errors = evaluated("test.csv", "--condition", "both-hum")["gender"]["hum"]["errors"]
    assert max(each["value"] for each in errors["fused"]["books"].values()) < 0.1


def test_the_rate_holds_on_unfamiliar_populations():
    measured = evaluated("field.csv", "--condition", "clean")["voiceprint"]["clean"]
    by_group = [each["verify_false_accept"]["value"] for each in measured["by_group"].values()]
    assert (len(by_group), max(by_group) <= 0.015) == (4, True)
    assert measured["identify_strangers_matched"]["value"] <= 0.02
    assert measured["verify_false_accept_alone"]["value"] <= 0.03
    assert measured["verify_false_reject"]["value"] <= 0.12
    assert measured["eer_by_group"]["moods"]["value"] <= 0.06


def test_spectrum_method_on_phrases():
    measured = evaluated("phrases.csv", "--condition", "clean")["spectrum"]["spectrum"]
    assert measured["top_1"]["same-phrase"]["value"] >= 0.96
    assert measured["top_1"]["other-phrase"]["value"] >= 0.85
    assert measured["normality"]["h"]["tests"] == 30


def test_recorded_noise_and_music_are_not_speech(detector):
    seconds = [speech_of(noise, detector).seconds for noise in read_sounds(CORPUS / "noise/test")]
    assert seconds == [0, 0, 0, 0]
