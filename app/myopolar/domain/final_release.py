"""A signed report as it leaves the service: the physician's findings, and the measurements.

Nothing of the model's opinion is in it, so every destination gets the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from myopolar.domain.errors import ConflictError
from myopolar.domain.final import Final
from myopolar.domain.findings import FindingCode, Topic
from myopolar.domain.outputs import Concluded, Output, outputs_of, summed_scores
from myopolar.domain.release import Edition, Release
from myopolar.domain.report import Report
from myopolar.domain.stored import Images, StoredStudy
from myopolar.domain.wording import protocols

# These say how far the measurements can be trusted. The other findings are advice to the reader.
_ON_MEASUREMENTS = {
    *(FindingCode.FIT_DOUBTFUL, FindingCode.ORIENTATION_DOUBTFUL, FindingCode.FIELD_OF_VIEW),
    *(FindingCode.EXTRACARDIAC_ACTIVITY, FindingCode.LOW_COUNTS, FindingCode.GATING),
}


def final_edition(final: Final, study: StoredStudy) -> Edition:
    """As it was signed. `study` is the revision that was signed."""
    edition = Edition(study.id, study.revision, study.identity, False, final.signed_at)
    return replace(edition, version=final.version, first_signed_at=final.first_signed_at)


def final_release(final: Final, study: StoredStudy, replaces: Sequence[Edition] = ()) -> Release:
    """One that has been superseded or withdrawn says so, and is therefore another document."""
    if final.verdict is None or final.impression is None:
        raise ConflictError(f"This signed report is gone. {study.reason}")
    edition = replace(final_edition(final, study), lapsed=final.lapse)
    outputs = [*_findings(final)]
    images, quality, made = None, [], []
    if final.verdict != "unreadable" and isinstance(report := study.report, Report):
        images = Images.model_validate(report, from_attributes=True)
        made = protocols(report)
        outputs += [
            o for o in outputs_of(report) if o.topic == Topic.MEASUREMENTS and not o.evidence
        ]
        quality = [finding for finding in report.quality if finding.code in _ON_MEASUREMENTS]
    shown = replace(study.without_opinion(images), updated_at=final.signed_at)
    said = Release(edition, shown, None, outputs, final.impression, quality, [], replaces, final)
    return replace(said, protocols=made)


def _findings(final: Final) -> Iterator[Output]:
    assert final.verdict
    assert final.perfusion
    yield Output("Physician's verdict", Topic.WHOLE_REPORT, None, Concluded(final.verdict))
    if any(value is not None for value in summed_scores(final.perfusion)):
        yield Output("Summed scores", Topic.SCORES, None, summed_scores(final.perfusion))
    for phase, read in final.perfusion.phases.items():
        yield Output(f"{phase.capitalize()} read", Topic.SCORES, None, read, phase=phase)
