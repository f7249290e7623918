"""Builds the application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from tembr.api import calls, operations, page, problems, speakers, streams, voices
from tembr.api.access import Access
from tembr.api.admitted_route import Limits
from tembr.api.gate import Gate
from tembr.api.ledger import Account, Ledger
from tembr.api.lingering import LingeringClose
from tembr.api.metrics import Metrics
from tembr.api.readiness import Readiness
from tembr.api.tracking import RequestTracking
from tembr.core.errors import TembrError
from tembr.service.service import Service
from tembr.settings import Settings

_SPARE_THREADS = 40  # for spooling, the pages and the check of the database


def create_app(
    settings: Settings, account: Account | None = None, *, chooses_model: bool = True
) -> FastAPI:
    """`account` is for one of several processes."""
    account = account or Account(Ledger())
    access, limits = Access(settings), Limits(settings, account)
    service = Service(settings, chooses_model=chooses_model)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # Every admitted request has a thread, since `Workers` decides which of them run.
        current_default_thread_limiter().total_tokens = limits.queues.most_requests + _SPARE_THREADS
        # Only now, since reading a large gallery would slow the rest of the start.
        with suppress(TembrError):
            service.customers.catch_up()
        yield
        service.close()

    # Serves the scripts of /docs itself. A page where keys are typed should load none from a CDN.
    app = FastAPIOffline(
        static_url="/docs/static",
        title="Tembr",
        version=version("tembr"),
        summary="Who is speaking, and whether a voice sounds male or female.",
        lifespan=lifespan,
        docs_url=None,  # `page` has it
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # spans would hold ids
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.limits = service, limits
    app.state.lines = streams.Lines(settings, account)
    app.state.readiness = Readiness(service.catch_up)
    app.state.metrics = Metrics(service.speakers_by_model, account)
    for module in (voices, calls, streams, speakers, operations, page):
        app.include_router(module.router)
    problems.install(app)
    # A request passes these from the last to the first.
    app.add_middleware(Gate, access=access)
    app.add_middleware(RequestTracking, metrics=app.state.metrics)
    app.add_middleware(LingeringClose)
    return app
