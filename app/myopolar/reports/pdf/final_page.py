"""A signed report in print."""

from datetime import UTC

from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.display import Display
from myopolar.domain.final import Final, spoken
from myopolar.domain.outputs import summed_scores
from myopolar.domain.read import PhaseRead
from myopolar.domain.release import Release
from myopolar.domain.report import SIGNED_NOTICE
from myopolar.domain.wording import headline
from myopolar.reports import captions
from myopolar.reports.mde import tiles
from myopolar.reports.pdf.bullseye_picture import printed_bullseyes
from myopolar.reports.pdf.page import measured_content, sheet_of, tile_svg
from myopolar.reports.pdf.typesetting import typeset_pdf

_TITLES = {"perfusion": "Myocardial perfusion", "mde": "Delayed-enhancement MRI"}


def final_pdf(release: Release, display: Display) -> bytes:
    """Equal arguments give equal bytes."""
    final, study = release.final, release.study
    assert final
    assert final.verdict
    assert final.perfusion
    read, readable = final.perfusion, final.verdict != "unreadable"
    content = sheet_of(study.identity, final.signed_at, release.edition.reference) | {
        "title": f"{_TITLES[study.kind]}: physician’s report",
        "state": final.state.capitalize(),
        "verdict": headline(final.verdict),
        "notice": SIGNED_NOTICE,
        "lapse": final.lapse,
        "impression": release.impression,
        "protocol": list(release.protocols),
        "reads": [[phase.capitalize(), *_cells(one)] for phase, one in read.phases.items()],
        "sums": captions.summed(summed_scores(read)),
        "quality": [finding.message for finding in release.quality],
        "tiles": [tile_svg(tile) for tile in tiles(display, None) if readable],
        "measured": study.images
        and printed_bullseyes(study.images, read) | measured_content(study.images, display),
        "unmeasured": readable and study.status == "nondiagnostic",
        "signature": _signature(final),
        "replaces": release.replacement,
    }
    return typeset_pdf("final", content, final.signed_at)


def _cells(read: PhaseRead) -> list[str]:
    scored = [f"{SEGMENT_NAMES[n]} {score}" for n, score in enumerate(read.scores or ()) if score]
    places = ", ".join(scored).capitalize() or ("All 0" if read.scores else "Not scored")
    return ["Abnormal" if read.abnormal else "Normal", places]


def _signature(final: Final) -> dict[str, str]:
    at = final.signed_at.astimezone(UTC)
    when = f"{captions.day(at)} {at:%H:%M} UTC"
    return {"Signed by": spoken(final.signer), "On": when, "Version": str(final.version)}
