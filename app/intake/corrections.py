"""A caller's correction of the automatic fit, as a new submission."""

import dataclasses
from collections.abc import Sequence

from app.domain.submission import Submission
from app.intake.request import ViewPose, parse_request

__all__ = ["ViewPose", "with_poses"]


def with_poses(submission: Submission, poses: Sequence[ViewPose]) -> Submission:
    """The same study with these views' fits replaced. `inspect` checks that the views exist."""
    request = parse_request(submission.request)
    # A later pose wins, so a repeated view moves to the end.
    latest: dict[object, ViewPose] = {}
    for given in (*request.poses, *poses):
        view = (given.phase, given.position, given.attenuation_corrected)
        latest.pop(view, None)
        latest[view] = given
    corrected = request.model_copy(update={"poses": list(latest.values())})
    body = corrected.model_dump_json(exclude_unset=True, warnings=False)
    return dataclasses.replace(submission, request=body.encode())
