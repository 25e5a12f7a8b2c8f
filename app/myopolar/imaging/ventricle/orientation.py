"""Whether the anatomy agrees with the orientation that the file states."""

from collections.abc import Callable
from dataclasses import dataclass

from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.fit import SURE_LOGIT, Fit
from myopolar.imaging.ventricle.frame import axis_angles_deg
from myopolar.imaging.ventricle.rays import profiles
from myopolar.imaging.ventricle.wall import Wall

_LEFTWARD_DEG = (-18, 108)
_DOWNWARD_DEG = (-38, 70)


@dataclass(frozen=True, slots=True)
class Orientation:
    """The logits that the anterior and inferior walls are swapped, and the septal and lateral."""

    upside_down: float
    mirrored: float

    def faults(self, limits: "Orientation") -> str:
        """Those above their limits, in words. Empty if there is none."""
        above = {
            "upside down": self.upside_down > limits.upside_down,
            "mirrored": self.mirrored > limits.mirrored,
        }
        return " and ".join(fault for fault, found in above.items() if found)


# Set on development phantoms. Upside down is the harder to see, so its doubt starts below even
# odds. Refusal starts above every phantom that lay the right way.
_DOUBTFUL, _WRONG = Orientation(-0.5, 0), Orientation(5, 5)

OrientationNetwork = Callable[[Floats, Floats], Orientation]  # takes `profiles` and the long axis


def read_orientation(voxels: Voxels, wall: Wall, network: OrientationNetwork) -> Orientation:
    """Ask the network about a fitted ventricle and what lies round it."""
    return network(profiles(voxels, wall.frame, wall.zoom), wall.frame.axis)


def contradiction(fit: Fit, orientation: Orientation) -> str | None:
    """What cannot be so in a patient who lies as the file says."""
    left, down = axis_angles_deg(fit.wall.frame.axis)
    if not (
        _LEFTWARD_DEG[0] < left < _LEFTWARD_DEG[1] and _DOWNWARD_DEG[0] < down < _DOWNWARD_DEG[1]
    ):
        return "the ventricle points in an unusual direction"
    # What is neither surely a ventricle nor surely the right way round is often gut.
    if faults := orientation.faults(_WRONG if fit.logit > SURE_LOGIT else _DOUBTFUL):
        return f"the heart and the organs round it look {faults}"
    return None


def suspicion(orientation: Orientation) -> str | None:
    """What may be wrong, although disease or build could also explain it."""
    faults = orientation.faults(_DOUBTFUL)
    return f"the heart may be {faults}" if faults else None
