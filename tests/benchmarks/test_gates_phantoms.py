import pytest

from benchmarks.accuracy.gates import trial


@pytest.mark.parametrize("number", [409, 559])
def test_a_small_heart_with_a_still_apex_is_seen_to_beat(number):
    found = trial("development", number)
    assert (found.still, found.edv_ml < 40, found.placed) == ("apical", True, True)
