"""A perfusion submission as one validated `Study`."""

from myopolar.domain.errors import RefusedError
from myopolar.domain.study import PolarMap, Study, Volume
from myopolar.domain.submission import Submission
from myopolar.intake import corrections
from myopolar.intake.contents import Contents, Inspection
from myopolar.intake.maps import add_maps, check_views, inline_maps
from myopolar.intake.request import parse_request
from myopolar.intake.statements import Statements


def inspect(submission: Submission) -> Inspection:
    """Check headers, limits and maps. Raises only `RefusedError` or `TooLargeError`."""
    found = _survey(submission)
    for image in found.encoded:
        image.check()
    return Inspection(
        found.identity,
        found.acquisitions,
        bool(found.encoded),
        tuple(found.findings),
        found.used_files,
        found.needed_bytes,
    )


def read(submission: Submission) -> Study:
    """Check everything and decode the pixels. Raises only `RefusedError` or `TooLargeError`."""
    found = _survey(submission)
    images = [*found.maps, *(image.decode() for image in found.encoded)]
    return Study(
        found.identity,
        maps=tuple(image for image in images if isinstance(image, PolarMap)),
        volumes=tuple(image for image in images if isinstance(image, Volume)),
        series=tuple(found.series),
        findings=tuple(found.findings),
    )


def _survey(submission: Submission) -> Contents:
    """Find the images that the study will use, or refuse it. No pixel is decoded."""
    request = parse_request(submission.request)
    if request.correction and request.correction.phases_exchanged:  # poses name what was shown
        request = request.model_copy(update={"poses": corrections.exchanged(request.poses)})
    if submission.uploads:
        from myopolar.intake.uploads import survey_uploads  # kept off the path of a JSON study

        found, statements = survey_uploads(submission, request)
    else:
        found, statements = Contents(request.identity, poses=request.poses), Statements(request)
        add_maps(found, inline_maps(request), statements)
    if not found.acquisitions and found.series:
        raise RefusedError(
            f"Nothing here can be analysed. {found.why_left()} Send a reconstructed myocardial "
            "perfusion series, or a polar map."
        )
    statements.check_all_applied()
    if not found.acquisitions:
        raise RefusedError("The request holds no map. Send `maps`, or upload files.")
    if found.poses:
        raise RefusedError("`poses` corrects the fit of a volume, and there is none. Leave it out.")
    check_views(found.acquisitions)
    found.findings += statements.findings
    if request.correction:
        corrections.apply(found, request.correction)
    return found
