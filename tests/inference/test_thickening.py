"""Attenuation or scar: the rule, then its way from the gates to each document."""

import re
from datetime import UTC, datetime

import numpy as np
import pypdfium2
import pytest

from myopolar.domain.findings import Topic
from myopolar.domain.outputs import outputs_of
from myopolar.domain.release import release
from myopolar.domain.report import Defect, Report
from myopolar.domain.stored import StoredStudy
from myopolar.domain.study import Contraction
from myopolar.domain.submission import Submission
from myopolar.imaging.segments import segments_to_grid
from myopolar.inference.perfusion.thickening import NORMAL_THICKENING, likely_cause
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.pdf.page import stored_pdf
from tests import beating, pictures

INFERIOR = [4, 10, 15]


def cause(*shares, segments=INFERIOR, others=1.0, error=8, lost=0.35, **described):
    """Each view's wall thickens by one of `shares` of normal, and the rest by `others`."""
    inside = np.isin(np.arange(1, 18), segments)
    views = [
        Contraction(
            segments_to_grid(NORMAL_THICKENING * np.where(inside, share, others)),
            np.zeros((23, 20)),
            np.full((23, 20), error),
        )
        for share in shares
    ]
    described = {"size": "medium", "severity": "moderate", "pattern": "fixed"} | described
    defect = Defect(segments=segments, territories=["RCA"], **described)
    return likely_cause(defect, lost * inside, views)


def test_the_rule():
    assert [cause(1, 0.9), cause(0.1, 0.2), cause(0.1)] == ["attenuation", "scar", "scar"]
    assert cause(0.58, 0.58) is None
    assert cause(1.2, 0.3) is None  # the views disagree
    assert cause(1, 1, pattern="partly-reversible") is None
    assert [cause(1, severity="severe"), cause(0.1, severity="severe")] == [None, "scar"]
    for share in (0.1, 1):
        assert cause(share, error=25) is None
        assert cause(share, lost=0.8) is None


def test_each_wall_is_held_to_its_own_normal():
    assert cause(25 / 28, segments=[2, 3]) == "attenuation"
    assert cause(20 / 60, segments=[17]) == "scar"
    assert cause(0.9, others=1.6) is None  # blur lends a small, vigorous heart's scar that much
    assert cause(0.3, others=0.3) == "scar"  # like its neighbours, but far from normal


@pytest.fixture(scope="module", params=["attenuation", "scar"])
def case(request):
    uploads = beating.uploads(wall="anterior", depth=0.4, still=request.param == "scar")
    return request.param, pictures.analysed(Submission(uploads=uploads))


def stored(report):
    at, ids = datetime(2026, 1, 1, tzinfo=UTC), "0" * 8 + "-0000" * 3 + "-" + "0" * 12
    facts = ids, "perfusion", "key:a", 1, 1, "done", None, True, at, at, "{}"
    return StoredStudy(*facts, report.model_dump_json().encode(), verdict=report.verdict)


def test_a_fixed_defect_is_described_by_its_thickening(case):
    likely, outcome = case
    other = {"scar": "attenuation", "attenuation": "scar"}[likely]
    [defect] = outcome.report.defects
    assert (defect.pattern, defect.likely) == ("fixed", likely)
    assert f"likely {likely}" in outcome.report.impression
    assert other not in outcome.report.impression

    [page] = pypdfium2.PdfDocument(stored_pdf(stored(outcome.report), outcome.display))
    printed = " ".join(page.get_textpage().get_text_range().split())
    for words in (f"fixed: likely {likely}", "Thickening: stress", "Motion: rest", "Cavity volume"):
        assert words in printed

    items = [*structured_report(release(stored(outcome.report), research=True), []).iterall()]
    meanings = [item.value for item in items if item.keyword == "CodeMeaning"]
    assert f"Likely {likely}" in meanings
    assert meanings.count("Segmental systolic wall thickening") == 2 * 17
    assert meanings.count("Segmental inward wall motion") == 2 * 17
    numbers = {float(item.value) for item in items if item.keyword == "NumericValue"}
    assert {s.thickening for s in outcome.report.maps[0].segments} <= numbers


@pytest.mark.parametrize("evidence", ["simulated", "site-trained"])
def test_the_clinic_gets_the_measurements_and_never_the_cause(case, evidence):
    text = case[1].report.model_dump_json().replace('"simulated"', f'"{evidence}"')
    report = Report.model_validate_json(text)
    assert any(output.topic == Topic.CAUSES for output in outputs_of(report))
    clinical = release(stored(report), research=False)
    assert (Topic.CAUSES in clinical.withheld) == (evidence == "site-trained")
    assert ("fixed" in clinical.impression) == (evidence == "site-trained")
    coded = str(structured_report(clinical, []))
    assert "Segmental systolic wall thickening" in coded
    assert (clinical.study.report_json is None) == (evidence == "simulated")
    for said in (coded, clinical.impression, str(clinical.study.report_json)):
        assert not re.search(rf"\b{case[0]}\b", said.lower())
