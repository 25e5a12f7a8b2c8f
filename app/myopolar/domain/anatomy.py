"""The AHA 17-segment model and its coronary territories (Cerqueira et al., 2002)."""

from typing import Final, Literal

Vessel = Literal["LAD", "LCx", "RCA"]

RINGS: Final = 23
SECTORS: Final = 20
NODES: Final = RINGS * SECTORS

_WALLS = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
SEGMENT_NAMES: Final = (
    *(f"basal {wall}" for wall in _WALLS),
    *(f"mid {wall}" for wall in _WALLS),
    *(f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")),
    "apex",
)
SEGMENTS: Final = len(SEGMENT_NAMES)

TERRITORIES: Final[dict[Vessel, tuple[int, ...]]] = {
    "LAD": (1, 2, 7, 8, 13, 14, 17),
    "LCx": (5, 6, 11, 12, 16),
    "RCA": (3, 4, 9, 10, 15),
}
VESSELS: Final = tuple(TERRITORIES)
