"""The routes for those who run the service."""

from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from tembr import replies
from tembr.api.dependencies import TAKES_KEY, TheMetrics, TheService
from tembr.api.guarded_route import GuardedRoute
from tembr.api.problems import documented
from tembr.core.errors import TembrError

router = APIRouter(route_class=GuardedRoute, tags=["Operations"], responses=documented(403, 503))


@router.get("/health")
def health(request: Request, service: TheService) -> replies.Health:
    """Ready: the database answers, and this process has caught up with it."""
    service.mirror.current()
    return replies.Health(status="ok", version=request.app.version)


@router.get("/models", dependencies=[TAKES_KEY], responses=documented(401))
def models(service: TheService) -> replies.ModelList:
    """List the model files in use."""
    return service.models()


@router.get(
    "/metrics",
    dependencies=[TAKES_KEY],
    responses=documented(401),
    response_class=PlainTextResponse,
)
def metrics(service: TheService, metrics: TheMetrics) -> PlainTextResponse:
    """Requests, decisions, latency and gallery size, for Prometheus."""
    with suppress(TembrError):  # metrics matter most while the database is away
        service.mirror.current()
    return PlainTextResponse(
        generate_latest(metrics.registry), media_type="text/plain; version=0.0.4"
    )
