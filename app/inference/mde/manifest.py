"""What an MDE bundle says of itself. A new field needs a default."""

from typing import Final, Literal, Self

from pydantic import Field, model_validator

from app.domain.mde import ENHANCED, MdePattern
from app.domain.report import Evidence
from app.inference.manifest import Calibration, Entry, Manifest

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
    calibration: MdeCalibration
    fitted: list[str] = Field([], description="A digest of each real slice that it was fitted on.")

    def served_files(self) -> set[str]:
        return {LOCATOR, READER} | (set() if self.architecture == "compact" else {CLASSIFIER})
