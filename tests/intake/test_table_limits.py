"""A table within the limits costs little, whatever its shape."""

import tracemalloc

import pytest

from myopolar.domain.errors import RefusedError, TooLargeError
from tests.intake.costly_tables import PAST_THE_LIMIT, STYLES, altered_workbook, random_table
from tests.intake.exports import inspect

MOST_BYTES = 100_000_000


def peak_bytes(files):
    """The memory that it takes to read or refuse these files, and the refusal."""
    tracemalloc.start()
    try:
        inspect(files, "stress")
    except (RefusedError, TooLargeError) as error:
        return tracemalloc.get_traced_memory()[1], error
    else:
        return tracemalloc.get_traced_memory()[1], None
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", PAST_THE_LIMIT)
def test_a_costly_table_is_refused_in_bounded_memory(kind):
    peak, refusal = peak_bytes(PAST_THE_LIMIT[kind]())
    assert isinstance(refusal, TooLargeError)
    assert peak < MOST_BYTES


@pytest.mark.parametrize(
    ("tag", "added"),
    [
        (b"<styleSheet", b'<!DOCTYPE a [<!ENTITY b "c">]>'),
        (b"<fonts", b'<numFmts><numFmt numFmtId="0" formatCode="%s"/></numFmts>' % (b"[" * 5000)),
    ],
    ids=["entity", "number format"],
)
def test_markup_that_multiplies_work_is_refused(tag, added):
    with pytest.raises(RefusedError, match="not a workbook"):
        inspect(altered_workbook((STYLES, tag, added)), "stress")


def test_random_tables_take_memory_in_step_with_their_size():
    for seed in range(150):
        text = random_table(seed, cells=400)
        assert peak_bytes({"a.csv": text})[0] < 3_000_000 + 500 * len(text), seed
