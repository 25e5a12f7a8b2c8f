"""Whether a header is a myocardial perfusion reconstruction."""

import re

from pydicom import Dataset, uid

from myopolar.domain.tracers import (
    PERFUSION_TRACERS,
    TECHNETIUM,
    TRACER_CODES,
    perfusion_tracers_in,
)
from myopolar.intake.dicom.header import Header, first, items, text, texts
from myopolar.intake.labels import phase_in, words

PET_CLASSES = (
    uid.PositronEmissionTomographyImageStorage,
    uid.EnhancedPETImageStorage,
    uid.LegacyConvertedEnhancedPETImageStorage,
)
NUCLEAR_CLASSES = (uid.NuclearMedicineImageStorage, *PET_CLASSES)
CAPTURE_CLASSES = (
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)

_RECONSTRUCTIONS = ("RECON TOMO", "RECON GATED TOMO")
_PROJECTIONS = ("TOMO", "GATED TOMO")
_HEART = re.compile(r"heart|card[io]|myo[ck]|mioc|herz|kardi|c[oœ]e?ur|cora[czç]|cuore|\bmp[is]\b")
_CHEST = re.compile(r"chest|t[h]?ora[xc]|t[oó]rax|\b(unknown|other|none)\b")
_AROUND_THE_HEART = re.compile(r"abdom|body|breast|trunk")
_ELSEWHERE = re.compile(
    r"\b(bone|skelet\w*|knochen\w*|brain|cerebr\w*|hirn\w*|datscan|lung\w*|pulmon\w*|ventilation"
    r"|\w*thyroid\w*|renal|kidneys?|liver|hepat\w*|sentinel|lymph\w*|prostate|spine|onco\w*"
    r"|osseu\w*|[oó]sse[ao]|[oó]se[ao]|kemik|cerveau|c[eé]r[eé]bra\w*|beyin)\b"
)
_NOT_PERFUSION = re.compile(r"\b(muga|blood ?pool|amyloid\w*|pyp|mibg|fdg)\b")
_NOT_COUNTS = re.compile(
    r"\b(mu|u|att\w*|ac) ?map\b|\bmip\b|\bscatter (window|image)\b|\bresp\w* gat"
)
_DYNAMIC = re.compile(r"\bdyn(ami\w*)?\b")
_SCATTER_WINDOW = re.compile(r"\b(sc|scat\w*)\b")
_OTHER_TRACERS = re.compile(
    r"fdg|deoxygluc|fluoride|psma|dota|gallium|indium|iodine|lutetium|mibg|ioflupane|pyrophos"
    r"|medronate|oxidronate|exametazime|bicisate|albumin|colloid|red (blood )?cell|\bwater\b"
    r"|\b(h?mdp|hdp|dpd|pyp|maa|hmpao|ecd|dmsa|dtpa|mag|rbc)\b"
)
_SINGLE_PHOTON = re.compile(r"techne|\bm?tc|thall|\btl\b")


def is_reconstruction(header: Header) -> bool:
    """Whether this is emission tomography in slices, of whatever organ."""
    return _why_no_reconstruction(header) is None


def why_not_perfusion(header: Header) -> str | None:
    """Why a file is not what we analyse, worded to follow its name. The tracer is judged apart."""
    reason = _why_no_reconstruction(header)
    if reason and header.sop_class not in NUCLEAR_CLASSES:
        return reason
    return ", and ".join(filter(None, (reason, why_not_heart(header)))) or None


def why_not_tracer(tracer: str | None) -> str | None:
    """Why a tracer does not show perfusion. An unknown one is given the benefit of the doubt."""
    if tracer and _OTHER_TRACERS.search(words(tracer)):
        return (
            f"was made with {tracer}, not a perfusion tracer. If that is wrong, state the tracer "
            "(`tracer`)"
        )
    return None


def label_of(dataset: Dataset) -> str:
    """What the technologist called this image."""
    return " ".join(dict.fromkeys(filter(None, labels_of(dataset))))


def labels_of(dataset: Dataset) -> tuple[str, str]:
    """The image's own label, then its series'. A study's often names both phases."""
    return text(dataset, "ImageID"), text(dataset, "SeriesDescription")


def tracer_of(dataset: Dataset) -> str | None:
    """The tracer under one name for all vendors, where it is a perfusion tracer."""
    given = items(dataset, "RadiopharmaceuticalInformationSequence")
    if len(given) > 1:  # both injections of a dual-isotope study: the energy window tells which
        given = []
    drug = given[0] if given else Dataset()
    window = first(dataset, "EnergyWindowInformationSequence")
    agents = (text(drug, "Radiopharmaceutical"), _coded(drug, "RadiopharmaceuticalCodeSequence"))
    nuclide = _coded(drug, "RadionuclideCodeSequence") or text(window, "EnergyWindowName")
    if named := perfusion_tracers_in(stated := " ".join((*agents, nuclide))):
        return named[0]
    said = words(stated)
    for name in (*agents, nuclide):
        if _OTHER_TRACERS.search(words(name)):
            return name
    if _SINGLE_PHOTON.search(said):
        return TECHNETIUM
    return "F-18" if "fluorine" in said else agents[0] or None


def is_pet(header: Header) -> bool:
    """Some quantitative SPECT is stored as PET, and only its tracer tells."""
    says_pet = header.sop_class in PET_CLASSES
    return says_pet and not _SINGLE_PHOTON.search(words(tracer_of(header.dataset) or ""))


def is_gated(dataset: Dataset) -> bool:
    """Whether the header says that the frames follow the heartbeat."""
    technique = text(dataset, "CardiacSynchronizationTechnique")
    is_gated_kind = any("GATED" in kind and kind != "RESP_GATED" for kind in _kinds(dataset))
    is_timed = technique in ("PROSPECTIVE", "RETROSPECTIVE", "PACED")
    return is_gated_kind or (is_timed and "STATIC" not in _kinds(dataset))


def is_dynamic(dataset: Dataset) -> bool:
    """Whether the header says that the frames follow the clock or the breath."""
    # Nuclear medicine has no dynamic reconstruction, so its frames can only be filed as gates.
    label = words(label_of(dataset))
    is_labelled = bool(_DYNAMIC.search(label)) and "gate" not in label
    return is_labelled or not {"DYNAMIC", "RESP_GATED"}.isdisjoint(_kinds(dataset))


def _kinds(dataset: Dataset) -> list[str]:
    return texts(dataset, "ImageType") + texts(dataset, "SeriesType")


def _coded(drug: Dataset, keyword: str) -> str:
    return TRACER_CODES.get(text(first(drug, keyword), "CodeValue")) or _meaning(drug, keyword)


def _meaning(dataset: Dataset, keyword: str) -> str:
    return text(first(dataset, keyword), "CodeMeaning")


def _why_no_reconstruction(header: Header) -> str | None:
    dataset = header.dataset
    image_type = [*(value.upper() for value in texts(dataset, "ImageType")), "", "", "", ""]
    if header.sop_class not in NUCLEAR_CLASSES and image_type[2] not in _RECONSTRUCTIONS:
        kind = uid.UID(header.sop_class).name.removesuffix(" Storage") or "an unknown kind"
        hint = ", which must be sent as MRI" if "MR Image" in kind else ""
        return f"is not SPECT or PET ({kind}{hint})"
    if header.sop_class in PET_CLASSES:
        if "REPROJECTION" in texts(dataset, "SeriesType"):
            return "is a projection for display, not a reconstruction"
    elif image_type[2] in _PROJECTIONS:
        return "holds raw projections, which the camera's workstation must first reconstruct"
    elif image_type[2] not in _RECONSTRUCTIONS:
        return (
            f"is a planar image ({image_type[2].lower() or 'no ImageType'}), not a reconstruction"
        )
    if image_type[3] == "TRANSMISSION" or _NOT_COUNTS.search(words(label_of(dataset))):
        return "is an attenuation map or another by-product, not an image of uptake"
    windows = items(dataset, "EnergyWindowInformationSequence")
    if len(windows) == 1 and _SCATTER_WINDOW.search(words(text(windows[0], "EnergyWindowName"))):
        return "is made from the scatter window, not an image of uptake"
    if text(dataset, "SamplesPerPixel") not in ("", "1"):
        return "is a colour rendering, not counts"
    return None


def other_body_part(dataset: Dataset) -> str | None:
    """The part that the header names, unless that could hold the heart."""
    part = _body_part(dataset)
    fitting = _HEART.search(words(part)) or _CHEST.search(words(part))
    context = (text(dataset, keyword) for keyword in ("StudyDescription", "ProtocolName"))
    described = _HEART.search(words(" ".join((label_of(dataset), *context))))
    return (
        None if fitting or (described and _AROUND_THE_HEART.search(words(part))) else part or None
    )


def _body_part(dataset: Dataset) -> str:
    return text(dataset, "BodyPartExamined") or _meaning(dataset, "AnatomicRegionSequence")


def is_typed_unreconstructed(dataset: Dataset) -> bool:
    """Whether its Image Type alone, as a PACS lists it, shows a nuclear image to be no volume."""
    stated = [value.upper() for value in texts(dataset, "ImageType")]
    return len(stated) > 2 and stated[2] not in _RECONSTRUCTIONS


def why_another_kind(dataset: Dataset) -> str | None:
    """As `why_not_heart`, from only the descriptions and the body part, which a PACS can list."""
    label = words(label_of(dataset))
    context = "" if _names_the_heart(dataset) else _context(dataset)
    if match := _NOT_PERFUSION.search(label):
        return f"is not a perfusion image ({match[0]})"
    if part := other_body_part(dataset):
        return f"shows another body part ({part}), not the heart"
    if match := _ELSEWHERE.search(label) or _ELSEWHERE.search(context):
        return f"is a study of another body part ({match[0]}), not the heart"
    return None


def _context(dataset: Dataset) -> str:
    return words(f"{text(dataset, 'StudyDescription')} {text(dataset, 'ProtocolName')}")


def _names_the_heart(dataset: Dataset) -> bool:
    said = words(label_of(dataset)), _context(dataset), words(_body_part(dataset))
    return bool(_HEART.search(" ".join(said)))


def why_not_heart(header: Header) -> str | None:
    """Why a nuclear image, reconstructed or not, is no part of a myocardial perfusion study."""
    dataset = header.dataset
    if reason := why_another_kind(dataset):
        return reason
    is_heart = _names_the_heart(dataset)
    if "WHOLE BODY" in texts(dataset, "ImageType") and not (is_heart or is_pet(header)):
        return "is a scan of the whole body, not the heart"
    tracer = tracer_of(dataset)
    # Oncology has delayed images too.
    has_phase = phase_in(re.sub("(?i)delay", "", label_of(dataset)))
    if is_pet(header) and not (is_heart or tracer in PERFUSION_TRACERS or has_phase):
        return f"is PET with no sign of being a heart study (tracer: {tracer or 'not stated'})"
    return None


def needs_pixels(header: Header) -> bool:
    """Whether a revision could ever read them. What is left out only on a guess still may be."""
    dataset, kind = header.dataset, header.sop_class
    if kind not in PET_CLASSES and not is_reconstruction(header):
        if kind not in NUCLEAR_CLASSES:
            return kind in CAPTURE_CLASSES
        if is_typed_unreconstructed(dataset):
            return False
    tracer = tracer_of(dataset)
    if _names_the_heart(dataset) or phase_in(label_of(dataset)) or tracer in PERFUSION_TRACERS:
        return True
    return not (why_not_heart(header) and (why_another_kind(dataset) or why_not_tracer(tracer)))
