"""Correcting a fit: the reader places the apex and the middle of the valve plane."""

from typing import Annotated, Self

import numpy as np
from fastapi import APIRouter
from fastapi.responses import Response
from pydantic import Field, Json, model_validator

from myopolar.domain.acquisition import Pose
from myopolar.domain.display import VentricleView
from myopolar.domain.errors import NotFoundError
from myopolar.domain.fields import OptionalText, Strict
from myopolar.domain.report import Report
from myopolar.domain.stored import StoredStudy
from myopolar.domain.wording import view_name
from myopolar.imaging.ventricle.correction import LongAxis
from myopolar.imaging.ventricle.slices import Plane, cut
from myopolar.intake.request import ViewPose
from myopolar.reports.drawing.slice_rows import HEADINGS, row_of
from myopolar.web.dependencies import PageRequest, ToReanalyse
from myopolar.web.rendering import go_to, render

router = APIRouter()

_SHORTEST_MM, _LONGEST_MM = 20, 200

_Coordinate = Annotated[float, Field(gt=-1e6, lt=1e6)]


class _Choice(Strict):
    view: int = Field(0, ge=0)
    automatic: bool = False
    note: OptionalText = None


class _Ends(Strict):
    apex_mm: Json[tuple[_Coordinate, _Coordinate, _Coordinate]]
    base_mm: Json[tuple[_Coordinate, _Coordinate, _Coordinate]]

    @model_validator(mode="after")
    def _is_a_ventricle(self) -> Self:
        if not _SHORTEST_MM <= np.linalg.norm(self._axis()) <= _LONGEST_MM:
            raise ValueError(f"put the apex {_SHORTEST_MM} to {_LONGEST_MM} mm from the base")
        return self

    def pose(self) -> Pose:
        length_mm = float(np.linalg.norm(axis := self._axis()))
        centre_mm = (self.base_mm + axis / 2).tolist()
        half_mm, direction = length_mm / 2, (axis / length_mm).tolist()
        return Pose(centre_mm=centre_mm, axis=direction, base_mm=half_mm, apex_mm=half_mm)

    def _axis(self) -> np.typing.NDArray[np.float64]:
        return np.subtract(self.apex_mm, self.base_mm, dtype=float)


@router.get("/studies/{study_id}/fit")
def _editor(asked: ToReanalyse) -> Response:
    study = asked.service.studies.fetch(asked.caller, asked.study_id, asked.revision)
    view = _view(asked, study.id, study.revision)
    axis = LongAxis.of_view(view)
    return render(
        asked.request,
        "fit.html",
        study=study,
        identity=study.identity,
        view=view,
        number=asked.parsed(_Choice).view,
        rows={plane: row_of(view, plane, range(view.side)) for plane in HEADINGS},
        frames={plane: _frame(view, plane) for plane in HEADINGS},
        ends={"apex": axis.apex_mm.tolist(), "base": axis.base_mm.tolist()},
        corrected=view.corrected or _is_reported_as_corrected(study, view),
        lengths_mm=(_SHORTEST_MM, _LONGEST_MM),
    )


@router.post("/studies/{study_id}/fit")
def _correct(asked: ToReanalyse) -> Response:
    view = _view(asked, asked.study_id, asked.revision)
    choice = asked.parsed(_Choice)
    corrected = ViewPose(
        phase=view.phase,
        position=view.position,
        attenuation_corrected=view.attenuation_corrected,
        pose=None if choice.automatic else asked.parsed(_Ends).pose(),
    )
    submissions = asked.service.submissions
    study = submissions.reanalyse(
        asked.caller, asked.study_id, [corrected], asked.revision, choice.note
    )
    return go_to(asked.request, f"/studies/{study.id}")


def _view(asked: PageRequest, study_id: str, revision: int | None) -> VentricleView:
    views = asked.service.studies.display(asked.caller, study_id, revision).ventricles
    if (number := asked.parsed(_Choice).view) >= len(views):
        raise NotFoundError("The study has no such volume.")
    return views[number]


def _is_reported_as_corrected(study: StoredStudy, view: VentricleView) -> bool:
    """The views that release 0.1.0 stored do not say so themselves."""
    shown = report if isinstance(report := study.report, Report) else study.images
    maps = (one for one in (shown.maps if shown else ()) if view_name(one) == view_name(view))
    return any(one.ventricle and one.ventricle.corrected for one in maps)


def _frame(view: VentricleView, plane: Plane) -> dict[str, object]:
    """Where a plane's pixels lie in the patient: the first one, and a step across, down and in."""
    first, second = cut(view, plane, 0), cut(view, plane, 1)
    steps_mm = [*first.steps_mm.tolist(), (second.origin_mm - first.origin_mm).tolist()]
    return {"origin": first.origin_mm.tolist(), "steps": steps_mm, "side": view.side}
