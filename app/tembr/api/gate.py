"""Lets a request through only to a route that exists, and that its key and parameters fit."""

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.requests import HTTPConnection
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from tembr.api import names
from tembr.api.access import WEBSOCKET, Access, Role, role_needed
from tembr.api.problems import no_such_path, problem
from tembr.core.errors import TembrError

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


class Gate:
    """Stands before the router, so a route, mount or WebSocket is closed without doing anything."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        self._access.require_near(connection.headers)
        method, route = scope.get("method", WEBSOCKET), _route_of(scope)
        if method == "HEAD":
            method, route = "GET", route or _route_of({**scope, "method": "GET"})
        if route is None:
            await _unrouted(connection)(scope, receive, send)
            return
        connection.state.route = route
        role = role_needed(method, route)
        if role is not Role.ANYONE:
            connection.state.key = self._access.key_of(connection.headers)
            connection.state.key.require(role)
        if scope["query_string"]:
            _require_described_parameters(connection, method, route, role)
        await self._app(scope, receive, send)


def _route_of(scope: Scope) -> str | None:
    """The pattern of the route that the router will choose."""
    for route in iter_route_contexts(scope["app"].routes):
        if route.matches(scope)[0] is Match.FULL:
            return route.path_format or "other"
    return None


def _unrouted(connection: HTTPConnection) -> ASGIApp:
    scope, request_id = connection.scope, connection.state.request_id
    allowed = ", ".join(method for method in _METHODS if _route_of({**scope, "method": method}))
    if not allowed:
        return problem(no_such_path(), request_id)
    refusal = TembrError("method_not_allowed", f"This path takes {allowed}.")
    return problem(refusal, request_id, {"Allow": allowed})


def _require_described_parameters(
    connection: HTTPConnection, method: str, route: str, role: Role
) -> None:
    """Ignoring `DELETE /speakers/x?dry_run=true` would erase the speaker."""
    app: FastAPI = connection.app
    operation = app.openapi()["paths"].get(route, {}).get(method.lower(), {})
    if not operation and role is Role.ANYONE:
        return  # a page, and links to pages collect parameters on their way
    if "requestBody" in operation:
        raise TembrError("invalid_request", "Send the fields in the body, not in the URL.")
    known = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
    for name in connection.query_params:
        if name not in known:
            raise names.unknown("parameter", name, known)
        if len(connection.query_params.getlist(name)) > 1:
            raise names.repeated(name)
