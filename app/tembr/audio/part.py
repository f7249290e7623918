"""A stretch of a file's bytes."""

import os
from dataclasses import dataclass
from typing import BinaryIO


@dataclass(frozen=True)
class Part:
    file: BinaryIO
    start: int
    size: int

    @staticmethod
    def whole(file: BinaryIO) -> "Part":
        return Part(file, 0, file.seek(0, os.SEEK_END))

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.size:
            return b""
        self.file.seek(self.start + offset)
        return self.file.read(min(count, self.size - offset))

    def before(self, offset: int) -> "Part":
        return Part(self.file, self.start, min(offset, self.size))

    def after(self, offset: int) -> "Part":
        offset = min(offset, self.size)
        return Part(self.file, self.start + offset, self.size - offset)
