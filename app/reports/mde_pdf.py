"""What templates/mde.typ prints."""

from app.domain.display import Display
from app.domain.mde import MdeReport
from app.reports import captions
from app.reports.mde import basis, slice_table, tiles

# Typst reads no data URI of its own, but does inside an SVG.
_SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 256 256">'
    '<image width="256" height="256" href="{}"/></svg>'
)


def mde_content(report: MdeReport, display: Display) -> dict[str, object]:
    """The slices, the probabilities and the impression."""
    return {
        "quality": captions.quality_notes(report),
        "tiles": [
            {"svg": _SVG.format(tile.picture), "title": f"{tile.number}: {one.pattern}"}
            for tile, one in zip(tiles(display, report), report.slices, strict=False)
        ],
        "table": slice_table(report),
        "impression": report.impression,
        "calls": {"Any enhancement": captions.call(report.abnormal)},
        "basis": [f"{outputs}: {words}." for outputs, words in basis(report)],
    }
