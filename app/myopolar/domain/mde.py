"""Myocardial delayed enhancement (MDE) on short-axis MRI: the study, and the opinion on it."""

from dataclasses import dataclass
from typing import Final, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import (
    Evidence,
    Finding,
    ModelInfo,
    Opinion,
    Part,
    SeriesChoice,
    Verdict,
)

# The classes of Ohta et al. (2019), in the order of their tables.
MdePattern = Literal[
    "none", "focal", "transmural", "subendocardial", "nondiagnostic", "epicardial", "midwall"
]
PATTERNS: Final[tuple[MdePattern, ...]] = get_args(MdePattern)
ENHANCED: Final = tuple(p for p in PATTERNS if p not in ("none", "nondiagnostic"))
ISCHAEMIC: Final[tuple[MdePattern, ...]] = ("transmural", "subendocardial")


@dataclass(frozen=True, slots=True, eq=False)
class Stack:
    """Parallel short-axis slices in their order along the ventricle, from either end."""

    pixels: NDArray[np.float32]  # (slices, rows, columns), on any scale, brighter where enhanced
    spacing_mm: tuple[float, float]  # between rows, between columns


@dataclass(frozen=True, slots=True, eq=False)
class MdeStudy:
    """One patient's late-enhancement stack."""

    identity: StudyIdentity
    stack: Stack
    series: tuple[SeriesChoice, ...] = ()
    findings: tuple[Finding, ...] = ()


class SliceReport(Part):
    """One short-axis slice."""

    number: int = Field(description="From 1, in the order of the stack.")
    pattern: MdePattern
    probabilities: dict[MdePattern, float] = Field(
        description="Of each class that the model was trained on. They sum to 1."
    )
    enhancement: float | None = Field(
        description="The probability of any enhancement. Null on a nondiagnostic slice."
    )
    centre: tuple[float, float] = Field(description="Of the ventricle: row and column, from 0.")


class MdeReport(Part):
    """The opinion on a delayed-enhancement study."""

    kind: Literal["mde"] = "mde"
    model: ModelInfo
    verdict: Verdict | None = Field(None, description="Null if release 0.1.0 made it.")
    abnormal: Opinion = Field(description="Any enhancement.")
    classes: dict[MdePattern, Evidence] = Field(description="Those the model knows, and how.")
    slices: list[SliceReport]
    series: list[SeriesChoice] = []
    quality: list[Finding]
    impression: str


class SliceView(Part):
    """A square of one slice, centred on its ventricle."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    side: int
    width_mm: float
    grey: bytes  # side² of uint8
    window: tuple[int, int] = (0, 255)  # the levels that are first shown as black and as white
