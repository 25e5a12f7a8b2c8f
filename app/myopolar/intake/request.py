"""The JSON body of a request, which is also the `metadata` part of an upload."""

import codecs
import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, SkipValidation, ValidationError, model_validator
from pydantic_core import from_json

from myopolar.domain.acquisition import Acquisition, Conditions, Layout, Phase, Pose, Position
from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import OptionalText, Strict, Text, explain, spelled
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.submission import Submission
from myopolar.intake import limits

_SMALL_BYTES = limits.JSON_PARTS.most  # too few to pass any limit
_Request = TypeVar("_Request", bound=StudyIdentity)
_Level = Annotated[int, Field(ge=0, le=255)]
_Colours = Annotated[list[tuple[_Level, _Level, _Level]], Field(min_length=2, max_length=1024)]


class Statement(Conditions):
    """What a caller says about an image. It supplies or overrides what the file says."""

    phase: Annotated[Phase | None, spelled()] = None
    layout: Layout | None = Field(None, description="For a table that is not in standard order.")
    scale: Text | _Colours | None = Field(
        None,
        description="A picture's colour scale: its name, or its RGB colours from no uptake to "
        "the maximum, evenly spaced. Grey by default.",
    )
    raw_uptake: bool | None = Field(
        None, description="States that a picture is one cropped bull's-eye of raw uptake."
    )
    pose: Pose | None = Field(None, description="Replaces the automatic fit of a volume.")

    def stated(self) -> dict[str, Any]:
        """The fields of a statement that have a value."""
        given = self.model_fields_set & _STATEMENT_FIELDS
        return {name: value for name in given if (value := getattr(self, name)) is not None}


_STATEMENT_FIELDS = frozenset(Statement.model_fields)
_IDENTITY_FIELDS = tuple(StudyIdentity.model_fields)
_ACQUISITION_FIELDS = frozenset(Acquisition.model_fields)


class MapEntry(Statement):
    """A polar map; or, with no data, a statement about one file or about every file of a phase."""

    # The numbers are checked as arrays, which is faster and can name the ring and sector.
    values: SkipValidation[list[list[float]] | list[float] | None] = Field(
        None, description="Raw uptake: rings by sectors of any size, or 460 values ring by ring."
    )
    segments: SkipValidation[list[float] | None] = Field(
        None, description="Raw uptake of the 17 segments in AHA order, not scores."
    )
    file: str | None = Field(
        None,
        max_length=1000,
        description="The uploaded file, zip, folder or Series Instance UID that is meant.",
    )

    @property
    def has_data(self) -> bool:
        return self.values is not None or self.segments is not None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.values, self.segments, self.file)) > 1:
            raise ValueError("give only one of values, segments and file")
        return self


class ViewPose(Strict):
    """A corrected fit for the one volume that has this phase, position and correction."""

    phase: Annotated[Phase, spelled()]
    position: Annotated[Position | None, spelled()] = None
    attenuation_corrected: bool | None = None
    pose: Pose | None = Field(description="Null returns to the automatic fit.")

    def among(self, views: Sequence[tuple[Phase, Position | None, bool | None]]) -> list[int]:
        """The places of the views that it may mean."""
        wanted = self.phase, self.position, self.attenuation_corrected
        return [n for n, view in enumerate(views) if view == wanted] or [
            n
            for n, view in enumerate(views)
            if all(said in (None, own) for said, own in zip(wanted, view, strict=True))
        ]


class Correction(Strict):
    """What an administrator has corrected in the reading room. Only the fields given count."""

    patient: Patient = Patient()
    accession: OptionalText = None
    phases_exchanged: bool = False

    @property
    def of_patient(self) -> dict[str, Any]:
        return self.patient.model_dump(exclude_unset=True)


class StudyRequest(Statement, StudyIdentity):
    """One patient's study. What is stated at the top level holds for every map and file."""

    maps: list[MapEntry] = Field([], max_length=limits.ENTRIES.most)
    poses: list[ViewPose] = Field(
        [], max_length=limits.ENTRIES.most, description="Corrected fits, one for each view."
    )
    correction: Correction | None = None

    @property
    def identity(self) -> StudyIdentity:
        return StudyIdentity.model_validate({f: getattr(self, f) for f in _IDENTITY_FIELDS})


def parse_request(body: bytes, subject: str = "The request") -> StudyRequest:
    """Validate JSON as a perfusion request."""
    return parse_as(StudyRequest, body, subject)


def parse_as(model: type[_Request], body: bytes, subject: str = "The request") -> _Request:
    """Validate JSON as a request of either kind."""
    check_json_size(body, subject)
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        if len(body) <= _SMALL_BYTES:
            return model.model_validate_json(body)
        # A little slower, but errors then share the values at fault rather than each copy them.
        return model.model_validate(from_json(body))
    except ValueError as error:
        cause = explain(error) if isinstance(error, ValidationError) else f"Invalid JSON: {error}"
        raise RefusedError(f"{subject} needs correcting. {cause}.") from None


def check_json_size(data: bytes, subject: str) -> None:
    """Refuse JSON by its punctuation. Parsed, two bytes of it can take two hundred."""
    if len(data) > _SMALL_BYTES:
        limits.MAP_BYTES.check(len(data), subject)
        limits.JSON_PARTS.check(sum(map(data.count, b"[{:")), subject)
        limits.JSON_VALUES.check(data.count(b","), subject)


def acquisition_of(stated: dict[str, Any], subject: str) -> Acquisition:
    """The view that merged statements describe."""
    try:
        return Acquisition.model_validate(
            {name: stated[name] for name in stated.keys() & _ACQUISITION_FIELDS}
        )
    except ValidationError as error:
        raise RefusedError(f"{subject}: {explain(error)}.") from None


class MdeRequest(StudyIdentity):
    """Whose study it is, and what its files leave unsaid."""

    series: str | None = Field(
        None, max_length=1000, description="The Series Instance UID or the file to read."
    )
    late_enhancement: bool = Field(
        False, description="States the sequence of a series whose header names none."
    )
    spacing_mm: float | None = Field(None, gt=0, description="Replaces the files' pixel size.")
    correction: Correction | None = None

    def spacing_or(self, found_mm: tuple[float, float]) -> tuple[float, float]:
        return (self.spacing_mm, self.spacing_mm) if self.spacing_mm else found_mm


def with_poses(submission: Submission, poses: Sequence[ViewPose]) -> Submission:
    """The same study with these views' fits replaced. `inspect` checks that the views exist."""
    request = parse_request(submission.request)
    # A later pose wins, so a repeated view moves to the end.
    latest: dict[object, ViewPose] = {}
    for given in (*request.poses, *poses):
        view = (given.phase, given.position, given.attenuation_corrected)
        latest.pop(view, None)
        latest[view] = given
    corrected = request.model_copy(update={"poses": list(latest.values())})
    body = corrected.model_dump_json(exclude_unset=True, warnings=False)
    return dataclasses.replace(submission, request=body.encode())
