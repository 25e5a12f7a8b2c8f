"""A map with everything measured on it, and which of a study's maps are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.report import VentricleReport
from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.logistic import expit

STEP = 0.001
# In logits. What only rest shows is a likely artefact, 20 to 1, yet a clear defect is reported.
_REST_DISCOUNT = 3.0
# What is left at rest of a defect at stress is likelier real, 2.5 to 1.
_REST_SUPPORT = 0.9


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
    uptake: Floats  # (17,), per cent of the maximum
    deficits: Floats  # (17,), loss as a fraction of normal uptake
    scoring_from: Floats  # (17,), the deficit at the lower limit of normal
    tpd: float
    burden: float  # `deficit_burden`
    site_limits: bool  # it was compared with the site's own normal limits
    logits: Floats  # (21,), calibrated: the map, its 3 territories, its 17 segments

    @property
    def acquisition(self) -> Acquisition:
        return self.source.acquisition

    @property
    def phase(self) -> Phase:
        return self.source.acquisition.phase

    def deficit(self, numbers: Sequence[int]) -> float:
        """The mean loss of uptake in these segments."""
        return sum(self.deficits.item(number - 1) for number in numbers) / len(numbers)


def given_stress(rest_logits: Floats, stress_logits: Floats) -> Floats:
    """Scar shows at stress too, so rest is drawn towards stress."""
    return stress_logits.clip(rest_logits - _REST_DISCOUNT, rest_logits + _REST_SUPPORT)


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
