import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myopolar.domain.errors import RefusedError
from myopolar_train.core.splits import assign_folds, cross_validation, hold_out


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.booleans())), st.integers(2, 6), st.integers(0, 9))
def test_no_patient_is_on_both_sides_and_each_row_is_tested_once(rows, count, seed):
    patients, labels = zip(*rows, *((patient, False) for patient in range(count)), strict=True)
    splits = list(cross_validation(patients, labels, count, seed))
    for fitted, tested in splits:
        assert len(tested)
        assert len(fitted) + len(tested) == len(patients)
        assert not {patients[row] for row in fitted} & {patients[row] for row in tested}
    assert sorted(np.concatenate([tested for _, tested in splits])) == list(range(len(patients)))


def test_a_rare_class_is_shared_evenly():
    labels = np.arange(103) < 8
    folds = assign_folds(range(103), labels, 4, seed=0)
    assert np.bincount(folds[labels]).tolist() == [2, 2, 2, 2]
    assert np.ptp(np.bincount(folds)) == 1


def test_the_seed_decides_the_split():
    first, again, other = (hold_out(range(50), np.zeros(50), 5, s)[1].tolist() for s in (1, 1, 2))
    assert first == again != other
    assert len(first) == 10


def test_fewer_patients_than_folds_are_refused():
    with pytest.raises(RefusedError, match="2 patients cannot be split 4 ways"):
        assign_folds(["a", "a", "b", "b"], [0, 1, 0, 1], 4, seed=0)
