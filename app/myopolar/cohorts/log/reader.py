"""Read a lab's log by its mapping. Every column, row and cell is used, or listed as ignored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from myopolar.cohorts.log import cells
from myopolar.cohorts.log.mapping import BLANKS, Mapping, draft
from myopolar.cohorts.log.meanings import (
    DATES,
    IGNORE,
    LABELS,
    PARSERS,
    UNANSWERED,
    VIEW,
    Parser,
    guess,
)
from myopolar.cohorts.log.tables import Table, tables_of
from myopolar.domain.errors import RefusedError
from myopolar.intake.errors import listing

_NAMES = {"study", "patient", "site", "reader", "name"}  # where NA can be a name
_TOTALS = {"total", "totals", "total:", "sum", "mean", "average"}
_LONGEST_QUOTE = 40
# Without these, what else a row says could be misread.
_VITAL = {"accession", "patient", "study", "reader", "origin", *VIEW}
_VITAL |= {"result", "abnormal", "study_abnormal"}


@dataclass(slots=True, eq=False)
class LogRow:
    """One row's values by meaning. A cell that could not be read is None."""

    place: str  # such as "row 5", as the spreadsheet numbers it
    headings: dict[str, str]  # the lab's own, by meaning
    values: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None  # why the whole row cannot be used


@dataclass(slots=True)
class Log:
    """`ignored` has a sentence for each thing in the file that is not in `rows`."""

    name: str
    mapped: bool  # by a file, and not by the cohort file's own names
    may_lack_zeros: tuple[str, ...]  # of "accession" and "patient"
    rows: list[LogRow] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


def mapping_beside(sheet: Path) -> Path:
    """Where a log's mapping is, unless another is named."""
    return sheet.with_name(f"{sheet.stem}.mapping.toml")


def read_log(sheet: Path, mapping_file: Path | None = None) -> Log:
    """If the log needs a mapping and has none, this drafts one and refuses, to have it checked."""
    path = mapping_file or mapping_beside(sheet)
    mapping: Mapping | None
    if mapped := path.exists():
        mapping = Mapping.read(path)
        tables = tables_of(sheet, mapping.meaning)
    else:
        tables = tables_of(sheet, guess)
        if mapping_file or not (mapping := Mapping.of_own_names(tables)):
            path.write_text(drafted := draft(tables), "utf-8")
            asks = ', answer each "?"' * (f'= "{UNANSWERED}"' in drafted)
            raise RefusedError(
                f"Drafted {path}, which says how to read {sheet.name}. Check it{asks}, and run "
                "this command again."
            )
    log = Log(sheet.name, mapped, ("accession", "patient") * mapping.zeros_dropped)
    usable = [(table, columns) for table in tables if (columns := _columns(table, mapping, log))]
    if not usable:
        raise RefusedError(
            f"Nothing in {sheet.name} says which study a row is. In {path}, give one column as "
            f'"accession", or two as "patient" and "study_date". {_has(tables)}'
        )
    if not any(LABELS & columns.keys() for _, columns in usable):
        raise RefusedError(
            f'No column of {sheet.name} is a label. In {path}, give one as "result", "sss", '
            f'"territories" or "cath". {_has(tables)}'
        )
    several = len(tables) > 1
    order = _date_order(usable, mapping, several)
    for table, columns in usable:
        log.rows += _rows(table, columns, mapping, order, several, log.ignored)
    return log


def _has(tables: list[Table]) -> str:
    headings = dict.fromkeys(f"`{heading}`" for table in tables for heading in table.headings)
    return f"Its columns are {listing([*headings], most=20)}."


def _columns(table: Table, mapping: Mapping, log: Log) -> dict[str, str] | None:
    """The heading of each meaning, or None for a sheet that names no studies."""
    columns: dict[str, str] = {}
    unused = []
    for heading in table.headings:
        # Of two columns with one heading, neither is taken on trust.
        meaning = mapping.meaning(heading) or mapping.meaning(heading.rpartition(" (column ")[0])
        if meaning in (None, IGNORE):
            unused += [heading] * any(table.column(heading))
        elif (other := columns.setdefault(meaning, heading)) != heading:
            raise RefusedError(
                f"{log.name} has two `{meaning}` columns, `{other}` and `{heading}`. Keep one."
            )
    if "accession" not in columns and not {"patient", "study_date"} <= columns.keys():
        log.ignored.append(f"The sheet `{table.title}`, which has no column that names a study.")
        return None
    if "abnormal_segments" in columns and "phase" not in columns:
        heading = columns["abnormal_segments"]
        raise RefusedError(f"{log.name} has `{heading}`, which needs `phase`. Add it.")
    for heading in unused:
        if mapping.meaning(heading):
            why = "as the mapping says"
        elif log.mapped:
            why = "which is not in the mapping"
        else:
            why = "which only a mapping can explain (--mapping NEW.toml drafts one)"
        if (sentence := f"The column `{heading}`, {why}.") not in log.ignored:
            log.ignored.append(sentence)
    return columns


def _place(table: Table, line: int, several: bool) -> str:
    return f"row {line}" + f" of `{table.title}`" * several


def _date_order(
    usable: list[tuple[Table, dict[str, str]]], mapping: Mapping, several: bool
) -> cells.DateOrder | None:
    """One date in the other order puts all of the others in doubt."""
    order = None if mapping.dates == "?" else mapping.dates
    source = "the mapping says"
    for table, columns in usable:
        for heading in filter(None, map(columns.get, DATES)):
            at = table.headings.index(heading)
            for line, row in table.rows:
                if not (shown := cells.order_shown_by("".join(row[at : at + 1]))):
                    continue
                where = f"`{heading}` in {_place(table, line, several)}"
                if order is None:
                    order, source = shown, f"{where} has the"
                elif shown != order:
                    raise RefusedError(
                        f'{where} is "{row[at]}", with the {shown}, but {source} {order}. '
                        "Correct one of them."
                    )
    return order


def _rows(
    table: Table,
    columns: dict[str, str],
    mapping: Mapping,
    order: cells.DateOrder | None,
    several: bool,
    ignored: list[str],
) -> Iterator[LogRow]:
    parsers: dict[str, Parser] = PARSERS | dict.fromkeys(DATES, partial(cells.day, order=order))
    places = {meaning: table.headings.index(heading) for meaning, heading in columns.items()}

    @cache
    def value_of(meaning: str, cell: str) -> Any:
        said = mapping.translated(columns[meaning], cell)
        if said == IGNORE or (meaning not in _NAMES and cells.words(said) in BLANKS):
            return None
        try:
            return parsers[meaning](said)
        except ValueError as error:
            quoted = " ".join(cell.split())[:_LONGEST_QUOTE]
            return ValueError(f'"{quoted}", which {error}')

    for line, filled in table.rows:
        row, faults = LogRow(_place(table, line, several), columns), {}
        for meaning, at in places.items():
            value = value_of(meaning, filled[at]) if at < len(filled) and filled[at] else None
            if isinstance(value, ValueError):
                faults[meaning] = f"`{columns[meaning]}` in {row.place} is {value}."
                row.values[meaning] = None
            elif value is not None:
                row.values[meaning] = value
        footnote = (len(filled) == 1 and " " in filled[0]) or cells.words(filled[0]) in _TOTALS
        if footnote or not row.values.keys() & {"accession", "patient"}:
            ignored.append(f"{row.place[0].upper()}{row.place[1:]}, which names no study.")
            continue
        row.fault = _fault(row, faults, len(filled) > len(table.headings))
        ignored += () if row.fault else faults.values()
        yield row


def _fault(row: LogRow, of_cells: dict[str, str], overlong: bool) -> str | None:
    if overlong:
        return f"There are more cells in {row.place} than headings. Quote any commas."
    vital = _VITAL if "accession" in row.values else {*_VITAL, "study_date"}
    return next((fault for meaning, fault in of_cells.items() if meaning in vital), None)
