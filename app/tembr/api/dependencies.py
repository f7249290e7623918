"""What handlers ask for. These are `async` only to spare each a trip to a thread."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from tembr.api.access import Key, Role
from tembr.api.metrics import Metrics
from tembr.api.readiness import Readiness
from tembr.service.audit import Caller
from tembr.service.service import Service

# Describes the key in OpenAPI. Gate is what checks it.
TAKES_KEY = Depends(HTTPBearer(auto_error=False, description="Not needed with --local."))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _metrics(request: Request) -> Metrics:
    metrics: Metrics = request.app.state.metrics
    return metrics


async def _readiness(request: Request) -> Readiness:
    readiness: Readiness = request.app.state.readiness
    return readiness


async def _key(request: Request) -> Key:
    key: Key = request.state.key
    return key


async def _caller(request: Request) -> Caller:
    key = await _key(request)
    return Caller(request.state.request_id, key.name, key.role is Role.ADMIN)


TheService = Annotated[Service, Depends(_service)]
TheMetrics = Annotated[Metrics, Depends(_metrics)]
TheReadiness = Annotated[Readiness, Depends(_readiness)]
TheKey = Annotated[Key, Depends(_key)]
TheCaller = Annotated[Caller, Depends(_caller)]
