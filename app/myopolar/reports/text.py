"""A report for the terminal."""

from collections.abc import Iterator, Sequence
from textwrap import fill

from myopolar.domain.mde import MdeReport
from myopolar.domain.outputs import defects_of
from myopolar.domain.report import NOTICE, MapReport, Opinion, Report
from myopolar.domain.wording import EVIDENCE, defect, evidence, percent, territories, view_name
from myopolar.reports.captions import figure
from myopolar.reports.mde import slice_table

_WIDTH = 96


def as_text(report: Report | MdeReport) -> str:
    """The impression first, then its figures and what it all rests on."""
    blocks = (
        fill(report.impression, _WIDTH),
        *map(_table, _figures(report)),
        "\n".join(fill(note, _WIDTH, subsequent_indent="  ") for note in _notes(report)),
    )
    return "\n\n".join(blocks)


def _figures(report: Report | MdeReport) -> list[Sequence[Sequence[str]]]:
    verdict = "Verdict", report.verdict or "-"
    if isinstance(report, MdeReport):
        return [[verdict, ("Any enhancement", _call(report.abnormal))], slice_table(report)]
    maps = [("Map", "Abnormal", "TPD", "Scores 1-17", ""), *map(_map_row, report.maps)]
    defects = [
        (territories(found), defect(found), " ".join(map(str, found.segments)))
        for found in defects_of(report)
    ]
    described = [[("Defect in", "Finding", "Segments"), *defects]] if defects else []
    return [[verdict, *_study_rows(report)], *described, [*_vessel_rows(report)], maps]


def _call(opinion: Opinion | None) -> str:
    if opinion is None:
        return "-"
    answer = "yes" if opinion.positive else "no "
    return f"{answer} {percent(opinion.probability):>4} ({evidence(opinion)})"


def _study_rows(report: Report) -> Iterator[tuple[str, str]]:
    yield "Abnormal perfusion", _call(report.abnormal)
    if report.cad:
        yield "Obstructive CAD", _call(report.cad)
    sums = {"SSS": report.sss, "SRS": report.srs, "SDS": report.sds, "TID": report.tid}
    yield "Summary", "  ".join(f"{name} {sum_}" for name, sum_ in sums.items() if sum_ is not None)


def _vessel_rows(report: Report) -> Iterator[tuple[str, ...]]:
    yield "Territory", "Defect", "Obstructive CAD"
    for name, vessel in report.vessels.items():
        yield name, _call(vessel.defect), _call(vessel.cad)


def _map_row(view: MapReport) -> tuple[str, ...]:
    digits = "".join(str(segment.score) for segment in view.segments)
    scores = " ".join((digits[:6], digits[6:12], digits[12:16], digits[16:]))
    function = ""
    if (lv := view.ventricle) and lv.ef is not None:
        function = f"EF {figure(lv.ef)}%, EDV {figure(lv.edv_ml)} mL, ESV {figure(lv.esv_ml)} mL"
    return view_name(view), _call(view.abnormal), figure(view.tpd, "%"), scores, function


def _notes(report: Report | MdeReport) -> Iterator[str]:
    for finding in report.quality:
        yield f"Quality: {finding.message}"
    for series in report.series:
        yield f"{'Used' if series.used else 'Left'}: {series.name}: {series.reason}"
    model = report.model
    yield f"Model {model.name} {model.version}: {EVIDENCE[report.abnormal.evidence]}."
    yield NOTICE


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
