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


def test_auc_with_ties_matches_scikit_learn_and_its_interval_is_near_the_bootstraps():
    rng = np.random.default_rng(0)
    truth = rng.random(300) < 0.3
    scores = (truth + rng.normal(0, 1, 300)).round()
    found = auc(scores, truth)
    assert found.value == pytest.approx(roc_auc_score(truth, scores))
    again = [auc(scores[rows], truth[rows]).value for rows in rng.integers(0, 300, (500, 300))]
    low, high = np.percentile(again, [2.5, 97.5])
    assert 1 <= (found.high - found.low) / (high - low) < 1.25
    assert (found.low + found.high) / 2 == pytest.approx((low + high) / 2, abs=0.01)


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


def test_the_brier_comparison_is_the_paired_t_test():
    rng = np.random.default_rng(6)
    truth, one, other = rng.random(25) < 0.5, rng.random(25), rng.random(25)
    expected = stats.ttest_rel((one - truth) ** 2, (other - truth) ** 2)
    found = measures.compare_briers(one, other, truth)
    assert found[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    assert found.value == pytest.approx(measures.brier(one, truth) - measures.brier(other, truth))


def test_a_proportion_of_none_still_has_an_interval():
    assert measures.proportion([False] * 10) == pytest.approx((0, 0, 0.2775, 10), abs=1e-4)


def test_no_interval_shrinks_to_a_point():
    truth = np.arange(24) < 12
    assert auc(truth, truth) == pytest.approx((1, 0.84, 1), abs=0.01)
    assert auc(~truth, truth) == pytest.approx((0, 0, 0.16), abs=0.01)
    tied = auc(np.zeros(24), truth)
    assert tied.low < 0.3 < 0.7 < tied.high
    for compare in (measures.compare_aucs, measures.compare_briers):
        same = compare(truth, truth, truth)
        assert (same.value, same.p, same.low) == (0, 1, -same.high)
        assert same.high > 0.02
    assert measures.interval(0.9996, 1, "{:.3f}") == "0.9996 to 1.0000"
    assert measures.interval(0.996, 1, "{:.0%}") == "99.6% to 100.0%"
    assert measures.interval(-0.0002, 0.0003, "{:+.3f}") == "-0.0002 to +0.0003"


@pytest.mark.parametrize(("area", "spread"), [(0.7, 1), (0.97, 1), (0.995, 2.5)])
def test_an_aucs_interval_covers_the_true_area_in_24_patients(area, spread):
    rng, truth = np.random.default_rng(1), np.arange(24) < 12
    shift = stats.norm.ppf(area) * np.hypot(1, spread)
    cohorts = np.where(truth, rng.normal(shift, spread, (300, 24)), rng.normal(0, 1, (300, 24)))
    found = [auc(scores, truth) for scores in cohorts]
    assert 0.91 < np.mean([each.low <= area <= each.high for each in found]) < 0.99


def test_bland_altman_and_correlation_match_the_textbook_on_even_errors():
    rng = np.random.default_rng(2)
    theirs = rng.uniform(30, 80, 200)
    ours = theirs + rng.uniform(-8, 4, 200)
    bias, lower, upper = measures.bland_altman(ours, theirs)
    assert bias[1:] == pytest.approx(stats.ttest_rel(ours, theirs).confidence_interval())
    sd = np.std(ours - theirs, ddof=1)
    assert (bias.value - lower.value, upper.value - bias.value) == pytest.approx(
        [1.96 * sd] * 2, 1e-3
    )
    assert upper.high - upper.value == pytest.approx(1.97 * sd * np.sqrt(3 / 200), rel=0.02)
    pearson = stats.pearsonr(ours, theirs)
    expected = (pearson.statistic, *pearson.confidence_interval())
    assert measures.correlation(ours, theirs) == pytest.approx(expected)


def test_figures_that_are_all_equal_still_have_intervals():
    scores = np.arange(24) % 5
    for line in (*measures.bland_altman(scores, scores), measures.correlation(scores, scores)):
        assert line.high - line.low > 0.01
    assert measures.correlation(scores, scores * 0) is None
