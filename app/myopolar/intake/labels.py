"""What technologists' labels say of an image: `ReconStress pron`, `REST_IRNC_SA`."""

import re
import unicodedata
from dataclasses import dataclass

from myopolar.domain.acquisition import Phase, Position
from myopolar.settings import site_words

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+")
_WORD_OR_NUMBER_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)|[\W_]+")
# Words that are often run into their neighbours, as in `STRESSAC` and `RECONRESTPRONE`.
_JOINED = (
    r"gate|tomo|sup|pro[nc]|up|ir|fbp|mibi|tetro|thal|delay|(?:g|(?:no|ct)?[an]c|sax?|tc|tl)\b"
)
_RUN_TOGETHER = re.compile(
    rf"stress|(?:\b|(?<=recon)|(?<=gated)|(?<=tomo)|(?<=mibi)|(?<=\bg))rest(?=\b|{_JOINED})"
    rf"|\b(?:str|rst|stres|effort|efor|repos)(?={_JOINED})"
)
_STRESS = (
    r"stress?|strs?|s(tr|g)?(gate\w*|tomo)|belastung|effort|esfuerzo|esforco|estres|sforzo"
    r"|inspanning|efor\w*"
)
_STRESSORS = (
    r"exercise|ejercicio|egzers[iy]z|adeno[sz]ine?|regadenoson|lexiscan|d[iy]p[iy]ridamole?"
    r"|persantine?|dobutamine?"
)
_REST = (
    r"rest(ing\w*)?|rst|r(st|g)?(gate\w*|tomo)|ruhe|rust|reposo?|repouso|riposo"
    r"|[iy]st[iy]rahat\w*|dinlen\w*"  # Turkish İ reads as Ý when its character set goes unstated
)
_PHASES: dict[Phase, re.Pattern[str]] = {
    # "Pre-stress" may well be rest.
    "stress": re.compile(rf"(?<!pre )(?<!non )\b({_STRESS}|{_STRESSORS})\b"),
    "rest": re.compile(rf"\b({_REST}|redist\w*|reinj\w*)\b"),
}
_DELAYED = re.compile(r"\bdelay(ed)?\b")
_IN_FRENCH = r"(?:(?<=effort )|(?<=repos ))"  # elsewhere these may be a name or initials
_POSITIONS: dict[Position, re.Pattern[str]] = {
    "prone": re.compile(
        r"pron[eoa]?\b|\b(bauchlage|procub\w*|(decub\w* )?ventral|yuz ?ustu|yuzukoyun"
        rf"|{_IN_FRENCH}dv)\b"
    ),
    "upright": re.compile(rf"upright|\b(upr|sitting|seated|erect|oturarak|{_IN_FRENCH}assise?)\b"),
    "supine": re.compile(
        rf"supin[eoa]?\b|\b(sup|ruckenlage|(decub\w* )?dorsal|s[iy]rt ?ustu|{_IN_FRENCH}dd)\b"
        r"|(?<!lateral )\bdecub(itus)?\b(?! (ventral|pron|lat))"
    ),
}
# Scatter correction, resolution recovery and gating, as in GE's `IRACSCRRG`.
_SUFFIXES = "(sc)?(rr)?g?"
_UNCORRECTED = re.compile(
    r"\b((no|non|not|without|w ?o|sin|sem|sans|senza|ohne) ?(ct ?)?(ac|att\w*)|ac off|uncorr\w*"
    rf"|duzeltmesiz|duzeltilmemis|(ir|fbp)?na?c{_SUFFIXES})\b"
)
_CORRECTED = re.compile(rf"\b((ir|ct|m)?ac{_SUFFIXES}|att\w* corr\w*|aten\w* duzelt\w*)\b")

# Words that would be as true of any other image of the phase.
_COMMONPLACE = re.compile(
    r"\b((series|serie|seri) \d+|0\d\d|(99 m ?)?tc( 99)?( m)?|tl( 201)?|rb( 82)?|n 13|nh 3"
    r"|\d+ (gates?|bins?|frames?|fr|slots?)"
    rf"|{_STRESS}|{_REST}|post|test|recon\w*|tomo\w*|spect|pet|ct|nm|mp[is]|cardi\w*|heart|myo\w*"
    r"|perf\w*|\w*mibi|tetro\w*|thall?\w*|rubidium|ammonia|g|gated?|(un|non ?)gated|sum(med)?"
    r"|static|results?|images?|slices?|volume|data|em|emission|trans|transaxials?|transverse"
    r"|tra|ax|axial|axis|iq|and|with)\b"
)
# How an acquisition was reconstructed or sliced, and by which program.
_PROCESSING = re.compile(
    r"\b(\d+ (i|it|s|ss|mm|d)|ir(sc)?(rr)?|fbp(sc)?|osem|mlem|iter\w*|flash|astonish|evolution"
    r"|wbr|tof|psf|sc|rr|scatter|filter\w*|butterworth|gauss\w*|smooth\w*|mc|moco|motion"
    r"|corr(ected|ection)?|mask\w*|zoom\w*|reproc\w*|processed|reorient\w*|reformat\w*|reslic\w*"
    r"|obl(ique)?|sax?|short|[hv]la|long|horizontal|vertical|coronal|sagittal|e[ds]|end"
    r"|(end)?(dia|sy)stol\w*|q[gp]s|cedars|auto\w*|corridor|4 dm|ectb|emory|xeleris|syngo|copy)\b"
)
_OCCASION = re.compile(
    r"\b(delay\w*|late|early|repeat\w*|rpt|redo|again|rescan|second|redist\w*|reinj\w*|tardi\w*"
    r"|precoce|bis|spat|gec|erken|tekrar|\d+ (h|hrs?|hours?|min|nd))\b"
)


def words(label: str) -> str:
    """A label in lower case, with one space between its words and no digits or marks."""
    return " ".join(_WORD_BREAK.sub(" ", label).lower().split())


def phase_in(label: str) -> Phase | None:
    """The phase that a label names, unless it names both. A delayed image alone is rest."""
    said = words(_translated(label))
    named = [phase for phase, pattern in _PHASES.items() if pattern.search(said)]
    if not named and _DELAYED.search(said):
        return "rest"
    return named[0] if len(named) == 1 else None


def position_in(label: str) -> Position | None:
    """The position that a label names, unless it names several."""
    said = words(_translated(label))
    named = [place for place, pattern in _POSITIONS.items() if pattern.search(said)]
    return named[0] if len(named) == 1 else None


def correction_in(label: str) -> bool | None:
    """Whether a label says that attenuation was corrected."""
    said = words(_translated(label))
    if _UNCORRECTED.search(said):
        return False
    return True if _CORRECTED.search(said) else None


def view_in(label: str) -> dict[str, object]:
    """The fields of a view that a label names."""
    view = {
        "phase": phase_in(label),
        "position": position_in(label),
        "attenuation_corrected": correction_in(label),
    }
    return {field: value for field, value in view.items() if value is not None}


@dataclass(frozen=True, slots=True)
class Remarks:
    """What a label says besides its phase and position."""

    processing: frozenset[str]  # accounts for a second image of one acquisition
    occasion: frozenset[str]  # such as "delayed", which speaks of another acquisition
    other: frozenset[str]  # the occasion, the stressor, and every word that is not understood


def remarks_in(label: str) -> Remarks:
    """Sort a label's remaining words."""
    said = _translated(label)
    occasion = frozenset(match[0] for match in _OCCASION.finditer(said))
    processing = set()
    local = [_pattern(word) for word, means in site_words().items() if "processing" in means]
    for pattern in (*local, _UNCORRECTED, _CORRECTED, _PROCESSING):
        processing |= {match[0] for match in pattern.finditer(said)}
        said = pattern.sub("", said)
    for pattern in (*_POSITIONS.values(), _COMMONPLACE):
        said = pattern.sub("", said)
    return Remarks(frozenset(processing), occasion, frozenset(said.split()))


def _translated(label: str) -> str:
    """Words and numbers set apart, with the site's own words replaced by their meanings."""
    said = _spaced(label)
    ours = {"corrected": "ac", "uncorrected": "nc"}
    for word, meanings in sorted(site_words().items(), key=lambda entry: -len(entry[0])):
        if "processing" not in meanings:
            said = _pattern(word).sub(f" {' '.join(ours.get(m, m) for m in meanings)} ", said)
    return " ".join(_RUN_TOGETHER.sub(r" \g<0> ", said).split())


def _spaced(label: str) -> str:
    letters = unicodedata.normalize("NFKD", label).replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(_WORD_OR_NUMBER_BREAK.sub(" ", unaccented).lower().split())


def _pattern(word: str) -> re.Pattern[str]:
    """A site's word, in any case and however its parts are set apart."""
    letters = " ?".join(map(re.escape, _spaced(word).replace(" ", "")))
    return re.compile(rf"(?<![a-z0-9]){letters}(?![a-z0-9])")
