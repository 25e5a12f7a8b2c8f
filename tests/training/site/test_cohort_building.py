import csv
import io
import zipfile

import numpy as np
import pydicom
import pytest

from myopolar.intake import perfusion
from myopolar.intake.paths import read_paths
from myopolar_train.site.cohort.loading import load_cases
from tests.inference.hearts import analyser
from tests.sites import SAMPLES
from tests.training.hospital import train

LABELS = """Reads of the second quarter

Accession Number;Study;Patient;Abnormal;CAD;Reader;BMI
42;;7;yes;1;A;31,5
42;;7;no;;B;
S1;two-day;;yes;;A;
R1;two-day;;yes;;A;
404;;;no;;A;
WRONG;;someone else;no;;A;
NOISE;;;no;;A;
TYPO;;;maybe;;A;
"""


def dicom(phase, accession, patient, noise=False):
    dataset = pydicom.dcmread(SAMPLES / "dicom" / f"{phase}.dcm")
    dataset.AccessionNumber, dataset.PatientID = accession, patient
    if noise:
        shape = dataset.pixel_array.shape
        dataset.PixelData = np.random.default_rng(0).integers(0, 99, shape, "<u2").tobytes()
    dataset.save_as(data := io.BytesIO())
    return data.getvalue()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("building")
    (export := folder / "export" / "images").mkdir(parents=True)
    files = {
        "IM1": dicom("stress", "00042", "007"),
        "IM2": dicom("stress", "WRONG", "P3"),
        "IM3": dicom("stress", "NOISE", "P4", noise=True),
        "IM4": dicom("stress", "<UNREAD>", "P5"),
        "IM5": dicom("stress", "TYPO", "P6"),
        "broken.zip": b"PK\x03\x04 and no more",
        "README.txt": b"A viewer's notes",
    }
    for name, data in files.items():
        (export / name).write_bytes(data)
    with zipfile.ZipFile(export / "disc.zip", "w") as disc:
        disc.writestr("a", dicom("rest", "00042", "007"))
        disc.writestr("b", dicom("stress", "S1", "P2"))
        disc.writestr("c", dicom("rest", "R1", "P2"))
    (folder / "labels.csv").write_text(LABELS)
    arguments = (
        "cohort",
        export.parent,
        "--labels",
        folder / "labels.csv",
        "--out",
        folder / "c.csv",
    )
    output = train(*arguments).output
    assert "Wrote 2 studies" in output
    assert "leading zeros:\n  42 as 00042" in output
    assert "exists" in train(*arguments).output
    return folder


def test_images_and_labels_are_joined_by_accession(built):
    first, second = load_cases(built / "c.csv").cases
    assert (first.name, first.patient, first.origin) == ("42", ("", "007"), "simulated")
    assert [read.study.study_abnormal for read in first.reads] == [True, False]
    assert (first.labels.cad, first.study.identity.patient.bmi) == (True, 31.5)
    assert (second.name, len(second.study.maps)) == ("two-day", 2)
    assert "PHANTOM" not in (built / "c.csv").read_text()


def test_the_cohorts_maps_are_read_as_their_volumes_are(built):
    studies = [
        load_cases(built / "c.csv").cases[1].study,
        perfusion.read(read_paths([SAMPLES / "dicom"])),
    ]
    ours, theirs = ({m.phase: m for m in o.report.maps} for o in analyser().analyse(studies))
    for phase, view in theirs.items():
        assert (ours[phase].form, ours[phase].abnormal) == ("volume", view.abnormal)
        assert ours[phase].camera == view.camera == "myopolar phantom"
        assert np.allclose(ours[phase].values, view.values, atol=0.0011)


def test_a_finding_about_the_images_outlasts_them(tmp_path):
    (export := tmp_path / "export").mkdir()
    faint = pydicom.dcmread(io.BytesIO(dicom("stress", "A1", "P1")))
    counts = np.random.default_rng(0).poisson(6 * (faint.pixel_array / faint.pixel_array.max()))
    faint.PixelData = counts.astype("<u2").tobytes()
    faint.save_as(export / "IM1")
    (labels := tmp_path / "labels.csv").write_text("accession,abnormal\nA1,1\n")
    train("cohort", export, "--labels", labels, "--out", tmp_path / "c.csv")
    [case] = load_cases(tmp_path / "c.csv").cases
    assert "low-counts" in [finding.code for finding in case.study.findings]


def test_all_that_did_not_match_is_listed(built):
    with (built / "c-left-out.csv").open() as file:
        rows = {row["study"]: row for row in csv.DictReader(file)}
    assert {name: row["why"] for name, row in rows.items()} == {
        "images/broken.zip": "refused",
        "404": "no images",
        "WRONG": "refused",
        "NOISE": "nondiagnostic",
        "TYPO": "refused",
        "<UNREAD>": "unlabelled",
    }
    assert "differ in the patient's id" in rows["WRONG"]["reason"]
    assert '`Abnormal` in row 11 is "maybe"' in rows["TYPO"]["reason"]


def test_the_contact_sheet_shows_every_fit_with_the_failures_first(built):
    page = (built / "c-fits.html").read_text()
    assert page.count("<svg") == 4 * 5
    assert page.index("NOISE") < page.index("two-day")
    assert "<UNREAD>" not in page


def test_a_read_of_a_phase_that_is_missing_is_not_given_to_the_other(built, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("accession,phase,abnormal\nR1,stress,1\n")
    result = train("cohort", built / "export", "--labels", labels, "--out", tmp_path / "c.csv")
    assert result.exit_code == 1
    assert "R1: refused. The study of row 2 has a stress row and no such image" in result.output


def test_ischaemia_is_not_given_to_a_study_whose_stress_is_missing(built, tmp_path):
    (labels := tmp_path / "log.csv").write_text("Acc,Result,SSS,SRS\nR1,Abnormal,9,0\n")
    command = ("cohort", built / "export", "--labels", labels, "--out", tmp_path / "c.csv")
    _, result = train(*command), train(*command)
    assert result.exit_code == 1
    assert "row 2 has stress scores, and usable images of rest alone" in result.output


def test_a_labs_own_log_gives_labels_once_its_drafted_mapping_is_checked(built, tmp_path):
    log = "Acc #,Read by,Result,SSS,LVEF,Territory,Room\n00042,Ann,Abnormal,9,48%,LAD,2\n"
    (labels := tmp_path / "log.csv").write_text(log)
    command = ("cohort", built / "export", "--labels", labels, "--out", tmp_path / "c.csv")
    first, second = train(*command), train(*command)
    assert (first.exit_code, second.exit_code) == (1, 0)
    assert "log.mapping.toml" in first.output
    assert "The column `Room`" in second.output
    [read] = load_cases(tmp_path / "c.csv").cases[0].reads
    assert (read.study.study_abnormal, read.study.defect_territories) == (True, {"LAD"})
    assert (read.workstation.sss, read.workstation.stress_ef) == (9, 48)


def test_no_cohort_is_written_without_a_label(built, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("accession,abnormal\nR1,\n404,1\n")
    result = train("cohort", built / "export", "--labels", labels, "--out", tmp_path / "c.csv")
    assert result.exit_code == 1
    assert "No label of labels.csv is left" in result.output
    assert not (tmp_path / "c.csv").exists()
