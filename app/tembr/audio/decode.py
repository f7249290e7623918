"""Turns a source into blocks of bounded size, at the one rate that the models take."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
import soxr

from tembr.audio.container import unreadable
from tembr.audio.source import Source, measure
from tembr.audio.track import Silence, Sound
from tembr.core.audio_options import MAX_RATE_HZ, MIN_RATE_HZ
from tembr.core.errors import TembrError
from tembr.core.types import RATE_HZ, Floats, Samples

MAX_CHANNELS = 8
_BLOCK_SAMPLES = 10 * RATE_HZ
_CHUNK_SAMPLES = 32_768
# Some tools write integers into a float file unscaled. Anything larger is not sound.
_LARGEST_SAMPLE = 2.0**31


@dataclass(frozen=True)
class Block:
    """The number of channels can change from one block to the next."""

    samples: Floats  # (channels, samples) at RATE_HZ
    clipped_share: Floats  # (channels,)

    def cut(self, start: int, end: int | None = None) -> "Block":
        return replace(self, samples=self.samples[:, start:end])


class _Piece(NamedTuple):
    samples: Floats  # (samples, channels) at RATE_HZ
    peak: Floats  # (channels,), before resampling
    clipped_seconds: Floats  # (channels,), spent at the peak


def _require_usual(channels: int, rate_hz: int) -> None:
    if not 0 < channels <= MAX_CHANNELS or not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise TembrError(
            "unreadable_audio",
            f"The audio has {channels} channels at {rate_hz} Hz. Tembr takes up to "
            f"{MAX_CHANNELS} channels at {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz.",
        )


def _chunks(frames: Iterable[av.AudioFrame]) -> Iterator[Floats]:
    """(samples, channels) as floats."""
    # Packed, because PyAV cannot address eight planes.
    converter = av.AudioResampler(format="flt", frame_size=_CHUNK_SAMPLES, threads=1)
    for frame in chain(frames, [None]):
        if frame is not None:
            frame.pts = None
        try:
            converted = converter.resample(frame)
        except av.FFmpegError as error:
            raise unreadable() from error
        yield from map(_array, converted)


def _array(frame: av.AudioFrame) -> Floats:
    chunk = frame.to_ndarray().reshape(frame.samples, -1).astype(np.float32, copy=False)
    if not np.abs(chunk).max() <= _LARGEST_SAMPLE:
        raise TembrError("invalid_samples", "The audio holds NaN, infinite or impossible samples.")
    return chunk


def _unclipped(samples: Floats) -> _Piece:
    return _Piece(samples, np.zeros(samples.shape[1]), np.zeros(samples.shape[1]))


def _resampled(frames: Iterable[av.AudioFrame], channels: int, rate_hz: int) -> Iterator[_Piece]:
    _require_usual(channels, rate_hz)
    resampler = None if rate_hz == RATE_HZ else soxr.ResampleStream(rate_hz, RATE_HZ, channels)
    for chunk in _chunks(frames):
        level = np.abs(np.ascontiguousarray(chunk.T))
        peak = level.max(axis=1)
        # A lossy codec makes flat tops overshoot full scale.
        ceiling = np.where(peak < 2, np.minimum(peak, 1), peak)
        counts = np.array([np.count_nonzero(row) for row in level > 0.995 * ceiling[:, None]])
        yield _Piece(
            resampler.resample_chunk(chunk) if resampler else chunk, peak, counts / rate_hz
        )
    if resampler:
        yield _unclipped(resampler.resample_chunk(np.empty((0, channels), np.float32), last=True))


def _silent(silence: Silence) -> Iterator[_Piece]:
    _require_usual(silence.channels, RATE_HZ)
    for left in range(round(silence.seconds * RATE_HZ), 0, -_CHUNK_SAMPLES):
        yield _unclipped(np.zeros((min(left, _CHUNK_SAMPLES), silence.channels), np.float32))


def _form(sound: Sound) -> tuple[av.AudioLayout, int, str] | None:
    if isinstance(sound, Silence):
        return None
    return sound.layout, sound.sample_rate, sound.format.name


def _pieces(sounds: Iterable[Sound]) -> Iterator[_Piece]:
    """Each stretch of one form has its own converters."""
    for form, stretch in groupby(sounds, _form):
        if form is None:
            yield from chain.from_iterable(map(_silent, cast(Iterator[Silence], stretch)))
        else:
            layout, rate_hz, _ = form
            yield from _resampled(
                cast(Iterator[av.AudioFrame], stretch), layout.nb_channels, rate_hz
            )


def _block(pieces: list[_Piece]) -> Block:
    samples = np.ascontiguousarray(np.concatenate([piece.samples for piece in pieces]).T)
    peaks = np.array([piece.peak for piece in pieces])
    at_peak = np.array([piece.clipped_seconds for piece in pieces])
    clipped_seconds = (at_peak * (peaks >= 0.9 * peaks.max(axis=0))).sum(axis=0)
    # A scrap of a block would seem clipped by its one largest sample.
    return Block(samples, clipped_seconds / max(samples.shape[1] / RATE_HZ, 0.5))


def _track_blocks(sounds: Iterable[Sound]) -> Iterator[Block]:
    for _, pieces in groupby(_pieces(sounds), lambda piece: len(piece.peak)):
        gathered, length = [], 0
        for piece in pieces:
            gathered.append(piece)
            length += len(piece.samples)
            if length >= _BLOCK_SAMPLES:
                yield _block(gathered)
                gathered, length = [], 0
        if length:
            yield _block(gathered)


def changed_channels(before: int, after: int) -> TembrError:
    return TembrError(
        "unreadable_audio",
        f"The audio changes from {before} to {after} channels on the way, so its sides cannot be "
        "followed. Send its parts one by one.",
    )


def _side_by_side(tracks: list[Iterator[Block]]) -> Iterator[Block]:
    """The tracks' channels in order. A track that has ended is silent."""
    waiting = [next(track, None) for track in tracks]
    widths = [len(block.samples) if block else 1 for block in waiting]
    _require_usual(sum(widths), RATE_HZ)
    while any(waiting):
        length = min(block.samples.shape[1] for block in waiting if block)
        taken = []
        for index, (block, width) in enumerate(zip(waiting, widths, strict=True)):
            if block is None:
                taken.append(Block(np.zeros((width, length), np.float32), np.zeros(width)))
                continue
            if len(block.samples) != width:
                raise changed_channels(width, len(block.samples))
            taken.append(block.cut(0, length))
            is_spent = block.samples.shape[1] == length
            waiting[index] = next(tracks[index], None) if is_spent else block.cut(length)
        yield Block(
            np.concatenate([block.samples for block in taken]),
            np.concatenate([block.clipped_share for block in taken]),
        )


def blocks(source: Source) -> Iterator[Block]:
    is_empty = True
    for tracks in source.files:
        own = [_track_blocks(sounds) for sounds in tracks]
        for block in own[0] if len(own) == 1 else _side_by_side(own):
            is_empty = False
            yield block
    if is_empty:
        raise TembrError("unreadable_audio", "The file holds no audio that can be decoded.")


def widened(block: Block, channels: int) -> Block:
    """A stretch in mono is heard on every channel, as a player has it."""
    if len(block.samples) == channels:
        return block
    if len(block.samples) != 1:
        raise changed_channels(*sorted((len(block.samples), channels)))
    return Block(block.samples.repeat(channels, axis=0), block.clipped_share.repeat(channels))


def require_channel(channel: int | None, channels: int) -> None:
    if channel is not None and channel >= channels:
        raise TembrError(
            "no_such_channel",
            f"There is no channel {channel}: the audio has {channels}, and 0 is the first.",
        )


def read_whole(path: Path, channel: int | None = None) -> Samples:
    """One channel of a file to train on, speech or not: the loudest, if none is named."""
    try:
        with path.open("rb") as file:
            decoded = list(blocks(measure(file)))
        channels = max(len(block.samples) for block in decoded)
        require_channel(channel, channels)
        samples = np.concatenate([widened(block, channels).samples for block in decoded], axis=1)
    except TembrError as error:
        raise TembrError(error.code, f"{path}: {error.detail}") from error
    loudest = np.square(samples).sum(axis=1).argmax()
    return np.array(samples[loudest if channel is None else channel], np.float32)
