"""What a printed page says of the revisions before and after it."""

from collections.abc import Sequence
from datetime import UTC

from myopolar.domain.revision import RevisionRecord, deed
from myopolar.reports import captions

_MOST_LINES = 4


def revision_notes(revision: int, history: Sequence[RevisionRecord]) -> dict[str, object]:
    """The sheet's `superseded` and `revisions`."""
    leading = [record for record in history if 1 < record.revision <= revision]
    latest = history[-1] if history and history[-1].revision > revision else None
    return {
        "superseded": latest and f"by revision {latest.revision}. {_how(latest)}.",
        "revisions": [
            f"{record.revision}: {_how(record)}" + (f": {record.note}" if record.note else ".")
            for record in leading[-_MOST_LINES:]
        ],
    }


def _how(record: RevisionRecord) -> str:
    at = record.made_at.astimezone(UTC)
    return f"{deed(record.cause, record.made_by)}, {captions.day(at)} {at:%H:%M} UTC"
