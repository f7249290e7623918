"""The example voices, and the many ways to save them."""

import io
from functools import cache
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
VOICES = ("ljspeech", "john", "cori")


@cache
def voice(name):
    samples = soundfile.read(EXAMPLES / f"{name}.wav", dtype="float32")[0]
    samples.flags.writeable = False
    return samples


def saved(samples, rate_hz=16000, subtype=None, format="WAV"):
    """16 kHz samples, as libsndfile writes them."""
    buffer = io.BytesIO()
    resampled = samples if rate_hz == 16000 else soxr.resample(samples, 16000, rate_hz)
    soundfile.write(buffer, resampled, rate_hz, subtype, format=format)
    return buffer.getvalue()


def wav(name):
    return (EXAMPLES / f"{name}.wav").read_bytes()


def encoded(samples, format, codec, *, rate_hz=48000, picture=None, options=None):
    """16 kHz samples, as FFmpeg writes them. `picture` is the codec of a video stream."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format, options=options) as container:
        container.metadata["title"] = "Дзвінок"
        sound = (
            container.add_stream(codec, rate_hz, layout="mono", bit_rate=64000) if codec else None
        )
        if picture:
            video = container.add_stream(picture, 5, width=64, height=64)
            video.pix_fmt = "yuvj420p" if picture == "mjpeg" else "yuv420p"
            for _ in range(1 if picture == "mjpeg" else 25):
                container.mux(
                    video.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8)))
                )
            container.mux(video.encode())
        if sound:
            frame = av.AudioFrame.from_ndarray(np.array(samples)[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            container.mux(sound.encode(frame) + sound.encode())
    return buffer.getvalue()


def stereo(left, right):
    length = max(len(left), len(right))
    return np.stack([np.pad(side, (0, length - len(side))) for side in (left, right)], axis=1)


def hiss(seconds, level=0.05, seed=0):
    return level * np.random.default_rng(seed).standard_normal(int(16000 * seconds), np.float32)


def speaker_folders(folder, speeds):
    """A made-up population: each example voice at each speed is a speaker with three clips."""
    for name in VOICES:
        for speed in speeds:
            (own := folder / f"{name}-{speed:.2f}").mkdir(parents=True)
            for take in (1, 2, 3):
                samples = soxr.resample(voice(f"{name}-{take}"), 16000 * speed, 16000)
                (own / f"{take}.wav").write_bytes(saved(samples[:64000]))
    return folder


def with_tracks(format, codec, *tracks, delays=(0, 0)):
    """Each of the 16 kHz signals as an audio track of its own, starting so many seconds late."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format) as container:
        streams = [container.add_stream(codec, 48000, layout="mono") for _ in tracks]
        for stream, samples, delay in zip(streams, tracks, delays, strict=True):
            frame = av.AudioFrame.from_ndarray(np.array(samples, np.float32)[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 16000 * delay
            container.mux(stream.encode(frame) + stream.encode())
    return buffer.getvalue()


def id3_tag(size=20):
    return b"ID3\3\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(size)
