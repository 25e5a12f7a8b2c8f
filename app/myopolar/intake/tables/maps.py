"""The maps in a table. Every label of a row or column is obeyed, or the table is refused."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from myopolar.domain.anatomy import NODES, RINGS, SECTORS, SEGMENT_NAMES, SEGMENTS
from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.imaging.grid import turn_deg
from myopolar.intake import limits
from myopolar.intake.maps import FEWEST_RINGS, Headed
from myopolar.intake.tables.blocks import Block, BlockFinder
from myopolar.intake.tables.headings import LEVELS, PLACE, Cell, Label, arrangement_in
from myopolar.intake.tables.numbering import FINE_SECTORS, foreign_line
from myopolar.intake.tables.numerals import is_number, parse_numbers
from myopolar.intake.tables.sheets import Allowance, Row

_AROUND = ("sector", "angle", "wall")
_ALONG = ("ring", "level")
_WALL_ANGLES_DEG = {
    "anterior": 0,
    "anteroseptal": 60,
    "septal": 90,
    "inferoseptal": 120,
    "inferior": 180,
    "inferolateral": 240,
    "lateral": 270,
    "anterolateral": 300,
}
_UNKNOWN = (
    "which is no known label. Name a ring, sector, angle, wall, segment or phase there, or remove "
    "that row or column."
)
_AGAIN = "which labels a place for the second time. Keep one map, or label each stress or rest."


@dataclass(frozen=True, slots=True)
class TableMap:
    """One map's numbers, and what the table says of them."""

    numbers: Floats
    view: dict[str, Any]
    title_phase: str | None
    layout: Headed = field(default_factory=dict)


def find_maps(rows: list[Row], name: str, allowance: Allowance) -> list[TableMap]:
    """The maps in one sheet. Several must each have a phase."""
    blocks = list(BlockFinder(name, allowance).blocks(rows))
    several = len(blocks) > 1
    maps: list[TableMap] = []
    parts = [part for block in blocks for part in _views(block, several)]
    limits.VIEWS.check(len(parts), name)
    for view, part in parts:
        if len(parts) > 1 and "phase" not in view and not _told_apart(view, parts):
            label = max(part.rows[0], part.columns[0], key=lambda label: not label.is_understood)
            raise label.cell.refusal(
                "which starts one of two maps or more, with no phase. Label each stress or rest, "
                "or remove what stands between the rows of one map."
            )
        numbers, layout = _read(part, name)
        phases = {title.facts["phase"] for title in part.titles if title.says("phase")}
        maps.append(TableMap(numbers, view, phases.pop() if len(phases) == 1 else None, layout))
    if blocks and not maps:
        raise RefusedError(f"{name} has only totals, scores or the like. Send the map's uptake.")
    return maps


def _told_apart(view: dict[str, Any], parts: list[tuple[dict[str, Any], Block]]) -> bool:
    """Such as `supine` and `prone`, in a file whose name gives the phase."""
    return bool(view) and not any("phase" in other for other, _ in parts)


def _views(block: Block, several: bool) -> Iterator[tuple[dict[str, Any], Block]]:
    """A part of the block for each view that its labels name, without summaries."""
    titled: dict[str, Any] = {}
    if several:
        telling = [title for title in block.titles if title.says("phase")][-1:] or block.titles
        aside = any("aside" in title.roles and title.is_understood for title in telling)
        if aside and not _any_say(block.rows + block.columns, "phase"):
            return  # such as `Reversibility`, below stress and rest
        for title in block.titles:
            titled |= title.view
    down, across = _groups(block.rows), _groups(block.columns)
    # Headings in the middle of a table can look like those of a block of summaries.
    if not down and several and (placed := [x for x in block.columns if x.says(*PLACE)]):
        raise placed[0].cell.refusal("in headings with no uptake below them. Move or remove them.")
    limits.VIEWS.check(len(down) * len(across), block.cells[0][0].source)
    for rows in down:
        for columns in across:
            row, column = block.rows[rows[0]], block.columns[columns[0]]
            view = Label(row.cell, row.view).joined(Label(column.cell, column.view)).view
            part = Block(
                [[block.cells[i][j] for j in columns] for i in rows],
                [block.rows[i] for i in rows],
                [block.columns[j] for j in columns],
                block.titles,
            )
            yield titled | view, part


def _groups(labels: list[Label]) -> list[list[int]]:
    """The rows, or the columns, of each view. Means are values only where there are no others."""
    kept = {i: label for i, label in enumerate(labels) if not label.is_aside}
    if views := {_view(x) for x in kept.values() if "mean" not in x.roles and x.is_understood}:
        views.add(())
        kept = {i: x for i, x in kept.items() if "mean" not in x.roles or _view(x) not in views}
    if len(kept) < len(labels):
        _check_rightly_kept(labels, list(kept.values()))
    if any(label.says(*PLACE, "index") for label in kept.values()):  # drop each territory's mean
        kept = {i: x for i, x in kept.items() if "territory" not in x.roles or _has_place(x)}
    groups = defaultdict(list)
    for place, label in kept.items():
        groups[_view(label)].append(place)
    return list(groups.values())


def _view(label: Label) -> tuple[object, ...]:
    return tuple(label.view.items())


def _check_rightly_kept(labels: list[Label], kept: list[Label]) -> None:
    """What was left out as a summary must not have been the uptake."""
    for label in kept:
        if not label.is_understood:
            raise label.cell.refusal(_UNKNOWN)
    phases = {label.facts["phase"] for label in kept if label.says("phase")}
    for label in labels:
        if phases and label.says("phase") and label.facts["phase"] not in phases:
            raise label.cell.refusal("but no uptake of that phase. Add it, or remove this.")


def _has_place(label: Label) -> bool:
    return label.says(*PLACE, "index") or not label.is_understood


def _read(part: Block, name: str) -> tuple[Floats, Headed]:
    if len(part.rows) == 1:
        part = _transposed(part)
    for label in [*part.rows, *(part.columns if len(part.columns) > 1 else [])]:
        if not label.is_understood:
            raise label.cell.refusal(_UNKNOWN)
    for labels in (part.rows, part.columns):
        grouped = [label for label in labels if "territory" in label.roles]
        if len(grouped) > 1 and not _any_say(labels, *PLACE):
            raise grouped[0].cell.refusal("in a territory whose places have no names. Add them.")
    if len(part.columns) > 1:
        return _grid(part, name)
    cells = [line[0] for line in part.cells]
    if _any_say(part.rows, *_ALONG) and _any_say(part.rows, *_AROUND) and not _are_segments(part):
        return _grid(_pivoted(part), name)
    if _are_segments(part):
        order = _segment_order(part.rows)
    elif _any_say(part.rows, "ring", "level", "angle", "wall"):
        raise part.rows[0].cell.refusal(
            "but a place needs both a ring and a sector. Add the other."
        )
    else:
        order = _number_order(part.rows, "sector", "index") or list(range(len(cells)))
    numbers = _values([[cells[place] for place in order]], name)[0]
    return numbers, _titled_layout(part, {}) if len(cells) == NODES else {}


def _are_segments(part: Block) -> bool:
    named = all(label.says("level") or not label.says("wall") for label in part.rows)
    if _any_say(part.rows, "segment"):
        return not _any_say(part.rows, "ring")
    # Three levels of four or six walls are a whole grid; anything else means the AHA's names.
    whole_grid = len(part.rows) in (12, 18) and len({x.facts.get("level") for x in part.rows}) == 3
    placed = _any_say(part.rows, "ring", "angle")
    return named and _any_say(part.rows, "wall") and not whole_grid and not placed


def _segment_order(labels: list[Label]) -> list[int]:
    places: dict[int, int] = {}
    from_zero = {label.facts.get("segment") for label in labels} == set(range(SEGMENTS))
    for place, label in enumerate(labels):
        if places.setdefault(_segment_of(label, from_zero), place) != place:
            raise label.cell.refusal(_AGAIN)
    for number, name in enumerate(SEGMENT_NAMES, 1):
        if number not in places:
            raise RefusedError(f"{labels[0].cell.source} lacks segment {number}, {name}. Add it.")
    return [places[number] for number in sorted(places)]


def _segment_of(label: Label, from_zero: bool) -> int:
    """The segment that a label names or numbers. Where it does both, they must agree."""
    said = [label.facts[key] for key in ("level", "wall") if key in label.facts]
    if len(said) == 2 and said[0] == "apex":  # as a column of levels may say
        said[0] = "apical"
    if label.says("segment"):
        number = label.facts["segment"] + from_zero
    else:
        number = SEGMENT_NAMES.index(name) + 1 if (name := " ".join(said)) in SEGMENT_NAMES else 0
    if number not in range(1, SEGMENTS + 1):
        raise label.cell.refusal("which is none of the 17 AHA segments. Correct or remove it.")
    name = SEGMENT_NAMES[int(number) - 1]
    if not set(said) <= set(name.replace("apex", "apex apical").split()):
        raise label.cell.refusal(f"but segment {number:g} is {name}. Keep only the names.")
    return int(number)


def _pivoted(part: Block) -> Block:
    """A row for each value, as rings by sectors."""
    rings: dict[object, Label] = {}
    sectors: dict[object, Label] = {}
    cells: dict[tuple[object, object], Cell] = {}
    for label, (cell,) in zip(part.rows, part.cells, strict=True):
        place = []
        for axis, keys in ((rings, _ALONG), (sectors, _AROUND)):
            facts = {key: label.facts[key] for key in keys if key in label.facts}
            place.append(tuple(facts.items()))
            axis.setdefault(place[-1], Label(label.cell, facts))
        if cells.setdefault((place[0], place[1]), cell) is not cell:
            raise label.cell.refusal(_AGAIN)
    for ring, label in rings.items():
        if any((ring, sector) not in cells for sector in sectors):
            raise label.cell.refusal("in a ring that lacks some sectors. Add their values.")
    table = [[cells[ring, sector] for sector in sectors] for ring in rings]
    return Block(table, list(rings.values()), list(sectors.values()), part.titles)


def _grid(part: Block, name: str) -> tuple[Floats, Headed]:
    for labels, others in ((part.rows, part.columns), (part.columns, part.rows)):
        named = any(label.says("level") and label.says("wall") for label in labels)
        if named or _any_say(labels, "segment") or _may_be_segments(labels, others):
            raise others[1].cell.refusal(
                f"in one of {len(others)} sets of segment values. Keep one, or label each as "
                "stress or rest."
            )
    if _any_say(part.rows, *_AROUND) or _any_say(part.columns, *_ALONG):
        part = _transposed(part)
    for labels, keys in ((part.rows, _AROUND), (part.columns, _ALONG)):
        if stray := [label for label in labels if label.says(*keys)]:
            raise stray[0].cell.refusal("so rings and sectors run the same way. Relabel them.")
    values = _values(part.cells, name)
    _check_unlabelled(part, values, name)
    rings, along = _ring_order(part.rows)
    sectors, around = _sector_order(part.columns, values)
    return values[np.ix_(rings, sectors)], _titled_layout(part, along | around)


def _may_be_segments(labels: list[Label], others: list[Label]) -> bool:
    """`S1` to `S17`, or 17 numbered lines that too few others cross to be a likely grid."""
    if len(labels) != SEGMENTS or _any_say(others, *PLACE):
        return False
    few = _any_say(labels, "index") and len(others) < FINE_SECTORS
    return few or _any_say(labels, "sector")


def _number_order(labels: list[Label], *keys: str) -> list[int] | None:
    """The lines in the order of the first of these numberings that they have, if any."""
    key = next((key for key in keys if _any_say(labels, key)), None)
    if key is None:
        return None
    numbers = _all_say(labels, key)
    order = sorted(range(len(labels)), key=numbers.__getitem__)
    steps = np.diff(sorted(numbers))
    for place, step in zip(order[1:], steps, strict=True):
        if not step:
            raise labels[place].cell.refusal(_AGAIN)
    for place, step in zip(order[1:], steps, strict=True):
        if step > steps.min() * 1.5 or (key != "ring" and step != 1):
            raise labels[place].cell.refusal("after a gap in the numbering. Add what is missing.")
    if key != "index" and len(steps) and steps[0] == 1 and min(numbers) not in (0, 1):
        raise labels[order[0]].cell.refusal("where 0 or 1 should be first. Add what is missing.")
    return order


def _ring_order(labels: list[Label]) -> tuple[list[int], Headed]:
    """The rings from one end to the other, and which end is first where labels say so."""
    given = list(range(len(labels)))
    levels = {i: LEVELS.index(x.facts["level"]) for i, x in enumerate(labels) if x.says("level")}
    if len(set(levels.values())) == len(labels):
        order = sorted(given, key=levels.__getitem__)
        if not {"mid", "basal"} <= {label.facts["level"] for label in labels}:
            raise labels[0].cell.refusal("but a level is missing. Give apical, mid and basal.")
    else:
        places = {(x.facts.get("level"), x.facts.get("ring", x.facts.get("index"))) for x in labels}
        counted_by_level = len(places) == len(labels) > len({number for _, number in places})
        order = (None if counted_by_level else _number_order(labels, "ring", "index")) or given
        if not levels and order == given:
            return order, {}
        ends = [levels.get(place) for place in (order[0], order[-1])]
        if len(levels) == 1 and {*ends} & {0, len(LEVELS) - 1}:  # one end says what the other is
            levels[order[0] if ends[0] is None else order[-1]] = (
                len(LEVELS) - 1 - max(levels.values())
            )
        ranks = [levels[place] for place in order if place in levels]
        if ranks and ranks[0] > ranks[-1]:
            order, ranks = order[::-1], ranks[::-1]
        if ranks and (ranks != sorted(ranks) or ranks[0] == ranks[-1]):
            raise labels[min(levels)].cell.refusal(
                "but the rings do not run from apex to base or back. Put them in order."
            )
    cell = labels[0].cell
    if order == given[::-1]:
        return given, {"ring_order": ("base-first", cell)}
    return order, {"ring_order": ("apex-first", cell)}


def _sector_order(labels: list[Label], values: Floats) -> tuple[list[int], Headed]:
    """The sectors in turn, and where they start and which way they run where labels say so."""
    given = list(range(len(labels)))
    if _any_say(labels, "angle", "wall"):
        angles = _angles_deg(labels)
        closes = len(angles) > 1 and abs(turn_deg(angles[-1], angles[0])) < 0.5
        if closes and (values[:, 0] == values[:, -1]).all():  # 360° repeats 0°
            given, angles = given[:-1], angles[:-1]
    elif (order := _number_order(labels, "sector", "index")) in (None, given):
        return given, {}
    else:
        angles = np.argsort(order or given) * 360 / len(given)
    step = 360 / len(given)
    clockwise = len(given) > 1 and abs(turn_deg(angles[1], angles[0] - step)) < step / 4
    turns = (angles - angles[0]) * (-1 if clockwise else 1) % 360
    order = sorted(given, key=turns.__getitem__)
    for count, place in enumerate(order):
        if abs(turns[place] - count * step) > step / 10:
            raise labels[place].cell.refusal(
                "but the sectors do not go once and evenly round the circle. Add what is missing, "
                "or label each map stress or rest."
            )
    cell = labels[0].cell
    return order, {
        "first_angle_deg": (float(angles[0] % 360), cell),
        "direction": ("clockwise" if clockwise else "counterclockwise", cell),
    }


def _angles_deg(labels: list[Label]) -> Floats:
    if not _any_say(labels, "angle"):
        angles = np.array([_WALL_ANGLES_DEG[wall] for wall in _all_say(labels, "wall")], float)
        return np.round(angles / 45) * 45 if len(labels) == len(_WALL_ANGLES_DEG) else angles
    for label, angle in zip(labels, _all_say(labels, "angle"), strict=True):
        if label.says("wall") and abs(turn_deg(angle, _WALL_ANGLES_DEG[label.facts["wall"]])) > 45:
            raise label.cell.refusal("but here 0° is anterior and 90° septal. Keep only the walls.")
    return np.array(_all_say(labels, "angle"), float)


def _titled_layout(part: Block, layout: Headed) -> Headed:
    """Add what titles say, such as `base to apex`."""
    for title in part.titles:
        for key, value in arrangement_in(title.cell.text):
            if layout.setdefault(key, (value, title.cell))[0] != value:
                other = layout[key][1].text[:40]
                raise title.cell.refusal(f"which contradicts {other!r}. Correct one.")
    return layout


def _check_unlabelled(part: Block, values: Floats, name: str) -> None:
    """Where no label vouches for the rows or columns, refuse what looks like more than one map."""
    if min(values.shape) < FEWEST_RINGS or not np.isfinite(values).all():
        return
    if not _any_say(part.columns, *PLACE):
        for left, right in pairwise(part.cells[0]):
            if left.line == right.line and right.column > left.column + 1:
                raise right.refusal("after a break in the columns. Label each map stress or rest.")
        if values.shape == (RINGS, SECTORS - 1):
            # An empty last column cannot be told from a delimiter at the end of each line.
            raise RefusedError(
                f"{name} is {RINGS} × {SECTORS - 1}, so a sector is probably missing. Add it, or "
                "send the map as JSON or .npy if it is whole."
            )
    if not _any_say(part.rows, *PLACE, "index"):
        lines = [line[0].line for line in part.cells]
        starts = np.flatnonzero(np.diff(lines) > 1) + 1
        sizes = set(np.diff([0, *starts, len(lines)]))
        if len(starts) and len(sizes) == 1 and sizes.pop() >= FEWEST_RINGS * len(starts):
            raise part.cells[starts[0]][0].refusal(
                "which seems to start the second of two maps. Label each stress or rest, or "
                "remove the empty row if it is one map."
            )
    _check_edges(part, values)


def _check_edges(part: Block, values: Floats) -> None:
    for block, table, around in ((part, values, False), (_transposed(part), values.T, True)):
        if _any_say(block.rows, *PLACE):
            continue
        with np.errstate(all="ignore"):
            foreign = foreign_line(table, around=around)
        usual, across = (SECTORS, RINGS) if around else (RINGS, SECTORS)
        if not foreign and table.shape == (2 * usual, across):
            foreign = usual, "a second map"
        if not foreign and around and table.shape in ((usual + 1, across), (usual + 2, across)):
            foreign = -1, f"one more than the usual {usual}"
        if foreign:
            kind = "sector" if around else "ring"
            raise block.cells[foreign[0]][0].refusal(
                f"in a {kind} that seems to be {foreign[1]}. Remove it, or label the {kind}s "
                f"`{kind} 1`, `{kind} 2` and so on."
            )


def _values(table: Sequence[Sequence[Cell]], name: str) -> Floats:
    cells = [cell for line in table for cell in line]
    for cell in cells:
        if not is_number(cell.text):
            raise cell.refusal("where a number belongs. Put one there.")
    return parse_numbers([cell.text for cell in cells], name).reshape(len(table), -1)


def _any_say(labels: list[Label], *keys: str) -> bool:
    return any(label.says(*keys) for label in labels)


def _all_say(labels: list[Label], key: str) -> list[Any]:
    for label in labels:
        if key not in label.facts:
            raise label.cell.refusal("so that row or column is not labelled as the others are.")
    return [label.facts[key] for label in labels]


def _transposed(part: Block) -> Block:
    cells = [list(line) for line in zip(*part.cells, strict=True)]
    return Block(cells, part.columns, part.rows, part.titles)
