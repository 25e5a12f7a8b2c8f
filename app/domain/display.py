"""Images kept beside a report so that a reader can check it. They outlive a failed fit."""

from pydantic import ConfigDict

from app.domain.acquisition import Phase, Pose, Position
from app.domain.report import Part


class VentricleView(Part):
    """One volume, reoriented to the long axis of its ventricle."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    phase: Phase
    position: Position | None
    attenuation_corrected: bool | None
    pose: Pose
    found: bool


class Display(Part):
    """Everything that is drawn for a revision and is too large for its report."""

    ventricles: list[VentricleView] = []
