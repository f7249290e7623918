"""Builds the application, and runs it."""

import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from tembr.api import calls, operations, page, problems, speakers, streams, voices
from tembr.api.access import Access
from tembr.api.admitted_route import Limits
from tembr.api.gate import Gate
from tembr.api.lingering import LingeringClose
from tembr.api.logs import log_as_json
from tembr.api.metrics import Metrics
from tembr.api.readiness import Readiness
from tembr.api.tracking import RequestTracking
from tembr.service.service import Service
from tembr.settings import Settings

_SHUTDOWN_SECONDS = 60
_OPEN_FILES = 10_240
_SPARE_THREADS = 40  # for spooling, the pages and the check of the database


def create_app(settings: Settings) -> FastAPI:
    access, limits = Access(settings), Limits(settings)
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # Every admitted request has a thread, since `Workers` decides which of them run.
        current_default_thread_limiter().total_tokens = limits.queues.most_requests + _SPARE_THREADS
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
    app.state.lines = streams.Lines(settings)
    app.state.readiness = Readiness(service.catch_up)
    app.state.metrics = Metrics(service.speakers_by_model)
    for module in (voices, calls, streams, speakers, operations, page):
        app.include_router(module.router)
    problems.install(app)
    # A request passes these from the last to the first.
    app.add_middleware(Gate, access=access)
    app.add_middleware(RequestTracking, metrics=app.state.metrics)
    app.add_middleware(LingeringClose)
    return app


def serve(settings: Settings) -> None:
    log_as_json()
    # Requests run side by side already, and BLAS threads would only fight them for the cores.
    threadpool_limits(1)
    # Each large file of an upload is an open temporary file.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        # httptools loses the body of a request that offers `Upgrade: h2c`, as Java's all do.
        http="h11",
        ws="websockets-sansio",
        ws_max_size=streams.MOST_FRAME_BYTES,
        ws_per_message_deflate=False,  # audio hardly shrinks, and each call would hold a window
        ws_ping_interval=None,  # a call that sends no audio is ended anyway
        log_config=None,
        access_log=False,  # it would show paths, and so speaker ids
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
