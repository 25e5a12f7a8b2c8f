"""The phase, position, correction and camera that a header states."""

import re
from typing import Any

from pydicom import Dataset

from myopolar.domain.acquisition import Phase, Position
from myopolar.intake.dicom.header import Header, first, items, text, texts
from myopolar.intake.dicom.perfusion import is_pet, labels_of, tracer_of
from myopolar.intake.labels import correction_in, phase_in, position_in

_EXAMINATION = re.compile(r"stress[\W_]*test", re.IGNORECASE)  # names the rest images too

# Codes are matched by value alone, because vendors file them under schemes such as 99SDM.
_PATIENT_STATE = "109054"
_STATES: dict[str, Phase] = {  # CID 3101, in its present and retired forms
    **dict.fromkeys(("128975004", "F-01604", "109092", "109093", "109094"), "rest"),
    **dict.fromkeys(("432655005", "F-05019", "109091"), "stress"),
}
_POSTURES: dict[str, Position] = {  # CID 19 and 20
    **dict.fromkeys(("40199007", "F-10340"), "supine"),
    **dict.fromkeys(("1240000", "F-10310"), "prone"),
    **dict.fromkeys(("C86043", "102539006", "33586001", "F-10440", "F-10460"), "upright"),
}
_PATIENT_POSITIONS: dict[str, Position] = {
    "HFS": "supine",
    "FFS": "supine",
    "HFP": "prone",
    "FFP": "prone",
    "SITTING": "upright",
}


def phases_of(dataset: Dataset) -> set[Phase]:
    """Every phase that the codes and labels state. Two are a contradiction."""
    stated = [phase_in(_EXAMINATION.sub(" ", label)) for label in labels_of(dataset)]
    for item in items(dataset, "AcquisitionContextSequence"):
        if text(first(item, "ConceptNameCodeSequence"), "CodeValue") == _PATIENT_STATE:
            code = first(item, "ConceptCodeSequence")
            stated.append(
                _STATES.get(text(code, "CodeValue")) or phase_in(text(code, "CodeMeaning"))
            )
    return {phase for phase in stated if phase}


def conditions_of(header: Header) -> dict[str, Any]:
    """The fields of an `Acquisition` that are known."""
    dataset = header.dataset
    phases = phases_of(dataset)
    camera = f"{text(dataset, 'Manufacturer')} {text(dataset, 'ManufacturerModelName')}"
    facts = {
        "phase": phases.pop() if len(phases) == 1 else None,
        "position": _position(dataset),
        "modality": "PET" if is_pet(header) else "SPECT",
        "tracer": tracer_of(dataset),
        "camera": camera.strip()[:200] or None,
        "attenuation_corrected": _corrected(dataset),
    }
    return {name: value for name, value in facts.items() if value is not None}


def _position(dataset: Dataset) -> Position | None:
    # Labels come first: a camera's protocol often leaves the coded position at its default.
    orientation = first(dataset, "PatientOrientationCodeSequence")
    codes = (orientation, first(orientation, "PatientOrientationModifierCodeSequence"))
    stated = (
        *map(position_in, labels_of(dataset)),
        *(
            _POSTURES.get(text(c, "CodeValue")) or position_in(text(c, "CodeMeaning"))
            for c in codes
        ),
        _PATIENT_POSITIONS.get(text(dataset, "PatientPosition")),
    )
    return next(filter(None, stated), None)


def _corrected(dataset: Dataset) -> bool | None:
    for label in labels_of(dataset):
        if (said := correction_in(label)) is not None:
            return said
    if enhanced := text(dataset, "AttenuationCorrected"):
        return enhanced == "YES"
    corrections = texts(dataset, "CorrectedImage")
    return "ATTN" in corrections if any(corrections) else None
