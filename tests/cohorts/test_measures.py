import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from app.cohorts.measures import agreement, auc, calibration_error


def test_agreement():
    assert agreement([1, 1, 0, 0, 1], [1, 0, 0, 0, 1]) == pytest.approx((0.8, 1, 2 / 3))
    assert np.isnan(agreement([0, 1], [0, 0]).sensitivity)


def test_calibration_error_weighs_each_bin_by_its_cases():
    probabilities, truth = [0.25] * 4 + [1.0] * 2, [1, 0, 0, 0, 1, 0]
    assert calibration_error(probabilities, truth) == pytest.approx(0.5 * 2 / 6)


def test_auc_with_ties_matches_scikit_learn_and_its_interval_the_bootstrap():
    rng = np.random.default_rng(0)
    truth = rng.random(300) < 0.3
    scores = (truth + rng.normal(0, 1, 300)).round()
    found = auc(scores, truth)
    assert found.value == pytest.approx(roc_auc_score(truth, scores))
    again = [auc(scores[rows], truth[rows]).value for rows in rng.integers(0, 300, (500, 300))]
    assert (found.low, found.high) == pytest.approx(np.percentile(again, [2.5, 97.5]), abs=0.01)


def test_auc_needs_both_classes():
    with pytest.raises(ValueError, match="each class"):
        auc([1, 2, 3], [1, 1, 1])
