"""A report as one printed page."""

from datetime import UTC, datetime

from app.domain.display import Display
from app.domain.mde import MdeReport
from app.domain.patient import StudyIdentity
from app.domain.report import NOTICE, Report
from app.domain.stored import Images, StoredStudy
from app.reports import captions
from app.reports.mde_pdf import mde_content
from app.reports.pdf_perfusion import perfusion_content
from app.reports.typesetting import typeset_pdf


def as_pdf(
    identity: StudyIdentity,
    shown: Report | MdeReport | Images,
    display: Display | None = None,
    made: datetime | None = None,
    reference: str | None = None,
) -> bytes:
    """Equal arguments give equal bytes. `reference` says where the study is stored."""
    made = (made or datetime.now(UTC)).astimezone(UTC)
    provenance = [f"myopolar, {captions.day(made)} {made:%H:%M} UTC", reference]
    if not isinstance(shown, Images):
        model = shown.model
        provenance.append(f"Model {model.name} {model.version} ({model.sha256[:12]})")
    sheet = {
        "name": captions.person_name(identity.patient.name),
        "particulars": captions.particulars(identity),
        "simulated": identity.origin == "simulated",
        "notice": NOTICE,
        "provenance": ". ".join(filter(None, provenance)) + ".",
    }
    if isinstance(shown, MdeReport):
        return typeset_pdf("mde", sheet | mde_content(shown, display or Display()), made)
    return typeset_pdf("perfusion", sheet | perfusion_content(shown, display or Display()), made)


def stored_pdf(study: StoredStudy, display: Display | None = None) -> bytes:
    """The page for a revision that has a report, or its images alone. Always the same bytes."""
    shown = study.report or study.images
    assert shown is not None
    reference = f"Study {study.id}, revision {study.revision}"
    return as_pdf(study.identity, shown, display, study.updated_at, reference)
