"""16 kHz samples through the real codecs of calls and back, at the same length."""

import io
import subprocess

import av
import numpy as np
import soundfile
import soxr

from tembr.audio.degrade import telephone
from tembr.core.types import NARROW_RATE_HZ, RATE_HZ, Samples


def _round_trip(
    samples: Samples, codec: str, rate_hz: int, bits_per_second: int, options: dict[str, str]
) -> Samples:
    encoder = av.AudioCodecContext.create(codec, "w")
    decoder = av.AudioCodecContext.create(codec, "r")
    assert isinstance(encoder, av.AudioCodecContext)
    assert isinstance(decoder, av.AudioCodecContext)
    encoder.sample_rate = decoder.sample_rate = rate_hz
    encoder.layout = decoder.layout = "mono"
    encoder.format, encoder.bit_rate, encoder.options = "s16", bits_per_second, options
    # The silence at the end pushes out what the codec holds back.
    sent = soxr.resample(np.pad(samples, (0, RATE_HZ // 10)), RATE_HZ, rate_hz)
    integers = np.round(np.clip(sent, -1, 1) * 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(integers[None], "s16", "mono")
    frame.sample_rate = rate_hz
    frames = [heard for packet in encoder.encode(frame) for heard in decoder.decode(packet)]
    received = np.concatenate([heard.to_ndarray()[0] for heard in frames]) / np.float32(32768)
    return np.asarray(soxr.resample(received, frames[0].sample_rate, RATE_HZ)[: len(samples)])


def gsm(samples: Samples) -> Samples:
    """GSM 06.10 at 13 kbit/s, in the telephone band."""
    return telephone(samples, codec="GSM610")


def g723(samples: Samples) -> Samples:
    """G.723.1 at 6.3 kbit/s: a CELP codec like AMR, which needs no other program."""
    return _round_trip(samples, "g723_1", NARROW_RATE_HZ, 6300, {})


def opus(samples: Samples, *, bits_per_second: int = 8000) -> Samples:
    """Opus as a voice call sets it. Under about 9 kbit/s it keeps only the lowest 4 kHz."""
    options = {"application": "voip", "compression_level": "0"}
    return _round_trip(samples, "libopus", RATE_HZ, bits_per_second, options)


def amr(samples: Samples) -> Samples:
    """AMR-NB at 4.75 kbit/s. SoX does it, since PyAV's wheels have no encoder for it."""
    raw, coded = ["-t", "f32", "-r", str(RATE_HZ), "-c", "1", "-"], ["-t", "amr-nb", "-"]
    content = np.pad(samples, (0, RATE_HZ // 10)).astype(np.float32).tobytes()
    for step in ([*raw, "-r", str(NARROW_RATE_HZ), "-C", "0", *coded], [*coded, *raw]):
        command = ["sox", "--no-dither", *step]
        content = subprocess.run(command, input=content, capture_output=True, check=True).stdout
    return np.frombuffer(content, np.float32)[: len(samples)]


def mp3(samples: Samples) -> Samples:
    """MP3 at 16 kbit/s, as call recorders keep their archives."""
    file = io.BytesIO()
    options = {"bitrate_mode": "CONSTANT", "compression_level": 0.93}
    soundfile.write(file, np.pad(samples, (0, RATE_HZ // 10)), RATE_HZ, format="MP3", **options)
    file.seek(0)
    return np.asarray(soundfile.read(file, len(samples), dtype="float32")[0])
