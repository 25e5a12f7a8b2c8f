"""Delimited text and .xlsx workbooks as rows of text."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from charset_normalizer import from_bytes

from myopolar.domain.errors import RefusedError
from myopolar.intake.archives import ZIP_MAGIC, open_zip
from myopolar.intake.errors import refusing
from myopolar.intake.limits import Limit

Row = tuple[int, list[str]]  # the line number, from 1, and the cells

_SAMPLE_CHARACTERS = 20_000
_XML_BYTES_A_CELL = 60
_SPACED_NUMBERS = re.compile(r"\d +(?=[-.\d])")


@dataclass(frozen=True, slots=True)
class Sheet:
    """One table. Its rows can be read once; empty rows and trailing empty cells are left out."""

    title: str
    rows: Iterator[Row]


def read_sheets(data: bytes, name: str, cells: Limit, *, spaces: bool = False) -> list[Sheet]:
    """A workbook's visible sheets, or a text file's table. With `spaces`, those can separate."""
    counted = 0

    def tidy(rows: Iterable[Iterable[str]]) -> Iterator[Row]:
        nonlocal counted
        with refusing(f"{name} is damaged or is not a table. Save it again as CSV or .xlsx."):
            for line, raw in enumerate(rows, 1):
                row = list(map(str.strip, raw))
                counted += len(row) or 1
                cells.check(counted, name)
                while row and not row[-1]:
                    row.pop()
                if row:
                    yield line, row

    if data.startswith(ZIP_MAGIC):
        return [Sheet(title, tidy(rows)) for title, rows in _worksheets(data, name, cells)]
    return [Sheet("", tidy(_split(_text(data, name), spaces)))]


def _text(data: bytes, name: str) -> str:
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if text is None or "\0" in str(text):
        raise RefusedError(f"{name} is not a table. Save it as CSV in UTF-8, or as .xlsx.")
    return str(text)


def _split(text: str, spaces: bool) -> Iterable[list[str]]:
    sample = re.sub(r'"[^"\n]*"', "", text[:_SAMPLE_CHARACTERS])
    # Decimal commas can outnumber the true delimiter, but by no more than two to one.
    enough = max(sample.count(",") / 2.5, 1)
    lines = io.StringIO(text, newline=None)
    delimiter = max("\t;|", key=sample.count)
    if sample.count(delimiter) < enough:
        if spaces and len(_SPACED_NUMBERS.findall(sample)) >= max(enough, sample.count("\n") / 2):
            return map(str.split, lines)
        delimiter = ","
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _worksheets(data: bytes, name: str, cells: Limit) -> list[tuple[str, Iterable[Iterable[str]]]]:
    import openpyxl

    xml_bytes = sum(entry.file_size for entry in open_zip(data, name).infolist())
    cells.check(xml_bytes // _XML_BYTES_A_CELL, name)
    warnings.filterwarnings("ignore", module="openpyxl")  # they quote cells
    sheets: list[tuple[str, Iterable[Iterable[str]]]] = []
    with refusing(f"{name} is damaged or is not a workbook. Save it again as .xlsx or CSV."):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # the stated size may be wrong
                sheets.append((sheet.title, (map(_cell_text, row) for row in sheet.values)))
    return sheets


def _cell_text(value: object) -> str:
    return "" if value is None else str(value)
