"""Whatever the bytes, intake gives a sound study or one of our own errors."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Submission
from myopolar.intake import perfusion
from tests.intake.drawing import draw, saved
from tests.intake.exports import COUNTS, compressed, encoded, pet, spect, submit, zipped
from tests.intake.test_map_files import GRIDS, SEGMENT_FILES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROUNDS = 100
TOKENS = [b"\0", b"\xff\xff", b"-", b",", b";", b"\n", b'"', b"\\", b"nan", b"9e99", b"0", b" "]


SAMPLES = {
    "spect": lambda: {"a": spect(PatientAge="064Y", PatientSize=1.7, PatientWeight=70)},
    "gated": lambda: {"a": spect(counts=np.stack([COUNTS] * 2))},
    "pet": lambda: {str(index): file for index, file in enumerate(pet(counts=COUNTS[:3]))},
    "rle": lambda: {"a": compressed(spect(), uid.RLELossless)},
    "jpeg-ls": lambda: {"a": compressed(spect(), uid.JPEGLSLossless)},
    "jpeg-2000": lambda: {"a": compressed(spect(), uid.JPEG2000Lossless)},
    "jpeg": lambda: {"a": compressed(spect(), uid.JPEGLosslessSV1)},
    "zip": lambda: {"a": zipped({"b": zipped({"c": spect()})})},
    "png": lambda: {"a": saved(draw(size=60, ink=None))},
    "segments": lambda: {"a.csv": SEGMENT_FILES["numbered.csv"]},
    **{
        name: lambda name=name: {name: GRIDS[name]}
        for name in ("pandas.csv", "european.csv", "book.xlsx", "array.npy", "list.json")
    },
}


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(min(len(data), rng.choice([1200, len(data)])) + 1)
        token = rng.choice([*TOKENS, rng.randbytes(1), rng.randbytes(4)])
        data[at : at + rng.choice([len(token)] * 6 + [0, 9, len(data)])] = token
    return bytes(data)


def check(submission):
    try:
        perfusion.inspect(submission)
        study = perfusion.read(submission)
    except (RefusedError, TooLargeError) as error:
        str(error).encode()
        return False
    voxels = [v for volume in study.volumes for v in (volume.summed, volume.gated) if v]
    arrays = [polar.values for polar in study.maps] + [v.counts for v in voxels]
    assert arrays
    assert all(np.isfinite(array).all() and array.min() >= 0 for array in arrays)
    assert all(abs(np.linalg.det(v.affine)) > 0 for v in voxels)
    study.identity.model_dump_json()
    return True


def fuzz(kind, rounds, seed=0):
    files = {name: encoded(data) for name, data in SAMPLES[kind]().items()}
    assert check(submit(files, "stress", raw_uptake=True))
    rng = random.Random(seed)
    outcomes = []
    for _ in range(rounds):
        name = rng.choice(list(files))
        damaged = files | {name: damage(files[name], rng)}
        outcomes.append(check(submit(damaged, "stress", raw_uptake=True)))
    return outcomes


@pytest.mark.parametrize("kind", SAMPLES)
def test_damaged_files(kind):
    assert not all(fuzz(kind, ROUNDS))


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@given(st.sampled_from(["values", "segments", "layout", "pose", "scale", "file"]), JSON)
def test_any_json(field, value):
    check(Submission(json.dumps({"maps": [{"phase": "rest", field: value}]}).encode()))
