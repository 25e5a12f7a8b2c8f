"""The tables of docs/validation/gates.md: thickening and motion in unseen phantoms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import trange

from myopolar.domain.study import Floats
from myopolar.imaging.segments import segment_means
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.volumes import map_volumes
from myopolar_train.simulation.volumes.beating import (
    WALLS,
    gated_scan,
    patch,
    stilled,
    swinging,
    true_contraction,
)
from myopolar_train.simulation.volumes.camera import KINDS, Kind
from myopolar_train.simulation.volumes.pairs import scan_pair, study_of_scans
from myopolar_train.simulation.volumes.scan import Purpose, beat, generator, random_subject
from myopolar_train.site.pages import markdown_table

_PHANTOMS, _PAIRS = 300, 120
_FEW_COUNTS_PER_ML = 110
_ENDS = ("Not reported as fixed", "Likely attenuation", "Likely scar", "Neither")


@dataclass(frozen=True, slots=True)
class Trial:
    """One gated scan. Each array is (2, 17): thickening, then motion."""

    kind: Kind
    gates: int
    edv_ml: float
    counts_per_ml: float
    still: str | None  # the wall
    true: Floats
    found: Floats | None

    @property
    def placed(self) -> bool:
        """Whether the segment that thickens least is one of the still wall's."""
        assert self.still
        return self.found is not None and self.found[0].argmin() + 1 in WALLS[self.still][1]


def trial(purpose: Purpose, number: int) -> Trial:
    """In turn: any patient; a still wall with normal uptake; a still wall that is dark too."""
    rng = generator(purpose, number, 15)
    still = list(WALLS)[number % len(WALLS)] if number % 3 else None
    heart, camera = random_subject(rng, diseased=not still and rng.random() < 0.6)
    if still:
        dark = (patch(still, rng.uniform(0.25, 0.7)),) * (number % 3 == 2)
        heart = replace(stilled(heart, patch(still)), defects=dark)
    heart, gates = swinging(rng, heart), 16 if number % 4 == 0 else 8
    image, found = gated_scan(rng, heart, camera, gates), None
    for polar_map, _ in map_volumes(study_of_scans({"rest": image})).maps:
        if read := polar_map.contraction:
            found = segment_means(np.array([read.thickening, read.motion_mm]))
    true = segment_means(true_contraction(heart))
    return Trial(camera.kind, gates, image.edv_ml, camera.counts_per_ml, still, true, found)


def described(purpose: Purpose, number: int, still: bool, analyser: PerfusionAnalyser) -> str:
    """What the report makes of a wall that has lost 30 to 55% of its counts in both phases."""
    rng = generator(purpose, number, 16)
    wall = list(WALLS)[number % len(WALLS)]
    heart, camera = random_subject(rng, diseased=False)
    heart = replace(swinging(rng, heart), defects=(patch(wall, rng.uniform(0.3, 0.55)),))
    heart = stilled(heart, patch(wall)) if still else heart
    [outcome] = analyser.analyse([study_of_scans(scan_pair(rng, heart, camera, 1, beat(8)))])
    for defect in outcome.perfusion.defects if outcome.perfusion else ():
        if defect.pattern == "fixed" and set(defect.segments) & set(WALLS[wall][1]):
            return f"Likely {defect.likely}" if defect.likely else "Neither"
    return _ENDS[0]


def tables(_: Path | None) -> dict[str, str]:
    """Each table by the name of its mark."""
    trials = [trial("evaluation", number) for number in trange(_PHANTOMS, disable=None)]
    return {
        "gates-phantoms": trial_table(trials),
        "gates-causes": cause_table("evaluation", _PAIRS),
    }


def trial_table(trials: Sequence[Trial]) -> str:
    """Markdown. A still wall whose gates gave nothing counts as not placed."""
    groups = {
        "All": trials,
        **{f"Camera: {kind}": [t for t in trials if t.kind == kind] for kind in KINDS},
        "16 gates": [t for t in trials if t.gates == 16],
        "EDV under 60 mL": [t for t in trials if t.edv_ml < 60],
        "Fewest counts": [t for t in trials if t.counts_per_ml < _FEW_COUNTS_PER_ML],
    }
    heads = ["Phantoms", "n", "Measured", "Thickening: r", "Error, points", "Motion: r"]
    heads += ["Error, mm", "Still walls", "Of them measured", "Placed"]
    return markdown_table(
        heads, ([name, *_figures(group)] for name, group in groups.items() if group)
    )


def _figures(trials: Sequence[Trial]) -> list[str]:
    measured = np.array([[t.true, t.found] for t in trials if t.found is not None])
    cells = [str(len(trials)), str(len(measured))]
    for quantity in range(2):
        true, found = measured[:, :, quantity].swapaxes(0, 1).reshape(2, -1)
        cells += [f"{np.corrcoef(true, found)[0, 1]:.2f}", f"{np.abs(found - true).mean():.1f}"]
    still = [t for t in trials if t.still]
    counts = len(still), sum(t.found is not None for t in still), sum(t.placed for t in still)
    return [*cells, *map(str, counts)]


def cause_table(purpose: Purpose, pairs: int) -> str:
    """Markdown: half of the dark walls contract, and half are still."""
    analyser, half = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu"), pairs // 2
    rows = []
    for name, still in (("Contracts", False), ("Is still", True)):
        numbers = trange(still * half, (still + 1) * half, disable=None)
        ends = Counter(described(purpose, number, still, analyser) for number in numbers)
        rows.append([name, str(half), *(str(ends[end]) for end in _ENDS)])
    return markdown_table(["The dark wall", "n", *_ENDS], rows)
