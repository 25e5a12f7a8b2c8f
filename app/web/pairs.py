"""Saying which rest study belongs with which stress study, where the service cannot tell."""

from starlette.responses import Response

from app.service.pairing import Pairing
from app.web.rendering import go_to, render
from app.web.visits import Visit, route


def _pairs(visit: Visit) -> Response:
    return render(visit.request, "pairs.html", pairs=Pairing(visit.service).ambiguous(visit.caller))


def _settle(visit: Visit) -> Response:
    partner_id = visit.fields.get("partner") or None
    study = Pairing(visit.service).settle(visit.caller, visit.study_id, partner_id)
    return go_to(visit.request, f"/studies/{study.id}" if partner_id else "/pairs")


ROUTES = [
    route("GET", "/pairs", _pairs, "read"),
    route("POST", "/studies/{study_id}/pair", _settle, "read"),
]
