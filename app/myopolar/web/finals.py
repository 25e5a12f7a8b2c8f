"""Writing and signing the final report, and showing its versions."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from pydantic import Field

from myopolar.api import finals as api
from myopolar.domain.errors import ConflictError, RefusedError
from myopolar.domain.fields import Strict
from myopolar.domain.final import LONGEST_IMPRESSION, Signing, spoken
from myopolar.domain.impression import has_abnormal_ef
from myopolar.domain.read import Call, PerfusionRead
from myopolar.domain.report import SIGNED_NOTICE, Report
from myopolar.domain.scores import ABNORMAL_SUMMED_SCORE
from myopolar.domain.stored import StoredStudy
from myopolar.service import drafts
from myopolar.service.access import may_sign
from myopolar.service.draft_impression import draft_impression, ventricles_of
from myopolar.service.finals import authorize_signing
from myopolar.web.dependencies import PageRequest, ToRead, ToView
from myopolar.web.drafts import add_draft_routes, finish
from myopolar.web.reads import ScoresForm, own_read, score_fields

router = APIRouter()

_DOCUMENTS = {
    "pdf": ("PDF", api.get_final_pdf),
    "dcm": ("DICOM SR", api.get_final_dicom),
    "fhir": ("FHIR", api.get_final_fhir),
    "hl7": ("HL7", api.get_final_hl7),
}


class _FinalForm(ScoresForm):
    verdict: Call | None = None
    impression: str = ""
    drafted: str = ""  # the last draft that the signer took, or saw and declined
    began_after: str = ""  # the last version when they began

    @property
    def _ticked(self) -> bool:
        return self.stress_abnormal or self.rest_abnormal

    def read(self, verdict: Call) -> PerfusionRead:
        """A study may be abnormal by its function alone."""
        by_function = verdict == "abnormal" and (self.stress or self.rest) and not self._ticked
        return self.read_as("normal" if by_function else verdict)

    def draft(self, study: StoredStudy) -> str:
        """Until a verdict is chosen, it is headed by the one that the scores and EF suggest."""
        if not (self.verdict or self.stress or self.rest):
            return ""
        abnormal = self._ticked or has_abnormal_ef(ventricles_of(study))
        verdict = self.verdict or ("abnormal" if abnormal else "normal")
        return draft_impression(study, verdict, self.read(verdict))


class _Start(Strict):
    start: Literal["model", "own", "blank", "signed"]


class _Amends(Strict):
    amends: int = Field(ge=0, le=10**6)


class _Version(Strict):
    version: int | None = Field(None, ge=1, le=10**6)


def signing(asked: PageRequest, study: StoredStudy) -> dict[str, object]:
    """What final.html and signing.html need."""
    signable = study.status in ("done", "nondiagnostic") and study.revision == study.latest_revision
    last = study.final
    versions = asked.service.finals.versions(asked.caller, study.id) if last else []
    return {
        "versions": versions,
        # A colleague's, which this blinded reader can neither open nor sign over.
        "unseen": bool(last and last.version not in (final.version for final in versions)),
        "signed_half": asked.service.finals.signed_half(study),
        "may_sign": may_sign(asked.caller) and signable,
        "spoken": spoken,
        "SIGNED_NOTICE": SIGNED_NOTICE,
        "FINAL_DOCUMENTS": {suffix: name for suffix, (name, _) in _DOCUMENTS.items()},
        "LONGEST_IMPRESSION": LONGEST_IMPRESSION,
    }


@router.post("/studies/{study_id}/final/start")
def _start(asked: ToRead) -> Response:
    """A report that was begun in another tab is never replaced."""
    service, caller = asked.service, asked.caller
    authorize_signing(caller)
    start = asked.parsed(_Start).start
    unfinished = drafts.of_study(service, caller, asked.study_id)
    editor = f"/studies/{asked.study_id}#signing"
    if "final" in unfinished:
        return finish(asked, then=editor)
    if start == "model":
        service.studies.lift_blinding(caller, asked.study_id, asked.revision)
    study = service.studies.fetch(caller, asked.study_id, asked.revision)
    fields: dict[str, str] = {}
    moved = start == "own" and "read" in unfinished
    if start == "model":
        fields = _model_scores(study)
    elif moved:
        fields = unfinished["read"].fields
    elif start == "own":
        fields = score_fields(own_read(service.reads.of_study(caller, study.id), caller))
    elif start == "signed":
        fields = _as_signed(asked, study)
    fields = fields | {"began_after": str(study.final.version if study.final else 0)}
    drafts.keep(service, caller, study.id, study.revision, "final", fields)
    if moved and not fields.get("comment"):
        return finish(asked, "read", then=editor)
    return finish(asked, then=editor)


def _model_scores(study: StoredStudy) -> dict[str, str]:
    if not isinstance(report := study.report, Report):
        raise ConflictError("The model gave this study no scores. Start from blank.")
    fields: dict[str, str] = {}
    for view in (view for view in report.maps if view.primary):
        scores = [segment.score for segment in view.segments]
        fields[view.phase] = "".join(map(str, scores))
        named = report.abnormal.positive and view.abnormal.positive and any(scores)
        if named or sum(scores) >= ABNORMAL_SUMMED_SCORE:
            fields[f"{view.phase}_abnormal"] = "on"
    return fields


def _as_signed(asked: PageRequest, study: StoredStudy) -> dict[str, str]:
    final = asked.service.finals.one(asked.caller, study.id)
    if final.withdrawn_in or not (final.verdict and final.perfusion and final.impression):
        raise ConflictError("That report was withdrawn. Start from blank.")
    # Against the draft as it was then, signing.js tells whether the signed words were edited.
    then = asked.service.studies.fetch(asked.caller, study.id, final.revision)
    return score_fields(final.perfusion) | {
        "impression": final.impression,
        "drafted": draft_impression(then, final.verdict, final.perfusion),
        # A verdict on fewer images must be given afresh.
        **({} if final.new_images else {"verdict": final.verdict}),
    }


@router.post("/studies/{study_id}/final/impression")
def _impression(asked: ToRead) -> Response:
    authorize_signing(asked.caller)
    study = asked.service.studies.measurements(asked.caller, asked.study_id, asked.revision)
    return JSONResponse({"impression": asked.parsed(_FinalForm).draft(study)})


@router.post("/studies/{study_id}/final")
def _sign(asked: ToRead) -> Response:
    authorize_signing(asked.caller)
    form = asked.parsed(_FinalForm)
    if not (form.verdict and form.impression):
        raise RefusedError("Choose a verdict and write an impression before you sign.")
    said = Signing(
        verdict=form.verdict, perfusion=form.read(form.verdict), impression=form.impression
    )
    amends = asked.parsed(_Amends).amends
    asked.service.finals.sign(asked.caller, asked.study_id, said, asked.revision, amends)
    return finish(asked, "final")


def _add_document(suffix: str) -> None:
    @router.get(f"/studies/{{study_id}}/final.{suffix}")
    def download(asked: ToView) -> Response:
        version = asked.parsed(_Version).version
        return _DOCUMENTS[suffix][1](asked.service, asked.caller, asked.study_id, version)


add_draft_routes(router, "final", _FinalForm)
for _suffix in _DOCUMENTS:
    _add_document(_suffix)
