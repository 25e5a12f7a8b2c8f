"""A map with everything measured on it, and which of a study's maps are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.report import VentricleReport
from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.logistic import expit

STEP = 0.001


def rounded(logits: Floats) -> Floats:
    """Probabilities as a report gives them: to three decimals, and never as certainty."""
    return np.minimum(np.maximum(expit(logits), STEP), 1 - STEP).round(3)


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """One map, quantified and scored."""

    source: PolarMap
    ventricle: VentricleReport | None
    values: Floats  # (460,), maximum 1
    relative: Floats  # (460,), as a fraction of normal uptake
    deviation: NDArray[np.float32]  # (2, 460), as the networks see it
    uptake: Floats  # (17,), per cent of the maximum
    deficits: list[float]  # of each segment: its loss as a fraction of normal uptake
    scores: list[int]  # by the normal limits alone
    tpd: float
    burden: float  # `deficit_burden`
    dip: float  # `deepest_dip`
    uneven: bool
    site_limits: bool  # it was compared with the site's own normal limits
    logits: Floats  # (21,), from its network: the map, its 3 territories, its 17 segments

    @property
    def acquisition(self) -> Acquisition:
        return self.source.acquisition

    @property
    def phase(self) -> Phase:
        return self.source.acquisition.phase

    def deficit(self, numbers: Sequence[int]) -> float:
        """The mean loss of uptake in these segments."""
        return sum([self.deficits[number - 1] for number in numbers]) / len(numbers)


def view_name(acquisition: Acquisition) -> str:
    """Such as "prone stress" or "attenuation-corrected rest"."""
    corrected = "attenuation-corrected" if acquisition.attenuation_corrected else None
    return " ".join(word for word in (corrected, acquisition.position, acquisition.phase) if word)


def moved(one: Acquisition, other: Acquisition) -> bool:
    """Whether the patient lay differently. Nobody leaves prone unstated."""
    positions = {one.position, other.position}
    return len(positions) == 2 and (None not in positions or "prone" in positions)


def alike(one: Acquisition, other: Acquisition) -> bool:
    """Whether a difference between two maps can be put down to the heart."""
    return (
        not moved(one, other)
        and bool(one.attenuation_corrected) == bool(other.attenuation_corrected)
        and {one.modality, other.modality} != {"SPECT", "PET"}
    )


def preference(acquisition: Acquisition) -> tuple[bool, bool, int]:
    """Sorts stress first, then corrected before uncorrected, then supine, upright and prone."""
    position = ("supine", None, "upright", "prone").index(acquisition.position)
    return acquisition.phase != "stress", not acquisition.attenuation_corrected, position


def like_pairs(views: Sequence[View | PolarMap]) -> list[tuple[int, int]]:
    """The places of each stress and rest view that can be compared, the preferred pair first."""
    taken = sorted(enumerate(view.acquisition for view in views), key=lambda t: preference(t[1]))
    return [
        (stress, rest)
        for (stress, one), (rest, other) in combinations(taken, 2)
        if one.phase != other.phase and alike(one, other)
    ]


def dilation(stress: VentricleReport, rest: VentricleReport) -> float | None:
    """TID, the ratio of the ungated cavities. Only like views may be compared."""
    return stress.cavity_ml / rest.cavity_ml if stress.cavity_ml and rest.cavity_ml else None


def read_together(views: Sequence[View]) -> list[tuple[int, int]]:
    """The like pairs that a network compares: not a grid with a set of 17 segments."""
    segmental = [view.source.form == "segments" for view in views]
    return [pair for pair in like_pairs(views) if segmental[pair[0]] == segmental[pair[1]]]


def can_clear(view: View, views: Sequence[View]) -> bool:
    """An uncorrected view cannot put a corrected one's defect down to attenuation."""
    corrected = [v for v in views if v.phase == view.phase and v.acquisition.attenuation_corrected]
    return view in corrected or all(moved(view.acquisition, v.acquisition) for v in corrected)
