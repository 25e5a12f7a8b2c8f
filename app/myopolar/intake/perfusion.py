"""One pass over a submission: everything is checked, and no pixel is decoded."""

from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Submission
from myopolar.intake.contents import Contents
from myopolar.intake.maps import add_maps, check_views, inline_maps
from myopolar.intake.request import parse_request
from myopolar.intake.statements import Statements


def survey(submission: Submission) -> Contents:
    """Find the images that the study will use, or refuse it."""
    request = parse_request(submission.request)
    if submission.uploads:
        from myopolar.intake.uploads import survey_uploads  # kept off the path of a JSON study

        found, statements = survey_uploads(submission.uploads, request)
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
    return found
