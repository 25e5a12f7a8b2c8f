import copy
import gzip
import io
import random
import zipfile
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Submission, Upload
from myopolar.inference import pipeline
from myopolar.intake.mde.survey import read
from myopolar.intake.study_kind import kind_of_study
from tests.mri import dicom_files, healthy, infarct, nifti, series, submission_of

SAMPLES = Path(__file__).parents[2] / "samples"


def study_of(images, request=b"{}"):
    return read(submission_of(dicom_files(images), request))


def is_same(pixels, expected):
    """Up to scale, offset and rounding."""
    expected = getattr(expected, "pixels", expected)
    return pixels.shape == expected.shape and np.corrcoef(pixels.flat, expected.flat)[0, 1] > 0.9999


def codes(study):
    return [finding.code for finding in study.findings]


def test_a_series_is_read_in_order_whatever_the_order_of_its_files():
    images = series()
    random.Random(0).shuffle(images)
    study = study_of(images)
    assert is_same(study.stack.pixels, infarct())
    assert study.stack.spacing_mm == pytest.approx(infarct().spacing_mm, abs=1e-3)
    assert (study.identity.patient.id, study.identity.origin) == ("SIMULATED-1", "simulated")
    assert not study.findings


def test_slices_keep_the_scanners_numbering_from_either_end():
    images = series()
    for image in images:
        image.InstanceNumber = 9 - image.InstanceNumber
    assert is_same(study_of(images).stack.pixels, infarct().pixels[::-1])


def test_a_series_for_each_breath_hold_is_one_stack_and_a_repeat_replaces_the_first():
    images = [series(tag=n + 1, SeriesDescription=f"DE SAX {n}")[n] for n in range(8)]
    study = study_of(images)
    assert is_same(study.stack.pixels, infarct())
    again = replace(healthy(), spacing_mm=infarct().spacing_mm)
    study = study_of([*images, series(again, tag=20, SeriesDescription="DE SAX 3")[3]])
    assert is_same(study.stack.pixels[3], again.pixels[3])
    assert codes(study) == ["repeated-slices"]


def test_a_missing_slice_is_named():
    images = series()
    assert codes(study_of(images[:3] + images[4:])) == ["missing-slices"]


def test_of_a_whole_export_the_phase_sensitive_short_axis_is_used():
    export = [
        *series(healthy(), tag=1, SeriesDescription="cine_tf2d_retro SAX"),
        *series(healthy(), tag=2, SeriesDescription="DE_tfl_psir 4ch_PSIR")[:1],
        *series(tag=3, SeriesDescription="DE_tfl_psir SAX_PSIR"),
        *series(healthy(), tag=4, SeriesDescription="DE_tfl_psir SAX_MAG"),
    ]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in (dicom_files(export) | {"README.pdf": b"%PDF"}).items():
            archive.writestr(name, data)
    study = read(submission_of({"export.zip": buffer.getvalue()}))
    assert is_same(study.stack.pixels, infarct())
    assert [choice.series_uid for choice in study.series if choice.used] == ["1.2.3"]
    assert len(study.series) == 5
    assert is_same(study_of(export, b'{"series": "1.2.4"}').stack.pixels, healthy())


def test_magnitude_and_real_images_in_one_series_are_told_apart():
    magnitude = replace(healthy(), spacing_mm=infarct().spacing_mm)
    real = series(tag=1, ImageType=["ORIGINAL", "PRIMARY", "R_IR", "R", "IR"])
    modulus = series(magnitude, tag=2, ImageType=["ORIGINAL", "PRIMARY", "M_FFE", "M", "FFE"])
    for image in modulus:
        image.SeriesInstanceUID = "1.2.1"
    assert is_same(study_of(real + modulus).stack.pixels, infarct())


def philips(kind):
    return {"ImageType": ["ORIGINAL", "PRIMARY", kind, *kind.split("_")]}


def reference(**attributes):
    """Acquired after the inverted image, and with no scar to see."""
    return series(replace(healthy(), spacing_mm=infarct().spacing_mm), tag=2, **attributes)


@pytest.mark.parametrize("one_series", [True, False])
@pytest.mark.parametrize("label", ["PSIR_TFE_BH SA", "LGE SA"])
@pytest.mark.parametrize(
    ("inverted", "not_inverted"),
    [
        (philips("M_IR"), philips("M_FFE")),
        ({"FlipAngle": 25}, {"FlipAngle": 5}),
        ({}, {"InversionTime": None}),
        ({}, {"InversionTime": 1200}),
    ],
)
def test_the_reference_of_a_psir_scan_is_never_read(inverted, not_inverted, label, one_series):
    images = series(tag=1, SeriesDescription=label, **inverted)
    images += reference(SeriesDescription=label, **not_inverted)
    for image in images if one_series else ():
        image.SeriesInstanceUID = "1.2.1"
    study = study_of(images)
    assert is_same(study.stack.pixels, infarct())
    [left] = [choice for choice in study.series if not choice.used]
    assert "reference images" in left.reason


def test_philips_late_enhancement_with_no_reference_is_read():
    images = series(SeriesDescription="IR_TFE_BH SA LGE", **philips("M_FFE"))
    assert is_same(study_of(images).stack.pixels, infarct())


@pytest.mark.parametrize("label", ["sax", "DB PSIR SA"])
def test_named_bright_blood_late_enhancement_outranks_a_longer_stack(label):
    study = study_of(series(tag=1)[:6] + reference(SeriesDescription=label))
    assert is_same(study.stack.pixels, infarct().pixels[:6])


def item(**elements):
    (dataset := Dataset()).update(elements)
    return [dataset]


def enhanced(images):
    whole = copy.deepcopy(images[0])
    whole.SOPClassUID = uid.EnhancedMRImageStorage
    frames = np.stack([image.pixel_array for image in images])
    whole.set_pixel_data(frames, "MONOCHROME2", 12)
    whole.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=whole.PixelSpacing),
        PlaneOrientationSequence=item(ImageOrientationPatient=whole.ImageOrientationPatient),
        MRModifierSequence=item(InversionTimes=[280.0]),
    )
    whole.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient))[0]
        for image in images
    ]
    return whole


def test_an_enhanced_multi_frame_file_gives_the_same_stack():
    images = series(SeriesDescription="SA", ScanningSequence=None, InversionTime=None)
    assert is_same(study_of([enhanced(images)]).stack.pixels, infarct())


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_the_reference_in_an_enhanced_philips_file_is_not_taken_for_a_repeat(syntax):
    whole = enhanced(series() + reference())
    whole.file_meta.TransferSyntaxUID = syntax
    for index, own in enumerate(whole.PerFrameFunctionalGroupsSequence):
        block = own.private_block(0x2005, "Philips MR Imaging DD 005", create=True)
        block.add_new(0x0F, "SQ", item(**philips("M_IR" if index < 8 else "M_FFE")))
    assert is_same(study_of([whole]).stack.pixels, infarct())


def test_inverted_grey_is_turned_back():
    negative = replace(infarct(), pixels=-infarct().pixels)
    images = series(negative, PhotometricInterpretation="MONOCHROME1")
    assert is_same(study_of(images).stack.pixels, infarct())


@pytest.mark.parametrize(
    "attributes",
    [
        {"SeriesDescription": "tfl_seg_magnitude"},
        {"SeriesDescription": "2D MDE", "ScanningSequence": "GR", "InversionTime": None},
        {"SeriesDescription": "T1 PSIR T2prep dark blood"},
        {"SeriesDescription": None},
    ],
)
def test_late_enhancement_is_known_by_name_or_by_inversion(attributes):
    assert is_same(study_of(series(**attributes)).stack.pixels, infarct())


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"SeriesDescription": "CINE_segmented_SAX"}, "another sequence"),
        ({"SeriesDescription": "t2_tirm_db_sax"}, "another sequence"),
        ({"SeriesDescription": "T1Map_post_MOCO"}, "another sequence"),
        ({"SeriesDescription": "TI-Scout"}, "another sequence"),
        ({"SeriesDescription": "sax", "EchoTime": 60, "InversionTime": 170}, "echo time 60"),
        ({"SeriesDescription": "sax", "InversionTime": 2500}, "inversion time 2500"),
        (philips("M_FFE"), "reference images"),
        ({"SeriesDescription": "DE_tfl_psir_REF"}, "another sequence"),
        ({"SeriesDescription": "t1_tse_db_sax"}, "another sequence"),
        ({"SeriesDescription": "SA T1 Double IR", "InversionTime": 550}, "dark blood"),
        ({"SeriesDescription": "sax", "ScanOptions": ["DB", "CT"]}, "dark blood"),
        ({"ScanningSequence": ["SE", "IR"]}, "spin echo"),
        ({"SequenceName": "*tir2d1_15"}, "spin echo"),
        ({"EchoPulseSequence": "SPIN"}, "spin echo"),
        (philips("M_SE"), "spin echo"),
        ({"ImageType": ["DERIVED", "PRIMARY", "T2 MAP"]}, "a T2 map"),
        ({"CardiacNumberOfImages": 25}, "25 frames of a cine"),
        ({"SeriesDescription": "LGE 2CH"}, "long-axis"),
        ({"SeriesDescription": "sax", "ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "phase image"),
        ({"BodyPartExamined": "BRAIN"}, "another body part"),
        ({"SOPClassUID": uid.CTImageStorage}, "not MRI"),
        ({"ImagePositionPatient": [0, 0, 0]}, "8 frames of one slice"),
        ({"ImageOrientationPatient": None}, "no orientation"),
        ({"PixelSpacing": [0.25, 0.25]}, "36 mm across"),
    ],
)
def test_other_images_are_refused_with_the_cause_whatever_the_caller_states(attributes, cause):
    files = dicom_files(series(**attributes))
    with pytest.raises(RefusedError, match=cause):
        pipeline.inspect(submission_of(files, b'{"late_enhancement": true}'))


def test_a_series_that_names_no_sequence_needs_the_callers_word():
    images = series(SeriesDescription="sax", ScanningSequence="GR", InversionTime=None)
    with pytest.raises(RefusedError, match="late_enhancement"):
        study_of(images)
    assert is_same(study_of(images, b'{"late_enhancement": true}').stack.pixels, infarct())


def test_two_patients_are_never_merged():
    with pytest.raises(RefusedError, match="two patients"):
        study_of(series()[:4] + series(patient_id="SIMULATED-2")[4:])


@pytest.mark.parametrize("kept", [200, 900, -100])
def test_a_truncated_slice_refuses_the_study(kept):
    files = dicom_files(series())
    files["IM3"] = files["IM3"][:kept]
    with pytest.raises(RefusedError, match="IM3"):
        pipeline.inspect(submission_of(files))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("name", ["scan.nii.gz", "SCAN.NII", "scan"])
def test_nifti_takes_its_pixel_size_from_pixdim(kind, name):
    data = nifti(infarct().pixels[:, :130], (1.4, 1.7), kind, zipped=name.endswith("gz"))
    study = read(submission_of({name: data}, b'{"patient": {"id": "A1"}}'))
    assert is_same(study.stack.pixels, infarct().pixels[:, :130])
    assert study.stack.spacing_mm == pytest.approx((1.4, 1.7))
    assert (study.identity.patient.id, codes(study)) == ("A1", ["sequence-assumed"])


def test_nifti_may_have_its_slices_first_its_units_in_metres_or_no_pixel_size():
    image = nibabel.Nifti1Image(infarct().pixels.transpose(0, 2, 1), np.eye(4))
    study = read(submission_of({"a.nii": image.to_bytes()}))
    assert is_same(study.stack.pixels, infarct())
    assert "spacing-assumed" in codes(study)
    image.header.set_zooms((0.01, 0.0016, 0.0016))
    image.header.set_xyzt_units("meter")
    study = read(submission_of({"a.nii": image.to_bytes()}))
    assert study.stack.spacing_mm == pytest.approx((1.6, 1.6))


def test_a_mask_beside_its_image_is_left_and_a_mask_alone_is_refused():
    image = nifti(infarct().pixels, (1.5, 1.5))
    mask = nifti((infarct().pixels > 1).astype(np.uint8), (1.5, 1.5))
    study = read(submission_of({"a/Contours/a.nii.gz": mask, "a/Images/a.nii.gz": image}))
    assert is_same(study.stack.pixels, infarct())
    with pytest.raises(RefusedError, match="it is a mask"):
        read(submission_of({"a.nii.gz": mask}))
    with pytest.raises(RefusedError, match="several NIfTI"):
        read(submission_of({"a.nii.gz": image, "b.nii.gz": image}))


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        ("a.nii.gz", np.ones((25, 3, 64, 64), np.uint8), "25 frames a slice"),
        ("cine_sax.nii.gz", np.ones((3, 64, 64), np.uint8), "another sequence"),
        ("a.nii.gz", np.full((3, 64, 64), np.nan), "NaN"),
    ],
)
def test_nifti_that_is_no_late_enhancement_stack_is_refused(name, pixels, cause):
    with pytest.raises(RefusedError, match=cause):
        read(submission_of({name: nifti(pixels, (1.5, 1.5))}))


def test_a_huge_nifti_is_refused_by_its_header():
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 100))
    header.set_data_offset(352)
    with pytest.raises(TooLargeError, match="voxels"):
        read(submission_of({"a.nii.gz": gzip.compress(header.binaryblock)}))


@given(st.booleans(), st.lists(st.tuples(st.integers(0, 1400), st.integers(0, 255)), max_size=12))
def test_a_damaged_header_is_read_or_refused_and_never_crashes(is_dicom, changes):
    small = replace(infarct(), pixels=infarct().pixels[:2, :64, :64])
    files = dicom_files(series(small)) if is_dicom else {}
    name = "IM0" if is_dicom else "a.nii"
    data = bytearray(files.get(name) or nifti(small.pixels, (1.5, 1.5), zipped=False))
    for place, value in changes:
        data[place if is_dicom else place % 130] = value
    try:
        stack = read(submission_of(files | {name: bytes(data)})).stack
    except (RefusedError, TooLargeError):
        return
    assert np.isfinite(stack.pixels).all()


def test_mri_is_told_from_perfusion_and_each_route_refuses_the_other():
    mri = submission_of(dicom_files(series())).uploads
    volume = (Upload("a.nii.gz", nifti(infarct().pixels, (1.5, 1.5))),)
    spect = (Upload("stress.dcm", (SAMPLES / "dicom/stress.dcm").read_bytes()),)
    assert [*map(kind_of_study, (mri, volume, spect, mri + spect))] == 2 * ["mde"] + 2 * [
        "perfusion"
    ]
    with pytest.raises(RefusedError, match="not MRI"):
        pipeline.inspect(Submission(uploads=spect, kind="mde"))
    with pytest.raises(RefusedError, match="/classify/mde"):
        pipeline.inspect(Submission(uploads=volume))
