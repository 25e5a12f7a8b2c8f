"""Floors under the shipped starter, with a margin for a rebuild. It saw none of these seeds."""

import numpy as np
import pytest

from benchmarks.accuracy.model.patients import measure_patients
from benchmarks.accuracy.model.real_pairs import measure_real_pairs, real_pairs
from benchmarks.accuracy.model.real_uptake import measure_real_uptake
from benchmarks.accuracy.model.simulated import (
    compare_localization,
    measure_simulated,
    measure_verdicts,
)
from myopolar.inference.bundle import STARTERS
from myopolar_train.simulation.maps.fields import Draw
from myopolar_train.simulation.maps.studies import COMBINATIONS, simulate
from tests.inference.hearts import analyser, starter


def test_on_real_patients(real_data):
    found = measure_patients(analyser(), real_data / "spectf" / "cohort.csv")
    assert (found.studies, found.nondiagnostic) == (80, 0)
    assert found.aucs["Study probability"].value >= found.aucs["Lowest segment of either map"].value
    # Of 40 abnormal reads, and of 40 normal ones.
    assert found.verdicts[True, "normal"] <= 6
    assert found.verdicts[True, "abnormal"] >= 22
    assert found.verdicts[False, "normal"] >= 20
    assert found.verdicts[False, "abnormal"] <= 6


def test_on_pairs_made_from_real_volumes(real_data):
    """Eighteen pairs from the evenest heart: enough to catch a collapse, and no more."""
    pairs = [*real_pairs(real_data / "spect" / "rest-4.dcm", np.random.default_rng(14), 2)]
    for found in measure_real_pairs(analyser(), pairs).values():
        assert found.untouched_normal >= 0.6
        assert found.placed[0] >= 0.5
        assert found.not_normal[1] >= 0.5


@pytest.mark.parametrize("spread", ["independent", "smooth"])
@pytest.mark.parametrize("segmental", [False, True])
def test_on_maps_drawn_from_real_uptake(spread, segmental):
    found = measure_real_uptake(analyser(), Draw(np.random.default_rng(11), 300), spread, segmental)
    # The phases are two patients' maps, and a smooth change between grids looks like ischaemia.
    assert found.called_normal >= (0.55 if (spread, segmental) == ("smooth", False) else 0.82)
    assert found.territory[0] >= 0.90
    assert found.territory[1] >= 0.75
    assert found.patch[0] >= 0.90


def test_on_unseen_simulated_pairs():
    found = measure_simulated(analyser(), simulate(np.random.default_rng(12), 3000))
    assert max(found.calibration_errors.values()) <= 0.03
    assert found.nondiagnostic <= 5
    for phase in found.phases.values():
        assert phase.maps.agreement >= 0.90
        assert phase.segments.sensitivity >= 0.75
        assert phase.segments.specificity >= 0.92
        assert min(phase.vessels) >= 0.85


@pytest.mark.parametrize("name", COMBINATIONS)
def test_on_each_combination_of_views(name):
    simulated = simulate(np.random.default_rng(15), 1500, None, COMBINATIONS[name])
    found = measure_verdicts(analyser(), simulated)
    assert found.auc >= 0.95
    assert found.calibration_error <= 0.04  # so few studies add 0.015 by chance
    assert found.falsely_normal <= 0.08
    assert found.falsely_abnormal <= 0.14
    assert found.equivocal <= 0.17 or name == "rest"  # rest alone is never normal


def test_the_starter_localizes_by_the_best_method():
    areas = compare_localization(starter(), simulate(np.random.default_rng(13), 120))
    assert max(areas, key=areas.get) == starter().manifest.networks["stress"].localization
    assert areas["keep-one"][0] > 0.8
    assert areas["logit-drop"][0] > 0.6


def test_every_shipped_model_together_fits_in_a_wheel():
    package = STARTERS["perfusion"].parent
    shipped = {*package.rglob("starter/*"), *package.rglob("*.onnx")}
    assert 1_000_000 < sum(path.stat().st_size for path in shipped) < 10_000_000
