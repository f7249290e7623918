"""Parses multipart/form-data strictly: what is unclear is refused, and never dropped or mended."""

import io
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO, cast, get_args, get_origin

from fastapi import UploadFile
from pydantic import BaseModel
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from tembr.api import names
from tembr.core.errors import TembrError

MAX_FIELDS = 10_000
_MAX_FIELD_BYTES = 4096
_UNSPOOLED_BYTES = 64 * 1024  # of each file, which adds up over a batch
# FastAPI would take an empty value for none, and so for the loosest setting.
_NEVER_EMPTY = {"false_accept_rate", "min_speech_seconds"}


def _invalid(detail: str) -> TembrError:
    return TembrError("invalid_request", detail)


@dataclass
class _Part:
    name: str
    file_name: str | None
    content: IO[bytes]


class FormParser:
    """For one request. Its files last until `aclose`."""

    def __init__(self, form: type[BaseModel], most_files: int, spool_folder: Path | None) -> None:
        """With no folder, the files stay in memory."""
        self._kinds = {name: field.annotation for name, field in form.model_fields.items()}
        self._most_files, self._spool_folder = most_files, spool_folder
        self._header_name = self._header_value = self._disposition = b""
        self._parts: list[_Part] = []
        self._names: set[str] = set()
        self._items: list[tuple[str, str | UploadFile]] = []
        self._open_files = ExitStack()
        self._files, self._ended = 0, False

    async def parse(self, content_type: str, chunks: AsyncIterator[bytes]) -> FormData:
        media_type, options = parse_options_header(content_type)
        if media_type != b"multipart/form-data":
            raise _invalid("Send the fields and files as multipart/form-data.")
        if not options.get(b"boundary"):
            raise _invalid("Content-Type names no boundary. Let your HTTP library set that header.")
        try:
            parser = MultipartParser(
                options[b"boundary"],
                {
                    "on_header_field": self._add_to_header_name,
                    "on_header_value": self._add_to_header_value,
                    "on_header_end": self._end_header,
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._add_to_part,
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )
            async for chunk in chunks:
                if self._spool_folder:
                    await run_in_threadpool(parser.write, chunk)
                else:
                    parser.write(chunk)
        except FormParserError as error:
            raise _invalid("The form cannot be read: it is not valid multipart data.") from error
        except OSError as error:
            detail = "There is no room for the upload. Try again later."
            raise TembrError("storage_unavailable", detail) from error
        if not self._ended:
            raise _invalid("The form cannot be read: it ends before its closing boundary.")
        return FormData(list(self._items))

    async def aclose(self) -> None:
        with suppress(OSError):  # closing tries once more to write what a full disk refused
            if self._spool_folder:
                await run_in_threadpool(self._open_files.close)

    def _add_to_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _add_to_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = self._header_value
        self._header_name = self._header_value = b""

    def _begin_part(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        if b"name" not in options:
            raise _invalid("The form cannot be read: a part has no name.")
        name, file_name = options[b"name"].decode(errors="replace"), options.get(b"filename")
        self._require_expected(name, is_file=file_name is not None)
        self._names.add(name)
        if file_name is not None:
            self._parts.append(_Part(name, file_name.decode(errors="replace"), self._new_file()))
        elif len(self._parts) - self._files < MAX_FIELDS:
            self._parts.append(_Part(name, None, io.BytesIO()))
        else:
            raise _invalid(f"A form may hold {MAX_FIELDS} fields.")

    def _require_expected(self, name: str, *, is_file: bool) -> None:
        if name not in self._kinds:
            raise names.unknown("field", name, self._kinds)
        kind = self._kinds[name]
        if name in self._names and get_origin(kind) is not list:
            raise names.repeated(name)
        if is_file != (UploadFile in (kind, *get_args(kind))):
            raise _invalid(
                f"`{name}` must be text, and not a file."
                if is_file
                else f"Audio must be a file part, with a file name (with curl: -F {name}=@NAME)."
            )

    def _new_file(self) -> IO[bytes]:
        self._files += 1
        if self._files > self._most_files:
            detail = f"A request may hold {self._most_files} files. Send the rest with mode=add."
            raise TembrError("too_many_files", detail)
        if self._spool_folder is None:
            return io.BytesIO()
        return self._open_files.enter_context(
            SpooledTemporaryFile(_UNSPOOLED_BYTES, dir=str(self._spool_folder))
        )

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        part = self._parts[-1]
        part.content.write(memoryview(data)[start:end])
        if part.file_name is None and part.content.tell() > _MAX_FIELD_BYTES:
            raise _invalid(f"`{part.name}` is longer than {_MAX_FIELD_BYTES} bytes.")

    def _end_part(self) -> None:
        part = self._parts[-1]
        size_bytes = part.content.tell()
        part.content.seek(0)
        if part.file_name is not None:
            content = cast(BinaryIO, part.content)
            file = UploadFile(content, size=size_bytes, filename=part.file_name)
            self._items.append((part.name, file))
            return
        if not size_bytes and part.name in _NEVER_EMPTY:
            raise _invalid(f"`{part.name}` is empty.")
        try:
            self._items.append((part.name, part.content.read().decode()))
        except UnicodeDecodeError as error:
            raise _invalid(f"`{part.name}` is not UTF-8.") from error

    def _end(self) -> None:
        self._ended = True
