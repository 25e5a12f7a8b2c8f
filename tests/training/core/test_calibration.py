import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from myopolar.domain.errors import RefusedError
from myopolar_train.core.calibration import calibrate, fit_line

SCORES = np.random.default_rng(0).normal(0, 2, 600)
DRAWS = np.random.default_rng(1).random(600)


def of_any_scale(scores, truth):
    line = calibrate(scores, truth, "simulated", 0.5, "even")
    return line.slope, line.intercept


def of_logits(scores, truth):
    return fit_line(scores, truth.astype(float), np.ones(1))


@pytest.mark.parametrize("scale", [0.3, 1, 20])
def test_the_line_is_the_logistic_regressions(scale):
    truth, scores = expit(SCORES - 1) > DRAWS, scale * SCORES
    fitted = LogisticRegression(C=100).fit(scores[:, None], truth)
    expected = fitted.coef_.item(), fitted.intercept_.item()
    assert of_any_scale(scores, truth) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("fit", [of_any_scale, of_logits])
def test_inverted_scores_are_refused(fit):
    with pytest.raises(RefusedError, match="1 means abnormal"):
        fit(-SCORES, expit(SCORES) > DRAWS)


@pytest.mark.parametrize("fit", [of_any_scale, of_logits])
@pytest.mark.parametrize("way", [1, -1])
def test_scores_that_tell_nothing_give_the_prevalence(fit, way):
    truth = DRAWS < 0.3
    slope, intercept = fit(way * SCORES, truth)
    assert slope > 0
    assert expit(slope * np.array([-2, 2]) + intercept) == pytest.approx(truth.mean(), abs=0.05)
