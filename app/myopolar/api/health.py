"""Liveness and readiness, open to anyone, and metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from myopolar.api.dependencies import TheService, Viewer
from myopolar.api.problems import problem
from myopolar.api.schemas import json_response

router = APIRouter(tags=["operations"])

_CURES = {
    "database": "the database does not answer",
    "bundle": "no active bundle can be seen",
    "workers": "no worker is ready (start `myopolar worker`, or see if its bundles load with "
    "`myopolar doctor`)",
    "broker": "the broker does not answer, so studies are stored but start up to a second late",
}


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "alive"}


@router.get("/readyz", response_model=dict[str, bool])
def ready(service: TheService) -> Response:
    """200 when a study sent now would be stored and analysed; otherwise 503 and what is missing."""
    parts = service.readiness()
    if missing := [_CURES[name] for name, there in parts.items() if not there]:
        return problem(503, f"Not ready: {'; '.join(missing)}.")
    return json_response(parts)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: TheService, caller: Viewer) -> Response:
    """Prometheus metrics of this replica, the queue, every worker and drift. Any key will do."""
    return Response(service.metrics.text(caller), media_type="text/plain; version=0.0.4")
