"""One pass over a submission."""

from app.domain.errors import RefusedError
from app.domain.patient import StudyIdentity
from app.domain.submission import Submission
from app.intake.contents import Contents
from app.intake.maps import as_numbers, grid_map, segment_map
from app.intake.request import acquisition_of, parse_request


def survey(submission: Submission) -> Contents:
    """Validate the request and its maps."""
    request = parse_request(submission.request)
    found = Contents(StudyIdentity(**{f: getattr(request, f) for f in StudyIdentity.model_fields}))
    for index, entry in enumerate(request.maps):
        stated = request.stated() | entry.stated()
        view = acquisition_of(stated, f"maps[{index}]")
        name = f"maps[{index}] ({view.phase})"
        if entry.segments is not None:
            found.maps.append(segment_map(as_numbers(entry.segments, name), view, name))
        else:
            table = as_numbers(entry.values, name)
            found.maps.append(grid_map(table, view, stated.get("layout"), name))
    if not found.maps:
        raise RefusedError("The request holds no map. Send `maps`, or upload files.")
    return found
