"""The order of a request that has passed the gate: its body, a place in the queue, its work."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path
from typing import Any, cast

from fastapi import Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import FormData

from tembr.api.admission import Queues, UploadBudget, stated_bytes
from tembr.api.form_parser import FormParser
from tembr.api.ledger import Account
from tembr.api.workers import Job, PostponedError, Workers, current_job
from tembr.core.errors import TembrError
from tembr.core.waiting import on_wait
from tembr.settings import MEGABYTE, Settings

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
# Monitoring must get through when the queue is full.
_NEVER_QUEUED = {"/health", "/metrics"}
_MOST_JSON_MB = 2


class Limits:
    """What the requests of one server share."""

    def __init__(self, settings: Settings, account: Account) -> None:
        self.queues, self.budget = Queues(settings, account), UploadBudget(settings, account)
        self.workers = Workers(account.share_of(settings.workers))
        self.most_files = settings.max_files
        # Left to itself, `tempfile` moves on to another folder for good if this one is ever full.
        self.spool_folder = Path(os.environ.get("TMPDIR") or "/tmp")
        if not self.spool_folder.is_dir():
            detail = f"TMPDIR is {self.spool_folder}, which is not a folder. Large uploads need it."
            raise TembrError("invalid_settings", detail)


class _ParsedRequest(Request):
    """Gives FastAPI the form or the body that has been read within the limits."""

    def __init__(self, request: Request, content: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content

    async def form(self, **_: object) -> FormData:  # type: ignore[override]
        return cast(FormData, self._content)

    async def body(self) -> bytes:
        return cast(bytes, self._content)


class AdmittedRoute(APIRoute):
    """A dependency would not do: FastAPI reads the whole body before it runs any."""

    def get_route_handler(self) -> Handler:
        handle, body = super().get_route_handler(), self.body_field and self.body_field.field_info
        form = cast(type[BaseModel], body.annotation) if isinstance(body, params.Form) else None

        async def admitted(request: Request) -> Response:
            limits: Limits = request.app.state.limits
            async with AsyncExitStack() as stack:
                chunks = await stack.enter_async_context(limits.budget.body(request))
                if form:
                    limits.queues.require_room(self.path_format)
                    parser = await stack.enter_async_context(_parser(form, request, limits))
                    content_type = request.headers.get("content-type", "")
                    request = _ParsedRequest(request, await parser.parse(content_type, chunks))
                elif body:
                    request = _ParsedRequest(request, await _json_body(request, chunks))
                else:
                    await _require_no_body(chunks)
                if self.path_format in _NEVER_QUEUED:
                    return await handle(request)
                with limits.queues.place(self.path_format):
                    return await _run(Job(limits.workers), handle, request)

        return admitted


def _parser(form: type[BaseModel], request: Request, limits: Limits) -> aclosing[FormParser]:
    is_small = 0 < stated_bytes(request) <= MEGABYTE
    return aclosing(FormParser(form, limits.most_files, None if is_small else limits.spool_folder))


async def _json_body(request: Request, chunks: AsyncIterator[bytes]) -> bytes:
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise TembrError("invalid_request", "Send JSON, with `Content-Type: application/json`.")
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        if len(content) > _MOST_JSON_MB * MEGABYTE:
            raise TembrError("body_too_large", f"A JSON body may hold {_MOST_JSON_MB} MB.")
    return bytes(content)


async def _require_no_body(chunks: AsyncIterator[bytes]) -> None:
    """A `dry_run` in the body of a DELETE must not be ignored either."""
    if await anext(chunks, None):
        raise TembrError("invalid_request", "This request takes no body.")


async def _run(job: Job, handle: Handler, request: Request) -> Response:
    """The handler must change nothing before its last checkpoint, since it may be run again."""

    async def abandon_when_client_leaves() -> None:
        await request.receive()  # the body has ended, so only a disconnect can come
        job.abandon()

    current_job.set(job)
    on_wait.set(job.step_aside)
    watch = asyncio.create_task(abandon_when_client_leaves())
    try:
        while True:
            with suppress(PostponedError):
                return await handle(request)
    finally:
        watch.cancel()
        job.abandon()  # at shutdown, its thread may still be running
        job.step_aside()
