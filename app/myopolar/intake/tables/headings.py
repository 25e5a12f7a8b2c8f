"""What a heading or a row's label says: `seg4`, `Basal inferior`, `stress ring 2`, `18°`, `SD`."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from myopolar.domain.errors import RefusedError
from myopolar.intake.labels import phase_in, view_in, words

VIEW = ("phase", "position", "attenuation_corrected")
PLACE = ("segment", "ring", "level", "sector", "angle", "wall")
LEVELS = ("apex", "apical", "mid", "basal")
LONGEST_LABEL = 80


def _meanings(**spellings: str) -> dict[str, str]:
    return {word: meaning for meaning, text in spellings.items() for word in text.split()}


# Words that say what a number, or a whole column of them, counts.
_COUNTERS = _meanings(
    segment="segment segments seg segs aha segmento",
    ring="ring rings r slice slices radius radial layer circle anillo anneau anello anel",
    sector="sector sectors sec sect s sektor secteur settore setor",
    angle="angle angles deg degree degrees theta phi azimuth winkel angulo ángulo",
    index="index idx id no nr num number row col column var v x c node",
)
_LEVELS = _meanings(
    apex="apex apx cap tip",
    apical="apical apic ap distal",
    mid="mid middle medial midventricular midcavity",
    basal="basal base bas proximal",
)
_WALLS = _meanings(
    anterior="anterior antero ant",
    septal="septal septum sept sep septo",
    inferior="inferior infero inf",
    lateral="lateral lat",
    anteroseptal="anteroseptal anteroseptum antsept antsep",
    inferoseptal="inferoseptal inferoseptum infsept infsep",
    inferolateral="inferolateral posterolateral inflat",
    anterolateral="anterolateral antlat",
)
_JOINED_WALLS = {
    ("anterior", "septal"): "anteroseptal",
    ("inferior", "septal"): "inferoseptal",
    ("inferior", "lateral"): "inferolateral",
    ("anterior", "lateral"): "anterolateral",
}
_SEGMENT_CODES = {
    code: number
    for number, code in enumerate(
        re.findall(r"\w+", "ba bas bis bi bil bal ma mas mis mi mil mal aa as ai al"), 1
    )
}
_ROLES = _meanings(
    mean="mean means average avg median",
    # Figures that are printed beside uptake, and are not uptake.
    aside="sd std stdev stddev dev deviation sem se cv variance total totals sum min minimum max "
    "maximum range overall global all n pixels voxels area score scores extent severity defect z "
    "diff difference delta change ratio reserve reversibility thickening motion "
    "comment comments note notes remark remarks unit units",
    patient="patient pat subject mrn",
    detail="age sex gender dob birth date time study accession tracer camera weight height bmi ef "
    "lvef edv esv tid sss srs sds tpd exported generated created printed version page site",
    territory="lad lcx cx rca territory vessel artery coronary",
    plain="uptake value values count counts cts percent pct perfusion activity intensity raw mbf "
    "flow normalised normalized norm relative rel phase state condition position correction view "
    "name label code region wall level location description polar map data lv left ventricle "
    "myocardium true cavity ventricular of the in to first clockwise counterclockwise "
    "anticlockwise counter anti cw ccw non not without corrected attenuation mm ml g spect pet",
)
_PHRASES = {
    re.compile(r"(%|percent|pct|of)[ _]*(of[ _])?(max(imum)?|peak)|ml/(min/g|g/min)", re.I): " ",
    re.compile(r"17[ _-]?(?=seg)|tc-?99m|99m-?tc|rb-?82|tl-?201", re.I): " ",
    re.compile(r"(?<=[a-z])[ _]study", re.I): " ",
    re.compile("[°º]"): " deg ",
    re.compile(r"^Unnamed: \d+$"): "index",  # pandas, for an empty heading
}
_NUMBER = re.compile(r"((?:(?<![^\W_])-)?\d+(?:[.,]\d+)?)")
_ARC = re.compile(r"(\d+(?:\.\d+)?) *(?:deg)? *(?:-|–|to) *(\d+(?:\.\d+)?)")
_FIRST_RING = re.compile(r"\b((ring|row) ?[01]|(first|top) (ring|row)) *(=|:|is|at)", re.I)
_STARTS = r"\b(start\w*|first sector) (at |from |is |with )?(the )?"
_ARRANGEMENTS: dict[tuple[str, Any], re.Pattern[str]] = {
    **{
        ("first_angle_deg", angle): re.compile(_STARTS + wall)
        for angle, wall in ((90, "sept"), (180, "inferior"), (270, "lateral"))
    },
    ("ring_order", "base-first"): re.compile(
        r"\bbas(e|al) ((to )?ap(ex|ical)|first)\b|first ring is (the )?bas"
    ),
    ("ring_order", "apex-first"): re.compile(r"\bap(ex|ical) ((to )?bas(e|al)|first)\b"),
    ("direction", "clockwise"): re.compile(r"(?<!counter )(?<!anti )\b(clockwise|cw)\b"),
    ("direction", "counterclockwise"): re.compile(r"\b((counter|anti) ?clockwise|ccw)\b"),
}


class Cell(NamedTuple):
    """A cell's text and where it stands."""

    source: str
    line: int
    column: int
    text: str

    def refusal(self, cause: str) -> RefusedError:
        found = repr(self.text[:40]) if self.text else "an empty cell"
        return RefusedError(
            f"{self.source}, line {self.line}, has {found} in column {self.column}, {cause}"
        )


@dataclass(frozen=True, slots=True)
class Label:
    """All that is said of one row or column. A number whose meaning is unsaid is an `index`."""

    cell: Cell
    facts: dict[str, Any] = field(default_factory=dict)  # of VIEW, of PLACE, and `index`
    roles: frozenset[str] = frozenset()  # those of _ROLES, and `unknown`
    counts: tuple[str, ...] = ()  # as `ring` does above a column of numbers

    @property
    def view(self) -> dict[str, Any]:
        return {key: self.facts[key] for key in VIEW if key in self.facts}

    @property
    def is_understood(self) -> bool:
        return "unknown" not in self.roles

    @property
    def is_aside(self) -> bool:
        return not self.roles.isdisjoint(("aside", "patient", "detail"))

    def says(self, *keys: str) -> bool:
        return not self.facts.keys().isdisjoint(keys)

    def joined(self, other: "Label") -> "Label":
        """Two labels of one row or column, which must agree."""
        facts = self.facts | other.facts
        for key in self.facts.keys() & other.facts.keys() - {"index"}:
            if {self.facts[key], other.facts[key]} == {"apex", "apical"}:
                facts[key] = "apex"
            elif self.facts[key] != other.facts[key]:
                raise other.cell.refusal(f"which contradicts {self.cell.text[:40]!r}. Correct one.")
        telling = other.says(*PLACE) or not other.is_understood or not self.says(*PLACE, "index")
        cell = other.cell if other.cell.text and telling and self.is_understood else self.cell
        counts = self.counts + other.counts
        return Label(cell, facts, self.roles | other.roles, counts)


def label_of(cell: Cell) -> Label:
    """The meaning of a cell's words. One word that is not known makes the label `unknown`."""
    if len(cell.text) > LONGEST_LABEL:
        return Label(cell, roles=frozenset({"unknown"}))
    text = cell.text.replace("−", "-")
    for phrase, plain in _PHRASES.items():
        text = phrase.sub(plain, text)
    facts, counts = _numbers_in(_ARC.sub(_middle_of_arc, text))
    said = words(text).split()
    if len(said) == 1 and said[0] in _SEGMENT_CODES:
        facts |= {"segment": _SEGMENT_CODES[said.pop()]}
    places, said = _anatomy_in(said)
    facts |= view_in(text) | ({} if counts and arrangement_in(text) else places)
    strange = [word for word in said if word not in _COUNTERS and word not in _ROLES]
    roles = {_ROLES[word] for word in said if word in _ROLES}
    if facts.pop("unknown", None) is not None or not all(map(view_in, strange)):
        roles.add("unknown")
    if len({phase_in(word) for word in strange} - {None}) > 1:
        roles.add("aside")  # such as `stress - rest`
    return Label(cell, facts, frozenset(roles), counts)


def arrangement_in(text: str) -> list[tuple[str, Any]]:
    """The fields of a layout that a title or a heading states, as `base to apex` does."""
    said = words(_FIRST_RING.sub("first ring is ", text))
    return [fact for fact, pattern in _ARRANGEMENTS.items() if pattern.search(said)]


def _middle_of_arc(arc: re.Match[str]) -> str:
    start, end = float(arc[1]), float(arc[2])
    if "deg" not in arc.string and start > end:
        return arc[0]
    return f" {start + ((end - start + 180) % 360 - 180) / 2} "


def _numbers_in(text: str) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Each number under the word that stands beside it, and the counting words left over."""
    parts = _NUMBER.split(text)
    counters = [[_COUNTERS[w] for w in words(p).split() if w in _COUNTERS] for p in parts[::2]]
    facts: dict[str, Any] = {}
    for number, before, after in zip(parts[1::2], counters, counters[1:], strict=False):
        kinds = ["angle"] if after[:1] == ["angle"] else [c for c in before if c != "index"]
        kind = kinds[-1] if kinds else "index"
        facts["unknown" if kind in facts else kind] = float(number.replace(",", "."))
    named = list(dict.fromkeys(counter for part in counters for counter in part))
    return facts, () if facts else tuple([c for c in named if c != "index"] or named)


def _anatomy_in(said: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The level and the wall that words name, and the other words."""
    levels = {_LEVELS[word] for word in said if word in _LEVELS}
    walls = sorted({_WALLS[word] for word in said if word in _WALLS})
    if levels == {"apex", "apical"}:
        levels = {"apex"}
    if len(walls) == 2 and (joined := _JOINED_WALLS.get((walls[0], walls[1]))):
        walls = [joined]
    places: dict[str, Any] = dict(zip(["level"], levels, strict=False))
    places |= dict(zip(["wall"], walls, strict=False))
    if len(levels) > 1 or len(walls) > 1:
        places = {"unknown": True}
    return places, [word for word in said if word not in _LEVELS and word not in _WALLS]
