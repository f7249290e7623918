from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

from tembr.audio.conditions import CONDITIONS, Surroundings
from tembr.audio.decode import read_whole
from tembr.audio.degrade import telephone
from tembr.core.graph import Graph
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.sound.speech import speech_of
from tembr.training.sound.wordless_voices import laughter_from
from tests.support.calls import ask, enrol, refusal
from tests.support.programs import missing
from tests.support.sounds import VOICES, hiss, saved, voice

T = np.arange(16000 * 8) / 16000


def tones(*frequencies_hz):
    return 0.1 * sum(np.sin(2 * np.pi * hz * T) for hz in frequencies_hz)


def melody():
    hz = 220 * 2 ** (np.array([0, 4, 7, 12, 9, 5, 2, 7])[(T * 3).astype(int) % 8] / 12)
    return (
        0.1
        * sum(np.sin(2 * np.pi * k * hz * T) / k for k in range(1, 8))
        * np.exp(-(T * 3 % 1) * 3)
    )


def bursts(pitch_hz, formants_hz, *, each_seconds, sounding_share):
    """One vowel in bouts of four, its pitch falling within each burst."""
    done = np.minimum(T % each_seconds / each_seconds / sounding_share, 1)
    cycles = np.cumsum(pitch_hz * (1.1 - 0.2 * done) * (1 + 0.1 * np.sin(2 * T))) / 16000
    sound = (np.diff(cycles // 1, prepend=0) + hiss(8, 0.03)) * np.sin(np.pi * done)
    for hz in formants_hz:
        sound = lfilter([1], [1, -1.94 * np.cos(2 * np.pi * hz / 16000), 0.94], sound)
    return 0.05 * sound / sound.std() * (T / each_seconds % 6 < 4) + hiss(8, 0.0005)


NOT_SPEECH = {
    "laughter": bursts(250, (850, 1500, 2900), each_seconds=0.2, sounding_share=0.7),
    "crying": bursts(400, (1000, 1800, 3300), each_seconds=0.7, sounding_share=0.8),
    "barking": bursts(250, (600, 1300, 2400), each_seconds=0.45, sounding_share=0.5),
    "silence": T * 0,
    "one sample": np.ones(1) / 2,
    "hiss": hiss(8),
    "hum": tones(50, 100, 150, 250, 350),
    "dial tone": tones(350, 440),
    "ring tone": tones(440, 480) * (T % 3 < 1),
    "key tones": np.where(T % 0.8 < 0.4, tones(697, 1209), tones(852, 1477)) * (T % 0.2 < 0.12),
    "melody": melody(),
    "rumble": lfilter([0.05], [1, -0.99], hiss(8, 0.3)) * (1.2 + np.sin(T)),
    "chirps": 0.2 * np.sin(2 * np.pi * (3000 * T + 25 * np.sin(40 * T))) * (T % 0.5 < 0.2),
}


@pytest.mark.parametrize("kind", NOT_SPEECH)
def test_sound_without_speech_is_never_judged_or_enrolled(enrolled, kind):
    for rate_hz in (16000, 8000) if kind != "one sample" else (16000,):
        content = saved(NOT_SPEECH[kind], rate_hz)
        identified = ask(enrolled, "/identify", content).json()
        assert (identified["decision"], identified["candidates"]) == ("insufficient_speech", [])
        assert (
            ask(enrolled, "/verify", content, speaker_id="john").json()["decision"]
            == "insufficient_speech"
        )
        assert ask(enrolled, "/gender", content).json()["gender"] == "unknown"
        assert refusal(enrol(enrolled, "new", content)) == (422, "no_speech")


@pytest.mark.parametrize("name", VOICES)
def test_laughter_in_a_real_voice_is_not_speech(detector, name):
    laughter = laughter_from(voice(f"{name}-1"), 80000, np.random.default_rng(0))
    assert speech_of(laughter, detector).seconds == 0


def asterisk(pattern):
    return sorted(Path("/usr/share/asterisk").glob(pattern)) or missing(f"Asterisk's {pattern}")


def test_real_hold_music_is_not_speech(detector):
    for path in asterisk("moh/*.wav"):
        assert speech_of(read_whole(path), detector).seconds < 0.3, path


def test_real_telephone_prompts_are_speech(detector):
    prompts = [read_whole(path) for path in asterisk("sounds/en_US*/vm-*.wav")[:60]]
    shares = [
        speech_of(each, detector).seconds / (len(each) / 16000)
        for each in prompts
        if len(each) > 24000
    ]
    assert len(shares) > 10
    assert min(shares) > 0.5


@pytest.mark.parametrize("condition", ["both-room", "both-whisper", "one-second"])
def test_distorted_speech_is_still_found(detector, condition):
    treatment, around = CONDITIONS[condition].probe, Surroundings(np.random.default_rng(0), ())
    for name in VOICES:
        samples = voice(f"{name}-1")[16000:][: int(16000 * (treatment.first_seconds or 4))]
        heard = treatment.apply(samples, around)
        assert speech_of(heard, detector).seconds > 0.55 * len(heard) / 16000, name


@pytest.mark.parametrize(
    ("log_odds", "found_by_format"),
    [
        ([6] * 3, {1: True, 2: True}),
        ([4] * 11, {1: False, 2: False}),
        ([4] * 12, {1: False, 2: True}),
        ([1.5] * 100, {1: False, 2: False}),
    ],
)
def test_each_format_of_detector_keeps_its_own_limits(
    detector, monkeypatch, log_odds, found_by_format
):
    monkeypatch.setattr(Graph, "__call__", lambda *_: np.array(log_odds))
    for version, found in found_by_format.items():
        own = SpeechDetector(detector.file.changed({"format_version": version}, {}))
        assert own(np.zeros((4 * len(log_odds), 80))).tolist() == [found] * 4 * len(log_odds)


def test_speech_in_noise_by_telephone_is_still_found(detector):
    clean = voice("cori-1")
    noisy = telephone(clean + hiss(9, clean.std() / 10**0.5)[: len(clean)])
    assert speech_of(noisy, detector).seconds == pytest.approx(
        speech_of(clean, detector).seconds, rel=0.15
    )


def test_two_minutes_of_speech_are_used_at_most(enrolled):
    reply = ask(enrolled, "/identify", saved(np.tile(voice("john-3"), 40))).json()
    assert (reply["speaker_id"], reply["speech_seconds"], reply["truncated"]) == (
        "john",
        120,
        False,
    )


def test_kept_samples_and_kept_features_stay_in_step(detector):
    speech = speech_of(np.pad(voice("john-3"), 80000), detector)
    assert len(speech.samples) < len(voice("john-3")) + 16000
    np.testing.assert_allclose(
        BUILT_IN_FRONT_END.log_mel(speech.samples), speech.log_mel, atol=1e-3
    )
