"""Opens an upload with FFmpeg, and measures it without decoding."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from tembr.core.errors import TembrError
from tembr.core.types import Seconds

_OPTIONS = {
    # Self-contained formats only. Playlists and their kin would open other files or addresses.
    "format_whitelist": "wav,w64,aiff,au,caf,nistsphere,flac,wv,mp3,aac,ogg,amr,"
    "mov,matroska,avi,asf,flv,mpeg,mpegts",
    "protocol_whitelist": "none",
    # By default FFmpeg spends longer searching a WAV file for hidden formats than we spend on it.
    "max_probe_packets": "1",
    # Bytes in a WAV packet: that search reads one, and each costs a turn of a Python loop.
    "max_size": "8192",
    # Probing would otherwise decode cover art and video frames, of any size.
    "max_pixels": "1",
}
# Encoder delay and padding make stated lengths differ from true ones by less than this.
LENGTH_TOLERANCE_SECONDS = 0.3
_PIPE_LENGTH = 0x7FFF0000
_MOST_KEPT_BYTES = 2**20
_OGG_PAGE_BYTES = 65_307

Packet: TypeAlias = "av.Packet[AudioStream]"


def unreadable() -> TembrError:
    return TembrError(
        "unreadable_audio",
        "The content is not audio in a format that Tembr reads. Headerless samples, playlists and "
        "damaged headers are refused; send WAV, FLAC, MP3, Ogg, M4A, WebM, AIFF or AMR.",
    )


class _Nameless:
    """Hides a file's name from FFmpeg, which would take the extension as a hint."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.read, self.tell = file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        # A damaged index can point anywhere, and FFmpeg expects a failure to be a number.
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1


@contextmanager
def _opened(file: BinaryIO) -> Iterator[tuple[InputContainer, AudioStream]]:
    if not file.seek(0, os.SEEK_END):
        raise TembrError("empty_file", "The file is empty.")
    file.seek(0)
    try:
        container = av.open(_Nameless(file), "r", options=_OPTIONS, metadata_errors="replace")
    except av.FFmpegError as error:
        raise unreadable() from error
    with container:
        if not container.streams.audio:
            raise TembrError("no_audio_stream", "The file has no audio stream.")
        stream = container.streams.best("audio")
        if not isinstance(stream, AudioStream) or stream.codec_context is None:
            raise unreadable()
        yield container, stream


def _demuxed(container: InputContainer, stream: AudioStream) -> Iterator[Packet]:
    """The stream's packets, as far as the container is whole."""
    # PyAV raises IndexError for a stream that a damaged container announces late.
    with suppress(av.FFmpegError, IndexError):
        yield from container.demux(stream)


def packets(file: BinaryIO) -> Iterator[Packet]:
    with _opened(file) as (container, stream):
        yield from _demuxed(container, stream)


@dataclass(frozen=True)
class Source:
    packets: Iterable[Packet]
    seconds: Seconds
    cut_short: bool
    skips_pauses: bool  # AMR marks a pause with packets that decode to nothing


def measure(file: BinaryIO, *, limit_seconds: Seconds, keep_in: ExitStack | None) -> Source:
    """Adds up the packets' lengths, since headers can be wrong. Stops once past the limit.

    With `keep_in`, a small file stays open there, which spares a second pass over it.
    """
    keeping = keep_in if file.seek(0, os.SEEK_END) <= _MOST_KEPT_BYTES else None
    with ExitStack() as own:
        container, stream = (keeping or own).enter_context(_opened(file))
        tick_seconds = float(stream.time_base or 0)
        kept, seconds, last_is_partial = [], 0.0, False
        for packet in _demuxed(container, stream):
            if keeping:
                kept.append(packet)
            if packet.size:
                seconds += max(packet.duration or 0, 0) * tick_seconds
                last_is_partial = packet.is_corrupt
            if seconds > limit_seconds:
                break
        stated_seconds = (stream.duration or 0) * tick_seconds
        if not stated_seconds and len(container.streams) == 1:
            stated_seconds = (container.duration or 0) / av.time_base
        format_name, skips_pauses = container.format.name, "amr" in stream.codec_context.name
    cut_short = _is_cut(file, format_name, stated_seconds - seconds, last_is_partial)
    return Source(kept if keeping else packets(file), seconds, cut_short, skips_pauses)


def _is_cut(file: BinaryIO, format_name: str, missing_seconds: Seconds, partial: bool) -> bool:
    """FFmpeg reports a WAV or Ogg file's length from what is there, so those tell us themselves."""
    size = file.seek(0, os.SEEK_END)
    if format_name == "wav":
        file.seek(4)
        stated_bytes = int.from_bytes(file.read(4), "little")
        return size < stated_bytes < _PIPE_LENGTH
    if format_name == "ogg":
        file.seek(max(size - _OGG_PAGE_BYTES, 0))
        page = file.read().rpartition(b"OggS\0")[2].ljust(22, b"\0")
        ends_stream, segments = page[0] & 4, page[21]
        return not ends_stream or len(page) < 22 + segments + sum(page[22 : 22 + segments])
    # Bare AAC and AMR streams state no length, and FFmpeg's guess at it is rough.
    states_length = format_name not in ("aac", "amr")
    return partial or (states_length and missing_seconds > LENGTH_TOLERANCE_SECONDS)
