"""Receives uploads within their limits, and hands out the workers."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from tembr.core.errors import TembrError
from tembr.settings import MEGABYTE, Settings

MAX_FIELDS = 10_000
_MAX_FIELD_BYTES = 4096
_FILE_FIELDS = {"file", "files"}
_NOT_A_FILE = "Audio must be a file part, with a file name (with curl: -F file=@NAME)."
_REPEATABLE = {"files", "candidates"}
_SLOWEST_BYTES_PER_SECOND = 2000
_SMALL_FILE_BYTES = 64 * 1024


class _WholeFormParser(MultiPartParser):
    """Starlette would quietly drop a last part that does not end, and garble text."""

    _ended = False

    def on_part_end(self) -> None:
        part = self._current_part
        if part.field_name not in _FILE_FIELDS:
            if part.file is not None:
                raise MultiPartException(f"`{part.field_name}` must be text, and not a file.")
            if part.data.decode(errors="ignore").encode() != part.data:
                raise MultiPartException(f"`{part.field_name}` is not UTF-8.")
            # FastAPI would take an empty value for none, and so for the loosest rate.
            if part.field_name == "false_accept_rate" and not part.data:
                raise MultiPartException("`false_accept_rate` is empty.")
        elif part.file is None:
            raise MultiPartException(_NOT_A_FILE)
        super().on_part_end()

    def on_end(self) -> None:
        self._ended = True

    async def parse(self) -> FormData:
        form = await super().parse()
        if not self._ended:
            for file in self._files_to_close_on_error:
                file.close()
            raise MultiPartException("It ends before its closing boundary.")
        return form


class Intake:
    """Used from the event loop only, so its counters need no lock."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limit_bytes = settings.max_request_mb * MEGABYTE
        self._free_bytes = max(settings.upload_budget_mb * MEGABYTE, self._limit_bytes)
        self._workers = asyncio.Semaphore(settings.workers)
        self._admitted = 0

    def _require_room(self) -> None:
        if self._admitted >= self._settings.workers + self._settings.max_queue:
            raise TembrError("overloaded", "Too many requests are waiting. Try again shortly.")

    @asynccontextmanager
    async def worker(self) -> AsyncIterator[None]:
        self._require_room()
        self._admitted += 1
        try:
            async with self._workers:
                yield
        finally:
            self._admitted -= 1

    def _require_size(self, size_bytes: int) -> None:
        if size_bytes > self._limit_bytes:
            detail = (
                f"A request may hold {self._settings.max_request_mb:g} MB. Send less, "
                "or compress the audio."
            )
            raise TembrError("body_too_large", detail)

    @asynccontextmanager
    async def form(self, request: Request) -> AsyncIterator[FormData]:
        """The whole form. Its bytes count against the budget from arrival to the block's end."""
        stated_bytes = int(request.headers.get("content-length", 0))
        self._require_size(stated_bytes)
        self._require_room()
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise TembrError("invalid_request", "Send the fields and files as multipart/form-data.")
        if request.scope["query_string"]:
            raise TembrError("invalid_request", "Send the fields in the form, not in the URL.")
        held_bytes = 0

        async def counted() -> AsyncGenerator[bytes, None]:
            nonlocal held_bytes
            patience, started = self._settings.upload_timeout_seconds, time.monotonic()
            async with aclosing(request.stream()) as chunks:
                while True:
                    behind = time.monotonic() - started - held_bytes / _SLOWEST_BYTES_PER_SECOND
                    async with asyncio.timeout(patience - max(behind, 0)):
                        chunk = await anext(chunks, None)
                    if chunk is None:
                        return
                    held_bytes += len(chunk)
                    self._free_bytes -= len(chunk)
                    self._require_size(held_bytes)
                    if self._free_bytes < 0:
                        raise TembrError(
                            "overloaded", "Too many uploads are under way. Try again shortly."
                        )
                    yield chunk

        try:
            async with aclosing(counted()) as body:
                form = await self._parsed(request, body, is_small=0 < stated_bytes <= MEGABYTE)
            try:
                _require_single_values(form)
                yield form
            finally:
                await form.close()
        finally:
            self._free_bytes += held_bytes

    async def _parsed(
        self, request: Request, body: AsyncGenerator[bytes, None], *, is_small: bool
    ) -> FormData:
        most_files = self._settings.max_files
        parser = _WholeFormParser(
            request.headers,
            body,
            max_files=most_files,
            max_fields=MAX_FIELDS,
            max_part_size=_MAX_FIELD_BYTES,
        )
        if not is_small:
            # Starlette keeps a megabyte of every file in memory, which adds up over a batch.
            parser.spool_max_size = _SMALL_FILE_BYTES
        try:
            return await parser.parse()
        except (TimeoutError, ClientDisconnect) as error:
            raise TembrError(
                "upload_timeout", "The upload stalled or was too slow. Send it again."
            ) from error
        except OSError as error:
            raise TembrError(
                "storage_unavailable", "There is no room for the upload. Try again later."
            ) from error
        except (MultiPartException, FormParserError) as error:
            if "Too many files" in str(error):
                raise TembrError(
                    "too_many_files",
                    f"A request may hold {most_files} files. Send the rest with mode=add.",
                ) from error
            hint = f" {_NOT_A_FILE}" if "exceeded maximum size" in str(error) else ""
            detail = f"The form cannot be read: {error}{hint}"
            raise TembrError("invalid_request", detail) from error


def _require_single_values(form: FormData) -> None:
    seen = set()
    for name, _ in form.multi_items():
        if name in seen and name not in _REPEATABLE:
            raise TembrError("invalid_request", f"`{name}` is sent more than once. Send it once.")
        seen.add(name)
