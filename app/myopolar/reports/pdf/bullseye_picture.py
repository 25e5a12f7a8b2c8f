"""A report's bull's-eyes as one labelled picture, for a PACS."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.outputs import summed_scores
from myopolar.domain.read import RecordedPerfusion
from myopolar.domain.release import Release
from myopolar.domain.report import NOTICE, Report, Verdict
from myopolar.domain.stored import Images
from myopolar.domain.wording import headline
from myopolar.reports import captions
from myopolar.reports.drawing.bullseyes import bullseyes
from myopolar.reports.drawing.raster import PRINT_SCALE, ramp_uri
from myopolar.reports.drawing.svg import DRAW
from myopolar.reports.pdf.typesetting import typeset_pixels


def bullseye_picture(shown: Report | Images, verdict: Verdict | None = None) -> NDArray[np.uint8]:
    """(rows, columns, 3) of RGB. It holds no patient details."""
    notes = [headline(verdict)] if verdict else []
    if isinstance(shown, Report):
        notes += ["   ".join(map(" ".join, captions.sums(shown).items()))]
        notes += [f"{outputs}: {words}." for outputs, words in captions.basis(shown)]
    return typeset_pixels("capture", printed_bullseyes(shown) | {"notes": [*notes, NOTICE]})


def final_picture(release: Release) -> NDArray[np.uint8]:
    """With the physician's scores, but not their words, which could name the patient."""
    assert release.conclusion
    assert release.final
    assert release.final.perfusion
    read, images = release.final.perfusion, release.study.images
    sums = "   ".join(map(" ".join, captions.summed(summed_scores(read)).items()))
    notes = [*filter(None, (headline(release.conclusion), sums)), *release.notes]
    if images is None:
        return notice_picture(notes)
    return typeset_pixels("capture", printed_bullseyes(images, read) | {"notes": notes})


def notice_picture(lines: Sequence[str]) -> NDArray[np.uint8]:
    """Words alone, in the place of such a picture."""
    return typeset_pixels("capture", {"bullseyes": [], "notes": lines})


def printed_bullseyes(
    shown: Report | Images, read: RecordedPerfusion | None = None
) -> dict[str, object]:
    """What `bullseyes` in templates/pictures.typ draws. Bare images take a reader's scores."""
    eyes = [eye for eye in bullseyes(shown, PRINT_SCALE) if eye.primary]
    for eye in eyes:
        if read and eye.phase in read.phases and (scores := read.phases[eye.phase].scores):
            eye.labels["scores"] = [*map(str, scores)]
    return {
        "bullseyes": [
            {"title": eye.title, "svg": DRAW["bullseye"](eye).strip(), "top": eye.top_percent}
            for eye in eyes
        ],
        "scored": any("scores" in eye.labels for eye in eyes),
        "ramp": ramp_uri(PRINT_SCALE),
    }
