"""What a bundle says of itself. Stored bundles must always open, so a new field needs a default."""

from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from app.domain.acquisition import Phase
from app.domain.report import Evidence
from app.domain.study import Floats
from app.imaging.channels import Inputs
from app.imaging.localization import Occlusion
from app.imaging.logistic import expit

Use = Literal["weights", "limits", "calibration", "test"]

FORMAT_VERSION: Final = 1
_ENOUGH_OF_EACH_CLASS = 100


class Entry(BaseModel):
    """An immutable piece of a manifest."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Calibration(Entry):
    """How one output's score becomes a probability and a call, and what that rests on."""

    slope: float = Field(gt=0)
    intercept: float
    threshold: float = Field(gt=0, lt=1)
    threshold_rule: str
    evidence: Evidence
    positives: int
    negatives: int

    @property
    def provisional(self) -> bool:
        return min(self.positives, self.negatives) < _ENOUGH_OF_EACH_CLASS

    def logit(self, scores: Floats) -> Floats:
        return self.slope * scores + self.intercept

    def probability(self, scores: Floats) -> Floats:
        return expit(self.logit(scores))


class Network(Entry):
    """One phase's network. Its ONNX file gives `map` logits; a head adds `vessels`, `segments`."""

    file: str
    weights: str = Field(description="The unfolded weights, for fine-tuning.")
    architecture: dict[str, JsonValue] = Field(description="What training needs to rebuild it.")
    inputs: Inputs
    localization: Literal["head"] | Occlusion
    map: Calibration
    vessels: Calibration
    segments: Calibration


class CadNetwork(Entry):
    """The obstructive-CAD network. It sees stress maps relative to the bundle's normal limits."""

    file: str
    weights: str = Field(description="The weights, for fine-tuning.")
    strategy: str = Field(description="How its training cohort was balanced.")
    patient: Calibration
    vessels: Calibration | None = Field(description="Null if too few arteries had labels.")


class Dataset(Entry):
    """Studies that went into a bundle, or that it was measured on."""

    use: Use
    origin: Literal["patient", "simulated"]
    studies: int
    description: str


class Manifest(Entry):
    """What every kind of bundle states."""

    format_version: int = FORMAT_VERSION
    name: str
    version: str
    checksums: dict[str, str] = Field({}, description="The SHA-256 of every other file.")
    data: list[Dataset]


class PerfusionManifest(Manifest):
    """A bundle that reads polar maps."""

    kind: Literal["perfusion"] = "perfusion"
    networks: dict[Phase, Network] = Field(min_length=2)
    study: Calibration = Field(description="Of the higher map logit, when there are both phases.")
    limits: str = Field(description="The file of normal limits.")
    limits_evidence: Evidence = "simulated"
    cad: CadNetwork | None = None

    def served_files(self) -> set[str]:
        networks = (*self.networks.values(), self.cad)
        return {self.limits, *(network.file for network in networks if network)}
