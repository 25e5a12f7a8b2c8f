"""What one DICOM file says of itself, for a study that arrives a file at a time."""

from collections.abc import Iterator
from hashlib import sha256

from pydantic import TypeAdapter, ValidationError
from pydicom import Dataset, uid

from myopolar.domain.fields import OptionalDate
from myopolar.domain.instance import Instance, Role
from myopolar.domain.submission import Upload
from myopolar.intake.archives import as_member
from myopolar.intake.dicom.conditions import conditions_of
from myopolar.intake.dicom.header import Header, damaged, first, read_header, text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.perfusion import (
    NUCLEAR_CLASSES,
    is_reconstruction,
    why_not_heart,
    why_not_perfusion,
    why_not_tracer,
)
from myopolar.intake.dicom.pixels import read_whole
from myopolar.intake.errors import refusing

_PLACE = (
    *("ImageType", "ImagePositionPatient", "ImageIndex"),
    *("TriggerTime", "FrameReferenceTime", "AcquisitionTime"),
)
_GEOMETRY = (
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SpacingBetweenSlices"),
    *("Rows", "Columns", "NumberOfFrames", "RescaleSlope", "RescaleIntercept"),
)
_GEOMETRY_SEQUENCES = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
# What an archive adds or rewrites as it passes an image on.
_IN_TRANSIT = frozenset(
    (
        *("SpecificCharacterSet", "RetrieveAETitle", "InstanceAvailability"),
        *("InstanceCoercionDateTime", "OriginalAttributesSequence", "DerivationDescription"),
        *("DerivationCodeSequence", "LossyImageCompression", "ContributingEquipmentSequence"),
    )
)
_PLAIN_SYNTAXES = ("", uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_DATE: TypeAdapter[OptionalDate] = TypeAdapter(OptionalDate)


def describe_instance(data: bytes, name: str = "The instance") -> Instance:
    """Raises `RefusedError` for what is not DICOM, or is a perfusion image that is not whole.

    Geometry is judged later, with the series.
    """
    header = read_header(as_member(Upload(name, data)))
    with refusing(damaged(name)):
        dataset, facts = header.dataset, conditions_of(header)
        if not (instance_uid := text(dataset, "SOPInstanceUID")):
            raise ValueError("no SOP Instance UID")
        role = _role(header, facts.get("tracer"))
        syntax = text(dataset.file_meta, "TransferSyntaxUID")
        return Instance(
            sop_class_uid=header.sop_class,
            sop_instance_uid=instance_uid,
            series_uid=text(dataset, "SeriesInstanceUID"),
            study_uid=text(dataset, "StudyInstanceUID"),
            identity=identity_of(dataset),
            acquired_on=_acquired_on(dataset),
            role=role,
            nuclear=header.sop_class in NUCLEAR_CLASSES or role == "perfusion",
            phase=facts.get("phase"),
            transfer_syntax="" if syntax in _PLAIN_SYNTAXES else syntax,
            place=_place(header) if is_reconstruction(header) else None,
            header=_digest([*_standard(dataset)]) if role == "perfusion" else _digest(data),
            pixels=_pixels(header) if role == "perfusion" else None,
            geometry=_geometry(dataset) if role == "perfusion" else "",
            conditions=_digest(sorted(facts.items())),
        )


def _role(header: Header, tracer: str | None) -> Role:
    if why_not_tracer(tracer):
        return "other"
    if not why_not_perfusion(header):
        return "perfusion"
    return (
        "cardiac" if header.sop_class in NUCLEAR_CLASSES and not why_not_heart(header) else "other"
    )


def _acquired_on(dataset: Dataset) -> OptionalDate:
    stated = (
        text(dataset, k)[:8] for k in ("AcquisitionDate", "AcquisitionDateTime", "SeriesDate")
    )
    try:
        return _DATE.validate_python(next(filter(None, stated), None))
    except ValidationError:
        return None


def _place(header: Header) -> str | None:
    dataset = header.dataset
    if text(dataset, "NumberOfFrames") not in ("", "1") or "ImagePositionPatient" not in dataset:
        return None
    numbered = () if text(dataset, "ImageIndex") else ("InstanceNumber",)
    return _digest([text(dataset, keyword) for keyword in (*_PLACE, *numbered)])


def _pixels(header: Header) -> str:
    whole = read_whole(header.member)
    return _digest(next(whole[key].value for key in _PIXEL_KEYWORDS if key in whole))


def _geometry(dataset: Dataset) -> str:
    holders = (dataset, first(dataset, "DetectorInformationSequence"))
    stated: list[object] = [text(holder, keyword) for holder in holders for keyword in _GEOMETRY]
    return _digest(stated + [[*_standard(first(dataset, name))] for name in _GEOMETRY_SEQUENCES])


def _standard(dataset: Dataset) -> Iterator[tuple[int, object]]:
    for tag in sorted(dataset.keys()):
        if tag.is_private or not tag.element:
            continue
        try:
            element = dataset[tag]
        except Exception:  # real files hold values that pydicom cannot convert
            continue
        if element.keyword not in _IN_TRANSIT and not element.is_empty:
            nested = element.VR == "SQ"
            yield (
                tag,
                [[*_standard(item)] for item in element.value] if nested else str(element.value),
            )


def _digest(value: object) -> str:
    return sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()[:32]
