"""A release as an HL7 v2.5.1 ORU^R01 message (chapter 7.3.1): text, coded observations, the PDF."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from typing import NamedTuple

from pydicom.sr.coding import Code

from myopolar.domain.patient import Patient, as_uri
from myopolar.domain.release import Release
from myopolar.reports import codes
from myopolar.reports.dicom.dicom_header import MAKER, uuid_of
from myopolar.reports.sections import Section, name_with_site, narrative, section_of

MEDIA_TYPE = "x-application/hl7-v2+er7"
ID_LENGTH = 20  # all that MSH-10 holds

# Chapter 2.7. The control characters include those that end a segment and that frame MLLP.
_ESCAPES = {number: f"\\X{number:02X}\\" for number in (*range(0x20), 0x7F)} | {
    ord(delimiter): f"\\{name}\\" for delimiter, name in zip("|^&~\\", "FSTRE", strict=True)
}
_STATUSES = {"preliminary": "P", "final": "F", "amended": "C"}  # in OBR-25 and in OBX-11
_FLAGS = {"normal": "N", "abnormal": "A"}


class Parties(NamedTuple):
    """MSH-4 to MSH-6, each with `^` between its components, and the receiver's name for PID-3.4."""

    sending_facility: str | None = None
    receiving_application: str | None = None
    receiving_facility: str | None = None
    issuer: str | None = None


class _Observation(NamedTuple):
    value_type: str
    name: Code
    value: str
    unit: Code | None = None
    sub_id: str = ""
    flag: str = ""


def hl7_message(
    release: Release, number: str, pdf: bytes | None = None, parties: Parties | None = None
) -> bytes:
    """The same bytes on every attempt. It takes the place of any result with this filler `number`.

    A notice of withdrawal has no results: it cancels that number, and marks it as wrong.
    """
    parties, identity = parties or Parties(), release.edition.identity
    if release.state in ("withdrawal", "withdrawn"):
        status, each = "X", "W"
    else:
        status = each = _STATUSES[release.final.state if release.final else "preliminary"]
    segments = [_header(release, number, parties)]
    if identity.patient.id:
        segments.append(_patient(identity.patient, parties.issuer))
    segments += _order(release, number, status)
    for count, one in enumerate(_observations(release, pdf), 1):
        fields = {1: str(count), 2: one.value_type, 3: _coded(one.name), 4: one.sub_id}
        fields |= {5: one.value, 6: _coded(one.unit) if one.unit else "", 8: one.flag, 11: each}
        segments.append(_segment("OBX", fields))
    return "".join(f"{segment}\r" for segment in segments).encode()


def _header(release: Release, number: str, parties: Parties) -> str:
    named = {n: _parts((name or "").split("^")) for n, name in enumerate(parties[:3], 4)}
    fields = {2: r"^~\&", 3: MAKER.upper(), **named, 7: _moment(release.study.updated_at)}
    control_id = uuid_of(release.edition, f"message on {number}").hex[-ID_LENGTH:]
    fields |= {9: "ORU^R01^ORU_R01", 10: control_id, 11: "P", 12: "2.5.1", 18: "UNICODE UTF-8"}
    return _segment("MSH", {n - 1: value for n, value in fields.items()})  # MSH-1 is the bar itself


def _patient(patient: Patient, known_as: str | None) -> str:
    issuer, oid = (known_as, None) if known_as else (patient.issuer or "", patient.issuer_oid)
    authority = [issuer, oid, "ISO"] if oid else [issuer]
    if not oid and (uri := as_uri(issuer)):
        bare = uri.removeprefix("urn:oid:")
        authority = ["", bare, "URI" if bare == uri else "ISO"]
    number = f"{_text(patient.id or '')}^^^{_parts(authority, '&')}^MR"
    names = filter(None, (_parts(_name(one)) for one in (patient.name or "").split("=")))
    name = "~".join(names) or "^^^^^^U"  # it is required, and U says that it is unspecified
    fields = {1: "1", 3: number, 5: name, 7: _day(patient.birth_date), 8: patient.sex or ""}
    return _segment("PID", fields)


def _order(release: Release, number: str, status: str) -> list[str]:
    identity, kind, filler = release.edition.identity, release.study.kind, _text(number)
    fields = {1: "1", 3: filler, 4: _coded(codes.PROCEDURES[kind]), 7: _day(identity.study_date)}
    fields |= {18: _text(identity.accession or ""), 22: _moment(release.study.updated_at)}
    fields |= {24: codes.SERVICES[kind], 25: status}
    if release.final:
        fields[32] = _parts(["", *_name(release.final.signer)], "&")
    return [_segment("ORC", {1: "RE", 3: filler}), _segment("OBR", fields)]


def _observations(release: Release, pdf: bytes | None) -> Iterator[_Observation]:
    notice = release.edition.withdraws
    said = [release.impression] if notice else narrative(release)
    lines = (line for paragraph in said for line in paragraph.splitlines())
    yield _Observation("TX", codes.REPORT, "~".join(map(_text, lines)), sub_id="1")
    if not notice:
        if verdict := release.conclusion:
            concluded = _coded(codes.CONCLUSIONS[release.study.kind][verdict])
            yield _Observation("CWE", codes.FINDING, concluded, flag=_FLAGS.get(verdict, ""))
        if model := release.model:
            made_by = f"{MAKER}, model {model.name} {model.version} ({model.sha256})"
            yield _Observation("TX", codes.ALGORITHM, _text(made_by))
        for count, section in enumerate(map(section_of, release.outputs), 1):
            for part, one in enumerate(_of_section(section), 1):
                name = one.name._replace(meaning=f"{section.title}: {one.name.meaning}")
                yield one._replace(name=name, sub_id=f"{count}.{part}")
    if study_uid := release.edition.identity.study_uid:
        yield _Observation("ST", codes.STUDY, study_uid)
    if pdf:
        document = f"^Application^PDF^Base64^{b64encode(pdf).decode()}"
        yield _Observation("ED", codes.REPORT, document, sub_id="2")


def _of_section(section: Section) -> Iterator[_Observation]:
    if section.call:
        yield _Observation("CWE", section.code, _coded(section.call))
    if section.vessel:
        yield _Observation("CWE", codes.SITE, _coded(codes.ARTERIES[section.vessel]))
    for quantity in section.quantities:
        value = f"{quantity.value:.10f}".rstrip("0").rstrip(".")  # NM has no exponent
        yield _Observation("NM", name_with_site(quantity), value, quantity.unit)
    for name, code in section.coded:
        yield _Observation("CWE", name, _coded(code))


def _name(dicom_name: str) -> list[str]:
    """DICOM has the prefix before the suffix, and HL7 after it."""
    family, given, middle, prefix, suffix = [*dicom_name.split("^"), "", "", "", ""][:5]
    return [family, given, middle, suffix, prefix]


def _segment(name: str, fields: Mapping[int, str]) -> str:
    return "|".join((name, *(fields.get(n, "") for n in range(1, max(fields) + 1)))).rstrip("|")


def _coded(code: Code) -> str:
    return _parts((code.value, code.meaning, code.scheme_designator))


def _parts(parts: Iterable[str], separator: str = "^") -> str:
    return separator.join(map(_text, parts)).rstrip(separator)


def _text(text: str) -> str:
    """Two quotation marks alone would tell the receiver to delete what it has."""
    return "\\X22\\" * 2 if text == '""' else text.translate(_ESCAPES)


def _day(day: date | None) -> str:
    return day.isoformat().replace("-", "") if day else ""


def _moment(moment: datetime) -> str:
    """In the service's zone, as some receivers ignore the offset."""
    return f"{moment.astimezone():%Y%m%d%H%M%S%z}"
