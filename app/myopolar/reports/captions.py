"""The labels and short phrases that the pages, the PDF and the pictures share."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import NamedTuple

from myopolar.domain.anatomy import Vessel
from myopolar.domain.mde import MdeReport
from myopolar.domain.outputs import SummedScores, defects_of
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Evidence, Opinion, Report
from myopolar.domain.stored import Images
from myopolar.domain.wording import (
    EVIDENCE,
    defect,
    pattern,
    percent,
    places,
    territories,
    view_name,
    whole,
)


class Basis(NamedTuple):
    """What some of a report's probabilities rest on."""

    outputs: str
    words: str


def person_name(name: str | None) -> str:
    """DICOM's `Family^Given^Middle^Prefix^Suffix`, in each of its spellings, as it is read."""
    if name and name.isascii() and "^" not in name:  # so not in that form
        return name
    spellings = []
    for spelling in (name or "").split("="):
        family, *others = (part.strip() for part in spelling.split("^"))
        spellings.append(", ".join(filter(None, (family, " ".join(filter(None, others))))))
    return " / ".join(filter(None, spellings)) or "Name not given"


def day(value: date | None) -> str | None:
    """With the month in letters, which reads the same on both sides of the Atlantic."""
    return f"{value.day} {value:%b %Y}" if value else None


def particulars(identity: StudyIdentity) -> dict[str, str]:
    """What is known of the patient and the study, apart from the name."""
    patient = identity.patient
    issuer = f" ({patient.issuer})" if patient.issuer else ""
    facts = {
        "Patient ID": patient.id + issuer if patient.id else "not given",
        "Born": day(patient.birth_date),
        "Age": patient.age and str(int(patient.age)),
        "Sex": {"F": "Female", "M": "Male", None: "not given"}[patient.sex],
        "BMI": patient.bmi and f"{patient.bmi:.1f}",
        "History": patient.known_cad and "Known CAD",
        "Accession": identity.accession,
        "Study date": day(identity.study_date),
    }
    return {label: str(value) for label, value in facts.items() if value}


def sums(report: Report) -> dict[str, str]:
    """The study's summary figures, of those that it has."""
    tpd = {view.phase: view.tpd for view in report.maps if view.primary}
    own = SummedScores(*(getattr(report, name) for name in SummedScores._fields))
    return summed(own, {f"TPD {phase}": tpd.get(phase) for phase in ("stress", "rest")})


def summed(
    of: SummedScores, more_shares: Mapping[str, float | None] | None = None
) -> dict[str, str]:
    """The model's sums or a reader's, of those that there are."""
    scores = {"SSS": of.sss, "SRS": of.srs, "SDS": of.sds}
    shares = {"Ischaemic": of.ischaemic_percent, "Fixed": of.fixed_percent, **(more_shares or {})}
    return {
        name: figure(value, "%" * (name in shares))
        for name, value in (scores | shares).items()
        if value is not None
    }


def defect_rows(report: Report) -> list[tuple[str, str, str]]:
    """For each defect: its territories, what it is like, and its segments."""
    return [
        (territories(one), defect(one) + f": likely {one.likely}" * bool(one.likely), places(one))
        for one in defects_of(report)
    ]


def in_territory(report: Report, name: Vessel) -> str | None:
    """A defect that crosses a border is told once, under its main territory."""
    here = [found for found in defects_of(report) if name in found.territories]
    if own := [found for found in here if found.territories[0] == name]:
        return "; ".join(f"{found.severity}, {pattern(found)}" for found in own).capitalize()
    if here:
        return f"Part of the {here[0].territories[0]} defect"
    return "Defect" if report.vessels[name].defect.positive else None


def figure(value: float | None, unit: str = "") -> str:
    """A whole number, or a dash for what was not measured."""
    return "–" if value is None else f"{whole(value)}{unit}"


def function(shown: Report | Images) -> list[tuple[str, ...]]:
    """For each view that has any: its name, EF, EDV, ESV and ungated cavity volume."""
    return [
        (
            view_name(view),
            figure(lv.ef, "%"),
            *(figure(volume_ml, " mL") for volume_ml in (lv.edv_ml, lv.esv_ml, lv.cavity_ml)),
        )
        for view in shown.maps
        if (lv := view.ventricle)
    ]


def quality_notes(report: Report | MdeReport) -> list[str]:
    """The findings that the impression does not already give."""
    notes = [note.message for note in report.quality if note.message not in report.impression]
    if len(notes) < len(report.quality):
        notes.append("See the cautions in the impression.")
    return notes or ["No problem was found with the input."]


def basis(report: Report) -> list[Basis]:
    """The report's probabilities, grouped by what they rest on."""
    groups: dict[str, dict[str, None]] = {}
    for name, opinion in _opinions(report):
        groups.setdefault(rests_on(opinion.evidence, opinion.provisional), {})[name] = None
    for view in report.maps:
        for name, evidence in (
            ("segments", view.segments_evidence),
            ("normal limits", view.limits_evidence),
        ):
            scant = view.abnormal.provisional or report.abnormal.provisional
            words = rests_on(evidence, provisional=scant and evidence != "simulated")
            groups.setdefault(words, {})[f"{view.phase} {name}"] = None
    *few, most = sorted(groups, key=lambda words: len(groups[words]))
    listed = ((", ".join(groups[words]), words) for words in few)
    return [
        *(Basis(outputs[0].upper() + outputs[1:], words) for outputs, words in listed),
        Basis(f"All {'other ' * bool(few)}probabilities and scores", most),
    ]


def call(opinion: Opinion) -> str:
    """Such as "91%: positive (threshold 50%)"."""
    side = "positive" if opinion.positive else "negative"
    return f"{percent(opinion.probability)}: {side} (threshold {percent(opinion.threshold)})"


def rests_on(evidence: Evidence, provisional: bool) -> str:
    """Evidence in full."""
    return EVIDENCE[evidence] + " (provisional: few patients)" * provisional


def _opinions(report: Report) -> Iterator[tuple[str, Opinion]]:
    yield "abnormal perfusion", report.abnormal
    for view in report.maps:
        yield f"{view.phase} map", view.abnormal
    if report.cad:
        yield "obstructive CAD", report.cad
    for name, vessel in report.vessels.items():
        yield f"{name} defect", vessel.defect
        if vessel.cad:
            yield f"{name} CAD", vessel.cad
