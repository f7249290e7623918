"""Every error as RFC 9457 `application/problem+json`."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from tembr.core.errors import Code, TembrError
from tembr.replies import Problem

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[Code, int] = {
    "unauthorized": 401,
    "forbidden": 403,
    "foreign_request": 403,
    "not_found": 404,
    "unknown_recording": 404,
    "unknown_session": 404,
    "unknown_speaker": 404,
    "method_not_allowed": 405,
    "upload_timeout": 408,
    "last_recording": 409,
    "needs_more_speech": 409,
    "opted_out": 409,
    "speaker_exists": 409,
    "too_many_recordings": 409,
    "audio_too_long": 413,
    "body_too_large": 413,
    "too_many_files": 413,
    "ambiguous_channel": 422,
    "different_voice": 422,
    "empty_file": 422,
    "invalid_request": 422,
    "invalid_samples": 422,
    "invalid_speaker_id": 422,
    "no_audio_stream": 422,
    "no_speech": 422,
    "no_such_channel": 422,
    "several_voices": 422,
    "unreadable_audio": 422,
    "unsupported_rate": 422,
    "watchlist": 422,
    "too_many_attempts": 429,
    "internal_error": 500,
    "invalid_model": 503,
    "overloaded": 503,
    "storage_unavailable": 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "2"},
}
_MOST_FAULTS = 5


def problem(error: TembrError, request_id: str, headers: Mapping[str, str] = {}) -> Response:
    status = HTTPStatus(STATUSES[error.code])
    members = {"title": status.phrase, "status": status, "code": error.code, "detail": error.detail}
    body = Problem.model_validate({**members, "request_id": request_id, **error.fields})
    headers = {**_HEADERS.get(status, {}), **headers}
    if body.retry_after_seconds:
        headers["Retry-After"] = str(body.retry_after_seconds)
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def no_such_path() -> TembrError:
    return TembrError("not_found", "There is no such path. /docs lists them.")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """These errors, for a route's OpenAPI description."""
    return {
        status: {
            "description": ", ".join(f"`{code}`" for code in STATUSES if STATUSES[code] == status),
            "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
        }
        for status in statuses
    }


def install(app: FastAPI) -> None:
    """For FastAPI's own errors. RequestTracking answers every TembrError."""

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (
            f"`{'.'.join(map(str, fault['loc'][1:]))}`: {fault['msg']}"
            for fault in error.errors()[:_MOST_FAULTS]
        )
        return problem(
            TembrError("invalid_request", "; ".join(faults) + "."), request.state.request_id
        )

    @app.exception_handler(HTTPException)
    async def missing(request: Request, error: HTTPException) -> Response:
        """Gate has found a route, so this is a body that is not text, or a file of /docs."""
        unreadable = TembrError("invalid_request", "The body is not JSON in UTF-8.")
        refusal = unreadable if error.status_code == HTTPStatus.BAD_REQUEST else no_such_path()
        return problem(refusal, request.state.request_id)
