"""Every form of one recording gives the decision of the clean file."""

import struct

import numpy as np
import pytest
import soxr

from tests.support.calls import ask
from tests.support.sounds import ROOT, encoded, hiss, saved, stereo, voice

JOHN = voice("john-3")
CLEAN = saved(JOHN)


def with_lengths(length):
    return (
        CLEAN[:4] + struct.pack("<I", length) + CLEAN[8:40] + struct.pack("<I", length) + CLEAN[44:]
    )


def with_chunks():
    body = (
        CLEAN[8:36] + b"bext" + struct.pack("<I", 7) + b"\xff" * 8 + CLEAN[36:] + b"note\2\0\0\0hi"
    )
    return b"RIFF" + struct.pack("<I", len(body)) + body


FORMS = {
    **{
        f"wav {hz} Hz": lambda hz=hz: saved(JOHN, hz)
        for hz in (8000, 11025, 22050, 44100, 48000, 96000, 192000)
    },
    **{
        f"wav {kind}": lambda kind=kind: saved(JOHN, 16000, kind)
        for kind in ("PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "MS_ADPCM")
    },
    **{
        f"wav {kind}": lambda kind=kind: saved(JOHN, 8000, kind)
        for kind in ("ULAW", "ALAW", "IMA_ADPCM", "GSM610")
    },
    **{
        kind: lambda kind=kind: saved(JOHN, 44100, format=kind)
        for kind in ("WAVEX", "RF64", "W64", "FLAC", "AIFF", "AU", "CAF", "NIST", "MP3")
    },
    "wav with extra chunks": with_chunks,
    "wav of length zero": lambda: with_lengths(0),
    "wav of length 0xFFFFFFFF": lambda: with_lengths(0xFFFFFFFF),
    "unscaled float": lambda: saved(JOHN * 32768, subtype="FLOAT"),
    "vorbis": lambda: saved(JOHN, 44100, "VORBIS", "OGG"),
    "opus": lambda: encoded(JOHN, "ogg", "libopus"),
    "mp3 with tags and cover": lambda: (
        encoded(JOHN, "mp3", "libmp3lame", picture="mjpeg") + b"TAG".ljust(128)
    ),
    "amr": (ROOT / "tests/data/john-3.amr").read_bytes,
    "aac": lambda: encoded(JOHN, "adts", "aac"),
    "m4a with its index last": lambda: encoded(JOHN, "ipod", "aac"),
    "fragmented m4a": lambda: encoded(
        JOHN, "mp4", "aac", options={"movflags": "empty_moov", "frag_duration": "500000"}
    ),
    "a browser's webm": lambda: encoded(JOHN, "webm", "libopus", options={"live": "1"}),
    "mp4 video": lambda: encoded(JOHN, "mp4", "aac", picture="libx264"),
    "matroska video": lambda: encoded(JOHN, "matroska", "libopus", picture="mpeg4"),
    **{
        f"{container} with {codec}": lambda pair=(container, codec): encoded(
            JOHN, *pair, rate_hz=44100
        )
        for container, codec in (
            ("wv", "wavpack"),
            ("avi", "mp2"),
            ("asf", "wmav2"),
            ("flv", "aac"),
            ("mpeg", "mp2"),
            ("mpegts", "aac"),
            ("3gp", "aac"),
            ("mov", "alac"),
        )
    },
    "very quiet": lambda: saved(JOHN / 100),
    "very quiet float": lambda: saved(JOHN / 1e4, subtype="FLOAT"),
    "clipped": lambda: saved(np.clip(JOHN * 6, -1, 1)),
    "dc offset": lambda: saved(JOHN / 2 + 0.4),
    "a minute of silence first": lambda: saved(np.concatenate([np.zeros(16000 * 58), JOHN])),
    "a minute of hiss first": lambda: saved(np.concatenate([hiss(61, 0.002), JOHN])),
    "upsampled": lambda: saved(soxr.resample(soxr.resample(JOHN, 16000, 8000), 8000, 16000), 48000),
    "stereo": lambda: saved(stereo(JOHN, JOHN * 0.7), 44100),
    "stereo from two microphones": lambda: saved(stereo(JOHN, np.pad(np.diff(JOHN), (40, 0)))),
    "left silent": lambda: saved(stereo(JOHN * 0, JOHN)),
    "left louder but only hiss": lambda: saved(stereo(hiss(5, 0.2), JOHN)),
    "opposed polarity": lambda: saved(stereo(JOHN, -JOHN)),
    "eight channels": lambda: saved(np.tile(JOHN[:, None], 8), format="FLAC"),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_files_answers(enrolled, form):
    content = FORMS[form]()
    reply = ask(enrolled, "/identify", content).json()
    # These codecs leave too little of a voice for a search without a gallery to be sure.
    found = reply["candidates"][0] if form in ("amr", "wav GSM610") else reply
    assert (found.get("speaker_id"), reply.get("truncated")) == ("john", False), reply
    assert reply["speech_seconds"] == pytest.approx(
        ask(enrolled, "/gender", CLEAN).json()["speech_seconds"], abs=0.6
    )
    assert ask(enrolled, "/gender", content).json()["gender"] == "male"


@pytest.mark.parametrize(
    "form", ["wav 44100 Hz", "wav GSM610", "FLAC", "AIFF", "MP3", "vorbis", "opus", "matroska"]
)
def test_a_file_cut_short_is_used_and_the_reply_says_so(enrolled, form):
    content = encoded(JOHN, form, "libopus") if form == "matroska" else FORMS[form]()
    reply = ask(enrolled, "/identify", content[: len(content) * 4 // 5]).json()
    assert (reply["candidates"][0]["speaker_id"], reply["truncated"]) == ("john", True)
    assert 2 < reply["speech_seconds"] < 4.3


def test_quality_tells_what_is_wrong(enrolled):
    def quality(content):
        return ask(enrolled, "/gender", content).json()["quality"]

    clean = quality(CLEAN)
    assert (clean["snr_db"] > 25, clean["clipped_share"] < 1e-3, clean["bandwidth_hz"] > 7000) == (
        True,
    ) * 3
    assert quality(saved(JOHN + hiss(9, JOHN.std() / 10**0.5)[: len(JOHN)]))[
        "snr_db"
    ] == pytest.approx(11, abs=3)
    assert quality(FORMS["clipped"]())["clipped_share"] == pytest.approx(
        np.mean(np.abs(JOHN) > 1 / 6), abs=0.005
    )
    assert quality(FORMS["upsampled"]())["bandwidth_hz"] == pytest.approx(3900, abs=300)
