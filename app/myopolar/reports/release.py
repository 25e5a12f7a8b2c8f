"""What a destination may be given of a result. Whatever goes out is drawn from a `Release`.

A clinical release is built up from what is known not to rest on simulation. Nothing is struck out
of the whole, so a field or finding that is added to reports later stays out until it is listed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydicom.sr.coding import Code

from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import NOTICE, Finding, ModelInfo, Report
from myopolar.domain.stored import Images, StoredStudy
from myopolar.domain.wording import evidence, percent
from myopolar.reports import captions, codes
from myopolar.reports.sections import DETAIL, STUDY, Section, sections

# Findings about the input and the measurements, or that follow from the call on the study.
_PLAIN_FINDINGS = {
    *("patient-overridden", "phase-overridden", "phases-far-apart", "series-chosen"),
    "fit-doubtful",
    *("orientation-doubtful", "view-dropped", "extracardiac-activity", "field-of-view"),
    *("low-counts", "gating", "low-ef", "raised-tid", "ef-fall", "rest-only", "outside-scope"),
}
_STUDY_FINDINGS = {"stress-only"}
_DETAIL_FINDINGS = {
    *("possible-attenuation", "disagreement", "possibly-mirrored", "unlike-views", "worse-at-rest")
}
_PERFUSION_FIELDS = {
    *("model", "abnormal", "maps", "sss", "srs", "sds", "ischaemic_percent", "tid"),
    *("reversibility", "series"),
}
_VESSEL_FIELDS = {"defect", "segments", "extent", "severity", "pattern"}


@dataclass(frozen=True, slots=True)
class Edition:
    """One revision of a study as one audience gets it: all that its documents' UIDs come from."""

    study_id: str
    revision: int
    identity: StudyIdentity
    research: bool


@dataclass(frozen=True, slots=True)
class Release:
    """`study` has a report only if all of that may be drawn, and otherwise the bare images."""

    edition: Edition
    study: StoredStudy
    model: ModelInfo
    sections: Sequence[Section]
    impression: str
    quality: Sequence[Finding]
    withheld: Sequence[str]
    replaces: Sequence[Edition]  # oldest first

    @property
    def has_opinion(self) -> bool:
        return any(section.opinion for section in self.sections)

    @property
    def conclusion(self) -> Code | None:
        """A code is read without the sentences, so it says "normal" only if none qualifies that."""
        calls = [s.opinion.positive for s in self.sections if s.opinion and s.topic == STUDY]
        if any(calls):
            return codes.ABNORMAL
        qualified = (
            self.withheld
            or self.quality
            or any(s.opinion and s.opinion.positive for s in self.sections)
        )
        return None if qualified else codes.NORMAL

    @property
    def notes(self) -> list[str]:
        """What every document says beside the impression."""
        notes = [note.message for note in self.quality if note.message not in self.impression]
        if self.edition.identity.origin == "simulated":
            notes.append("This is a simulated study, not a patient's.")
        revision = f"Preliminary. Study {self.edition.study_id}, revision {self.edition.revision}"
        if self.replaces:
            revision += f", which replaces revision {self.replaces[-1].revision}"
        return [*notes, f"{revision}.", NOTICE]


def release(
    study: StoredStudy, report: Report, research: bool, replaces: Sequence[Edition] = ()
) -> Release:
    """Everything for research. For the clinic, nothing whose evidence is `simulated`."""
    edition = Edition(study.id, study.revision, study.identity, research)
    every = sections(report)
    kept = [section for section in every if research or section.evidence != "simulated"]
    withheld = list(dict.fromkeys(section.topic for section in every if section not in kept))
    impression, quality = report.impression, report.quality
    if withheld:
        allowed = set(_PLAIN_FINDINGS)
        allowed |= set() if STUDY in withheld else _STUDY_FINDINGS
        allowed |= set() if DETAIL in withheld else _DETAIL_FINDINGS
        quality = [finding for finding in quality if finding.code in allowed]
        impression = _impression(report, kept, quality, withheld)
        if DETAIL in withheld:
            images = Images.model_validate(report, from_attributes=True)
            study = replace(study, abnormal=None, report_json=None, images=images)
        else:
            study = replace(study, report_json=_perfusion_alone(report, impression, quality))
    return Release(edition, study, report.model, kept, impression, quality, withheld, replaces)


def _impression(
    report: Report, kept: Sequence[Section], quality: Sequence[Finding], withheld: Sequence[str]
) -> str:
    sentences = []
    for section in kept:
        opinion = section.opinion
        if opinion and not section.phase and (opinion.positive or not section.vessel):
            call = "positive" if opinion.positive else "negative"
            basis = f"probability {percent(opinion.probability)}, {evidence(opinion)}"
            sentences.append(f"{section.title}: {call} ({basis}).")
        elif section.topic == DETAIL and section.vessel:
            vessel = report.vessels[section.vessel]
            described = f"{captions.defect(vessel)} ({captions.places(vessel)})".lower()
            sentences.append(f"{section.vessel} defect: {described}.")
    left_out = (
        f"Left out because it is not fitted on patients: {'; '.join(withheld)}. "
        "What is left out may be abnormal."
    )
    return " ".join([*sentences, *(finding.message for finding in quality), left_out])


def _perfusion_alone(report: Report, impression: str, quality: Sequence[Finding]) -> bytes:
    vessels = {name: v.model_dump(include=_VESSEL_FIELDS) for name, v in report.vessels.items()}
    told = {"vessels": vessels, "impression": impression, "quality": quality}
    alone = Report.model_validate(report.model_dump(include=_PERFUSION_FIELDS) | told)
    return alone.model_dump_json().encode()
