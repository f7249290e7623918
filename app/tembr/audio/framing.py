"""Where a file's own framing says that its audio ends.

For these formats FFmpeg reports nothing: it stops at a stale length, and at a cut, as at an end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tembr.audio.part import Part

Ending = Literal["whole", "cut", "overrun"]

_MOST_CHUNKS = 1000
# A writer that cannot seek back states a length near 2**31, or more.
_PIPE_BYTES = 0x7F000000
# Some writers count the header into the audio's length, or append a small tag.
_MISCOUNTED_BYTES, _STRAY_BYTES = 64, 512
_OGG_HEADER_BYTES, _OGG_PAGE_BYTES = 27, 65_307
_OGG_FIRST_PAGE, _OGG_LAST_PAGE = 2, 4
_READ_BYTES = 2**20


@dataclass(frozen=True)
class _Layout:
    first_chunk: int
    byte_order: Literal["little", "big"]
    audio_name: bytes = b"data"
    name_bytes: int = 4
    length_bytes: int = 4
    alignment: int = 2
    counts_header: bool = False


_LAYOUTS = {
    b"RIFF": _Layout(12, "little"),
    b"RF64": _Layout(12, "little"),
    b"riff": _Layout(40, "little", name_bytes=16, length_bytes=8, alignment=8, counts_header=True),
    b"FORM": _Layout(12, "big", b"SSND"),
    b"caff": _Layout(8, "big", length_bytes=8, alignment=1),
}


class Chunk(NamedTuple):
    is_audio: bool
    length: int  # as stated
    end: int


def chunks(part: Part) -> Iterator[Chunk]:
    """Those of WAV and its kin, as far as they are well formed."""
    magic = part.read(0, 4)
    if not (layout := _LAYOUTS.get(magic)):
        return
    offset, header_bytes = layout.first_chunk, layout.name_bytes + layout.length_bytes
    for _ in range(_MOST_CHUNKS):
        header = part.read(offset, header_bytes)
        if len(header) < header_bytes or not all(32 <= byte < 127 for byte in header[:4]):
            return
        is_audio, stated = header.startswith(layout.audio_name), header[layout.name_bytes :]
        if is_audio and magic == b"RF64":
            stated = part.read(28, 8)
        length = int.from_bytes(stated, layout.byte_order)
        offset += max(length + (0 if layout.counts_header else header_bytes), header_bytes)
        if offset > part.size and not is_audio:
            return
        offset += -offset % layout.alignment
        yield Chunk(is_audio, length, offset)


def _is_padding_or_tag(rest: Part) -> bool:
    if rest.size <= _STRAY_BYTES or rest.read(0, 8) == b"APETAGEX":
        return True
    pieces = (rest.read(offset, _READ_BYTES) for offset in range(0, rest.size, _READ_BYTES))
    return not any(piece.strip(b"\0") for piece in pieces)


def _ogg_page_bytes(page: bytes) -> int:
    segments = page[_OGG_HEADER_BYTES - 1] if len(page) >= _OGG_HEADER_BYTES else 0
    return _OGG_HEADER_BYTES + segments + sum(page[_OGG_HEADER_BYTES:][:segments])


def ogg_opening_bytes(part: Part) -> int:
    """The length of the pages that begin the tracks of one Ogg file."""
    offset = 0
    for _ in range(_MOST_CHUNKS):
        page = part.read(offset, _OGG_HEADER_BYTES + 255)
        if not page.startswith(b"OggS\0" + bytes([_OGG_FIRST_PAGE])):
            break
        offset += _ogg_page_bytes(page)
    return offset


def _ogg_ending(part: Part) -> Ending:
    tail = part.read(max(part.size - _OGG_PAGE_BYTES, 0), _OGG_PAGE_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    spare_bytes = len(page) - _ogg_page_bytes(page)
    if spare_bytes < 0 or not page[5] & _OGG_LAST_PAGE:
        return "cut"
    return "whole" if _is_padding_or_tag(part.after(part.size - spare_bytes)) else "overrun"


def ending(part: Part) -> Ending:
    """`overrun` if more follows the stated end than tags and padding."""
    if part.read(0, 4) == b"OggS":
        return _ogg_ending(part)
    found = list(chunks(part))
    audio = next((chunk for chunk in found if chunk.is_audio), None)
    if audio is None:
        return "whole"
    if audio.end > part.size + _MISCOUNTED_BYTES:
        return "cut" if audio.length < _PIPE_BYTES else "whole"
    return "whole" if _is_padding_or_tag(part.after(found[-1].end)) else "overrun"
