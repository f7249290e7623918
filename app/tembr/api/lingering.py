"""Keeps an early refusal from being lost when its connection closes."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LINGER_SECONDS = 5


class LingeringClose:
    """Closing a socket with unread bytes resets it, and the sender never sees the 401 or 413.

    So for a client that asks to close, as urllib and most proxies do, the reply goes out at once,
    and the rest of the upload is dropped as it comes. On a kept connection Uvicorn does so.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _closes(scope):
            await self._app(scope, receive, send)
            return
        unread = True

        async def noted() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def lingering(message: Message) -> None:
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        while unread:
                            await noted()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, noted, lingering)


def _closes(scope: Scope) -> bool:
    asked = Headers(scope=scope).get("connection", "").lower()
    return "close" in asked or scope["http_version"] == "1.0"
