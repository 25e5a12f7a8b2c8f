"""Whatever users send, turned into one validated `Study` or one clear refusal."""

from dataclasses import dataclass

from myopolar.domain.acquisition import Acquisition
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.study import PolarMap, Study, Volume
from myopolar.domain.submission import Submission
from myopolar.intake.errors import UnknownPhaseError
from myopolar.intake.perfusion import survey

__all__ = ["Inspection", "UnknownPhaseError", "inspect", "read"]


@dataclass(frozen=True, slots=True)
class Inspection:
    """What is known of a study before any pixel is decoded."""

    identity: StudyIdentity
    acquisitions: tuple[Acquisition, ...]  # the views that will be used
    heavy: bool  # it has volumes or pictures


def inspect(submission: Submission) -> Inspection:
    """Check headers, limits and maps. Raises only `RefusedError` or `TooLargeError`."""
    if submission.kind == "mde":
        from myopolar.intake.mde import survey as mde

        found, stack = mde.survey(submission)
        stack.check()
        return Inspection(found.identity, (), heavy=True)
    found = survey(submission)
    for image in found.encoded:
        image.check()
    return Inspection(found.identity, found.acquisitions, heavy=bool(found.encoded))


def read(submission: Submission) -> Study:
    """Check everything and decode the pixels. Raises only `RefusedError` or `TooLargeError`."""
    found = survey(submission)
    images = [*found.maps, *(image.decode() for image in found.encoded)]
    return Study(
        found.identity,
        maps=tuple(image for image in images if isinstance(image, PolarMap)),
        volumes=tuple(image for image in images if isinstance(image, Volume)),
        series=tuple(found.series),
        findings=tuple(found.findings),
    )
