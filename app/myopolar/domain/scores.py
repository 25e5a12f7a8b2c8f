"""The ASNC scale on which each segment is scored, by the model and by readers."""

from typing import Final

WORST_SCORE: Final = 4  # absent uptake
ABNORMAL_SUMMED_SCORE: Final = 4
