"""The file that says what a log's columns and words mean, and the draft of it."""

import difflib
import json
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ValidationError

from myopolar.cohorts.log import cells
from myopolar.cohorts.log.meanings import (
    DATES,
    IGNORE,
    MEANINGS,
    OWN_LABELS,
    PARSERS,
    UNANSWERED,
    WORDED,
    guess,
    own_meaning,
)
from myopolar.cohorts.log.tables import Table
from myopolar.domain.anatomy import VESSELS
from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import Strict, explain
from myopolar.intake.errors import listing
from myopolar.intake.tables.numerals import MISSING

BLANKS = MISSING | {"", "-", "--", "–", "—", "not done"}
_MOST_VALUES = 30  # of a column, in a draft


def _by_words(table: dict[str, object]) -> dict[str, object]:
    return {cells.words(key): value for key, value in table.items()}


class Mapping(Strict):
    """Headings and values are keyed by their `words`, so that letter case does not matter."""

    dates: cells.DateOrder | Literal["?"] | None = None
    zeros_dropped: bool = False
    columns: Annotated[dict[str, str], AfterValidator(_by_words)]
    values: Annotated[
        dict[str, Annotated[dict[str, str], AfterValidator(_by_words)]], AfterValidator(_by_words)
    ] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        """Refuses a file that still has a question in it."""
        try:
            stated = tomllib.loads(path.read_text("utf-8-sig"))
            mapping = cls.model_validate(stated)
        except ValidationError as error:
            raise RefusedError(f"{path} needs correcting. {explain(error)}.") from None
        except ValueError as error:
            raise RefusedError(f"{path} is not TOML in UTF-8: {error}. Correct it.") from None
        if faults := [*mapping._faults(stated["columns"], stated.get("values", {}))]:
            raise RefusedError(f"{path} needs answers. {listing(faults, ' ', 10)}")
        return mapping

    @classmethod
    def of_own_names(cls, tables: Sequence[Table]) -> Self | None:
        """For a sheet in the cohort file's own words. Any other column is left alone."""
        named = {h: own for table in tables for h in table.headings if (own := own_meaning(h))}
        if "accession" not in named.values() or OWN_LABELS.isdisjoint(named.values()):
            return None
        # A lab's `Result` or `Territories` is not read until someone has checked its words.
        return cls(columns={h: m for h, m in named.items() if m not in WORDED.keys() - _CHECKED})

    def meaning(self, heading: str) -> str | None:
        """None for a column that is not listed."""
        return self.columns.get(cells.words(heading))

    def translated(self, heading: str, cell: str) -> str:
        return self.values.get(cells.words(heading), {}).get(cells.words(cell), cell)

    def _faults(self, columns: dict[str, str], values: dict[str, dict[str, str]]) -> Iterator[str]:
        if self.dates == UNANSWERED:
            yield 'Is the day or the month first? Set `dates` to "day first" or "month first".'
        for heading, meaning in columns.items():
            if meaning == UNANSWERED:
                yield f"What is the column `{heading}`?"
            elif meaning not in {*MEANINGS, IGNORE}:
                close = "".join(difflib.get_close_matches(meaning, MEANINGS, 1)) or IGNORE
                yield f'`{heading}` cannot be "{meaning}". Is it "{close}"?'
        for heading, words in values.items():
            if (used := self.meaning(heading)) is None:
                yield f"`{heading}` has values, but is not under [columns]."
            elif used in PARSERS:
                yield from _faulty_values(heading, used, words)


def _faulty_values(heading: str, meaning: str, words: dict[str, str]) -> Iterator[str]:
    for word, said in words.items():
        if said == UNANSWERED:
            yield f'What does "{word}" mean under `{heading}`?'
        elif said != IGNORE:
            try:
                PARSERS[meaning](said)
            except ValueError as error:
                yield f'"{word}" under `{heading}` is given as "{said}", which {error}.'


_CHECKED = OWN_LABELS | {"phase"}
_PREAMBLE = """\
# How to read this log. Check each line, and answer each "?".
#
# A column is "ignore", or one of these:
#   Which study   accession, or patient and study_date. birth_date, sex and name are checked too
#   The read      reader, result, territories, defect_lad, defect_lcx, defect_rca
#   Scores        sss, srs, sds, stress_1 to stress_17, rest_1 to rest_17,
#                 or stress_scores and rest_scores for all 17 in one cell
#   Function      stress_ef, stress_edv_ml, stress_esv_ml, and the same with rest_
#   Angiography   cath, cath_date, cad, cad_lad, cad_lcx, cad_rca, low_likelihood
#   The patient   age, bmi, known_cad, issuer, site
"""
_NO_PATIENT = """\
# If a column has the patient's id, give it as "patient". Without that check, a mistyped
# accession can put a read on another patient's study."""
_CHOICES = {
    "result": "normal, abnormal, equivocal or unreadable",
    "territories": "Any of LAD, LCx and RCA, or none",
    "cath": 'The arteries with 70% or more (the left main: 50%), or "CAD", or "no CAD"',
    "phase": "stress or rest",
}
_CHOICES["abnormal"] = _CHOICES["study_abnormal"] = _CHOICES["result"]


def draft(tables: Sequence[Table]) -> str:
    """What the headings and cells suggest, as TOML. Whatever is unclear is a question."""
    headings = {cells.words(h): h for table in tables for h in table.headings}.values()
    found = {h: [cell for table in tables for cell in table.column(h)] for h in headings}
    guesses = {h: guess(h) or IGNORE for h in headings if found[h] or guess(h)}
    for table in tables:  # two columns of one table cannot mean the same
        own = {h: guesses[h] for h in table.headings if guesses.get(h, IGNORE) != IGNORE}
        counts = Counter(own.values())
        guesses |= {h: UNANSWERED for h, meaning in own.items() if counts[meaning] > 1}
    dates = [cell for h, meaning in guesses.items() if meaning in DATES for cell in found[h]]
    lines = [_PREAMBLE]
    if any(map(cells.is_numbered_date, dates)):
        orders = {order for cell in dates if (order := cells.order_shown_by(cell))}
        lines += ['# "day first" if 01/03 is in March, or "month first" if it is in January.']
        lines += [f"dates = {_quoted(orders.pop() if len(orders) == 1 else UNANSWERED)}"]
    lines += ["# true if a spreadsheet has dropped the ids' leading zeros, so that 42 is 00042."]
    lines += ["zeros_dropped = false", "", "[columns]"]
    if "patient" not in guesses.values():
        lines += [_NO_PATIENT]
    for heading, meaning in guesses.items():
        other = meaning.replace("stress_", "rest_")
        unstated = other != meaning and "stress" not in heading.lower() and not other[-1].isdigit()
        lines += [f"{_quoted(heading)} = {_quoted(meaning)}" + f'  # or "{other}"' * unstated]
    for heading, meaning in guesses.items():
        if meaning in WORDED and found[heading]:
            lines += ["", *_values(heading, meaning, found[heading])]
    return "\n".join(lines) + "\n"


def _values(heading: str, meaning: str, column: list[str]) -> Iterator[str]:
    """The commonest words, with those that are not understood before any that are."""
    counts = Counter(map(cells.words, column))
    spelt = {cells.words(cell): cell for cell in reversed(column)}
    read = {
        spelt[w]: _spoken(meaning, spelt[w]) for w, _ in counts.most_common() if w not in BLANKS
    }
    listed = sorted(read, key=lambda cell: read[cell] != UNANSWERED)[:_MOST_VALUES]
    yield f'# {_CHOICES.get(meaning, "yes or no")}. "ignore" is as a blank.'
    if others := len(read) - len(listed):
        yield f"# {others} rarer values are read in the same way, or listed if they cannot be."
    yield f"[values.{_quoted(heading)}]"
    yield from (f"{_quoted(' '.join(cell.split()))} = {_quoted(read[cell])}" for cell in listed)


def _spoken(meaning: str, cell: str) -> str:
    try:
        said = WORDED[meaning](cell)
    except ValueError:
        return UNANSWERED
    if isinstance(said, cells.Cath):
        if not said.vessels:
            return "CAD" if said.cad else "no CAD"
        said = said.vessels
    if isinstance(said, frozenset):
        return " ".join(vessel for vessel in VESSELS if vessel in said) or "none"
    return ("yes" if said else "no") if isinstance(said, bool) else str(said)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
