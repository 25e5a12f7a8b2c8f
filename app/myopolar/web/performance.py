"""The page that compares the model with the site's own reads, and shows drift."""

from datetime import date

from fastapi import APIRouter
from fastapi.responses import Response

from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.fields import Strict
from myopolar.domain.patient import Origin
from myopolar.imaging.typical_map import LEAST_MAPS, PLAIN_SHIFT
from myopolar.inference.manifest import MIN_PER_CLASS, SETTLED_PER_CLASS
from myopolar.service.drift import LEAST_STUDIES
from myopolar.web.dependencies import ToRead
from myopolar.web.rendering import render

router = APIRouter()


class _Query(Strict):
    origin: Origin = "patient"
    until: date | None = None


@router.get("/performance")
def _performance(asked: ToRead) -> Response:
    from myopolar.service.performance import (  # SciPy would slow the service's start
        MOST_STUDIES,
        site_performance,
    )

    query = asked.parsed(_Query)
    return render(
        asked.request,
        "performance.html",
        origin=query.origin,
        site=site_performance(asked.service, asked.caller, query.origin),
        most=MOST_STUDIES,
        least=MIN_PER_CLASS,
        settled=SETTLED_PER_CLASS,
        drift=asked.service.drift.page(asked.caller, query.origin, query.until),
        until=query.until,
        least_verdicts=LEAST_STUDIES,
        least_maps=LEAST_MAPS,
        plain_shift=PLAIN_SHIFT,
        segment_names=SEGMENT_NAMES,
    )
