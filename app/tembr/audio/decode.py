"""Decodes audio in blocks of bounded size, at the one rate that the models take."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import av
import numpy as np
import soxr

from tembr.audio.container import Packet, packets, unreadable
from tembr.core.errors import TembrError
from tembr.core.types import RATE_HZ, Floats, Samples

MAX_CHANNELS = 8
MIN_RATE_HZ, MAX_RATE_HZ = 4_000, 384_000
_BLOCK_SECONDS = 30
_CHUNK_SAMPLES = 32_768
# Some tools write integers into a float file unscaled. Anything larger is not sound.
_LARGEST_SAMPLE = 2.0**31


@dataclass(frozen=True)
class Block:
    samples: Floats  # (channels, samples) at RATE_HZ
    clipped_share: Floats  # (channels,)


def _frames(source: Iterable[Packet]) -> Iterator[av.AudioFrame]:
    for packet in source:
        with suppress(av.FFmpegError):  # one damaged packet need not cost the rest
            yield from packet.decode()


def _chunks(frames: Iterator[av.AudioFrame]) -> Iterator[Floats]:
    """(samples, channels) as floats, until the stream ends or changes its format."""
    # Packed, because PyAV cannot address eight planes.
    converter = av.AudioResampler(format="flt", frame_size=_CHUNK_SAMPLES, threads=1)
    with suppress(av.FFmpegError, ValueError):
        for frame in frames:
            frame.pts = None
            yield from map(_array, converter.resample(frame))
    with suppress(av.FFmpegError, ValueError):
        yield from map(_array, converter.resample(None))


def _array(frame: av.AudioFrame) -> Floats:
    chunk = frame.to_ndarray().reshape(frame.samples, -1).astype(np.float32, copy=False)
    if not np.abs(chunk).max() <= _LARGEST_SAMPLE:
        raise TembrError("invalid_samples", "The audio holds NaN, infinite or impossible samples.")
    return chunk


def _peak_and_count(chunk: Floats) -> Floats:
    """(2, channels): the peak, and how many samples sit at it."""
    level = np.abs(np.ascontiguousarray(chunk.T))
    peak = level.max(axis=1)
    # A lossy codec makes flat tops overshoot full scale.
    ceiling = np.where(peak < 2, np.minimum(peak, 1), peak)
    return np.stack([peak, [np.count_nonzero(row) for row in level >= 0.995 * ceiling[:, None]]])


def _block(pieces: list[Floats], peaks: list[Floats], source_samples: int) -> Block:
    peak, count = np.moveaxis(np.array(peaks), 1, 0)
    clipped = (count * (peak >= 0.9 * peak.max(axis=0))).sum(axis=0)
    return Block(np.ascontiguousarray(np.concatenate(pieces).T), clipped / source_samples)


def blocks(source: Iterable[Packet]) -> Iterator[Block]:
    frames = _frames(source)
    first = next(frames, None)
    if first is None:
        raise TembrError("unreadable_audio", "The file holds no audio that can be decoded.")
    channels, rate_hz = first.layout.nb_channels, first.sample_rate
    if channels > MAX_CHANNELS or not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise TembrError(
            "unreadable_audio",
            f"The audio has {channels} channels at {rate_hz} Hz. Tembr takes up to "
            f"{MAX_CHANNELS} channels at {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz.",
        )
    resampler = soxr.ResampleStream(rate_hz, RATE_HZ, channels)
    pieces: list[Floats] = []
    peaks: list[Floats] = []
    source_samples = 0
    for chunk in _chunks(chain([first], frames)):
        if source_samples >= _BLOCK_SECONDS * rate_hz:
            yield _block(pieces, peaks, source_samples)
            pieces, peaks, source_samples = [], [], 0
        pieces.append(chunk if rate_hz == RATE_HZ else resampler.resample_chunk(chunk))
        peaks.append(_peak_and_count(chunk))
        source_samples += len(chunk)
    if not pieces:
        raise unreadable()
    pieces.append(resampler.resample_chunk(np.empty((0, channels), np.float32), last=True))
    yield _block(pieces, peaks, source_samples)


def require_channel(block: Block, channel: int | None) -> None:
    if channel is not None and channel >= len(block.samples):
        raise TembrError(
            "no_such_channel",
            f"There is no channel {channel}: the audio has {len(block.samples)}, "
            "and 0 is the first.",
        )


def read_whole(path: Path, channel: int | None = None) -> Samples:
    """One channel of a file to train on, speech or not: the loudest, if none is named."""
    try:
        with path.open("rb") as file:
            decoded = list(blocks(packets(file)))
        require_channel(decoded[0], channel)
    except TembrError as error:
        raise TembrError(error.code, f"{path}: {error.detail}") from error
    samples = np.concatenate([block.samples for block in decoded], axis=1)
    loudest = np.square(samples).sum(axis=1).argmax()
    return np.array(samples[loudest if channel is None else channel], np.float32)
