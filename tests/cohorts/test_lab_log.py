import re
import tomllib
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myopolar.cohorts.log import cells
from myopolar.cohorts.log.matching import Known, without_zeros
from myopolar.cohorts.log.reader import mapping_beside, read_log
from myopolar.cohorts.log.studies import check_labelled, match_log
from myopolar.domain.errors import RefusedError
from myopolar.domain.patient import Patient, StudyIdentity

LOG = """Stress lab, spring,,,,,,,,,

Accession No.,MRN,Scan date,Read by,Result,SSS,SRS,LVEF,Angiography,Notes
A1,P1,02/04/2026,Ann,Normal,1,0,66,,
A2,P2,03/04/2026,ANN,Abnormal,11,3,44%,LAD 90%; RCA 40%,call GP
A3,P3,21/04/2026,Bo,equivocal,3,1,>65,no significant stenosis,
Three studies in all
"""


def study(accession, patient=None, day=None, key=None, **who):
    identity = StudyIdentity(
        accession=accession, study_date=day, patient=Patient(id=patient, **who)
    )
    return Known(key or accession, identity)


STUDIES = [study(f"A{n}", f"P{n}") for n in (1, 2, 3)]


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "log.csv"


def drafted(sheet, text=None):
    if text:
        sheet.write_text(text, "utf-8")
    mapping_beside(sheet).unlink(missing_ok=True)
    with pytest.raises(RefusedError, match="Drafted"):
        read_log(sheet, mapping_beside(sheet))
    return tomllib.loads(mapping_beside(sheet).read_text("utf-8"))


def edit(sheet, old, new):
    path = mapping_beside(sheet)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def matched(sheet, text=None, known=STUDIES):
    drafted(sheet, text)
    return match_log(read_log(sheet), known)


def only_read(sheet, text):
    [read] = matched(sheet, text).studies[0].reads
    return read


def test_the_draft_says_how_each_column_and_word_is_read(sheet):
    draft = drafted(sheet, LOG)
    assert draft["dates"] == "day first"
    assert [*draft["columns"].values()] == [
        *("accession", "patient", "study_date", "reader", "result"),
        *("sss", "srs", "stress_ef", "cath", "ignore"),
    ]
    assert draft["values"] == {
        "Result": {"Normal": "normal", "Abnormal": "abnormal", "equivocal": "equivocal"},
        "Angiography": {"LAD 90%; RCA 40%": "LAD", "no significant stenosis": "no CAD"},
    }


@pytest.mark.parametrize("heading", ["Hosp No", "Pt. ID", "MR #", "Med Rec #", "Fallnummer"])
def test_the_draft_takes_the_patients_id_or_asks_for_it(sheet, heading):
    columns = drafted(sheet, f"Accession,{heading},Result\nA1,P2,Normal\n")["columns"]
    asks = "give it as" in mapping_beside(sheet).read_text()
    expected = ("ignore", True) if heading == "Fallnummer" else ("patient", False)
    assert (columns[heading], asks) == expected


def test_a_log_gives_its_labels_and_lists_all_else(sheet):
    found = matched(sheet, LOG)
    normal, abnormal, equivocal = (each.reads[0].read for each in found.studies)
    assert normal.study.model_dump(exclude_none=True) == {"study_abnormal": False}
    assert abnormal.study.model_dump(exclude_none=True) == {
        **dict.fromkeys(("study_abnormal", "cad", "cad_lad"), True),
        **dict.fromkeys(("cad_lcx", "cad_rca"), False),
    }
    assert [(v.phase, m.abnormal) for v, m in abnormal.maps] == [("stress", True), ("rest", False)]
    assert (abnormal.workstation.sss, abnormal.workstation.stress_ef) == (11, 44)
    assert (equivocal.study.study_abnormal, equivocal.study.study_equivocal) == (None, True)
    assert found.ignored == [
        "The column `Notes`, as the mapping says.",
        '`LVEF` in row 6 is ">65", which is not one exact number.',
        "Row 7, which names no study.",
    ]


def test_a_workbook_with_a_sheet_a_month_real_dates_and_merged_headings(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "About"
    book.active.append(["Kept by the technologists"])
    for month in (3, 4):
        tab = book.create_sheet(f"Month {month}")
        tab.append(["MRN", "Date", "EF", "Stress", *[None] * 16, "Rest"])
        tab.append([None, None, None, *range(1, 18), *range(1, 18)])
        tab.append([7, date(2026, month, 2), 0.55, 0, 3, 2, *[None] * 14, 0, 1])
    book.save(path := tmp_path / "log.xlsx")
    known = [study(f"A{month}", "7", date(2026, month, 2)) for month in (3, 4)]
    found = matched(path, known=known)
    assert [(each.name, each.place) for each in found.studies] == [
        ("A3", "row 3 of `Month 3`"),
        ("A4", "row 3 of `Month 4`"),
    ]
    [said] = found.studies[0].reads
    figures = said.read.workstation.model_dump(exclude_none=True)
    assert (said.call, figures) == ("abnormal", {"sss": 5, "srs": 1, "sds": 4, "stress_ef": 55})
    assert [marked.abnormal_segments for _, marked in said.read.maps] == [{2, 3}, None]
    assert found.ignored == ["The sheet `About`, which has no column that names a study."]


def test_what_is_unclear_is_asked(sheet):
    drafted(sheet, "MRN,Date,Result,LAD\nP1,01/03/2026,1,x\nP2,02/03/2026,2,\n")
    with pytest.raises(RefusedError) as refusal:
        read_log(sheet)
    for question in ("day or the month first", "column `LAD`", '"1" mean under `Result`'):
        assert question in str(refusal.value)
    edit(sheet, 'dates = "?"', 'dates = "month first"')
    edit(sheet, '"LAD" = "?"', '"LAD" = "ignore"')
    edit(sheet, '"1" = "?"', '"1" = "normal"')
    edit(sheet, '"2" = "?"', '"2" = "poorly"')
    with pytest.raises(RefusedError, match='"2" under `Result` is given as "poorly"'):
        read_log(sheet)
    edit(sheet, "poorly", "abnormal")
    said = [(row.values["study_date"], row.values["result"]) for row in read_log(sheet).rows]
    assert said == [(date(2026, 1, 3), "normal"), (date(2026, 2, 3), "abnormal")]

    sheet.write_text(sheet.read_text() + "P3,13/03/2026,1\n")
    with pytest.raises(RefusedError, match=r"`Date` in row 4 .* the mapping says month first"):
        read_log(sheet)


def test_a_log_with_no_label_is_refused(sheet):
    drafted(sheet, "Accession,Befund,LVEF\nA1,gut,60\n")
    with pytest.raises(RefusedError, match=r"No column of log.csv is a label.*`Befund`"):
        read_log(sheet)
    found = matched(sheet, "Accession,Result\nA1,Equivocal\nA9,Normal\n")
    with pytest.raises(RefusedError, match=r"No label .* `Accession` in row 3 is A9"):
        check_labelled(read_log(sheet), found, found.studies)


def test_a_sheet_in_the_cohort_files_words_needs_no_mapping(sheet):
    sheet.write_text("accession,abnormal,sss,Result\nA1,Normal,n/d,x\nA2,,9,x\nA3,1.0,,x\n")
    found = match_log(read_log(sheet), STUDIES)
    assert [each.reads[0].call for each in found.studies] == ["normal", None, "abnormal"]
    assert "`Result`" in found.ignored[0]
    assert not mapping_beside(sheet).exists()


def test_labels_of_maps_need_their_phase(sheet):
    sheet.write_text("accession,abnormal_segments\nA1,4 10\n")
    with pytest.raises(RefusedError, match="needs `phase`"):
        read_log(sheet)
    sheet.write_text("accession,phase,abnormal,cad\nA1,stress,1,\nA1,rest,0,\nA1,,,1\n")
    [said] = match_log(read_log(sheet), STUDIES).studies[0].reads
    assert ([m.abnormal for _, m in said.read.maps], said.read.study.cad) == ([True, False], True)


def test_one_reader_under_two_spellings_must_agree_with_themselves(sheet):
    rows = "A1,Ann,Normal\nA1,ANN,normal\nA1,Bo,Abnormal\nA2,Ann,Normal\nA2,ann.,Abnormal\n"
    found = matched(sheet, f"Accession,Reader,Result\n{rows}")
    assert [said.read.reader for said in found.studies[0].reads] == ["Ann", "Bo"]
    assert "`Result` differs between row 5 and row 6" in found.unused[0].reason


@pytest.mark.parametrize(
    ("text", "call", "territories"),
    [
        ("SSS\nA1,3", "normal", None),
        ("SSS\nA1,4", "abnormal", None),
        ("Result,SSS\nA1,Normal,9", "normal", None),
        ("Territory\nA1,inferior + LAD", "abnormal", {"LAD", "RCA"}),
        ("Result,Territory\nA1,Normal,inferior", "normal", None),
        ("LAD defect,LCx defect,RCA defect\nA1,,fixed,no", "abnormal", {"LCx"}),
        ("Stress scores\nA1,00000022000032002", "abnormal", None),
    ],
)
def test_scores_and_territories_give_a_call_but_never_overrule_one(sheet, text, call, territories):
    said = only_read(sheet, f"Accession,{text}\n")
    assert (said.call, said.read.study.defect_territories) == (call, territories)


def test_an_angiogram_long_after_the_study_is_no_label(sheet):
    rows = "A1,2026-01-05,Normal,LAD 80%,2026-06-01\nA2,2026-01-05,Normal,LAD 80%,2026-08-01\n"
    found = matched(sheet, f"Accession,Date,Result,Cath,Cath date\n{rows}")
    assert [each.reads[0].read.study.cad for each in found.studies] == [True, None]
    assert "`Cath date` in row 3 is over 180 days" in found.ignored[0]


DAY = date(2026, 3, 20)
ARCHIVE = [
    study("00042", "007", DAY, sex="F"),
    *(study("55", "P55", DAY), study("0055", "Q55", DAY)),
    *(study("B1", "TWIN", DAY, issuer="north"), study("B2", "TWIN", DAY, issuer="south")),
    *(study("C1", "PAIR", DAY, "pair"), study("C2", "PAIR", date(2026, 3, 21), "pair")),
    study("D1", "ANON", DAY),
    study("123456789012", "P9", DAY),
]


@pytest.mark.parametrize(
    ("row", "outcome"),
    [
        ("00042,7,,", "^00042$"),
        ("c2,,,", "^pair$"),
        (",PAIR,21/03/2026,", "^pair$"),
        ("55,Q55,,", "there is only 0055"),
        ("55,P55,,", "^55$"),
        ("55,,,", "could be 0055 or 55"),
        ("42,,,", "`Accession` in row 2 is 42, and there is only 00042"),
        (",7,20/03/2026,", "`MRN` in row 2 is 7, and there is only 007"),
        ("00042,P55,,", "`MRN` and the study differ in the patient's id"),
        ("00042,007,,M", "`Sex` and the study differ"),
        ("00042,,20/03/2025,", "`Date` is 2025-03-20 and the study's is 2026-03-20"),
        (",TWIN,20/03/2026,", "fits several studies"),
        (",ANON,20/03/2026,", "not enough"),
        (",P55,,", "not enough"),
        (",P55,19/03/2026,", "no such study"),
        ("1.23457E+11,,,", "a spreadsheet has rounded"),
    ],
)
def test_a_row_goes_to_its_own_study_or_to_none(sheet, row, outcome):
    found = matched(sheet, f"Accession,MRN,Date,Sex,Result\n{row},Normal\n", ARCHIVE)
    [said] = [*(key for s in found.studies for key in s.parts), *(u.reason for u in found.unused)]
    assert re.search(outcome, said)


def test_dropped_zeros_are_restored_on_the_labs_word_and_named(sheet):
    drafted(sheet, "Accession,Result\n42,Normal\n55,Normal\n")
    edit(sheet, "zeros_dropped = false", "zeros_dropped = true")
    found = match_log(read_log(sheet), ARCHIVE)
    assert (found.completed, len(found.studies)) == ({"42": "00042"}, 1)
    assert {without_zeros(n) for n in ("007780", "7780.0", "7,780", "7\xa0780")} == {"7780"}


@pytest.mark.parametrize(
    ("cell", "obstructed"),
    [
        ("RCA 100%; LCx 50%", {"RCA"}),
        ("70-80% prox LAD, mRCA occluded", {"LAD", "RCA"}),
        ("Left main 50%", {"LAD", "LCx"}),
        ("LAD <50% and Cx: 69", set()),
        ("LAD/RCA", {"LAD", "RCA"}),
        ("Non-obstructive CAD", set()),
    ],
)
def test_angiography_in_words(cell, obstructed):
    assert cells.cath(cell) == (bool(obstructed), obstructed)


@pytest.mark.parametrize(
    ("parser", "cell"),
    [
        *((cells.cath, c) for c in ("LAD 60-80%", "LAD >50%", "no LAD", "LAD stent", "yes", "no")),
        *((cells.cath, c) for c in ("LAD/RCA 40%", "LAD and RCA normal", "LAD 0,8", "D1 90%")),
        *((cells.call, c) for c in ("no ischaemia", "probably normal", "1", "abnormal?")),
        *((cells.territories, c) for c in ("not LAD", "LAD?", "apical")),
        (cells.scores, "22000032002"),
    ],
)
def test_what_could_mean_two_things_is_not_understood(parser, cell):
    with pytest.raises(ValueError, match=r"^(is not|may be)"):
        parser(cell)


def test_one_arterys_stenosis():
    said = {"1": True, "0": False, "80": True, "0.8": True, "0.5": False, "1%": False, "69%": False}
    assert {cell: cells.stenosis(cell) for cell in said} == said


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.dates(date(1935, 1, 1), date(2026, 12, 31)))
def test_a_date_is_read_as_it_was_written(day):
    for order, forms in {
        None: ("%Y-%m-%d 00:00:00", "%Y%m%d", "%d-%b-%y", "%B %d, %Y", "%a %d %b %Y 14:30"),
        "day first": ("%d/%m/%Y", "%d.%m.%y", "%d-%m-%Y 09:15"),
        "month first": ("%m/%d/%Y", "%m/%d/%y 9:15 AM"),
    }.items():
        assert {cells.day(day.strftime(form), order) for form in forms} == {day}
    assert cells.day(str((day - date(1899, 12, 30)).days), None) == day
