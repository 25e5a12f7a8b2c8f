"""Saying which rest study belongs with which stress study, where the service cannot tell."""

from fastapi import APIRouter
from fastapi.responses import Response

from myopolar.service.pairing import Pairing
from myopolar.web.dependencies import ToRead
from myopolar.web.rendering import go_to, render

router = APIRouter()


@router.get("/pairs")
def _pairs(asked: ToRead) -> Response:
    pairing = Pairing(asked.service)
    pairs, set_aside = pairing.ambiguous(asked.caller), pairing.set_aside(asked.caller)
    return render(asked.request, "pairs.html", pairs=pairs, set_aside=set_aside)


@router.post("/studies/{study_id}/pair")
def _settle(asked: ToRead) -> Response:
    partner_id = asked.fields.get("partner") or None
    study = Pairing(asked.service).settle(asked.caller, asked.study_id, partner_id)
    return go_to(asked.request, f"/studies/{study.id}" if partner_id else "/pairs")


@router.post("/studies/{study_id}/unpair")
def _undo(asked: ToRead) -> Response:
    Pairing(asked.service).undo(asked.caller, asked.study_id)
    return go_to(asked.request, f"/studies/{asked.study_id}")


@router.post("/studies/{study_id}/reopen")
def _reopen(asked: ToRead) -> Response:
    Pairing(asked.service).reopen(asked.caller, asked.study_id)
    study = asked.service.studies.fetch(asked.caller, asked.study_id)
    if study.paired_into or Pairing(asked.service).is_pair(study):
        return go_to(asked.request, f"/studies/{study.paired_into or study.id}")
    return go_to(asked.request, "/pairs")
