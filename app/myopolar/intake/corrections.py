"""An administrator's correction of a stored study. It outranks the request and the files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Final, TypeVar

from myopolar.domain.acquisition import Acquisition, Phase
from myopolar.domain.findings import FindingCode
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Finding
from myopolar.domain.study import PolarMap, Volume
from myopolar.domain.submission import Submission
from myopolar.intake.contents import Contents, Encoded
from myopolar.intake.request import Correction, MdeRequest, StudyRequest, ViewPose, parse_as

_View = TypeVar("_View", Acquisition, ViewPose)
_Image = TypeVar("_Image", bound=PolarMap | Volume)

_OTHER: Final[dict[Any, Phase]] = {"stress": "rest", "rest": "stress"}
_WORDS = {"id": "ID", "birth_date": "birth date", "bmi": "BMI", "known_cad": "known CAD"}
_EXCHANGED = (
    "Stress and rest were exchanged after the study was stored, as it was sent mislabelled."
)


def with_correction(submission: Submission, change: Correction) -> Submission:
    """The same study, with this change on top of any earlier ones."""
    request: StudyRequest | MdeRequest
    if submission.kind == "perfusion":
        request = parse_as(StudyRequest, submission.request)
    else:
        request = parse_as(MdeRequest, submission.request)
    earlier = request.correction or Correction()
    both = earlier.model_dump(exclude_unset=True) | change.model_dump(exclude_unset=True)
    both["patient"] = earlier.of_patient | change.of_patient
    both["phases_exchanged"] = earlier.phases_exchanged != change.phases_exchanged
    fields: dict[str, object] = {"correction": Correction.model_validate(both)}
    if isinstance(request, StudyRequest) and change.phases_exchanged:
        fields["poses"] = exchanged(request.poses)  # a corrected fit stays with its volume
    body = request.model_copy(update=fields).model_dump_json(exclude_unset=True, warnings=False)
    return replace(submission, request=body.encode())


def exchanged(views: Sequence[_View]) -> list[_View]:
    """Each as the other phase."""
    return [view.model_copy(update={"phase": _OTHER[view.phase]}) for view in views]


def apply(found: Contents, correction: Correction) -> None:
    """The last step of a survey, so the images are chosen as they were when the study was sent."""
    found.identity = corrected_identity(found.identity, correction)
    names = [_WORDS.get(name, name) for name in correction.of_patient]
    names += correction.model_fields_set & {"accession"}
    if names:
        message = f"Corrected after the study was stored: {', '.join(names)}."
        found.findings.append(Finding(code=FindingCode.PATIENT_OVERRIDDEN, message=message))
    if correction.phases_exchanged:
        _exchange_phases(found)


def corrected_identity(identity: StudyIdentity, correction: Correction) -> StudyIdentity:
    """Under another id, no result may be filed in the first patient's DICOM study."""
    stated, issuer = correction.of_patient, identity.patient.issuer
    if stated.get("issuer", issuer) != issuer:  # the OID was that of the issuer before
        stated = {"issuer_oid": None} | stated
    patient = identity.patient.model_copy(update=stated)
    changes = correction.model_dump(include={"accession"}, exclude_unset=True)
    if patient.is_not(identity.patient):
        changes["study_uid"] = None
    return identity.model_copy(update=changes | {"patient": patient})


def _exchange_phases(found: Contents) -> None:
    def decoded(image: Encoded) -> PolarMap | Volume:
        return _as_other_phase(image.decode())

    found.maps = [*map(_as_other_phase, found.maps)]
    found.encoded = [
        Encoded(exchanged([image.acquisition])[0], image.check, partial(decoded, image))
        for image in found.encoded
    ]
    found.used_files = {name: _OTHER[phase] for name, phase in found.used_files.items()}
    reworded = partial(re.compile(r"\b(stress|rest)\b").sub, lambda word: _OTHER[word[0]])
    found.series = [
        one.model_copy(update={"reason": reworded(one.reason)}) if one.used else one
        for one in found.series
    ]
    found.findings.append(Finding(code=FindingCode.PHASE_OVERRIDDEN, message=_EXCHANGED))


def _as_other_phase(image: _Image) -> _Image:
    return replace(image, acquisition=exchanged([image.acquisition])[0])
