"""Delimited text and .xlsx workbooks as rows of text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from charset_normalizer import from_bytes

from myopolar.domain.errors import RefusedError
from myopolar.intake.archives import ZIP_MAGIC, open_zip
from myopolar.intake.errors import refusing
from myopolar.intake.limits import Limit

Row = tuple[int, list[str]]  # the line number, from 1, and the cells

_SAMPLE_CHARACTERS = 20_000
# For the limit on cells, so many bytes count as one, and a file counts as several.
_TEXT_BYTES, _MARKUP_BYTES, _CELLS_A_FILE = 100, 3, 100
_CHUNK_BYTES = 2**20
# Cells and rows are quick to parse. Any other markup can cost far more for each byte.
_PLAIN_XML = re.compile(
    rb'<c r="\w{2,10}"(?: [st]="\w{1,9}"){0,2} ?'
    rb"(?:/>|>(?:<f[^<]{1,999}(?:</f>)?)?(?:<v>[^<]{0,99}</v>|<is><t>[^<]{0,99}</t></is>)?</c>)"
    rb"|<row [^<]{1,200}|</row>"
)
# Entities multiply a part's size, and openpyxl takes quadratic time over a number format.
_UNBOUNDED_XML = re.compile(rb"<!DOCTYPE|formatCode[^<]{300}")
_SPACED_CELL = re.compile(r'"[^"]*"|\S+')
_SPACED_NUMBERS = re.compile(r"\d +(?=[-.\d])")


@dataclass(frozen=True, slots=True)
class Sheet:
    """One table. Its rows can be read once; empty rows and trailing empty cells are left out."""

    title: str
    rows: Iterator[Row]


@dataclass(slots=True)
class Allowance:
    """How many cells may be read, in one file or several."""

    limit: Limit
    _cells: int = 0

    def count(self, cells: int, name: str) -> None:
        self._cells += cells
        self.limit.check(self._cells, name)


def read_sheets(data: bytes, name: str, cells: Allowance, *, spaces: bool = False) -> list[Sheet]:
    """A workbook's visible sheets, or a text file's table. With `spaces`, those can separate."""
    cells.count(_CELLS_A_FILE + len(data) // _TEXT_BYTES, name)

    def tidy(rows: Iterable[Iterable[str]]) -> Iterator[Row]:
        with refusing(f"{name} is damaged or is not a table. Save it again as CSV or .xlsx."):
            for line, raw in enumerate(rows, 1):
                row = list(map(str.strip, raw))
                cells.count(max(len(row), sum(map(len, row)) // _TEXT_BYTES, 1), name)
                while row and not row[-1]:
                    row.pop()
                if row:
                    yield line, row

    if data.startswith(ZIP_MAGIC):
        return [Sheet(title, tidy(rows)) for title, rows in _worksheets(data, name, cells)]
    text = _text(data, name)
    delimiter = _delimiter(text, spaces)
    lines = io.StringIO(text, newline=None)
    if delimiter is None:
        most = cells.limit.most + 1
        spaced = (islice(_SPACED_CELL.finditer(line.removeprefix("#")), most) for line in lines)
        return [Sheet("", tidy((cell[0].strip('"') for cell in row) for row in spaced))]
    # A row is built whole before it can be counted. Half of the commas may be decimal.
    cells.limit.check(text.count(delimiter) // 2, name)
    return [Sheet("", tidy(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))]


def _text(data: bytes, name: str) -> str:
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if text is None or "\0" in str(text):
        raise RefusedError(f"{name} is not a table. Save it as CSV in UTF-8, or as .xlsx.")
    return str(text)


def _delimiter(text: str, spaces: bool) -> str | None:
    """What separates the cells. None stands for any run of spaces."""
    sample = re.sub(r'"[^"\n]*"', "", text[:_SAMPLE_CHARACTERS])
    # Decimal commas can outnumber the true delimiter, but by no more than two to one.
    enough = max(sample.count(",") / 2.5, 1)
    delimiter = max("\t;|", key=sample.count)
    if sample.count(delimiter) < enough:
        if spaces and len(_SPACED_NUMBERS.findall(sample)) >= max(enough, sample.count("\n") / 2):
            return None
        return ","
    return delimiter


class _MeteredZip(zipfile.ZipFile):
    """Counts a part's XML each time that it is opened, because openpyxl parses without bounds."""

    def __init__(self, data: bytes, name: str, allowance: Allowance) -> None:
        super().__init__(io.BytesIO(data))
        self._name, self._allowance = name, allowance

    def open(self, name: str | zipfile.ZipInfo, *args: Any, **options: Any) -> IO[bytes]:
        with super().open(name) as part:
            tail, escaped = b"", False
            while chunk := part.read(_CHUNK_BYTES):
                xml = chunk.replace(b"\0", b"")  # which makes UTF-16 countable
                if _UNBOUNDED_XML.search(seen := tail + xml):
                    raise ValueError("no spreadsheet writes this")
                tail = xml[-1000:]
                escaped |= b"<!" in seen  # after which any text can look like cells
                rest = xml if escaped else _PLAIN_XML.sub(b".", xml)
                size = len(rest) // _MARKUP_BYTES + len(chunk) // _TEXT_BYTES
                self._allowance.count(size, self._name)
        return super().open(name, *args, **options)


def _worksheets(
    data: bytes, name: str, cells: Allowance
) -> list[tuple[str, Iterable[Iterable[str]]]]:
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.styles.stylesheet import apply_stylesheet

    open_zip(data, name)  # which refuses a damaged or endless directory
    warnings.filterwarnings("ignore", module="openpyxl")  # they quote cells
    sheets: list[tuple[str, Iterable[Iterable[str]]]] = []
    with refusing(f"{name} is damaged or is not a workbook. Save it again as .xlsx or CSV."):
        reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        reader.archive = _MeteredZip(data, name, cells)
        # Of what `load_workbook` reads, only this is needed. Styles tell dates from numbers.
        reader.read_manifest()
        reader.read_strings()
        reader.read_workbook()
        apply_stylesheet(reader.archive, reader.wb)
        reader.read_worksheets()
        for sheet in reader.wb.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # the stated size may be wrong
                sheets.append((sheet.title, (map(_cell_text, row) for row in sheet.values)))
    return sheets


def _cell_text(value: object) -> str:
    return "" if value is None else str(value)
