"""Perfusion defects, laid out on the bull's-eye so that their truth is a polar map."""

from dataclasses import dataclass

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.study import Floats

# Where each artery's defects centre: (radius on the bull's-eye, angle in degrees).
_SITES = ((0.1, 30.0), (0.45, 25.0), (0.65, 340.0), (0.7, 170.0), (0.7, 260.0))
_SITE_SHARES = (0.17, 0.2, 0.08, 0.3, 0.25)


@dataclass(frozen=True, slots=True)
class Defect:
    """An ellipse on the bull's-eye, whose radius is 1."""

    radius: float
    angle_deg: float
    along: float  # half its size from apex to base
    across: float
    depth: float  # the share of uptake lost at stress
    scar: float = 0.0  # the share of that loss which remains at rest
    edge: float = 0.15


def random_defects(rng: np.random.Generator) -> tuple[Defect, ...]:
    """One to three defects, from barely visible to a third of the wall and more."""
    count = rng.choice([1, 2, 3], p=[0.65, 0.28, 0.07])
    defects = []
    for site in rng.choice(len(_SITES), count, replace=False, p=_SITE_SHARES):
        size = rng.uniform(0.25, 0.72 if count == 1 else 0.52)
        defects.append(
            Defect(
                radius=abs(_SITES[site][0] + rng.normal(0, 0.13)),
                angle_deg=_SITES[site][1] + rng.normal(0, 20),
                along=size * rng.uniform(0.85, 1.3),
                across=size * rng.uniform(0.8, 1.15),
                depth=min(rng.uniform(0.2, 1.1), 0.98),
                scar=float(rng.choice([0, rng.uniform(0.3, 0.8), 1], p=[0.4, 0.25, 0.35])),
                edge=rng.uniform(0.08, 0.3),
            )
        )
    return tuple(defects)


def loss(defects: tuple[Defect, ...], phase: Phase, radii: Floats, angles_deg: Floats) -> Floats:
    """The share of uptake lost at points of the bull's-eye."""
    lost = np.zeros(np.broadcast_shapes(radii.shape, angles_deg.shape))
    for defect in defects:
        turn = np.radians(angles_deg - defect.angle_deg)
        reach = np.hypot(
            (radii * np.cos(turn) - defect.radius) / defect.along,
            radii * np.sin(turn) / defect.across,
        )
        depth = defect.depth * (1 if phase == "stress" else defect.scar)
        lost = np.maximum(lost, depth * (1 - np.tanh((reach - 1) / defect.edge)) / 2)
    return lost
