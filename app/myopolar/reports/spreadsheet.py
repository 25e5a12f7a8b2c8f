"""An outcome as one row of a spreadsheet."""

from myopolar.domain.anatomy import VESSELS
from myopolar.domain.outcome import Outcome
from myopolar.domain.report import Opinion, Report
from myopolar.reports.captions import defect_rows

_CALLS = ("probability", "positive", "evidence")
_SUMS = ("sss", "srs", "sds", "ischaemic_percent", "fixed_percent", "tid")


def _call_columns(name: str) -> list[str]:
    return [f"{name}_{field}" for field in _CALLS]


COLUMNS = (
    "status",
    "reason",
    "verdict",
    *_call_columns("abnormal"),
    *_call_columns("cad"),
    *(
        column
        for name in map(str.lower, VESSELS)
        for column in (
            *_call_columns(f"{name}_defect"),
            *(f"{name}_{field}" for field in ("pattern", "segments", "extent")),
            *_call_columns(f"{name}_cad"),
        )
    ),
    *(f"{phase}_{field}" for phase in ("stress", "rest") for field in ("probability", "tpd")),
    *_SUMS,
    "defects",
    "impression",
    "model_sha256",
)


def as_row(outcome: Outcome) -> dict[str, object]:
    """Values under some of `COLUMNS`."""
    row: dict[str, object] = {"status": outcome.status, "reason": outcome.reason}
    if not isinstance(report := outcome.report, Report):
        return row
    row["verdict"] = report.verdict
    row["defects"] = "; ".join(f"{where}: {what}" for where, what, _ in defect_rows(report))
    row |= _call("abnormal", report.abnormal) | _call("cad", report.cad)
    for vessel, found in report.vessels.items():
        name = vessel.lower()
        row |= _call(f"{name}_defect", found.defect) | _call(f"{name}_cad", found.cad)
        row[f"{name}_pattern"], row[f"{name}_extent"] = found.pattern, found.extent
        row[f"{name}_segments"] = " ".join(map(str, found.segments))
    for view in report.maps:
        if view.primary:
            row[f"{view.phase}_probability"] = view.abnormal.probability
            row[f"{view.phase}_tpd"] = view.tpd
    row |= {name: getattr(report, name) for name in _SUMS}
    return row | {"impression": report.impression, "model_sha256": report.model.sha256}


def _call(name: str, opinion: Opinion | None) -> dict[str, object]:
    if opinion is None:
        return {}
    values = (opinion.probability, opinion.positive, opinion.evidence)
    return dict(zip(_call_columns(name), values, strict=True))
