"""A sheet's grammar: titles, rows of headings, then a rectangle of numbers beside row labels."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.intake.maps import FEWEST_RINGS, FEWEST_SECTORS
from myopolar.intake.tables.headings import PLACE, VIEW, Cell, Label
from myopolar.intake.tables.unlabelled import are_angles, is_numbering, number_in

Line = Sequence[Cell]
Labeller = Callable[[Cell], Label]

_MOST_HEADINGS = 4
_USUAL = ((RINGS, SECTORS), (RINGS, 2 * SECTORS))
_FIRST_NUMBERS = (["0"], ["1"], ["0", "1"], ["1", "2"])


class Block(NamedTuple):
    """A rectangle of values, in which every row and column has a label, if only an empty one."""

    cells: list[list[Cell]]
    rows: list[Label]
    columns: list[Label]
    titles: list[Label]

    def transposed(self) -> "Block":
        cells = [list(line) for line in zip(*self.cells, strict=True)]
        return Block(cells, self.columns, self.rows, self.titles)


def find_blocks(lines: list[Line], label: Labeller) -> Iterator[Block]:
    """Each run of rows of values. One with no headings keeps those above it."""
    widest = max(sum(cell.is_value for cell in line) for line in lines)
    runs: list[tuple[list[Line], list[Line]]] = []
    lead: list[Line] = []
    lines = _without_totals(lines, label)
    for has_values, group in groupby(lines, lambda line: _has_values(line, widest, label)):
        body = list(group)
        if has_values and not _are_notes(body, label):
            runs.append((lead, body))
            lead = []
        else:
            lead += body
    for line in lead if runs and widest >= FEWEST_SECTORS else []:
        if len(_filled(line)) > max(widest / 2, 2) and not _is_note(line, label):
            raise _filled(line)[0].refusal("in headings or words below the map. Move them up.")
    headings: list[Line] = []
    for above, body in runs:
        own, titles = _split_lead(above, body, label)
        headings = [_aligned(line, body, label) for line in own] or headings
        yield _block(headings, body, titles, label)


def find_notes(lines: list[Line], label: Labeller) -> list[Cell]:
    """One cell for each text that stands alone on its line, or has a word that is not known."""
    notes = {
        cell.text: cell
        for filled in map(_filled, lines)
        for cell in filled
        if not cell.is_value and (len(filled) == 1 or label(cell).says("unknown"))
    }
    return list(notes.values())


def _without_totals(lines: list[Line], label: Labeller) -> list[Line]:
    """Below unlabelled rows, the word `Total` stands in a column of values or pushes them aside."""
    kept = lines[:1]
    for line in lines[1:]:
        first = label(line[0])
        sums_up = first.says("aside", "mean") and not first.says(*VIEW, *PLACE, "unknown")
        if not (sums_up and kept[-1][0].is_value and line[1].is_value and not _is_numbered(line)):
            kept.append(line)
    return kept


def _has_values(line: Line, widest: int, label: Labeller) -> bool:
    filled, count = _filled(line), sum(cell.is_value for cell in line)
    if _is_numbered(line) or _is_note(line, label):
        return False
    if count > widest / 2 or (filled[0].is_value and count * 2 >= len(filled)):
        return True
    # A ring or segment whose values are spoilt, or a subheading such as `LAD`.
    first, *others = map(label, filled)
    if any(other.says(*PLACE, "index", "counts") for other in others):
        return False
    is_place = first.says("ring", "segment", "level", "territory")
    if is_place and not first.says("unknown", "index", *VIEW):
        return count > 0 or not others or first.says(*PLACE)
    return count > 0 and widest < FEWEST_SECTORS


def _is_numbered(line: Line) -> bool:
    """Whether a row of numbers is headings, but for its corner."""
    numbers = _numbers(line)
    if len(numbers) < FEWEST_SECTORS:  # pandas numbers the columns that have no name
        return not line[0].text and [cell.text for cell in _filled(line)] in (["0"], ["0", "1"])
    return is_numbering(numbers) or (len(numbers) > FEWEST_SECTORS and is_numbering(numbers[1:]))


def _is_note(line: Line, label: Labeller) -> bool:
    """Such as `Age, 64`."""
    filled, count = _filled(line), sum(cell.is_value for cell in line)
    first = label(filled[0])
    is_short = len(filled) <= 2 or 0 < count < FEWEST_SECTORS
    return is_short and first.says("detail", "aside") and not first.says(*PLACE, *VIEW)


def _are_notes(body: list[Line], label: Labeller) -> bool:
    """Such as `Ward, 3`, apart from the map."""
    is_short = len(_filled(*body)) < FEWEST_RINGS * FEWEST_SECTORS
    return is_short and all(label(_filled(x)[0]).says("unknown", "aside") for x in body)


def _split_lead(
    lead: list[Line], body: list[Line], label: Labeller
) -> tuple[list[Line], list[Label]]:
    """The rows of headings, and the cells of the titles."""
    places = {cell.column for line in body for cell in line if cell.is_value}
    width = max(cell.column for cell in _filled(*body))
    headings: list[Line] = []
    titles: list[Label] = []
    for line in reversed(lead):
        labels = [label(cell) for cell in _filled(line)]
        is_known = not any(each.says("unknown") for each in labels)
        over = sum(each.cell.column in places for each in labels)
        covers = over * 2 > len(places) or labels[-1].cell.column == width
        fits = covers and (is_known or 1 < labels[-1].cell.column <= width + 1)
        may_head = not headings or over >= FEWEST_SECTORS
        parts_views = any(sum(each.says(key) for each in labels) > 1 for key in VIEW)
        is_telling = is_known and (parts_views or any(each.says(*PLACE) for each in labels[1:]))
        is_heading = is_telling or (fits and may_head)
        if _is_numbered(line) or (is_heading and not _is_note(line, label)):
            headings.insert(0, line)
        else:
            titles[:0] = labels
        if len(headings) > _MOST_HEADINGS:
            raise labels[0].cell.refusal("above too many rows of headings. Keep one or two.")
    return headings, titles


def _aligned(heading: Line, body: list[Line], label: Labeller) -> Line:
    """R leaves out the corner above its row names."""
    if not heading[0].text or _filled(heading)[-1].column != _filled(body[0])[-1].column - 1:
        return heading
    first, second = ([line[place] for line in body] for place in (0, 1))
    has_names = _are_labels(first) or [cell.text for cell in first] in _FIRST_NUMBERS
    heads_values = heading[0].is_value or label(heading[0]).says(*PLACE, "index")
    if has_names and (heads_values or _are_labels(second)):
        return [heading[0]._replace(text="", is_value=False), *heading[:-1]]
    return heading


def _block(headings: list[Line], body: list[Line], titles: list[Label], label: Labeller) -> Block:
    columns = list(zip(*body, strict=True))
    blank = [Label(cell, {}) for cell in body[0]]
    above = _joined([_heading(line, label) for line in headings] or [blank])
    kept = [i for i, column in enumerate(columns) if _filled(column) or above[i].says(*PLACE)]
    stubs = [i for i in kept if _is_stub(above[i], columns[i], bool(headings) and i == 0)]
    places = sorted(set(kept) - set(stubs))
    if not places:
        raise body[0][0].refusal("in rows with only numbering, and no uptake. Add the values.")
    heads = [above[place] for place in places]
    beside = [[Label(line[places[0]], {}) for line in body]]
    for place in stubs:
        corner, column = above[place], columns[place]
        if corner.says("detail"):
            if others := [cell for cell in _filled(column) if cell.text != column[0].text]:
                raise others[0].refusal("unlike the rows above. Send one patient's maps.")
        else:
            beside.append(_labels(column, _counted(corner, column, heads), label))
            titles = [*titles, corner]
    cells = [[line[place] for place in places] for line in body]
    return Block(cells, _joined(beside), heads, titles)


def _is_stub(heading: Label, column: Line, is_corner: bool) -> bool:
    """Whether a column labels the rows, rather than holding values."""
    if heading.says("aside", "mean") or (heading.says(*PLACE) and not heading.cell.is_value):
        return False
    if heading.says("counts", "detail") or _are_labels(column):
        return True
    return is_corner and [cell.text for cell in column] in _FIRST_NUMBERS


def _counted(corner: Label, column: Line, heads: list[Label]) -> str:
    """What the numbers in a column of labels count."""
    if corner.says("unknown") and _numbers(column):
        raise corner.cell.refusal("which is no known heading. Call it `ring` or `segment`.")
    kind: str = corner.facts.get("counts", "index")
    if kind not in ("sector", "angle") or not heads[0].cell.is_value or not _numbers(column):
        return kind
    # Beside numbered headings, the corner may be their name.
    if (
        heads[0].says("angle")
        or (len(column), len(heads)) in _USUAL
        or are_angles(_numbers(column))
    ):
        return "index"
    raise corner.cell.refusal(
        "which could name the rows or the columns. Head the columns `sector 1` or `ring 1` and on."
    )


def _heading(line: Line, label: Labeller) -> list[Label]:
    lists_segments = label(line[0]).facts.get("counts") == "segment"
    return _labels(line, "segment" if lists_segments else "index", label)


def _labels(line: Line, kind: str, label: Labeller) -> list[Label]:
    """A row of headings or a column of labels, whose bare numbers are of one kind."""
    labels: list[Label] = []
    for cell in line:
        if cell.text:
            number = number_in(cell.text)
            labels.append(
                Label(cell, dict(label(cell).facts) if number is None else {kind: number})
            )
        elif labels and not labels[-1].says("segment", "ring", "sector", "angle", "wall", "index"):
            labels.append(Label(cell, labels[-1].only(*VIEW, "level", "aside")))  # a merged cell
        else:
            labels.append(Label(cell, {}))
    for key in ("index", "sector", "ring", "segment"):
        numbered = [each.facts for each in labels if key in each.facts]
        numbers = [facts[key] for facts in numbered]
        if are_angles(numbers) and key in ("index", "sector", kind):
            for facts in numbered:
                facts["angle"] = facts.pop(key)
        elif 0 in numbers:  # from here on, everything counts from 1
            for facts in numbered:
                facts[key] += 1
    return labels


def _joined(lines: list[list[Label]]) -> list[Label]:
    return [reduce(Label.joined, labels) for labels in zip(*lines, strict=True)]


def _are_labels(column: Line) -> bool:
    filled = _filled(column)
    return sum(cell.is_value for cell in filled) * 2 < len(filled) or is_numbering(_numbers(column))


def _filled(*lines: Line) -> list[Cell]:
    return [cell for line in lines for cell in line if cell.text]


def _numbers(line: Line) -> list[float]:
    return [n for cell in line if cell.is_value and (n := number_in(cell.text)) is not None]
