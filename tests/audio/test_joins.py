"""No audio is dropped in silence: joined files, changes on the way, wrong lengths, and damage."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile

from tembr.audio.decode import blocks
from tembr.audio.reader import AudioReader, Upload
from tembr.audio.source import measure
from tembr.core.audio_options import AudioOptions
from tembr.core.errors import TembrError
from tests.support.calls import ask, refusal
from tests.support.sounds import ROOT, encoded, id3_tag, saved, stereo, voice

JOHN = voice("john-3")[:48000]
NO_COUNT = {"write_xing": "0", "id3v2_version": "0"}
FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "500000"}
WRITERS = {
    **{
        kind: lambda samples, hz, kind=kind: saved(samples, hz, format=kind)
        for kind in ("WAV", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "OGG", "MP3")
    },
    **{
        name: lambda samples, hz, form=form, options=options: encoded(
            samples, *form, rate_hz=hz, options=options
        )
        for name, form, options in (
            ("tagged mp3", ("mp3", "libmp3lame"), None),
            ("bare mp3", ("mp3", "libmp3lame"), NO_COUNT),
            ("aac", ("adts", "aac"), None),
            ("opus", ("ogg", "libopus"), None),
            ("flac in ogg", ("ogg", "flac"), None),
            ("webm", ("webm", "libopus"), None),
            ("live webm", ("webm", "libopus"), {"live": "1"}),
            ("flac in matroska", ("matroska", "flac"), None),
            ("m4a", ("ipod", "aac"), None),
            ("fragmented m4a", ("mp4", "aac"), FRAGMENTS),
            ("flv", ("flv", "aac"), None),
            ("asf", ("asf", "wmav2"), None),
        )
    },
}


def decoded(content):
    """Seconds, and whether some are known to be missing."""
    source = measure(io.BytesIO(content))
    return sum(block.samples.shape[1] for block in blocks(source)) / 16000, source.damage.found


def whole(seconds):
    return pytest.approx(seconds, abs=0.3), False


@pytest.mark.parametrize("form", WRITERS)
def test_files_joined_at_different_rates_are_heard_whole(form):
    write = WRITERS[form]
    assert decoded(write(JOHN, 48000) + write(JOHN[:32000], 16000)) == whole(5)


@pytest.mark.parametrize(
    "forms", ["WAV OGG", "WAV FLAC", "OGG opus", "opus WAV", "MP3 WAV", "m4a webm", "AIFF WAV"]
)
def test_files_of_different_formats_are_heard_whole(forms):
    assert decoded(b"".join(WRITERS[form](JOHN, 16000) for form in forms.split())) == whole(6)


@pytest.mark.parametrize("forms", [("aac", "bare mp3"), ("bare mp3", "aac")])
def test_a_change_of_codec_with_no_header_is_not_passed_over(forms):
    assert decoded(b"".join(WRITERS[form](JOHN, 16000) for form in forms))[1]


def test_a_cut_in_a_later_files_header_shows():
    assert decoded(saved(JOHN) + saved(JOHN)[:30]) == (3, True)


def test_joined_amr_keeps_its_pauses():
    content = (ROOT / "tests/data/john-3.amr").read_bytes()
    assert decoded(content * 2) == whole(2 * len(voice("john-3")) / 16000)


@pytest.mark.parametrize("form", ["WAV", "OGG", "MP3"])
@pytest.mark.parametrize("channel", [{}, {"channel": 1}])
def test_speech_on_both_sides_of_a_change_of_channels_counts(enrolled, form, channel):
    mono, both = WRITERS[form](JOHN, 16000), WRITERS[form](stereo(JOHN, JOHN), 44100)
    once = ask(enrolled, "/gender", mono).json()["speech_seconds"]
    reply = ask(enrolled, "/gender", mono * 4 + both + mono, **channel).json()
    assert (reply["speech_seconds"], reply["truncated"]) == (
        pytest.approx(6 * once, rel=0.1),
        False,
    )


def test_a_change_between_several_channels_is_refused(enrolled):
    content = b"".join(saved(np.tile(JOHN[:, None], count)) for count in (2, 3))
    response = ask(enrolled, "/gender", content)
    assert refusal(response) == (422, "unreadable_audio")
    assert "2 to 3 channels" in response.json()["detail"]


def test_a_wav_header_on_every_piece_of_a_stream_changes_no_sample():
    pieces = b"".join(saved(piece) for piece in np.split(JOHN, 15))
    heard = np.concatenate([block.samples[0] for block in blocks(measure(io.BytesIO(pieces)))])
    np.testing.assert_array_equal(heard, JOHN)


@pytest.mark.parametrize("form", ["WAV", "AIFF", "FLAC", "OGG", "m4a", "webm", "aac"])
def test_tags_before_the_header_are_passed_over(form):
    assert decoded(id3_tag() + id3_tag(70000) + bytes(100) + WRITERS[form](JOHN, 16000)) == whole(3)


@pytest.mark.parametrize("form", ["WAV", "AIFF", "OGG", "FLAC", "MP3", "bare mp3", "aac"])
@pytest.mark.parametrize(
    "tail", [b"TAG".ljust(128), id3_tag(3000), bytes(1000), id3_tag() + b"TAG".ljust(128)], ids=len
)
def test_tags_and_padding_at_the_end_are_not_damage(form, tail):
    assert decoded(WRITERS[form](JOHN, 16000) + tail) == whole(3)


def restated(form, chunk, layout, length, further=0):
    content = bytearray(saved(JOHN, format=form))
    struct.pack_into(layout, content, content.index(chunk) + len(chunk) + further, length)
    return bytes(content)


@pytest.mark.parametrize(
    "change",
    [
        ("WAV", b"data", "<I", 8000),
        ("WAV", b"data", "<I", 90000),
        ("WAV", b"data", "<I", 96036),
        ("WAV", b"data", "<I", 0x7FFFF000),
        ("WAV", b"RIFF", "<I", 36),
        ("RF64", b"ds64", "<Q", 8000, 12),
        ("CAF", b"data", ">q", -1),
        ("AU", b"\0\0\0\x18", ">I", 8000),
        ("AU", b"\0\0\0\x18", ">i", -1),
    ],
    ids=str,
)
def test_a_stale_or_missing_length_loses_nothing(change):
    assert decoded(restated(*change)) == (3, False)


@pytest.mark.parametrize("change", [("AIFF", b"SSND", ">I", 8008), ("CAF", b"data", ">q", 8004)])
def test_a_stale_length_that_ffmpeg_obeys_is_refused(change):
    with pytest.raises(TembrError, match="goes on past the end"):
        decoded(restated(*change))


class Pipe(io.RawIOBase):
    content = b""

    def writable(self):
        return True

    def write(self, piece):
        self.content += bytes(piece)
        return len(piece)


@pytest.mark.parametrize(
    "form",
    [
        "wav pcm_s16le",
        "au pcm_s16be",
        "caf pcm_s16be",
        "flac flac",
        "wv wavpack",
        "mp3 libmp3lame",
        "ogg libopus",
        "matroska aac",
        "avi pcm_s16le",
        "asf wmav2",
        "flv aac",
    ],
)
def test_a_file_written_to_a_pipe_is_whole(form):
    format, codec = form.split()
    with av.open(pipe := Pipe(), "w", format) as container:
        stream = container.add_stream(codec, 48000, layout="mono", bit_rate=64000)
        frame = av.AudioFrame.from_ndarray(np.array(JOHN)[None], "flt", "mono")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux(stream.encode(frame) + stream.encode())
    assert decoded(pipe.content) == whole(3)


def test_an_mp3_whose_bit_rate_misleads_is_whole():
    quiet_first = np.pad(JOHN, (32000, 0))
    buffer = io.BytesIO()
    soundfile.write(
        buffer, quiet_first, 16000, format="MP3", bitrate_mode="VARIABLE", compression_level=0
    )
    assert decoded(buffer.getvalue().replace(b"Xing", b"\0\0\0\0")) == whole(5)


@pytest.mark.parametrize("form", [form for form in WRITERS if form not in ("m4a", "asf")])
@pytest.mark.parametrize("kept_share", [0.7, 0.96])
def test_a_cut_shows_in_every_format(form, kept_share):
    content = WRITERS[form](JOHN, 16000)
    seconds, truncated = decoded(content[: int(len(content) * kept_share)])
    assert 0.9 < seconds < 3.1
    assert truncated


@pytest.mark.parametrize("form", ["FLAC", "OGG", "opus", "live webm", "bare mp3", "aac", "m4a"])
def test_a_hole_in_the_middle_shows(form):
    content = bytearray(WRITERS[form](np.tile(JOHN, 3), 16000))
    content[len(content) // 2 : len(content) // 2 + 2500] = bytes(2500)
    seconds, truncated = decoded(bytes(content))
    assert seconds > 7
    assert truncated


def test_a_pause_that_the_recorder_left_out_keeps_its_length(detector):
    buffer = io.BytesIO()
    with (
        av.open(io.BytesIO(WRITERS["webm"](JOHN, 48000))) as source,
        av.open(buffer, "w", "webm") as container,
    ):
        stream = container.add_stream_from_template(source.streams[0])
        for packet in list(source.demux())[:-1]:
            packet.stream = stream
            packet.pts = packet.dts = packet.pts + (4000 if packet.pts > 1000 else 0)
            container.mux(packet)
    [heard] = AudioReader(detector, 60).read([Upload("", buffer)], AudioOptions())
    assert (heard.speech.segments[-1].end, heard.truncated) == whole(7)


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "W64", "AIFF", "AU", "CAF", "NIST"])
def test_whatever_libsndfile_writes_is_read_right_or_refused(format):
    read_right = 0
    for subtype in soundfile.available_subtypes(format):
        for endian in ("FILE", "BIG", "LITTLE"):
            try:
                soundfile.write(buffer := io.BytesIO(), JOHN, 16000, subtype, endian, format)
            except (ValueError, soundfile.LibsndfileError):
                continue
            try:
                source = measure(buffer)
                heard = np.concatenate([block.samples[0] for block in blocks(source)])
            except TembrError:
                continue
            assert np.corrcoef(heard[:46000], JOHN[:46000])[0, 1] > 0.9, (subtype, endian)
            assert not source.damage.found, (subtype, endian)
            read_right += 1
    assert read_right >= 6


@pytest.mark.parametrize(
    ("subtype", "endian", "cause"),
    [
        ("PCM_16", "BIG", "big-endian"),
        ("NMS_ADPCM_32", "FILE", "NMS"),
        ("G721_32", "FILE", "G.721"),
    ],
)
def test_a_form_that_ffmpeg_misreads_is_refused_by_name(enrolled, subtype, endian, cause):
    soundfile.write(buffer := io.BytesIO(), JOHN, 8000, subtype, endian, "WAV")
    response = ask(enrolled, "/gender", buffer.getvalue())
    assert refusal(response) == (422, "unreadable_audio")
    assert cause in response.json()["detail"]
