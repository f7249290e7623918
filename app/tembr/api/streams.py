"""The WebSocket of a live call. It reads only while it is not working, which slows a flood."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from anyio import CancelScope, CapacityLimiter, to_thread
from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from tembr import replies
from tembr.api.ledger import Account
from tembr.api.metrics import Metrics
from tembr.api.stream_protocols import PROTOCOLS
from tembr.core.errors import TembrError
from tembr.service.calls.call import Call
from tembr.service.service import Service
from tembr.settings import MEGABYTE, Settings

MOST_FRAME_BYTES = 4 * MEGABYTE
_GLANCE_SECONDS = 2  # how often a call without audio looks for an erasure
_SEND_SECONDS = 10
_SPARE_THREADS = 2  # for the calls that wait for the database
_ASTERISK_SUBPROTOCOL = "media"
Result = TypeVar("Result")
router = APIRouter()


class Lines:
    """What the calls of one server share."""

    def __init__(self, settings: Settings, account: Account) -> None:
        self.idle_seconds = settings.upload_timeout_seconds
        self.longest_seconds = settings.max_audio_minutes * 60
        self._account, self._most_calls = account, settings.max_calls
        self._threads = CapacityLimiter(account.share_of(settings.workers) + _SPARE_THREADS)

    @contextmanager
    def line(self) -> Iterator[None]:
        if not self._account.take("calls", 1, up_to=self._most_calls):
            raise TembrError("overloaded", "Too many calls are under way. Try again shortly.")
        try:
            yield
        finally:
            self._account.add("calls", -1)

    async def work(self, step: Callable[..., Result], *arguments: object) -> Result:
        """Calls take turns, a second of audio each."""
        return await to_thread.run_sync(step, *arguments, limiter=self._threads)


class _Stream:
    def __init__(self, socket: WebSocket, call: Call, lines: Lines) -> None:
        self._socket, self._call, self._lines = socket, call, lines
        self._protocol, self._is_open = PROTOCOLS[call.request.protocol](), True
        self._started_at = self._heard_at = time.monotonic()

    async def run(self) -> replies.CallEvent:
        """Until the final event, which is saved however the call ends."""
        call, work = self._call, self._lines.work
        try:
            while not (ending := await self._next_second()):
                pass
            self._protocol.flush()
            rest = b"" if ending == "too_long" else bytes(self._protocol.audio)
            event = await work(call.finish, rest, ending)
        except TembrError as refusal:
            event = await work(call.fail, refusal)
        await self._send(event)
        if self._is_open:
            code = status.WS_1008_POLICY_VIOLATION if event.error else status.WS_1000_NORMAL_CLOSURE
            with suppress(WebSocketDisconnect, TimeoutError):
                await asyncio.wait_for(self._socket.close(code), _SEND_SECONDS)
        return event

    async def _next_second(self) -> replies.Ending | None:
        call, lines, audio = self._call, self._lines, self._protocol.audio
        if not self._is_open:
            return "dropped"
        if max(call.audio.seconds, time.monotonic() - self._started_at) >= lines.longest_seconds:
            return "too_long"
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_GLANCE_SECONDS, lines.idle_seconds)):
                while len(audio) < call.audio.wanted_bytes:
                    if self._protocol.has_stopped:
                        return "stop"
                    message = await self._socket.receive()
                    if message["type"] == "websocket.disconnect":
                        self._is_open = False
                        return "dropped"
                    self._protocol.take(message.get("bytes"), message.get("text"))
        if len(audio) < (wanted := call.audio.wanted_bytes):
            if time.monotonic() - self._heard_at >= lines.idle_seconds:
                return "idle"
            await lines.work(call.hear, b"")
            return None
        second = bytes(audio[:wanted])
        del audio[:wanted]
        await self._send(await lines.work(call.hear, second))
        self._heard_at = time.monotonic()
        return None

    async def _send(self, event: replies.CallEvent) -> None:
        if self._is_open and self._protocol.is_answered:
            try:
                async with asyncio.timeout(_SEND_SECONDS):
                    await self._socket.send_text(event.model_dump_json())
            except (WebSocketDisconnect, TimeoutError):
                self._is_open = False


# Asterisk can vary only the query of a URL, and Twilio allows none.
@router.websocket("/streams")
@router.websocket("/streams/{ticket}")
async def stream(socket: WebSocket) -> None:
    state = socket.app.state
    service: Service = state.service
    lines: Lines = state.lines
    metrics: Metrics = state.metrics
    ticket = socket.path_params.get("ticket") or socket.query_params.get("ticket", "")
    with lines.line():
        call = await lines.work(service.sessions.start, ticket)
        is_asterisk = _ASTERISK_SUBPROTOCOL in socket.scope.get("subprotocols", ())
        await socket.accept(_ASTERISK_SUBPROTOCOL if is_asterisk else None)
        with CancelScope(shield=True):  # it ends soon after its connection, and in a final state
            metrics.count_call(await _Stream(socket, call, lines).run())
