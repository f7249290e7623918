from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.sound.speech import SpeechStream, speech_of
from tests.support.sounds import hiss, voice

# Long enough for three passages, with speech across their edges.
CALL = np.concatenate([hiss(7, 1e-3), voice("john-3"), hiss(5, 1e-3), voice("cori-1")])


def streamed(pieces, detector, *, looking=False):
    stream = SpeechStream(detector)
    for piece in pieces:
        stream.feed(piece)
        if looking:
            stream.speech()
    return stream.speech()


def assert_same(first, second):
    for name in ("samples", "log_mel", "is_speech", "frame_numbers"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


@settings(max_examples=15)
@given(st.lists(st.integers(0, len(CALL)), max_size=8), st.booleans())
def test_cutting_the_input_and_looking_meanwhile_change_nothing(detector, cuts, looking):
    pieces = np.split(CALL, sorted(cuts))
    assert_same(streamed(pieces, detector, looking=looking), speech_of(CALL, detector))


@pytest.mark.parametrize("piece_ms", [20, 100, 250])
def test_the_small_pieces_of_a_call_give_the_speech_of_the_whole(detector, piece_ms):
    speech = streamed(np.split(CALL, range(0, len(CALL), 16 * piece_ms)), detector)
    assert speech.seconds > 8
    assert_same(speech, speech_of(CALL, detector))


def test_segments_tell_when_the_speech_was(detector):
    speech, john_seconds = speech_of(CALL, detector), len(voice("john-3")) / 16000
    first = [segment for segment in speech.segments if segment.end < 7 + john_seconds + 2]
    assert first[0].start == pytest.approx(7, abs=0.3)
    assert first[-1].end == pytest.approx(7 + john_seconds, abs=0.5)
    assert speech.segments[len(first)].start == pytest.approx(12 + john_seconds, abs=0.3)
    assert sum(end - start for start, end in speech.segments) == pytest.approx(speech.seconds)


def test_every_kept_frame_is_the_recordings_frame_of_that_number(detector):
    speech = speech_of(CALL, detector)
    later = speech.only(speech.frame_numbers > 1500)
    for each in (speech, later):
        expected = BUILT_IN_FRONT_END.log_mel(CALL)[each.frame_numbers]
        np.testing.assert_allclose(each.log_mel, expected, atol=1e-3)
    np.testing.assert_allclose(BUILT_IN_FRONT_END.log_mel(later.samples), later.log_mel, atol=1e-3)


def test_a_detector_for_other_features_is_refused(detector):
    other = asdict(replace(BUILT_IN_FRONT_END, frame_samples=400))
    with pytest.raises(TembrError, match="other features"):
        SpeechDetector(detector.file.changed({"front_end": other}, {}))
