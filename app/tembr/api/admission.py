"""How many requests, and how many bytes of them, may be in the server at once."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager

from starlette.requests import Request

from tembr.api.ledger import Account, Item
from tembr.core.errors import TembrError
from tembr.settings import MEGABYTE, Settings

_SLOWEST_BYTES_PER_SECOND = 2000
_RESERVE_SHARE = 0.25


def stated_bytes(request: Request) -> int:
    """Zero for a chunked body."""
    return int(request.headers.get("content-length", 0))


def _queue_of(route: str) -> Item:
    """`/gender` has its own, which requests that wait for the database cannot fill."""
    return "gender requests" if route == "/gender" else "requests"


def _queue_is_full() -> TembrError:
    return TembrError("overloaded", "Too many requests are waiting. Try again shortly.")


class Queues:
    def __init__(self, settings: Settings, account: Account) -> None:
        self._account, self._most_each = account, settings.workers + settings.max_queue
        self.most_requests = 2 * self._most_each

    def require_room(self, route: str) -> None:
        if self._account.total(_queue_of(route)) >= self._most_each:
            raise _queue_is_full()

    @contextmanager
    def place(self, route: str) -> Iterator[None]:
        if not self._account.take(_queue_of(route), 1, up_to=self._most_each):
            raise _queue_is_full()
        try:
            yield
        finally:
            self._account.add(_queue_of(route), -1)


class UploadBudget:
    def __init__(self, settings: Settings, account: Account) -> None:
        self._account, self._limit_mb = account, settings.max_request_mb
        self._budget_bytes = int(max(settings.upload_budget_mb, self._limit_mb) * MEGABYTE)
        self._patience_seconds = settings.upload_timeout_seconds

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks as they arrive. They count against the budget until the block ends."""
        stated, taken_bytes = stated_bytes(request), Counter[Item]()
        self._require_size(stated)

        async def counted(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
            async for chunk in chunks:
                upload_bytes = max(stated, taken_bytes.total() + len(chunk))
                self._require_size(upload_bytes)
                taken_bytes[self._take(len(chunk), upload_bytes)] += len(chunk)
                yield chunk

        try:
            async with aclosing(self._paced(request)) as paced, aclosing(counted(paced)) as chunks:
                yield chunks
        finally:
            for pool, size_bytes in taken_bytes.items():
                self._account.add(pool, -size_bytes)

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

    def _take(self, chunk_bytes: int, upload_bytes: int) -> Item:
        """An upload draws on the reserve while it leaves its own size free there. So large uploads
        cannot shut out a small one, and a small one takes nothing that a large one needs."""
        limits: dict[Item, float] = {
            "reserve bytes": _RESERVE_SHARE * self._budget_bytes - upload_bytes,
            "budget bytes": self._budget_bytes,
        }
        for pool, most_bytes in limits.items():
            if self._account.take(pool, chunk_bytes, up_to=most_bytes):
                return pool
        raise TembrError("overloaded", "Too many uploads are under way. Try again shortly.")
