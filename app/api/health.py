"""Liveness and readiness, open to anyone."""

from fastapi import APIRouter, Response

from app.api.dependencies import TheService
from app.api.problems import problem
from app.api.schemas import json_response

router = APIRouter(tags=["operations"])

_CURES = {
    "database": "the database does not answer",
    "bundle": "no active bundle can be seen",
    "workers": "no worker has been heard from (start one with `celery -A worker worker`)",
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
