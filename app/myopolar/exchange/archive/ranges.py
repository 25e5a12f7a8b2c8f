"""Every study in a range of dates, from a PACS that gives only so many answers to a query.

Some say that they stopped early, and some do not. But a query with fewer answers than another has
had was not capped. Any other is asked again in halves: of its days, and then of its day.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from myopolar.domain.errors import UnavailableError

_MINUTES = 24 * 60


class Listed(NamedTuple):
    """`status` is the last that the PACS sent: 0 unless it says that it did not finish."""

    uids: set[str]
    status: int


class Span(NamedTuple):
    """Days, or some minutes of one day."""

    first: date
    last: date
    from_minute: int = 0
    to_minute: int = _MINUTES

    @property
    def keys(self) -> dict[str, str]:
        """Neighbours share an instant, as a time may have any precision (PS3.4 C.2.2.2.5)."""
        days = {"StudyDate": "-".join(d.isoformat().replace("-", "") for d in self[:2])}
        if self[2:] == (0, _MINUTES):
            return days
        times = (f"{m // 60:02}{m % 60:02}00" if 0 < m < _MINUTES else "" for m in self[2:])
        return days | {"StudyTime": "-".join(times)}

    def by(self, days: int) -> "Iterator[Span]":
        """In parts of at most so many days, the last first."""
        first = self.first.toordinal()
        for end in range(self.last.toordinal(), first - 1, -days):
            yield Span(date.fromordinal(max(end - days + 1, first)), date.fromordinal(end))

    def halves(self) -> "list[Span]":
        if self.first < self.last:
            middle = (self.first.toordinal() + self.last.toordinal()) // 2
            return [
                self._replace(last=date.fromordinal(middle)),
                self._replace(first=date.fromordinal(middle + 1)),
            ]
        if (middle := (self.from_minute + self.to_minute) // 2) == self.from_minute:
            return []
        return [self._replace(to_minute=middle), self._replace(from_minute=middle)]


Ask = Callable[[Span], Listed]


@dataclass(slots=True)
class Census:
    """Decides what to ask. Whoever asks keeps the answers."""

    _most: int = 0
    _undivided: list[tuple[date, int, int]] = field(default_factory=list)  # with count and status

    def take(self, ask: Ask, span: Span) -> None:
        self._divide(ask, span, self._ask(ask, span))

    @property
    def cut_short(self) -> set[date]:
        """Days for which the PACS has more than any query could get."""
        return {day for day, _, status in self._undivided if status}

    @property
    def doubtful(self) -> dict[date, int]:
        """Days with as many answers as any query had, which could not be asked for in parts."""
        return {day: n for day, n, status in self._undivided if n == self._most and not status}

    def _ask(self, ask: Ask, span: Span) -> Listed:
        listed = ask(span)
        self._most = max(self._most, len(listed.uids))
        return listed

    def _divide(self, ask: Ask, span: Span, listed: Listed) -> None:
        own, status = listed
        if not status and len(own) < max(self._most, 2):
            return
        parts = {half: self._ask(ask, half) for half in span.halves()}
        theirs, one_day = [part.uids for part in parts.values()], span.first == span.last
        if one_day and not own and all(p.status and not p.uids for p in parts.values()):
            raise UnavailableError(
                f"The PACS refused a query for one day with status {status:04X}. "
                "Check that it lets this AE title query."
            )
        no_narrower = bool(own or one_day) and all(uids == own for uids in theirs)
        if no_narrower or (one_day and not own <= set().union(*theirs)):  # or some have no time
            self._undivided.append((span.first, len(own), status))
        for half, part in () if no_narrower else parts.items():
            self._divide(ask, half, part)
