"""What technologists' labels say of an image: `ReconStress pron`, `REST_IRNC_SA`."""

import re

from myopolar.domain.acquisition import Phase, Position

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+")
_PHASES: dict[Phase, re.Pattern[str]] = {
    "stress": re.compile(
        # "Pre-stress" may well be rest.
        r"(?<!pre)(?<!pre )(?<!non )stress|\b(strs?|s(tr)?gate\w*|exercise|adenosine?"
        r"|regadenoson|lexiscan|dipyridamole?|persantine?|dobutamine?|belastung|effort|esfuerzo"
        r"|ejercicio|esfor[cç]o|estr[eé]s|sforzo|inspanning)\b"
    ),
    "rest": re.compile(
        r"(\b|recon|gated|tomo|mibi|\bg)rest"
        r"(\b|ing|gate|tomo|sup|pron|up|ir|fbp|mibi|tetro|thal|(g|[an]c|sax?|tc|tl)\b)"
        r"|\b(rst|r(st)?gate\w*|ruhe|rust|reposo?|repouso|riposo|redist\w*|reinj\w*)\b"
    ),
}
_POSITIONS: dict[Position, re.Pattern[str]] = {
    "prone": re.compile(r"pron[eoa]?\b|\bbauchlage"),
    "upright": re.compile(r"upright|\b(upr|sitting|seated|erect)\b"),
    "supine": re.compile(r"supin[eoa]?\b|\bsup\b"),
}
# Scatter correction, resolution recovery and gating, as in GE's `IRACSCRRG`.
_SUFFIXES = "(sc)?(rr)?g?"
_UNCORRECTED = re.compile(
    r"\b((no|non|not|without|w ?o|sin|sem|sans|senza|ohne) ?(ct ?)?(ac|att\w*)|ac off|uncorr\w*"
    rf"|(ir|fbp)?na?c{_SUFFIXES})\b"
)
_CORRECTED = re.compile(rf"\b((ir|ct|m)?ac{_SUFFIXES}|att\w* corr\w*)\b")


def words(label: str) -> str:
    """A label in lower case, with one space between its words and no digits or marks."""
    return " ".join(_WORD_BREAK.sub(" ", label).lower().split())


def phase_in(label: str) -> Phase | None:
    """The phase that a label names, unless it names both."""
    named = [phase for phase, pattern in _PHASES.items() if pattern.search(words(label))]
    return named[0] if len(named) == 1 else None


def position_in(label: str) -> Position | None:
    """The position that a label names, unless it names several."""
    named = [place for place, pattern in _POSITIONS.items() if pattern.search(words(label))]
    return named[0] if len(named) == 1 else None


def correction_in(label: str) -> bool | None:
    """Whether a label says that attenuation was corrected."""
    if _UNCORRECTED.search(words(label)):
        return False
    return True if _CORRECTED.search(words(label)) else None


def view_in(label: str) -> dict[str, object]:
    """The fields of a view that a label names."""
    view = {
        "phase": phase_in(label),
        "position": position_in(label),
        "attenuation_corrected": correction_in(label),
    }
    return {field: value for field, value in view.items() if value is not None}
