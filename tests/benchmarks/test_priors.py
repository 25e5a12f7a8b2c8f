import numpy as np

from benchmarks.accuracy.priors import is_found, trial
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.maps.visits import visits


def test_a_deep_new_defect_is_found_and_an_unchanged_patient_is_seldom_called_changed():
    analyser = PerfusionAnalyser(Bundle.read(STARTERS["perfusion"]), "cpu")
    trials = [trial(analyser, one) for one in visits(np.random.default_rng(3), 100)]
    assert np.mean([bool(one.unchanged.changes) for one in trials]) < 0.15
    assert np.mean([is_found(one.worse, one.lost) for one in trials if one.lost.max() > 0.3]) > 0.9
