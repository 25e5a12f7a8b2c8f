"""Split a sheet into blocks of values, in which every row and column has its label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise

from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import RINGS, SECTORS
from myopolar.domain.errors import RefusedError
from myopolar.intake.maps import FEWEST_RINGS, FEWEST_SECTORS
from myopolar.intake.tables.headings import PLACE, VIEW, Cell, Label, arrangement_in, label_of
from myopolar.intake.tables.numbering import as_angles, is_numbering, number_in
from myopolar.intake.tables.numerals import MISSING, is_number
from myopolar.intake.tables.sheets import Allowance, Row

Line = Sequence[Cell]

_GAPS = MISSING | {"-", "--", "–", "?", "none", "#div/0!", "#value!", "#ref!", "#num!"}
_MOST_HEADINGS = 4  # rows of them, one above another
_BLOCK_COST, _LABEL_COST, _ROW_COST = 3000, 100, 10  # see `Allowance.work`


@dataclass(frozen=True, slots=True)
class Block:
    """Rows of values under one title."""

    cells: list[list[Cell]]
    rows: list[Label]
    columns: list[Label]
    titles: list[Label]  # the cells above the headings, and those above the rows' labels


@dataclass(slots=True)
class _Run:
    """Rows of numbers, and the rows of words above them."""

    lead: list[Line] = field(default_factory=list)
    body: list[Line] = field(default_factory=list)
    sections: list[Label | None] = field(default_factory=list)  # each row's subheading


class BlockFinder:
    """Reads one sheet."""

    def __init__(self, name: str, allowance: Allowance) -> None:
        self._name, self._allowance = name, allowance
        self._labels: dict[str, Label] = {}
        self._values: dict[str, bool] = {}

    def blocks(self, rows: list[Row]) -> Iterator[Block]:
        """The sheet's blocks from top to bottom. One with no headings keeps those above it."""
        self._allowance.work(len(rows) * _ROW_COST, self._name)
        width = max((len(texts) for _, texts in rows), default=0)
        self._allowance.limit.check(width * len(rows), self._name)
        lines = [
            [Cell(self._name, line, column, text) for column, text in enumerate(texts, 1)]
            for line, texts in rows
        ]
        inherited: list[Line] = []
        for run in self._runs(lines):
            self._allowance.work(_BLOCK_COST, self._name)
            width = max(map(len, run.body))
            body = [_padded(line, width) for line in run.body]
            headings, titles = self._split_lead(run.lead, body)
            while len(body) > 1 and len(headings) < _MOST_HEADINGS and self._is_numbered(body[0]):
                headings.append(run.body[len(run.body) - len(body)])
                del body[0]
            if len(body) > FEWEST_RINGS and self._is_numbered(body[-1]):
                raise body[-1][-1].refusal("in a row that seems to be headings. Move it up.")
            inherited = headings = [self._aligned(line, body) for line in headings] or inherited
            width = max(map(len, [*headings, *body]))
            self._allowance.limit.check(width * len(body), self._name)
            yield self._block(
                [_padded(line, width) for line in headings],
                [_padded(line, width) for line in body],
                run.sections[-len(body) :],
                titles,
            )

    def _label(self, cell: Cell) -> Label:
        if (known := self._labels.get(cell.text)) is None:
            self._allowance.work(_LABEL_COST + 2 * len(cell.text), self._name)
            known = self._labels[cell.text] = label_of(cell)
        return Label(cell, known.facts, known.roles, known.counts)

    def _is_value(self, cell: Cell) -> bool:
        """Whether a cell is a number, or stands for a missing one."""
        if (known := self._values.get(cell.text)) is None:
            known = self._values[cell.text] = is_number(cell.text) or cell.text.lower() in _GAPS
        return known

    def _worded(self, line: Line) -> list[Label]:
        return [self._label(cell) for cell in line if cell.text and not self._is_value(cell)]

    def _runs(self, lines: list[list[Cell]]) -> Iterator[_Run]:
        counts = [sum(map(self._is_value, line)) for line in lines]
        if not (widest := max(counts, default=0)):
            return
        run, section = _Run(), None
        for line, count in zip(lines, counts, strict=True):
            if len(run.body) > 1 and self._is_value(run.body[-1][0]) and self._sums_up(line):
                continue  # its label may stand in a column of values, or push them aside
            holds_values = self._holds_values(line, count, widest)
            if not holds_values and (subheading := self._subheading(line)):
                section = subheading
                continue
            if run.body and (not holds_values or self._repeats_heading(line, run.body[0])):
                if self._are_notes(run.body):
                    run = _Run(run.lead + run.body)
                else:
                    yield run
                    run, section = _Run(), None
            if holds_values:
                run.body.append(line)
                run.sections.append(section)
            else:
                run.lead.append(line)
        if run.body and not self._are_notes(run.body):
            yield run
        for line in [] if run.body else run.lead:
            self._check_footer(_filled(line), widest)

    def _check_footer(self, cells: Line, widest: int) -> None:
        if len(cells) > max(widest / 2, 2) and not self._is_note(cells) and _is_terse(cells):
            raise cells[0].refusal("among words where numbers belong. Correct that row.")
        for cell in cells:
            self._allowance.work(_ROW_COST + len(cell.text), self._name)
            if set(arrangement_in(cell.text)) - set(Layout()):
                raise cell.refusal("which says how the map runs. Move it above the map.")

    def _holds_values(self, line: Line, count: int, widest: int) -> bool:
        filled = _filled(line)
        if self._is_value(filled[0]) and count * 2 >= len(filled):
            return True
        if count < FEWEST_SECTORS and self._is_note(line):
            return False
        if count > widest / 2 or (count and widest < FEWEST_SECTORS):
            return True
        # A ring or a segment whose values are spoilt.
        first, *others = self._worded(line)
        placed = first.says("ring", "sector", "segment", "level") and first.is_understood
        heads = any(label.says(*PLACE, "index") or label.counts for label in others)
        return placed and not heads and (count > 0 or first.says("ring", "segment", "wall"))

    def _sums_up(self, line: Line) -> bool:
        """Such as `Total, 1520, 1498`."""
        if self._is_value(line[0]) or len(line) < 2 or not self._is_value(line[1]):
            return False
        label = self._label(line[0])
        return bool(label.roles & {"mean", "aside"}) and label.is_understood and not label.facts

    def _is_note(self, line: Line) -> bool:
        """Such as `Age, 64`."""
        first, *others = self._worded(line) or [Label(line[0])]
        known = any(o.is_understood and not o.is_aside and o.cell.text != "%" for o in others)
        return first.is_aside and not first.says(*PLACE, *VIEW) and not known

    def _are_notes(self, body: list[Line]) -> bool:
        few = sum(len(_filled(line)) - 1 for line in body) < FEWEST_RINGS * FEWEST_SECTORS
        return few and not any(self._label(_filled(line)[0]).is_understood for line in body)

    def _subheading(self, line: Line) -> Label | None:
        """Such as `Basal` or `LAD`, alone on its row."""
        label = self._label(_filled(line)[0])
        groups = label.says("level") or "territory" in label.roles
        alone = len(_filled(line)) == 1 and label.is_understood
        return label if alone and groups and not label.view and not label.is_aside else None

    def _is_numbered(self, line: Line) -> bool:
        """Whether a row of numbers is headings, but for a corner or two."""
        numbers = _numbers(line)
        if len(numbers) < FEWEST_SECTORS:  # pandas numbers the columns that have no name
            return not line[0].text and [c.text for c in line[1:]] in (["0"], ["0", "1"])
        parts = [numbers, numbers[1:], numbers[2:], numbers[:-1], numbers[1:-1]]
        return any(len(part) >= FEWEST_SECTORS and is_numbering(part) for part in parts)

    def _repeats_heading(self, line: Line, first: Line) -> bool:
        same = len(line) == len(first) and all(
            cell.text == above.text for cell, above in zip(line[2:], first[2:], strict=True)
        )
        return same and len(line) > FEWEST_SECTORS and self._is_numbered(line)

    def _split_lead(self, lead: list[Line], body: list[Line]) -> tuple[list[Line], list[Label]]:
        """The rows of headings, and the cells of the titles."""
        places = {cell.column for cell in body[-1] if self._is_value(cell)}
        headings: list[Line] = []
        titles: list[Label] = []
        for line in reversed(lead):
            self._allowance.work(sum(_ROW_COST + len(cell.text) for cell in line), self._name)
            labels = [self._label(cell) for cell in _filled(line)]
            over = sum(label.cell.column in places for label in labels)
            known = all(label.is_understood for label in labels)
            fits = over > len(places) / 2 and (known or len(line) <= len(body[0]) + 1)
            if len(labels) == 1:  # alone, words are a title unless they head the only values
                heads = fits and not headings and line is lead[-1] and (known or len(line) > 1)
            else:
                placed = any(label.says(*PLACE, *VIEW) for label in labels[1:])
                wide = len(places) >= FEWEST_SECTORS and _is_terse(line)
                heads = (known and placed) or (fits and (wide or not headings))
            if heads and not (len(labels) > 1 and self._is_note(line)):
                headings.insert(0, line)
            else:
                titles[:0] = labels
        if len(headings) > _MOST_HEADINGS:
            raise headings[0][-1].refusal("above too many rows of headings. Keep one or two.")
        return headings, titles

    def _aligned(self, heading: Line, body: list[Line]) -> Line:
        """R leaves out the corner above its row names."""
        if len(heading) != len(body[0]) - 1 or not heading[0].text:
            return heading
        first, second = ([line[place] for line in body] for place in (0, 1))
        corner = self._label(heading[0])
        names_first = corner.counts or corner.is_aside or not corner.says(*PLACE, "index")
        one_row = len(body) == 1 and corner.says(*PLACE, "index")
        shifted = self._labels_rows(first) and (not names_first or self._labels_rows(second))
        return [heading[0]._replace(text=""), *heading] if shifted or one_row else heading

    def _labels_rows(self, column: Line) -> bool:
        filled = _filled(column)
        if sum(map(self._is_value, filled)) * 2 < len(filled):
            return True
        worded = [label.facts["index"] for label in self._worded(column) if label.says("index")]
        return is_numbering(_numbers(column) + worded)

    def _block(
        self,
        headings: list[Line],
        body: list[Line],
        sections: list[Label | None],
        titles: list[Label],
    ) -> Block:
        columns = list(zip(*body, strict=True))
        self._allowance.work(len(columns) * _ROW_COST * (1 + len(headings)), self._name)
        above = self._headings(headings, body[0])
        kept = [i for i, head in enumerate(above) if _filled(columns[i]) or head.says(*PLACE)]
        headed = sum(above[i].says(*PLACE, "index") for i in kept) * 2 > len(kept)
        keys = [i for i in kept if self._is_key(above[i], columns[i], headed and i == kept[0])]
        places = sorted(set(kept) - set(keys))
        if not places:
            raise RefusedError(f"{self._name} has only numbering, and no uptake. Add the values.")
        self._allowance.work(len(keys) * len(body) * _ROW_COST, self._name)
        numbered = any(self._is_value(line[places[0]]) for line in headings)
        stubs = []
        for place in keys:
            if above[place].is_aside:
                _check_one_patient(above[place], columns[place])
                continue
            counts = _counted(above[place], (len(body), len(places)), columns[place], numbered)
            stubs.append(_spread(self._key_labels(columns[place], counts)))
            titles = [*titles, above[place]]
        _check_indices_agree(stubs)
        rows = [
            reduce(Label.joined, filter(None, [section, *labels]), Label(line[places[0]]))
            for line, section, *labels in zip(body, sections, *stubs, strict=True)
        ]
        cells = [[line[place] for place in places] for line in body]
        return Block(cells, rows, _with_angles([above[place] for place in places]), titles)

    def _headings(self, headings: list[Line], first_row: Line) -> list[Label]:
        lines = []
        for line in headings:
            said = next(iter(self._worded(line[:1])), Label(line[0]))
            counts = "segment" if said.counts == ("segment",) else "index"
            labels = self._key_labels(line, counts)
            if len(headings) > 1:  # angles under sector numbers must not be taken for an index
                labels = [*labels[:1], *_with_angles(labels[1:])]
            lines.append(_spread(labels))
        blank = [Label(cell) for cell in first_row]
        return [reduce(Label.joined, labels) for labels in zip(*lines or [blank], strict=True)]

    def _is_key(self, heading: Label, column: Line, first_of_headed: bool) -> bool:
        """Whether a column labels the rows, rather than holding values."""
        if heading.roles & {"patient", "detail"} and not heading.says(*PLACE):
            return True
        if heading.says(*PLACE) and not self._is_value(heading.cell):
            return False
        # R calls a column of values `x`.
        if heading.counts and heading.cell.text != "x" and not heading.roles & {"mean", "aside"}:
            return True
        if first_of_headed and not heading.says(*PLACE, "index"):
            return heading.is_understood or self._labels_rows(column)
        return self._labels_rows(column)

    def _key_labels(self, line: Line, counts: str) -> list[Label]:
        def read(cell: Cell) -> Label:
            if (number := number_in(cell.text)) is not None:
                if counts == "unknown":
                    return Label(cell, roles=frozenset({"unknown"}))
                return Label(cell, {counts: number})
            return self._label(cell)

        return _with_angles(list(map(read, line)), counts)


def _counted(heading: Label, shape: tuple[int, int], column: Line, numbered: bool) -> str:
    """What the numbers in a column of labels count."""
    if not heading.is_understood:
        if _numbers(column):
            raise heading.cell.refusal("which is no known heading. Call it `ring` or `segment`.")
        return "unknown"
    counts = heading.counts[0] if heading.counts else "index"
    if not numbered or "ring" in heading.counts or counts not in ("sector", "angle"):
        return counts
    # A corner can name the numbers beside it as well as those below it.
    if "angle" in heading.counts or shape == (RINGS, SECTORS) or not _numbers(column):
        return "index"
    if shape == (SECTORS, RINGS) or as_angles(_numbers(column)):
        return counts
    raise heading.cell.refusal(
        "which could name the rows or the columns. Write `ring/sector` there if rings run down, "
        "or `sector/ring` if they run across."
    )


def _with_angles(labels: list[Label], counts: str = "index") -> list[Label]:
    """Numbers that go evenly round a circle are angles, whatever stands above them."""
    for key in dict.fromkeys((counts, "index", "sector")):
        numbered = [label for label in labels if key in label.facts]
        if angles := as_angles([label.facts[key] for label in numbered]):
            turned = iter(angles)
            labels = [
                replace(label, facts=_without(label, key) | {"angle": next(turned)})
                if key in label.facts
                else label
                for label in labels
            ]
    return labels


def _without(label: Label, key: str) -> dict[str, object]:
    return {other: value for other, value in label.facts.items() if other != key}


def _spread(labels: list[Label]) -> list[Label]:
    """A merged cell's phase or level holds for the empty cells that follow it."""
    carried: dict[str, object] = {}
    spread = []
    for label in labels:
        if label.cell.text:
            merged = not label.says("segment", "ring", "sector", "angle", "wall", "index")
            carried = label.facts if merged else {}
        spread.append(label if label.cell.text else Label(label.cell, carried))
    return spread


def _check_indices_agree(stubs: list[list[Label]]) -> None:
    """Where only bare numbers order the rows, two columns of them must give one order."""
    if any(label.says(*PLACE) for stub in stubs for label in stub):
        return
    bare = [[label for label in stub if label.says("index")] for stub in stubs]
    bare = [stub for stub in bare if len({label.facts["index"] for label in stub}) > 1]
    rises = [[a.facts["index"] < b.facts["index"] for a, b in pairwise(stub)] for stub in bare]
    for stub, order in zip(bare, rises, strict=True):
        if order != rises[0]:
            raise stub[0].cell.refusal(
                "in a second column of numbering. Head each `ring`, `sector`, `segment` or `index`."
            )


def _check_one_patient(heading: Label, column: Line) -> None:
    filled = _filled(column)
    for cell in filled if "patient" in heading.roles else []:
        if cell.text != filled[0].text and not label_of(cell).roles & {"mean", "aside"}:
            raise cell._replace(text=heading.cell.text).refusal(
                "that differs from the rows above. Send one patient's maps."
            )


def _padded(line: Line, width: int) -> Line:
    last = line[-1]
    return [*line, *(Cell(last.source, last.line, n + 1, "") for n in range(len(line), width))]


def _filled(line: Line) -> list[Cell]:
    return [cell for cell in line if cell.text]


def _numbers(line: Line) -> list[float]:
    return [number for cell in line if (number := number_in(cell.text)) is not None]


def _is_terse(line: Line) -> bool:
    """Whether these could be cells, rather than the clauses of a sentence."""
    return all(cell.text.count(" ") < 3 for cell in line)
