"""A release as a DICOM Structured Report (PS3.16 TID 1500)."""

from collections.abc import Sequence
from copy import deepcopy

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from highdicom.sr.utils import collect_evidence
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code
from pydicom.uid import ComprehensiveSRStorage

from myopolar.domain.release import Release
from myopolar.reports import codes
from myopolar.reports.dicom.dicom_header import (
    MAKER,
    patient_and_study,
    predecessors,
    series_arguments,
    uid_of,
    verifying_observer,
    with_header,
)
from myopolar.reports.sections import Section, section_of

_QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")


def structured_report(release: Release, sources: Sequence[Dataset]) -> Dataset:
    """Verified only if it is signed. `sources` are the headers of the instances that were used."""
    header, content = patient_and_study(release.edition, sources), _content(release)
    # The tree refers to no image. Given it, highdicom would take longer to copy it and search it
    # for such references than all else takes, so it gets the root alone.
    tree, content.ContentSequence = content.ContentSequence, sr.ContentSequence()
    # highdicom takes the patient from the first piece of evidence, and insists on having one.
    first = deepcopy(header)
    first.SOPClassUID = ComprehensiveSRStorage
    first.SeriesInstanceUID = first.SOPInstanceUID = codes.SCHEME_UID
    document = sr.ComprehensiveSR(
        evidence=[first],
        content=content,
        is_complete=not release.withheld,
        is_final=release.final is not None,
        content_qualification="RESEARCH",
        coding_schemes=[
            CodingSchemeIdentificationItem(codes.SCHEME, name=MAKER, uid=codes.SCHEME_UID)
        ],
        **series_arguments(release, "sr"),
    )
    document.ContentSequence = tree
    if release.final:
        document.VerificationFlag = "VERIFIED"
        document.VerifyingObserverSequence = [verifying_observer(release.final.signer, sources)]
    del document.CurrentRequestedProcedureEvidenceSequence
    same_study, other_study = collect_evidence(sources, content, header.StudyInstanceUID)
    references = {
        "CurrentRequestedProcedureEvidenceSequence": same_study,
        "PertinentOtherEvidenceSequence": other_study,
        "PredecessorDocumentsSequence": predecessors(release, "sr", ComprehensiveSRStorage),
    }
    for keyword, items in references.items():
        if items:
            setattr(document, keyword, items)
    return with_header(document, release, header)


def _content(release: Release) -> Dataset:
    device = sr.DeviceObserverIdentifyingAttributes(uid=codes.SCHEME_UID, name=MAKER)
    if model := release.model:
        device = sr.DeviceObserverIdentifyingAttributes(
            uid=f"2.25.{int(model.sha256[:32], 16)}",
            name=MAKER,
            model_name=f"{model.name} {model.version}",
            serial_number=model.sha256,
        )
    kind, final = release.study.kind, release.final
    person = sr.PersonObserverIdentifyingAttributes(final.signer) if final else None
    observers = sr.ObservationContext(
        observer_person_context=sr.ObserverContext(standard.DCM.Person, person) if person else None,
        observer_device_context=sr.ObserverContext(standard.DCM.Device, device),
    )
    root: Dataset = sr.MeasurementReport(
        observation_context=observers,
        procedure_reported=codes.PROCEDURES[kind],
        imaging_measurements=[
            _group(uid_of(release.edition, f"section {n}"), section)
            for n, section in enumerate(map(section_of, release.outputs))
        ],
    )[0]
    said = [(standard.DCM.Impression, release.impression.replace("\n", "\r\n"))]
    said += [(standard.DCM.Comment, note) for note in release.notes]
    words = sr.ContainerContentItem(_QUALITATIVE_EVALUATIONS, relationship_type="CONTAINS")
    words.ContentSequence = sr.ContentSequence([sr.TextContentItem(*x, "CONTAINS") for x in said])
    if conclusion := release.conclusion:
        words.ContentSequence.append(
            sr.CodeContentItem(codes.FINDING, codes.CONCLUSIONS[kind][conclusion], "CONTAINS")
        )
    root.ContentSequence.append(words)
    return root


def _group(uid: str, section: Section) -> sr.MeasurementsAndQualitativeEvaluations:
    call = [(section.code, section.call)] if section.call else []
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(uid, section.title),
        finding_sites=[sr.FindingSite(codes.ARTERIES[section.vessel])] if section.vessel else None,
        measurements=[
            sr.Measurement(
                name, value, unit, finding_sites=[sr.FindingSite(site)] if site else None
            )
            for name, value, unit, site in section.quantities
        ],
        qualitative_evaluations=[sr.QualitativeEvaluation(*x) for x in (*call, *section.coded)],
    )
