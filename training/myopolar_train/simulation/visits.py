"""What the simulators give for a patient who is scanned again."""

from typing import NamedTuple

from myopolar.domain.study import Floats, Study


class Visits(NamedTuple):
    """Three studies of one patient."""

    first: Study
    unchanged: Study
    worse: Study
    lost: Floats  # (17,): the share of normal uptake that `worse` has lost at stress since `first`
