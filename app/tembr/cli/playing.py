"""Plays a file or standard input as the pieces of a live call."""

import io
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tembr.audio.decode import blocks, require_channel
from tembr.audio.headerless import HeaderlessDecoder
from tembr.audio.source import measure
from tembr.core.audio_options import Headerless
from tembr.core.errors import TembrError
from tembr.core.types import RATE_HZ

_PIECE_SECONDS = 0.1
_DECODED = Headerless("s16le", RATE_HZ)


def _decoded(file: BinaryIO, channel: int | None) -> Iterator[bytes]:
    for block in blocks(measure(file)):
        sides = block.samples
        require_channel(channel, len(sides))
        if channel is None and not np.allclose(sides, sides[0], atol=0.01):
            raise TembrError("ambiguous_channel", "The channels differ. Choose one with --channel.")
        yield (sides[channel or 0].clip(-1, 1) * 32767).astype("<i2").tobytes()


def _paced(contents: Iterable[bytes], piece_bytes: int) -> Iterator[bytes]:
    due = time.monotonic()
    for content in contents:
        for start in range(0, len(content), piece_bytes):
            yield (piece := content[start : start + piece_bytes])
            due += _PIECE_SECONDS * len(piece) / piece_bytes
            time.sleep(max(due - time.monotonic(), 0))


@contextmanager
def played(
    path: Path, form: Headerless | None, channel: int | None, *, fast: bool
) -> Iterator[tuple[Headerless, Iterable[bytes]]]:
    """Headerless standard input is sent as it comes. Any other is read to its end first."""
    piece_bytes = HeaderlessDecoder(form or _DECODED).bytes_for(_PIECE_SECONDS)
    if path.name == "-" and form:
        yield form, iter(lambda: os.read(sys.stdin.fileno(), 2**16), b"")
        return
    with io.BytesIO(sys.stdin.buffer.read()) if path.name == "-" else path.open("rb") as file:
        contents = iter(lambda: file.read(2**16), b"") if form else _decoded(file, channel)
        yield form or _DECODED, contents if fast else _paced(contents, piece_bytes)
