"""What a log's column can mean: how its cells are read, and the headings that suggest it."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from pydantic import BaseModel, ValidationError

from myopolar.cohorts.log import cells
from myopolar.cohorts.reader import column_name
from myopolar.cohorts.rows import MapLabels
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.anatomy import SEGMENT_NAMES, SEGMENTS, VESSELS
from myopolar.domain.fields import explain
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.read import SUM_NAMES, Workstation

Parser = Callable[[str], Any]

IGNORE: Final = "ignore"
UNANSWERED: Final = "?"


def _field(model: type[BaseModel], name: str, first: Parser = str, **others: str) -> Parser:
    def parse(cell: str) -> Any:
        try:
            return getattr(model.model_validate({**others, name: first(cell)}), name)
        except ValidationError as error:
            cause = explain(error, 1, lambda _: "").removeprefix(": ")
            raise ValueError(f"is not valid ({cause[0].lower()}{cause[1:]})") from None

    return parse


_of_a_view = partial(_field, Acquisition, phase="stress")
_text = _field(Patient, "id")

DATES: Final = ("study_date", "birth_date", "cath_date")
VIEW: Final = ("phase", "position", "attenuation_corrected")
DEFECTS: Final = {f"defect_{vessel.lower()}": vessel for vessel in VESSELS}
STENOSES: Final = {f"cad_{vessel.lower()}": vessel for vessel in VESSELS}
SCORES: Final = {phase: [f"{phase}_{n + 1}" for n in range(SEGMENTS)] for phase in SUM_NAMES}

# Of the patient and the study, and so the same for every reader.
DETAILS: Final[dict[str, Parser]] = {
    **dict.fromkeys(("issuer", "name", "site"), _text),
    "sex": _field(Patient, "sex"),
    **{name: _field(Patient, name, cells.number) for name in ("age", "bmi")},
    "known_cad": cells.flag,
    "origin": _field(StudyIdentity, "origin"),
}
# Meanings whose cells are words, which a mapping can translate.
WORDED: Final[dict[str, Parser]] = {
    "result": cells.call,
    **dict.fromkeys(("abnormal", "study_abnormal"), cells.call_or_flag),
    "territories": cells.territories,
    **dict.fromkeys(DEFECTS, cells.defect),
    "cath": cells.cath,
    **dict.fromkeys(("cad", "low_likelihood"), cells.flag),
    **dict.fromkeys(STENOSES, cells.stenosis),
    "phase": _field(Acquisition, "phase"),
}
# Dates are read apart, by the order that the mapping states.
PARSERS: Final[dict[str, Parser]] = {
    **dict.fromkeys(("accession", "patient", "study", "reader"), _text),
    **DETAILS,
    **WORDED,
    "position": _of_a_view("position"),
    "attenuation_corrected": cells.flag,
    "abnormal_segments": _field(MapLabels, "abnormal_segments", partial(re.sub, r"\.0$", "")),
    **{f"{phase}_scores": cells.scores for phase in SCORES},
    **{name: cells.score for names in SCORES.values() for name in names},
    **{
        name: _field(Workstation, name, cells.per_cent if name.endswith("ef") else cells.number)
        for name in Workstation.model_fields
    },
}
MEANINGS: Final = frozenset({*PARSERS, *DATES})
# The cohort file's own labels. A sheet that has one of them and `accession` needs no mapping.
OWN_LABELS: Final = frozenset(
    {"abnormal", "study_abnormal", "abnormal_segments", "cad", "low_likelihood", *STENOSES}
)
LABELS: Final = OWN_LABELS | {
    *("result", "territories", "cath", "sss", "srs", *DEFECTS),
    *(name for phase, names in SCORES.items() for name in (*names, f"{phase}_scores")),
}

_NO = r"( (no|nr|num|number|id))?"
_ARTERY = "(?P<artery>lad|lcx|cx|rca)"
_CATH = "(cath|cardiac cath|angio|angiogram|angiography|coronary angiography|ica|cag)"
_FIGURE = "(lv ?)?(?P<figure>ef|ejection fraction|edv|esv)"
_PHASE = "(?P<phase>(post )?stress|rest)"
_HEADINGS: Final = {
    f"(acc|accession){_NO}": "accession",
    f"(mrn?|pid|patientid|(patient|medical record|med rec|hospital|nhs){_NO})": "patient",
    "(pt|pat|hosp|mrn?|chart|ur) (no|nr|num|number|id)": "patient",
    "((study|scan|exam|test|stress) )?date|date of (study|scan|exam|test)": "study_date",
    "dob|date of birth|birth ?date": "birth_date",
    "(read|reported|interpreted) by|((reading|reporting) )?(physician|cardiologist)": "reader",
    "((mpi|scan|overall|final|perfusion) )?(result|read|impression|conclusion|interpretation|"
    "verdict)": "result",
    "((defect|vascular|coronary) )?territor(y|ies)|(defect )?location": "territories",
    f"{_CATH}( (results?|findings?))?": "cath",
    f"{_CATH} date|date of {_CATH}": "cath_date",
    "summed stress score": "sss",
    "summed rest score": "srs",
    "summed difference score": "sds",
    f"{_PHASE} (segment )?scores": "{phase}_scores",
    f"{_PHASE} {_FIGURE}( ml)?": "{phase}_{figure}",
    f"{_FIGURE}( ml)?( {_PHASE})?( ml)?": "{phase}_{figure}",
    f"{_ARTERY} (defect|territory|perfusion)": "defect_{artery}",
    f"(defect|territory|perfusion) {_ARTERY}": "defect_{artery}",
    f"{_ARTERY} (stenosis|{_CATH})": "cad_{artery}",
    f"(stenosis|{_CATH}) {_ARTERY}": "cad_{artery}",
    _ARTERY: UNANSWERED,  # a defect or a stenosis
}
_SPELT = {"cx": "lcx", "post stress": "stress", "ejection fraction": "ef", None: "stress"}
_SPELT |= {"edv": "edv_ml", "esv": "esv_ml", "s": "stress", "r": "rest"}
_SEGMENT = re.compile(r"(s|r|stress|rest) ?(?:seg|segment|score)? ?(?:0?(\d\d?)|([a-z ]+))")


def own_meaning(heading: str) -> str | None:
    """That of a heading which is a meaning's own name."""
    return name if (name := column_name(heading)) in MEANINGS else None


def guess(heading: str) -> str | None:
    """What a heading suggests, for a person to check."""
    if own := own_meaning(heading):
        return own
    said = " ".join(re.findall(r"[^\W_]+", heading.casefold()))
    for pattern, meaning in _HEADINGS.items():
        if found := re.fullmatch(pattern, said):
            return meaning.format(**{k: _SPELT.get(v, v) for k, v in found.groupdict().items()})
    if found := _SEGMENT.fullmatch(said):
        number = SEGMENT_NAMES.index(found[3]) + 1 if found[3] in SEGMENT_NAMES else found[2]
        return own_meaning(f"{_SPELT.get(found[1], found[1])}_{number}")
    return None
