"""The second opinion. Stored reports must always open, so a new field needs a default."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from myopolar.domain.acquisition import Form, Layout, Modality, Phase, Pose, Position
from myopolar.domain.anatomy import Vessel
from myopolar.domain.findings import FindingCode

Cause = Literal["attenuation", "scar"]
Evidence = Literal["simulated", "site-calibrated", "site-trained"]
Pattern = Literal["none", "reversible", "partly-reversible", "fixed", "undetermined"]
Severity = Literal["none", "mild", "moderate", "severe"]
Size = Literal["small", "medium", "large"]
Verdict = Literal["normal", "equivocal", "abnormal"]

NOTICE = "Research software, not a cleared medical device. Not verified by a physician."
SIGNED_NOTICE = "Made with research software, not a cleared medical device."


class Part(BaseModel):
    """An immutable piece of a report."""

    model_config = ConfigDict(frozen=True)


class ModelInfo(Part):
    """The bundle that made a report."""

    name: str
    version: str
    sha256: str
    provider: str = Field(description="The ONNX Runtime provider that really ran.")


class Opinion(Part):
    """A calibrated probability, the call made from it, and what it rests on."""

    probability: float
    positive: bool
    threshold: float
    evidence: Evidence
    provisional: bool = Field(False, description="Fitted on under 100 patients of either class.")


class SegmentReport(Part):
    """One AHA segment of one map."""

    number: int
    name: str
    uptake: float = Field(description="Per cent of the map's maximum.")
    score: int = Field(description="0 normal to 4 absent.")
    probability: float
    positive: bool
    thickening: float | None = Field(None, description="From gates: in systole, per cent.")
    motion_mm: float | None = Field(None, description="From gates: of the endocardium, inwards.")


class VentricleReport(Part):
    """What was measured in a volume, or stated by the caller."""

    pose: Pose | None = None
    corrected: bool = Field(False, description="The caller supplied the pose.")
    cavity_ml: float | None = Field(None, description="Ungated cavity volume.")
    edv_ml: float | None = None
    esv_ml: float | None = None
    ef: float | None = Field(None, description="Ejection fraction, per cent.")


class MapReport(Part):
    """One view of the heart."""

    phase: Phase
    position: Position | None
    modality: Modality | None
    tracer: str | None
    camera: str | None
    attenuation_corrected: bool | None
    form: Form = Field(description="How the map arrived.")
    layout: Layout | None = Field(description="The arrangement that was assumed of a table.")
    primary: bool = Field(description="The view that this phase's summed score comes from.")
    values: list[list[float]] = Field(description="23 rings by 20 sectors, maximum 1.")
    abnormal: Opinion
    tpd: float = Field(description="TPD-style total perfusion deficit, per cent.")
    segments: list[SegmentReport]
    segments_evidence: Evidence = Field("simulated", description="Of the segments' probabilities.")
    limits_evidence: Evidence = Field("simulated", description="Of the scores and the TPD.")
    ventricle: VentricleReport | None = None


class VesselReport(Part):
    """One coronary territory."""

    defect: Opinion
    cad: Opinion | None = None
    segments: list[int] = Field(description="The territory's segments that hold the defect.")
    extent: float = Field(description="Per cent of the territory.")
    severity: Severity
    pattern: Pattern


class Defect(Part):
    """One connected perfusion defect, which may cross territories."""

    segments: list[int]
    territories: list[Vessel] = Field(description="The main one first.")
    size: Size
    severity: Severity
    pattern: Pattern
    likely: Cause | None = Field(
        None, description="Of a fixed defect, by its thickening. Null unless the gates can tell."
    )


class CadReport(Opinion):
    """Obstructive coronary disease in the patient."""

    attention: list[list[float]] = Field(description="Grad-CAM, 23 rings by 20 sectors, 0 to 1.")
    segments: list[float] = Field(description="The CAD probability map, in AHA order.")


class Finding(Part):
    """Something about the input or the analysis that a reader should know."""

    code: FindingCode
    message: str


class SeriesChoice(Part):
    """A series or file of an export: used, or left and why."""

    name: str
    used: bool
    reason: str
    series_uid: str | None = None


class Report(Part):
    """The opinion on a perfusion study."""

    kind: Literal["perfusion"] = "perfusion"
    model: ModelInfo
    verdict: Verdict | None = Field(
        None, description="On the whole study, function included. Null if release 0.1.0 made it."
    )
    abnormal: Opinion
    defects: list[Defect] = Field([], description="Worst first.")
    maps: list[MapReport]
    vessels: dict[Vessel, VesselReport]
    sss: int | None
    srs: int | None
    sds: int | None
    ischaemic_percent: float | None
    fixed_percent: float | None = None
    tid: float | None = None
    cad: CadReport | None = None
    reversibility: list[list[float]] | None = Field(
        None, description="Rest minus stress on a common scale, 23 by 20, 0 to 1."
    )
    series: list[SeriesChoice] = []
    quality: list[Finding]
    impression: str
