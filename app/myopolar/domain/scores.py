"""The ASNC scale on which each segment is scored, by the model and by readers."""

from collections.abc import Sequence
from typing import Final

from myopolar.domain.anatomy import SEGMENTS

WORST_SCORE: Final = 4  # absent uptake
ABNORMAL_SUMMED_SCORE: Final = 4


def difference_score(stress: Sequence[int], rest: Sequence[int]) -> int:
    """SDS. A segment that is worse at rest counts as 0 and cancels no ischaemia elsewhere."""
    return sum(max(s - r, 0) for s, r in zip(stress, rest, strict=True))


def per_cent(summed: int) -> float:
    """Of the myocardium."""
    return round(100 * summed / (SEGMENTS * WORST_SCORE), 1)
