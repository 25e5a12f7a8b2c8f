"""A study beside an earlier one of the same patient."""

from fastapi import APIRouter
from fastapi.responses import Response

from myopolar.domain.comparison import Comparison
from myopolar.domain.final import spoken
from myopolar.domain.mde import MdeReport
from myopolar.domain.report import Report
from myopolar.domain.stored import Images, StoredStudy
from myopolar.reports import mde
from myopolar.reports.captions import figure
from myopolar.reports.drawing.bullseyes import bullseyes
from myopolar.reports.drawing.change_maps import change_ramp, change_rows, signed
from myopolar.service.priors import Priors
from myopolar.web.dependencies import PageRequest, ToView
from myopolar.web.rendering import render

router = APIRouter()


@router.get("/studies/{study_id}/comparison")
def _page(asked: ToView) -> Response:
    priors, prior_id = Priors(asked.service), asked.fields.get("with")
    found = priors.side_by_side(asked.caller, asked.study_id, prior_id, asked.revision)
    shown: dict[str, object] = {}
    if found.prior and found.comparison:
        then, now = _maps(found.prior), _maps(found.study)
        rows = change_rows(found.comparison, then, now) if then and now else []
        shown = {
            "rows": rows,
            "apart": [] if rows else [_pictures(asked, one) for one in (found.prior, found.study)],
            "figures": _figures(found.comparison),
        }
    return render(
        asked.request,
        "comparison.html",
        found=found,
        comparison=found.comparison,
        change_ramp=change_ramp(),
        spoken=spoken,
        **shown,
    )


def _maps(study: StoredStudy) -> Report | Images | None:
    return report if isinstance(report := study.report, Report) else study.images


def _pictures(asked: PageRequest, study: StoredStudy) -> dict[str, object]:
    """Where no map can be laid on another, each study shows what it has."""
    if study.kind == "mde":
        display = asked.service.studies.display(asked.caller, study.id, study.revision)
        report = report if isinstance(report := study.report, MdeReport) else None
        return {"eyes": [], "tiles": mde.tiles(display, report)}
    eyes = bullseyes(maps) if (maps := _maps(study)) else []
    return {"eyes": [eye for eye in eyes if eye.phase and eye.primary], "tiles": []}


def _figures(comparison: Comparison) -> list[tuple[str, str, str, str]]:
    """Each figure that either study has: its name, then, now, and the change between those."""
    then, now = (
        {"SSS": one.sss, "SRS": one.srs, "SDS": one.sds}
        | {f"TPD {phase}, %": one.tpd.get(phase) for phase in ("stress", "rest")}
        | {f"EF {phase}, %": one.ef.get(phase) for phase in ("stress", "rest")}
        for one in (comparison.prior, comparison.study)
    )
    rows = [(name, figure(then[name]), figure(now[name])) for name in then]
    return [
        (name, a, b, signed(int(b) - int(a)) if a.isdigit() and b.isdigit() else figure(None))
        for name, a, b in rows
        if a.isdigit() or b.isdigit()
    ]
