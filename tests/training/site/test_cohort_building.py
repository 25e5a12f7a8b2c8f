import csv
import io
import zipfile

import numpy as np
import pydicom
import pytest

from myopolar.domain.errors import RefusedError
from myopolar.intake import perfusion
from myopolar.intake.paths import read_paths
from myopolar_train.site.cohort.building import read_sheet
from myopolar_train.site.cohort.loading import load_cases
from myopolar_train.site.cohort.pacs_export import as_in_a_spreadsheet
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
    assert "Wrote 2 studies" in train(*arguments).output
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
    assert "line 11" in rows["TYPO"]["reason"]


def test_the_contact_sheet_shows_every_fit_with_the_failures_first(built):
    page = (built / "c-fits.html").read_text()
    assert page.count("<svg") == 4 * 5
    assert page.index("NOISE") < page.index("two-day")
    assert "<UNREAD>" not in page


def test_labels_of_maps_need_their_phase(tmp_path):
    (path := tmp_path / "labels.csv").write_text("accession,abnormal_segments\n1,4 10\n")
    with pytest.raises(RefusedError, match="needs `phase`"):
        read_sheet(path)
    path.write_text("accession,phase,abnormal,cad\n1,stress,1,\n1,rest,0,\n1,,,1\n")
    [read] = read_sheet(path)[0].labels.reads
    assert ([said.abnormal for _, said in read.maps], read.study.cad) == ([True, False], True)


def test_a_read_of_a_phase_that_is_missing_is_not_given_to_the_other(built, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("accession,phase,abnormal\nR1,stress,1\n")
    result = train("cohort", built / "export", "--labels", labels, "--out", tmp_path / "c.csv")
    assert result.exit_code == 1
    assert "R1: refused. It has a stress row and no such image" in result.output


def test_an_accession_survives_a_spreadsheet():
    assert {as_in_a_spreadsheet(n) for n in ("007780", "7780.0", "7,780", "7\xa0780")} == {"7780"}
