"""How many requests, and how many bytes of them, may be in the process at once."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Literal

from starlette.requests import Request

from tembr.core.errors import TembrError
from tembr.settings import MEGABYTE, Settings

_SLOWEST_BYTES_PER_SECOND = 2000
_RESERVE_SHARE = 0.25
_Pool = Literal["budget", "reserve"]
# These have a queue of their own, which requests that wait for the database cannot fill.
_NEED_NO_DATABASE = {"/gender"}


def stated_bytes(request: Request) -> int:
    """Zero for a chunked body."""
    return int(request.headers.get("content-length", 0))


class Queues:
    """Used from the event loop only, so its counters need no lock."""

    def __init__(self, settings: Settings) -> None:
        self._most_each = settings.workers + settings.max_queue
        self.most_requests = 2 * self._most_each
        self._admitted = Counter[bool]()

    def require_room(self, route: str) -> None:
        if self._admitted[route in _NEED_NO_DATABASE] >= self._most_each:
            raise TembrError("overloaded", "Too many requests are waiting. Try again shortly.")

    @contextmanager
    def place(self, route: str) -> Iterator[None]:
        self.require_room(route)
        self._admitted[route in _NEED_NO_DATABASE] += 1
        try:
            yield
        finally:
            self._admitted[route in _NEED_NO_DATABASE] -= 1


class UploadBudget:
    """Used from the event loop only, so its counters need no lock."""

    def __init__(self, settings: Settings) -> None:
        self._limit_mb = settings.max_request_mb
        budget_bytes = int(max(settings.upload_budget_mb, self._limit_mb) * MEGABYTE)
        self._free_bytes = Counter[_Pool](
            {"budget": budget_bytes, "reserve": int(_RESERVE_SHARE * budget_bytes)}
        )
        self._patience_seconds = settings.upload_timeout_seconds

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks as they arrive. They count against the budget until the block ends."""
        stated, taken_bytes = stated_bytes(request), Counter[_Pool]()
        self._require_size(stated)

        async def counted(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
            async for chunk in chunks:
                upload_bytes = max(stated, taken_bytes.total() + len(chunk))
                self._require_size(upload_bytes)
                pool = self._pool_for(len(chunk), upload_bytes)
                self._free_bytes[pool] -= len(chunk)
                taken_bytes[pool] += len(chunk)
                yield chunk

        try:
            async with aclosing(self._paced(request)) as paced, aclosing(counted(paced)) as chunks:
                yield chunks
        finally:
            self._free_bytes.update(taken_bytes)

    async def _paced(self, request: Request) -> AsyncGenerator[bytes, None]:
        """Bytes earn time up to the timeout and no further, so a quick start buys no trickle."""
        left_seconds = self._patience_seconds
        async with aclosing(request.stream()) as chunks:
            while True:
                deadline = time.monotonic() + left_seconds
                try:
                    async with asyncio.timeout(left_seconds):
                        chunk = await anext(chunks, b"")
                except TimeoutError as error:
                    detail = "The upload stalled or was too slow. Send it again."
                    raise TembrError("upload_timeout", detail) from error
                if not chunk:
                    return
                earned_seconds = len(chunk) / _SLOWEST_BYTES_PER_SECOND
                left_seconds = deadline - time.monotonic() + earned_seconds
                left_seconds = min(left_seconds, self._patience_seconds)
                yield chunk

    def _require_size(self, size_bytes: int) -> None:
        if size_bytes > self._limit_mb * MEGABYTE:
            detail = f"A request may hold {self._limit_mb:g} MB. Send less, or compress the audio."
            raise TembrError("body_too_large", detail)

    def _pool_for(self, chunk_bytes: int, upload_bytes: int) -> _Pool:
        """An upload draws on the reserve while it leaves its own size free there. So large uploads
        cannot shut out a small one, and a small one takes nothing that a large one needs."""
        if self._free_bytes["reserve"] - chunk_bytes >= upload_bytes:
            return "reserve"
        if self._free_bytes["budget"] >= chunk_bytes:
            return "budget"
        raise TembrError("overloaded", "Too many uploads are under way. Try again shortly.")
