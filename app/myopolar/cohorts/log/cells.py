"""What a log's cells say. Each function raises ValueError, worded to follow "which"."""

import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from typing import Final, Literal, NamedTuple

from myopolar.domain.anatomy import SEGMENTS, VESSELS, Vessel
from myopolar.domain.read import Call
from myopolar.domain.scores import WORST_SCORE

DateOrder = Literal["day first", "month first"]


def _each(**phrases: str) -> dict[str, str]:
    return {phrase: word for word, listed in phrases.items() for phrase in listed.split(", ")}


_FLAGS = _each(
    yes="1, yes, y, true, t, on, x, ✓, ✔, +, positive, pos",
    no="0, no, n, false, f, off, negative, neg",
)
_CALLS = _each(
    normal="normal, normal study, normal perfusion, negative, neg, wnl, no defect",
    abnormal="abnormal, abnormal study, abnormal perfusion, abn, positive, pos",
    equivocal="equivocal, borderline, indeterminate, inconclusive",
    unreadable="unreadable, nondiagnostic, non diagnostic, uninterpretable",
)
# A wall is given to the territory that holds most of its segments.
_PLACES = _each(
    LAD="lad, anterior, anteroseptal, anteroapical, septal, apex",
    LCx="lcx, cx, circumflex, lateral, inferolateral, anterolateral",
    RCA="rca, inferior, inferoseptal",
)
_DEFECTS = {"ischaemia", "ischemia", "ischaemic", "ischemic", "scar", "infarct", "infarction"}
_DEFECTS |= {"reversible", "fixed", "defect", "defects", "abnormal"}
_QUALIFIERS = {"and", "with", "in", "the", "of", "territory", "territories", "wall", "basal", "mid"}
_QUALIFIERS |= {"small", "medium", "large", "mild", "moderate", "severe", "partly", "partially"}

_OBSTRUCTIVE, _OBSTRUCTIVE_LEFT_MAIN = 70, 50  # per cent of the diameter, as in `Angiography`
_CLEAR = re.compile(
    r"(normal|clean|clear|unobstructed)( coronaries| coronary arteries)?|negative|"
    r"(non ?obstructive|no (significant|obstructive))( cad| disease| stenos[ie]s| lesions?)?|"
    r"no (cad|stenos[ie]s)"
)
_ARTERY = re.compile(r"\b[pmd]?(lad|lcx|cx|circumflex|rca|left main|lm(?:ca|s)?)(?![a-z])")
_AROUND_A_STENOSIS = re.compile(r"\b(prox(imal)?|mid|distal|ostial|stenosis|lesion|in|the|of)\b")
_STENOSIS = re.compile(r"(>=?|≥|<)?(\d{1,3}(?:\.\d+)?)%?(?:[-–](\d{1,3})%?)?")
_OCCLUDED = ("occluded", "occlusion", "cto")

_NUMBERED_DATE = re.compile(r"(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)(?![\d./-])")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[./-](\d\d?)[./-](\d\d?)|(\d\d)(\d\d))(?![\d/])")
_MONTHS: Final = "jan feb mar apr may jun jul aug sep oct nov dec"
_EXCEL_DAY_0 = date(1899, 12, 30)


class Cath(NamedTuple):
    """An angiography result. `vessels` is None if the obstructed ones are not named."""

    cad: bool
    vessels: frozenset[Vessel] | None


def words(cell: str) -> str:
    """In lower case, with single spaces and no full stop."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")


def flag(cell: str) -> bool:
    """Yes or no."""
    said = _FLAGS.get(re.sub(r"[.,]0+$", "", words(cell)))
    if said is None:
        raise ValueError("is not yes or no")
    return said == "yes"


def call(cell: str) -> Call:
    """A result in words. A code is not understood, since 1 is normal in some logs."""
    said = _CALLS.get(words(cell).replace("-", " "))
    named = set(re.findall(r"[\w?]+", cell.casefold()))
    if not said and named & _DEFECTS and named <= _DEFECTS | _QUALIFIERS | _PLACES.keys():
        said = "abnormal"
    if not said:
        raise ValueError("is not normal, abnormal, equivocal or unreadable")
    return said  # type: ignore[return-value]


def call_or_flag(cell: str) -> Call:
    """Under a heading that asks whether something is abnormal."""
    try:
        return "abnormal" if flag(cell) else "normal"
    except ValueError:
        return call(cell)


def defect(cell: str) -> bool:
    """Whether one territory has a defect."""
    said = "normal" if words(cell) == "none" else call_or_flag(cell)
    if said not in ("normal", "abnormal"):
        raise ValueError("is not yes or no")
    return said == "abnormal"


def territories(cell: str) -> frozenset[Vessel]:
    """Arteries or walls. One unknown word, which may be a denial, makes the cell unknown."""
    if words(cell) in ("none", "nil", "normal", "no defect"):
        return frozenset()
    named = set(re.findall(r"[\w?]+", cell.casefold())) - _DEFECTS - _QUALIFIERS
    if not named or not named <= _PLACES.keys():
        raise ValueError("is not a list of LAD, LCx and RCA, or none")
    return frozenset(vessel for vessel in VESSELS if vessel in map(_PLACES.get, named))


def cath(cell: str) -> Cath:
    """Such as "RCA 100%; LCx 50%". An artery that is not named is taken to be clear."""
    said = words(cell)
    if _CLEAR.fullmatch(said.replace("-", " ")):
        return Cath(False, frozenset())
    if said in ("cad", "obstructive", "obstructive cad", "positive"):
        return Cath(True, None)
    obstructed: set[Vessel] = set()
    clauses = re.split(r"[;,/+&\n]|\band\b", cell.casefold())
    graded = set()
    for clause in [clause for clause in clauses if clause.strip()] or [""]:
        arteries = _ARTERY.findall(clause)
        degree = re.sub(r"[\s:()]", "", _AROUND_A_STENOSIS.sub("", _ARTERY.sub("", clause)))
        graded.add(bool(degree))  # in "LAD and RCA 40%", the LAD may share the figure or not
        if not arteries or (degree and len(arteries) > 1) or len(graded) > 1:
            raise ValueError("is not a list of arteries with their stenoses")
        for artery in arteries:
            fed = [vessel for vessel in VESSELS if _PLACES.get(artery) == vessel]
            least = _OBSTRUCTIVE if fed else _OBSTRUCTIVE_LEFT_MAIN
            if not degree or _reaches(degree.removesuffix("."), least):
                obstructed.update(fed or ("LAD", "LCx"))
    return Cath(bool(obstructed), frozenset(obstructed))


def stenosis(cell: str) -> bool:
    """Whether one artery is obstructed: yes or no, or its stenosis."""
    if words(cell) in ("normal", "clear"):
        return False
    if re.fullmatch(r"0[.,]\d*[1-9]\d*", cell):  # as a spreadsheet stores a per cent
        return round(100 * number(cell)) >= _OBSTRUCTIVE
    try:
        return False if "%" in cell and number(cell) <= 1 else flag(cell)
    except ValueError:
        return _reaches(words(cell).replace(" ", ""), _OBSTRUCTIVE)


def _reaches(degree: str, least: int) -> bool:
    if degree in (*_OCCLUDED, "normal", "clear"):
        return degree in _OCCLUDED
    if not (found := _STENOSIS.fullmatch(degree)) or float(found[2]) > 100:
        raise ValueError("is not a stenosis in per cent")
    sign, low, high = found[1], float(found[2]), float(found[3] or found[2])
    if sign:
        low, high = (0, low - 1) if sign == "<" else (low, 100)
    if low < least <= high:
        raise ValueError(f"may be over or under {least}%")
    return low >= least


def number(cell: str) -> float:
    """With a decimal point or comma, and perhaps a unit."""
    bare = re.sub(r"\s*(%|ml|y|yrs?|years)$", "", words(cell)).replace(",", ".").replace("−", "-")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", bare):
        raise ValueError("is not one exact number")
    return float(bare)


def per_cent(cell: str) -> float:
    """A spreadsheet stores 62% as 0.62."""
    value = number(cell)
    return round(100 * value, 2) if value < 1 and "%" not in cell else value


def score(cell: str) -> int:
    """One segment's."""
    if (value := number(cell)) not in range(WORST_SCORE + 1):
        raise ValueError(f"is not a score from 0 to {WORST_SCORE}")
    return int(value)


def scores(cell: str) -> tuple[int, ...]:
    """A phase's 17 in one cell, with or without anything between them."""
    digits = re.sub(r"[\s,;|/-]", "", cell)
    if not re.fullmatch(f"[0-{WORST_SCORE}]{{{SEGMENTS}}}", digits):
        raise ValueError(f"is not {SEGMENTS} scores from 0 to {WORST_SCORE}")
    return tuple(map(int, digits))


def is_numbered_date(cell: str) -> bool:
    """Whether a cell is a date that is read by the order of its day and month."""
    return _NUMBERED_DATE.match(cell) is not None


def order_shown_by(cell: str) -> DateOrder | None:
    """The only order in which a cell can be a date, if there is just one."""
    first, second = (
        map(int, found.groups()[:2]) if (found := _NUMBERED_DATE.match(cell)) else (0, 0)
    )
    return "day first" if first > 12 >= second else "month first" if second > 12 >= first else None


def day(cell: str, order: DateOrder | None) -> date:
    """A date, and any time after it. 01/03/2026 needs an `order`."""
    named = re.findall(r"[a-z]{3,}|\d+", cell.casefold())
    months = [m for m, start in enumerate(_MONTHS.split(), 1) for w in named if w.startswith(start)]
    numbers = [word for word in named if word.isdigit()]
    parts: list[str | int]
    if found := _YEAR_FIRST.match(cell):
        parts = [part for part in found.groups() if part]
    elif found := _NUMBERED_DATE.match(cell):
        if not order and int(found[1]) != int(found[2]):
            raise ValueError("could have the day or the month first; set `dates` in a mapping")
        parts = [found[3], *((found[1], found[2]) if order == "month first" else found.group(2, 1))]
    elif len(months) == 1 and len(numbers) > 1:
        year, of_month = numbers[:2] if len(numbers[0]) == 4 else numbers[1::-1]
        parts = [year, months[0], of_month]
    elif re.fullmatch(r"\d{5}(\.\d+)?", cell):  # a spreadsheet's date that has lost its format
        return _EXCEL_DAY_0 + timedelta(int(numbers[0]))
    else:
        raise ValueError("is not a date")
    whole_year, month, of_the_month = map(int, parts)
    if whole_year < 100:
        whole_year += 2000 if 2000 + whole_year <= datetime.now(UTC).year else 1900
    try:
        return date(whole_year, month, of_the_month)
    except (ValueError, OverflowError):
        raise ValueError("is not a date") from None
