"""A release's bull's-eyes and PDF as DICOM objects (PS3.3 A.8.1 and A.45.1)."""

from collections.abc import Sequence

from highdicom import SOPClass
from highdicom.sc import SCImage
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage

from myopolar.domain.display import Display
from myopolar.domain.release import Release
from myopolar.domain.report import Report
from myopolar.domain.stored import Images
from myopolar.reports import codes
from myopolar.reports.dicom.dicom_header import (
    patient_and_study,
    predecessors,
    series_arguments,
    study_uid_of,
    with_header,
)
from myopolar.reports.pdf.bullseye_picture import bullseye_picture, final_picture, notice_picture
from myopolar.reports.pdf.release_page import release_pdf


def secondary_capture(release: Release, sources: Sequence[Dataset]) -> Dataset:
    """The bull's-eyes, or the notice of a withdrawal, as one RGB picture."""
    shown = release.study.report or release.study.images
    if release.final:
        picture = final_picture(release)
    elif isinstance(shown, Report | Images):
        picture = bullseye_picture(shown, release.study.verdict)
    else:
        picture = notice_picture([release.impression, *release.notes])
    image = SCImage(
        pixel_array=picture,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=study_uid_of(release.edition),
        **series_arguments(release, "capture"),
    )
    image.PatientOrientation = []  # highdicom wants one, but a bull's-eye lies in no plane
    image.BodyPartExamined = "HEART"
    image.BurnedInAnnotation = "NO"
    image.ImageComments = " ".join(release.notes)
    for keyword in ("DateOfSecondaryCapture", "TimeOfSecondaryCapture"):
        image.pop(keyword, None)
    return with_header(image, release, patient_and_study(release.edition, sources))


def encapsulated_pdf(release: Release, sources: Sequence[Dataset], display: Display) -> Dataset:
    """The printed page."""
    pdf = release_pdf(release, display)
    document = SOPClass(
        study_instance_uid=study_uid_of(release.edition),
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        **series_arguments(release, "pdf"),
    )
    document.ConversionType = "WSD"
    document.AcquisitionDateTime = None
    document.BurnedInAnnotation = "YES"
    document.DocumentTitle = document.SeriesDescription
    document.ConceptNameCodeSequence = [
        CodedConcept.from_code(codes.PROCEDURES[release.study.kind])
    ]
    document.VerificationFlag = "VERIFIED" if release.final else "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    if release.replaces:
        document.PredecessorDocumentsSequence = predecessors(release, "pdf", EncapsulatedPDFStorage)
    return with_header(document, release, patient_and_study(release.edition, sources))
