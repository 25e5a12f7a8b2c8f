import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from myopolar.cohorts.reader import read_cohort
from myopolar.cohorts.rows import CohortRow
from myopolar.cohorts.spreadsheet import unguarded, write_csv
from myopolar.cohorts.writer import write_cohort
from myopolar.domain.errors import RefusedError
from tests.intake.drawing import truth
from tests.intake.exports import encoded, spect, zipped
from tests.intake.test_map_files import HEADINGS, table, workbook

UPTAKE = [70.5 + number for number in range(17)]
HEADING = ["study", "phase", "patient", "sex", "age", "reader", "abnormal_segments", "cad"]
ROWS = [
    [*HEADING, *HEADINGS],
    ["s1", "stress", "007", "F", 64.5, "A", "4 10 15", 1, *UPTAKE],
    ["s1", "stress", "007", "", "", "B", "none", "", *UPTAKE],
    ["s2", "rest", "", "", "", "", "", 0, *UPTAKE],
    ["s1", "rest", "", "F", "", "A", "", "", *UPTAKE[::-1]],
]


def cohort(folder, data):
    (folder / "cohort").write_bytes(encoded(data))
    return read_cohort(folder / "cohort")


@pytest.mark.parametrize(
    "data",
    [
        table(ROWS),
        table(ROWS, ";", "\r\n").replace(".", ",").encode("utf-8-sig"),
        table([*ROWS, ["Total", "", "", "", 64.5]]),
        table(ROWS, "\t").encode("utf-16"),
        "Cohort, 2024\n\n" + table(ROWS, ", ", "\n,,\n") + "Exported by the registry\n",
        table([[cell.upper().replace("_", " ") for cell in ROWS[0]], *ROWS[1:]]),
        table(ROWS).replace(",F,", ",female,").replace("stress", "Stress").replace(",1,", ",1.0,"),
        table([["notes", *row[::-1]] for row in ROWS]),
        workbook(Notes=[["About"]], Data=[["Cohort"], *ROWS]),
    ],
    ids=range(9),
)
def test_a_cohort_as_people_save_it(tmp_path, data):
    first, second = cohort(tmp_path, data)
    study = first.load()
    stress, rest = study.maps
    assert (stress.segments.tolist(), rest.segments.tolist()) == (UPTAKE, UPTAKE[::-1])
    assert (study.identity.patient.sex, study.identity.patient.age) == ("F", 64.5)
    assert (first.patient, second.patient) == (("", "007"), ("study", "s2"))
    a, b = first.reads
    assert (a.reader, a.study.cad, b.study.cad) == ("A", True, None)
    assert a.of(stress.acquisition).abnormal_segments == {4, 10, 15}
    assert a.of(rest.acquisition).abnormal_segments is None
    assert b.of(stress.acquisition).abnormal_segments == set()
    assert second.reads[0].study.cad is False


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("phase", "", "line 5.*phase"),
        ("sex", "M", "disagree on `sex`"),
        ("patient", "8", "disagree on `patient`"),
        ("cad", "0", "disagree on `cad`"),
        ("cad", "2", "line 5.*cad"),
        ("abnormal_segments", "18", "line 5.*abnormal_segments"),
        ("phase", "stress", "2 stress maps"),
        ("reader", "A\x1b", "line 5.*reader: remove line breaks"),
        ("seg3", "", "line 5.*empty cell"),
        ("seg3", "nan", "line 5.*seg3"),
        ("seg3", "-1", "negative value at segment 3"),
        ("seg17", "70,5", "more cells than headings"),
    ],
)
def test_a_faulty_row_refuses_only_its_study(tmp_path, column, value, cause):
    last = [value if name == column else cell for name, cell in zip(ROWS[0], ROWS[-1], strict=True)]
    faulty, sound = cohort(tmp_path, table([*ROWS[:-1], last]))
    with pytest.raises(RefusedError, match=cause):
        faulty.load()
    assert sound.load().maps


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("study", "case", "no row of headings"),
        ("seg17", "apex", "lacks seg17"),
        ("age", "Sex", "two `sex` columns"),
        ("abnormal_segments", "abnormal_segment", "Name it `abnormal_segments`"),
        ("s2", "", "line 4, names no study"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, old, new, cause):
    with pytest.raises(RefusedError, match=cause):
        cohort(tmp_path, table(ROWS).replace(old, new))


def test_files_stacks_and_exports(tmp_path):
    np.save(tmp_path / "stack.npy", np.stack([truth(), truth()[::-1]]))
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "a.csv").write_text(table(truth()))
    (tmp_path / "export.zip").write_bytes(zipped({"1": spect(), "2": spect("Rest")}))
    (tmp_path / "other").write_bytes(encoded(spect("Rest", PatientID="P2")))
    rows = [
        ["study", "phase", "file", "index", "ring_order", "abnormal"],
        ["maps", "stress", "stack.npy", 1, "base-first"],
        ["maps", "rest", "maps\\a.csv"],
        ["export", "stress", "export.zip", "", "", "yes"],
        ["export", "rest", "export.zip", "", "", "no"],
        ["mixed", "stress", "export.zip"],
        ["mixed", "rest", "other"],
        ["past", "rest", "stack.npy", 2],
        ["absent", "rest", "absent.csv"],
    ]
    maps, export, *faulty = cohort(tmp_path, table(rows))
    np.testing.assert_allclose([polar.values for polar in maps.load().maps], [truth()] * 2)
    labels = [export.reads[0].of(volume.acquisition) for volume in export.load().volumes]
    assert [label.abnormal for label in labels] == [True, False]
    for study, cause in zip(faulty, ("two patients", "no map 2", "not a file"), strict=True):
        with pytest.raises(RefusedError, match=cause):
            study.load()


def test_what_is_written_reads_back_and_runs_no_formula(tmp_path):
    row = CohortRow(
        study="=1+1",
        site="Zürich; north, 2",
        acquisition={"phase": "rest", "attenuation_corrected": False, "edv_ml": 90.5},
        identity={"origin": "simulated", "study_date": "2024-01-02", "patient": {"id": "@x"}},
        segments=UPTAKE,
        reader="-",
        map_labels={"abnormal_segments": []},
        study_labels={"cad": True},
    )
    write_cohort(tmp_path / "cohort.csv", [row])
    (study,) = read_cohort(tmp_path / "cohort.csv")
    assert study.rows == (row,)
    assert study.origin == "simulated"
    cells = (tmp_path / "cohort.csv").read_text(encoding="utf-8").splitlines()[1].split(",")
    assert not any(cell.startswith(("=", "@", "-")) for cell in cells)


@given(text=st.text("='+-@ a\t", min_size=1, max_size=4))
def test_guarding_text_loses_nothing(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "guarded.csv"
    write_csv(path, ["text"], [[text]])
    with path.open(newline="") as file:
        (cell,) = list(csv.reader(file))[1]
    assert unguarded(cell) == text
    assert not cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t"))


def test_real_cohort(real_data):
    studies = read_cohort(real_data / "spectf" / "cohort.csv")
    assert [len(study.load().maps) for study in studies] == [2] * 80
    assert sum(study.reads[0].study.study_abnormal for study in studies) == 40
