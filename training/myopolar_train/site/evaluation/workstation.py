"""Our scores, ejection fractions and volumes beside those of the site's own workstation."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from pydantic import BaseModel

from myopolar.cohorts import measures
from myopolar.domain.read import Workstation
from myopolar.domain.report import Report
from myopolar_train.site.evaluation.outputs import Curve, Estimate

FEWEST_PAIRS: Final = 10


class Quantity(NamedTuple):
    """How the page names a figure."""

    title: str
    unit: str


QUANTITIES: Final = {
    **{name: Quantity(name.upper(), "points") for name in ("sss", "srs", "sds")},
    **{
        f"{phase}_{name}": Quantity(f"{title} at {phase}", unit)
        for name, title, unit in (
            ("ef", "EF", "%"),
            ("edv_ml", "EDV", "mL"),
            ("esv_ml", "ESV", "mL"),
        )
        for phase in ("stress", "rest")
    },
}


class FigureComparison(BaseModel):
    """Differences are ours minus the workstation's. With too few `pairs` there is no estimate."""

    title: str
    unit: str
    unmeasured: int  # studies that have the workstation's figure and not ours
    pairs: Curve  # the workstation's and ours, sorted so that they lead back to no study
    bias: Estimate | None = None
    lower_limit: Estimate | None = None
    upper_limit: Estimate | None = None
    correlation: Estimate | None = None


def our_figures(report: Report) -> dict[str, float | None]:
    """Function counts only if it came from volumes: beside a map, it is the lab's own again."""
    found: dict[str, float | None] = {"sss": report.sss, "srs": report.srs, "sds": report.sds}
    for view in sorted(report.maps, key=lambda view: view.primary):
        if view.form == "volume" and view.ventricle and view.ventricle.ef is not None:
            measured = view.ventricle.model_dump(include={"ef", "edv_ml", "esv_ml"})
            found |= {f"{view.phase}_{name}": value for name, value in measured.items()}
    return found


def compare_figures(
    studies: Sequence[tuple[Workstation, dict[str, float | None]]],
) -> dict[str, FigureComparison]:
    """Each figure that the workstation gave for any study."""
    both = [(_completed(theirs), ours) for theirs, ours in studies]
    compared = {}
    for name, (title, unit) in QUANTITIES.items():
        if not (given := [(lab[name], ours.get(name)) for lab, ours in both if name in lab]):
            continue
        pairs = sorted((lab, ours) for lab, ours in given if ours is not None)
        compared[name] = found = FigureComparison(
            title=title, unit=unit, unmeasured=len(given) - len(pairs), pairs=pairs
        )
        if len(pairs) >= FEWEST_PAIRS:
            lab_values, our_values = np.array(pairs).T
            limits = measures.bland_altman(our_values, lab_values)
            found.bias, found.lower_limit, found.upper_limit = (part._asdict() for part in limits)
            correlation = measures.correlation(our_values, lab_values)
            found.correlation = correlation._asdict() if correlation else None
    return compared


def describe_comparison(found: FigureComparison) -> str:
    """In one line."""
    start = f"{found.title}, ours minus the workstation's, in {len(found.pairs)} studies"
    if not (found.bias and found.lower_limit and found.upper_limit):
        return f"{start}: too few to compare"
    limits = measures.interval(found.lower_limit["value"], found.upper_limit["value"], "{:+.1f}")
    correlation = f", r {found.correlation['value']:.2f}" if found.correlation else ""
    return f"{start}: bias {found.bias['value']:+.1f}, limits {limits}{correlation}"


def _completed(theirs: Workstation) -> dict[str, float]:
    """With the SDS and EF that follow from the other figures, where they are not given."""
    given = theirs.model_dump(exclude_none=True)
    if {"sss", "srs"} <= given.keys():
        given.setdefault("sds", max(given["sss"] - given["srs"], 0))
    for phase in ("stress", "rest"):
        if (edv := given.get(f"{phase}_edv_ml")) and (esv := given.get(f"{phase}_esv_ml")):
            given.setdefault(f"{phase}_ef", round(100 * (1 - esv / edv), 1))
    return given
