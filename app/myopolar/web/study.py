"""The page of one study. Each kind of study has a template under templates/studies."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response

from myopolar.api.studies import Reanalysis, get_report_pdf
from myopolar.domain.display import Display
from myopolar.domain.instance import names_a_person
from myopolar.domain.mde import MdeReport
from myopolar.domain.outcome import CLOSED, ENDED
from myopolar.domain.report import Report
from myopolar.domain.stored import StoredStudy, StudyFilter
from myopolar.intake.same_patient import mismatch
from myopolar.reports import mde
from myopolar.reports.drawing.beating import beat_drawings, loops
from myopolar.reports.drawing.bullseyes import bullseyes
from myopolar.reports.drawing.slice_rows import slice_rows
from myopolar.service import deliveries
from myopolar.service.pairing import Pairing
from myopolar.service.priors import Priors
from myopolar.web.dependencies import PageRequest, ToPoll, ToReanalyse, ToView
from myopolar.web.finals import signing
from myopolar.web.reads import reading
from myopolar.web.rendering import go_to, render

router = APIRouter()

_WAIT_S = 20
_MOST_OTHERS = 20


@router.get("/studies/{study_id}")
def _study(asked: ToView) -> Response:
    service, caller = asked.service, asked.caller
    study = service.studies.fetch(caller, asked.study_id, asked.revision)
    display = service.studies.display(caller, study.id, study.revision)
    return render(
        asked.request,
        f"studies/{study.kind}.html",
        study=study,
        identity=study.identity,
        report=study.report,
        ended=study.status in ENDED,
        closed=study.status in CLOSED,
        is_pair=Pairing(service).is_pair(study),
        is_set_aside=Pairing(service).is_set_aside(study.id),
        deliveries=deliveries.of_study(service, caller, study.id, study.revision),
        history=service.studies.history(caller, study.id),
        others=_others(asked, study),
        has_prior=Priors(service).exist(caller, study),
        **reading(asked, study),
        **signing(asked, study),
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
        "loops": loops(display),
        "beats": beat_drawings(display),
        "views": display.ventricles,
        "phases": dict(sorted(phases.items(), reverse=True)),
    }


def _mde(study: StoredStudy, display: Display) -> dict[str, object]:
    report = report if isinstance(report := study.report, MdeReport) else None
    return {
        "tiles": mde.tiles(display, report, windowed=False),
        "window": display.slices and display.slices[0].window,
        "width_mm": display.slices and display.slices[0].width_mm,
        "table": report and mde.slice_table(report),
        "basis": report and mde.basis(report),
    }


_PICTURES = {"perfusion": _perfusion, "mde": _mde}


def _others(asked: PageRequest, study: StoredStudy) -> list[StoredStudy]:
    patient = study.identity.patient
    if not names_a_person(patient.id):
        return []
    wanted = StudyFilter(patient=patient.id, issuer=patient.issuer, limit=_MOST_OTHERS)
    return [
        other
        for other in asked.service.studies.page(asked.caller, wanted).items
        if not mismatch(study.identity, other.identity)
        and other.id != study.id
        and other.status != "ignored"
    ]


@router.get("/studies/{study_id}/ending")
async def _ending(asked: ToPoll) -> Response:
    studies = asked.service.studies
    study = await studies.fetch_when_ended(asked.caller, asked.study_id, asked.revision, _WAIT_S)
    return JSONResponse({"ended": study.status in ENDED})


@router.get("/studies/{study_id}/report.pdf")
def _pdf(asked: ToView) -> Response:
    return get_report_pdf(asked.service, asked.caller, asked.study_id, asked.revision)


@router.post("/studies/{study_id}/revisions")
def _reanalyse(asked: ToReanalyse) -> Response:
    note = asked.parsed(Reanalysis).note
    study = asked.service.submissions.reanalyse(asked.caller, asked.study_id, note=note)
    return go_to(asked.request, f"/studies/{study.id}")
