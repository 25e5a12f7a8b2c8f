"""The perfusion tracers, under the names, brands and codes that they go by."""

import re
import unicodedata
from typing import Final

# Two agents carry this isotope. Each of the others but F-18 has one, and so names its tracer.
TECHNETIUM: Final = "Tc-99m"

PERFUSION_TRACERS: Final = {
    "Tc-99m sestamibi": r"mibi|isobutyl ?isonitril|cardiolite|stamicis",
    "Tc-99m tetrofosmin": r"tetro(f|ph)os|myoview",
    "Tl-201": r"thall|\btall?(io|yum)\b|\btl(cl)?\b",
    "Rb-82": r"rubidi|\brb(cl)?\b|cardiogen 82|\bruby ?fill",
    "N-13 ammonia": r"amm?oni|nitrogen|\bnh\b|\bn 13\b|\b13 n\b",
    "F-18 flurpiridaz": r"flurpiridaz|flyrcado",
}
# DICOM's CID 18, 25, 3111, 4020 and 4021, in their present and retired forms.
TRACER_CODES: Final = {
    **dict.fromkeys(("424299003", "C-163AB"), "Tc-99m sestamibi"),
    **dict.fromkeys(("424118002", "C-163AD"), "Tc-99m tetrofosmin"),
    **dict.fromkeys(("72454006", "C-163A8"), TECHNETIUM),
    **dict.fromkeys(
        ("73685002", "C-B1231", "353842007", "C-B1130", "60057003", "C-138A9"), "Tl-201"
    ),
    **dict.fromkeys(("129503007", "C-B1037", "79197006", "C-159A2"), "Rb-82"),
    **dict.fromkeys(("129508003", "C-B103C", "21576001", "C-107A1"), "N-13 ammonia"),
    "126718": "F-18 flurpiridaz",
}

_TECHNETIUM = r"\bm?(tc|tec[hn]?ne[tcz]\w*)m?\b"


def perfusion_tracers_in(text: str) -> list[str]:
    """Every one that the text names."""
    said = _words(text)
    return [name for name, pattern in PERFUSION_TRACERS.items() if re.search(pattern, said)]


def standard_tracer(text: str) -> str:
    """One name for each perfusion tracer and for bare Tc-99m. Any other text comes back as is."""
    said, named = _words(text), perfusion_tracers_in(text)
    rest, technetium = re.subn(_TECHNETIUM, "", said)
    if len(named) == 1 and (not technetium or named[0].startswith(TECHNETIUM)):
        return named[0]
    return TECHNETIUM if technetium and set(rest.split()) <= {"99", "m"} else text


def _words(text: str) -> str:
    """Superscripts become plain, and numbers stand apart."""
    return " ".join(re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", text).casefold()))
