"""One row of a cohort file: a map, and one reader's labels."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from myopolar.domain.acquisition import Acquisition, Layout
from myopolar.domain.anatomy import SEGMENTS, VESSELS, Vessel
from myopolar.domain.fields import OptionalText, Strict, Text, spelled
from myopolar.domain.findings import FindingCode
from myopolar.domain.names import typed_words
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.read import Workstation
from myopolar.domain.report import Finding, Report

SEGMENT_COLUMNS = tuple(f"seg{number}" for number in range(1, SEGMENTS + 1))

# These make a verdict equivocal, and cannot be found again once the images have become maps.
_OF_IMAGES = {
    *(FindingCode.SERIES_LEFT_OUT, FindingCode.VIEW_DROPPED, FindingCode.FIT_DOUBTFUL),
    *(FindingCode.ORIENTATION_DOUBTFUL, FindingCode.EXTRACARDIAC_ACTIVITY),
    *(FindingCode.FIELD_OF_VIEW, FindingCode.LOW_COUNTS),
    *(FindingCode.RAISED_TID, FindingCode.DILATED_VENTRICLE),  # if from an ungated cavity
}

_VESSELS = {vessel.lower(): vessel for vessel in VESSELS}


def _listed(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lower() == "none":
        return ()
    return [_VESSELS.get(item.lower(), item) for item in re.split(r"[\s,;]+", value) if item]


SegmentSet = Annotated[
    frozenset[Annotated[int, Field(ge=1, le=SEGMENTS)]], BeforeValidator(_listed)
]


class MapLabels(Strict):
    """What a reader said of one map. None is unknown."""

    abnormal: bool | None = None
    abnormal_segments: SegmentSet | None = None


class StudyLabels(Strict):
    """What a reader, or angiography, said of the whole study. None is unknown."""

    study_abnormal: bool | None = None
    study_equivocal: bool | None = None
    defect_territories: Annotated[frozenset[Vessel], BeforeValidator(_listed)] | None = None
    cad: bool | None = None
    cad_lad: bool | None = None
    cad_lcx: bool | None = None
    cad_rca: bool | None = None
    low_likelihood: bool | None = None


class CohortRow(Strict):
    """A row. The map is `segments`, or a `file`, or entry `index` of a .npy `file` of many."""

    study: Text
    acquisition: Acquisition
    identity: StudyIdentity = StudyIdentity()
    site: OptionalText = None
    segments: tuple[float, ...] | None = None
    file: str | None = None
    index: int | None = Field(None, ge=0)
    form: Annotated[Literal["volume", "picture"] | None, spelled()] = None  # a grid's source
    layout: Layout | None = None
    scale: OptionalText = None
    raw_uptake: bool | None = None
    image_findings: Annotated[frozenset[FindingCode], BeforeValidator(_listed)] | None = None
    reader: OptionalText = None
    map_labels: MapLabels = MapLabels()
    study_labels: StudyLabels = StudyLabels()
    workstation: Workstation = Workstation()


def _within(path: tuple[str, ...], *fields: str) -> dict[str, tuple[str, ...]]:
    return {field: (*path, field) for field in fields}


# Each column, other than the segments, and where its value lies in a row.
COLUMNS = {
    "study": ("study",),
    "phase": ("acquisition", "phase"),
    "patient": ("identity", "patient", "id"),
    **_within((), "site", "file", "index", "form", "scale", "raw_uptake", "image_findings"),
    **_within(("identity",), *(f for f in StudyIdentity.model_fields if f != "patient")),
    **_within(("identity", "patient"), *(f for f in Patient.model_fields if f != "id")),
    **_within(("acquisition",), *Acquisition.model_fields),
    **_within(("layout",), *Layout.model_fields),
    "reader": ("reader",),
    **_within(("map_labels",), *MapLabels.model_fields),
    **_within(("study_labels",), *StudyLabels.model_fields),
    **{f"workstation_{field}": ("workstation", field) for field in Workstation.model_fields},
}


def nested(cells: Mapping[str, object]) -> dict[str, Any]:
    """Values by column, in the shape of a `CohortRow`."""
    fields: dict[str, Any] = {"acquisition": {}}
    for column, value in cells.items():
        *parents, leaf = COLUMNS[column]
        part = fields
        for parent in parents:
            part = part.setdefault(parent, {})
        part[leaf] = value
    return fields


def image_findings(report: Report) -> tuple[Finding, ...]:
    """What a study must keep beside its maps, if they are to give the verdict that it had."""
    return tuple(finding for finding in report.quality if finding.code in _OF_IMAGES)


@lru_cache(256)
def reader_key(name: str | None) -> str | None:
    """`Ann`, `ANN` and `ann.` are one reader."""
    return name and (" ".join(typed_words(name)) or name)
