"""Measures an upload without decoding it, and finds what its container says is wrong."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import BinaryIO

from av.audio.stream import AudioStream
from av.container import InputContainer

from tembr.audio.container import (
    Damage,
    Packet,
    allowed_hours,
    demuxed,
    opened,
    oversized_header,
    unfinished,
    unreadable,
    watching,
)
from tembr.audio.framing import ending
from tembr.audio.headerless import HeaderlessDecoder
from tembr.audio.joins import joined_files, kind_of
from tembr.audio.part import Part
from tembr.audio.track import Sound, Track
from tembr.core.audio_options import Headerless
from tembr.core.errors import TembrError
from tembr.core.types import Seconds

# Encoder delay and padding make stated lengths differ from true ones by less than this.
LENGTH_TOLERANCE_SECONDS = 0.3
# Where a header counts the samples, how far short a whole file may fall. FFmpeg guesses the
# length of other formats from their size or their last timestamp.
_SHORTFALL_SECONDS = {
    **dict.fromkeys(["flac", "wv", "au", "nistsphere"], 0.02),
    "mov": LENGTH_TOLERANCE_SECONDS,
}
_MP3_COUNT = re.compile(rb"(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f](....)", re.DOTALL)
# These mark the packet that a cut left incomplete. Others mark whole files from a pipe too.
_MARKS_CUTS = ("aac", "mov", "flv", "avi", "mpeg")
_MISREAD = {
    ("wav", "\x38\0\0\0"): "NMS ADPCM",
    ("w64", "\x38\0\0\0"): "NMS ADPCM",
    ("wav", "\x40\0\0\0"): "G.721 ADPCM in WAV",
    ("w64", "\x40\0\0\0"): "G.721 ADPCM in W64",
    ("au", "\x1a\0\0\0"): "G.723 ADPCM at 40 kbit/s",
}
# Work that holds no audio still counts against the limit.
_LEAST_PACKET_SECONDS, _LEAST_FILE_SECONDS = 0.0003, 0.1
_MOST_KEPT_BYTES, _MOST_KEPT_PACKETS = 2**20, 8192
_MOST_INDEX_ENTRIES = 1_000_000  # for each hour allowed
_UNREAD_BYTES = 2048
_HEADERLESS_PIECE_BYTES = 8192

Tracks = list[Iterator[Sound]]


@dataclass(frozen=True)
class Source:
    files: Iterable[Tracks]  # those that were joined, in order; to be read once
    seconds: Seconds
    damage: Damage  # decoding may find more


def _refusal(detail: str) -> TembrError:
    return TembrError("unreadable_audio", detail)


def _misread(form: str) -> TembrError:
    return _refusal(f"The audio is {form}, which Tembr cannot decode. Save it as 16-bit PCM WAV.")


def _format_name(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


@dataclass
class _Tally:
    """Adds up one file's packets, since headers can be wrong."""

    ticks: list[Seconds]  # of each stream
    seconds: Seconds = 0
    packets: int = 0
    size_bytes: int = 0
    last: "Packet | None" = None
    _track_seconds: dict[int, Seconds] = field(default_factory=dict)

    def add(self, packet: Packet) -> None:
        index, ticks = packet.stream_index, packet.duration or 0
        # A length below zero arrives as an unsigned number.
        seconds = max(ticks * self.ticks[index] if ticks < 2**31 else 0, _LEAST_PACKET_SECONDS)
        self._track_seconds[index] = seconds = self._track_seconds.get(index, 0) + seconds
        self.seconds = max(self.seconds, seconds)
        self.packets += 1
        self.size_bytes += packet.size
        self.last = packet


def _is_cut_mp3(part: Part, last: Packet, frames: int) -> bool:
    counted = _MP3_COUNT.search(part.read(0, 64))
    # Some encoders count the frame that holds the count.
    if counted and int.from_bytes(counted[1]) > frames + 1:
        return True
    # A frame's header fixes its length, so an earlier frame like the last shows what it lacks.
    header, position = bytes(last)[:4], last.pos or 0
    earlier = part.read(max(position - _MOST_KEPT_BYTES, 0), min(position, _MOST_KEPT_BYTES) + 2)
    start = earlier.rfind(header) if header[0] == 0xFF else -1
    return start >= 0 and earlier.find(header[:2], start + last.size) > start + last.size


def _is_cut(part: Part, container: InputContainer, tally: _Tally) -> bool:
    name, stream = _format_name(container), container.streams.audio[0]
    if tally.last is None:
        return False
    if name in _MARKS_CUTS and tally.last.is_corrupt:
        return True
    if name == "aac":
        return part.size - tally.size_bytes > _UNREAD_BYTES
    if name == "mp3":
        return _is_cut_mp3(part, tally.last, tally.packets)
    stated_seconds = (stream.duration or 0) * tally.ticks[stream.index]
    return stated_seconds - tally.seconds > _SHORTFALL_SECONDS.get(name, math.inf)


@dataclass(frozen=True)
class _Measurer:
    limit_seconds: Seconds
    checkpoint: Callable[[], None]
    damage: Damage

    def _streams(self, container: InputContainer) -> list[AudioStream]:
        if not container.streams.audio:
            raise TembrError("no_audio_stream", "The file has no audio stream.")
        streams = [each for each in container.streams.audio if each.codec_context is not None]
        if not streams:
            raise unreadable()
        self.damage.found |= len(streams) < len(container.streams.audio)
        name = _format_name(container)
        for (format_name, tag), form in _MISREAD.items():
            if format_name == name and _codec_tag(streams[0]) == tag:
                raise _misread(form)
        # Each track is read through a container of its own, which holds every index.
        entries = len(streams) * sum(len(stream.index_entries) for stream in container.streams)
        if entries > _MOST_INDEX_ENTRIES * allowed_hours(self.limit_seconds):
            raise oversized_header()
        return streams

    def measure(
        self, part: Part, *, until_seconds: Seconds, keep: bool
    ) -> tuple[Iterable[Tracks], Seconds]:
        if kind_of(part) == "rifx":
            raise _misread("big-endian WAV (RIFX)")
        stated = ending(part)
        overrun = stated == "overrun"
        with (
            watching(self.damage),
            opened(part, limit_seconds=self.limit_seconds, overrun=overrun) as container,
        ):
            streams = self._streams(container)
            tracks = Track.all_of(streams, _format_name(container))
            tally = _Tally([float(stream.time_base or 0) for stream in container.streams])
            kept: list[Packet] | None = [] if keep and len(streams) == 1 else None
            for packet in demuxed(container, streams, self.damage):
                self.checkpoint()
                tally.add(packet)
                if kept is not None:
                    kept.append(packet)
                    if tally.packets > _MOST_KEPT_PACKETS or tally.size_bytes > _MOST_KEPT_BYTES:
                        kept = None
                if tally.seconds > until_seconds:
                    kept = None
                    break
            else:
                self.damage.found |= stated == "cut" or _is_cut(part, container, tally)
                if overrun and _stopped_early(part, tally):
                    raise unfinished()
        if kept is not None:
            return [[tracks[0].sounds(kept, self.damage, self.checkpoint)]], tally.seconds
        return self._reopened(part, len(tracks), overrun), tally.seconds

    def _reopened(self, part: Part, count: int, overrun: bool) -> Iterator[Tracks]:
        """A container for each track, since a file may store one track after the other."""
        with ExitStack() as stack:
            tracks = []
            for index in range(count):
                self.checkpoint()
                container = stack.enter_context(
                    opened(part, limit_seconds=self.limit_seconds, overrun=overrun)
                )
                streams = self._streams(container)
                track = Track.all_of(streams, _format_name(container))[index]
                packets = demuxed(container, [streams[index]], self.damage)
                tracks.append(track.sounds(packets, self.damage, self.checkpoint))
            yield tracks


def _codec_tag(stream: AudioStream) -> str:
    try:
        return stream.codec_context.codec_tag
    except UnicodeDecodeError:  # PyAV reads the number as ASCII
        return ""


def _stopped_early(part: Part, tally: _Tally) -> bool:
    last = tally.last
    return last is None or part.size - (last.pos or 0) - last.size > _UNREAD_BYTES


def _headerless(whole: Part, form: Headerless, checkpoint: Callable[[], None]) -> Source:
    if kind_of(whole):
        detail = "The file has a header, which tells its encoding. Leave out `encoding`."
        raise TembrError("invalid_request", detail)
    decoder = HeaderlessDecoder(form)

    def sounds() -> Iterator[Sound]:
        for offset in range(0, whole.size, _HEADERLESS_PIECE_BYTES):
            checkpoint()
            yield from decoder.feed(whole.read(offset, _HEADERLESS_PIECE_BYTES))

    damage = Damage(not decoder.is_whole(whole.size))
    return Source([[sounds()]], decoder.seconds_in(whole.size), damage)


def measure(
    file: BinaryIO,
    *,
    headerless: Headerless | None = None,
    limit_seconds: Seconds = math.inf,
    end_seconds: Seconds = math.inf,
    keep: bool = True,
    checkpoint: Callable[[], None] = lambda: None,
) -> Source:
    """Stops once past the limit or the end.

    With `keep`, a small file's packets stay in memory, which spares a second pass over it.
    """
    whole = Part.whole(file)
    if not whole.size:
        raise TembrError("empty_file", "The file is empty.")
    if headerless:
        return _headerless(whole, headerless, checkpoint)
    measurer = _Measurer(limit_seconds, checkpoint, Damage())
    until_seconds = min(limit_seconds, end_seconds + LENGTH_TOLERANCE_SECONDS)
    files: list[Iterable[Tracks]] = []
    seconds = 0.0
    for count, part in enumerate(joined_files(whole, checkpoint)):
        if count * _LEAST_FILE_SECONDS > limit_seconds:
            raise _refusal(f"The upload is more than {count} files joined. Save it as one.")
        try:
            tracks, own_seconds = measurer.measure(
                part, until_seconds=until_seconds - seconds, keep=keep and not count
            )
        except TembrError:
            if part.size > _UNREAD_BYTES or part == whole:
                raise
            # A scrap beside other files is padding, or a header in which a cut fell.
            measurer.damage.found |= kind_of(part) is not None
            continue
        files.append(tracks)
        seconds += own_seconds
        if seconds > until_seconds:
            break
    if not files:
        raise unreadable()
    return Source((tracks for each in files for tracks in each), seconds, measurer.damage)
