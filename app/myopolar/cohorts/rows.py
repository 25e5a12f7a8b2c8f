"""One row of a cohort file: a map, and one reader's labels."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from myopolar.domain.acquisition import Acquisition, Layout
from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.fields import OptionalText, Strict, Text, spelled
from myopolar.domain.patient import Patient, StudyIdentity

SEGMENT_COLUMNS = tuple(f"seg{number}" for number in range(1, SEGMENTS + 1))


def _segment_list(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lower() == "none":
        return ()
    return [number for number in re.split(r"[\s,;]+", value) if number]


SegmentSet = Annotated[
    frozenset[Annotated[int, Field(ge=1, le=SEGMENTS)]], BeforeValidator(_segment_list)
]


class MapLabels(Strict):
    """What a reader said of one map. None is unknown."""

    abnormal: bool | None = None
    abnormal_segments: SegmentSet | None = None


class StudyLabels(Strict):
    """What a reader, or angiography, said of the whole study. None is unknown."""

    study_abnormal: bool | None = None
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
    reader: OptionalText = None
    map_labels: MapLabels = MapLabels()
    study_labels: StudyLabels = StudyLabels()


def _within(path: tuple[str, ...], *fields: str) -> dict[str, tuple[str, ...]]:
    return {field: (*path, field) for field in fields}


# Each column, other than the segments, and where its value lies in a row.
COLUMNS = {
    "study": ("study",),
    "phase": ("acquisition", "phase"),
    "patient": ("identity", "patient", "id"),
    **_within((), "site", "file", "index", "form", "scale", "raw_uptake"),
    **_within(("identity",), *(f for f in StudyIdentity.model_fields if f != "patient")),
    **_within(("identity", "patient"), *(f for f in Patient.model_fields if f != "id")),
    **_within(("acquisition",), *Acquisition.model_fields),
    **_within(("layout",), *Layout.model_fields),
    "reader": ("reader",),
    **_within(("map_labels",), *MapLabels.model_fields),
    **_within(("study_labels",), *StudyLabels.model_fields),
}
