"""Tables, arrays and JSON files as maps."""

import dataclasses
import io
import json
import math

import numpy as np
from numpy.lib import format as npy

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.study import Floats
from myopolar.intake import limits
from myopolar.intake.archives import Member
from myopolar.intake.errors import refusing
from myopolar.intake.file_types import FileType
from myopolar.intake.labels import view_in
from myopolar.intake.maps import RawMap, as_numbers, inline_maps
from myopolar.intake.request import StudyRequest, check_json_size, parse_request
from myopolar.intake.statements import Source
from myopolar.intake.tables.maps import find_maps
from myopolar.intake.tables.sheets import Allowance, read_sheets

_REQUEST_KEYS = ("maps", "patient", "phase", "poses", "accession", "raw_uptake")
_DATA_KEYS = ("values", "segments")


def read_map_file(member: Member, kind: FileType, cells: Allowance) -> list[RawMap]:
    """The maps in a file that is not a request. There may be none."""
    data = member.read(limits.MAP_BYTES)
    if kind == "npy":
        return [RawMap(source_of(member), read_npy(data, member.name))]
    if kind == "json":
        value = _load_json(data, member.name)
        return [RawMap(source_of(member), value)] if isinstance(value, list) else []
    maps = []
    for sheet in read_sheets(data, member.name, cells, spaces=True):
        name = f"{member.name}, sheet {sheet.title}" if sheet.title else member.name
        for found in find_maps(list(sheet.rows), name, cells):
            source = source_of(member)
            source.name = name
            source.facts |= view_in(sheet.title) | found.view
            if not source.phase and found.title_phase:
                source.facts["phase"] = found.title_phase
            maps.append(RawMap(source, found.numbers, headed=found.layout))
    return _named_apart(maps)


def _named_apart(maps: list[RawMap]) -> list[RawMap]:
    """Give each of a file's several maps a name by which a caller can state its phase."""
    names = [raw.source.name for raw in maps]
    for index, raw in enumerate(maps if len(maps) > 1 else ()):
        name = names[index]
        if names.count(name) > 1:
            name += f", map {names[: index + 1].count(name)}"
        raw.source.aliases = (*raw.source.aliases, name)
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
    except (RefusedError, TooLargeError):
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
    return _named_apart(maps)


def _load_json(data: bytes, name: str) -> object:
    check_json_size(data, name)
    with refusing(f"{name} is not JSON. Save it again as JSON in UTF-8."):
        try:
            return json.loads(data)
        except json.JSONDecodeError as error:
            raise RefusedError(
                f"{name} is not valid JSON: {error.msg}, at line {error.lineno}. Correct it there."
            ) from None


def read_npy(data: bytes, name: str) -> Floats:
    """The numbers in a .npy file. Its stated size is checked first, and pickles are refused."""
    with refusing(f"{name} is damaged or holds objects. Save an array of numbers with numpy.save."):
        stream = io.BytesIO(data)
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
        limits.MAP_VALUES.check(math.prod(shape), name)
        limits.MAP_BYTES.check(math.prod(shape) * dtype.itemsize, name)
        return as_numbers(np.load(io.BytesIO(data), allow_pickle=False), name)
