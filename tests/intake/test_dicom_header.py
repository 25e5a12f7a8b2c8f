"""Our walk over a header must meet what pydicom meets, and bound what pydicom builds."""

import io
import random
import struct
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement

from benchmarks.speed import costly_inputs as inputs
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Upload
from myopolar.intake import limits
from myopolar.intake.archives import as_member
from myopolar.intake.dicom.header import first, read_header, read_with_pixels, texts
from myopolar.intake.dicom.pixels import read_whole
from myopolar.intake.dicom.structure import Walk
from tests.intake.exports import inspect
from tests.intake.test_fuzz import damage

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# pydicom ships files in every encoding, and with the faults that its users have met.
ODDITIES = sorted((Path(pydicom.__file__).parent / "data").glob("*_files/*.dcm"))
BROKEN = {"badVR.dcm"}  # its NumberOfFrames is no number


def member(data):
    return as_member(Upload("a", data))


def with_pixels(data):
    return read_with_pixels(read_header(member(data)))


def public(dataset):
    return {
        e.keyword: e.value for e in dataset if e.keyword and not e.keyword.startswith("Overlay")
    }


def test_files_in_every_encoding_read_as_in_pydicom():
    assert len(ODDITIES) > 50
    for path in (path for path in ODDITIES if path.name not in BROKEN):
        expected = pydicom.dcmread(path, force=True)
        expected.pop("DataSetTrailingPadding", None)
        assert public(with_pixels(path.read_bytes())) == public(expected), path.name


@pytest.mark.parametrize("implicit", [False, True])
def test_values_that_are_read_without_pydicom_are_what_it_would_give(implicit):
    keywords = "ImageType SeriesDescription AccessionNumber StudyDate StudyTime SOPInstanceUID"
    keywords += " PixelSpacing InstanceNumber PatientName ImageComments"
    rng = random.Random(0)
    for _ in range(3000):
        keyword = rng.choice(keywords.split())
        value = bytes(rng.choices(b"0011223..--\\\\ +eA_\0\xe9", k=rng.randrange(7)))
        tag = pydicom.tag.Tag(keyword)
        vr = None if implicit else pydicom.datadict.dictionary_VR(tag)
        dataset = pydicom.Dataset(
            {tag: RawDataElement(tag, vr, len(value), value, 0, implicit, True)}
        )
        quick = texts(dataset, keyword)
        with suppress(ValueError, OverflowError):
            dataset[tag]  # from now on pydicom's own value is used
        assert texts(dataset, keyword) == quick, (keyword, value)


def test_only_the_functional_groups_that_are_asked_for_are_parsed():
    [data] = inputs.enhanced_pet(2).values()
    frames = read_header(member(data)).dataset.PerFrameFunctionalGroupsSequence
    assert isinstance(frames[0].get_item("PlanePositionSequence"), RawDataElement)
    assert frames == pydicom.dcmread(io.BytesIO(data)).PerFrameFunctionalGroupsSequence


def built(dataset):
    """What pydicom makes of every sequence that a keyword can reach."""
    count = len(dataset)
    for tag in [tag for tag in dataset.keys() if pydicom.datadict.dictionary_has_tag(tag)]:  # noqa: SIM118
        try:
            value = dataset[tag].value
        except Exception:
            continue
        if isinstance(value, pydicom.Sequence):
            count += sum(10 + built(item) for item in value)
    return count


@pytest.mark.parametrize(
    "name", ["rtplan.dcm", "test-SR.dcm", "nested_priv_SQ.dcm", "UN_sequence.dcm"]
)
def test_no_damage_makes_pydicom_build_more_than_was_counted(name):
    [data] = [path.read_bytes() for path in ODDITIES if path.name == name]
    data, rng, compared = data[Walk(data, 132, name, group=2).end :], random.Random(0), 0
    for _ in range(150):
        try:
            walk = Walk(damage(data, rng), 0, name)
            dataset = walk.parse()
        except (ValueError, LookupError, struct.error):
            continue
        assert built(dataset) <= walk.cost
        compared += 1
    assert compared > 20


def test_a_file_is_allowed_more_for_each_frame_that_it_describes():
    [data] = inputs.enhanced_pet(4000).values()
    assert read_header(member(data)).reaches_pixels
    elsewhere = data.replace(b"\x00\x52\x30\x92", b"\x00\x52\x29\x92")  # as shared groups
    with pytest.raises(TooLargeError, match="DICOM attributes"):
        read_header(member(elsewhere))


def test_no_file_is_parsed_until_all_have_passed(monkeypatch):
    parsed = []
    monkeypatch.setattr(pydicom.filereader, "read_sequence_item", lambda *_: parsed.append(1))
    with pytest.raises(TooLargeError, match=r"The study .* sequence items"):
        inspect(inputs.UPLOADS["1,000 DICOM files of 4,000 empty items"]())
    assert not parsed


def test_all_files_count_together_and_leave_room_for_wordy_slices(monkeypatch):
    slices = 48
    share = limits.STUDY_ATTRIBUTES.most * slices // limits.FILES.most
    monkeypatch.setattr(limits, "STUDY_ATTRIBUTES", replace(limits.STUDY_ATTRIBUTES, most=share))
    assert inspect(inputs.pet_export(slices)).heavy
    with pytest.raises(TooLargeError, match=r"The study .* DICOM attributes"):
        inspect(inputs.pet_export(2 * slices))


@pytest.mark.parametrize("tag", [0x2005140F, 0x50002600, 0x00180001], ids=hex)
@pytest.mark.parametrize("vr", ["SQ", "UC"])
def test_philips_repeating_and_unknown_attributes_count_too(tag, vr):
    inner = inputs.element(tag, bytes(400_000) if vr == "SQ" else b"\\" * 400_000, vr)
    more = inputs.sequence("PerFrameFunctionalGroupsSequence", [inner])
    with pytest.raises(TooLargeError, match="DICOM attributes"):
        read_header(member(inputs.dicom(inputs.pet_slice(0, more))))


def test_what_follows_the_pixels_is_not_parsed():
    trailer = inputs.element("DigitalSignaturesSequence", inputs.EMPTY_ITEM * 9, undefined=True)
    dataset = with_pixels(inputs.dicom(inputs.pet_slice() + trailer))
    assert max(dataset.keys()) == pydicom.tag.Tag("PixelData")


def test_pixels_that_claim_to_be_text_are_refused_before_they_are_split():
    header = inputs.dicom(inputs.pet_slice()).partition(b"\xe0\x7f\x10\x00OW")[0]
    data = header + inputs.element("PixelData", b"\\" * inputs.MB, "UC")
    tracemalloc.start()
    try:
        with pytest.raises(RefusedError, match="damaged"):
            read_whole(read_header(member(data)))
        assert tracemalloc.get_traced_memory()[1] < 4 * len(data)
    finally:
        tracemalloc.stop()


def test_a_broken_sequence_is_parsed_once_however_many_frames_ask():
    keyword = "SharedFunctionalGroupsSequence"
    broken = inputs.element(keyword, inputs.EMPTY_ITEM + b"\0\0")
    dataset = read_header(member(inputs.dicom(inputs.pet_slice(0, broken)))).dataset
    assert keyword in dataset
    assert not first(dataset, keyword)
    assert keyword not in dataset


def test_a_deflated_file_that_is_cut_short_is_refused():
    data = inputs.dicom(inputs.pet_slice(), uid.DeflatedExplicitVRLittleEndian)
    assert read_header(member(data)).reaches_pixels
    with pytest.raises(RefusedError, match="truncated"):
        read_header(member(data[:-20]))
