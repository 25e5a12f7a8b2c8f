"""The maps in a table. Every label of a row or column is obeyed, or the table is refused."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENTS
from myopolar.domain.study import Floats
from myopolar.intake import limits
from myopolar.intake.maps import FEWEST_RINGS, Headed
from myopolar.intake.tables import axes
from myopolar.intake.tables.axes import any_say
from myopolar.intake.tables.blocks import Block, Line, find_blocks, find_notes
from myopolar.intake.tables.headings import ALONG, AROUND, PLACE, VIEW, Cell, Label, facts_in
from myopolar.intake.tables.numerals import MISSING, is_number, parse_numbers
from myopolar.intake.tables.sheets import Allowance, Row
from myopolar.intake.tables.unlabelled import foreign_line

_GAPS = MISSING | {"-", "--", "–", "?", "none", "#div/0!", "#value!", "#ref!", "#num!"}
_CELLS_A_LABEL = 20  # for the limit on cells
_UNKNOWN = (
    "which is no known label. Name a ring, sector, angle, wall, segment or phase there, or remove "
    "that row or column."
)


class TableMap(NamedTuple):
    """One map's numbers, and what the table says of them."""

    numbers: Floats
    layout: Headed
    view: dict[str, Any]
    title_phase: str | None


def find_maps(rows: list[Row], name: str, allowance: Allowance) -> list[TableMap]:
    """The maps in one sheet. Several must each have a phase, or each a position or correction."""

    @cache
    def facts(text: str) -> dict[str, Any]:
        allowance.count(max(_CELLS_A_LABEL, len(text)), name)
        return facts_in(text)

    def label_of(cell: Cell) -> Label:
        return Label(cell, {} if cell.is_value else facts(cell.text))

    lines = _cells(rows, name, allowance)
    if not any(cell.is_value for line in lines for cell in line):
        return []
    blocks = list(islice(find_blocks(lines, label_of), limits.VIEWS.most + 1))
    parts = [part for block in blocks for part in _views(block, is_alone=len(blocks) == 1)]
    limits.VIEWS.check(len(parts), name)
    noted = axes.layout_in(find_notes(lines, label_of))
    has_phases = any("phase" in view for view, _ in parts)
    maps = []
    for view, part in parts:
        if len(parts) > 1 and ("phase" not in view if has_phases else not view):
            label = max(part.rows[0], part.columns[0], key=lambda label: label.says("unknown"))
            raise label.cell.refusal(
                "which starts one of two maps or more, with no phase. Label each stress or rest, "
                "or remove what stands between the rows of one map."
            )
        numbers, layout = _read(part)
        if numbers.shape == (SEGMENTS,) and not any_say([*part.rows, *part.columns], *PLACE):
            _check_aha_order(noted)
        phases = {title.facts["phase"] for title in part.titles if title.says("phase")}
        title_phase = phases.pop() if len(phases) == 1 else None
        maps.append(TableMap(numbers, axes.merged(layout, noted), view, title_phase))
    return maps


def _cells(rows: list[Row], name: str, allowance: Allowance) -> list[Line]:
    """The rows, all of one length."""
    width = max([2, *(len(texts) for _, texts in rows)])
    limits.TABLE_LINES.check(max(width, len(rows)), name)
    allowance.count(sum(width - len(texts) for _, texts in rows), name)
    return [
        [
            Cell(name, line, column, text, is_number(text) or text.lower() in _GAPS)
            for column, text in enumerate(texts + [""] * (width - len(texts)), 1)
        ]
        for line, texts in rows
    ]


def _views(block: Block, is_alone: bool) -> Iterator[tuple[dict[str, Any], Block]]:
    """A part of the block for each view that its labels name."""
    titled: dict[str, Any] = {}
    for title in [] if is_alone else block.titles:
        titled |= title.only(*VIEW)
        if title.says("phase") and title.says("aside") and not title.says("unknown"):
            raise title.cell.refusal("above what is not uptake. Remove those rows.")
    down, across = _groups(block.rows), _groups(block.columns)
    limits.VIEWS.check(len(down) * len(across), block.cells[0][0].source)
    for rows in down:
        for columns in across:
            row, column = block.rows[rows[0]], block.columns[columns[0]]
            view = Label(row.cell, row.only(*VIEW)).joined(Label(column.cell, column.only(*VIEW)))
            part = Block(
                [[block.cells[i][j] for j in columns] for i in rows],
                [block.rows[i] for i in rows],
                [block.columns[j] for j in columns],
                block.titles,
            )
            yield titled | view.facts, part


def _groups(labels: list[Label]) -> list[list[int]]:
    """The rows, or the columns, of each view. Means are values only where there are no others."""
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, label in enumerate(labels):
        if not label.says("aside") and (label.says(*PLACE) or not label.says("territory")):
            groups[tuple(label.only(*VIEW).items())].append(place)
    if len(groups) > 1 and all(labels[place].says("mean") for place in groups.get((), [])):
        groups.pop((), None)
    kept = [[i for i in group if not labels[i].says("mean")] or group for group in groups.values()]
    if not kept:
        raise labels[0].cell.refusal("and only totals, scores or the like. Send the uptake.")
    # What was left out must not have been the uptake.
    is_whole = sum(map(len, kept)) == len(labels)
    for group in kept:
        for label in (labels[place] for place in group):
            if label.says("unknown", "detail") and (len(group) > 1 or not is_whole):
                raise label.cell.refusal(_UNKNOWN)
    phases = {labels[group[0]].facts.get("phase") for group in kept}
    for label in labels:
        if label.says("phase") and label.facts["phase"] not in phases:
            raise label.cell.refusal("but no uptake of that phase. Add it, or remove this.")
    return kept


def _read(part: Block) -> tuple[Floats, Headed]:
    """A grid, or a single row or column that lists 17 segments or 460 places."""
    if len(part.rows) == 1:
        part = part.transposed()
    if len(part.columns) > 1:
        return _grid(part)
    if any_say(part.rows, "ring", "angle"):
        order = axes.node_order(part.rows)
    elif any_say(part.rows, "segment", "level", "wall"):
        order = axes.segment_order(part.rows)
    else:
        order = axes.number_order(part.rows, "sector", "index")
    return _values([part.cells[place] for place in order]).ravel(), {}


def _check_aha_order(noted: Headed) -> None:
    for value, cell in noted.values():
        if value not in ("base-first", "counterclockwise"):
            raise cell.refusal("but 17 values with no names are read in AHA order. Name each.")


def _grid(part: Block) -> tuple[Floats, Headed]:
    for labels, others in ((part.rows, part.columns), (part.columns, part.rows)):
        if len(others) > 1 and _may_be_segments(labels, others):
            raise others[1].cell.refusal(
                f"in one of {len(others)} sets of segment values. Keep one, or label each as "
                "stress or rest."
            )
    if any_say(part.rows, *AROUND) or any_say(part.columns, *ALONG):
        part = part.transposed()
    for labels, keys in ((part.rows, AROUND), (part.columns, ALONG)):
        if stray := [label for label in labels if label.says(*keys)]:
            raise stray[0].cell.refusal("so rings and sectors run the same way. Relabel them.")
    values = _values(part.cells)
    rings, along = axes.ring_order(part.rows)
    sectors, around = axes.sector_order(part.columns, (values[:, 0] == values[:, -1]).all())
    values = values[np.ix_(rings, sectors)]
    # An empty last column cannot be told from a delimiter at the end of each line.
    if values.shape == (RINGS, SECTORS - 1) and not any_say(part.columns, "angle"):
        raise part.cells[0][-1].refusal(
            f"the last of {SECTORS - 1}, so a sector is probably missing. Add it, or head the "
            "sectors with their angles if the map is whole."
        )
    if not any_say(part.rows, *PLACE):
        _check_unlabelled([part.cells[ring][0] for ring in rings], part.rows, values, "ring")
    if not any_say(part.columns, *PLACE):
        _check_unlabelled([part.cells[0][i] for i in sectors], part.columns, values.T, "sector")
    return values, along | around


def _may_be_segments(labels: list[Label], others: list[Label]) -> bool:
    """Segments' names, `S1` to `S17`, or 17 numbered lines that only a few others cross."""
    if any(x.says("segment") or (x.says("level") and x.says("wall")) for x in labels):
        return True
    if len(labels) != SEGMENTS or any_say(others, *PLACE):
        return False
    return any_say(labels, "sector") or (any_say(labels, "index") and len(others) < 12)


def _check_unlabelled(firsts: list[Cell], labels: list[Label], lines: Floats, kind: str) -> None:
    """Where no word vouches for the rings or sectors, refuse what looks like more than one map."""
    cure = f"Correct that, or label the {kind}s `{kind} 1`, `{kind} 2` and so on."
    gaps = [
        place
        for place, (before, cell) in enumerate(pairwise(firsts), 1)
        if cell.line - before.line + cell.column - before.column > 1
    ]
    sizes = set(np.diff([0, *gaps, len(firsts)]))
    are_maps = kind == "sector" or (len(sizes) == 1 and min(sizes) >= FEWEST_RINGS * len(gaps))
    if gaps and are_maps and not any_say(labels, "index"):
        raise firsts[gaps[0]].refusal(f"after a break, so there seem to be two maps. {cure}")
    with np.errstate(all="ignore"):  # NaN and infinity are refused later, by their place
        foreign = foreign_line(lines, around=kind == "sector")
    if foreign:
        raise firsts[foreign[0]].refusal(f"in a {kind} that seems to be {foreign[1]}. {cure}")
    if kind == "sector" and lines.shape[1] == RINGS and len(lines) - SECTORS in (1, 2):
        raise firsts[-1].refusal(f"in more columns than the usual {SECTORS} sectors. {cure}")


def _values(table: list[list[Cell]]) -> Floats:
    cells = [cell for line in table for cell in line]
    for cell in cells:
        if not is_number(cell.text):
            raise cell.refusal("where a number belongs. Put one there.")
    return parse_numbers([cell.text for cell in cells], cells[0].source).reshape(len(table), -1)
