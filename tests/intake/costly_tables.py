"""Tables made to cost time and memory."""

import io
import random
import zipfile

from tests.intake.exports import zipped
from tests.intake.test_map_files import GRID, table, workbook

SHEET, STYLES = "xl/worksheets/sheet2.xml", "xl/styles.xml"
WORDS = [
    "",
    "",
    "ring",
    "sector",
    "segment",
    "angle",
    "stress",
    "rest",
    "Mean",
    "SD",
    "LAD",
    "apex",
]
WORDS += ["basal", "mid anterior", "septal", "patient", "n/a", "nan", "1e999", "-1", "0", "x", "%"]
COUNTED = ["{}", "{}", "{}.5", "s{}", "ring {}", "{}°", "seg{}", "r1_s{}", "rest {}", "w{}w"]


def random_table(seed, cells):
    """Labels and numbers in runs, as real tables have them, but in no sensible place."""
    rng = random.Random(seed)
    width = min(cells, rng.choice([1, 2, 3, 4, 5, 17, 18, 21, 300, cells // 3, cells]))
    height = rng.choice([cells // width, min(cells // width, rng.randint(1, 24))])

    def run(length):
        form, step, start = rng.choice(COUNTED), rng.choice([1, 1, 360 / length]), rng.randrange(2)
        if rng.random() < 0.3:
            words = rng.sample(WORDS, rng.choice([1, 2, 9]))
            return [rng.choice(words) for _ in range(length)]
        return [form.format(f"{(n + start) * step:g}") for n in range(length)]

    rows = [[rng.randrange(40, 100) for _ in range(width)] for _ in range(height)]
    for place in rng.sample([0, 0, min(1, width - 1), -1], rng.randrange(3)):
        for row, cell in zip(rows, run(height), strict=True):
            row[place] = cell
    for place in rng.sample([0, 0, 0, 1, height // 2, height], rng.randrange(4)):
        rows.insert(place, [rng.choice(WORDS), *run(width)][rng.randrange(2) :][: width + 1])
    return table(rows, rng.choice(",,;\t "))


def altered_workbook(*changes):
    """Each change is a part, a tag in it, and what to put before that tag."""
    with zipfile.ZipFile(io.BytesIO(workbook(Map=GRID))) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    for part, tag, added in changes:
        assert tag in parts[part]
        parts[part] = parts[part].replace(tag, added + tag, 1)
    return {"a.xlsx": zipped(parts)}


PAST_THE_LIMIT = {
    "one row": lambda: {"a.csv": "1," * 160_000},
    "one longer row": lambda: {"a.csv": "11," * 4_000_000},
    "empty lines": lambda: {"a.csv": "\n" * 200_000},
    "labels": lambda: {"a.csv": table([f"s{n}", 50] for n in range(20_000))},
    "many files": lambda: {f"{n}.txt": "words\n" * 1000 for n in range(200)},
    "styles": lambda: altered_workbook((STYLES, b"</cellXfs>", b"<xf/>" * 200_000)),
    "empty cells": lambda: altered_workbook((SHEET, b"</row>", b"<c/>" * 1_000_000)),
    "ranges": lambda: altered_workbook(
        (SHEET, b"</worksheet>", b'<conditionalFormatting sqref="%s"/>' % (b"A1 " * 2_000_000))
    ),
    "padding": lambda: altered_workbook((SHEET, b"</row>", b" " * 50_000_000)),
    "one sheet many times": lambda: altered_workbook(
        (SHEET, b"<dimension", b"<a/>" * 10_000),
        ("xl/workbook.xml", b"</sheets>", b'<sheet name="a" sheetId="2" xmlns:r="http://schemas.'
         b'openxmlformats.org/officeDocument/2006/relationships" r:id="rId2"/>' * 500),
    ),
}  # fmt: skip
