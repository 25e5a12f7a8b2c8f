"""How well the service's own path recovers phantoms that the network never saw."""

from dataclasses import dataclass

import numpy as np

from app.imaging.ventricle.frame import angle_between_deg
from app.inference.volumes import map_volumes
from training.phantom.camera import KINDS, Kind
from training.phantom.pairs import scan_pair, study_of, true_loss
from training.phantom.scan import beat, random_subject, scan
from training.phantom.seeds import Purpose, generator

AXIS_WITHIN_DEG = 8.0
BASE_WITHIN_MM = 6.0


@dataclass(frozen=True, slots=True)
class Trial:
    """One patient. An error is NaN where nothing was reported."""

    kind: Kind
    lost: float  # the share of the bull's-eye's area with under half its uptake
    edv_ml: float
    axis_error_deg: float
    base_error_mm: float
    ef_error: float
    edv_error: float  # per cent
    tid_error: float

    @property
    def flagged(self) -> bool:
        return bool(np.isnan(self.axis_error_deg))

    @property
    def correct(self) -> bool:
        return self.axis_error_deg <= AXIS_WITHIN_DEG and abs(self.base_error_mm) <= BASE_WITHIN_MM


def trial(purpose: Purpose, number: int) -> Trial:
    """The fit of one ungated stress volume alone, TID from its pair, EF from a gated scan."""
    rng = generator(purpose, number)
    heart, camera = random_subject(rng, diseased=rng.random() < 0.6)
    scans = scan_pair(rng, heart, camera, dilation=rng.uniform(0.9, 1.4))
    gated = scan(rng, heart, camera, "rest", beat(16 if number % 4 == 0 else 8))
    true = scans["stress"].wall
    axis_deg = base_mm = ef = edv = np.nan
    for _, ventricle in map_volumes(study_of({"stress": scans["stress"]})).maps:
        assert ventricle.pose
        axis = np.array(ventricle.pose.axis)
        axis_deg = angle_between_deg(axis, true.frame.axis)
        valve_mm = ventricle.pose.centre_mm - ventricle.pose.base_mm * axis
        base_mm = float((valve_mm - true.valve_mm) @ true.frame.axis)
    for _, ventricle in map_volumes(study_of({"rest": gated})).maps:
        if ventricle.ef and ventricle.edv_ml:
            ef, edv = ventricle.ef - gated.ef, 100 * (ventricle.edv_ml / gated.edv_ml - 1)
    tid = map_volumes(study_of(scans)).tid or np.nan
    missing = (true_loss(heart, "stress") > 0.5).mean(axis=1)
    return Trial(
        kind=camera.kind,
        lost=float(np.average(missing, weights=np.arange(len(missing)) + 0.5)),
        edv_ml=gated.edv_ml,
        axis_error_deg=axis_deg,
        base_error_mm=base_mm,
        ef_error=ef,
        edv_error=edv,
        tid_error=tid - true.cavity_ml / scans["rest"].wall.cavity_ml,
    )


def table(trials: list[Trial]) -> str:
    """Markdown: counts, then mean absolute errors among the results that were given."""
    groups = {
        "All": trials,
        **{f"Camera: {kind}": [t for t in trials if t.kind == kind] for kind in KINDS},
        "A quarter or more of the wall lost": [t for t in trials if t.lost >= 0.25],
        "EDV under 60 mL": [t for t in trials if t.edv_ml < 60],
        "EDV over 180 mL": [t for t in trials if t.edv_ml > 180],
    }
    heads = ["Phantoms", "n", "Correct", "Flagged", "Wrong, unflagged", "EF given"]
    heads += ["Axis, °", "Base, mm", "EF, points", "EDV, %", "TID"]
    rows = [heads, ["---"] * len(heads)]
    rows += [[name, *_figures(group)] for name, group in groups.items() if group]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _figures(trials: list[Trial]) -> list[str]:
    correct, flagged = sum(t.correct for t in trials), sum(t.flagged for t in trials)
    errors = np.ma.masked_invalid(
        [[t.axis_error_deg, t.base_error_mm, t.ef_error, t.edv_error, t.tid_error] for t in trials]
    )
    counts = len(trials), correct, flagged, len(trials) - correct - flagged, errors[:, 2].count()
    *means, tid = abs(errors).mean(axis=0).filled(np.nan)
    return [*map(str, counts), *(f"{mean:.1f}" for mean in means), f"{tid:.2f}"]
