"""Simulated studies as files: a cohort, and the shipped samples."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from myopolar.cohorts.rows import CohortRow, MapLabels, StudyLabels
from myopolar.cohorts.writer import write_cohort
from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.study import Floats
from myopolar.imaging.segments import segment_values
from myopolar_train.simulation.maps.fields import Draw, distance_from
from myopolar_train.simulation.maps.normal import acquired, normal_hearts
from myopolar_train.simulation.maps.studies import SimulatedStudies, simulate

_STUDIES_AT_ONCE = 2000  # 4,000 grids at most, in a file of 7 MB
_SAMPLE_SEED = 1


def write_simulated_cohort(path: Path, studies: int, seed: int, camera: int | None = None) -> None:
    """Grids go into .npy stacks named after the cohort file. `camera` is as in `simulate`."""
    rng = np.random.default_rng(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows: list[CohortRow] = []
    for part, first in enumerate(range(0, studies, _STUDIES_AT_ONCE), 1):
        simulated = simulate(rng, min(_STUDIES_AT_ONCE, studies - first), camera=camera)
        names = [f"sim-{seed}-{first + row + 1}" for row in range(len(simulated.sexes))]
        rows += _rows(simulated, names, path.with_name(f"{path.stem}-maps-{part}.npy"))
    write_cohort(path, rows)


def _rows(simulated: SimulatedStudies, names: list[str], stack: Path) -> Iterator[CohortRow]:
    grids: list[Floats] = []
    abnormal = simulated.abnormal
    for row, name in enumerate(names):
        patient = Patient(id=name, sex=simulated.sexes[row])
        for phase, maps in simulated.maps.items():
            segments = None
            if simulated.segmental[row]:
                segments = (100 * segment_values(maps.values[row].ravel(), True)).round(2).tolist()
            else:
                grids.append(maps.values[row])
            numbers = frozenset((np.flatnonzero(maps.segments[row]) + 1).tolist())
            yield CohortRow(
                study=name,
                acquisition=Acquisition(phase=phase),
                identity=StudyIdentity(patient=patient, origin="simulated"),
                segments=segments,
                file=None if segments else stack.name,
                index=None if segments else len(grids) - 1,
                map_labels=MapLabels(abnormal=bool(numbers), abnormal_segments=numbers),
                study_labels=StudyLabels(study_abnormal=bool(abnormal[row])),
            )
    if grids:
        np.save(stack, np.array(grids, np.float32))


def write_samples(folder: Path) -> list[Path]:
    """One simulated heart: normal, with LAD ischaemia, and with RCA scar."""
    draw = Draw(np.random.default_rng(_SAMPLE_SEED), 1)
    heart = normal_hearts(draw, female=np.array(False))
    stress, rest = (acquired(draw, heart)[0] for _ in range(2))

    def loss(depth: float, radius: float, angle_deg: float, size: float) -> Floats:
        distance = distance_from(np.array(radius), np.array(angle_deg))[0]
        remaining: Floats = 1 - depth * np.exp2(-((distance / size) ** 4))
        return remaining

    ischaemic, scar = stress * loss(0.45, 0.38, 18, 1.0), loss(0.62, 0.7, 162, 0.8)
    studies: dict[str, dict[Phase, Floats]] = {
        "normal": {"stress": stress, "rest": rest},
        "lad-ischaemia": {"stress": ischaemic, "rest": rest},
        "rca-scar": {"stress": stress * scar, "rest": rest * scar},
    }
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.json" for name in studies]
    for path, maps in zip(paths, studies.values(), strict=True):
        path.write_text(_request(path.stem, maps), "utf-8")
    table, array = folder / "lad-stress.csv", folder / "lad-rest.npy"
    np.savetxt(table, _per_cent(ischaemic), "%.1f", ",")
    np.save(array, _per_cent(rest).astype(np.float32))
    return [*paths, table, array]


def _per_cent(values: Floats) -> Floats:
    per_cent: Floats = (100 * values / values.max()).round(1)
    return per_cent


def _request(name: str, maps: dict[Phase, Floats]) -> str:
    request = {
        "origin": "simulated",
        "patient": {"id": f"SIM-{name.upper()}", "name": "SIMULATED^MAP", "sex": "M", "age": 64},
        "maps": [
            {"phase": phase, "position": "supine", "values": _per_cent(values).tolist()}
            for phase, values in maps.items()
        ],
    }
    return json.dumps(request).replace(", [", ",\n  [").replace("[[", "[\n  [") + "\n"
