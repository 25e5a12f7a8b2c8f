"""Every document gives the stored verdict, and describes a defect once."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import orjson
import pypdfium2
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from myopolar.domain.display import Display
from myopolar.domain.outcome import Outcome
from myopolar.domain.release import release, withdrawal
from myopolar.domain.report import VentricleReport
from myopolar.domain.wording import whole
from myopolar.reports import captions, codes
from myopolar.reports.dicom.capture_and_pdf import encapsulated_pdf, secondary_capture
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import fhir_bundle
from myopolar.reports.sections import section_of
from myopolar.reports.spreadsheet import COLUMNS, as_row
from myopolar.reports.text import as_text
from myopolar.reports.webhook import webhook_body
from tests.exchange.desk import sample_report
from tests.exchange.evidence import CROSSING, PARTS, fitted, mde_report, with_two_defects
from tests.reports.test_release import PERFUSION, released

SNOMED = {"normal": "301121007", "equivocal": "42425007", "abnormal": "263654008"}


def judged(verdict, *site):
    said = {"verdict": verdict, "quality": [], "impression": "No defect."}
    return fitted(*site, name="normal").model_copy(update=said)


def as_released_by_0_1_0(report, verdict, research):
    old = released(report.model_copy(update={"verdict": None, "defects": []}), research=True).study
    return release(replace(old, verdict=verdict), research)


def printed(given):
    [page] = pypdfium2.PdfDocument(
        BytesIO(encapsulated_pdf(given, [], Display()).EncapsulatedDocument)
    )
    return " ".join(page.get_textpage().get_text_range().split())


def verdicts_in(given):
    """As the SR, the FHIR bundle, the webhook and the PDF give it."""
    sr = {e.value for e in structured_report(given, []).iterall() if e.keyword == "CodeValue"}
    fhir, page = (
        str(fhir_bundle(given)["entry"][0]["resource"].get("conclusionCode")),
        printed(given),
    )
    return [
        [verdict for verdict, code in SNOMED.items() if code in sr],
        [verdict for verdict, code in SNOMED.items() if code in fhir],
        [*filter(None, [webhook_body(given.study, given)["data"]["verdict"]])],
        [verdict for verdict in SNOMED if f"{verdict.capitalize()} study" in page],
    ]


@pytest.mark.parametrize("verdict", SNOMED)
@pytest.mark.parametrize("site", [("study",), PERFUSION, PARTS])
def test_the_verdict_goes_to_the_clinic_with_the_call_on_perfusion(verdict, site):
    assert verdicts_in(released(judged(verdict, *site))) == [[verdict]] * 4


@pytest.mark.parametrize("site", [(), ("cad",), ("limits", "segments")])
def test_and_not_without_it(site):
    given = released(judged("equivocal", *site))
    assert verdicts_in(given) == [[]] * 4
    assert (
        b"equivocal"
        not in orjson.dumps([fhir_bundle(given), webhook_body(given.study, given)]).lower()
    )


def test_a_withdrawal_has_no_verdict():
    given = released(judged("normal", *PARTS))
    assert withdrawal([given.edition], given.study).conclusion is None


@pytest.mark.parametrize("site", [("study",), PARTS])
def test_the_picture_names_the_verdict(site):
    one, other = (
        secondary_capture(released(judged(v, *site)), []) for v in ("normal", "equivocal")
    )
    assert not np.array_equal(one.pixel_array, other.pixel_array)


@pytest.mark.parametrize(
    ("evidence", "verdict"), [("simulated", None), ("site-trained", "abnormal")]
)
def test_an_mri_verdict_goes_with_the_call_on_enhancement(evidence, verdict):
    stored = mde_report(evidence, "simulated").model_dump_json().encode()
    study = replace(released(sample_report(), True).study, kind="mde", report_json=stored)
    assert webhook_body(study, release(study, research=False))["data"]["verdict"] == verdict


@pytest.mark.parametrize("research", [True, False])
def test_an_old_report_takes_the_verdict_that_is_stored_beside_it(research):
    old = judged(None, *PARTS).model_copy(update={"impression": "Normal perfusion at rest."})
    given = as_released_by_0_1_0(old, "equivocal", research)
    assert verdicts_in(given) == [["equivocal"]] * 4
    assert given.impression.startswith("Equivocal study.")
    sent = orjson.dumps([fhir_bundle(given), webhook_body(given.study, given)]).decode()
    assert ["Normal perfusion" in text for text in (sent, printed(given))] == [research] * 2


@pytest.mark.parametrize("site", [PERFUSION, PARTS])
def test_each_defect_is_described_once_and_worst_first(site):
    report = with_two_defects(fitted(*site))
    given = released(report)
    first, second = (section_of(o) for o in given.outputs if o.title.endswith("described"))
    assert (first.vessel, second.vessel) == ("RCA", "LAD")
    assert (codes.ALSO_IN, codes.ARTERIES["LCx"]) in first.coded
    involved = [value for name, value in first.coded if name == codes.SEGMENT_INVOLVED]
    assert involved == [codes.SEGMENTS[number - 1] for number in CROSSING.segments]
    assert (given.study.report.defects, given.study.report.fixed_percent) == (report.defects, 2.9)
    row = as_row(Outcome("done", report))
    assert row.keys() <= set(COLUMNS)
    assert (row["verdict"], row["fixed_percent"]) == ("abnormal", 2.9)
    for text in (printed(given), as_text(report), row["defects"]):
        assert text.index("RCA, into LCx") < text.index("Small, mild, reversible")
    assert captions.in_territory(report, "LCx") == "Part of the RCA defect"
    assert captions.sums(report)["Fixed"] == "3%"


def test_defects_and_their_shares_stay_back_with_the_scores():
    plain = fitted("study")
    assert fhir_bundle(released(with_two_defects(plain))) == fhir_bundle(released(plain))


def test_an_old_report_still_shows_its_defects():
    lad = (report := sample_report()).vessels["LAD"]
    given = as_released_by_0_1_0(report, "abnormal", research=True)
    [described] = (section_of(o) for o in given.outputs if o.title.endswith("described"))
    assert (described.vessel, described.quantities[0].value) == ("LAD", lad.extent)
    assert f", {lad.severity}, reversible" in printed(given).partition("Impression")[0]


def test_a_half_goes_up_in_every_rendering():
    report = sample_report()
    lv = VentricleReport(ef=48.5, edv_ml=100.5, esv_ml=51.8)
    maps = [view.model_copy(update={"ventricle": lv}) for view in report.maps]
    report = report.model_copy(update={"maps": maps, "ischaemic_percent": 12.5})
    assert "EF 49%, EDV 101 mL, ESV 52 mL" in as_text(report)
    page = printed(released(report, research=True))
    assert "49% 101 mL 52 mL" in page
    assert captions.sums(report)["Ischaemic"] == "13%"


@for_all(st.integers(0, 10_000))
def test_whole_is_the_nearest(tenths):
    assert whole(tenths / 10) == (tenths + 5) // 10
