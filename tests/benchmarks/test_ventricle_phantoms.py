import numpy as np

from benchmarks.accuracy.ventricle.phantoms import PhantomTrial, trial
from benchmarks.accuracy.ventricle.tables import phantom_table


def test_phantoms_apart_from_training_are_recovered():
    trials = [trial("development", number) for number in range(30)]
    assert all(one.correct or one.flagged for one in trials[:15])
    assert sum(one.correct for one in trials) >= 28  # number 25 has its base 6.7 mm off
    assert np.nanmean([abs(one.ef_error) for one in trials]) < 5


def test_the_table_tells_wrong_fits_from_flagged_ones():
    errors = [(1, 1), (9, 1), (1, -7), (np.nan, np.nan)]
    trials = [PhantomTrial("pet", 0, 100, axis, base, 2, 3, 0.1) for axis, base in errors]
    assert "| All | 4 | 1 | 1 | 2 |" in phantom_table(trials)
