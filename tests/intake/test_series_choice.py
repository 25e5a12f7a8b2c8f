import json

import numpy as np
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from myopolar.domain.errors import RefusedError
from myopolar.domain.submission import Submission, Upload
from myopolar.intake import perfusion
from myopolar.intake.errors import UnknownPhaseError
from myopolar.intake.request import ViewPose, with_poses
from tests.intake.drawing import draw, saved, truth
from tests.intake.exports import (
    COUNTS,
    OBLIQUE,
    code,
    encoded,
    image,
    inspect,
    item,
    other_counts,
    read,
    spect,
    submit,
    zipped,
)

GATES = np.stack([COUNTS] * 4)
PROJECTIONS = ["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"]
POSE = {"centre_mm": [1, 2, 3], "axis": [1, -1, -1], "base_mm": 30}


def used(study):
    return sorted(
        choice.name.split(" (")[0].split("/")[-1] for choice in study.series if choice.used
    )


def views(study):
    return [volume.acquisition.view for volume in study.volumes]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    FileSet().write(folder := tmp_path_factory.mktemp("disc"))
    files = {
        "DICOMDIR": (folder / "DICOMDIR").read_bytes(),
        "README.TXT": "Viewer 2, 3, 4",
        "viewer/settings.json": '{"zoom": 2}',
        "viewer/viewer.exe": b"MZ\0\0",
        "results/rest.csv": "EF,61\nEDV,90\n",
        "results/stress.png": saved(draw(size=60)),
        "SC": image(uid.SecondaryCaptureImageStorage, COUNTS[0], PatientName="RESPELT"),
    }
    for index in range(3):
        files[f"CT{index}"] = image(
            uid.CTImageStorage, COUNTS[0], SeriesInstanceUID="1.2.9", InstanceNumber=index
        )
    for phase, gates in (("STRESS", GATES), ("REST", GATES + 1)):
        shared = {"label": "Stress/Rest results", "SeriesInstanceUID": "1.2.8"}
        files |= {
            f"{phase}_RAW": spect(phase, ImageType=PROJECTIONS),
            f"{phase}_NC": spect(ImageID=f"{phase}_IRNC", **shared),
            f"{phase}_AC": spect(ImageID=f"{phase}_IRAC", **shared),
            f"{phase}_SA": spect(ImageID=f"{phase}_IRNC_SA", orientation=OBLIQUE, **shared),
            f"{phase}_HLA": spect(ImageID=f"{phase}_IRNC_HLA", orientation=(), **shared),
            f"{phase}_MU": spect(f"{phase} MuMap"),
            f"{phase}_GSA": spect(f"{phase} gated SA", gates, OBLIQUE),
            f"{phase}_GVLA": spect(f"{phase} gated VLA", gates, OBLIQUE, SeriesNumber=99),
        }
    return {name: encoded(data) for name, data in files.items()}


def test_a_whole_export(export):
    study = read({"export.zip": zipped(export)}, raw_uptake=True)
    kinds = ("AC", "GSA", "NC")
    assert used(study) == [f"{phase}_{kind}" for phase in ("REST", "STRESS") for kind in kinds]
    assert views(study) == [(p, None, ac) for p in ("stress", "rest") for ac in (False, True)]
    assert [volume.gated is not None for volume in study.volumes] == [True, False] * 2
    assert not study.maps
    assert not study.findings
    assert len(study.series) == len(export) - 2  # the CT slices are one series


def test_the_order_of_files_changes_nothing(export):
    assert used(read(export)) == used(read(dict(reversed(export.items()))))


def test_a_general_statement_never_merges_what_the_headers_tell_apart(export):
    study = read(export, "stress", attenuation_corrected=True, position="upright")
    assert views(study) == [(p, "upright", ac) for p in ("stress", "rest") for ac in (False, True)]


def test_overriding_the_phase_is_reported():
    first, second = (encoded(spect("Rest", other_counts(seed))) for seed in (1, 2))
    uploads = (Upload("a", first, "stress"), Upload("a", second, "rest"))
    study = perfusion.read(Submission(uploads=uploads))
    assert [view[0] for view in views(study)] == ["stress", "rest"]
    assert [finding.code for finding in study.findings] == ["phase-overridden"]


def test_an_unknown_phase_can_be_answered_by_file_folder_or_series():
    unlabelled = spect("Tomo", other_counts(1), SeriesInstanceUID="1.2.7")
    files = [zipped({"a/1": spect("Stress"), "b/1": unlabelled})]
    with pytest.raises(UnknownPhaseError) as caught:
        inspect(files)
    assert caught.value.names == ("IM0/b/1",)
    for file in ("IM0/b/1", "b", "1.2.7"):
        study = read(files, maps=[{"file": file, "phase": "rest"}])
        assert [view[0] for view in views(study)] == ["stress", "rest"]


def test_one_entry_speaks_for_one_file():
    study = read([spect("Tomo")], maps=[{"phase": "rest", "position": "prone"}])
    assert views(study) == [("rest", "prone", None)]


def test_a_phase_is_shared_with_the_projections_of_the_same_second():
    files = [
        spect("Rest", ImageType=PROJECTIONS, AcquisitionTime="090000"),
        spect("Stress", ImageType=PROJECTIONS, AcquisitionTime="120000"),
        spect("Tomo", AcquisitionTime="090000.00"),
    ]
    assert views(read(files)) == [("rest", None, None)]


def test_another_reconstruction_of_one_acquisition_replaces_the_first_and_says_so():
    first = spect(AcquisitionTime="101500", SeriesNumber=9)
    study = read([spect(counts=other_counts(1), AcquisitionTime="101500", SeriesNumber=10), first])
    assert used(study) == ["IM0"]
    assert [finding.code for finding in study.findings] == ["series-chosen"]


def test_prone_is_its_own_view_and_takes_no_supine_gates():
    study = read([spect("Stress prone"), spect("Stress supine", GATES), spect("Stress AC")])
    by_position = {volume.acquisition.position: volume for volume in study.volumes}
    assert by_position["prone"].gated is None
    assert by_position[None].gated is not None


def test_a_faulty_phase_is_not_dropped_silently():
    with pytest.raises(RefusedError, match=r"IM1.*no orientation"):
        inspect([spect("Rest"), spect("Stress", orientation=())])


@pytest.mark.parametrize(
    "junk",
    [b"%PDF", spect("Rest", ImageType=PROJECTIONS), saved(draw(size=60))],
    ids=["pdf", "raw", "png"],
)
def test_an_unusable_upload_does_not_leave_half_a_study(junk):
    uploads = (Upload("a", encoded(spect()), "stress"), Upload("b", encoded(junk), "rest"))
    with pytest.raises(RefusedError, match=r"Nothing sent as `rest` can be analysed\. b "):
        perfusion.inspect(Submission(uploads=uploads))


def test_a_series_labelled_with_the_phase_outranks_one_that_is_only_said_to_have_it():
    assert used(read([spect(), spect("Tomo", AcquisitionTime="120000")], "stress")) == ["IM0"]


@pytest.mark.parametrize(
    "later",
    [
        {"label": "Stress ES"},
        {"label": "Stress end-diastolic"},
        {"EnergyWindowInformationSequence": [item(EnergyWindowName="Tc99m_SC")]},
    ],
    ids=str,
)
def test_one_gate_or_the_scatter_window_does_not_replace_the_summed_image(later):
    assert used(read([spect(SeriesNumber=1), spect(SeriesNumber=2, **later)])) == ["IM0"]


def test_a_coded_view_says_how_a_series_is_sliced():
    short = spect(orientation=OBLIQUE, SeriesNumber=1)
    short.DetectorInformationSequence[0].ViewCodeSequence = [code("G-A186", "Short Axis")]
    assert used(read([short, spect(orientation=OBLIQUE, SeriesNumber=2)])) == ["IM0"]


def test_two_studies_are_filed_under_the_stress_study():
    rest = spect("Rest", StudyInstanceUID="1.2.4", StudyDate="20240101", PatientSex="M")
    study = read([rest, spect(StudyInstanceUID="1.2.5", StudyDate="20240301")])
    assert (study.identity.study_uid, study.identity.patient.sex) == ("1.2.5", "M")
    assert [finding.code for finding in study.findings] == ["phases-far-apart"]
    with pytest.raises(RefusedError, match="different days"):
        inspect([rest, spect("Rest", StudyDate="20230101")])


def test_a_map_can_supply_the_other_phase_but_not_another_patient():
    values = truth().tolist()
    study = read({"IM": spect(), "rest.json": json.dumps(values)})
    assert (len(study.volumes), study.maps[0].acquisition.phase) == (1, "rest")
    with pytest.raises(RefusedError, match="two patients"):
        inspect([spect()], patient={"id": "P2"}, maps=[{"phase": "rest", "values": values}])


def test_a_corrected_pose_reaches_only_its_view():
    first = submit([spect("Stress supine"), spect("Stress prone"), spect("Rest")], accession="7")
    prone = ViewPose(phase="stress", position="prone", pose=POSE)
    rest = ViewPose(phase="rest", pose=POSE | {"base_mm": 40})
    again = ViewPose(phase="stress", position="prone", pose=POSE | {"base_mm": 50})
    study = perfusion.read(with_poses(with_poses(first, [prone, rest]), [again]))
    bases = {v.acquisition.view[:2]: v.pose and v.pose.base_mm for v in study.volumes}
    assert bases == {("stress", "supine"): None, ("stress", "prone"): 50, ("rest", None): 40}
    assert study.identity.accession == "7"
    with pytest.raises(RefusedError, match="matches 2 volumes"):
        perfusion.inspect(with_poses(first, [ViewPose(phase="stress", pose=POSE)]))


def test_a_pose_can_be_stated_for_a_phase():
    study = read([spect(), spect("Rest")], maps=[{"phase": "rest", "pose": POSE}])
    assert [volume.pose is not None for volume in study.volumes] == [False, True]
