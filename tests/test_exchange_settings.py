import pytest

from myopolar.domain.errors import RefusedError
from myopolar.settings import load_settings

SECRET = "s3cret-" * 5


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


@pytest.mark.parametrize(
    ("facts", "cure"),
    [
        ({"KIND": "dicom", "URL": "dicom://pacs:104"}, "dicom://AE@HOST:PORT"),
        ({"KIND": "dicom", "URL": f"dicom://A@pacs:{SECRET}"}, "dicom://AE@HOST:PORT"),
        ({"KIND": "dicom", "URL": "dicom://A@pacs:104", "CA_FILE": "ca.pem"}, "without TLS"),
        ({"KIND": "fhir", "URL": f"file:///{SECRET}"}, "https://HOST/PATH"),
        ({"KIND": "webhook", "URL": "https://a.example", "SECRET": "short"}, "needs a secret"),
        ({"KIND": "fhir", "URL": "https://a.example", "RESERCH": SECRET}, "reserch"),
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
