"""Saying which rest study belongs with which stress study, where the service cannot tell."""

from starlette.responses import Response

from myopolar.service.pairing import Pairing
from myopolar.web.rendering import go_to, render
from myopolar.web.routing import PageRequest, route


def _pairs(asked: PageRequest) -> Response:
    return render(asked.request, "pairs.html", pairs=Pairing(asked.service).ambiguous(asked.caller))


def _settle(asked: PageRequest) -> Response:
    partner_id = asked.fields.get("partner") or None
    study = Pairing(asked.service).settle(asked.caller, asked.study_id, partner_id)
    return go_to(asked.request, f"/studies/{study.id}" if partner_id else "/pairs")


def _undo(asked: PageRequest) -> Response:
    Pairing(asked.service).undo(asked.caller, asked.study_id)
    return go_to(asked.request, f"/studies/{asked.study_id}")


ROUTES = [
    route("GET", "/pairs", _pairs, "read"),
    route("POST", "/studies/{study_id}/pair", _settle, "read"),
    route("POST", "/studies/{study_id}/unpair", _undo, "read"),
]
