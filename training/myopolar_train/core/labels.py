"""One set of labels from all of a study's readers. None is unknown."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from myopolar.cohorts.rows import MapLabels
from myopolar.cohorts.study import Read, majority
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.anatomy import SEGMENTS, TERRITORIES, VESSELS, Vessel
from myopolar.domain.errors import RefusedError
from myopolar.domain.read import Workstation
from myopolar.domain.report import Verdict


@dataclass(frozen=True, slots=True)
class Labels:
    """What follows from a label is filled in: a normal study has normal maps, and so on."""

    abnormal: bool | None
    maps: tuple[MapLabels, ...]
    cad: bool | None
    cad_vessels: tuple[bool | None, ...]  # LAD, LCx, RCA
    low_likelihood: bool
    equivocal: bool = False  # some reader found it so
    territories: frozenset[Vessel] | None = None  # with a defect, as stated of the whole study
    workstation: Workstation = field(default_factory=Workstation)

    @classmethod
    def of(cls, reads: Sequence[Read], views: Sequence[Acquisition]) -> Self:
        """The majority's labels. Raises `RefusedError` if one reader contradicts themselves."""
        perfusion = [_perfusion(read, views) for read in reads]
        of_maps = zip(*(maps for _, maps in perfusion), strict=True)
        angiography = zip(*map(_angiography, reads), strict=True)
        cad, *vessels = map(majority, angiography)
        abnormal = majority(abnormal for abnormal, _ in perfusion)
        figures = [read.workstation.model_dump(exclude_none=True) for read in reads]
        return cls(
            abnormal,
            tuple(map(_agreed_map, of_maps)),
            cad,
            tuple(vessels),
            not cad and any(read.study.low_likelihood for read in reads),
            any(read.study.study_equivocal for read in reads),
            _agreed_territories(reads) if abnormal else None,
            Workstation(**ChainMap(*figures)),
        )

    def map_territories(self, views: Sequence[Acquisition]) -> list[frozenset[Vessel] | None]:
        """Each map's, from its segments or else from the study's."""
        return [
            _map_territories(said, self.territories if _leads(view, views) else None)
            for said, view in zip(self.maps, views, strict=True)
        ]

    @property
    def read(self) -> Verdict | None:
        """An equivocal read has no vote, and stands only if no reader decided."""
        if self.abnormal is None:
            return "equivocal" if self.equivocal else None
        return "abnormal" if self.abnormal else "normal"

    @property
    def can_be_fitted(self) -> bool:
        return {self.abnormal, self.cad, *(said.abnormal for said in self.maps)} != {None}


def _leads(view: Acquisition, views: Sequence[Acquisition]) -> bool:
    """A study's defects all show at stress, scar included."""
    return view.phase == "stress" or all(other.phase == "rest" for other in views)


def _agreed_territories(reads: Sequence[Read]) -> frozenset[Vessel] | None:
    stated = [r.study.defect_territories for r in reads if r.study.study_abnormal is not False]
    if not (sets := [each for each in stated if each is not None]):
        return None
    return frozenset(v for v in VESSELS if majority(v in each for each in sets)) or sets[0]


def _map_territories(
    said: MapLabels, of_study: frozenset[Vessel] | None
) -> frozenset[Vessel] | None:
    if (marked := said.abnormal_segments) is None:
        return (said.abnormal and of_study) or None
    return frozenset(v for v, numbers in TERRITORIES.items() if marked.intersection(numbers))


def _agreed_map(reads: Sequence[MapLabels]) -> MapLabels:
    if len(reads) == 1:
        return reads[0]
    abnormal = majority(read.abnormal for read in reads)
    marked = [r.abnormal_segments for r in reads if r.abnormal == abnormal]
    if not (sets := [segments for segments in marked if segments is not None]):
        return MapLabels(abnormal=abnormal)
    agreed = frozenset(n for n in range(1, SEGMENTS + 1) if majority(n in s for s in sets))
    return MapLabels(abnormal=abnormal, abnormal_segments=agreed or sets[0])


def _whole(whole: bool | None, parts: Sequence[bool | None], fault: str) -> bool | None:
    if whole is False and any(parts):
        raise RefusedError(f"Its labels disagree: {fault}. Correct one.")
    return any(parts) if whole is None and (any(parts) or None not in parts) else whole


def _map_abnormal(said: MapLabels) -> bool | None:
    marked = None if said.abnormal_segments is None else bool(said.abnormal_segments)
    return _whole(said.abnormal, [marked], "a map is normal but has `abnormal_segments`")


def _perfusion(read: Read, views: Sequence[Acquisition]) -> tuple[bool | None, list[MapLabels]]:
    stated = [read.of(view) for view in views]
    of_maps = [_map_abnormal(said) for said in stated]
    # A reader may put a defect in one view down to attenuation, and call the study normal.
    abnormal = read.study.study_abnormal
    if (territories := read.study.defect_territories) is not None:
        fault = "the study is normal but has `defect_territories`"
        abnormal = _whole(abnormal, [bool(territories)], fault)
        of_maps = [
            True if said is None and territories and _leads(view, views) else said
            for view, said in zip(views, of_maps, strict=True)
        ]
    if read.study.study_equivocal:
        if read.study.study_abnormal is not None:
            raise RefusedError("It has both `study_abnormal` and `study_equivocal`. Keep one.")
        abnormal = None
    elif abnormal is None:
        # If only abnormal reads gave a label, the cohort's prevalence would be wrong.
        phases = {view.phase for view, said in zip(views, of_maps, strict=True) if said is not None}
        abnormal = any(of_maps) if phases == {view.phase for view in views} else None
    elif not abnormal or len(views) == 1:
        of_maps = [abnormal if said is None else said for said in of_maps]
    return abnormal, [
        MapLabels(abnormal=said, abnormal_segments=_segments(said, labels))
        for said, labels in zip(of_maps, stated, strict=True)
    ]


def _segments(abnormal: bool | None, stated: MapLabels) -> frozenset[int] | None:
    return frozenset() if abnormal is False else stated.abnormal_segments or None


def _angiography(read: Read) -> list[bool | None]:
    said = read.study
    vessels = [said.cad_lad, said.cad_lcx, said.cad_rca]
    cad = _whole(said.cad, vessels, "`cad` is 0 but a vessel is obstructed")
    if said.low_likelihood:
        cad = _whole(False, [cad], "`low_likelihood` counts as no CAD, but there is CAD")
    return [False] * 4 if cad is False else [cad, *vessels]
