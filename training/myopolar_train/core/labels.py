"""One set of labels from all of a study's readers. None is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from myopolar.cohorts.rows import MapLabels
from myopolar.cohorts.study import Read, majority
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.errors import RefusedError


@dataclass(frozen=True, slots=True)
class Labels:
    """What follows from a label is filled in: a normal study has normal maps, and so on."""

    abnormal: bool | None
    maps: tuple[MapLabels, ...]
    cad: bool | None
    cad_vessels: tuple[bool | None, ...]  # LAD, LCx, RCA
    low_likelihood: bool

    @classmethod
    def of(cls, reads: Sequence[Read], views: Sequence[Acquisition]) -> Self:
        """The majority's labels. Raises `RefusedError` if one reader contradicts themselves."""
        perfusion = [_perfusion(read, views) for read in reads]
        of_maps = zip(*(maps for _, maps in perfusion), strict=True)
        angiography = zip(*map(_angiography, reads), strict=True)
        cad, *vessels = map(majority, angiography)
        return cls(
            majority(abnormal for abnormal, _ in perfusion),
            tuple(map(_agreed_map, of_maps)),
            cad,
            tuple(vessels),
            not cad and any(read.study.low_likelihood for read in reads),
        )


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
    if abnormal is None:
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
