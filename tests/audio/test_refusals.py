import socket

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.calls import ask, enrol, listed, refusal, who
from tests.support.sounds import EXAMPLES, encoded, saved, stereo, voice

JOHN, OTHER = voice("john-3"), voice("ljspeech-3")


def after(seconds, samples):
    return np.pad(samples, (16000 * seconds, 0))


def with_sample(value):
    return saved(np.concatenate([JOHN, [value], JOHN]), subtype="FLOAT")


BAD = {
    "empty": (lambda: b"", "empty_file"),
    "text": (lambda: b"Dear bank,\n" * 500, "unreadable_audio"),
    "headerless": (lambda: saved(JOHN)[44:], "unreadable_audio"),
    "headerless µ-law": (lambda: saved(JOHN, 8000, "ULAW", "RAW"), "unreadable_audio"),
    "header alone": (lambda: saved(JOHN)[:44], "unreadable_audio"),
    "m4a that lost its index": (lambda: encoded(JOHN, "ipod", "aac")[:20000], "unreadable_audio"),
    "silent film": (lambda: encoded(None, "mp4", None, picture="mpeg4"), "no_audio_stream"),
    "nan": (lambda: with_sample(np.nan), "invalid_samples"),
    "infinity": (lambda: with_sample(np.inf), "invalid_samples"),
    "huge": (lambda: with_sample(1e30), "invalid_samples"),
    "one sample a second": (
        lambda: saved(JOHN[:999])[:24] + (1).to_bytes(4, "little") + saved(JOHN[:999])[28:],
        "unreadable_audio",
    ),
    "call, in turns": (lambda: saved(stereo(JOHN, after(5, OTHER)), 8000), "ambiguous_channel"),
    "call, both at once": (lambda: saved(stereo(JOHN, OTHER)), "ambiguous_channel"),
    "call, one side faint": (
        lambda: saved(stereo(JOHN / 30, after(2, OTHER))),
        "ambiguous_channel",
    ),
    "call with crosstalk": (
        lambda: saved(stereo(JOHN, after(5, OTHER)) @ [[1, 0.1], [0.1, 1]]),
        "ambiguous_channel",
    ),
    "call, other side late": (
        lambda: saved(stereo(np.tile(JOHN, 36), after(200, OTHER))),
        "ambiguous_channel",
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_audio_is_refused_by_name_and_stores_nothing(enrolled, case):
    make, code = BAD[case]
    content = make()
    response = enrol(enrolled, "new", "john-1", content)
    assert refusal(response) == (422, code)
    assert (response.json()["file_index"], response.json()["file_name"]) == (1, "take-1.wav")
    assert "take-1.wav" in response.json()["detail"]
    assert refusal(ask(enrolled, "/identify", content)) == (422, code)
    assert listed(enrolled) == ["john", "ljspeech"]


def test_channel_picks_the_side_of_a_call(enrolled):
    call = saved(stereo(JOHN, OTHER))
    assert [who(enrolled, call, channel=side) for side in (0, 1)] == ["john", "ljspeech"]
    assert refusal(ask(enrolled, "/gender", call, channel=2)) == (422, "no_such_channel")
    assert refusal(ask(enrolled, "/gender", call, channel=-1)) == (422, "invalid_request")


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:5,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
)
def test_a_playlist_is_refused_and_opens_nothing(enrolled, playlist, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for target in ("john-3.wav", f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"):
            response = enrolled.post(
                "/identify", files={"file": ("a.m3u8", playlist.format(target))}
            )
            assert refusal(response) == (422, "unreadable_audio")
        with pytest.raises(BlockingIOError):
            listener.accept()


SHORT = JOHN[:24000]
ORIGINALS = [
    saved(SHORT),
    saved(stereo(SHORT, SHORT), 8000, "FLOAT"),
    saved(SHORT, 8000, "GSM610"),
    *(saved(SHORT, format=kind) for kind in ("FLAC", "MP3", "OGG", "AIFF", "CAF")),
    encoded(SHORT, "webm", "libopus"),
    encoded(SHORT, "mp4", "aac", picture="mpeg4"),
    encoded(SHORT, "mpegts", "aac"),
]


@st.composite
def damaged_files(draw):
    content = bytearray(draw(st.sampled_from(ORIGINALS)))
    places = st.integers(0, 100) | st.integers(0, len(content)) | st.integers(-1500, -1)
    for place, patch in draw(
        st.lists(st.tuples(places, st.binary(min_size=1, max_size=6)), max_size=8)
    ):
        content[place : place + len(patch)] = patch
    return bytes(content[: draw(st.none() | st.integers(0, len(content)))])


@pytest.mark.parametrize("path", ["/enroll", "/identify", "/verify", "/gender"])
def test_damaged_files_never_fail_the_server(start, path):
    client = start(max_failed_attempts=0)
    enrol(client, "john", "john-1")

    @settings(max_examples=120)
    @given(damaged_files())
    def check(content):
        if path == "/enroll":
            response = enrol(client, "new", content, mode="replace")
        else:
            response = ask(
                client, path, content, **({"speaker_id": "john"} if path == "/verify" else {})
            )
        assert response.status_code in (200, 201, 413, 422), response.text
        if response.status_code == 200 and path == "/verify":
            reply = response.json()
            assert (reply["score"] is None) == (reply["decision"] == "insufficient_speech")

    check()
