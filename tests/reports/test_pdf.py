import unicodedata
from datetime import UTC, datetime

import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.report import NOTICE, Finding
from myopolar.domain.stored import Images
from myopolar.domain.submission import Submission
from myopolar.reports.captions import basis, person_name
from myopolar.reports.drawing.bullseyes import bullseyes
from myopolar.reports.pdf.bullseye_picture import bullseye_picture
from myopolar.reports.pdf.page import as_pdf
from tests import pictures
from tests.sites import SAMPLES

MADE = datetime(2026, 3, 4, 5, 6, tzinfo=UTC)
ZOOM = 3


@pytest.fixture(scope="module")
def report():
    return pictures.analysed(Submission((SAMPLES / "lad-ischaemia.json").read_bytes())).report


def printed(shown, display=None, **patient):
    [page] = pypdfium2.PdfDocument(
        as_pdf(StudyIdentity(patient=Patient(**patient)), shown, display, MADE)
    )
    return page


def words(page):
    return " ".join(page.get_textpage().get_text_range().split())


def box_of(page, text):
    """(left, bottom, right, top) of the text's first letter, in points."""
    letters = page.get_textpage()
    return letters.get_charbox(letters.search(text, match_case=True).get_next()[0])


@pytest.mark.parametrize("wall", pictures.SIDES)
def test_a_defect_is_drawn_on_its_own_side(wall):
    outcome = pictures.analysed(Submission(uploads=pictures.pair_with_defect(wall)))
    pictures.assert_bullseyes_show(wall, *pictures.discs(bullseye_picture(outcome.report)))

    page = printed(outcome.report, outcome.display)
    rgb = np.asarray(page.render(scale=ZOOM).to_pil().convert("RGB"))
    pictures.assert_bullseyes_show(wall, *pictures.discs(rgb))
    side = (box_of(page, "Horizontal long")[0] - box_of(page, "Short axis")[0]) / 5

    def tile(plane, row):
        left, bottom, *_ = box_of(page, plane.capitalize())
        x = left + side * (5 if plane == "short" else 2)
        y = page.get_height() - bottom + 3 + row * (side + 1)
        return rgb[round(ZOOM * y) :, round(ZOOM * x) :][: int(ZOOM * side), : int(ZOOM * side)]

    pictures.assert_slices_show(wall, tile)


def test_the_order_in_which_maps_were_sent_changes_no_picture(report):
    prone = report.maps[0].model_copy(update={"position": "prone", "primary": False})
    sent = [*report.maps, prone]
    reports = [report.model_copy(update={"maps": maps}) for maps in (sent, sent[::-1])]
    for shown in (reports, [Images.model_validate(r, from_attributes=True) for r in reports]):
        assert bullseyes(shown[0]) == bullseyes(shown[1])
        assert [eye.phase for eye in bullseyes(shown[1]) if eye.primary][:2] == ["stress", "rest"]


def test_sections_follow_the_standard_order(report):
    page = printed(pictures.with_cad(report), id="A123")
    headings = ("A123", "Study", "Quality", "Perfusion", "Function", "Impression", "Evidence")
    heights = [box_of(page, heading)[1] for heading in headings]
    assert heights == sorted(heights, reverse=True)
    for expected in (report.impression, NOTICE, "81%: positive", "simulation", "site’s patients"):
        assert expected in words(page).replace("'", "’")


def test_each_kind_of_evidence_names_its_own_outputs(report):
    plain = report.model_copy(update={"cad": None})
    trained, simulated = basis(pictures.with_cad(plain))
    assert simulated == ("All other probabilities and scores", basis(plain)[0].words)
    assert "simulation" in simulated.words
    assert trained.outputs == "Obstructive CAD, LAD CAD, LCx CAD, RCA CAD"


def test_a_long_report_stays_whole_on_one_page(report):
    notes = [
        Finding(code="low-counts", message=f"Finding {n} is a long one. " * 6) for n in range(40)
    ]
    page = printed(report.model_copy(update={"quality": notes}), name="W" * 200)
    assert "Finding 39" in words(page)
    assert box_of(page, "Evidence")[1] > box_of(page, "Research software")[3]
    assert words(page).count("W") >= 200
    letters = page.get_textpage()
    assert max(letters.get_charbox(n)[2] for n in range(letters.count_chars())) < page.get_width()


@pytest.mark.parametrize(
    "name",
    [
        "山田 やまだ",
        "王小东",
        "김민준",
        "Пётр Чайковский",
        "Σωκράτης",
        "Nguyễn Đức",
        "สมศักดิ์",
        "क्षत्रिय किरण",
        "שרה",
        "محمد",
        "Ա ა ቀ ক ਕ ક କ க క ಕ ക ක ກ ក က",  # a letter of each other script
        '#read("sheet.typ") *a* <b> $x$ \\',
    ],
)
def test_a_name_prints_as_it_is_written(report, name):
    text = words(printed(report, name=name))
    assert "[U+" not in text
    assert name in text or name[::-1] in text


@pytest.mark.parametrize("name", ["שלום", "سلمى"])
def test_right_to_left_names_start_on_the_right(report, name):
    page = printed(report, name=name)
    assert box_of(page, name[0])[0] > box_of(page, name[-1])[0]


def test_arabic_letters_are_joined(report):
    def pieces_of_ink(name):
        page = printed(report, name=name)
        _, bottom, _, top = box_of(page, name[0])
        crop = (0, bottom - 3, 400, page.get_height() - top - 6)
        return pictures.ndimage.label(page.render(4, crop=crop).to_numpy()[..., 0] < 128)[1]

    assert pieces_of_ink("محمد") == 1
    assert pieces_of_ink("م ح م د") == 4


def test_a_letter_that_no_font_has_is_spelled_out(report):
    assert "Ann[U+10FFF0]e Пётр" in words(printed(report, name="Ann\U0010fff0e Пётр"))


@given(st.text(min_size=1, max_size=12))
def test_any_name_gives_a_page(report, name):
    name = "".join(letter for letter in name if unicodedata.category(letter) != "Cc")
    assert NOTICE in words(printed(report, name=name))


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("SIMULATED^PHANTOM^^^", "SIMULATED, PHANTOM"),
        ("Yamada^Tarou=山田^太郎", "Yamada, Tarou / 山田, 太郎"),
        ("=王^小东=", "王, 小东"),
        ("^^", "Name not given"),
        (None, "Name not given"),
    ],
)
def test_dicom_names_read_naturally(stored, shown):
    assert person_name(stored) == shown


def test_images_alone_print_no_opinion(report):
    images = Images.model_validate_json(report.model_dump_json())
    text = words(printed(images))
    assert "withheld" in text
    assert not any(word in text for word in ("LAD", "SSS", "Abnormal", "Scores"))
    assert len(pictures.discs(bullseye_picture(images))) == 2


def test_the_api_and_the_command_give_the_page(embedded, tmp_path):
    study = embedded.analysed()
    first, second = (embedded.admin.get(f"/studies/{study['id']}/report.pdf") for _ in range(2))
    assert first.headers["content-type"] == "application/pdf"
    assert first.content == second.content
    assert study["report"]["impression"] in words(pypdfium2.PdfDocument(first.content)[0])
    embedded.run("classify", SAMPLES / "dicom", "--pdf", tmp_path / "out.pdf")
    assert "Short axis" in words(pypdfium2.PdfDocument(tmp_path / "out.pdf")[0])
