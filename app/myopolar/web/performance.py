"""The page that compares the model with the site's own reads."""

from starlette.responses import Response

from myopolar.domain.fields import Strict
from myopolar.domain.patient import Origin
from myopolar.inference.manifest import MIN_PER_CLASS, SETTLED_PER_CLASS
from myopolar.web.rendering import render
from myopolar.web.routing import PageRequest, route


class _Query(Strict):
    origin: Origin = "patient"


def _performance(asked: PageRequest) -> Response:
    from myopolar.service.performance import (  # SciPy would slow the service's start
        MOST_STUDIES,
        site_performance,
    )

    origin = asked.parsed(_Query).origin
    return render(
        asked.request,
        "performance.html",
        origin=origin,
        site=site_performance(asked.service, asked.caller, origin),
        most=MOST_STUDIES,
        least=MIN_PER_CLASS,
        settled=SETTLED_PER_CLASS,
    )


ROUTES = [route("GET", "/performance", _performance, "read")]
