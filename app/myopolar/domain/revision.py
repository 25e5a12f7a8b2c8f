"""Who made a revision, when and why."""

from datetime import datetime
from typing import Final, Literal

from pydantic import Field

from myopolar.domain.outcome import Status
from myopolar.domain.report import Part

# Stored revisions hold these, so none is ever removed or respelt.
Cause = Literal[
    "received",
    "reanalysed",
    "fit-corrected",
    "fit-restored",
    "details-corrected",
    "phases-exchanged",
    "images-changed",
    "paired",
    "unpaired",
    "withdrawn",
    "unknown",
]

CAUSES: Final[dict[Cause, str]] = {
    "received": "Received",
    "reanalysed": "Analysed again",
    "fit-corrected": "Fit corrected",
    "fit-restored": "Automatic fit restored",
    "details-corrected": "Details corrected",
    "phases-exchanged": "Stress and rest exchanged",
    "images-changed": "Images changed",
    "paired": "Paired",
    "unpaired": "Pairing undone",
    "withdrawn": "Withdrawn",
    "unknown": "Revised",
}


class RevisionRecord(Part):
    """How one revision came to be."""

    revision: int
    status: Status
    made_at: datetime
    made_by: str | None = Field(description="Null if the service made it by itself.")
    cause: Cause
    note: str | None = Field(description="In its maker's words. Null while the opinion is hidden.")


def deed(cause: Cause, made_by: str | None) -> str:
    """Such as "Fit corrected by reader1"."""
    if not made_by:
        return CAUSES[cause]
    return f"{CAUSES[cause]} {'from' if cause == 'received' else 'by'} {made_by.split(':', 1)[-1]}"
