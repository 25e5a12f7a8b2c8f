"""Tables, arrays and JSON files as maps."""

import dataclasses
import json

from app.domain.errors import RefusedError
from app.intake import limits
from app.intake.archives import Member
from app.intake.arrays import read_npy
from app.intake.errors import refusing
from app.intake.kinds import Kind
from app.intake.map_tables import find_maps
from app.intake.polar import RawMap, inline_maps
from app.intake.request import StudyRequest, parse_request
from app.intake.statements import Source
from app.intake.tables import read_sheets
from app.intake.wording import phase_in, view_in

_REQUEST_KEYS = ("maps", "patient", "phase", "poses", "accession", "raw_uptake")
_DATA_KEYS = ("values", "segments")


def read_map_file(member: Member, kind: Kind) -> list[RawMap]:
    """The maps in a file that is not a request. There may be none."""
    data = member.read(limits.MAP_BYTES)
    if kind == "npy":
        return [RawMap(source_of(member), read_npy(data, member.name))]
    if kind == "json":
        value = _load_json(data, member.name)
        return [RawMap(source_of(member), value)] if isinstance(value, list) else []
    maps = []
    for sheet in read_sheets(data, member.name, limits.TABLE_CELLS, spaces=True):
        name = f"{member.name}, sheet {sheet.title}" if sheet.title else member.name
        for block in find_maps(list(sheet.rows), name):
            source = source_of(member)
            source.name = name
            source.facts |= view_in(sheet.title) | view_in(block.label)
            if not source.phase and (phase := phase_in(block.title)):
                source.facts["phase"] = phase
            maps.append(RawMap(source, block.numbers))
    return maps


def source_of(member: Member) -> Source:
    """A file, with what its name or else its folder's says of it."""
    facts = view_in(member.path.stem)
    if (folder := member.path.parent.name.lower()) in ("stress", "rest"):
        facts.setdefault("phase", folder)
    return Source(member.name, facts, (member.name,), member.phase)


def request_in(member: Member) -> StudyRequest | None:
    """The request in a JSON file, if it holds one, or one of its entries, or a list of entries."""
    try:
        value = _load_json(member.read(limits.MAP_BYTES), member.name)
    except RefusedError:
        return None  # it is refused later, unless it is only part of an export
    if isinstance(value, list) and value and isinstance(value[0], dict) and "phase" in value[0]:
        value = {"maps": value}
    # Inside a folder or zip, keys such as `scale` could be some viewer's settings.
    telling = _REQUEST_KEYS if "/" in member.name else tuple(StudyRequest.model_fields)
    if not isinstance(value, dict) or value.keys().isdisjoint(telling + _DATA_KEYS):
        return None
    if "maps" not in value and (entry := {k: value.pop(k) for k in _DATA_KEYS if k in value}):
        value["maps"] = [entry]
    with refusing(f"{member.name} is nested too deeply to be a request. Send only the request."):
        return parse_request(json.dumps(value).encode(), member.name)


def maps_of_request(request: StudyRequest, member: Member) -> list[RawMap]:
    """A request file's maps. What the file states of them, the upload can still override."""
    maps = []
    for raw in inline_maps(request):
        source = source_of(member)
        source.name = f"{member.name}, {raw.source.name}"
        source.facts = ({"phase": source.phase} if source.phase else {}) | request.stated()
        source.facts |= raw.source.own
        maps.append(dataclasses.replace(raw, source=source))
    return maps


def _load_json(data: bytes, name: str) -> object:
    with refusing(f"{name} is not JSON. Save it again as JSON in UTF-8."):
        try:
            return json.loads(data)
        except json.JSONDecodeError as error:
            raise RefusedError(
                f"{name} is not valid JSON: {error.msg}, at line {error.lineno}. Correct it there."
            ) from None
