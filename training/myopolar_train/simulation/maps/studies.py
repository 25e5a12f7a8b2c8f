"""Studies of rest, stress and further views, in the forms in which hospitals send them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np
from numpy.random import Generator

from myopolar.domain.acquisition import Acquisition, Form, Phase
from myopolar.domain.anatomy import NODES, SEGMENTS
from myopolar.domain.patient import Patient, Sex, StudyIdentity
from myopolar.domain.study import Floats, PolarMap, Study
from myopolar.imaging.normal_limits import scale_to
from myopolar.imaging.segments import IN_TERRITORY, Flags, segment_means, segments_to_grid
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar_train.simulation.maps.fields import Draw, misregistered, soften
from myopolar_train.simulation.maps.lesions import lesions, widespread_ischaemia
from myopolar_train.simulation.maps.normal import (
    acquisition,
    hearts_and_shadows,
    heavy_shadows,
    shadows_when_corrected,
    shadows_when_prone,
)

PHASES: tuple[Phase, ...] = get_args(Phase)

_STRESS, _REST = PAIR = tuple(Acquisition(phase=phase) for phase in PHASES)
_PRONE = Acquisition(phase="stress", position="prone")
_CORRECTED = tuple(Acquisition(phase=phase, attenuation_corrected=True) for phase in PHASES)
COMBINATIONS: dict[str, tuple[Acquisition, ...]] = {
    "stress and rest": PAIR,
    "stress": (_STRESS,),
    "rest": (_REST,),
    "stress, also prone": (_STRESS, _PRONE),
    "stress, also corrected": (_STRESS, _CORRECTED[0]),
    "stress and rest, and prone stress": (*PAIR, _PRONE),
    "stress and rest, both also corrected": (*PAIR, *_CORRECTED),
    "prone stress and supine rest": (_PRONE, _REST),
}

_DISEASED = 0.5  # leaves about 47% of stress maps abnormal, as in Spier et al., 2019
_SEGMENTAL = 0.4
_SCALED_BY_SLICE = 0.35  # of those
_COARSE, _COUNT_NOISE = 0.15, 0.05
_FROM_VOLUMES = 0.1
_SWAPPED = 0.01  # the phases are labelled the wrong way round


@dataclass(frozen=True, slots=True, eq=False)
class LabelledMaps:
    """One view of n studies."""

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

    views: dict[Acquisition, LabelledMaps]
    sexes: list[Sex | None]  # as stated in the request
    segmental: Flags  # (n,), sent as 17 segments

    @property
    def maps(self) -> dict[Phase, LabelledMaps]:
        """The first view of each phase."""
        first: dict[Phase, LabelledMaps] = {}
        for view, maps in self.views.items():
            first.setdefault(view.phase, maps)
        return first

    @property
    def abnormal(self) -> Flags:
        return np.asarray(np.any([maps.abnormal for maps in self.views.values()], axis=0))

    def scaled(self, phase: Phase, normals: NormalDatabase) -> tuple[Floats, Floats]:
        """One phase's (n, 460) maps scaled to their normal means, and those means."""
        groups = zip(self.sexes, self.segmental.tolist(), strict=True)
        normal = np.array([normals.limits_for(phase, *group).mean for group in groups])
        return scale_to(normal, self.maps[phase].values.reshape(-1, NODES)), normal

    def studies(self) -> Iterator[Study]:
        for row, sex in enumerate(self.sexes):
            form: Form = "segments" if self.segmental[row] else "grid"
            maps = (PolarMap(view, of.values[row], form) for view, of in self.views.items())
            yield Study(StudyIdentity(patient=Patient(sex=sex), origin="simulated"), tuple(maps))


class Forms(NamedTuple):
    """How each of n hearts is sent. Each field is (n, 1, 1)."""

    by_slice: Flags
    segmental: Flags
    coarse: Flags
    count_noise: Floats | None = None  # by default, each acquisition draws its own

    @classmethod
    def of(cls, draw: Draw, segmental: float = _SEGMENTAL) -> Self:
        return cls(draw.chance(_SCALED_BY_SLICE), draw.chance(segmental), draw.chance(_COARSE))

    @classmethod
    def of_one_camera(cls, draw: Draw, camera: Draw) -> Self:
        """Grids, all with one filter and one level of noise."""
        never = draw.chance(0)
        return cls(never, never, camera.chance(_COARSE), camera.skewed(_COUNT_NOISE))

    def sent(self, draw: Draw, uptake: Floats, slice_noise: Floats | None = None) -> Floats:
        """The maps with count noise, in their forms, with a maximum of 1."""
        level = draw.skewed(_COUNT_NOISE) if self.count_noise is None else self.count_noise
        values = np.abs(uptake + level * draw.white() * np.sqrt(uptake))
        segments = segment_means(values)
        noise = _slice_noise(draw) if slice_noise is None else slice_noise
        segments = np.where(self.by_slice[:, 0], _read_from_slices(segments, noise), segments)
        values = np.where(self.coarse, soften(values), values)
        sent: Floats = np.where(self.segmental, segments_to_grid(segments), values)
        relative: Floats = sent / np.max(sent, axis=(1, 2), keepdims=True)
        return relative


class Repeats(NamedTuple):
    """What the acquisitions of each of n hearts share, from quiet cameras to noisy ones."""

    own: Floats  # how much of the unevenness is new in each
    shared_texture: Floats
    in_every_slice: Floats

    @classmethod
    def of(cls, draw: Draw) -> Self:
        own = draw.uniform(0.25, 1)
        shared = np.sqrt(1 - own**2)
        return cls(own, acquisition(draw)[1] ** shared, shared[:, 0] * _slice_noise(draw))

    def sent(self, draw: Draw, forms: Forms, uptake: Floats) -> Floats:
        """One more acquisition of uptake that has the shared texture."""
        mishaps, texture = acquisition(draw)
        noise = self.in_every_slice + self.own[:, 0] * _slice_noise(draw)
        return forms.sent(draw, uptake * mishaps * texture**self.own, noise)


def study_of(maps: dict[Phase, Floats], sex: Sex | None = None, segmental: bool = False) -> Study:
    """A simulated study of maps that are on the working grid."""
    return Study(
        StudyIdentity(patient=Patient(sex=sex), origin="simulated"),
        tuple(
            PolarMap(Acquisition(phase=phase), values, "segments" if segmental else "grid")
            for phase, values in maps.items()
        ),
    )


def simulate(
    rng: Generator,
    n: int,
    backgrounds: Floats | None = None,
    views: Sequence[Acquisition] = PAIR,
    widespread: float = 0,
    camera: int | None = None,
) -> SimulatedStudies:
    """`backgrounds` are normal maps from elsewhere, (m, 23, 20), on which some hearts are built.

    `widespread` is the share of hearts that also get ischaemia of two whole territories.
    `camera` is the seed of one camera and protocol for them all. By default each has its own.
    """
    draw = Draw(rng, n)
    female, stated = draw.chance(0.45), draw.chance(0.6)
    one = None if camera is None else Draw(np.random.default_rng(camera), 1)
    hearts, shadows = hearts_and_shadows(draw, female, one)
    if backgrounds is not None:
        borrowed = draw.chance(_FROM_VOLUMES)
        hearts = np.where(borrowed, rng.choice(backgrounds, n) / shadows, hearts)
    if len(views) > len({view.phase for view in views}):
        shadows = shadows * heavy_shadows(draw, female)
    prone = shadows_when_prone(draw, shadows) if _PRONE in views else shadows
    corrected = shadows_when_corrected(draw, shadows) if _CORRECTED[0] in views else shadows
    defects = _defects(draw, widespread)
    forms = Forms.of_one_camera(draw, one) if one else Forms.of(draw)
    repeats = Repeats.of(draw)
    hearts = hearts * repeats.shared_texture

    def imaged(view: Acquisition) -> LabelledMaps:
        loss, abnormal = defects[view.phase]
        shadow = corrected if view.attenuation_corrected else prone if view.position else shadows
        uptake: Floats = hearts * shadow * (1 - loss)
        if view != views[0]:
            uptake = misregistered(draw, uptake)
        return LabelledMaps(repeats.sent(draw, forms, uptake), abnormal)

    sexes: list[Sex | None] = [
        ("F" if woman else "M") if known else None
        for woman, known in zip(female.flat, stated.flat, strict=True)
    ]
    return SimulatedStudies({view: imaged(view) for view in views}, sexes, forms.segmental.ravel())


def _defects(draw: Draw, widespread: float) -> dict[Phase, tuple[Floats, Flags]]:
    """For each phase, the (n, 23, 20) share of uptake that is lost, and the abnormal segments."""
    first = draw.chance(_DISEASED)
    second = first & draw.chance(0.3)
    found = [lesions(draw, present) for present in (first, second, second & draw.chance(0.2))]
    if widespread:
        found.append(widespread_ischaemia(draw, draw.chance(widespread)))
    losses = np.max([[each.shape * each.depth for each in both] for both in found], axis=0)
    abnormal = np.max([[each.abnormal_segments() for each in both] for both in found], axis=0)
    swapped = draw.chance(_SWAPPED)
    losses = np.where(swapped, losses[::-1], losses)
    abnormal = np.where(swapped[:, 0], abnormal[::-1], abnormal)
    return dict(zip(PHASES, zip(losses, abnormal, strict=True), strict=True))


def _slice_noise(draw: Draw) -> Floats:
    """(n, 17): regions on a few slices are noisier than means over whole segments."""
    spread = draw.uniform(0.02, 0.055)[:, 0]
    noise: Floats = spread * draw.rng.standard_t(5, (draw.n, SEGMENTS)).clip(-4, 4)
    noise[:, -1] /= 2  # the apex shows in both long-axis slices
    return noise


def _read_from_slices(means: Floats, noise: Floats) -> Floats:
    """17 values from slices that are each scaled to their own maximum, with no basal fall-off."""
    segments: Floats = means * np.exp(noise)
    least = 0.6 * segments.max(axis=1, keepdims=True)
    for in_slice in np.split(segments[:, :-1], (6, 12), axis=1):
        in_slice /= np.maximum(in_slice.max(axis=1, keepdims=True), least)
    segments[:, -1] /= np.sort(means)[:, -3]
    return segments
