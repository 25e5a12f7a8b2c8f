"""Paired rest and stress studies, in the forms in which hospitals send them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np
from numpy.random import Generator

from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.anatomy import NODES
from myopolar.domain.patient import Patient, Sex, StudyIdentity
from myopolar.domain.study import Floats, PolarMap, Study
from myopolar.imaging.normal_limits import scale_to
from myopolar.imaging.segments import IN_TERRITORY, Flags, segment_means, segments_to_grid
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar_train.simulation.maps.fields import Draw, soften
from myopolar_train.simulation.maps.lesions import Lesion, lesions
from myopolar_train.simulation.maps.normal import acquired, normal_hearts

PHASES: tuple[Phase, ...] = get_args(Phase)

_DISEASED = 0.5  # leaves about 47% of stress maps abnormal, as in Spier et al., 2019
_SEGMENTAL = 0.4
_SCALED_BY_SLICE = 0.35  # of those
_FROM_VOLUMES = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class LabelledMaps:
    """One phase of n studies."""

    values: Floats  # (n, 23, 20)
    segments: Flags  # (n, 17), which are abnormal

    @property
    def vessels(self) -> Flags:
        affected: Flags = self.segments @ IN_TERRITORY.T
        return affected

    @property
    def abnormal(self) -> Flags:
        return np.asarray(self.segments.any(axis=1))


@dataclass(frozen=True, slots=True, eq=False)
class SimulatedStudies:
    """n studies and their truth."""

    maps: dict[Phase, LabelledMaps]
    sexes: list[Sex | None]  # as stated in the request
    segmental: Flags  # (n,), sent as 17 segments

    @property
    def abnormal(self) -> Flags:
        return self.maps["stress"].abnormal | self.maps["rest"].abnormal

    def scaled(self, phase: Phase, normals: NormalDatabase) -> tuple[Floats, Floats]:
        """One phase's (n, 460) maps scaled to their normal means, and those means."""
        groups = zip(self.sexes, self.segmental.tolist(), strict=True)
        normal = np.array([normals.limits_for(phase, *group).mean for group in groups])
        return scale_to(normal, self.maps[phase].values.reshape(-1, NODES)), normal

    def studies(self) -> Iterator[Study]:
        for row, sex in enumerate(self.sexes):
            values = {phase: maps.values[row] for phase, maps in self.maps.items()}
            yield study_of(values, sex, bool(self.segmental[row]))


class Forms(NamedTuple):
    """How each of n hearts is sent. Each field is (n, 1, 1)."""

    by_slice: Flags
    segmental: Flags
    coarse: Flags

    @classmethod
    def of(cls, draw: Draw, segmental: float = _SEGMENTAL) -> Self:
        return cls(draw.chance(_SCALED_BY_SLICE), draw.chance(segmental), draw.chance(0.15))

    def sent(self, draw: Draw, uptake: Floats) -> Floats:
        """The maps with count noise, in their forms, with a maximum of 1."""
        values = np.abs(uptake + draw.skewed(0.05) * draw.white() * np.sqrt(uptake))
        segments = segment_means(values)
        segments = np.where(self.by_slice[:, 0], _read_from_slices(draw, segments), segments)
        values = np.where(self.coarse, soften(values), values)
        sent: Floats = np.where(self.segmental, segments_to_grid(segments), values)
        relative: Floats = sent / np.max(sent, axis=(1, 2), keepdims=True)
        return relative


def study_of(maps: dict[Phase, Floats], sex: Sex | None = None, segmental: bool = False) -> Study:
    """A simulated study of maps that are on the working grid."""
    return Study(
        StudyIdentity(patient=Patient(sex=sex), origin="simulated"),
        tuple(
            PolarMap(Acquisition(phase=phase), values, "segments" if segmental else "grid")
            for phase, values in maps.items()
        ),
    )


def simulate(rng: Generator, n: int, backgrounds: Floats | None = None) -> SimulatedStudies:
    """`backgrounds` are normal maps from elsewhere, (m, 23, 20), on which some hearts are built."""
    draw = Draw(rng, n)
    female, stated = draw.chance(0.45), draw.chance(0.6)
    hearts = normal_hearts(draw, female)
    if backgrounds is not None:
        borrowed = draw.chance(_FROM_VOLUMES)
        hearts = np.where(borrowed, rng.choice(backgrounds, n), hearts)
    first = draw.chance(_DISEASED)
    second = first & draw.chance(0.3)
    defects = [lesions(draw, present) for present in (first, second, second & draw.chance(0.2))]
    forms = Forms.of(draw)

    def phase_maps(of_phase: tuple[Lesion, ...]) -> LabelledMaps:
        loss = np.max([lesion.shape * lesion.depth for lesion in of_phase], axis=0)
        values = forms.sent(draw, acquired(draw, hearts) * (1 - loss))
        abnormal = np.any([lesion.abnormal_segments() for lesion in of_phase], axis=0)
        return LabelledMaps(values, np.asarray(abnormal))

    maps = dict(zip(PHASES, map(phase_maps, zip(*defects, strict=True)), strict=True))
    sexes: list[Sex | None] = [
        ("F" if woman else "M") if known else None
        for woman, known in zip(female.flat, stated.flat, strict=True)
    ]
    return SimulatedStudies(maps, sexes, forms.segmental.ravel())


def _read_from_slices(draw: Draw, means: Floats) -> Floats:
    """17 values from regions on a few slices, each slice scaled to its own maximum.

    Such maps have no basal fall-off, and are noisier than means over whole segments.
    """
    noise = draw.uniform(0.02, 0.055)[:, 0] * draw.rng.standard_t(5, means.shape).clip(-4, 4)
    noise[:, -1] /= 2  # the apex shows in both long-axis slices
    segments: Floats = means * np.exp(noise)
    least = 0.6 * segments.max(axis=1, keepdims=True)
    for in_slice in np.split(segments[:, :-1], (6, 12), axis=1):
        in_slice /= np.maximum(in_slice.max(axis=1, keepdims=True), least)
    segments[:, -1] /= np.sort(means)[:, -3]
    return segments
