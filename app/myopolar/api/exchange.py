"""Results for other systems, their deliveries, and pairs that wait for a person."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from myopolar.api import stow
from myopolar.api.dependencies import Admin, Reader, Revision, TheService, Viewer
from myopolar.api.openapi import download
from myopolar.api.schemas import StudyDetail, study_response
from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError
from myopolar.domain.fields import Strict, Text
from myopolar.domain.release import Release
from myopolar.jobs.delivery.releases import release_of, sources_of
from myopolar.reports import fhir, hl7
from myopolar.reports.dicom.dicom_header import as_file
from myopolar.service import deliveries
from myopolar.service.core import Service
from myopolar.service.pairing import AmbiguousPair, Pairing
from myopolar.store.deliveries import Delivery, DeliveryFilter

router = APIRouter(tags=["exchange"])
router.include_router(stow.router)

_DICOM = "application/dicom"
Clinical = Annotated[
    bool, Query(description="Leave out what rests on simulation, as for a clinical destination.")
]


class Settlement(Strict):
    """A person's answer to an ambiguous pair."""

    partner: Text | None = Field(description="A candidate's id, or null to leave the study alone.")


def _release(
    service: Service, caller: Caller, study_id: str, revision: int | None, clinical: bool
) -> Release:
    study = service.studies.fetch_reported(caller, study_id, revision)
    release = release_of(service.database, study, research=not clinical)
    if not (release and release.has_documents):
        raise ConflictError(
            "DICOM, FHIR and HL7 results are made for perfusion studies only. "
            f"GET /studies/{study.id} has this study's report."
        )
    if not release.has_opinion:
        raise ConflictError(
            "Every opinion in this report rests on simulation, so it has no clinical form. "
            "`myopolar-train adapt` fits the model to your patients."
        )
    return release


@router.get("/studies/{study_id}/report.dcm", **download(_DICOM))
def get_report_dicom(
    service: TheService,
    caller: Viewer,
    study_id: str,
    revision: Revision = None,
    clinical: Clinical = False,
) -> Response:
    """The report as a DICOM Structured Report (TID 1500), under the original study."""
    from myopolar.reports.dicom.structured_report import (
        structured_report,  # highdicom would slow every start
    )

    release = _release(service, caller, study_id, revision, clinical)
    study = release.study
    document = structured_report(release, sources_of(service.database, study))
    name = f'attachment; filename="{study.id}-{study.revision}.dcm"'
    return Response(as_file(document), headers={"Content-Disposition": name}, media_type=_DICOM)


@router.get("/studies/{study_id}/report.fhir", **download(fhir.MEDIA_TYPE))
def get_report_fhir(
    service: TheService,
    caller: Viewer,
    study_id: str,
    revision: Revision = None,
    clinical: Clinical = False,
) -> Response:
    """The report as a FHIR R4 transaction bundle."""
    from myopolar.jobs.delivery.charts import as_fhir  # a typesetter would slow every start

    release = _release(service, caller, study_id, revision, clinical)
    return Response(orjson.dumps(as_fhir(service.database, release)), media_type=fhir.MEDIA_TYPE)


@router.get("/studies/{study_id}/report.hl7", **download(hl7.MEDIA_TYPE))
def get_report_hl7(
    service: TheService,
    caller: Viewer,
    study_id: str,
    revision: Revision = None,
    clinical: Clinical = False,
) -> Response:
    """The report as an HL7 v2.5.1 ORU^R01 message."""
    from myopolar.jobs.delivery.charts import as_hl7

    release = _release(service, caller, study_id, revision, clinical)
    name = f'attachment; filename="{release.study.id}-{release.study.revision}.hl7"'
    message = as_hl7(service.database, release)
    return Response(message, headers={"Content-Disposition": name}, media_type=hl7.MEDIA_TYPE)


@router.get("/studies/{study_id}/deliveries")
def list_study_deliveries(
    service: TheService, caller: Viewer, study_id: str, revision: Revision = None
) -> list[Delivery]:
    """Where the results of every revision, or of one, have gone."""
    return deliveries.of_study(service, caller, study_id, revision)


@router.get("/deliveries")
def list_deliveries(
    service: TheService, caller: Admin, wanted: Annotated[DeliveryFilter, Query()]
) -> list[Delivery]:
    """The deliveries of all studies, newest first."""
    return deliveries.page(service, caller, wanted)


@router.post("/deliveries/{delivery_id}/retry")
def retry_delivery(
    service: TheService, caller: Admin, delivery_id: Annotated[int, Path(ge=1, le=2**53)]
) -> Delivery:
    """Send it again now, whatever became of it."""
    return deliveries.retry(service, caller, delivery_id)


@router.get("/pairs")
def list_pairs(service: TheService, caller: Reader) -> list[AmbiguousPair]:
    """Studies of one phase that only a person can pair."""
    return Pairing(service).ambiguous(caller)


@router.put("/pairs/{study_id}", response_model=StudyDetail)
def settle_pair(
    service: TheService, caller: Reader, study_id: str, settlement: Settlement
) -> Response:
    """Give the chosen partner a new revision with both phases, or leave the study alone."""
    return study_response(Pairing(service).settle(caller, study_id, settlement.partner))


@router.delete("/pairs/{study_id}", response_model=StudyDetail)
def undo_pair(service: TheService, caller: Reader, study_id: str) -> Response:
    """Part a pair, by the id of either half. Each gets a revision of its own images."""
    return study_response(Pairing(service).undo(caller, study_id))
