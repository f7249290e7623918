"""The routes for those who run the service."""

from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from tembr import replies
from tembr.api.admitted_route import AdmittedRoute
from tembr.api.dependencies import TAKES_KEY, TheKey, TheMetrics, TheReadiness, TheService
from tembr.api.problems import documented
from tembr.core.errors import TembrError

_HEALTH_WAIT_SECONDS, _METRICS_WAIT_SECONDS = 3, 0.25
router = APIRouter(
    route_class=AdmittedRoute, tags=["Operations"], responses=documented(403, 422, 503)
)


@router.get("/health")
async def health(request: Request, readiness: TheReadiness) -> replies.Health:
    """Ready: the database answers, and this process has caught up with it."""
    await readiness.require(_HEALTH_WAIT_SECONDS)
    return replies.Health(status="ok", version=request.app.version)


@router.get("/key", dependencies=[TAKES_KEY], responses=documented(401))
async def key_role(key: TheKey) -> replies.KeyRole:
    """Tell what this request's key may do."""
    return replies.KeyRole.model_validate({"role": key.role.name.lower()})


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
async def metrics(readiness: TheReadiness, metrics: TheMetrics) -> PlainTextResponse:
    """Requests, decisions, latency and gallery size, for Prometheus."""
    with suppress(TembrError):  # metrics matter most while the database is away
        await readiness.require(_METRICS_WAIT_SECONDS)
    return PlainTextResponse(
        generate_latest(metrics.registry), media_type="text/plain; version=0.0.4"
    )
