"""Takes apart files that were joined end to end, as `cat`, Ogg chaining and recorders leave them.

FFmpeg would stop after the first, or decode the rest with the first one's settings.
"""

import re
from collections.abc import Callable, Iterator

from tembr.audio.framing import chunks, ogg_opening_bytes
from tembr.audio.part import Part

# Each begins with fixed bytes, which makes the search fast, and is too long to occur by chance.
_SIGNATURES = {
    kind: re.compile(pattern, re.DOTALL)
    for kind, pattern in {
        "wav": rb"RIFF....WAVE",
        "rf64": rb"RF64....WAVE",
        "rifx": rb"RIFX....WAVE",
        "w64": rb"riff\x2e\x91\xcf\x11",
        "aiff": rb"FORM....AIF[FC]",
        "caf": rb"caff\0\x01\0\0desc",
        "au": rb"\.snd\0\0.{6}\0\0\0",
        "nist": rb"NIST_1A\n",
        "avi": rb"RIFF....AVI ",
        "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
        "flv": rb"FLV\x01.\0\0\0\x09",
        "amr": rb"#!AMR(?:-WB)?\n",
        "flac": rb"fLaC[\0\x80]\0\0\x22",
        "ogg": rb"OggS\0\x02\0{8}",
        "mp4": rb"ftyp(?<=\0\0\0.ftyp)[ -~]{4}",
        "matroska": rb"\x1a\x45\xdf\xa3.{1,40}?\x42\x82.{1,8}?(?:webm|matroska)",
        "id3": rb"ID3[\x02-\x04]\0[\0\x40\x80][\0-\x07][\0-\x7f]{3}[A-Z\0]{3}",
    }.items()
}
_MP4_SIGNATURE_OFFSET = 4
_SIGNATURE_BYTES = 64
# Signatures that these formats may hold within one file. Others are cut only at their own.
_NESTED = {
    "amr": set(),
    "flac": {"wav", "rf64", "w64", "aiff"},
    "ogg": {"flac"},
    "matroska": {"flac"},
    "mp4": {"id3"},
    None: set(),
}
# WavPack and MPEG's own containers: each block has a header, and none marks the first.
_UNMARKED = (b"wvpk", b"G", b"\0\0\x01\xba")
_MOST_TAGS = 16
_SEARCH_BYTES = 2**18


def kind_of(part: Part) -> str | None:
    """The format whose header begins the part."""
    head = part.read(0, _SIGNATURE_BYTES)
    for kind, signature in _SIGNATURES.items():
        if signature.match(head, _MP4_SIGNATURE_OFFSET if kind == "mp4" else 0):
            return kind
    return None


def _without_tags(part: Part) -> Part:
    for _ in range(_MOST_TAGS):
        head = part.read(0, 32)
        if head.startswith(b"ID3") and len(head) > 10:
            length = sum((byte & 127) << 7 * i for i, byte in enumerate(reversed(head[6:10])))
            part = part.after(10 + length + (10 if head[5] & 16 else 0))  # with its footer
        elif head.startswith(b"APETAGEX"):
            part = part.after(32 + int.from_bytes(head[12:16], "little"))
        else:
            break
    return part


def _first_file(part: Part, checkpoint: Callable[[], None]) -> Part:
    for chunk in chunks(part):
        if kind_of(part.after(chunk.end)):
            part = part.before(chunk.end)
            break
    kind = kind_of(part)
    if kind is None and part.read(0, 4).startswith(_UNMARKED):
        return part
    sought = _SIGNATURES.keys() - _NESTED[kind] if kind in _NESTED else {str(kind)}
    first = max(ogg_opening_bytes(part), _MP4_SIGNATURE_OFFSET + 1)
    for offset in range(first, part.size, _SEARCH_BYTES):
        checkpoint()
        content = part.read(offset, _SEARCH_BYTES + _SIGNATURE_BYTES)
        starts = [
            found.start() - (_MP4_SIGNATURE_OFFSET if other == "mp4" else 0)
            for other in sought
            if (found := _SIGNATURES[other].search(content))
        ]
        if starts:
            return part.before(offset + min(starts))
    return part


def joined_files(whole: Part, checkpoint: Callable[[], None]) -> Iterator[Part]:
    """Each from its own header on. Most uploads hold one."""
    rest = _without_tags(whole)
    while rest.size:
        first = _first_file(rest, checkpoint)
        yield first
        rest = _without_tags(rest.after(first.size))
