"""The page that compares the model with the site's own reads."""

from starlette.responses import Response

from app.cohorts.sizes import MIN_PER_CLASS, SETTLED_PER_CLASS
from app.domain.fields import Strict
from app.domain.patient import Origin
from app.web.rendering import render
from app.web.visits import Visit, route


class _Query(Strict):
    origin: Origin = "patient"


def _performance(visit: Visit) -> Response:
    from app.service.performance import site_performance  # SciPy would slow the service's start

    origin = visit.parsed(_Query).origin
    return render(
        visit.request,
        "performance.html",
        origin=origin,
        site=site_performance(visit.service, visit.caller, origin),
        least=MIN_PER_CLASS,
        settled=SETTLED_PER_CLASS,
    )


ROUTES = [route("GET", "/performance", _performance, "read")]
