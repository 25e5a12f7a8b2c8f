"""Whatever the bytes, intake gives a sound study or one of our own errors, for bounded work."""

import dataclasses
import gzip
import json
import random
import time
import tracemalloc
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from benchmarks.speed import costly_inputs as inputs
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Submission
from myopolar.intake import perfusion
from myopolar.intake.mde import survey
from tests.intake.drawing import draw, saved
from tests.intake.exports import COUNTS, compressed, encoded, pet, spect, submit, zipped
from tests.intake.test_map_files import GRIDS, SEGMENT_FILES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROUNDS = 100
SWELLING_ROUNDS = 8
MOST_BYTES = 100_000_000
MOST_CPU_S = 30  # far more than any takes, and far less than a quadratic parser would
TOKENS = [b"\0", b"\xff\xff", b"-", b",", b";", b"\n", b'"', b"\\", b"nan", b"9e99", b"0", b" "]
HUGE = [b"\xff\x7f", b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"\0\0\0\x10", b"99999999"]
REQUEST = {
    "patient": {"id": "P1", "birth_date": "1960-02-29"},
    "scale": [[0, 0, 0], [255, 255, 255]],
    "maps": [{"values": [[50, 60.5, 70, 80]] * 3, "layout": {"first_angle_deg": 90}}],
}


def in_syntax(dataset, syntax):
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


SAMPLES = {
    "spect": lambda: {"a": spect(PatientAge="064Y", PatientSize=1.7, PatientWeight=70)},
    "gated": lambda: {"a": spect(counts=np.stack([COUNTS] * 2))},
    "pet": lambda: {str(index): file for index, file in enumerate(pet(counts=COUNTS[:3]))},
    "rle": lambda: {"a": compressed(spect(), uid.RLELossless)},
    "jpeg-ls": lambda: {"a": compressed(spect(), uid.JPEGLSLossless)},
    "jpeg-2000": lambda: {"a": compressed(spect(), uid.JPEG2000Lossless)},
    "jpeg": lambda: {"a": compressed(spect(), uid.JPEGLosslessSV1)},
    "enhanced": lambda: inputs.enhanced_pet(12, gates=4),
    "deflated": lambda: {"a": in_syntax(spect(), uid.DeflatedExplicitVRLittleEndian)},
    "implicit": lambda: {"a": in_syntax(spect(), uid.ImplicitVRLittleEndian)},
    "stored-zip": lambda: {"a": zipped({"b/c": spect(), "d.txt": "e"}, zipfile.ZIP_STORED)},
    "jpg": lambda: {"a": saved(draw(size=120, ink=None), "JPEG")},
    "nifti": lambda: {"a.nii": inputs.nifti()},
    "nifti-gzip": lambda: {"a.nii.gz": gzip.compress(inputs.nifti(), mtime=0)},
    "request": lambda: {"a.json": json.dumps(REQUEST)},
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


def swell(data, rng, size=200_000):
    """Repeat a few bytes until there are many, or make a size or a count vast."""
    at = rng.randrange(min(len(data), rng.choice([100, 1200, len(data)])))
    if rng.random() < 0.3:
        token = rng.choice(HUGE)
        return data[:at] + token + data[at + len(token) :]
    piece = rng.choice(
        [data[at : at + rng.choice([1, 2, 4, 8, 12, rng.randint(1, 99)])], *TOKENS[:2]]
    )
    return data[:at] + piece * (size // len(piece)) + data[at:]


@contextmanager
def bounded():
    started = time.thread_time()
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()
    assert time.thread_time() - started < MOST_CPU_S


def check(submission):
    reader = survey if submission.kind == "mde" else perfusion
    try:
        reader.inspect(submission)
        study = reader.read(submission)
    except (RefusedError, TooLargeError) as error:
        str(error).encode()
        return False
    if reader is survey:
        assert np.isfinite(study.stack.pixels).all()
        return True
    voxels = [v for volume in study.volumes for v in (volume.summed, volume.gated) if v]
    arrays = [polar.values for polar in study.maps] + [v.counts for v in voxels]
    assert arrays
    assert all(np.isfinite(array).all() and array.min() >= 0 for array in arrays)
    assert all(abs(np.linalg.det(v.affine)) > 0 for v in voxels)
    study.identity.model_dump_json()
    return True


def altered(kind, alter, rounds, seed=0):
    """Submissions of a good sample, each with one of its files altered."""

    def submission(files):
        if kind.startswith("nifti"):
            return dataclasses.replace(submit(files), kind="mde")
        return submit(files, "stress", raw_uptake=True)

    files = {name: encoded(data) for name, data in SAMPLES[kind]().items()}
    assert check(submission(files))
    rng = random.Random(seed)
    for _ in range(rounds):
        name = rng.choice(list(files))
        yield submission(files | {name: alter(files[name], rng)})


@pytest.mark.parametrize("kind", SAMPLES)
def test_damaged_files(kind):
    assert {*map(check, altered(kind, damage, ROUNDS))} >= {False}


@pytest.mark.parametrize("kind", SAMPLES)
def test_swollen_files_take_bounded_time_and_memory(kind):
    for submission in altered(kind, swell, SWELLING_ROUNDS):
        with bounded():
            check(submission)


COUNTED = st.sampled_from([0, 1, 3, 8, 16, 9999, 65535])
MEASURED = st.lists(st.sampled_from([0, 1, -1, 4, 1e-30, 1e30]), max_size=7)
GEOMETRY = {
    **dict.fromkeys(("Rows", "Columns", "NumberOfSlices", "NumberOfTimeSlots"), COUNTED),
    **dict.fromkeys(("SamplesPerPixel", "BitsAllocated", "BitsStored"), COUNTED),
    **dict.fromkeys(("SliceVector", "TimeSlotVector"), st.lists(COUNTED, min_size=15, max_size=16)),
    **dict.fromkeys(("PixelSpacing", "SpacingBetweenSlices", "RescaleSlope"), MEASURED),
    "NumberOfFrames": COUNTED | st.sampled_from([-1, 2**31 - 1]),
}


@settings(max_examples=150)
@given(st.data(), st.lists(st.sampled_from(list(GEOMETRY)), min_size=1, max_size=3))
def test_any_geometry(data, keywords):
    changes = {keyword: data.draw(GEOMETRY[keyword]) for keyword in keywords}
    submission = submit([spect(counts=np.stack([COUNTS] * 2), **changes)])
    with bounded():
        check(submission)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@given(st.sampled_from(["values", "segments", "layout", "pose", "scale", "file"]), JSON)
def test_any_json(field, value):
    check(Submission(json.dumps({"maps": [{"phase": "rest", field: value}]}).encode()))
