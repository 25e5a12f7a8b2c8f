"""Erasing studies that have outlived the operator's retention period."""

from datetime import timedelta

from myopolar.store import audit, erasure
from myopolar.store.columns import now
from myopolar.store.database import Database

_AT_A_TIME = 200  # keeps each transaction short, so that new studies do not wait for it


def erase_expired(database: Database, retention_days: int) -> None:
    """Erase some of the studies whose last analysis ended more than this many days ago."""
    with database.write() as connection:
        expired = erasure.expired(connection, now() - timedelta(retention_days), _AT_A_TIME)
        erased = [gone for study_id in expired for gone in erasure.erase(connection, study_id)]
        audit.record(connection, *(audit.Entry("retention", "erase", s) for s in erased))
    if erased:
        database.scrub()
