"""The shipped starter against its targets. It was not fitted on these seeds."""

import numpy as np
import pytest

from benchmarks.accuracy.model.patients import measure_patients
from benchmarks.accuracy.model.real_uptake import measure_real_uptake
from benchmarks.accuracy.model.simulated import compare_localization, measure_simulated
from myopolar.inference.bundle import STARTERS
from myopolar_train.simulation.maps.fields import Draw
from myopolar_train.simulation.maps.studies import simulate
from tests.inference.hearts import analyser, starter


def test_on_real_patients(real_data):
    found = measure_patients(analyser(), real_data / "spectf" / "cohort.csv")
    assert (found.studies, found.nondiagnostic) == (80, 0)
    assert found.aucs["Study probability"].value >= 0.80
    assert found.calls.specificity >= 0.70


@pytest.mark.parametrize("spread", ["independent", "smooth"])
@pytest.mark.parametrize("segmental", [False, True])
def test_on_maps_drawn_from_real_uptake(spread, segmental):
    found = measure_real_uptake(analyser(), Draw(np.random.default_rng(11), 300), spread, segmental)
    assert found.called_normal >= 0.85
    assert found.territory[0] >= 0.90
    assert found.territory[1] >= 0.75
    assert found.patch[0] >= 0.90


def test_on_unseen_simulated_studies():
    found = measure_simulated(analyser(), simulate(np.random.default_rng(12), 10_000))
    assert found.phases["stress"].maps.agreement > 0.912
    assert found.phases["rest"].maps.agreement > 0.893
    assert max(found.calibration_errors.values()) <= 0.03
    assert found.nondiagnostic <= 10
    for phase in found.phases.values():
        assert phase.segments.sensitivity >= 0.80
        assert phase.segments.specificity >= 0.94
        assert min(phase.vessels) >= 0.88


def test_the_starter_localizes_by_the_best_method():
    areas = compare_localization(starter(), simulate(np.random.default_rng(13), 120))
    assert max(areas, key=areas.get) == starter().manifest.networks["stress"].localization
    assert areas["keep-one"][0] > 0.8
    assert areas["logit-drop"][0] > 0.6


def test_every_shipped_model_together_fits_in_a_wheel():
    package = STARTERS["perfusion"].parent
    shipped = {*package.rglob("starter/*"), *package.rglob("*.onnx")}
    assert 1_000_000 < sum(path.stat().st_size for path in shipped) < 10_000_000
