import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from myopolar.cohorts import measures
from myopolar.cohorts.measures import agreement, auc, calibration_error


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


def test_delongs_comparison_matches_the_pairwise_definition():
    rng = np.random.default_rng(5)
    truth = rng.random(60) < 0.4
    one, other = (truth + rng.normal(0, sd, 60).round(1) for sd in (0.6, 1.5))
    wins = [np.sign(s[truth][:, None] - s[~truth]) / 2 for s in (one, other)]
    gaps = wins[0] - wins[1]
    error = np.sqrt(sum(m.var(ddof=1) / len(m) for m in (gaps.mean(axis=0), gaps.mean(axis=1))))
    found = measures.compare_aucs(one, other, truth)
    assert found.value == pytest.approx(gaps.mean())
    assert found.p == pytest.approx(2 * stats.norm.sf(abs(gaps.mean()) / error))
    assert measures.compare_aucs(one, one, truth) == (0, 0, 0, 1)


def test_the_brier_comparison_is_the_paired_t_test():
    rng = np.random.default_rng(6)
    truth, one, other = rng.random(25) < 0.5, rng.random(25), rng.random(25)
    expected = stats.ttest_rel((one - truth) ** 2, (other - truth) ** 2)
    found = measures.compare_briers(one, other, truth)
    assert found[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    assert found.value == pytest.approx(measures.brier(one, truth) - measures.brier(other, truth))


def test_a_proportion_of_none_still_has_an_interval():
    assert measures.proportion([False] * 10) == pytest.approx((0, 0, 0.2775, 10), abs=1e-4)
