import re
from dataclasses import replace
from datetime import UTC, datetime
from io import BytesIO
from itertools import combinations

import highdicom
import numpy as np
import orjson
import pydicom
import pytest
from fhir.resources.R4B.bundle import Bundle
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st

from myopolar.domain.display import Display
from myopolar.domain.errors import ConflictError
from myopolar.domain.findings import FindingCode, Topic
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.release import release
from myopolar.domain.report import Finding
from myopolar.domain.stored import StoredStudy
from myopolar.reports import codes
from myopolar.reports.dicom.capture_and_pdf import encapsulated_pdf, secondary_capture
from myopolar.reports.dicom.dicom_header import as_file
from myopolar.reports.dicom.structured_report import structured_report
from myopolar.reports.fhir import fhir_bundle
from myopolar.reports.hl7 import hl7_message
from myopolar.reports.webhook import webhook_body
from tests.exchange.desk import sample_report, volume
from tests.exchange.evidence import (
    CAD_PROBABILITY,
    CAD_SENTENCE,
    CROSSING,
    LONG_NAMES,
    PARTS,
    VESSEL_CAD_PROBABILITY,
    fitted,
)
from tests.exchange.peers import errors_in

STUDY_ID = "01234567-89ab-8def-8123-456789abcdef"
MADE = datetime(2026, 1, 2, 12, tzinfo=UTC)
PATIENT = {
    "id": "P1",
    "issuer": "1.2.9",
    "name": "SIMULATED^PHÄNTOM=模擬",
    "birth_date": "1960-02-03",
}
PERFUSION = ("study", "maps", "vessels", "segments", "limits")


def released(report, research=False, revision=1, replaces=(), **identity):
    identity = StudyIdentity(**identity or {"patient": PATIENT, "study_uid": "1.2.3"})
    facts = (revision, revision, "done", None, report.abnormal.positive, MADE, MADE)
    stored = identity.model_dump_json(), report.model_dump_json().encode()
    study = StoredStudy(STUDY_ID, "perfusion", "key:a", *facts, *stored, verdict=report.verdict)
    return release(study, research, replaces)


def as_json(given):
    message = hl7_message(given, "N1").decode()
    return orjson.dumps([fhir_bundle(given), message, webhook_body(given.study, given)])


def objects(given):
    report, picture = structured_report(given, []), secondary_capture(given, [])
    return [*map(as_file, (report, picture, encapsulated_pdf(given, [], Display())))]


def scrambled(report, site):
    """The report with another value in every output that is not among the `site` parts."""
    other = report.model_dump()

    def flip(opinion):
        opinion |= {"probability": 0.4321, "threshold": 0.1234, "provisional": True}
        opinion["positive"] = not opinion["positive"]

    opinions = {
        "study": [other["abnormal"]],
        "maps": [view["abnormal"] for view in other["maps"]],
        "vessels": [vessel["defect"] for vessel in other["vessels"].values()],
        "cad": [other["cad"]],
        "vessel_cad": [vessel["cad"] for vessel in other["vessels"].values()],
    }
    for opinion in (one for part in opinions.keys() - site for one in opinions[part]):
        flip(opinion)
    if not set(PERFUSION) <= set(site):
        other |= {"sss": 61, "srs": 3, "sds": 58, "ischaemic_percent": 85.3, "reversibility": None}
        other |= {"defects": [CROSSING], "fixed_percent": 44.1}
        other["quality"] += [{"code": "disagreement", "message": "The summed score is 61."}]
        for vessel in other["vessels"].values():
            vessel |= {"segments": [3], "extent": 77, "severity": "mild", "pattern": "fixed"}
        for view in other["maps"]:
            view["tpd"] = 66.6
            for segment in view["segments"]:
                segment |= {"score": 4 - segment["score"], "probability": 0.5, "positive": True}
    if "study" not in site:
        other["verdict"] = "equivocal"
    other["impression"] = "Another impression."
    return type(report).model_validate(other)


def test_no_mix_of_evidence_lets_a_simulated_output_change_what_the_clinic_gets():
    for site in (parts for n in range(len(PARTS)) for parts in combinations(PARTS, n)):
        report = fitted(*site)
        assert as_json(released(report)) == as_json(released(scrambled(report, site))), site


@pytest.mark.parametrize("site", [("study",), PERFUSION, ("cad",)])
def test_nor_what_a_clinical_pacs_gets(site, tmp_path):
    report = fitted(*site)
    sent = objects(released(report))
    assert sent == objects(released(scrambled(report, site)))
    assert [errors_in(data, tmp_path) for data in sent] == [[]] * 3
    assert pydicom.dcmread(BytesIO(sent[0])).CompletionFlag == "PARTIAL"


def test_research_gets_everything():
    report = fitted()
    given = released(report, research=True)
    assert (given.withheld, given.impression, given.study.report) == ([], report.impression, report)
    for fact in (CAD_PROBABILITY, VESSEL_CAD_PROBABILITY, CAD_SENTENCE):
        assert str(fact) in str(fhir_bundle(given))
    assert as_json(given) != as_json(released(scrambled(report, ()), research=True))


def test_a_report_that_is_all_the_sites_own_goes_whole_to_the_clinic():
    report = fitted(*PARTS)
    assert (released(report).withheld, released(report).study.report) == ([], report)


def test_the_starters_report_has_no_opinion_for_the_clinic():
    assert not released(sample_report()).has_opinion


def test_a_partial_report_says_what_it_lacks_and_still_names_a_low_ef():
    given = released(fitted("study", name="normal"))
    assert given.impression.startswith("Abnormal study. Abnormal perfusion: negative")
    assert "EF 31%" in given.impression
    assert all(topic in given.impression for topic in given.withheld)
    assert {"segments, scores and TPD", "obstructive CAD"} <= set(given.withheld)
    assert given.conclusion == "abnormal"


@pytest.mark.parametrize("code", FindingCode)
def test_a_finding_goes_to_the_clinic_with_its_topic(code):
    finding = Finding(code=code, message="Look here.")
    for site in (("study",), PERFUSION, PARTS):
        given = released(fitted(*site).model_copy(update={"quality": [finding]}))
        kept_back = given.withheld and code.topic in (*given.withheld, Topic.WHOLE_REPORT)
        assert given.quality == ([] if kept_back else [finding])


def test_a_mistyped_code_makes_no_finding():
    with pytest.raises(ValueError, match="low-ef"):
        Finding(code="low-eff", message="The ejection fraction is low.")


def test_simulated_cad_alone_leaves_the_perfusion_report():
    report = fitted(*PERFUSION)
    given = released(report)
    assert given.withheld == ["obstructive CAD", "obstructive CAD by vessel"]
    assert (given.study.report.sss, given.study.report.cad) == (report.sss, None)
    assert "Defect in the LAD" in given.impression
    assert CAD_SENTENCE.encode() not in as_json(given)


def test_the_sr_holds_the_reports_numbers_by_segment_and_artery():
    report = sample_report()
    document = structured_report(released(report, research=True), [])
    assert (document.PreliminaryFlag, document.VerificationFlag) == ("PRELIMINARY", "UNVERIFIED")
    content = highdicom.sr.srread(BytesIO(as_file(document))).content
    groups = {group.tracking_identifier: group for group in content.get_image_measurement_groups()}
    [stress] = [group for title, group in groups.items() if re.fullmatch("Stress.* scores", title)]
    scores = {
        one.finding_sites[0].value.meaning.lower(): one.value
        for one in stress.get_measurements(codes.SCORE)
    }
    for segment in report.maps[0].segments[:-1]:
        assert scores[f"left ventricle {segment.name} segment"] == segment.score
    lad = groups["LAD territory defect"]
    assert lad.finding_sites[0].value.value == "59438005"
    [probability] = lad.get_measurements(codes.PROBABILITY)
    assert probability.value == report.vessels["LAD"].defect.probability
    assert [e.value.value for e in lad.get_qualitative_evaluations(codes.EVIDENCE)] == ["simulated"]


def test_a_later_revision_names_the_documents_that_it_replaces(tmp_path):
    first = released(sample_report(), True, study_uid="1.2.4")
    second = released(sample_report(), True, 2, [first.edition])
    sent = objects(second)
    assert [errors_in(data, tmp_path) for data in sent] == [[]] * 3
    earlier, later = ([pydicom.dcmread(BytesIO(d)) for d in s] for s in (objects(first), sent))
    assert len({one.SOPInstanceUID for one in earlier + later}) == 6
    for index in (0, 2):
        [study] = later[index].PredecessorDocumentsSequence
        [document] = study.ReferencedSeriesSequence[0].ReferencedSOPSequence
        named = study.StudyInstanceUID, document.ReferencedSOPInstanceUID
        assert named == ("1.2.4", earlier[index].SOPInstanceUID)
    assert "replaces revision 1" in later[1].ImageComments
    assert {str(one.PatientName) for one in later} == {PATIENT["name"]}
    assert len(np.unique(later[1].pixel_array.reshape(-1, 3)[::50], axis=0)) > 50
    old, new = (fhir_bundle(given)["entry"][0]["resource"] for given in (first, second))
    assert [e["valueReference"]["identifier"] for e in new["extension"]] == old["identifier"]


def test_the_fhir_bundle_is_well_formed_and_refers_only_to_itself():
    bundle = fhir_bundle(released(fitted(), True, patient=PATIENT, accession="A7"))
    Bundle.model_validate(bundle)
    report, *observations = (entry["resource"] for entry in bundle["entry"])
    urls = [entry["fullUrl"] for entry in bundle["entry"]]
    assert [result["reference"] for result in report["result"]] == urls[1:]
    assert len(set(urls)) == len(urls)
    assert {resource["status"] for resource in (report, *observations)} == {"preliminary"}
    assert report["subject"]["identifier"]["system"] == "urn:oid:1.2.9"


def test_text_that_dicom_cannot_hold_never_files_a_report_under_someone_else(tmp_path):
    patient = {"id": "P1", "name": "A\\B^" + "é" * 90}
    given = released(sample_report(), True, patient=patient, accession="A" * 17)
    document = structured_report(given, [])
    assert errors_in(as_file(document), tmp_path) == []
    assert document.AccessionNumber == ""
    for patient_id in ("P" * 65, "P1\\P2"):
        with pytest.raises(ConflictError, match="patient id"):
            structured_report(released(sample_report(), True, patient={"id": patient_id}), [])


@pytest.mark.parametrize("name", LONG_NAMES)
def test_a_name_is_measured_in_characters_for_each_spelling(name):
    given = released(sample_report(), True, patient={"id": "Ж" * 64, "name": name})
    document = pydicom.dcmread(BytesIO(as_file(structured_report(given, []))))
    assert (document.PatientID, str(document.PatientName)) == ("Ж" * 64, name)


@pytest.mark.parametrize("offset", ["+0930", "-1000", "noon", None])
def test_times_say_their_zone(offset):
    given = released(sample_report(), True)
    sources = [volume("Stress", TimezoneOffsetFromUTC=offset)]
    for made in (structured_report(given, sources), secondary_capture(given, sources)):
        moment = made.ContentDate + made.ContentTime + made.TimezoneOffsetFromUTC
        assert datetime.strptime(moment, "%Y%m%d%H%M%S%z") == MADE
        assert offset in ("noon", None, made.TimezoneOffsetFromUTC)


words = st.text("aZ9 ^=\\é模:.\u2028", max_size=90)


@pytest.mark.filterwarnings("ignore::UserWarning:highdicom")  # on names without a caret
@settings(max_examples=15)
@for_all(name=words, accession=words, label=words, time=st.sampled_from(["09:30:00", "2500", "x"]))
def test_any_header_gives_a_valid_report(tmp_path_factory, name, accession, label, time):
    given = released(
        sample_report(), True, patient={"name": name}, accession=accession, study_uid="1.2.3"
    )
    labels = dict.fromkeys(("StudyID", "StudyDescription", "ReferringPhysicianName"), label)
    source = volume("Stress", StudyTime=time, **labels)
    document = structured_report(replace(given, outputs=given.outputs[:1]), [source])
    assert errors_in(as_file(document), tmp_path_factory.mktemp("valid")) == []
