"""Upright and supine stress studies of patients sent to angiography, or unlikely to need it.

The sizes of defects are set so that TPD has about the quartiles and the AUC that Miller et al.
report. Angiography follows an abnormal scan, so many patients with open arteries have defects
too, and many obstructed arteries leave too little to see.
"""

from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from myopolar.cohorts.rows import CohortRow, MapLabels, StudyLabels
from myopolar.cohorts.writer import write_cohort
from myopolar.domain.acquisition import Acquisition, Position
from myopolar.domain.anatomy import RINGS, SECTORS, VESSELS
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.study import Floats, PolarMap, Study
from myopolar.imaging.segments import IN_TERRITORY, Flags, segment_means
from myopolar_train.core.cases import Case
from myopolar_train.core.labels import Labels
from myopolar_train.simulation.maps.cad_populations import (
    EXTERNAL,
    TRAINING,
    People,
    Population,
    draw_people,
)
from myopolar_train.simulation.maps.fields import Draw, bell, distance_from
from myopolar_train.simulation.maps.lesions import lesions
from myopolar_train.simulation.maps.normal import acquired, normal_hearts
from myopolar_train.simulation.maps.studies import Forms

PAPER_STUDIES = TRAINING.size + EXTERNAL.size

_POSITIONS: tuple[Position, ...] = ("upright", "supine")
_SHADOW_DEPTHS = (0.32, 0.4)  # by position
_SHADOWED = 0.8  # of patients sent to angiography
_VISIBLE = 0.91  # of obstructed arteries
_MIMICKED = 0.62  # of patients with open arteries: spasm, small vessels or a lesser stenosis
_ISCHAEMIC_DEPTH = (0.25, 0.48)
_MIMIC_DEPTH = (0.16, 0.34)
_AT_ONCE = 2000


def paper_cohort(seed: int, studies: int = PAPER_STUDIES) -> list[Case]:
    """Three training sites and the external one, in the paper's proportions."""
    rng, training = np.random.default_rng(seed), round(studies * TRAINING.size / PAPER_STUDIES)
    return [
        *simulate_cad_cases(rng, TRAINING, training, f"sim-cad-{seed}-training"),
        *simulate_cad_cases(rng, EXTERNAL, studies - training, f"sim-cad-{seed}-external"),
    ]


def simulate_cad_cases(
    rng: Generator, population: Population, n: int, prefix: str, varied: bool = False
) -> Iterator[Case]:
    """The paper's studies are whole. `varied` ones lack what hospitals leave out."""
    for first in range(0, n, _AT_ONCE):
        draw = Draw(rng, min(_AT_ONCE, n - first))
        people = draw_people(rng, population, draw.n)
        loss = _perfusion_loss(draw, people)
        forms = Forms.of(draw) if varied else Forms.of(draw, segmental=0)
        maps = _maps(draw, people, loss, forms).astype(np.float32)
        volumes_ml = _volumes_ml(draw, people, loss).round().tolist()
        for row in range(draw.n):
            name = f"{prefix}-{first + row + 1}"
            sex, age, bmi, gated, both = rng.random(5) < ((0.65,) * 3 + (0.5, 0.3) if varied else 1)
            patient = Patient(
                id=name,
                sex=("F" if people.female[row] else "M") if sex else None,
                age=round(people.age[row]) if age else None,
                bmi=round(people.bmi[row], 1) if bmi else None,
            )
            edv_ml, esv_ml = volumes_ml[row] if gated else (None, None)
            views = (
                PolarMap(
                    Acquisition(phase="stress", position=position, edv_ml=edv_ml, esv_ml=esv_ml),
                    values,
                    "segments" if forms.segmental[row].item() else "grid",
                )
                for position, values in zip(_POSITIONS, maps[row], strict=True)
            )
            sent = tuple(compress(views, (both, True)))
            study = Study(StudyIdentity(patient=patient, origin="simulated"), sent)
            site = population.sites[row % len(population.sites)]
            yield Case(name, ("", name), site, study, _labels(people, row, len(sent)), ())


def _labels(people: People, row: int, maps: int) -> Labels:
    vessels = tuple(people.obstructed[row].tolist())
    unlikely = bool(people.low_likelihood[row])
    return Labels(None, (MapLabels(),) * maps, any(vessels), vessels, unlikely)


def _perfusion_loss(draw: Draw, people: People) -> Floats:
    """(n, 23, 20): the fraction of uptake that is truly lost, and so shows in every position."""
    open_arteries = ~people.obstructed.any(axis=1) & ~people.low_likelihood
    mimicked = open_arteries & draw.chance(_MIMICKED).ravel()
    loss = lesions(draw, mimicked[:, None, None])[0].shape * draw.uniform(*_MIMIC_DEPTH)
    severity = draw.uniform(*_ISCHAEMIC_DEPTH)
    for vessel in range(len(VESSELS)):
        rows = np.flatnonzero(people.obstructed[:, vessel] & draw.chance(_VISIBLE).ravel())
        depth = np.minimum(severity * draw.uniform(0.7, 1.3), 0.95)[rows]
        # A stenosis starves more than one branch.
        bed = np.maximum(
            _defects(draw.rng, vessel, len(rows)), _defects(draw.rng, vessel, len(rows))
        )
        loss[rows] = np.maximum(loss[rows], depth * bed)
    return loss


def _defects(rng: Generator, vessel: int, n: int) -> Floats:
    """n outlines that lie mostly in one territory. Anatomy varies, so a few lie over its border."""
    found = np.empty((0, RINGS, SECTORS))
    while len(found) < n:
        draw = Draw(rng, 3 * (n - len(found)) + 8)
        shapes = lesions(draw, draw.chance(1))[0].shape
        shares = segment_means(shapes) @ IN_TERRITORY.T * rng.lognormal(0, 0.5, (draw.n, 3))
        found = np.concatenate([found, shapes[shares.argmax(axis=1) == vessel]])
    return found[:n]


def _maps(draw: Draw, people: People, loss: Floats, forms: Forms) -> Floats:
    """(n, 2, 23, 20). Breast and diaphragm cast a shadow that moves with the position."""
    female: Flags = people.female[:, None, None]
    hearts = normal_hearts(draw, female) * (1 - loss)
    # A low-likelihood scan was read as normal, so it has only the attenuation of any normal heart.
    shadowed = ~people.low_likelihood[:, None, None] & draw.chance(_SHADOWED)
    bulk = np.sqrt(people.bmi / 29)[:, None, None]
    maps = []
    for deepest in _SHADOW_DEPTHS:
        angle_deg = draw.normal(np.where(draw.chance(np.where(female, 0.7, 0.15)), 0, 178), 22)
        outline = bell(distance_from(draw.uniform(0.5, 0.9), angle_deg), draw.uniform(0.5, 0.9))
        shadow = shadowed * bulk * draw.uniform(0, deepest) * outline
        maps.append(forms.sent(draw, acquired(draw, hearts) * (1 - shadow)))
    return np.stack(maps, axis=1)


def _volumes_ml(draw: Draw, people: People, loss: Floats) -> Floats:
    """(n, 2) at end-diastole and end-systole. The paper gives none, so the figures are ours."""
    burden = segment_means(loss).mean(axis=1) + 0.015 * people.obstructed.sum(axis=1)
    edv_ml = draw.rng.lognormal(np.log(np.where(people.female, 78, 110)) + 0.9 * burden, 0.22)
    ef = draw.rng.normal(np.where(people.female, 68, 61) - 45 * burden, 8)
    ef = ef.clip(np.where(people.low_likelihood, 52, 15), 88)
    return np.stack([edv_ml, edv_ml * (1 - ef / 100)], axis=1)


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
