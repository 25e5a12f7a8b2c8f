"""The routes of the signed report."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from myopolar.api.dependencies import Reader, Revision, TheService, Viewer
from myopolar.domain.caller import Caller
from myopolar.domain.final import Final, Signing
from myopolar.service.finals import authorize_signing

router = APIRouter(prefix="/studies/{study_id}", tags=["final reports"])


async def _signer(caller: Reader) -> Caller:
    authorize_signing(caller)
    return caller


Signer = Annotated[Caller, Depends(_signer)]
Version = Annotated[int | None, Query(ge=1, le=10**6, description="By default, the latest.")]
Amends = Annotated[
    int | None, Query(ge=0, le=10**6, description="The last version that you saw, or 0 for none.")
]


@router.put("/final")
def sign(
    service: TheService,
    caller: Signer,
    study_id: str,
    signing: Signing,
    revision: Revision = None,
    amends: Amends = None,
) -> Final:
    """Sign the final report. A second call amends it, unless it says the same."""
    return service.finals.sign(caller, study_id, signing, revision, amends)


@router.get("/final")
def get_final(service: TheService, caller: Viewer, study_id: str, version: Version = None) -> Final:
    """The signed report."""
    return service.finals.one(caller, study_id, version)
