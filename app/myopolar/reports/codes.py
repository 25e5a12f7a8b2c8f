"""The concepts of a coded report. Standard ones come from pydicom's tables of DICOM PS3.16."""

from typing import Final

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import SEGMENT_NAMES, Vessel
from myopolar.domain.read import Call
from myopolar.domain.report import Cause, Evidence, Pattern, Severity, Size
from myopolar.domain.submission import Kind

SCHEME: Final = "99MYOPOLAR"  # for what has no standard code that we could verify
SCHEME_UID: Final = "2.25.183417530914762094436189250371846051277"


def _own(value: str, meaning: str) -> Code:
    return Code(value, SCHEME, meaning)


def _segment(name: str) -> Code:
    keyword = f"LeftVentricle{name.title().replace(' ', '')}Segment"
    code: Code = getattr(codes.cid3717, "ApexOfLeftVentricle" if name == "apex" else keyword)
    return code


PROCEDURES: Final[dict[Kind, Code]] = {
    "perfusion": codes.SCT.RadionuclideMyocardialPerfusionStudy,
    "mde": codes.SCT.CardiacMRI,
}
SERVICES: Final[dict[Kind, str]] = {"perfusion": "NMS", "mde": "NMR"}  # HL7 table 0074
REPORT: Final = codes.LN.DiagnosticImagingReport
STUDY: Final = codes.DCM.Study
ALGORITHM: Final = codes.DCM.AlgorithmName
SITE: Final = codes.SCT.FindingSite
SEGMENTS: Final = tuple(map(_segment, SEGMENT_NAMES))
ARTERIES: Final[dict[Vessel, Code]] = {
    "LAD": codes.cid3016.LeftAnteriorDescendingCoronaryArtery,
    "LCx": codes.cid3016.CircumflexCoronaryArtery,
    "RCA": codes.cid3016.RightCoronaryArtery,
}
PATIENT_STATE: Final = codes.DCM.PatientState
PHASES: Final[dict[Phase, Code]] = {
    "stress": codes.cid3101.CardiacStressState,
    "rest": codes.cid3101.RestingState,
}

PERFUSION: Final = _own("abnormal", "Abnormal myocardial perfusion")
DEFECT: Final = _own("defect", "Perfusion defect")
CAD: Final = _own("cad", "Obstructive coronary artery disease")
ENHANCEMENT: Final = _own("enhancement", "Late enhancement")
FINDING: Final = codes.DCM.Finding
VERDICTS: Final[dict[Call, Code]] = {
    "abnormal": codes.cid3120.Abnormal,
    "equivocal": codes.cid3120.Equivocal,
    "normal": codes.SCT.Normal,
    "unreadable": _own("unreadable", "The images cannot be read"),
}
CONCLUSIONS: Final[dict[Kind, dict[Call, Code]]] = {
    "perfusion": VERDICTS | {"normal": codes.cid3120.MyocardialPerfusionNormal},
    "mde": VERDICTS,
}
PRESENT: Final = {True: codes.cid240.Present, False: codes.cid240.Absent}
PROBABILITY: Final = codes.DCM.Probability
THRESHOLD: Final = _own("threshold", "Probability threshold of the call")

DESCRIPTION: Final = _own("description", "Description of a perfusion defect")
REVERSIBILITY: Final = _own("reversibility", "Reversibility")
PATTERNS: Final[dict[Pattern, Code]] = {
    "reversible": codes.cid3113.ReversibleMyocardialPerfusionDefect,
    "partly-reversible": codes.cid3113.PartiallyReversibleMyocardialPerfusionDefect,
    "fixed": codes.cid3113.FixedMyocardialPerfusionDefect,
    "undetermined": codes.cid240.Undetermined,
    "none": codes.cid3716.None_,
}
SEVERITY: Final = codes.SCT.Severity
SEVERITIES: Final[dict[Severity, Code]] = {
    "none": codes.cid3716.None_,
    "mild": codes.cid3716.Mild,
    "moderate": codes.cid3716.Moderate,
    "severe": codes.cid3716.Severe,
}
SIZE: Final = _own("size", "Size of the defect")
SIZES: Final[dict[Size, Code]] = {
    "small": codes.cid252.Small,
    "medium": codes.cid252.Medium,
    "large": codes.cid252.Large,
}
CAUSE: Final = _own("cause", "Likely cause of a fixed defect, by its thickening")
CAUSES: Final[dict[Cause, Code]] = {
    "attenuation": _own("attenuation", "Likely attenuation"),
    "scar": _own("scar", "Likely scar"),
}
ALSO_IN: Final = _own("territory", "Other territory that the defect reaches")
EXTENT: Final = _own("extent", "Extent of the defect within its territory")
SEGMENT_INVOLVED: Final = _own("segment", "Segment that holds the defect")

QUANTIFICATION: Final = _own("quantification", "Perfusion against normal limits")
SUMMED_SCORES: Final = _own("sums", "Sums of the physician's scores")
SCORE: Final = _own("score", "Segmental perfusion score")
TPD: Final = _own("tpd", "TPD-style total perfusion deficit")
SSS: Final = _own("sss", "Summed stress score")
SRS: Final = _own("srs", "Summed rest score")
SDS: Final = _own("sds", "Summed difference score")
ISCHAEMIC: Final = _own("ischaemic", "Ischaemic myocardium")
FIXED: Final = _own("fixed", "Myocardium with a fixed defect")

MEASUREMENTS: Final = _own("measurements", "Left ventricular measurements")
UPTAKE: Final = _own("uptake", "Segmental uptake relative to the maximum")
THICKENING: Final = _own("thickening", "Segmental systolic wall thickening")
MOTION: Final = _own("motion", "Segmental inward wall motion")
EF: Final = codes.SCT.CardiacEjectionFraction
EDV: Final = codes.LN.LeftVentricularEDVolume
ESV: Final = codes.LN.LeftVentricularESVolume
CAVITY: Final = _own("cavity", "Ungated left ventricular cavity volume")
# Its full name is longer than a DICOM code meaning may be.
TID: Final = codes.SCT.TransientIschemicDilatationRatioOfLeftVentricularCavity._replace(
    meaning="Transient ischemic dilatation ratio"
)

EVIDENCE: Final = _own("evidence", "What the result rests on")
EVIDENCES: Final[dict[Evidence, Code]] = {
    "simulated": _own("simulated", "Simulated: not fitted on patients"),
    "site-calibrated": _own("site-calibrated", "Calibrated on this site's patients"),
    "site-trained": _own("site-trained", "Trained on this site's patients"),
}
PROVISIONAL: Final = _own("provisional", "Provisional: fitted on few patients")
YES: Final = codes.cid230.Yes

PERCENT: Final = Code("%", "UCUM", "percent")
MILLILITRES: Final = Code("mL", "UCUM", "milliliter")
MILLIMETRES: Final = Code("mm", "UCUM", "millimeter")
NO_UNITS: Final = Code("1", "UCUM", "no units")
