from dataclasses import replace

import numpy as np
import pytest

from tembr.audio import codecs, degrade, resynthesis
from tembr.audio.replays import Replayer, at_tempo
from tembr.core.sound.speech import MAX_SPEECH_SECONDS, speech_of
from tembr.core.voiceprint.fingerprint import Fingerprint, ProbePrint
from tembr.core.voiceprint.replay import find_reuses
from tests.support.sounds import VOICES, hiss, voice

TAKES = [f"{name}-{take}" for name in VOICES for take in (1, 2, 3)]
HEARD = [f"{name}-{take}" for name in VOICES for take in (1, 2)]
SECOND = 16000


@pytest.fixture(scope="module")
def print_of(detector):
    return lambda samples: ProbePrint.of(speech_of(np.asarray(samples, np.float32), detector))


@pytest.fixture(scope="module")
def stored(print_of):
    return [Fingerprint.from_bytes(print_of(voice(name)).fingerprint.to_bytes()) for name in HEARD]


def middle(name, seconds=1.5):
    return voice(name)[SECOND + 77 :][: int(seconds * SECOND)]


def reused(probe, stored):
    return {HEARD[reuse.recording] for reuse in find_reuses(probe, stored)}


CHANGES = {
    "quieter and inverted": lambda x: x * -0.01,
    "phone": degrade.telephone,
    "gsm": codecs.gsm,
    "mp3": codecs.mp3,
    "opus": lambda x: codecs.opus(x, bits_per_second=16000),
    "slower tempo": lambda x: at_tempo(x, 0.95),
    "faster tempo": lambda x: at_tempo(x, 1.05),
    **{
        f"speed {speed}": lambda x, speed=speed: degrade.played_at(x, speed)
        for speed in (0.95, 0.9725, 1.0025, 1.0375, 1.05)
    },
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_piece_names_its_recording(print_of, stored, change):
    for name in HEARD[::2]:
        assert reused(print_of(CHANGES[change](middle(name))), stored) == {name}


def test_a_replay_through_a_room_names_its_recording(print_of, stored):
    rng = np.random.default_rng(0)
    for name in HEARD:
        assert reused(print_of(Replayer().played_aloud(voice(name), rng)), stored) == {name}


def test_the_shortest_speech_that_can_be_verified_is_recognised(print_of, stored, detector):
    for name in HEARD:
        pieces = (middle(name, seconds) for seconds in np.arange(0.5, 1, 0.05))
        piece = next(each for each in pieces if speech_of(each, detector).seconds >= 0.5)
        assert reused(print_of(piece), stored) == {name}


def test_no_recording_reuses_another(print_of):
    probes = [print_of(voice(name)) for name in TAKES]
    for probe in probes:
        assert not find_reuses(probe, [each.fingerprint for each in probes if each is not probe])


def test_each_spliced_piece_is_found_where_it_lies(print_of, stored):
    fresh = voice("john-3")[: 3 * SECOND]
    pieces = [fresh, middle("john-2", 2), np.zeros(4 * SECOND), middle("john-1", 2), fresh[::-1]]
    reuses = find_reuses(print_of(np.concatenate(pieces)), stored)
    assert [HEARD[reuse.recording] for reuse in reuses] == ["john-2", "john-1"]
    assert np.allclose([reuse.segment for reuse in reuses], [(3, 5), (9, 11)], atol=0.4)


def test_a_long_replay_is_one_stretch(print_of):
    long = np.concatenate([voice(name) for name in TAKES[:4]])
    replay = degrade.played_at(long, 1.033)
    (reuse,) = find_reuses(print_of(replay), [print_of(long).fingerprint])
    assert np.allclose(reuse.segment, (0, len(replay) / SECOND), atol=0.5)


def test_words_keep_their_times_across_long_pauses(print_of):
    words = voice("cori-1")[: 4 * SECOND].reshape(8, -1)
    spaced = np.pad(words, ((0, 0), (0, SECOND))).ravel()
    replay = degrade.add_noise(spaced, hiss(12), snr_db=20)[1234:]
    (reuse,) = find_reuses(print_of(replay), [print_of(spaced).fingerprint])
    assert reuse.segment.end - reuse.segment.start > 9


TIMES = np.arange(4 * SECOND) / SECOND
BACKGROUNDS = {
    "hiss": hiss(4),
    "buzz": sum(np.sin(2 * np.pi * 60 * k * TIMES + k * k) / k**0.5 for k in range(1, 60)),
    "tones": np.sin(2 * np.pi * 440 * TIMES) + np.sin(2 * np.pi * 480 * TIMES),
}


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_the_very_same_background_is_no_replay(print_of, background):
    def over(name):
        noise = BACKGROUNDS[background].astype(np.float32)
        return print_of(degrade.add_noise(voice(name)[: len(noise)], noise, snr_db=10))

    for name in VOICES:
        heard = [over(f"{name}-1").fingerprint]
        assert find_reuses(over(f"{name}-1"), heard)
        assert not find_reuses(over(f"{name}-2"), heard)


def test_digital_silence_is_no_replay_even_if_taken_for_speech(detector):
    speech = speech_of(voice("john-1"), detector)
    silent = ProbePrint.of(replace(speech, samples=np.zeros_like(speech.samples)))
    assert not len(silent.fingerprint.ticks)
    assert not find_reuses(silent, [silent.fingerprint])


def test_nothing_stored_or_nothing_said_is_no_replay(print_of, stored):
    nothing = print_of(np.zeros(SECOND))
    assert not find_reuses(nothing, stored)
    assert not find_reuses(print_of(voice("john-1")), [])
    empty = Fingerprint.from_bytes(nothing.fingerprint.to_bytes())
    assert not find_reuses(print_of(voice("john-1")), [empty])


def test_a_fingerprint_does_not_hold_the_spectral_envelope(detector):
    """A whisper of a recording has the same formants and words, and yet other bits."""
    speech = speech_of(voice("ljspeech-1"), detector)
    whisper = resynthesis.whispered(speech.samples, np.random.default_rng(0))
    voiced, whispered = (
        ProbePrint.of(replace(speech, samples=samples)).fingerprint.words
        for samples in (speech.samples, whisper)
    )
    assert np.allclose(np.bitwise_count(voiced ^ whispered).mean(axis=0) / 64, 0.5, atol=0.03)


def test_the_longest_fingerprint_is_small_and_a_piece_is_found_in_it(print_of):
    fresh = [degrade.played_at(voice("john-3"), speed) for speed in np.linspace(0.8, 1.2, 30)]
    probe = print_of(np.concatenate([codecs.gsm(middle("cori-1")), *fresh]))
    assert 0.99 < len(probe.fingerprint.to_bytes()) / (500 * MAX_SPEECH_SECONDS) < 1.01
    (reuse,) = find_reuses(probe, [print_of(voice("cori-1")).fingerprint])
    assert reuse.segment.end < 2


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b"\x02" + b[1:]])
def test_damaged_bytes_are_refused(stored, damage):
    with pytest.raises(ValueError, match="damaged"):
        Fingerprint.from_bytes(damage(stored[0].to_bytes()))
