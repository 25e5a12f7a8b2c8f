"""The calibrators of an MRI bundle."""

from dataclasses import replace

import numpy as np
import pytest

from myopolar.domain.mde import PATTERNS
from myopolar.inference.mde.scoring import SliceScores
from myopolar_train.models.mde.calibration import fit_calibration
from myopolar_train.simulation.mri.studies import simulate


def test_stacks_that_a_rule_refuses_do_not_flatten_the_line_of_unreadable_slices():
    rng, case = np.random.default_rng(0), simulate(0)

    def scored(absent):
        truth = rng.choice(len(PATTERNS), 8)
        logits = rng.normal(3 * np.eye(len(PATTERNS))[truth])
        labelled = replace(case, patterns=[PATTERNS[index] for index in truth])
        return labelled, SliceScores([], logits, logits, np.full(8, absent))

    read, classes = [scored(False) for _ in range(60)], dict.fromkeys(PATTERNS, "simulated")
    alone, beside = (
        fit_calibration(cases, classes).unreadable for cases in (read, [*read, scored(True)])
    )
    assert alone.slope > 1
    assert (beside.slope, beside.intercept) == pytest.approx((alone.slope, alone.intercept))
