"""What a destination may be given of a result. Whatever goes out is drawn from a `Release`.

A clinical release is built up from what is known not to rest on simulation. Nothing is struck out
of the whole, so a field that is added to reports later stays out until it is listed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from myopolar.domain.final import Final, spoken
from myopolar.domain.findings import Topic
from myopolar.domain.mde import MdeReport
from myopolar.domain.outcome import CLOSED
from myopolar.domain.outputs import Described, Measurements, Output, outputs_of
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.read import Call
from myopolar.domain.report import NOTICE, SIGNED_NOTICE, Finding, ModelInfo, Report, Verdict
from myopolar.domain.stored import Images, StoredStudy
from myopolar.domain.wording import defect, evidence, headline, percent, places, territories

_PERFUSION_FIELDS = {
    *("model", "verdict", "abnormal", "defects", "maps", "sss", "srs", "sds"),
    *("ischaemic_percent", "fixed_percent", "tid", "reversibility", "series"),
}
_VESSEL_FIELDS = {"defect", "segments", "extent", "severity", "pattern"}
_CALLED_NORMAL = "Normal perfusion"  # as release 0.1.0 wrote, also beside an EF of 21%


@dataclass(frozen=True, slots=True)
class Edition:
    """One revision of a study as one audience gets it: all that its documents' UIDs come from.

    A restored database numbers revisions again and analyses queued ones again, so the number alone
    could name two results. `ended_at` tells them apart. It is None for a result of release 0.1.0,
    which receivers already hold under ids without it.
    """

    study_id: str
    revision: int
    identity: StudyIdentity
    research: bool
    ended_at: datetime | None
    withdraws: int | None = None  # the earlier revision, if this is only the notice that recalls it
    # Of a signed report, which is the same for both audiences and ended when it was signed:
    version: int = 0
    first_signed_at: datetime | None = None
    lapsed: str | None = None  # what a copy says of a version that no longer stands

    @classmethod
    def of(cls, study: StoredStudy, research: bool) -> Self:
        ended_at = None if study.plain_ids else study.updated_at
        return cls(study.id, study.revision, study.identity, research, ended_at)

    @property
    def name(self) -> str:
        """Unique among the study's editions."""
        name = f"{self.revision} {'research' if self.research else 'clinical'}"
        name += f" final {self.version}" if self.version else ""
        name += f" {self.lapsed}" if self.lapsed else ""
        name += f" withdraws {self.withdraws}" if self.withdraws else ""
        return f"{name} {self.ended_at:%Y%m%dT%H%M%S%f}" if self.ended_at else name

    @property
    def reference(self) -> str:
        """How its documents are marked."""
        version = f", signed version {self.version}" if self.version else ""
        return f"Study {self.study_id}, revision {self.revision}{version}"

    @property
    def webhook_id(self) -> str:
        name = self.name.replace(" ", "-") if self.ended_at else self.revision
        return f"{self.study_id}-{name}"


@dataclass(frozen=True, slots=True)
class Release:
    """`study` has a report only if all of that may be drawn, and otherwise the bare images."""

    edition: Edition
    study: StoredStudy
    model: ModelInfo | None  # a signed report and a notice of withdrawal have none
    outputs: Sequence[Output]
    impression: str
    quality: Sequence[Finding]
    withheld: Sequence[Topic]
    replaces: Sequence[Edition]  # oldest first
    final: Final | None = None
    protocols: Sequence[str] = ()  # of a signed report, whose bare images do not say

    @property
    def has_documents(self) -> bool:
        """Whether it has a DICOM and a FHIR form. Any release can go to a webhook."""
        return self.study.kind == "perfusion" or self.final is not None

    @property
    def has_opinion(self) -> bool:
        return any(output.opinion for output in self.outputs)

    @property
    def conclusion(self) -> Call | None:
        """The verdict, which goes when the call on perfusion or on enhancement does."""
        return self.final.verdict if self.final else self.study.verdict

    @property
    def state(self) -> str:
        """In one word."""
        if self.edition.withdraws:
            return "withdrawal"
        if self.final and self.edition.lapsed:
            return "withdrawn" if self.final.withdrawn_in else "superseded"
        return self.final.state if self.final else "preliminary"

    @property
    def replacement(self) -> str | None:
        """What a signed report says of those before it."""
        if self.final and self.final.amends:
            return f"It amends and replaces version {self.final.amends}."
        if signed := [edition for edition in self.replaces if edition.version]:
            return f"It follows the report marked “{signed[-1].reference}”."
        return "It replaces any preliminary opinion." if self.replaces else None

    @property
    def notes(self) -> list[str]:
        """What every document says beside the impression."""
        notes = [note.message for note in self.quality if note.message not in self.impression]
        if self.edition.identity.origin == "simulated":
            notes.append("This is a simulated study, not a patient's.")
        if final := self.final:
            signed = f"{final.state.capitalize()} report, signed by {spoken(final.signer)}."
            said = signed, f"{self.edition.reference}.", self.replacement, SIGNED_NOTICE
            return [*filter(None, (self.edition.lapsed, *notes, *said))]
        if self.edition.version:  # a signed report's withdrawal
            return [*notes, SIGNED_NOTICE]
        revision = f"Preliminary. {self.edition.reference}"
        if self.replaces:
            revision += f", which replaces revision {self.replaces[-1].revision}"
        return [*notes, f"{revision}.", NOTICE]


def release(study: StoredStudy, research: bool, replaces: Sequence[Edition] = ()) -> Release | None:
    """Everything for research. For the clinic, nothing whose evidence is `simulated`.

    None for a revision that has no report.
    """
    edition = Edition.of(study, research)
    match study.report:
        case Report() as report:
            return _of_perfusion(edition, study, report, replaces)
        case MdeReport() as report:
            return _of_enhancement(edition, study, report, replaces)
    return None


def withdrawal(recalled: Sequence[Edition], by: StoredStudy) -> Release:
    """A notice, filed where these were filed, that they rest on images that no longer count."""
    last = recalled[-1]
    edition = replace(
        Edition.of(by, last.research),
        identity=last.identity,
        withdraws=last.revision,
        version=last.version,
    )
    why = (
        by.reason if by.status in CLOSED else "Its images were replaced or taken out of the study."
    )
    numbers = " and ".join(str(one.revision) for one in recalled)
    said = (
        f"Withdrawn: do not use the opinion marked “Study {by.id}, revision {numbers}”. {why} "
        "No other opinion is affected."
    )
    if last.version:
        said = (
            f"Withdrawn: do not use the signed report marked “{last.reference}”, nor any earlier "
            "version or opinion of that study. Its images are not this patient's study."
        )
    outputs = [Output("Withdrawn", Topic.MEASUREMENTS, None, Measurements())]
    return Release(edition, by.without_opinion(), None, outputs, said, [], [], recalled)


def _of_perfusion(
    edition: Edition, study: StoredStudy, report: Report, replaces: Sequence[Edition]
) -> Release:
    kept, withheld = _allowed(outputs_of(report), edition)
    impression, quality = report.impression, report.quality
    # Even where a withheld output raised the doubt: to drop it would turn the study normal.
    verdict = None if Topic.PERFUSION in withheld else report.verdict
    if withheld:
        quality = [f for f in quality if f.code.topic not in (*withheld, Topic.WHOLE_REPORT)]
        impression = _impression(verdict, kept, quality, withheld)
        if Topic.SCORES in withheld:
            study = study.without_opinion(Images.model_validate(report, from_attributes=True))
        else:
            study = replace(study, report_json=_perfusion_alone(report, impression, quality))
    elif not edition.research and verdict != "normal" and _CALLED_NORMAL in impression:
        impression = impression.replace(_CALLED_NORMAL, "No definite perfusion defect")
        reworded = report.model_copy(update={"impression": impression})
        study = replace(study, report_json=reworded.model_dump_json().encode())
    study = replace(study, verdict=verdict)
    return Release(edition, study, report.model, kept, impression, quality, withheld, replaces)


def _of_enhancement(
    edition: Edition, study: StoredStudy, report: MdeReport, replaces: Sequence[Edition]
) -> Release:
    """The report has each class's probability on every slice, so it goes whole or not at all."""
    call = report.abnormal
    kept, withheld = _allowed(
        [Output("Any enhancement", Topic.ENHANCEMENT, call.evidence, call)], edition
    )
    if not (withheld or edition.research) and "simulated" in report.classes.values():
        withheld = [Topic.PATTERNS]
    if withheld:
        study = replace(study.without_opinion(), verdict=report.verdict if kept else None)
        return Release(edition, study, report.model, kept, "", [], withheld, replaces)
    study, told = replace(study, verdict=report.verdict), (report.impression, report.quality)
    return Release(edition, study, report.model, kept, *told, withheld, replaces)


def _allowed(outputs: Sequence[Output], edition: Edition) -> tuple[list[Output], list[Topic]]:
    """The outputs that may go, and the topics of those that may not."""
    kept = [output for output in outputs if edition.research or output.evidence != "simulated"]
    topics = dict.fromkeys(output.topic for output in outputs if output not in kept)
    if Topic.SCORES in topics:  # to name a defect's cause as withheld would tell of the defect
        topics.pop(Topic.CAUSES, None)
    return kept, list(topics)


def _impression(
    verdict: Verdict | None,
    kept: Sequence[Output],
    quality: Sequence[Finding],
    withheld: Sequence[Topic],
) -> str:
    sentences = [headline(verdict)] if verdict else []
    for output in kept:
        opinion = output.opinion
        if opinion and not output.phase and (opinion.positive or not output.vessel):
            call = "positive" if opinion.positive else "negative"
            basis = f"probability {percent(opinion.probability)}, {evidence(opinion)}"
            sentences.append(f"{output.title}: {call} ({basis}).")
        elif isinstance(output.content, Described):
            found = output.content.defect
            described = f"{defect(found)} ({places(found)})".lower()
            sentences.append(f"Defect in the {territories(found)}: {described}.")
    left_out = f"Left out because it is not fitted on patients: {'; '.join(withheld)}."
    left_out += " What is left out may be abnormal." * (verdict != "normal")
    return " ".join([*sentences, *(finding.message for finding in quality), left_out])


def _perfusion_alone(report: Report, impression: str, quality: Sequence[Finding]) -> bytes:
    vessels = {name: v.model_dump(include=_VESSEL_FIELDS) for name, v in report.vessels.items()}
    told = {"vessels": vessels, "impression": impression, "quality": quality}
    kept = report.model_dump(
        include=_PERFUSION_FIELDS, exclude={"defects": {"__all__": {"likely"}}}
    )
    alone = Report.model_validate(kept | told)
    return alone.model_dump_json().encode()
