"""The order of every request: its key, then its body, then a worker."""

from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from tembr.api.access import Role, role_needed

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class GuardedRoute(APIRoute):
    """A dependency would not do: FastAPI reads the whole body before it runs any."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            shared = request.app.state
            request.state.route = self.path_format
            role = role_needed(request.method, self.path_format)
            if role is not Role.ANYONE:
                request.state.key = shared.access.key_of(request.headers)
                request.state.key.require(role)
            async with AsyncExitStack() as stack:
                if request.method == "POST":
                    request._form = await stack.enter_async_context(shared.intake.form(request))
                # Monitoring must get through when the workers are busy.
                if role is not Role.ANYONE and self.path_format != "/metrics":
                    await stack.enter_async_context(shared.intake.worker())
                return await handle(request)

        return guarded
