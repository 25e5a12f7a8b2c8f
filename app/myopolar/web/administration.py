"""What only an administrator does to a study: correcting its details, and erasing it."""

from collections.abc import Mapping

from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import TypeAdapter, ValidationError

from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import OptionalText, Place, explain
from myopolar.domain.outcome import CLOSED
from myopolar.domain.patient import Patient
from myopolar.intake.request import Correction
from myopolar.service import corrections
from myopolar.service.pairing import Pairing
from myopolar.web.dependencies import PageRequest, ToAdminister, ToErase
from myopolar.web.refusals import without_fields
from myopolar.web.rendering import go_to, render

router = APIRouter()

_LABELS = {
    "name": "Name",
    "id": "Patient ID",
    "issuer": "Issuer of the ID",
    "birth_date": "Birth date",
    "accession": "Accession",
    "sex": "Sex",
    "age": "Age",
    "bmi": "BMI",
}
_NOTE: TypeAdapter[str | None] = TypeAdapter(OptionalText)


@router.get("/studies/{study_id}/details")
def _details(asked: ToAdminister) -> Response:
    return _form(asked)


def _form(asked: PageRequest, error: str = "") -> Response:
    """After a refusal it holds what was typed, and still stands for the revision that was seen."""
    seen = asked.revision if error else None
    study = asked.service.studies.fetch(asked.caller, asked.study_id, seen)
    if study.status in CLOSED:
        raise RefusedError(f"The study is {study.status}, with nothing to correct. {study.reason}")
    stored = dict(study.identity.patient) | {"accession": study.identity.accession}
    typed = {"known_cad": False, **asked.fields} if error else {}
    return render(
        asked.request,
        "correct.html",
        422 if error else 200,
        study=study,
        labels=_LABELS,
        values={name: _as_typed(value) for name, value in (stored | typed).items()},
        from_a_pacs=corrections.is_from_a_pacs(asked.service, study),
        error=error,
    )


def _as_typed(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value or "")


@router.post("/studies/{study_id}/details")
def _correct(asked: ToAdminister) -> Response:
    try:
        stated, note = _stated(asked.fields), _NOTE.validate_python(asked.fields.get("note"))
        corrections.correct(
            asked.service, asked.caller, asked.study_id, stated, asked.revision, note
        )
    except ValidationError as error:
        return _form(asked, f"{explain(error, name_of=_label)}.")
    except RefusedError as error:
        return _form(asked, without_fields(str(error)))
    return go_to(asked.request, f"/studies/{asked.study_id}")


def _stated(fields: Mapping[str, str]) -> Correction:
    """An empty field means unknown, and one that the form does not send stays as it is."""
    sent = {name: fields[name].strip() or None for name in _LABELS if name in fields}
    patient = {name: sent.pop(name) for name in Patient.model_fields if name in sent}
    return Correction.model_validate(
        sent
        | {"patient": patient | {"known_cad": "known_cad" in fields}}
        | {"phases_exchanged": "phases_exchanged" in fields}
    )


def _label(place: Place) -> str:
    return _LABELS.get(str(place[-1]), str(place[-1]))


@router.get("/studies/{study_id}/erase")
def _confirmation(asked: ToErase) -> Response:
    study = asked.service.studies.fetch(asked.caller, asked.study_id)
    if study.paired_into:  # which goes with it, and has the reads and the report
        return go_to(asked.request, f"/studies/{study.paired_into}/erase")
    return render(
        asked.request,
        "erase.html",
        study=study,
        reads=len(asked.service.reads.of_study(asked.caller, study.id)),
        signed_half=asked.service.finals.signed_half(study),
        is_pair=Pairing(asked.service).is_pair(study),
    )


@router.post("/studies/{study_id}/erase")
def _erase(asked: ToErase) -> Response:
    if "sure" not in asked.fields:
        raise RefusedError("Nothing was erased. Go back, and tick the box to confirm.")
    asked.service.studies.erase(asked.caller, asked.study_id, asked.revision)
    return go_to(asked.request, "/?erased")
