"""`start`, `end`, and audio with no header."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tembr.audio.headerless import HeaderlessDecoder
from tembr.audio.reader import AudioReader, Upload
from tembr.core.audio_options import AudioOptions, Headerless
from tests.support.calls import ask, enrol, refusal, who
from tests.support.sounds import encoded, saved, voice

JOHN, OTHER = voice("john-3"), voice("ljspeech-3")
IN_TURN = saved(np.concatenate([np.pad(OTHER, (0, 16000 * 22 - len(OTHER))), JOHN]))
BARE = {
    "mulaw": (saved(JOHN, 8000, "ULAW", "RAW"), 8000),
    "alaw": (saved(JOHN, 8000, "ALAW", "RAW"), 8000),
    "s16le": (saved(JOHN, 44100, "PCM_16", "RAW"), 44100),
    "gsm": (saved(JOHN, 8000, "GSM610", "RAW"), 8000),
    "g722": (encoded(JOHN, "g722", "g722", rate_hz=16000), 16000),
}


@pytest.mark.parametrize("encoding", BARE)
def test_headerless_audio_is_taken_when_it_is_named(enrolled, encoding):
    content, rate_hz = BARE[encoding]
    reply = ask(enrolled, "/identify", content, encoding=encoding, sample_rate=rate_hz).json()
    found = reply["candidates"][0] if encoding == "gsm" else reply  # as in test_formats
    assert (found["speaker_id"], reply["truncated"], reply["channel"]) == ("john", False, 0)
    clean = ask(enrolled, "/gender", "john-3").json()
    assert reply["speech_seconds"] == pytest.approx(clean["speech_seconds"], abs=0.3)


def test_g722_is_16_khz_even_when_named_as_sdp_names_it(enrolled):
    assert who(enrolled, BARE["g722"][0], encoding="g722", sample_rate=8000) == "john"


@settings(max_examples=25)
@given(st.sampled_from(list(BARE)), st.lists(st.integers(0, 3000), max_size=30))
def test_headerless_pieces_of_any_size_give_the_same_samples(encoding, cuts):
    content, rate_hz = BARE[encoding]

    def samples(ends):
        decoder = HeaderlessDecoder(Headerless(encoding, rate_hz))
        pieces = [content[start:end] for start, end in zip([0, *ends], [*ends, 3300], strict=True)]
        return np.hstack([frame.to_ndarray() for each in pieces for frame in decoder.feed(each)])

    np.testing.assert_array_equal(samples(sorted(cuts)), samples([]))


@pytest.mark.parametrize(
    ("content", "fields", "cause"),
    [
        ("mulaw", {"encoding": "mulaw"}, "needs a `sample_rate`"),
        ("mulaw", {"encoding": "mulaw", "sample_rate": 8}, "needs a `sample_rate`"),
        ("mulaw", {"sample_rate": 8000}, "needs `encoding`"),
        ("mulaw", {"encoding": "opus", "sample_rate": 8000}, "encoding"),
        ("mulaw", {"encoding": "gsm"}, "33-byte frames"),
        ("gsm", {"encoding": "gsm", "sample_rate": 16000}, "is 8000"),
        ("wav", {"encoding": "mulaw", "sample_rate": 8000}, "has a header"),
        ("wav", {"start": 3, "end": 3}, "later than"),
        ("wav", {"start": -1}, "start"),
        ("wav", {"start": "nan"}, "start"),
        ("wav", {"end": "inf"}, "end"),
        ("wav", {"start": 60}, "past the end of the audio, at 5.3"),
    ],
)
def test_fields_that_do_not_fit_are_refused_by_name(enrolled, content, fields, cause):
    response = ask(enrolled, "/gender", BARE.get(content, ["john-3"])[0], **fields)
    assert refusal(response)[0] == 422
    assert cause in response.json()["detail"]


def test_start_and_end_pick_the_speaker(enrolled):
    assert who(enrolled, IN_TURN, end=21) == "ljspeech"
    assert who(enrolled, IN_TURN, start=21.5) == "john"
    assert who(enrolled, IN_TURN, start=21.5, end=900) == "john"
    for narrow in ({"start": 1, "end": 1.2}, {"start": 1.006, "end": 1.007}):
        reply = ask(enrolled, "/identify", IN_TURN, **narrow).json()
        assert reply["decision"] == "insufficient_speech"


def test_times_count_from_the_start_of_the_file(detector):
    def speech(content, **options):
        upload = Upload("", io.BytesIO(content))
        return next(AudioReader(detector, 60).read([upload], AudioOptions(**options))).speech

    alone, within = speech(saved(JOHN[:64000])), speech(IN_TURN, start_seconds=22, end_seconds=26)
    np.testing.assert_allclose(within.segments, np.add(alone.segments, 22))
    assert within.digest == alone.digest


def test_only_the_audio_up_to_end_counts_against_the_limit(start):
    client = start(max_audio_minutes=0.2)
    assert refusal(ask(client, "/gender", IN_TURN)) == (413, "audio_too_long")
    reply = enrol(client, "her", IN_TURN, IN_TURN, end=5.5).json()
    assert [each["channel"] for each in reply["recordings"]] == [0]
