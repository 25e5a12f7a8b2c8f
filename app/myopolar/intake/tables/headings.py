"""What a heading or a row's label says: `seg4`, `Basal inferior`, `stress ring 2`, `18°`, `SD`."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from myopolar.domain.errors import RefusedError
from myopolar.intake.labels import view_in, words

VIEW = ("phase", "position", "attenuation_corrected")
ALONG = ("ring", "level")
AROUND = ("sector", "angle", "wall")
PLACE = ("segment", *ALONG, *AROUND)
_LONGEST_TEXT = 200

# For each fact, its values and their spellings. A number is of the kind counted before it.
_VOCABULARY: dict[str, dict[Any, str]] = {
    "counts": {
        "segment": "segment segments seg segs aha segmento",
        "ring": "ring rings r slice slices radius radial layer circle anillo anneau anello anel",
        "sector": "sector sectors sec sect s sektor secteur settore setor",
        "angle": "angle angles deg degree degrees theta phi azimuth winkel angulo ángulo",
        "index": "index idx id no nr num number row col column var v c node",
    },
    "level": {
        "apex": "apex apx cap tip",
        "apical": "apical apic ap distal",
        "mid": "mid middle medial midventricular midcavity",
        "basal": "basal base bas proximal",
    },
    "wall": {
        "anterior": "anterior ant",
        "anteroseptal": "antsep",
        "septal": "septal septum sept sep",
        "inferoseptal": "infsep",
        "inferior": "inferior inf",
        "inferolateral": "inflat posterolateral",
        "lateral": "lateral lat",
        "anterolateral": "antlat",
    },
    "mean": {True: "mean means average avg median"},
    "territory": {True: "lad lcx cx rca territory vessel artery coronary"},
    "aside": {  # figures that are printed beside uptake
        True: "sd std stdev stddev dev deviation sem se cv variance total totals sum min minimum "
        "max maximum range overall global all n pixels voxels area score scores extent severity "
        "defect z diff difference delta change ratio reserve reversibility washout thickening "
        "motion normal reference comment comments note notes remark remarks unit units"
    },
    "detail": {  # what is true of the whole study
        True: "patient pat subject mrn age sex gender dob birth date time study accession tracer "
        "camera weight height bmi ef lvef edv esv tid sss srs sds tpd exported generated site"
    },
    "plain": {
        True: "uptake value values count counts cts percent pct perfusion activity intensity raw "
        "mbf flow normalised normalized norm relative rel phase state condition position view "
        "correction name label code region wall level location description polar map data lv x "
        "left ventricle myocardium cavity of the in non not corrected attenuation mm spect pet"
    },
}
_MEANINGS = {
    word: (fact, value)
    for fact, values in _VOCABULARY.items()
    for value, spellings in values.items()
    for word in spellings.split()
}
_SEGMENT_CODES = re.findall(r"\w+", "ba bas bis bi bil bal ma mas mis mi mil mal aa as ai al")
_REWORDINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(%|percent|pct|of)[ _]*(of[ _])?(max(imum)?|peak)|ml/(min/g|g/min)": " ",
    r"17[ _-]?(?=seg)|tc-?99m|99m-?tc|rb-?82|tl-?201": " ",
    r"(?<=[a-z])[ _]study|tracer(?=[ _]uptake)|grand(?= total)": " ",
    r"^Unnamed: \d+$": "index",  # pandas, for an empty heading
    r"(?<=\d) *=": " is ",  # `ring 1 = base` is a title, and no row's label
    r"(apical|true)[ _-]?(cap|apex)": "apex",
    r"(ant|inf)(?:ero|erior)?[ ._-]*(sep|lat)[a-z]*": lambda wall: f" {wall[1]}{wall[2]}".lower(),
    r"(\d+\.?\d*)°? *(?:-|–|to) *(\d+\.?\d*)": lambda arc: _middle(float(arc[1]), float(arc[2])),
    r"(-?[\d.,]+) *([°º]|deg(rees)?\b)": r" deg \1",
}
_NUMBER = re.compile(r"((?:(?<![^\W_])-)?\d+(?:[.,]\d+)?)")


class Cell(NamedTuple):
    """A cell's text and where it stands."""

    source: str
    line: int
    column: int
    text: str
    is_value: bool  # a number, or a mark for a missing one

    def refusal(self, cause: str) -> RefusedError:
        found = repr(self.text[:40]) if self.text else "an empty cell"
        return RefusedError(
            f"{self.source}, line {self.line}, has {found} in column {self.column}, {cause}"
        )


class Label(NamedTuple):
    """All that is said of one row or column. A number whose meaning is unsaid is an `index`."""

    cell: Cell
    facts: dict[str, Any]

    def says(self, *keys: str) -> bool:
        return not self.facts.keys().isdisjoint(keys)

    def only(self, *keys: str) -> dict[str, Any]:
        return {key: self.facts[key] for key in keys if key in self.facts}

    def joined(self, other: "Label") -> "Label":
        """Two labels of one row or column, which must agree."""
        facts = self.facts | other.facts
        for key, value in self.only(*VIEW, *PLACE, "index").items():
            if {value, facts[key]} == {"apex", "apical"}:
                facts[key] = "apex"
            elif value != facts[key]:
                raise other.cell.refusal(f"which contradicts {self.cell.text[:40]!r}. Correct one.")
        is_telling = other.says(*PLACE, "unknown") or not self.says(*PLACE, "index")
        return Label(other.cell if is_telling and not self.says("unknown") else self.cell, facts)


def facts_in(text: str) -> dict[str, Any]:
    """The meaning of a cell's words. A strange word, or two that disagree, add `unknown`."""
    text = text[:_LONGEST_TEXT].replace("−", "-")
    for phrase, plain in _REWORDINGS.items():
        text = re.sub(phrase, plain, text, flags=re.IGNORECASE)
    facts = view_in(text)
    if words(text) in _SEGMENT_CODES:
        return facts | {"segment": _SEGMENT_CODES.index(words(text)) + 1}
    for fact, value in _statements(text):
        if fact == "counts" and facts.get(fact, "index") == "index":
            facts[fact] = value
        elif fact != "counts" and facts.setdefault(fact, value) != value:
            facts["aside" if fact == "phase word" else "unknown"] = True  # as in `rest - stress`
    if _NUMBER.search(text):  # `ring 3` is one ring, and no heading for a column of them
        facts.pop("counts", None)
    return facts


def _statements(text: str) -> Iterator[tuple[str, Any]]:
    kind = "index"
    for place, part in enumerate(_NUMBER.split(text)):
        if place % 2:
            yield kind, float(part.replace(",", "."))
        for word in words(part).split():
            fact, value = _MEANINGS.get(word) or _view_word(word)
            if fact == "counts" and value != "index":  # `ring no. 3` is a ring
                kind = value
            yield fact, value


def _view_word(word: str) -> tuple[str, Any]:
    view = view_in(word)
    if "phase" in view:
        return "phase word", view["phase"]
    return "plain" if view else "unknown", True


def _middle(start_deg: float, end_deg: float) -> str:
    return f" deg {start_deg + ((end_deg - start_deg + 180) % 360 - 180) / 2} "
