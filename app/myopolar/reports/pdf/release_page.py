"""The PDF that goes with a release, to a PACS or a chart."""

from myopolar.domain.display import Display
from myopolar.domain.release import Release
from myopolar.reports.pdf.final_page import final_pdf
from myopolar.reports.pdf.page import stored_pdf, withdrawal_pdf


def release_pdf(release: Release, display: Display) -> bytes:
    """An opinion, a signed report, or the notice that withdraws either."""
    if release.edition.withdraws:
        return withdrawal_pdf(release)
    return final_pdf(release, display) if release.final else stored_pdf(release.study, display)
