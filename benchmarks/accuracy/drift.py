"""The tables of docs/validation/drift.md: what moves the typical map, and what does not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.domain.study import Floats, Study
from myopolar.imaging.segments import Flags, segment_values
from myopolar.imaging.typical_map import (
    PLAIN_SHIFT,
    Typical,
    departure,
    histograms,
    pooled,
    shift,
    typical,
)
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.service.drift import EARLIER_MONTHS
from myopolar_train.simulation.maps.fields import ANGLE_DEG, RADIUS
from myopolar_train.simulation.maps.studies import simulate
from myopolar_train.site.cohort.loading import load_cases
from myopolar_train.site.pages import markdown_table

# The measure and the alert's limit were chosen on seed 1.
_SEED, _PATIENTS, _MONTHS = 2, 10_000, 405
_SIZES = (30, 100, 300)
_USUAL, _SICKER = 0.3, 0.7  # the shares of patients with a defect


def _wall(angle_deg: float) -> Floats:
    facing: Floats = np.maximum(np.cos(np.radians(ANGLE_DEG - angle_deg)), 0)
    return facing * np.minimum(RADIUS / 0.4, 1)


# What a camera multiplies every map by.
SAME = np.ones((RINGS, SECTORS))
LOW_INFERIOR_WALL = 1 - 0.15 * _wall(180)
_LOW_APEX = 1 - 0.15 * np.exp(-((RADIUS / 0.5) ** 2)) * SAME


def tables(real_data: Path | None) -> dict[str, str]:
    """Each table by the name of its mark."""
    rng = np.random.default_rng(_SEED)
    bundle = Bundle.read(STARTERS["perfusion"])
    normals = NormalDatabase.from_json(bundle.files[bundle.perfusion.limits])
    simulated = simulate(rng, _PATIENTS)
    studies, diseased = [*simulated.studies()], simulated.abnormal

    def row(
        name: str, phase: str, was: Floats, now: Floats, prevalence: float = _USUAL
    ) -> list[str]:
        before, after = (_departures(studies, normals, phase, camera) for camera in (was, now))
        cells = []
        for size in _SIZES:
            usual = _months(rng, before, diseased, _USUAL, size)
            distances, changes = np.transpose(
                [
                    (
                        shift(month).distance,
                        shift(month, pooled(usual[n : n + EARLIER_MONTHS])).distance,
                    )
                    for n, month in enumerate(
                        _months(rng, after, diseased, prevalence, size)[:-EARLIER_MONTHS]
                    )
                ]
            )
            alerts = np.mean(np.minimum(distances, changes) > PLAIN_SHIFT)
            cells.append(f"{np.median(distances):.1f} / {np.median(changes):.1f} / {alerts:.0%}")
        return [name, *cells]

    sicker = f"{_SICKER:.0%} have a defect, up from {_USUAL:.0%}"
    rows = [
        row("Nothing has changed", "rest", SAME, SAME),
        row(sicker, "rest", SAME, SAME, _SICKER),
        row(f"{sicker}; stress maps alone", "stress", SAME, SAME, _SICKER),
        row("The inferior wall reads up to 8% lower", "rest", SAME, 1 - 0.08 * _wall(180)),
        row("The inferior wall reads up to 15% lower", "rest", SAME, LOW_INFERIOR_WALL),
        row("The apex reads up to 15% lower", "rest", SAME, _LOW_APEX),
        row(
            "The apex has always read so, and the month is sicker",
            "rest",
            _LOW_APEX,
            _LOW_APEX,
            _SICKER,
        ),
        row(
            "The inferior wall now reads low in place of the apex",
            "rest",
            _LOW_APEX,
            LOW_INFERIOR_WALL,
        ),
    ]
    found = {"drift": markdown_table(["Simulation", *(f"{n} a month" for n in _SIZES)], rows)}
    if real_data:
        found["drift-patients"] = _patient_table(normals, real_data / "spectf" / "cohort.csv")
    return found


def _patient_table(normals: NormalDatabase, cohort: Path) -> str:
    cases = load_cases(cohort).cases
    groups = [[c.study for c in cases if c.labels.abnormal == label] for label in (False, True)]
    well, sick = (typical(histograms(_departures(g, normals, "rest", SAME))) for g in groups)
    assert well
    assert sick
    rows = {
        f"{len(groups[0])} read as normal, from the starter's limits": shift(well),
        f"{len(groups[1])} read as abnormal, from the starter's limits": shift(sick),
        "One group from the other": shift(sick, well),
    }
    cells = ([name, f"{found.distance:.1f}%"] for name, found in rows.items())
    return markdown_table(["SPECTF patients", "Distance"], cells)


def _departures(
    studies: Sequence[Study], normals: NormalDatabase, phase: str, camera: Floats
) -> list[bytes]:
    found = []
    for study in studies:
        [polar] = (polar for polar in study.maps if polar.acquisition.phase == phase)
        limits = normals.of_map(polar, study.identity.patient.sex)
        uptake = segment_values((polar.values * camera).ravel(), limits.segmental)
        found.append(departure(uptake.tolist(), limits))
    return found


def _months(
    rng: Generator, departures: Sequence[bytes], diseased: Flags, prevalence: float, size: int
) -> list[Typical]:
    odds = np.where(diseased, prevalence / diseased.sum(), (1 - prevalence) / (~diseased).sum())
    months = rng.choice(len(departures), (_MONTHS, size), p=odds)
    return [*filter(None, (typical(histograms([departures[n] for n in m])) for m in months))]
