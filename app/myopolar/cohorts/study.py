"""One study of a cohort: its rows, its labels by reader, and the way to its maps."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import BaseModel

from myopolar.cohorts.rows import CohortRow, MapLabels, StudyLabels, reader_key
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.errors import RefusedError
from myopolar.domain.patient import Origin, StudyIdentity
from myopolar.domain.read import Workstation
from myopolar.domain.report import Finding
from myopolar.domain.study import Floats, PolarMap, Study
from myopolar.domain.submission import Kind
from myopolar.intake import perfusion
from myopolar.intake.errors import refusing
from myopolar.intake.identity import check_one_patient, combine
from myopolar.intake.maps import as_numbers, check_views, polar_map, segment_map
from myopolar.intake.paths import read_paths
from myopolar.intake.request import Statement

Model = TypeVar("Model", bound=BaseModel)


@dataclass(slots=True)
class Folder:
    """Where a cohort's files lie. A stack of maps is opened once."""

    path: Path
    _stacks: dict[str, Floats] = field(default_factory=dict)

    def locate(self, file: str) -> Path:
        return self.path / file.replace("\\", "/")

    def stacked(self, file: str, index: int) -> Floats:
        with refusing(f"{file} has no map {index}. Give a .npy stack, and count `index` from 0."):
            if file not in self._stacks:
                self._stacks[file] = np.asarray(np.load(self.locate(file), mmap_mode="r"))
            return np.array(as_numbers(self._stacks[file][index], file))


@dataclass(frozen=True, slots=True)
class Read:
    """One reader's labels for a study."""

    reader: str | None
    study: StudyLabels
    maps: tuple[tuple[Acquisition, MapLabels], ...]
    workstation: Workstation = field(default_factory=Workstation)

    def of(self, view: Acquisition) -> MapLabels:
        """The labels of a loaded map, whose file may have said more of it than its row did."""
        matching = [(row, labels) for row, labels in self.maps if _describes(row, view)]
        return min(
            matching, key=lambda pair: pair[0].view.count(None), default=(view, MapLabels())
        )[1]


def majority(votes: Iterable[bool | None]) -> bool | None:
    """A tie goes to the first reader: leaving disputed studies out would flatter any model."""
    counted = Counter(vote for vote in votes if vote is not None)
    return counted.most_common(1)[0][0] if counted else None


def patients_by_label(labelled: Iterable[tuple[Hashable, bool | None]]) -> tuple[int, int]:
    """Positive and negative patients. One who has studies of both counts as positive."""
    positive: dict[Hashable, bool] = {}
    for patient, label in labelled:
        if label is not None:
            positive[patient] = label or positive.get(patient, False)
    counts = Counter(positive.values())
    return counts[True], counts[False]


@dataclass(frozen=True, slots=True, eq=False)
class CohortStudy:
    """The rows that share a `study`. With a `refusal` it has no reads, and cannot be loaded."""

    name: str
    identity: StudyIdentity
    site: str | None
    rows: tuple[CohortRow, ...]
    reads: tuple[Read, ...]
    folder: Folder
    refusal: str | None = None
    kind: ClassVar[Kind] = "perfusion"

    @classmethod
    def of(cls, name: str, rows: list[CohortRow], folder: Folder, refusal: str | None) -> Self:
        """Gather rows, which must agree on the patient and, for each reader, on the labels."""
        site = next((row.site for row in rows if row.site), None)
        if refusal is None:
            try:
                identity = _agreed([row.identity for row in rows], name)
                return cls(name, identity, site, tuple(rows), _reads(rows, name), folder)
            except RefusedError as error:
                refusal = str(error)
        identity = rows[0].identity if rows else StudyIdentity()
        return cls(name, identity, site, tuple(rows), (), folder, refusal)

    @property
    def patient(self) -> tuple[str, str]:
        """What no split may part: (issuer, id), or the study itself when no patient is named."""
        patient = self.identity.patient
        return (patient.issuer or "", patient.id) if patient.id else ("study", self.name)

    @property
    def origin(self) -> Origin:
        return self.identity.origin

    def load(self) -> Study:
        """The validated study. Raises `RefusedError` or `TooLargeError`."""
        if self.refusal:
            raise RefusedError(self.refusal)
        # Each reader's row repeats the map.
        rows = {(r.acquisition.view, r.segments, r.file, r.index): r for r in self.rows}.values()
        maps = [self._numbers(row) for row in rows if row.file is None or row.index is not None]
        files = [(r.file, self._file(r, r.file)) for r in rows if r.file and r.index is None]
        check_one_patient([(file, part.identity) for file, part in files])
        parts = [part for _, part in files]
        findings = [finding for part in parts for finding in part.findings]
        codes = sorted({code for row in self.rows for code in row.image_findings or ()})
        findings += [Finding(code=c, message=f"Its images had the finding {c}.") for c in codes]
        study = Study(
            combine(self.identity, *(part.identity for part in parts)) if parts else self.identity,
            maps=(*maps, *(image for part in parts for image in part.maps)),
            volumes=tuple(volume for part in parts for volume in part.volumes),
            series=tuple(dict.fromkeys(choice for part in parts for choice in part.series)),
            findings=tuple(dict.fromkeys(findings)),
        )
        check_views([*(m.acquisition for m in study.maps), *(v.acquisition for v in study.volumes)])
        return study

    def _numbers(self, row: CohortRow) -> PolarMap:
        name = f"Study {self.name} ({row.acquisition.phase})"
        if row.file is None or row.index is None:
            return segment_map(np.array(row.segments), row.acquisition, name)
        numbers = self.folder.stacked(row.file, row.index)
        polar = polar_map(numbers, row.acquisition, row.layout, name)
        return replace(polar, form=row.form) if row.form and polar.form == "grid" else polar

    def _file(self, row: CohortRow, file: str) -> Study:
        """The row's own view out of a file, which may be a whole export."""
        stated = Statement(
            **row.acquisition.model_dump(),
            layout=row.layout,
            scale=row.scale,
            raw_uptake=row.raw_uptake,
        )
        request = stated.model_dump_json(exclude_none=True).encode()
        whole = perfusion.read(read_paths([self.folder.locate(file)], request=request))
        maps = tuple(m for m in whole.maps if _describes(row.acquisition, m.acquisition))
        volumes = tuple(v for v in whole.volumes if _describes(row.acquisition, v.acquisition))
        if not maps and not volumes:
            raise RefusedError(
                f"{file} has no {row.acquisition.phase} image in the position and with the "
                "correction that its row states. Correct the row."
            )
        return Study(whole.identity, maps, volumes, whole.series, whole.findings)


def _describes(row: Acquisition, image: Acquisition) -> bool:
    return all(said in (None, known) for said, known in zip(row.view, image.view, strict=True))


def _reads(rows: list[CohortRow], name: str) -> tuple[Read, ...]:
    reads = []
    by_reader = defaultdict(list)
    for row in rows:
        by_reader[reader_key(row.reader)].append(row)
    for own in by_reader.values():
        views = {row.acquisition.view: row.acquisition for row in own}
        maps = tuple(
            (view, _agreed([row.map_labels for row in own if row.acquisition.view == key], name))
            for key, view in views.items()
        )
        said = _agreed([row.study_labels for row in own], name)
        figures = _agreed([row.workstation for row in own], name)
        reads.append(Read(own[0].reader, said, maps, figures))
    return tuple(reads)


def _agreed(parts: list[Model], name: str) -> Model:
    """One value from several rows, where a blank agrees with anything."""
    first = parts[0]
    if all(part is first or part.__dict__ == first.__dict__ for part in parts):
        return first
    merged: dict[str, Any] = {}
    for column in type(first).model_fields:
        given = _distinct(
            getattr(part, column) for part in parts if column in part.model_fields_set
        )
        if given and isinstance(given[0], BaseModel):
            given = [_agreed(given, name)]
        if len(given) > 1:
            label = "patient" if column == "id" else column
            raise RefusedError(f"The rows of study {name} disagree on `{label}`. Make them agree.")
        if given:
            merged[column] = given[0]
    return first.model_copy(update=merged)


def _distinct(values: Iterable[Any]) -> list[Any]:
    return [value for value in dict.fromkeys(values) if value is not None]
