"""What a bundle says of itself. Stored bundles must always open, so a new field needs a default."""

from typing import Any, Final, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeFloat, model_validator

from myopolar.domain.acquisition import Phase
from myopolar.domain.mde import ENHANCED, MdePattern
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.logistic import expit
from myopolar.imaging.network_input import Inputs
from myopolar.imaging.occlusion import Occlusion
from myopolar.inference.perfusion.scope import Protocol

MIN_PER_CLASS: Final = 10  # below it, adaptation refuses
SETTLED_PER_CLASS: Final = 100  # below it, an output is provisional and is not fine-tuned


Use = Literal["weights", "limits", "calibration", "test"]
# How a map came, and whether the change network read it beside the other phase.
Reading = Literal["grid", "grid pair", "segments", "segments pair"]
READINGS: Final[tuple[Reading, ...]] = get_args(Reading)

FORMAT_VERSION: Final = 2
EQUIVOCAL_LOGITS: Final = 1.1  # leaves about a tenth of simulated studies equivocal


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
    prevalence: float | None = Field(None, description="The clinic's, if it was fitted to that.")

    @property
    def provisional(self) -> bool:
        return min(self.positives, self.negatives) < SETTLED_PER_CLASS

    def logit(self, scores: Floats) -> Floats:
        return self.slope * scores + self.intercept

    def probability(self, scores: Floats) -> Floats:
        return expit(self.logit(scores))


class Weights(Entry):
    """A map's logit from its signs. None is negative, so no worse sign can reassure."""

    network: NonNegativeFloat = Field(description="Of the logit of its phase's network.")
    change: NonNegativeFloat = Field(0, description="Of the change network's logit.")
    burden: NonNegativeFloat = Field(description="Of the deficit burden.")
    dip: NonNegativeFloat = Field(0, description="Of the lowest segment's dip within its ring.")
    intercept: float


class Floor(Entry):
    """The least logit of a map, by its summed score. A score of 10 is always positive."""

    at_ten: float = Field(ge=1)
    slope: NonNegativeFloat


class SeveralViews(Entry):
    """A phase's logit from its likeliest view, and from what persists in every view."""

    likeliest: NonNegativeFloat
    persisting: NonNegativeFloat
    intercept: float


class Decision(Entry):
    """The model between the networks and the calls. The defaults leave the networks alone."""

    weights: dict[Reading, Weights] | None = Field(None, min_length=len(READINGS))
    floor: Floor | None = None
    views: SeveralViews = SeveralViews(likeliest=0, persisting=1, intercept=0)
    rest_discount: NonNegativeFloat = Field(0, description="In logits, beside a stress map.")
    equivocal: NonNegativeFloat = Field(
        EQUIVOCAL_LOGITS, description="How far under its threshold a logit is still equivocal."
    )
    format_1: bool = Field(False, description="Its maps are combined by that format's rules.")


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


class Figures(Entry):
    """Means over the repeats of a cross-validation. The interval is a 95% one."""

    auc: float
    auc_low: float
    auc_high: float
    brier: float
    sensitivity: float
    specificity: float


class Validation(Entry):
    """One output in nested cross-validation, and the starter's on the same studies."""

    folds: int
    repeats: int
    positives: int
    negatives: int
    adapted: Figures
    starter: Figures


class Build(Entry):
    """What made a shipped model."""

    commit: str | None = Field(description="Ends in -dirty if edited. Null outside a checkout.")
    command: str = Field(description="Without its --out.")


class Manifest(Entry):
    """What every kind of bundle states."""

    format_version: int = 1
    name: str
    version: str
    checksums: dict[str, str] = Field({}, description="The SHA-256 of every other file.")
    data: list[Dataset]
    # Left out when absent, so that an older starter inside a site's bundle keeps its hash.
    build: Build | None = Field(None, exclude_if=lambda build: build is None)


class PerfusionManifest(Manifest):
    """A bundle that reads polar maps."""

    format_version: int = FORMAT_VERSION
    kind: Literal["perfusion"] = "perfusion"
    networks: dict[Phase, Network] = Field(min_length=2)
    change: str | None = Field(None, description="The file of the network that reads a pair.")
    decision: Decision
    study: Calibration = Field(description="Of the likelier phase, when there are both phases.")
    limits: str = Field(description="The file of normal limits.")
    limits_evidence: Evidence = "simulated"
    cad: CadNetwork | None = None
    validation: dict[str, Validation] = {}
    scope: list[Protocol] = Field([], description="The maps that a site's evidence holds for.")
    fallback: "PerfusionManifest | None" = Field(
        None, description="The starter, for a study with any other map. Its files go by checksum."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """That format held a site's weights as a `blend`, the same in both networks."""
        match stored:
            case {"format_version": 1, "networks": {"stress": dict(stress)}} if (
                "decision" not in stored
            ):
                if isinstance(blend := stress.get("blend"), dict):
                    blend = {name: {**blend, "burden": blend.get("deficit")} for name in READINGS}
                return {**stored, "decision": {"weights": blend, "format_1": True}}
        return stored

    def served_files(self) -> set[str]:
        networks = (*self.networks.values(), self.cad)
        return set(filter(None, (self.limits, self.change, *(n.file for n in networks if n))))


Architecture = Literal["compact", "alexnet", "googlenet", "resnet152"]
Classes = dict[MdePattern, Evidence]

LOCATOR: Final = "locator.onnx"
READER: Final = "reader.onnx"
CLASSIFIER: Final = "classifier.onnx"


class MdeCalibration(Entry):
    """How scores become probabilities, one question at a time."""

    classes: Classes = Field(description="Those trained on, and on what. No other is reported.")
    unreadable: Calibration = Field(description="That a slice is nondiagnostic.")
    study: Calibration = Field(description="That any readable slice is enhanced.")
    slices: Calibration = Field(description="That a slice is enhanced, given that some slice is.")
    temperature: float = Field(gt=0, description="Divides the logits of the enhancing patterns.")

    @model_validator(mode="after")
    def _can_answer_each_question(self) -> Self:
        if not {"none", "nondiagnostic"} <= self.classes.keys() or not self.enhanced:
            raise ValueError("classes needs none, nondiagnostic and an enhancing pattern")
        return self

    @property
    def enhanced(self) -> list[MdePattern]:
        return [pattern for pattern in ENHANCED if pattern in self.classes]


class MdeManifest(Manifest):
    """A bundle that reads MRI. The compact networks find the ventricle for every architecture."""

    kind: Literal["mde"] = "mde"
    architecture: Architecture
    close_up: int | None = Field(
        None,
        gt=0,
        le=1024,
        description="Pixels across the classifier's close-up. Null: it reads the paper's square.",
    )
    calibration: MdeCalibration
    fitted: list[str] = Field([], description="A digest of each real slice that it was fitted on.")

    def served_files(self) -> set[str]:
        return {LOCATOR, READER} | (set() if self.architecture == "compact" else {CLASSIFIER})
