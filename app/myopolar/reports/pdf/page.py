"""A report as one printed page."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from myopolar.domain.display import Display
from myopolar.domain.final import spoken
from myopolar.domain.mde import MdeReport
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.release import Release
from myopolar.domain.report import NOTICE, SIGNED_NOTICE, ModelInfo, Report, Verdict, VesselReport
from myopolar.domain.revision import RevisionRecord
from myopolar.domain.stored import Images, StoredStudy
from myopolar.domain.wording import headline, percent, protocols, view_name
from myopolar.reports import captions
from myopolar.reports.drawing.beating import beat_drawings
from myopolar.reports.drawing.raster import PRINT_SCALE
from myopolar.reports.drawing.slice_rows import HEADINGS, slice_rows
from myopolar.reports.drawing.svg import DRAW
from myopolar.reports.mde import Tile, basis, slice_table, tiles
from myopolar.reports.pdf.bullseye_picture import printed_bullseyes
from myopolar.reports.pdf.revision_notes import revision_notes
from myopolar.reports.pdf.typesetting import typeset_pdf


def as_pdf(
    identity: StudyIdentity,
    shown: Report | MdeReport | Images,
    display: Display | None = None,
    made: datetime | None = None,
    reference: str | None = None,
    verdict: Verdict | None = None,
    notes: Mapping[str, object] | None = None,
) -> bytes:
    """Equal arguments give equal bytes.

    `reference` says where the study is stored. `verdict` is for images that go without a report.
    """
    made = made or datetime.now(UTC)
    model = None if isinstance(shown, Images) else shown.model
    verdict = verdict if isinstance(shown, Images) else shown.verdict
    sheet = sheet_of(identity, made, reference, model) | {"verdict": verdict and headline(verdict)}
    sheet |= notes or {}
    if isinstance(shown, MdeReport):
        return typeset_pdf("mde", sheet | _mde_content(shown, display or Display()), made)
    content = _perfusion_content(shown, display or Display(), verdict)
    return typeset_pdf("perfusion", sheet | content, made)


def stored_pdf(
    study: StoredStudy, display: Display | None = None, history: Sequence[RevisionRecord] = ()
) -> bytes:
    """The page for a revision that has a report, or its images alone.

    Its bytes change only with `history` and a signature, which a delivery leaves out.
    """
    shown = study.report or study.images
    assert shown is not None
    reference = f"Study {study.id}, revision {study.revision}"
    notes = revision_notes(study.revision, history)
    if (final := study.final) and not final.withdrawn_in and final.revision >= study.revision:
        notes["superseded"] = f"by the report that {spoken(final.signer)} has signed."
    return as_pdf(study.identity, shown, display, study.updated_at, reference, study.verdict, notes)


def withdrawal_pdf(notice: Release) -> bytes:
    """The page that takes the place of a report that was recalled."""
    edition, made = notice.edition, notice.study.updated_at
    sheet = sheet_of(edition.identity, made, edition.reference)
    sheet |= {"said": notice.impression, "title": "Myocardial perfusion: second opinion withdrawn"}
    if edition.version:
        sheet |= {"title": "Physician’s report", "state": "Withdrawn", "notice": SIGNED_NOTICE}
    return typeset_pdf("withdrawal", sheet, made)


def sheet_of(
    identity: StudyIdentity, made: datetime, reference: str | None, model: ModelInfo | None = None
) -> dict[str, object]:
    """What templates/sheet.typ prints around any page."""
    made = made.astimezone(UTC)
    provenance = [f"myopolar, {captions.day(made)} {made:%H:%M} UTC", reference]
    if model:
        provenance.append(f"Model {model.name} {model.version} ({model.sha256[:12]})")
    return {
        "name": captions.person_name(identity.patient.name),
        "particulars": captions.particulars(identity),
        "simulated": identity.origin == "simulated",
        "state": "Preliminary",
        "verdict": None,
        "superseded": None,
        "revisions": [],
        "notice": NOTICE,
        "provenance": ". ".join(filter(None, provenance)) + ".",
    }


_SLICE_ZOOM = 3
_SMALL_EYE_TYPE = 1.25  # times the usual size, so that its numbers can be read in print


def _perfusion_content(
    shown: Report | Images, display: Display, verdict: Verdict | None
) -> dict[str, object]:
    """The pictures and measurements, with the opinion if there is one to show."""
    opinion = _opinion(shown) if isinstance(shown, Report) else _withheld(verdict)
    return {**printed_bullseyes(shown), **measured_content(shown, display), **opinion}


def measured_content(shown: Report | Images, display: Display) -> dict[str, object]:
    """The slices and the function, which hold no opinion."""
    # One page has room for one stress and one rest view.
    primary = {view_name(view) for view in shown.maps if view.primary}
    display = Display(ventricles=[v for v in display.ventricles if view_name(v) in primary])
    return {
        "planes": _planes(display),
        "gates": _gates(display),
        "function": captions.function(shown),
        "corrected": [view_name(v) for v in shown.maps if v.ventricle and v.ventricle.corrected],
        "tid": shown.tid and f"{shown.tid:.2f}",
    }


def _withheld(verdict: Verdict | None) -> dict[str, object]:
    what = f"{headline(verdict)} The rest of the" if verdict else "The"
    said = f"{what} model’s opinion is withheld. This page holds only images and measurements."
    empty = ("protocol", "quality", "defects", "vessels", "basis")
    return {"impression": said, "calls": {}, **{part: [] for part in empty}}


def _opinion(report: Report) -> dict[str, object]:
    calls = {"Abnormal perfusion": report.abnormal, "Obstructive CAD": report.cad}
    return {
        "protocol": protocols(report),
        "quality": captions.quality_notes(report),
        "defects": captions.defect_rows(report),
        "vessels": [[name, *_vessel_cells(vessel)] for name, vessel in report.vessels.items()],
        "sums": captions.sums(report),
        "impression": report.impression,
        "calls": {name: captions.call(opinion) for name, opinion in calls.items() if opinion},
        "basis": [f"{outputs}: {words}." for outputs, words in captions.basis(report)],
    }


def _vessel_cells(vessel: VesselReport) -> list[str]:
    return [
        captions.figure(vessel.extent if vessel.defect.positive else None, "%"),
        percent(vessel.defect.probability),
        percent(vessel.cad.probability) if vessel.cad else "–",
    ]


def _gates(display: Display) -> dict[str, object] | None:
    if not (drawn := beat_drawings(display, PRINT_SCALE)):
        return None
    return {
        "eyes": [
            {
                "title": eye.title,
                "svg": DRAW["bullseye"](eye, size=_SMALL_EYE_TYPE).strip(),
                "top": f"{eye.top_percent}{eye.unit}",
            }
            for eye in drawn.eyes
        ],
        "curves": DRAW["volume_curves"](drawn).strip(),
        "legend": drawn.legend,
    }


def _planes(display: Display) -> list[dict[str, object]]:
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


def tile_svg(tile: Tile) -> str:
    """Typst reads no data URI of its own, but does inside an SVG."""
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 256 256">'
        f'<image width="256" height="256" href="{tile.picture}"/></svg>'
    )


def _mde_content(report: MdeReport, display: Display) -> dict[str, object]:
    """The slices, the probabilities and the impression."""
    return {
        "quality": captions.quality_notes(report),
        "tiles": [
            {"svg": tile_svg(tile), "title": f"{tile.number}: {one.pattern}"}
            for tile, one in zip(tiles(display, report), report.slices, strict=False)
        ],
        "table": slice_table(report),
        "impression": report.impression,
        "calls": {"Any enhancement": captions.call(report.abnormal)},
        "basis": [f"{outputs}: {words}." for outputs, words in basis(report)],
    }
