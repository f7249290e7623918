"""What surrounds every request: its id, the common headers, a log line and its metrics."""

import logging
import re
import time
import uuid

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tembr.api.access import Access
from tembr.api.metrics import Metrics
from tembr.api.problems import problem
from tembr.core.errors import TembrError

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_METHODS = {"GET", "POST", "DELETE"}
_log = logging.getLogger(__name__)


class Envelope:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, headers = time.perf_counter(), 0, Headers(scope=scope)
        sent_id = headers.get("x-request-id", "")
        request_id = sent_id if _REQUEST_ID.fullmatch(sent_id) else uuid.uuid4().hex
        # The route's pattern stands for the path, which can hold a speaker id.
        state = scope["state"] = {"request_id": request_id, "route": "other"}

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = int(message["status"])
                MutableHeaders(scope=message).update(
                    {
                        "X-Request-ID": request_id,
                        "X-Content-Type-Options": "nosniff",
                        "Cache-Control": "no-store",
                    }
                )
            await send(message)

        try:
            self._access.require_near(headers)
            await self._app(scope, receive, stamped)
        except TembrError as refusal:
            await problem(refusal, request_id)(scope, receive, stamped)
        except Exception:
            _log.exception("request failed", extra={"fields": {"request_id": request_id}})
            if not status:
                failure = TembrError(
                    "internal_error", "Tembr failed. The log has the cause under this request id."
                )
                await problem(failure, request_id)(scope, receive, stamped)
        seconds = time.perf_counter() - started
        method = scope["method"] if scope["method"] in _METHODS else "other"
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
