"""Asks the database on behalf of `/health` and `/metrics`, which must answer when it hangs."""

import asyncio
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool

from tembr.core.errors import TembrError


class Readiness:
    """Callers share the check that is under way, so together they hold one thread at most."""

    def __init__(self, catch_up: Callable[[], None]) -> None:
        self._catch_up = catch_up
        self._check: asyncio.Task[TembrError | None] | None = None

    async def require(self, within_seconds: float) -> None:
        if self._check is None or self._check.done():
            self._check = asyncio.create_task(run_in_threadpool(self._fault))
        done, _ = await asyncio.wait([self._check], timeout=within_seconds)
        if not done:
            detail = "The database is slow to answer, or this process is still catching up with it."
            raise TembrError("storage_unavailable", detail)
        if fault := done.pop().result():
            raise fault

    def _fault(self) -> TembrError | None:
        """Returned and not raised, since every caller may have given up by now."""
        try:
            self._catch_up()
        except TembrError as fault:
            return fault
        return None
