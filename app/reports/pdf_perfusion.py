"""What templates/perfusion.typ prints."""

from app.domain.display import Display
from app.domain.report import Report, VesselReport
from app.domain.stored import Images
from app.reports import captions
from app.reports.capture import printed_bullseyes
from app.reports.drawings import DRAW
from app.reports.raster import PRINT_SCALE
from app.reports.slice_rows import HEADINGS, slice_rows
from app.reports.wording import percent, view_name

_SLICE_ZOOM = 3
_WITHHELD: dict[str, object] = {
    "impression": "The model’s opinion is withheld. This page holds only images and measurements.",
    "calls": {},
    **{part: [] for part in ("protocol", "quality", "vessels", "basis")},
}


def perfusion_content(shown: Report | Images, display: Display) -> dict[str, object]:
    """The pictures and measurements, with the opinion if there is one to show."""
    measured = {
        "planes": _planes(shown, display),
        "function": captions.function(shown),
        "tid": shown.tid and f"{shown.tid:.2f}",
    }
    opinion = _opinion(shown) if isinstance(shown, Report) else _WITHHELD
    return {**printed_bullseyes(shown), **measured, **opinion}


def _opinion(report: Report) -> dict[str, object]:
    calls = {"Abnormal perfusion": report.abnormal, "Obstructive CAD": report.cad}
    return {
        "protocol": [f"{view_name(view)}: {captions.protocol(view)}." for view in report.maps],
        "quality": captions.quality_notes(report),
        "vessels": [[name, *_vessel_cells(vessel)] for name, vessel in report.vessels.items()],
        "sums": captions.sums(report),
        "impression": report.impression,
        "calls": {name: captions.call(opinion) for name, opinion in calls.items() if opinion},
        "basis": [f"{outputs}: {words}." for outputs, words in captions.basis(report)],
    }


def _vessel_cells(vessel: VesselReport) -> list[str]:
    return [
        captions.defect(vessel),
        captions.places(vessel) or "–",
        captions.figure(vessel.extent if vessel.defect.positive else None, "%"),
        percent(vessel.defect.probability),
        percent(vessel.cad.probability) if vessel.cad else "–",
    ]


def _planes(shown: Report | Images, display: Display) -> list[dict[str, object]]:
    # One page has room for one stress and one rest row.
    primary = {view_name(view) for view in shown.maps if view.primary}
    display = Display(ventricles=[v for v in display.ventricles if view_name(v) in primary])
    return [
        {
            "heading": ", ".join(HEADINGS[plane]),
            "rows": [
                {"title": row.title, "svg": DRAW["slice_row"](row, HEADINGS[plane]).strip()}
                for row in rows
            ],
        }
        for plane, rows in slice_rows(display, PRINT_SCALE, _SLICE_ZOOM).items()
    ]
