"""The route that compares a study with an earlier one."""

from typing import Annotated

from fastapi import APIRouter, Query

from myopolar.api.dependencies import Revision, TheService, Viewer
from myopolar.domain.comparison import Comparison
from myopolar.service.priors import Priors

router = APIRouter(prefix="/studies", tags=["studies"])

_PriorId = Annotated[
    str | None, Query(alias="with", description="The earlier study's id. By default the last.")
]


@router.get("/{study_id}/comparison")
def get_comparison(
    service: TheService,
    caller: Viewer,
    study_id: str,
    prior_id: _PriorId = None,
    revision: Revision = None,
) -> Comparison:
    """What has changed since an earlier study of the same patient. 404 if there is none."""
    return Priors(service).comparison(caller, study_id, prior_id, revision)
