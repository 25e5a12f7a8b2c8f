"""The page of one study. Each kind of study has a template under templates/studies."""

from starlette.responses import JSONResponse, Response

from app.api.pdf import get_pdf
from app.domain.display import Display
from app.domain.mde import MdeReport
from app.domain.report import Report
from app.domain.status import ENDED
from app.domain.stored import StoredStudy, StudyFilter
from app.reports import mde
from app.reports.bullseyes import bullseyes
from app.reports.slice_rows import slice_rows
from app.service import deliveries
from app.service.access import may
from app.web.rendering import go_to, render
from app.web.visits import Visit, route

_WAIT_S = 20
_MOST_OTHERS = 20


def _study(visit: Visit) -> Response:
    service, caller = visit.service, visit.caller
    study = service.studies.fetch(caller, visit.study_id, visit.revision)
    display = service.studies.display(caller, study.id, study.revision)
    reads = service.reads.of_study(caller, study.id) if may(caller, "read") else []
    return render(
        visit.request,
        f"studies/{study.kind}.html",
        study=study,
        identity=study.identity,
        report=study.report,
        ended=study.status in ENDED,
        reads=reads,
        deliveries=deliveries.of_study(service, caller, study.id, study.revision),
        others=_others(visit, study),
        **_PICTURES[study.kind](study, display),
    )


def _perfusion(study: StoredStudy, display: Display) -> dict[str, object]:
    shown = report if isinstance(report := study.report, Report) else study.images
    eyes = bullseyes(shown) if shown else []
    # The reader scores each phase on its primary map, or on a blank disc if its fit failed.
    phases = {view.phase: None for view in display.ventricles} | {
        eye.phase: eye.picture for eye in reversed(eyes) if eye.phase
    }
    return {
        "shown": shown,
        "eyes": eyes,
        "planes": slice_rows(display),
        "views": display.ventricles,
        "phases": dict(sorted(phases.items(), reverse=True)),
    }


def _mde(study: StoredStudy, display: Display) -> dict[str, object]:
    report = report if isinstance(report := study.report, MdeReport) else None
    return {
        "tiles": mde.tiles(display, report),
        "width_mm": display.slices and display.slices[0].width_mm,
        "table": report and mde.slice_table(report),
        "basis": report and mde.basis(report),
    }


_PICTURES = {"perfusion": _perfusion, "mde": _mde}


def _others(visit: Visit, study: StoredStudy) -> list[StoredStudy]:
    patient = study.identity.patient
    if not patient.id:
        return []
    wanted = StudyFilter(patient=patient.id, issuer=patient.issuer, limit=_MOST_OTHERS)
    return [
        other
        for other in visit.service.studies.page(visit.caller, wanted).items
        # A filter with no issuer matches every issuer, and those are other people.
        if other.id != study.id and other.identity.patient.issuer == patient.issuer
    ]


async def _ending(visit: Visit) -> Response:
    studies = visit.service.studies
    study = await studies.fetch_when_ended(visit.caller, visit.study_id, visit.revision, _WAIT_S)
    return JSONResponse({"ended": study.status in ENDED})


def _pdf(visit: Visit) -> Response:
    return get_pdf(visit.service, visit.caller, visit.study_id, visit.revision)


def _reanalyse(visit: Visit) -> Response:
    study = visit.service.submissions.reanalyse(visit.caller, visit.study_id)
    return go_to(visit.request, f"/studies/{study.id}")


ROUTES = [
    route("GET", "/studies/{study_id}", _study),
    route("GET", "/studies/{study_id}/ending", _ending, active=False),
    route("GET", "/studies/{study_id}/report.pdf", _pdf),
    route("POST", "/studies/{study_id}/revisions", _reanalyse, "reanalyse"),
]
