"""What a report can tell a reader beside its calls, and what each finding means for policy."""

from enum import StrEnum
from typing import Self


class Topic(StrEnum):
    """A part of a report that rests on one kind of evidence, and so is released or kept whole."""

    MEASUREMENTS = "measurements"  # and the input: no fitted probability or limit has a part
    PERFUSION = "the call on perfusion"
    MAPS = "calls on single maps"
    TERRITORIES = "calls on territories"
    SCORES = "segments, scores and TPD"
    CAUSES = "what thickening says of a fixed defect"
    CAD = "obstructive CAD"
    CAD_BY_VESSEL = "obstructive CAD by vessel"
    ENHANCEMENT = "delayed enhancement"
    PATTERNS = "patterns of enhancement"
    WHOLE_REPORT = "the whole report"


_DOUBTS_NORMAL = True


class FindingCode(StrEnum):
    """The kind of a finding. Stored reports hold these, so none is ever removed or respelt."""

    topic: Topic  # a clinical destination gets the finding if it gets this
    doubts_normal: bool  # beside it, "normal" would reassure falsely

    def __new__(cls, code: str, topic: Topic = Topic.WHOLE_REPORT, doubts: bool = False) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.topic, member.doubts_normal = code, topic, doubts
        return member

    # What was sent
    PATIENT_OVERRIDDEN = "patient-overridden", Topic.MEASUREMENTS
    PHASE_OVERRIDDEN = "phase-overridden", Topic.MEASUREMENTS
    PHASES_FAR_APART = "phases-far-apart", Topic.MEASUREMENTS
    SERIES_CHOSEN = "series-chosen", Topic.MEASUREMENTS
    SERIES_LEFT_OUT = "series-left-out", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    VIEW_DROPPED = "view-dropped", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    REST_ONLY = "rest-only", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    UNEVEN_SEGMENTS = "uneven-segments", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    OUTSIDE_SCOPE = "outside-scope", Topic.MEASUREMENTS
    CAMERA_UNCHECKED = "camera-unchecked", Topic.MEASUREMENTS

    # Volumes
    FIT_DOUBTFUL = "fit-doubtful", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    ORIENTATION_DOUBTFUL = "orientation-doubtful", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    EXTRACARDIAC_ACTIVITY = "extracardiac-activity", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    FIELD_OF_VIEW = "field-of-view", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    LOW_COUNTS = "low-counts", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    GATING = "gating", Topic.MEASUREMENTS

    # Function
    LOW_EF = "low-ef", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    EF_FALL = "ef-fall", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    DILATED_VENTRICLE = "dilated-ventricle", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    RAISED_TID = "raised-tid", Topic.MEASUREMENTS, _DOUBTS_NORMAL

    # Perfusion
    STRESS_ONLY = "stress-only", Topic.PERFUSION
    POSSIBLE_ATTENUATION = "possible-attenuation", Topic.SCORES, _DOUBTS_NORMAL
    DISAGREEMENT = "disagreement", Topic.SCORES, _DOUBTS_NORMAL
    POSSIBLY_MIRRORED = "possibly-mirrored", Topic.SCORES, _DOUBTS_NORMAL
    UNLIKE_VIEWS = "unlike-views", Topic.SCORES
    WORSE_AT_REST = "worse-at-rest", Topic.SCORES, _DOUBTS_NORMAL
    CAD_DISAGREEMENT = "cad-disagreement", Topic.WHOLE_REPORT, _DOUBTS_NORMAL

    # Delayed enhancement
    MISSING_SLICES = "missing-slices", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    REPEATED_SLICES = "repeated-slices", Topic.MEASUREMENTS
    PARTIAL_COVERAGE = "partial-coverage", Topic.MEASUREMENTS, _DOUBTS_NORMAL
    SEQUENCE_ASSUMED = "sequence-assumed", Topic.MEASUREMENTS
    SPACING_ASSUMED = "spacing-assumed", Topic.MEASUREMENTS
    NONDIAGNOSTIC_SLICES = "nondiagnostic-slices", Topic.PATTERNS, _DOUBTS_NORMAL
    UNTRAINED_PATTERNS = "untrained-patterns", Topic.PATTERNS, _DOUBTS_NORMAL
