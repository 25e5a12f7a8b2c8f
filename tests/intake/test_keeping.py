import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import perfusion
from myopolar.intake.keeping import to_store
from tests.intake.drawing import draw, saved
from tests.intake.exports import COUNTS, encoded, image, pet, spect, submit, tracer, zipped

NOISE = np.random.default_rng(1).integers(1, 3000, (8, 64, 64)).astype(np.uint16)
RAW = ["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"]


def deflated(dataset):
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return dataset


def ct(number=0, **attributes):
    own = {"SeriesInstanceUID": "1.2.9", "InstanceNumber": number, **attributes}
    return image(uid.CTImageStorage, NOISE[number], **own)


FDG, MIBI = ({"RadiopharmaceuticalInformationSequence": tracer(name)} for name in ("FDG", "MIBI"))
NOTED = {
    "projections": spect("Rest", NOISE, ImageType=RAW, AcquisitionTime="0900"),
    "planar": spect("Stress", NOISE, ImageType=["ORIGINAL", "PRIMARY", "STATIC"]),
    "CT 0": ct(0),
    "CT 1": ct(1),
    "CT with a long header": ct(2, ImageComments="a" * 9000, TextValue="a" * 40_000),
    "bone": spect("Bone SPECT", NOISE),
    "brain": spect("Tomo", NOISE, BodyPartExamined="BRAIN"),
    "oncology": pet("WB", NOISE, **FDG)[0],
    "viewer.exe": b"MZ" + NOISE.tobytes(),
}
KEPT = {
    "reslice": spect("Stress SA"),
    "other tracer": spect("Stress FDG?", SeriesNumber=2),
    "stated tracer": spect("Stress", SeriesNumber=3, **FDG),
    "wrong body part": spect("Rest", BodyPartExamined="LIVER"),
    "parathyroid": spect("Parathyroid", **MIBI),
    "unlabelled PET": pet("Series 4", RadiopharmaceuticalInformationSequence=None)[0],
    "by its label no uptake": spect("Stress MIP"),
    "no ImageType": spect("Rest", ImageType=None),
    "screenshot": image(uid.SecondaryCaptureImageStorage, COUNTS[0]),
    "deflated CT": deflated(ct(3)),
    "rest.png": saved(draw(size=60)),
    "rest.csv": "EF,61\nEDV,90\n",
    "notes.docx": zipped({"[Content_Types].xml": "<a/>" * 50}),
}
OTHERS = {name: encoded(file) for name, file in (NOTED | KEPT).items()}
STRESS = {"stress": encoded(spect("Stress", AcquisitionTime="1100"))}


def stored(submission):
    return to_store(submission, perfusion.inspect(submission).needed_bytes)


def test_only_what_no_revision_could_read_is_cut():
    kept = stored(submit({"a.zip": zipped(STRESS | OTHERS, zipfile.ZIP_STORED)}))
    files = {upload.name.removeprefix("a.zip/"): upload.data for upload in kept.uploads}
    assert {name for name in files if files[name] != (STRESS | OTHERS)[name]} == {*NOTED}
    assert all(NOISE[0, -1].tobytes() not in files[name] for name in NOTED)
    assert sum(len(files[name]) for name in NOTED) < 60_000


@given(st.sets(st.sampled_from(sorted(OTHERS))), st.integers(0, 2), st.sampled_from([0, 8]))
def test_what_is_stored_reads_as_what_was_sent(names, depth, compression):
    files = STRESS | {name: OTHERS[name] for name in sorted(names)}
    for _ in range(depth):
        files = {"a.zip": zipped(files, compression)}
    try:
        kept = stored(sent := submit(files))
    except RefusedError:
        assert not depth  # a table sent by itself is taken for a map
        return
    before, after = perfusion.read(sent), perfusion.read(kept)
    for field in ("identity", "series", "findings"):
        assert getattr(after, field) == getattr(before, field)
    assert np.array_equal(after.volumes[0].summed.counts, before.volumes[0].summed.counts)
    assert sum(len(u.data) for u in kept.uploads) <= sum(len(u.data) for u in sent.uploads)


def test_the_note_of_projections_still_gives_their_phase():
    unlabelled = spect("Recon", NOISE, AcquisitionTime="0900")
    kept = stored(submit(STRESS | {"recon": unlabelled, "raw": OTHERS["projections"]}))
    assert len(kept.uploads[2].data) < 2000
    assert [volume.acquisition.phase for volume in perfusion.read(kept).volumes] == [
        "stress",
        "rest",
    ]


@pytest.mark.parametrize("name", ["projections", "CT 0"])
def test_a_second_copy_is_cut_like_the_first(name):
    _, first, second = stored(submit(STRESS | {"a": OTHERS[name], "b": OTHERS[name]})).uploads
    assert len(first.data) == len(second.data) < 2000


def test_each_file_keeps_the_phase_that_it_was_sent_as():
    zips = (zipped({"a": spect("Tomo", counts), "b": ct()}) for counts in (COUNTS, COUNTS + 1))
    sent = Submission(uploads=tuple(map(Upload, ("1.zip", "2.zip"), zips, ("rest", "stress"))))
    assert [u.phase for u in stored(sent).uploads] == ["rest", "rest", "stress", "stress"]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_zip_stays_if_it_is_smaller_or_an_unread_file_is_damaged(damaged):
    files = STRESS | {"CT": ct(), "screenshot": image(uid.SecondaryCaptureImageStorage, NOISE * 0)}
    data = bytearray(zipped(files, zipfile.ZIP_STORED if damaged else zipfile.ZIP_DEFLATED))
    data[data.index(b"PK\x01\x02") - 1] ^= damaged
    assert stored(sent := submit([bytes(data)])) == sent
