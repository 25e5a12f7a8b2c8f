"""Phantoms on which the fit should hold or say so: a dense infarct, no heart, and no beat."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from tqdm import trange

from benchmarks.accuracy.ventricle.phantoms import AXIS_WITHIN_DEG, BASE_WITHIN_MM, pose_errors
from myopolar.domain.findings import FindingCode
from myopolar.inference.perfusion.volumes import MappedVolumes, map_volumes
from myopolar_train.models.ventricle.examples import infarcted_subject
from myopolar_train.simulation.volumes.pairs import study_of_scans
from myopolar_train.simulation.volumes.scan import generator, random_subject, scan
from myopolar_train.site.pages import markdown_table

Outcome = Literal["Right", "Refused", "Wrong, with `fit-doubtful`", "Wrong, without"]

_PHANTOMS = 100
_FIRST = 10_000  # past the other evaluation phantoms


def table() -> str:
    """With no heart or no beat, only a refusal of the map or the EF is right."""
    kinds: dict[str, Callable[[np.random.Generator], Outcome]] = {
        "One dense infarct": _infarct,
        "No heart: the map": _no_heart,
        "Gates with no beat: the EF": _no_beat,
    }
    rows = []
    for stream, (name, trial) in enumerate(kinds.items()):
        numbers = trange(_FIRST, _FIRST + _PHANTOMS, disable=None)
        counts = Counter(trial(generator("evaluation", number, stream)) for number in numbers)
        rows.append([name, str(_PHANTOMS), *(str(counts[end]) for end in get_args(Outcome))])
    return markdown_table(["Phantoms", "n", *get_args(Outcome)], rows)


def _infarct(rng: np.random.Generator) -> Outcome:
    image = scan(rng, *infarcted_subject(rng))
    mapped = map_volumes(study_of_scans({"stress": image}))
    for _, ventricle in mapped.maps:
        assert ventricle.pose
        axis_deg, base_mm = pose_errors(ventricle.pose, image.wall.pose)
        right = axis_deg <= AXIS_WITHIN_DEG and abs(base_mm) <= BASE_WITHIN_MM
        return "Right" if right else _wrong(mapped)
    return "Refused"


def _no_heart(rng: np.random.Generator) -> Outcome:
    heart, camera = random_subject(rng, diseased=False)
    image = scan(rng, replace(heart, uptake=heart.uptake * 0, right_uptake=0), camera)
    mapped = map_volumes(study_of_scans({"stress": image}))
    return _wrong(mapped) if mapped.maps else "Refused"


def _no_beat(rng: np.random.Generator) -> Outcome:
    heart, camera = random_subject(rng, diseased=rng.random() < 0.6)
    mapped = map_volumes(study_of_scans({"rest": scan(rng, heart, camera, "rest", np.zeros(8))}))
    return _wrong(mapped) if any(ventricle.ef for _, ventricle in mapped.maps) else "Refused"


def _wrong(mapped: MappedVolumes) -> Outcome:
    doubted = any(finding.code == FindingCode.FIT_DOUBTFUL for finding in mapped.findings)
    return "Wrong, with `fit-doubtful`" if doubted else "Wrong, without"
