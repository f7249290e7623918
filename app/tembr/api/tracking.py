"""Gives every request an id, the common headers, a problem if it fails, a log line and metrics."""

import logging
import re
import time
import uuid

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tembr.api.access import WEBSOCKET
from tembr.api.metrics import Metrics
from tembr.api.problems import problem
from tembr.core.errors import TembrError

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_METHODS = {"GET", "POST", "DELETE", WEBSOCKET}
_CLIENT_LEFT = 499  # as nginx logs it
_WEBSOCKET_STATUSES = {"websocket.accept": 101, "websocket.close": 403}
_log = logging.getLogger(__name__)


class RequestTracking:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        sent_id = Headers(scope=scope).get("x-request-id", "")
        request_id = sent_id if _REQUEST_ID.fullmatch(sent_id) else uuid.uuid4().hex
        # The route's pattern stands for the path, which can hold a speaker id.
        state = scope["state"] = {"request_id": request_id, "route": "other"}

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"].endswith("http.response.start"):
                status = int(message["status"])
                MutableHeaders(scope=message).update(
                    {
                        "X-Request-ID": request_id,
                        "X-Content-Type-Options": "nosniff",
                        "Cache-Control": "no-store",
                    }
                )
            status = status or _WEBSOCKET_STATUSES.get(message["type"], 0)
            await send(message)

        try:
            await self._app(scope, receive, stamped)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except TembrError as refusal:
            self._metrics.refusals.labels(state["route"], refusal.code).inc()
            if not status:
                await problem(refusal, request_id)(scope, receive, stamped)
        except Exception:
            _log.exception("request failed", extra={"fields": {"request_id": request_id}})
            if not status:
                failure = TembrError(
                    "internal_error", "Tembr failed. The log has the cause under this request id."
                )
                await problem(failure, request_id)(scope, receive, stamped)
        seconds = time.perf_counter() - started
        method = scope.get("method", WEBSOCKET)
        method = method if method in _METHODS else "other"
        self._metrics.requests.labels(method, state["route"], status).inc()
        self._metrics.latency.labels(state["route"]).observe(seconds)
        fields = {
            **state,
            "method": method,
            "status": status,
            "duration_ms": round(seconds * 1000, 1),
        }
        fields["key"] = getattr(fields.get("key"), "name", None)
        _log.info("request", extra={"fields": fields})
