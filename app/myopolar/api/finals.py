"""The routes of the signed report."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Query, Response

from myopolar.api.dependencies import Reader, Revision, TheService, Viewer
from myopolar.api.openapi import download
from myopolar.domain.caller import Caller
from myopolar.domain.final import Final, Signing
from myopolar.jobs.delivery.releases import signed_release, sources_of
from myopolar.reports import fhir, hl7
from myopolar.reports.dicom.dicom_header import as_file
from myopolar.service.finals import authorize_signing

_PDF, _DICOM = "application/pdf", "application/dicom"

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


def _attached(final: Final, suffix: str) -> dict[str, str]:
    name = f"myopolar-{final.study_id}-final-{final.version}.{suffix}"
    return {"Content-Disposition": f'attachment; filename="{name}"'}


@router.get("/final.pdf", **download(_PDF))
def get_final_pdf(
    service: TheService, caller: Viewer, study_id: str, version: Version = None
) -> Response:
    """The signed report with its pictures."""
    from myopolar.reports.pdf.final_page import final_pdf  # a typesetter would slow every start

    final = service.finals.one(caller, study_id, version)
    display = service.studies.display(caller, study_id, final.revision)
    pdf = final_pdf(signed_release(service.database, final), display)
    return Response(pdf, headers=_attached(final, "pdf"), media_type=_PDF)


@router.get("/final.dcm", **download(_DICOM))
def get_final_dicom(
    service: TheService, caller: Viewer, study_id: str, version: Version = None
) -> Response:
    """The signed report as a verified DICOM Structured Report."""
    from myopolar.reports.dicom.structured_report import structured_report  # and so would highdicom

    final = service.finals.one(caller, study_id, version)
    release = signed_release(service.database, final)
    document = structured_report(release, sources_of(service.database, release.study))
    return Response(as_file(document), headers=_attached(final, "dcm"), media_type=_DICOM)


@router.get("/final.fhir", **download(fhir.MEDIA_TYPE))
def get_final_fhir(
    service: TheService, caller: Viewer, study_id: str, version: Version = None
) -> Response:
    """The signed report as a FHIR R4 transaction bundle."""
    from myopolar.jobs.delivery.charts import as_fhir

    release = signed_release(service.database, service.finals.one(caller, study_id, version))
    return Response(orjson.dumps(as_fhir(service.database, release)), media_type=fhir.MEDIA_TYPE)


@router.get("/final.hl7", **download(hl7.MEDIA_TYPE))
def get_final_hl7(
    service: TheService, caller: Viewer, study_id: str, version: Version = None
) -> Response:
    """The signed report as an HL7 v2.5.1 ORU^R01 message."""
    from myopolar.jobs.delivery.charts import as_hl7

    final = service.finals.one(caller, study_id, version)
    message = as_hl7(service.database, signed_release(service.database, final))
    return Response(message, headers=_attached(final, "hl7"), media_type=hl7.MEDIA_TYPE)
