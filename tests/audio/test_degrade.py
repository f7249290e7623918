from pathlib import Path

import numpy as np
import pytest
import scipy.signal

from tembr.audio import codecs, degrade, effects, resynthesis
from tembr.audio.decode import read_whole
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.sound.pitch import FRAME_SAMPLES, pitch_hz

SPEECH = read_whole(Path(__file__).parents[2] / "examples" / "john-1.wav")[:48_000]
CHANGES = {
    "room": lambda x, rng: degrade.reverberated(x, degrade.synthetic_room(rng, rt60_seconds=0.2)),
    "microphone": lambda x, rng: degrade.coloured(x, degrade.microphone(rng, depth_db=4)),
    "clipped": lambda x, rng: degrade.clipped(x),
    "loss": lambda x, rng: degrade.with_lost_packets(x, rng, share=0.05),
    "suppressed": lambda x, rng: resynthesis.suppressed(x),
    "whispered": resynthesis.whispered,
    "gsm": lambda x, rng: codecs.gsm(x),
    "g723": lambda x, rng: codecs.g723(x),
    "opus": lambda x, rng: codecs.opus(x),
    "detuned": lambda x, rng: effects.detuned(x),
    "aliased": lambda x, rng: effects.aliased(x),
}


def loudness(samples):
    return np.exp(BUILT_IN_FRONT_END.log_mel(samples)[:, 10:50] / 4).sum(axis=1)


@pytest.mark.parametrize("name", CHANGES)
def test_speech_changes_but_keeps_its_timing_and_about_its_level(name):
    changed = CHANGES[name](SPEECH, np.random.default_rng(0))
    assert degrade.rms(changed - SPEECH) > 0.005 * degrade.rms(SPEECH)
    assert 0.25 < degrade.rms(changed) / degrade.rms(SPEECH) < 4
    assert np.corrcoef(loudness(changed), loudness(SPEECH))[0, 1] > 0.8


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("length", [1, 255, 256, 16_001])
def test_silence_of_any_length_stays_silent_and_as_long(name, length):
    changed = CHANGES[name](np.zeros(length, np.float32), np.random.default_rng(0))
    assert (changed.shape, changed.dtype) == ((length,), np.float32)
    assert np.abs(changed).max() < 0.01


def test_a_synthetic_room_decays_at_about_its_stated_time():
    tail = degrade.synthetic_room(np.random.default_rng(0), rt60_seconds=0.6, direct_db=6)[1:]
    left_db = 10 * np.log10(np.cumsum(tail[::-1] ** 2)[::-1])
    assert left_db[0] == pytest.approx(-6, abs=0.1)
    seconds_for_20_db = (np.argmax(left_db < -31) - np.argmax(left_db < -11)) / 16_000
    assert 3 * seconds_for_20_db == pytest.approx(0.6, rel=0.25)


def test_colouring_follows_its_curve():
    noise = np.random.default_rng(0).standard_normal(5000, np.float32)
    hz, power = scipy.signal.welch(degrade.coloured(noise, 1.0 * (degrade.CURVE_HZ < 6000)), 16_000)
    assert power[(hz > 5700) & (hz < 5900)].min() > 1000 * power[hz > 6200].max()


def test_the_suppressor_removes_steady_noise_and_at_no_strength_changes_nothing():
    hiss = 0.01 * np.random.default_rng(0).standard_normal(16_000, np.float32)
    assert degrade.rms(resynthesis.suppressed(hiss)) < degrade.rms(hiss) / 5
    assert resynthesis.suppressed(SPEECH, strength=0) == pytest.approx(SPEECH, abs=1e-5)


def test_a_whisper_has_lost_its_pitch():
    def voiced_share(samples):
        narrow = scipy.signal.resample_poly(samples, 1, 2)
        frames = np.lib.stride_tricks.sliding_window_view(narrow, FRAME_SAMPLES)[::80]
        return (pitch_hz(frames) > 0).mean()

    whisper = resynthesis.whispered(SPEECH, np.random.default_rng(0))
    assert voiced_share(whisper) < voiced_share(SPEECH) / 2
