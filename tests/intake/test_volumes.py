import io
import logging

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Upload
from myopolar.intake import perfusion
from myopolar.intake.archives import as_member
from myopolar.intake.dicom.header import header_of, read_header
from myopolar.intake.dicom.instance import describe_instance
from myopolar.intake.dicom.perfusion import why_not_heart
from myopolar.intake.paths import read_paths
from tests.intake.exports import (
    CODECS,
    COUNTS,
    ORIGIN_MM,
    code,
    compressed,
    converted,
    encoded,
    enhanced_pet,
    inspect,
    item,
    pet,
    read,
    spect,
    state,
    tracer,
)

GATES = np.stack([COUNTS + gate for gate in range(4)])
SLOPES = np.arange(1, 9)[:, None, None]


def place_mm(voxels, index):
    return (voxels.affine @ [*index, 1])[:3] - ORIGIN_MM


def test_spacing_is_signed_and_rows_come_before_columns():
    voxels = read([spect()]).volumes[0].summed
    np.testing.assert_array_equal(voxels.counts, COUNTS)
    np.testing.assert_allclose(place_mm(voxels, (1, 2, 3)), [18, 10, -4])


def test_an_oblique_volume_keeps_its_orientation():
    voxels = read([spect(orientation=(0.6, 0.8, 0, 0, 0, -1))]).volumes[0].summed
    np.testing.assert_allclose(place_mm(voxels, (1, 0, 0)), [3.2, -2.4, 0])
    np.testing.assert_allclose(place_mm(voxels, (0, 1, 1)), [3.6, 4.8, -5])


def test_frames_in_any_order_follow_their_vectors():
    dataset, order = spect(counts=GATES), np.random.default_rng(1).permutation(32)
    dataset.PixelData = GATES.reshape(32, 12, 10)[order].tobytes()
    dataset.SliceVector = np.take(dataset.SliceVector, order).tolist()
    dataset.TimeSlotVector = np.take(dataset.TimeSlotVector, order).tolist()
    (volume,) = read([dataset]).volumes
    assert volume.summed is None
    np.testing.assert_array_equal(volume.gated.counts, GATES)


def test_rejected_beats_are_left_out():
    slots = np.repeat([1, 2, 1, 2], 8).tolist()
    beats = [1] * 16 + [2] * 16
    dataset = spect(counts=GATES, TimeSlotVector=slots, RRIntervalVector=beats, NumberOfTimeSlots=2)
    np.testing.assert_array_equal(read([dataset]).volumes[0].gated.counts, GATES[:2])


def test_real_world_scale_is_applied_and_undershoot_is_zero():
    mapping = [item(RealWorldValueSlope=0.5, RealWorldValueIntercept=0.0)]
    signed = COUNTS.astype(np.int16) - 500
    voxels = read([spect(counts=signed, RealWorldValueMappingSequence=mapping)]).volumes[0].summed
    np.testing.assert_array_equal(voxels.counts, signed.clip(0) / 2)


def test_pet_slices_are_sorted_scaled_and_counted_once():
    slices = pet()
    (volume,) = read([*slices[::-1], slices[2]]).volumes
    np.testing.assert_array_equal(volume.summed.counts, COUNTS * SLOPES)
    np.testing.assert_allclose(place_mm(volume.summed, (2, 0, 0)), [0, 0, 6])
    view = volume.acquisition
    assert (view.modality, view.tracer, view.attenuation_corrected) == ("PET", "Rb-82", True)


def test_gated_pet_is_ordered_by_trigger_time():
    kind = ["GATED", "IMAGE"]
    files = [
        f for g in (2, 0, 1) for f in pet(counts=GATES[g], SeriesType=kind, TriggerTime=g * 90)
    ]
    np.testing.assert_array_equal(read(files).volumes[0].gated.counts, GATES[:3] * SLOPES)


def test_spect_stored_as_pet_is_spect():
    files = pet(RadiopharmaceuticalInformationSequence=tracer("Tc-99m MIBI"))
    assert inspect(files).acquisitions[0].modality == "SPECT"


@pytest.mark.parametrize(
    ("keyword", "concept", "name"),
    [
        ("Radiopharmaceutical", codes.cid25.TechnetiumTc99mSestamibi, "Tc-99m sestamibi"),
        ("Radiopharmaceutical", codes.cid25.TechnetiumTc99mTetrofosmin, "Tc-99m tetrofosmin"),
        ("Radiopharmaceutical", codes.cid25.ThallousChlorideTl201, "Tl-201"),
        ("Radionuclide", codes.cid18._201Thallium, "Tl-201"),
        ("Radionuclide", codes.cid18._99mTechnetium, "Tc-99m"),
    ],
)
def test_a_coded_tracer_is_known_by_its_code_or_by_its_meaning(keyword, concept, name):
    for coded in (code(concept.value, "In another language"), code("local", concept.meaning)):
        drug = item(**{f"{keyword}CodeSequence": [coded]})
        [view] = inspect([spect(RadiopharmaceuticalInformationSequence=[drug])]).acquisitions
        assert view.tracer == name


def test_enhanced_pet():
    frames = [
        (COUNTS[i], -i, {"PixelValueTransformationSequence": [item(RescaleSlope=i + 1)]})
        for i in range(8)
    ]
    dataset = enhanced_pet(frames)
    voxels = read([dataset]).volumes[0].summed
    np.testing.assert_array_equal(voxels.counts, (COUNTS * SLOPES)[::-1])
    np.testing.assert_allclose(voxels.affine[2], [3, 0, 0, -21])


@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
@pytest.mark.parametrize(
    "command",
    [
        "dcmconv +ti",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmconv +ti -F",
        "dcmconv +te -F",
        "dcmcrle",
        "dcmcjpeg +e1",
        "dcmcjpeg +el",
        "dcmcjpeg +e1 -ot",
        "dcmcjpls +el",
    ],
)
def test_every_lossless_encoding_gives_the_same_counts(command, dtype, tmp_path):
    data = converted(command, spect(counts=COUNTS.astype(dtype)), tmp_path)
    np.testing.assert_array_equal(read([data]).volumes[0].summed.counts, COUNTS)
    for cut in (10, 300):
        with pytest.raises(RefusedError, match="truncated"):
            inspect([data[:-cut]])


@pytest.mark.parametrize("command", ["dcmcjpeg +eb", "dcmcjpeg +ee", "dcmcjpls +en"])
def test_lossy_encodings_are_close(command, tmp_path):
    smooth = np.broadcast_to(np.linspace(0, 3000, 32), (8, 32, 32)).astype(np.uint16)
    counts = read([converted(command, spect(counts=smooth), tmp_path)]).volumes[0].summed.counts
    np.testing.assert_allclose(counts / counts.max(), smooth / 3000, atol=0.02)


def test_an_encoding_without_a_decoder_is_named():
    dataset = spect()
    dataset.compress(uid.RLELossless)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(RefusedError, match="MPEG2"):
        inspect([dataset])


@pytest.mark.parametrize("syntax", CODECS)
def test_signed_twelve_bit_counts_survive_compression(syntax):
    signed = COUNTS.astype(np.int16) - 1000
    dataset = compressed(spect(counts=signed, BitsStored=12, HighBit=11), syntax)
    np.testing.assert_array_equal(read([dataset]).volumes[0].summed.counts, signed.clip(0))


@pytest.mark.parametrize("unstated", [{}, {"NumberOfTimeSlots": None}, {"NumberOfSlices": None}])
def test_gates_without_vectors_are_in_the_standard_order(unstated):
    dataset = spect(counts=GATES, SliceVector=None, TimeSlotVector=None, **unstated)
    np.testing.assert_array_equal(read([dataset]).volumes[0].gated.counts, GATES)


def posture(value, modifier):
    return [code(value, PatientOrientationModifierCodeSequence=[code(modifier)])]


@pytest.mark.parametrize(
    ("attributes", "view"),
    [
        ({"ImageID": "ReconRest-1"}, ("rest", None, None)),
        ({"ImageID": "ReconStress pron", "PatientPosition": "FFS"}, ("stress", "prone", None)),
        ({"label": "Rest IQ-Gated", "PatientPosition": "FFS"}, ("rest", "supine", None)),
        ({"label": "Stress/Rest", "ImageID": "REST_IRAC"}, ("rest", None, True)),
        ({"label": "STRESS_IRNC_SA"}, ("stress", None, False)),
        ({"label": "Stress [Recon - NoAC]"}, ("stress", None, False)),
        ({"label": "Stress [Recon - AC ]"}, ("stress", None, True)),
        ({"label": "POSTSTRESS Upright"}, ("stress", "upright", None)),
        ({"label": "Cardiac Stress Test", "ImageID": "RESTG_IRNC"}, ("rest", None, False)),
        ({"label": "STRESS_IRNCG_SA"}, ("stress", None, False)),
        ({"label": "STRESS_IRACRRG_SA"}, ("stress", None, True)),
        ({"label": "RESTMIBI w/o AC"}, ("rest", None, False)),
        ({"label": "RSTGATE AC off"}, ("rest", None, False)),
        ({"label": "DELAY"}, ("rest", None, None)),
        ({"label": "Stress Delayed"}, ("stress", None, None)),
        ({"label": "STOMO_IRAC"}, ("stress", None, True)),
        ({"label": "EFFORT_DV"}, ("stress", "prone", None)),
        ({"label": "Stress DV"}, ("stress", None, None)),
        ({"label": "RTOMO"}, ("rest", None, None)),
        ({"label": "STRESSAC"}, ("stress", None, True)),
        ({"label": "RESTNC"}, ("rest", None, False)),
        ({"label": "EFFORT PROCUB", "PatientPosition": "FFS"}, ("stress", "prone", None)),
        ({"label": "Repos décubitus"}, ("rest", "supine", None)),
        ({"label": "Effort décubitus ventral"}, ("stress", "prone", None)),
        ({"label": "EFOR YÜZÜSTÜ"}, ("stress", "prone", None)),
        ({"label": "STRES SIRTÜSTÜ"}, ("stress", "supine", None)),
        ({"label": "İSTİRAHAT", "SpecificCharacterSet": "ISO_IR 148"}, ("rest", None, None)),
        (
            {"label": "Dinlenme s\u0131rtüstü", "SpecificCharacterSet": "ISO_IR 192"},
            ("rest", "supine", None),
        ),
        ({"label": "Belastung", "CorrectedImage": ["UNIF", "ATTN"]}, ("stress", None, True)),
        ({"label": "Cardiac rest", "CorrectedImage": "UNIF"}, ("rest", None, False)),
        ({"AcquisitionContextSequence": state("F-01604")}, ("rest", None, None)),
        ({"AcquisitionContextSequence": state("432655005")}, ("stress", None, None)),
        (
            {"label": "rst", "PatientOrientationCodeSequence": posture("F-10450", "F-10310")},
            ("rest", "prone", None),
        ),
        (
            {"label": "rst", "PatientOrientationCodeSequence": posture("F-10460", "F-10340")},
            ("rest", "upright", None),
        ),
    ],
)
def test_the_view_comes_from_the_header(attributes, view):
    assert inspect([spect(**{"label": "Series 2"} | attributes)]).acquisitions[0].view == view


def test_the_patient_comes_from_the_header_unless_the_request_says():
    dataset = spect(
        PatientSex="F",
        PatientBirthDate="19600615",
        StudyDate="20240614",
        PatientSize=1.6,
        PatientWeight=64,
        AccessionNumber="7781",
    )
    identity = inspect([dataset]).identity
    patient = identity.patient
    assert (patient.id, patient.sex, patient.age, patient.bmi) == ("P1", "F", 63, 25)
    assert (identity.accession, identity.study_uid, identity.origin) == ("7781", "1.2.3", "patient")
    study = read([dataset], patient={"id": "pseudonym", "age": 70})
    stated = {"id": "pseudonym", "age": 70, "name": None, "birth_date": None}
    assert study.identity.patient == patient.model_copy(update=stated)
    assert [finding.code for finding in study.findings] == ["patient-overridden"]


def test_implausible_patient_details_are_unknown():
    dataset = spect(PatientAge="000Y", PatientSize=0, PatientWeight=70, PatientSex="O")
    patient = inspect([dataset]).identity.patient
    assert (patient.age, patient.bmi, patient.sex) == (None, None, None)


def test_a_phantom_stays_simulated():
    dataset = spect(Manufacturer="myopolar", ManufacturerModelName="phantom")
    assert inspect([dataset], origin="patient").identity.origin == "simulated"


def kind(value, detail="EMISSION"):
    return ["ORIGINAL", "PRIMARY", value, detail]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([spect(ImageType=kind("TOMO"))], "raw projections"),
        ([spect(ImageType=kind("GATED TOMO"))], "raw projections"),
        ([spect(ImageType=kind("STATIC"))], "planar"),
        ([spect(ImageType=kind("RECON TOMO", "TRANSMISSION"))], "attenuation map"),
        ([spect(BodyPartExamined="BRAIN")], "another body part"),
        ([spect(StudyDescription="Parathyroid SPECT")], "another body part"),
        ([spect(RadiopharmaceuticalInformationSequence=tracer("PYP"))], "not a perfusion tracer"),
        (pet("WB", RadiopharmaceuticalInformationSequence=None), "no sign of being a heart"),
        ([spect(orientation=())], "no orientation"),
        ([spect(orientation=(1, 0, 0, 1, 0, 0))], "impossible ImageOrientation"),
        ([spect(PixelSpacing=None)], "no pixel size"),
        ([spect(PixelSpacing=[0, 0])], "impossible PixelSpacing"),
        ([spect(SpacingBetweenSlices=None)], "no slice spacing"),
        ([spect("Region of interest", StudyDescription="Stress MPI")], "neither rest nor stress"),
        ([spect("Pre-stress")], "neither rest nor stress"),
        ([spect("Stress dynamic", GATES)], "dynamic"),
        ([spect("Stress end-systolic")], "one gate"),
        ([spect(counts=np.tile(COUNTS[:1], (1, 9, 9)))], "mosaic"),
        ([spect(counts=np.tile(COUNTS[:3], (1, 9, 9)))], "mosaic"),
        ([spect(counts=np.tile(COUNTS, (3, 20, 20)))], "mosaic"),
        ([spect(ImageType=[*kind("RECON TOMO"), "MOSAIC"])], "mosaic"),
        ([spect("Rest", ImageID="Stress")], "contradictory"),
        ([spect("Rest", AcquisitionContextSequence=state("109091"))], "contradictory"),
        ([spect(NumberOfSlices=9)], "missing slices: it has 8 of 9"),
        ([spect(SliceVector=[1, 2, 3, 4, 6, 7, 8, 9])], "missing slices"),
        ([spect(SliceVector=[1, 2, 3])], "missing slices"),
        ([spect(counts=GATES, NumberOfTimeSlots=8)], "missing gates"),
        ([spect(counts=GATES, TimeSlotVector=[1] * 8 * len(GATES))], "missing slices"),
        (pet()[:-1], "missing slices: it has 7 of 8"),
        (pet()[:3] + pet()[4:], "missing slices: the gaps"),
        (pet() + pet(FrameReferenceTime=60), "dynamic"),
        ([spect(Rows=11)], "bytes of pixels"),
        ([spect(PixelData=None)], "truncated"),
        ([spect(), spect("Rest", PatientID="P2")], "two patients"),
        ([spect(), spect("Rest", PatientName="OTHER^PHANTOM")], "two patients"),
        ([spect(IssuerOfPatientID="A"), spect("Rest", IssuerOfPatientID="B")], "two patients"),
    ],
)
def test_refusals_name_the_file_and_the_cause(files, cause):
    with pytest.raises(RefusedError, match=f"IM0.*{cause}|{cause}.*IM0"):
        inspect(files)


def test_the_request_can_correct_the_tracer():
    files = pet("Cardiac rest", RadiopharmaceuticalInformationSequence=tracer("FDG"))
    assert inspect(files, tracer="N-13 ammonia").acquisitions[0].tracer == "N-13 ammonia"


def test_voxels_are_limited_by_the_header():
    with pytest.raises(TooLargeError, match="voxels"):
        inspect([spect(Rows=4096, Columns=4096)])


def test_a_file_cut_anywhere_is_refused_even_beside_a_good_one():
    good, data = encoded(spect("Rest")), encoded(spect())
    for length in range(0, len(data), 13):
        with pytest.raises(RefusedError, match=r"cut\.dcm.*truncated"):
            inspect({"good.dcm": good, "cut.dcm": data[:length]})


def test_a_long_header_is_read():
    dataset = spect()
    dataset.private_block(0x0011, "VENDOR", create=True).add_new(1, "OB", bytes(100_000))
    np.testing.assert_array_equal(read([dataset]).volumes[0].summed.counts, COUNTS)


@pytest.mark.parametrize("seed", range(20))
def test_spare_bytes_in_or_after_the_pixels_change_nothing(seed):
    rng = np.random.default_rng(seed)
    dataset = spect()
    dataset.PixelData += [rng.bytes(2 * rng.integers(1, 60)), bytes(240), bytes(4096)][seed % 3]
    if seed % 5 == 0:
        dataset = compressed(spect(), uid.RLELossless)
    after = [rng.bytes, bytes][seed % 2](int(rng.integers(2 ** (seed // 2 + 1))))
    np.testing.assert_array_equal(read([encoded(dataset) + after]).volumes[0].summed.counts, COUNTS)


@pytest.mark.parametrize(
    "wrong",
    [{"Columns": 9}, {"BitsAllocated": 8}, {"NumberOfFrames": 7, "NumberOfSlices": 7}],
    ids=str,
)
def test_bytes_that_the_header_miscounts_are_not_spare(wrong):
    with pytest.raises(RefusedError, match="bytes of pixels"):
        inspect([spect(SliceVector=None, **wrong)])


SHORT_AXIS = (0.8, 0.6, 0, 0, 0, 1)  # row by column points at the apex


@pytest.mark.parametrize(
    "witness",
    [
        {"SliceThickness": -4},
        {"SliceLocationVector": [100 - 4 * index for index in range(8)]},
        {"ReconstructionTargetCenterPatient": [0, 0, 86]},
        {"orientation": SHORT_AXIS, "SliceProgressionDirection": "APEX_TO_BASE"},
    ],
    ids=lambda witness: [*witness][-1],
)
def test_a_lost_sign_is_reported_when_the_header_contradicts_it(witness):
    assert not inspect([spect(**witness)]).findings
    (finding,) = inspect([spect(SpacingBetweenSlices=4, **witness)]).findings
    assert finding.code == "orientation-doubtful"
    assert [*witness][-1] in finding.message


def test_a_lost_sign_is_reported_when_another_series_contradicts_it():
    summed, gated = (spect(counts=counts, FrameOfReferenceUID="1.2") for counts in (COUNTS, GATES))
    gated.SpacingBetweenSlices = 4
    assert {f.code for f in inspect([summed, gated]).findings} == {"orientation-doubtful"}
    gated.DetectorInformationSequence[0].ImagePositionPatient[2] -= 28  # stored from the other end
    assert not inspect([summed, gated]).findings


@pytest.mark.parametrize(
    ("attributes", "is_heart"),
    [
        ({"label": "Stress"}, True),
        ({"label": "Tomo"}, True),
        ({"label": "Bone SPECT"}, False),
        ({"label": "Tomo", "StudyDescription": "Kemik sintigrafisi"}, False),
        ({"label": "Tomo", "BodyPartExamined": "BRAIN"}, False),
        ({"label": "Anterior", "ImageType": kind("WHOLE BODY")}, False),
    ],
)
def test_another_organ_is_told_from_cardiac_projections(attributes, is_heart):
    data = encoded(spect(**{"ImageType": kind("TOMO")} | attributes))
    assert (why_not_heart(read_header(as_member(Upload("a", data)))) is None) == is_heart


def test_nothing_in_a_header_reaches_a_log(caplog):
    caplog.set_level(logging.DEBUG)
    data = encoded(spect(SpecificCharacterSet="ISO_IR 192")).replace(b"PHANTOM", b"PHANT\xff\xfe")
    assert read([data]).identity.patient.name.startswith("SIMULATED^PHANT")
    assert not caplog.records


def test_one_instance_is_described_for_a_listener():
    def described(file):
        return describe_instance(header_of(Upload("a", encoded(file))))

    instance = described(dataset := pet()[0])
    assert (instance.sop_instance_uid, instance.study_uid) == (dataset.SOPInstanceUID, "1.2.3")
    assert (instance.role, instance.phase) == ("perfusion", "rest")
    assert instance.identity.patient.id == "P1"
    assert described(spect(ImageType=kind("TOMO"))).role == "cardiac"
    with pytest.raises(RefusedError):
        described(b"not DICOM")


def test_real_volumes(real_data):
    files = sorted((real_data / "spect").glob("*.dcm"))
    assert files
    for file in files:
        (volume,) = perfusion.read(read_paths([file])).volumes
        assert file.name.startswith(volume.acquisition.phase)
        assert (volume.acquisition.position == "prone") == ("prone" in file.name)
        assert volume.summed.affine[2, 0] == -4
        stored = pydicom.dcmread(io.BytesIO(data := file.read_bytes())).pixel_array
        np.testing.assert_array_equal(volume.summed.counts, stored.clip(0))
        for length in (100, 200, 700, 1500, 2400, len(data) // 2, len(data) - 1):
            with pytest.raises(RefusedError, match="truncated"):
                inspect({file.name: data[:length]})


@pytest.mark.parametrize("phase", [None, "stress"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("projections.dcm", "raw projections"),
        ("bone-scan.dcm", "planar image.*another body part"),
        ("pet-not-cardiac.dcm", "no sign of being a heart study"),
        ("long-axis-no-geometry", "no orientation"),
    ],
)
def test_real_refusals(real_data, name, cause, phase):
    with pytest.raises(RefusedError, match=cause):
        perfusion.inspect(read_paths([real_data / "spect-refuse" / name], phase))
