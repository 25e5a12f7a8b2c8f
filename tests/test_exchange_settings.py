import pytest

from myopolar.domain.errors import RefusedError
from myopolar.domain.patient import Patient
from myopolar.settings import load_settings

SECRET = "s3cret-" * 5
OAUTH = {"KIND": "fhir", "URL": "https://a", "TOKEN_URL": f"https://a/{SECRET}"}
OAUTH |= {"CLIENT_ID": "12345", "CLIENT_SECRET": SECRET}


def loaded(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"MYOPOLAR_{name}", value)
    return load_settings()


def test_one_variable_for_each_fact(monkeypatch):
    settings = loaded(
        monkeypatch,
        DICOM_SENDERS="PACS@10.0.0.5, MY CAMERA@10.1.0.0/16",
        DESTINATIONS__PACS__KIND="dicom",
        DESTINATIONS__PACS__URL="dicom://Main%20PACS@pacs:104",
        DESTINATIONS__PACS__OBJECTS="sr,capture",
        DESTINATIONS__LAB__KIND="webhook",
        DESTINATIONS__LAB__URL=f"https://lab.example/{SECRET}",
        DESTINATIONS__LAB__SECRET=SECRET,
        DESTINATIONS__LAB__RESEARCH="true",
    )
    pacs, lab = settings.destinations["pacs"], settings.destinations["lab"]
    assert [sender.ae_title for sender in settings.dicom_senders] == ["PACS", "MY CAMERA"]
    assert (pacs.ae_title, pacs.objects, pacs.research) == ("Main PACS", {"sr", "capture"}, False)
    assert (lab.signing_key, lab.research) == (SECRET.encode(), True)
    assert SECRET not in repr(settings) + settings.model_dump_json()


def test_a_chart_is_set_by_variables_too(monkeypatch):
    facts = OAUTH | {
        "ISSUERS": "General Hospital=https://a/mrn?x=1, 2.999.1=2.999.2",
        "PDF": "false",
    }
    settings = loaded(monkeypatch, **{f"DESTINATIONS__A__{k}": v for k, v in facts.items()})
    chart = settings.destinations["a"]
    assert chart.issuer_of(Patient(issuer="GENERAL HOSPITAL")) == "https://a/mrn?x=1"
    assert chart.issuer_of(Patient(issuer="GENERAL HOSPITAL", issuer_oid="2.999.1")) == "2.999.2"
    assert (chart.pdf, chart.client_id) == (False, "12345")
    assert SECRET not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize(
    ("facts", "cure"),
    [
        ({"KIND": "dicom", "URL": "dicom://pacs:104"}, "dicom://AE@HOST:PORT"),
        ({"KIND": "dicom", "URL": f"dicom://A@pacs:{SECRET}"}, "dicom://AE@HOST:PORT"),
        ({"KIND": "dicom", "URL": "dicom://A@pacs:104", "CA_FILE": "ca.pem"}, "without TLS"),
        ({"KIND": "fhir", "URL": f"file:///{SECRET}"}, "https://HOST/PATH"),
        ({"KIND": "webhook", "URL": "https://a.example", "SECRET": "short"}, "needs a secret"),
        ({"KIND": "fhir", "URL": "https://a.example", "RESERCH": SECRET}, "reserch"),
        ({"KIND": "hl7", "URL": f"mllp://{SECRET}"}, "mllp://HOST:PORT"),
        ({"KIND": "hl7", "URL": "mllp://a:1", "CA_FILE": "ca.pem"}, "without TLS"),
        ({"KIND": "hl7", "URL": "mllps://a:1", "AUTHORIZATION": SECRET}, "only for fhir and web"),
        ({"KIND": "fhir", "URL": "https://a", "ISSUERS": SECRET}, "ISSUER=SYSTEM"),
        ({"KIND": "fhir", "URL": "https://a", "ISSUERS": f"A={SECRET}"}, "a URI or an OID"),
        ({"KIND": "fhir", "URL": "https://a", "CLIENT_SECRET": SECRET}, "OAuth takes"),
        (OAUTH | {"AUTHORIZATION": SECRET}, "OAuth takes"),
        (OAUTH | {"TOKEN_URL": f"http://a/{SECRET}"}, "token_url as https"),
    ],
)
def test_a_wrong_destination_is_refused_without_quoting_it(monkeypatch, facts, cure):
    with pytest.raises(RefusedError, match=cure) as refusal:
        loaded(monkeypatch, **{f"DESTINATIONS__A__{name}": value for name, value in facts.items()})
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "variables",
    [
        {"DICOM_SENDERS": "PACS"},
        {"DICOM_SENDERS": f"{'A' * 17}@pacs"},
        {"DESTINATIONS": "{" + SECRET},
    ],
)
def test_other_wrong_settings_are_refused(monkeypatch, variables):
    with pytest.raises(RefusedError) as refusal:
        loaded(monkeypatch, **variables)
    assert SECRET not in str(refusal.value)
