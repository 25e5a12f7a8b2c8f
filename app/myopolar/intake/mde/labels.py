"""What technologists' labels say of an MR image: `DE_high-res_tfl25_psir_seg_PSIR`, `T2 STIR`."""

import re

from myopolar.intake.labels import words

_LATE = re.compile(
    r"\b(lge|mde|psmde|de|dhe|le|psir|late|delay\w*|viab\w*|scar|sp[aä]e?t\w*|tardi\w*|retard\w*)\b"
)
_OTHER = re.compile(
    r"\b(cine\w*|scout|locali[sz]er|survey|stir|tirm|flair|haste|(sh)?molli|maps?|mapping|ecv"
    r"|perf\w*|flow|angio\w*|mra|tagg\w*|look ?locker|early|ege|native|pre ?(contrast|gad\w*|gd)"
    r"|dwi|diffusion|mprage|ref|reference|pdw?|proton density|[tf]se|spin echo)\b"
)
_DARK_BLOOD = re.compile(r"\b((dark|black) ?blood|db|bb|dir|(double|triple) ir)\b")
_T2 = re.compile(r"(?<![a-z])t2(?![ _-]?prep)", re.IGNORECASE)
_LONG_AXIS = re.compile(
    r"(?<![a-z\d])([234][ _-]?(c|ch|cv|chamber|k|kb)|[hv]la|lax|lvot|rvot|long[ _-]?axis)(?![a-z])",
    re.IGNORECASE,
)
_SHORT_AXIS = re.compile(r"\b(sax?|short|kurz\w*|pa|petit axe)\b")
_PHASE_SENSITIVE = re.compile(r"\b(psir|psmde|real)\b")
_MAGNITUDE = re.compile(r"\bmag\w*")


def says_late(label: str) -> bool:
    """Whether a label names late enhancement."""
    return bool(_LATE.search(words(label)))


def other_sequence(label: str) -> str | None:
    """The word by which a label names another sequence."""
    match = _OTHER.search(words(label)) or _T2.search(label)
    return match[0] if match else None


def says_dark_blood(label: str) -> bool:
    """Whether a label says that the blood was suppressed."""
    return bool(_DARK_BLOOD.search(words(label)))


def says_long_axis(label: str) -> bool:
    """Whether a label names a long-axis view, and not the short axis too."""
    return bool(_LONG_AXIS.search(label)) and not says_short_axis(label)


def says_short_axis(label: str) -> bool:
    """Whether a label names the short axis."""
    return bool(_SHORT_AXIS.search(words(label)))


def says_phase_sensitive(label: str) -> bool:
    """The magnitude image of a phase-sensitive scan is labelled as both."""
    return bool(_PHASE_SENSITIVE.search(words(label))) and not _MAGNITUDE.search(words(label))
