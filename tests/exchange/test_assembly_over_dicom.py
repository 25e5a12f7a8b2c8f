"""A PACS's mistakes over C-STORE, with real analysis, while only the listener and a worker run."""

import copy
import json
import re
from contextlib import ExitStack
from io import BytesIO
from types import SimpleNamespace

import pydicom
import pypdfium2
import pytest
from fhir.resources.R4B.bundle import Bundle
from pydicom.uid import generate_uid
from pynetdicom import AE, AllStoragePresentationContexts, evt

from harness import servers
from harness.deployment import PROGRAMS
from harness.processes import Process, eventually, free_port, listens
from myopolar.domain.caller import OPERATOR
from myopolar.domain.outcome import ENDED
from myopolar.domain.stored import StudyFilter
from myopolar.service.core import Service
from myopolar.service.pairing import Pairing
from myopolar.settings import Settings
from myopolar.store import deliveries, incoming_studies
from tests.exchange.peers import Hook, errors_in
from tests.intake.exports import encoded
from tests.sites import SAMPLES, Site, unique


@pytest.fixture(scope="module")
def lab(tmp_path_factory, postgres, redis):
    folder, port, archived = tmp_path_factory.mktemp("lab"), free_port(), []

    def archive(event):
        archived.append(event.encoded_dataset())
        return 0

    with ExitStack() as stack:
        pacs = AE("PACS")
        pacs.supported_contexts = AllStoragePresentationContexts
        server = pacs.start_server(
            ("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_STORE, archive)]
        )
        stack.callback(server.shutdown)
        hook, chart = stack.enter_context(Hook()), stack.enter_context(Hook())
        destinations = {
            "pacs": {"kind": "dicom", "url": f"dicom://PACS@127.0.0.1:{server.server_address[1]}"},
            "chart": {"kind": "fhir", "url": chart.url},
            "hook": {"kind": "webhook", "url": hook.url, "secret": "k" * 32},
        }
        urls = {"database_url": servers.new_database(postgres), "broker_url": redis.url[:-1] + "3"}
        research = json.dumps({name: to | {"research": True} for name, to in destinations.items()})
        settings = {"dicom_senders": "PACS@127.0.0.1", "quiet_s": 0.2, "destinations": research}
        site = stack.enter_context(Site(folder, **urls, **settings))
        site.api.stop()
        command = [PROGRAMS / "myopolar", "listen", "--port", str(port)]
        stack.callback(
            Process(command, folder / "listen.log", lambda: listens(port), site.env).start().stop
        )
        service = Service(Settings(**urls))
        stack.callback(service.database.close)
        yield SimpleNamespace(service=service, port=port, archived=archived, hook=hook, chart=chart)


def image(heart, label, patient, study_uid, **attributes):
    """`heart` is `normal`, or `lad` for a defect."""
    dataset = pydicom.dcmread(
        SAMPLES / "dicom" / {"normal": "rest.dcm", "lad": "stress.dcm"}[heart]
    )
    for keyword in ("AcquisitionContextSequence", "ImageID", "AcquisitionDate", "SeriesDate"):
        dataset.pop(keyword, None)
    own = {"PatientID": patient, "StudyInstanceUID": study_uid, "StudyDate": "20260105"}
    return renewed(dataset, SeriesDescription=label, **own | attributes)


def renewed(dataset, uids=("SOPInstanceUID", "SeriesInstanceUID"), **attributes):
    other = copy.deepcopy(dataset)
    for keyword, value in ({keyword: generate_uid() for keyword in uids} | attributes).items():
        setattr(other, keyword, value)
    other.file_meta.MediaStorageSOPInstanceUID = other.SOPInstanceUID
    return other


def send(lab, *datasets):
    """Returns the last one's patient's studies, oldest first, once all has been done."""
    sender = AE("PACS")
    sender.add_requested_context(datasets[0].SOPClassUID, datasets[0].file_meta.TransferSyntaxUID)
    association = sender.associate("127.0.0.1", lab.port, ae_title="MYOPOLAR")
    assert [association.send_c_store(dataset).Status for dataset in datasets] == [0] * len(datasets)
    association.release()
    return studies_of(lab, datasets[-1].PatientID)


def studies_of(lab, patient):
    def settled():
        studies = lab.service.studies.page(OPERATOR, StudyFilter(patient=patient)).items[::-1]
        with lab.service.database.read() as connection:
            arriving = [s for one in studies for s in incoming_studies.related(connection, one.id)]
            if any(s.quiet_at or s.status not in ENDED for s in arriving):
                return False
            return not deliveries.page(connection, deliveries.DeliveryFilter(status="pending"))

    eventually(settled)
    listed = lab.service.studies.page(OPERATOR, StudyFilter(patient=patient)).items[::-1]
    return [lab.service.studies.fetch(OPERATOR, study.id) for study in listed]


def told(study):
    report = study.report
    return (
        [view.phase for view in report.maps],
        report.abnormal.positive,
        report.vessels["LAD"].pattern,
    )


def test_fridays_ischaemia_is_reported_whatever_came_on_monday(lab):
    patient, friday = unique(), {"study_uid": generate_uid(), "StudyDate": "20260109"}
    send(lab, image("normal", "Stress", patient, generate_uid()))
    send(lab, image("normal", "Rest", patient, **friday))
    assert [*map(told, send(lab, image("lad", "Stress", patient, **friday)))] == [
        (["stress"], False, "none"),
        (["stress", "rest"], True, "reversible"),
    ]


def test_corrections_and_relabellings_make_new_revisions(lab):
    wrong = image("normal", "Rest", unique(), generate_uid())
    send(lab, wrong)
    [study] = send(lab, relabelled := renewed(wrong, SeriesDescription="Stress"))
    assert told(study) == (["stress"], False, "none")
    defect = image("lad", "Stress", wrong.PatientID, wrong.StudyInstanceUID)
    same = {keyword: relabelled.get(keyword) for keyword in ("SOPInstanceUID", "SeriesInstanceUID")}
    [study] = send(lab, renewed(defect, (), **same))
    assert (study.revision, *told(study)) == (3, ["stress"], True, "undetermined")
    [study] = send(lab, renewed(relabelled, (), SOPInstanceUID="1.1"))
    assert (study.revision, *told(study)) == (4, ["stress"], False, "none")


def test_an_opinion_on_another_patients_heart_is_withdrawn_everywhere(lab, tmp_path):
    wrong = image("lad", "Stress", unique(), generate_uid())
    [reported] = send(lab, wrong)
    sent, posted = len(lab.archived), json.loads(lab.chart.requests[-1].body)
    [right] = send(lab, renewed(wrong, (), PatientID=unique()))
    [withdrawn] = studies_of(lab, wrong.PatientID)
    assert (right.abnormal, withdrawn.id, withdrawn.status) == (True, reported.id, "withdrawn")

    events = [json.loads(request.body) for request in lab.hook.requests]
    assert [e["type"] for e in events if e["data"]["id"] == reported.id] == [
        "study.done",
        "study.withdrawn",
    ]

    bundles = [json.loads(request.body) for request in lab.chart.requests[-2:]]
    [recall] = [b for b in bundles if b["entry"][0]["request"] == posted["entry"][0]["request"]]
    Bundle.model_validate(recall)
    assert [e["request"] for e in recall["entry"]] == [e["request"] for e in posted["entry"]]
    assert {entry["resource"]["status"] for entry in recall["entry"]} == {"entered-in-error"}

    def filed(files):
        datasets = (pydicom.dcmread(BytesIO(data)) for data in files)
        return {one.Modality: one for one in datasets if one.PatientID == wrong.PatientID}

    first, notice = filed(lab.archived[:sent]), filed(lab.archived[sent:])
    assert [errors_in(encoded(one), tmp_path) for one in notice.values()] == [[]] * 3
    [series] = notice["SR"].PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first["SR"].SOPInstanceUID
    page = (
        pypdfium2.PdfDocument(notice["DOC"].EncapsulatedDocument)[0].get_textpage().get_text_range()
    )
    for text in (page, str([item.value for item in notice["SR"].iterall() if item.VR == "UT"])):
        named, shown = (  # a line may break at any hyphen of the id
            re.sub(r"[^\w”]", "", words) for words in (f"Study {reported.id}, revision 1”", text)
        )
        assert named in shown
        assert right.identity.patient.id not in text


def test_who_is_one_patient_and_what_is_one_visit(lab):
    def halves(stress, rest, patient=None, uid=None):
        patient = patient or unique()
        send(lab, image("lad", "Stress", patient, uid or generate_uid(), **stress))
        return send(lab, image("normal", "Rest", patient, uid or generate_uid(), **rest))

    undated = [{"StudyDate": "", "AcquisitionDate": day} for day in ("20230105", "20260105")]
    aged = [{"PatientBirthDate": "", "PatientAge": age} for age in ("034Y", "081Y")]
    named = [{"SpecificCharacterSet": "ISO_IR 192", "PatientName": n} for n in ("MULLER", "MÜLLER")]
    assert len(halves(*undated)) == len(halves(*aged, patient="ANONYMOUS")) == 2
    assert [*map(told, halves(*named, uid=generate_uid()))] == [
        (["stress", "rest"], True, "reversible")
    ]

    [pair] = halves({"AccessionNumber": "S1"}, {"AccessionNumber": "R1"})
    assert lab.service.studies.page(OPERATOR, StudyFilter(accession="R1")).items[0].id == pair.id
    Pairing(lab.service).undo(OPERATOR, pair.id)
    assert [told(s)[0] for s in studies_of(lab, pair.identity.patient.id)] == [["stress"], ["rest"]]


def test_late_and_forwarded_series_spoil_nothing(lab):
    patient, study_uid = unique(), generate_uid()
    send(lab, stress := image("lad", "Stress", patient, study_uid))
    [study] = send(lab, renewed(stress, SeriesDescription="Stress SA"))
    assert study.revision == 1
    [study] = send(lab, image("normal", "Series 7", patient, study_uid))
    assert (study.status, study.abnormal) == ("done", True)
    bone = image("normal", "Bone SPECT", patient, generate_uid(), BodyPartExamined="SPINE")
    assert [study.status for study in send(lab, bone)] == ["done", "ignored"]
    worklist = lab.service.studies.page(OPERATOR, StudyFilter()).items
    assert [s.id for s in worklist if s.identity.patient.id == patient] == [study.id]
