"""Correcting whose a stored study is, what is known of them, and which phase is which."""

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.errors import RefusedError
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.revision import Cause
from myopolar.domain.stored import StoredStudy
from myopolar.intake.corrections import corrected_identity, with_correction
from myopolar.intake.request import Correction
from myopolar.service.access import authorize
from myopolar.service.core import Service
from myopolar.store import finals, incoming_studies, studies

# All that can be corrected here of a study from a PACS. Who it is and which phase decide how its
# images are paired and where its results are filed, so the PACS must agree on those.
CLINICAL_DETAILS = frozenset(("sex", "age", "bmi", "known_cad"))
_DAYS_A_YEAR = 365.25


def is_from_a_pacs(service: Service, study: StoredStudy) -> bool:
    """Of a study that the caller was shown."""
    with service.database.read() as connection:
        return bool(incoming_studies.some(connection, [study.id]))


def correct(
    service: Service,
    caller: Caller,
    study_id: str,
    stated: Correction,
    revision: int | None = None,
    note: str | None = None,
) -> StoredStudy:
    """Queue a revision with whatever `stated` changes. `revision` is the one the caller saw."""
    authorize(caller, "administer")
    study, submission, held = service.submissions.inputs(caller, study_id, revision)
    change = _what_changes(stated, study.identity)
    _check(change, study, is_from_a_pacs(service, study))
    patient = corrected_identity(study.identity, change).patient

    def take_back(connection: Connection, number: int) -> None:
        if change.phases_exchanged:
            finals.note_new_images(connection, study.id, number)
        if change.phases_exchanged or patient.is_not(study.identity.patient):
            studies.recall(connection, study.id, standing=(), by=number)

    corrected = with_correction(submission, change)
    cause: Cause = "phases-exchanged" if change.phases_exchanged else "details-corrected"
    return service.submissions.revise(caller, study, corrected, held, cause, note, take_back)


def _what_changes(stated: Correction, now: StudyIdentity) -> Correction:
    patient = {k: v for k, v in stated.of_patient.items() if v != getattr(now.patient, k)}
    if (born := patient.get("birth_date")) and now.study_date and "age" not in patient:
        patient["age"] = (now.study_date - born).days // _DAYS_A_YEAR
        if patient["age"] < 0:
            raise RefusedError("The birth date is after the study. Correct it.")
    fields = {"patient": patient, "phases_exchanged": stated.phases_exchanged}
    if "accession" in stated.model_fields_set and stated.accession != now.accession:
        fields["accession"] = stated.accession
    return Correction.model_validate(fields)


def _check(change: Correction, study: StoredStudy, from_a_pacs: bool) -> None:
    beyond_the_patient = change.phases_exchanged or "accession" in change.model_fields_set
    if not (change.of_patient or beyond_the_patient):
        raise RefusedError("Nothing differs from what is stored, so nothing was corrected.")
    if change.phases_exchanged and study.kind != "perfusion":
        raise RefusedError("MRI has no stress or rest phase.")
    if from_a_pacs and (beyond_the_patient or change.of_patient.keys() - CLINICAL_DETAILS):
        raise RefusedError(
            "This study came from a PACS. Correct its patient or phase there and send it again."
        )
