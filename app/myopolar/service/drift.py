"""Drift by month and camera, as a caller may see it."""

from datetime import date
from typing import NamedTuple, get_args

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.drift import SHARES, VERDICT_SHARES, Counts, months_before
from myopolar.domain.patient import Origin
from myopolar.imaging.typical_map import Shift, pooled, shift
from myopolar.service.access import authorize
from myopolar.service.studies import Studies
from myopolar.store import drift
from myopolar.store.columns import now
from myopolar.store.database import Database

# The shares of fewer would give single verdicts away. And a "camera" of fewer may be a patient's
# name in the wrong field, which must not reach the metrics.
LEAST_STUDIES = 10
MOST_CAMERAS = 8
PAGE_MONTHS = 12
RECENT_MONTHS = 7  # this one and the six before it
EARLIER_MONTHS = 5  # that a typical map is compared with


class Share(NamedTuple):
    """So many of so many."""

    some: int
    of: int

    @property
    def fraction(self) -> float:
        return self.some / self.of


class CameraMonth(NamedTuple):
    """`shares` lacks those that are of nothing, and those that the caller may not see."""

    origin: Origin
    camera: str
    month: date
    studies: int
    shares: dict[str, Share]
    from_normal: Shift | None  # of its typical map
    from_earlier: Shift | None


class DriftTable(NamedTuple):
    """By camera, busiest first, and then by month, newest first."""

    rows: list[CameraMonth]
    uncounted: int
    blinded: bool
    earlier: date | None = None  # the last month with studies before these


class Drift:
    """A blinded reader gets no verdicts: a total of any size tells one as soon as it grows."""

    def __init__(self, database: Database, studies: Studies) -> None:
        self._database = database
        self._studies = studies

    def page(self, caller: Caller, origin: Origin, until: date | None = None) -> DriftTable:
        """The last months that have studies, up to this one by default."""
        authorize(caller, "read")
        blinded = self._studies.blinds(caller)
        with self._database.read() as connection:
            months = drift.months(connection, origin, until or now().date(), PAGE_MONTHS + 1)
            shown, earlier = months[:PAGE_MONTHS], next(iter(months[PAGE_MONTHS:]), None)
            rows = _rows(connection, origin, shown[-1], shown[0], blinded) if shown else []
            return DriftTable(rows, drift.backlog(connection), blinded, earlier)

    def recent(self, caller: Caller, today: date) -> DriftTable:
        """The last calendar months of both origins, for the metrics."""
        authorize(caller, "view")
        blinded, first = self._studies.blinds(caller), months_before(today, RECENT_MONTHS - 1)
        with self._database.read() as connection:
            rows = [
                row
                for origin in get_args(Origin)
                for row in _rows(connection, origin, first, today, blinded, LEAST_STUDIES)
            ]
            return DriftTable(rows, drift.backlog(connection), blinded)


def _rows(
    connection: Connection, origin: Origin, first: date, last: date, blinded: bool, least: int = 1
) -> list[CameraMonth]:
    since = months_before(first, EARLIER_MONTHS)
    totals = drift.totals(connection, origin, since, last, MOST_CAMERAS, least)
    maps = {(total.camera_name, total.month): total.typical for total in totals}
    rows = []
    for month, camera, counts, typical in totals:
        if month >= first:
            before = (
                maps.get((camera, months_before(month, n + 1))) for n in range(EARLIER_MONTHS)
            )
            earlier = [*filter(None, before)]
            change = shift(typical, pooled(earlier)) if typical and earlier else None
            told = counts.studies, _shares(counts, blinded), typical and shift(typical), change
            rows.append(CameraMonth(origin, camera, month, *told))
    return rows


def _shares(counts: Counts, blinded: bool) -> dict[str, Share]:
    of = counts._asdict()
    hidden = blinded or sum(of[verdict] for verdict in VERDICT_SHARES) < LEAST_STUDIES
    return {
        name: Share(of[name], of[whole])
        for name, whole in SHARES.items()
        if of[whole] and not (hidden and name in VERDICT_SHARES)
    }
