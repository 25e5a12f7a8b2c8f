"""What is stored of a submission: all that any revision could read, and a note of the rest.

The note of an image is its header. Intake reads that as it read the whole file, so every report
still accounts for the image.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Submission, Upload
from myopolar.intake.archives import Member


def to_store(submission: Submission, needed_bytes: Mapping[Member, int]) -> Submission:
    """Its files out of their zips and cut to what is needed, unless it is smaller as it came."""
    uploads = submission.uploads
    if 0 < sum(needed_bytes.values()) < sum(len(upload.data) for upload in uploads):
        with suppress(RefusedError):  # a file that was not read may be damaged in its zip
            files = (Upload(m.name, m.head(size), m.phase) for m, size in needed_bytes.items())
            return replace(submission, uploads=tuple(files))
    return replace(submission, uploads=tuple(replace(u, data=u.data[:]) for u in uploads))
