"""Opens one file with FFmpeg, within bounds on what it may touch and allocate."""

import ctypes
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, cast

import av
import av._core
import av.logging
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard

from tembr.audio.part import Part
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
    # Each stream may have an index as large as the largest allocation.
    "max_streams": "12",
    # Nothing seeks, so no index is read that can be done without.
    "fflags": "+ignidx",
}
# For each hour of audio allowed. An index of this size lists two hours of AAC at 48 kHz.
_ALLOCATION_BYTES = 8 * 2**20
_HEADER_BYTES = 24 * 2**20
_MOST_HOURS = 255  # FFmpeg counts bytes in 31 bits
# FFmpeg inflates a tag's compressed frames without a bound, but skips a tag of an unknown version.
_ID3_HEADER, _ID3_HEADER_BYTES = re.compile(rb"ID3[\x03\x04](?=..[\0-\x7f]{4})", re.DOTALL), 10
_UNKNOWN_ID3 = b"ID3\x05"

Packet: TypeAlias = "av.Packet[AudioStream]"

# PyAV does not wrap av_max_alloc. Outside Linux and Windows wheels, its own module links to it.
_BUNDLED = Path(av.__file__).parents[1].glob("av.libs/*avutil*")
_avutil = ctypes.CDLL(str(next(_BUNDLED, av._core.__file__)))


@dataclass
class Damage:
    """Set by whichever stage finds that some of a file's audio is missing."""

    found: bool = False


_watched: ContextVar[Damage | None] = ContextVar("watched", default=None)


class _DamageLog(logging.Handler):
    """Two demuxers step over a cut or a damaged stretch, and say so only in their log."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name in ("libav.matroska,webm", "libav.ogg") and (damage := _watched.get()):
            damage.found = True


av.logging.set_level(av.logging.ERROR)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").addHandler(_DamageLog())
logging.getLogger("libav").propagate = False  # the messages can quote a file's content


@contextmanager
def watching(damage: Damage) -> Iterator[None]:
    token = _watched.set(damage)
    try:
        yield
    finally:
        _watched.reset(token)


def unreadable() -> TembrError:
    return TembrError(
        "unreadable_audio",
        "The content is not audio in a format that Tembr reads. Playlists and damaged headers are "
        "refused; send WAV, FLAC, MP3, Ogg, M4A, WebM, AIFF or AMR. For samples with no header, "
        "set `encoding` and `sample_rate`.",
    )


def oversized_header() -> TembrError:
    return TembrError(
        "unreadable_audio",
        "The file's index, tags or list of tracks is damaged, or larger than its audio can need. "
        "Save the audio again by itself.",
    )


def unfinished() -> TembrError:
    return TembrError(
        "unreadable_audio",
        "The file goes on past the end that its header states: its recorder did not finish it, "
        "or something was appended. Save it again.",
    )


class _Cursor:
    """A part as FFmpeg reads it. It has no name, whose extension would be taken as a hint."""

    def __init__(self, part: Part, allowed_bytes: float) -> None:
        self._part, self._offset = part, 0
        self.allowed_bytes = allowed_bytes
        self.hides_tags = True

    def read(self, count: int) -> bytes:
        if self.allowed_bytes <= 0:
            return b""
        # With a margin, for a tag's header that lies across two reads.
        before = min(self._offset, _ID3_HEADER_BYTES)
        content = self._part.read(self._offset - before, before + count + _ID3_HEADER_BYTES)
        if self.hides_tags:
            content = _ID3_HEADER.sub(_UNKNOWN_ID3, content)
        content = content[before : before + count]
        self._offset += len(content)
        self.allowed_bytes -= len(content)
        return content

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int) -> int:
        offset += {os.SEEK_CUR: self._offset, os.SEEK_END: self._part.size}.get(whence, 0)
        # A damaged index can point anywhere, and FFmpeg expects a failure to be a number.
        if not 0 <= offset < 2**63:
            return -1
        self._offset = offset
        return offset


def allowed_hours(limit_seconds: Seconds) -> float:
    """What the bounds on memory are multiplied by."""
    return min(max(limit_seconds / 3600, 1), _MOST_HOURS)


@contextmanager
def opened(part: Part, *, limit_seconds: Seconds, overrun: bool) -> Iterator[InputContainer]:
    """With `overrun`, a WAV file is read past its stated length."""
    hours = allowed_hours(limit_seconds)
    # FFmpeg allocates what a header claims. The bound is the process's, and so is the limit.
    _avutil.av_max_alloc(ctypes.c_size_t(int(hours * _ALLOCATION_BYTES)))
    cursor = _Cursor(part, hours * _HEADER_BYTES)
    options = {**_OPTIONS, "ignore_length": str(int(overrun))}
    try:
        container = av.open(cursor, "r", options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        if isinstance(error, MemoryError) or cursor.allowed_bytes <= 0:
            raise oversized_header() from error
        raise (unfinished() if overrun else unreadable()) from error
    with container:
        if cursor.allowed_bytes <= 0:
            raise oversized_header()
        # Only bare AAC has tags among its packets.
        cursor.allowed_bytes, cursor.hides_tags = float("inf"), container.format.name == "aac"
        yield container


def demuxed(
    container: InputContainer, streams: list[AudioStream], damage: Damage
) -> Iterator[Packet]:
    """The streams' packets, as far as the container is whole."""
    for stream in container.streams:
        if stream not in streams:
            stream.discard = Discard.all
    try:
        yield from (cast(Packet, packet) for packet in container.demux(streams) if packet.size)
    except (av.FFmpegError, IndexError):  # the second is for a stream that is announced late
        damage.found = True
