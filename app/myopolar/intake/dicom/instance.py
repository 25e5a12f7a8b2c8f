"""What one DICOM file says of itself, for a study that arrives a file at a time."""

from collections.abc import Iterator
from hashlib import sha256

from pydantic import TypeAdapter, ValidationError
from pydicom import Dataset, uid
from pydicom.pixels.utils import get_expected_length

from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import OptionalDate
from myopolar.domain.instance import Instance, Role
from myopolar.intake import limits
from myopolar.intake.dicom.conditions import conditions_of
from myopolar.intake.dicom.header import Header, damaged, first, text
from myopolar.intake.dicom.patient import identity_of
from myopolar.intake.dicom.perfusion import (
    NUCLEAR_CLASSES,
    why_not_heart,
    why_not_perfusion,
    why_not_tracer,
)
from myopolar.intake.dicom.pixels import decode, fingerprint, read_whole
from myopolar.intake.errors import refusing

_SUBJECT = "The instance"
_PLACE = (
    "ImageType",
    "ImageOrientationPatient",
    "TriggerTime",
    "FrameReferenceTime",
    "AcquisitionTime",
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
_PLAIN_SYNTAXES = (
    "",
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
_DIGEST_LENGTH = 32
_DATE: TypeAdapter[OptionalDate] = TypeAdapter(OptionalDate)


def describe_instance(header: Header) -> Instance:
    """Raises `RefusedError` for a damaged header, or a perfusion image that is not whole.

    Geometry is judged later, with the series. No pixel is decoded.
    """
    with refusing(damaged(header.member.name)):
        dataset, facts = header.dataset, conditions_of(header)
        if not (instance_uid := text(dataset, "SOPInstanceUID")):
            raise ValueError("no SOP Instance UID")
        role = _role(header, facts.get("tracer"))
        nuclear = header.sop_class in NUCLEAR_CLASSES or role == "perfusion"
        syntax = text(dataset.file_meta, "TransferSyntaxUID")
        encoding = None if syntax in _PLAIN_SYNTAXES else syntax
        acquired_on, pixels = acquisition_date(dataset), _pixels(header, role)
        time = (text(dataset, "AcquisitionTime") or text(dataset, "AcquisitionDateTime")[8:])[:6]
        return Instance(
            sop_class_uid=header.sop_class,
            sop_instance_uid=instance_uid,
            series_uid=text(dataset, "SeriesInstanceUID"),
            study_uid=text(dataset, "StudyInstanceUID"),
            identity=identity_of(dataset),
            acquired_on=acquired_on,
            acquired_at=f"{acquired_on} {time}" if acquired_on and time.strip("0") else None,
            deidentified=text(dataset, "PatientIdentityRemoved") == "YES",
            role=role,
            nuclear=nuclear,
            phase=facts.get("phase"),
            position=facts.get("position"),
            place=_place(dataset),
            encoding=encoding if pixels else None,
            to_decode=bool(nuclear and encoding and pixels),
            header=_digest([*_standard(dataset)]),
            pixels=pixels,
            geometry=_geometry(dataset),
            conditions=_digest(sorted(facts.items())),
        )


def with_decoded_pixels(instance: Instance, header: Header) -> Instance:
    """The same, known by its pixels' values whatever their encoding. Raises intake's refusals."""
    dataset = read_whole(header)
    with refusing(damaged(_SUBJECT)):
        limits.VOLUME_VOXELS.check(get_expected_length(dataset, "pixels"), _SUBJECT)
    values = decode(dataset, _SUBJECT)
    stored = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return instance.model_copy(update={"pixels": _digest(stored), "encoding": None})


def why_not_analysed(header: Header) -> str | None:
    """Why a file is no reconstruction of perfusion, worded to follow its name."""
    with refusing(damaged(header.member.name)):
        if reason := why_not_perfusion(header):
            return reason
        tracer = conditions_of(header).get("tracer")
    return why_not_tracer(tracer) and f"was made with {tracer}, not a perfusion tracer"


def _role(header: Header, tracer: str | None) -> Role:
    if why_not_tracer(tracer):
        return "other"
    if not why_not_perfusion(header):
        return "perfusion"
    return (
        "cardiac" if header.sop_class in NUCLEAR_CLASSES and not why_not_heart(header) else "other"
    )


def acquisition_date(dataset: Dataset) -> OptionalDate:
    """The image's own date, or else its series'."""
    stated = (
        text(dataset, k)[:8] for k in ("AcquisitionDate", "AcquisitionDateTime", "SeriesDate")
    )
    try:
        return _DATE.validate_python(next(filter(None, stated), None))
    except ValidationError:
        return None


def _place(dataset: Dataset) -> str | None:
    if text(dataset, "NumberOfFrames") not in ("", "1") or "ImagePositionPatient" not in dataset:
        return None
    # PET numbers its slices, so a series that is corrected by a shift keeps its places.
    indexed = text(dataset, "ImageIndex").strip("0")
    where = ("ImageIndex",) if indexed else ("ImagePositionPatient", "InstanceNumber")
    return _digest([text(dataset, keyword) for keyword in (*_PLACE, *where)])


def _pixels(header: Header, role: Role) -> str | None:
    """Only a perfusion image is refused for want of them."""
    try:
        return fingerprint(header).hex()[:_DIGEST_LENGTH]
    except RefusedError:
        if role == "perfusion":
            raise
        return None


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
    return sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()[
        :_DIGEST_LENGTH
    ]
