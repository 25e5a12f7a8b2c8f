"""An issuer's OID says whose chart a result goes to, so it must follow the issuer."""

import pytest

from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.intake.contents import Contents
from myopolar.intake.corrections import corrected_identity
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.identity import difference, identify
from myopolar.intake.request import Correction
from myopolar.reports.dicom.dicom_header import patient_and_study
from tests.exchange.evidence import fitted
from tests.intake.exports import item
from tests.reports.test_release import released

PATIENT = Patient(id="P1", issuer="GENERAL", issuer_oid="2.999.7")


@pytest.mark.parametrize(
    ("value", "kind", "oid"),
    [
        ("2.999.7", "ISO", "2.999.7"),
        ("2.999.7", "", "2.999.7"),
        ("urn:oid:2.999.7", "URI", "2.999.7"),
        ("1.1.1.1", "DNS", None),
        ("general", "ISO", None),
    ],
)
def test_only_an_oid_is_read_from_the_qualifiers(value, kind, oid):
    qualifiers = item(UniversalEntityID=value, UniversalEntityIDType=kind)
    patient = identity_of(
        item(PatientID="P1", IssuerOfPatientIDQualifiersSequence=[qualifiers])
    ).patient
    assert (patient.id, patient.issuer_oid) == ("P1", oid)


def test_a_dicom_result_carries_it():
    edition = released(fitted(), True, patient=PATIENT).edition
    assert identity_of(patient_and_study(edition, [])).patient == PATIENT


def test_two_oids_are_two_patients_and_a_missing_one_is_not():
    for oid, other in (("2.999.8", True), (None, False)):
        theirs = PATIENT.model_copy(update={"issuer_oid": oid})
        assert PATIENT.is_not(theirs) == bool(difference(PATIENT, theirs)) == other


@pytest.mark.parametrize(("issuer", "oid"), [("OTHER", None), ("GENERAL", "2.999.7")])
def test_another_issuer_does_not_inherit_it(issuer, oid):
    in_files, stated = StudyIdentity(patient=PATIENT), Patient(issuer=issuer)
    identify(
        found := Contents(StudyIdentity()), StudyIdentity(patient=stated), [("a.dcm", in_files)]
    )
    corrected = corrected_identity(in_files, Correction(patient=stated))
    assert found.identity.patient.issuer_oid == corrected.patient.issuer_oid == oid
