"""Whether a study is too old to be news."""

from collections.abc import Iterable
from datetime import date, datetime


def day_of(acquired: Iterable[date | None], study_date: date | None, received: datetime) -> date:
    """When its last image was acquired. One that states no date is of the day that it came.

    The earlier of the two kinds of date counts, since a PACS that takes in an outside study, and
    a workstation that processes one again, may each put today's in one of them.
    """
    last = max(filter(None, acquired), default=None)
    return min(filter(None, (last, study_date)), default=received.date())


def is_old(day: date, at: datetime, old_after_days: int) -> bool:
    """Whether more days than these lie between the study's day and that moment."""
    return (at.date() - day).days > old_after_days
