"""Saying which rest study belongs with which stress study, where the service cannot tell."""

from starlette.responses import Response

from myopolar.service.pairing import Pairing
from myopolar.web.rendering import go_to, render
from myopolar.web.routing import PageRequest, route


def _pairs(asked: PageRequest) -> Response:
    pairing = Pairing(asked.service)
    pairs, set_aside = pairing.ambiguous(asked.caller), pairing.set_aside(asked.caller)
    return render(asked.request, "pairs.html", pairs=pairs, set_aside=set_aside)


def _settle(asked: PageRequest) -> Response:
    partner_id = asked.fields.get("partner") or None
    study = Pairing(asked.service).settle(asked.caller, asked.study_id, partner_id)
    return go_to(asked.request, f"/studies/{study.id}" if partner_id else "/pairs")


def _undo(asked: PageRequest) -> Response:
    Pairing(asked.service).undo(asked.caller, asked.study_id)
    return go_to(asked.request, f"/studies/{asked.study_id}")


def _reopen(asked: PageRequest) -> Response:
    Pairing(asked.service).reopen(asked.caller, asked.study_id)
    study = asked.service.studies.fetch(asked.caller, asked.study_id)
    if study.paired_into or Pairing(asked.service).is_pair(study):
        return go_to(asked.request, f"/studies/{study.paired_into or study.id}")
    return go_to(asked.request, "/pairs")


ROUTES = [
    route("GET", "/pairs", _pairs, "read"),
    route("POST", "/studies/{study_id}/pair", _settle, "read"),
    route("POST", "/studies/{study_id}/unpair", _undo, "read"),
    route("POST", "/studies/{study_id}/reopen", _reopen, "read"),
]
