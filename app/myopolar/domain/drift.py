"""What is counted of a site's studies, by month and camera, to show drift without any read."""

from datetime import date
from typing import Final, NamedTuple

from myopolar.domain.patient import Origin

NOT_STATED, OTHERS = "(not stated)", "(others)"  # in place of a camera's name


class Group(NamedTuple):
    """The studies that are counted together."""

    origin: Origin
    month: date  # its first day
    camera: str  # the name's letters and digits, as the scope compares them


class Counts(NamedTuple):
    """Of one study or of a group."""

    studies: int = 0
    normal: int = 0
    equivocal: int = 0
    abnormal: int = 0
    no_verdict: int = 0  # nondiagnostic or failed
    fits: int = 0  # studies with a volume to fit
    failed_fit: int = 0
    corrected_fit: int = 0
    out_of_scope: int = 0
    deliveries: int = 0  # of opinions, once they are sent or withheld
    withheld: int = 0


# Each count that is given as a share, and the count that it is a share of.
VERDICT_SHARES: Final = dict.fromkeys(("normal", "equivocal", "abnormal"), "studies")
SHARES: Final = VERDICT_SHARES | {
    "no_verdict": "studies",
    "failed_fit": "fits",
    "corrected_fit": "fits",
    "out_of_scope": "studies",
    "withheld": "deliveries",
}


class Entry(NamedTuple):
    """What one study adds to its group."""

    group: Group
    camera_name: str
    counts: Counts
    departure: bytes | None  # of one of its maps from normal; see `imaging.typical_map`


def months_before(month: date, count: int) -> date:
    """The first day of an earlier month. A mistyped year may leave no room for one."""
    year, index = divmod(max(12 * month.year + month.month - 1 - count, 12), 12)
    return date(year, index + 1, 1)
