"""The studies of patients sent to angiography, or unlikely to need it.

The sizes of defects are set so that TPD has about the quartiles and the AUC that Miller et al.
report. Angiography follows an abnormal scan, so many patients with open arteries have defects
too, and many obstructed arteries leave too little to see.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from myopolar.cohorts.rows import CohortRow, MapLabels, StudyLabels
from myopolar.cohorts.writer import write_cohort
from myopolar.domain.acquisition import Acquisition, Form
from myopolar.domain.anatomy import RINGS, SECTORS, VESSELS
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.study import Floats, PolarMap, Study
from myopolar.imaging.segments import IN_TERRITORY, Flags, segment_means
from myopolar_train.core.cases import Case
from myopolar_train.core.labels import Labels
from myopolar_train.simulation.maps.cad_populations import (
    EXTERNAL,
    TRAINING,
    TRAINING_LOW_LIKELIHOOD,
    People,
    Population,
    draw_people,
)
from myopolar_train.simulation.maps.fields import Draw, bell, distance_from, misregistered
from myopolar_train.simulation.maps.lesions import lesions
from myopolar_train.simulation.maps.normal import acquired, normal_hearts
from myopolar_train.simulation.maps.studies import Forms, Repeats

_AT_TRAINING_SITES = TRAINING.size + TRAINING_LOW_LIKELIHOOD
PAPER_STUDIES = _AT_TRAINING_SITES + EXTERNAL.size

_VIEWS = (
    Acquisition(phase="stress", position="upright"),
    Acquisition(phase="stress", position="supine"),
    Acquisition(phase="rest", position="supine"),
)
_SHADOW_DEPTHS = (0.32, 0.4)  # upright and supine
_SHADOWED = 0.8  # of patients sent to angiography
_VISIBLE = 0.91  # of obstructed arteries
_BALANCED = 0.15  # of patients with three: each wall is starved about as much as the others
_MIMICKED = 0.62  # of patients with open arteries: spasm, small vessels or a lesser stenosis
_ISCHAEMIC_DEPTH = (0.25, 0.48)
_MIMIC_DEPTH = (0.16, 0.34)
_AT_ONCE = 2000
# The chance of sex, age, BMI, volumes, an upright map and a rest map: in the paper, and if varied.
_SENT = (1, 1, 1, 1, 1, 0), (0.65, 0.65, 0.65, 0.5, 0.3, 0.6)


class _Disease(NamedTuple):
    """The fraction of uptake that is truly lost, and so shows in every position."""

    stress: Floats  # (n, 23, 20)
    rest: Floats
    hidden: Floats  # (n,): lost all over the wall with stress, which no relative map shows


def paper_cohort(seed: int, studies: int = PAPER_STUDIES) -> list[Case]:
    """Three training sites and the external one, in the paper's proportions."""
    rng, training = np.random.default_rng(seed), round(studies * _AT_TRAINING_SITES / PAPER_STUDIES)
    return [
        *training_population(rng, training, f"sim-cad-{seed}-training"),
        *simulate_cad_cases(rng, EXTERNAL, studies - training, f"sim-cad-{seed}-external"),
    ]


def training_population(rng: Generator, n: int, prefix: str, varied: bool = False) -> list[Case]:
    """Those who had angiography, then those with a low likelihood, drawn as at the other site."""
    unlikely = round(n * TRAINING_LOW_LIKELIHOOD / _AT_TRAINING_SITES)
    referred = replace(EXTERNAL, sites=TRAINING.sites)
    enough = (unlikely + 1) * referred.size // referred.low_likelihood + 1
    others = simulate_cad_cases(rng, referred, enough, f"{prefix}-unlikely", varied)
    return [
        *simulate_cad_cases(rng, TRAINING, n - unlikely, prefix, varied),
        *islice((case for case in others if case.labels.low_likelihood), unlikely),
    ]


def simulate_cad_cases(
    rng: Generator,
    population: Population,
    n: int,
    prefix: str,
    varied: bool = False,
    with_rest: bool = False,
) -> Iterator[Case]:
    """The paper's have stress in two positions. `varied` ones are as hospitals send them."""
    for first in range(0, n, _AT_ONCE):
        draw = Draw(rng, min(_AT_ONCE, n - first))
        people = draw_people(rng, population, draw.n)
        disease = _disease(draw, people)
        forms = Forms.of(draw) if varied else Forms.of(draw, segmental=0)
        maps = _maps(draw, people, disease, forms).astype(np.float32)
        volumes_ml = _volumes_ml(draw, people, disease).round().tolist()
        for row in range(draw.n):
            name = f"{prefix}-{first + row + 1}"
            sex, age, bmi, gated, upright, rest = rng.random(6) < _SENT[varied]
            patient = Patient(
                id=name,
                sex=("F" if people.female[row] else "M") if sex else None,
                age=round(people.age[row]) if age else None,
                bmi=round(people.bmi[row], 1) if bmi else None,
            )
            form: Form = "segments" if forms.segmental[row].item() else "grid"
            volumes = (
                {"edv_ml": edv, "esv_ml": esv} if gated else {} for edv, esv in volumes_ml[row]
            )
            views = (
                PolarMap(view.model_copy(update=stated), values, form)
                for view, stated, values in zip(_VIEWS, volumes, maps[row], strict=True)
            )
            sent = tuple(compress(views, (upright, True, rest or with_rest)))
            study = Study(StudyIdentity(patient=patient, origin="simulated"), sent)
            site = population.sites[row % len(population.sites)]
            yield Case(name, ("", name), site, study, _labels(people, row, len(sent)), ())


def _labels(people: People, row: int, maps: int) -> Labels:
    vessels = tuple(people.obstructed[row].tolist())
    unlikely = bool(people.low_likelihood[row])
    return Labels(None, (MapLabels(),) * maps, any(vessels), vessels, unlikely)


def _disease(draw: Draw, people: People) -> _Disease:
    open_arteries = ~people.obstructed.any(axis=1) & ~people.low_likelihood
    mimicked = open_arteries & draw.chance(_MIMICKED).ravel()
    loss = lesions(draw, mimicked[:, None, None])[0].shape * draw.uniform(*_MIMIC_DEPTH)
    at_rest = loss * _left_at_rest(draw, scar=0.35)
    severity = draw.uniform(*_ISCHAEMIC_DEPTH)
    balanced = np.all(people.obstructed, axis=1).reshape(-1, 1, 1) & draw.chance(_BALANCED)
    shown = np.where(balanced, draw.uniform(0, 0.4), 1)
    for vessel in range(len(VESSELS)):
        rows = np.flatnonzero(people.obstructed[:, vessel] & draw.chance(_VISIBLE).ravel())
        depth = np.minimum(shown * severity * draw.uniform(0.7, 1.3), 0.95)[rows]
        # A stenosis starves more than one branch.
        bed = np.maximum(
            _defects(draw.rng, vessel, len(rows)), _defects(draw.rng, vessel, len(rows))
        )
        loss[rows] = np.maximum(loss[rows], depth * bed)
        left = _left_at_rest(draw, scar=0.15)[rows]
        at_rest[rows] = np.maximum(at_rest[rows], left * depth * bed)
    return _Disease(loss, at_rest, ((1 - shown) * severity).ravel())


def _left_at_rest(draw: Draw, scar: float) -> Floats:
    """Of a defect's depth. Most clear, and some improve."""
    return np.where(draw.chance(scar), 1, draw.chance(0.35) * draw.uniform(0.3, 0.8))


def _defects(rng: Generator, vessel: int, n: int) -> Floats:
    """n outlines that lie mostly in one territory. Anatomy varies, so a few lie over its border."""
    found = np.empty((0, RINGS, SECTORS))
    while len(found) < n:
        draw = Draw(rng, 3 * (n - len(found)) + 8)
        shapes = lesions(draw, draw.chance(1))[0].shape
        shares = segment_means(shapes) @ IN_TERRITORY.T * rng.lognormal(0, 0.5, (draw.n, 3))
        found = np.concatenate([found, shapes[shares.argmax(axis=1) == vessel]])
    return found[:n]


def _maps(draw: Draw, people: People, disease: _Disease, forms: Forms) -> Floats:
    """(n, 3, 23, 20). Breast and diaphragm cast a shadow that moves with the position."""
    female: Flags = people.female[:, None, None]
    hearts = normal_hearts(draw, female)
    # A low-likelihood scan was read as normal, so it has only the attenuation of any normal heart.
    shadowed = ~people.low_likelihood[:, None, None] & draw.chance(_SHADOWED)
    bulk = np.sqrt(people.bmi / 29)[:, None, None]
    shadows = []
    for deepest in _SHADOW_DEPTHS:
        angle_deg = draw.normal(np.where(draw.chance(np.where(female, 0.7, 0.15)), 0, 178), 22)
        outline = bell(distance_from(draw.uniform(0.5, 0.9), angle_deg), draw.uniform(0.5, 0.9))
        shadows.append(shadowed * bulk * draw.uniform(0, deepest) * outline)
    upright = forms.sent(draw, acquired(draw, hearts) * (1 - disease.stress) * (1 - shadows[0]))
    supine = Repeats.of(draw)
    hearts = hearts * supine.shared_texture
    stress = hearts * (1 - disease.stress) * (1 - shadows[1])
    rest = hearts * (1 - disease.rest) * (1 - shadows[1] * draw.uniform(0.7, 1.2))
    pair = (supine.sent(draw, forms, uptake) for uptake in (stress, misregistered(draw, rest)))
    return np.stack([upright, *pair], axis=1)


def _volumes_ml(draw: Draw, people: People, disease: _Disease) -> Floats:
    """(n, 3, 2): each view at end-diastole and end-systole. The figures are ours.

    Ischaemia dilates and stuns the ventricle, whether or not the map shows it.
    """
    lost, scar = (segment_means(loss).mean(axis=1) for loss in disease[:2])
    ischaemic, arteries = lost - scar + disease.hidden, 0.015 * people.obstructed.sum(axis=1)
    edv_ml = draw.rng.lognormal(np.log(np.where(people.female, 78, 110)) + scar + arteries, 0.21)
    ef = draw.rng.normal(np.where(people.female, 68, 61) - 45 * (scar + arteries), 7)
    response = ischaemic * draw.rng.uniform(0.3, 1.7, draw.n)
    phases = []
    for strain in (response, 0):
        size_ml = edv_ml * draw.rng.lognormal(0.7 * strain, 0.055, draw.n)
        ejected = draw.rng.normal(ef - 30 * strain, 3.5).clip(15 + 37 * people.low_likelihood, 88)
        phases.append(np.stack([size_ml, size_ml * (1 - ejected / 100)], axis=1))
    return np.stack([phases[0], *phases], axis=1)


_MAPS_IN_A_STACK = 4000  # 7 MB


def write_cad_cohort(path: Path, studies: int, seed: int) -> None:
    """The grids go into .npy stacks named after the cohort file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    maps = ((case, polar) for case in paper_cohort(seed, studies) for polar in case.study.maps)
    rows: list[CohortRow] = []
    while part := list(islice(maps, _MAPS_IN_A_STACK)):
        stack = path.with_name(f"{path.stem}-maps-{len(rows) // _MAPS_IN_A_STACK + 1}.npy")
        np.save(stack, np.array([polar.values for _, polar in part]))
        rows += (
            CohortRow(
                study=case.name,
                acquisition=polar.acquisition,
                identity=case.study.identity,
                site=case.site,
                file=stack.name,
                index=index,
                study_labels=_study_labels(case),
            )
            for index, (case, polar) in enumerate(part)
        )
    write_cohort(path, rows)


def _study_labels(case: Case) -> StudyLabels:
    if case.labels.low_likelihood:
        return StudyLabels(low_likelihood=True)
    lad, lcx, rca = case.labels.cad_vessels
    return StudyLabels(cad=case.labels.cad, cad_lad=lad, cad_lcx=lcx, cad_rca=rca)
