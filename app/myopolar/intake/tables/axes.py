"""The order of segments, rings and sectors. Their labels must be complete and agree."""

import re
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np

from myopolar.domain.anatomy import RINGS, SECTORS, SEGMENT_NAMES
from myopolar.imaging.grid import turn_deg
from myopolar.intake.maps import Headed
from myopolar.intake.tables.headings import Cell, Label

_AGAIN = "which labels a place for the second time. Keep one map, or label each stress or rest."
_LEVELS = ("apex", "apical", "mid", "basal")
_WALLS_DEG = {"anterior": 0, "anteroseptal": 60, "septal": 90, "inferoseptal": 120}
_WALLS_DEG |= {"inferior": 180, "inferolateral": 240, "lateral": 270, "anterolateral": 300}
_FIRST_RING = r"((first|top) (ring|row)|(ring|row) ?[01]) (is |at )?(the )?"
_RINGS_FROM = (
    r"\b({0} ((to )?{1}|(ring |row )?first|(at |on )(the )?top)"
    r"|{1} (ring |row )?last(?! ring| row)|" + _FIRST_RING + r"{0})\b"
)
_APEX, _BASE = "(apex|apical|inner|innermost)", "(base|basal|outer|outermost)"
_SECTORS_FROM = r"\b(start\w*|first sector) (at |from |is |with )?(the )?"
_ARRANGEMENTS = {
    ("ring_order", "apex-first"): re.compile(_RINGS_FROM.format(_APEX, _BASE)),
    ("ring_order", "base-first"): re.compile(_RINGS_FROM.format(_BASE, _APEX)),
    ("direction", "clockwise"): re.compile(r"(?<!counter )(?<!anti )\b(clockwise|cw)\b"),
    ("direction", "counterclockwise"): re.compile(r"\b((counter|anti) ?clockwise|ccw)\b"),
    ("first_angle_deg", 90): re.compile(_SECTORS_FROM + "sept"),
    ("first_angle_deg", 180): re.compile(_SECTORS_FROM + "inferior"),
    ("first_angle_deg", 270): re.compile(_SECTORS_FROM + "lateral"),
}
_BOTH = r"(?=.*\b({})\b)(?=.*\b({})\b)"
_TOPICS = {  # what a note speaks of, whether or not it is understood
    "ring_order": _BOTH.format(
        f"{_APEX}|{_BASE}", r"(ring|row|start|end)s?|top|bottom|first|last|basis"
    ),
    "first_angle_deg": _BOTH.format(
        r"(start|begin)\w*|first (sector|column)|(sector|column) \d+|0 deg\w*|^0",
        r"\w*sept(al|um)|\w*lateral|inferior|o ?clock|[1-9]\d* deg\w*",
    ),
    "turned": r".*\b(flipped|mirrored|reversed|rotated|transposed|upside down|outside in)\b",
}


def any_say(labels: list[Label], *keys: str) -> bool:
    """Whether any of the labels has any of these facts."""
    return any(label.says(*keys) for label in labels)


def _all_say(labels: list[Label], key: str) -> list[Any]:
    for label in labels:
        if key not in label.facts:
            raise label.cell.refusal("so that row or column is not labelled as the others are.")
    return [label.facts[key] for label in labels]


def number_order(labels: list[Label], *keys: str) -> list[int]:
    """The lines in the order of the first of these numberings that they have, or as they came."""
    key = next((key for key in keys if any_say(labels, key)), None)
    if key is None:
        return list(range(len(labels)))
    numbers = _all_say(labels, key)
    order = sorted(range(len(labels)), key=numbers.__getitem__)
    steps = np.diff(sorted(numbers))
    if not steps.all():
        raise labels[order[steps.argmin() + 1]].cell.refusal(_AGAIN)
    gaps = steps > steps.min(initial=np.inf) * 1.5 if key == "ring" else steps != 1  # or radii
    if gaps.any():
        cell = labels[order[gaps.argmax() + 1]].cell
        raise cell.refusal("after a gap in the numbering. Add what is missing.")
    if key != "index" and (steps == 1).all() and min(numbers) != 1:
        raise labels[order[0]].cell.refusal("where 0 or 1 should be first. Add what is missing.")
    return order


def segment_order(labels: list[Label]) -> list[int]:
    """The lines in AHA order. Where a label has both a number and a name, they must agree."""
    places: dict[str, int] = {}
    names = dict(enumerate(SEGMENT_NAMES, 1))
    for place, label in enumerate(labels):
        said = list(label.only("level", "wall").values())
        name = names.get(label.facts["segment"], "") if label.says("segment") else " ".join(said)
        if name in _LEVELS[1:]:
            continue  # a subheading, or a level's mean
        if name not in SEGMENT_NAMES:
            raise label.cell.refusal("which is none of the 17 AHA segments. Correct or remove it.")
        if not set(said) <= set(name.replace("apex", "apex apical").split()):
            raise label.cell.refusal(f"but that segment's number means {name}. Keep only names.")
        if places.setdefault(name, place) != place:
            raise label.cell.refusal(_AGAIN)
    for number, name in names.items():
        if name not in places:
            raise labels[-1].cell.refusal(f"in a list that lacks segment {number}, {name}. Add it.")
    return [places[name] for name in SEGMENT_NAMES]


def node_order(labels: list[Label]) -> list[int]:
    """A list of the usual grid's places, ring by ring."""
    nodes = list(zip(_all_say(labels, "ring"), _all_say(labels, "sector"), strict=True))
    if sorted(nodes) != list(product(range(1, RINGS + 1), range(1, SECTORS + 1))):
        raise labels[0].cell.refusal(
            f"in a list that is not of {RINGS} rings by {SECTORS} sectors, each once. Give each "
            "ring a row and each sector a column."
        )
    return sorted(range(len(nodes)), key=nodes.__getitem__)


def ring_order(labels: list[Label]) -> tuple[list[int], Headed]:
    """The rings from one end to the other, and which end is first where labels say so."""
    given = list(range(len(labels)))
    levels = [label.facts.get("level") for label in labels]
    if len(set(levels) - {None}) == len(labels) and {"mid", "basal"} <= set(levels):
        order = sorted(given, key=lambda place: _LEVELS.index(levels[place]))
    else:
        order = number_order(labels, "ring", "index")
    if any(levels):
        if levels[order[0]] == "basal" or levels[order[-1]] in _LEVELS[:2]:
            order = order[::-1]
        ranks = [_LEVELS.index(levels[place]) for place in order if levels[place]]
        ends = (levels[order[0]], levels[order[-1]])
        ends_fit = ends[0] in (None, *_LEVELS[:2]) and ends[1] in (None, "basal") and any(ends)
        if ranks != sorted(ranks) or not ends_fit:
            cell = next(label.cell for label in labels if label.says("level"))
            raise cell.refusal("but the rings do not run from apex to base or back. Order them.")
    elif order == given:
        return order, {}
    if order == given[::-1]:
        return given, {"ring_order": ("base-first", labels[0].cell)}
    return order, {"ring_order": ("apex-first", labels[0].cell)}


def sector_order(labels: list[Label], ends_alike: bool) -> tuple[list[int], Headed]:
    """The sectors in turn, and where they start and which way they run where labels say so."""
    if any_say(labels, "angle", "wall"):
        angles = _angles_deg(labels)
        if ends_alike and len(angles) > 1 and abs(turn_deg(angles[-1], angles[0])) < 0.5:
            angles = angles[:-1]  # 360° repeats 0°
    elif (order := number_order(labels, "sector", "index")) == sorted(order):
        return order, {}
    else:
        angles = list(np.argsort(order) * 360 / len(order))
    step = 360 / len(angles)
    clockwise = len(angles) > 1 and abs(turn_deg(angles[1], angles[0] - step)) < step / 4
    turns = [(angles[0] - angle if clockwise else angle - angles[0]) % 360 for angle in angles]
    order = sorted(range(len(turns)), key=turns.__getitem__)
    for count, place in enumerate(order):
        if abs(turns[place] - count * step) > step / 10:
            raise labels[place].cell.refusal(
                "but the sectors do not go once and evenly round the circle. Add what is missing, "
                "or label each map stress or rest."
            )
    return order, {
        "first_angle_deg": (float(angles[0] % 360), labels[0].cell),
        "direction": ("clockwise" if clockwise else "counterclockwise", labels[0].cell),
    }


def _angles_deg(labels: list[Label]) -> list[float]:
    if not any_say(labels, "angle"):
        angles = [_WALLS_DEG[wall] for wall in _all_say(labels, "wall")]
        return [round(a / 45) * 45 if len(angles) == len(_WALLS_DEG) else a for a in angles]
    for label, angle in zip(labels, _all_say(labels, "angle"), strict=True):
        if label.says("wall") and abs(turn_deg(angle, _WALLS_DEG[label.facts["wall"]])) > 45:
            raise label.cell.refusal("but here 0° is anterior and 90° septal. Keep only the walls.")
    return _all_say(labels, "angle")


def layout_in(notes: Iterable[Cell]) -> Headed:
    """What titles and notes say of the layout, such as `base to apex`. None is passed over."""
    said = {cell: re.sub(r"[\W_]+", " ", cell.text.lower().replace("°", " deg ")) for cell in notes}
    layout: Headed = {}
    for (cell, text), ((key, value), pattern) in product(said.items(), _ARRANGEMENTS.items()):
        if pattern.search(text):
            layout = merged(layout, {key: (value, cell)})
    for (cell, text), (key, topic) in product(said.items(), _TOPICS.items()):
        if key not in layout and re.match(topic, text):
            raise cell.refusal(
                "which seems to describe the layout. Reword it as `base to apex`, `clockwise` or "
                "`starting at the septum`, or remove it and state the layout (`layout`)."
            )
    return layout


def merged(layout: Headed, other: Headed) -> Headed:
    """Two statements of a layout, which must agree."""
    for key, (value, cell) in other.items():
        if key in layout and layout[key][0] != value:
            raise cell.refusal(f"which contradicts {layout[key][1].text[:40]!r}. Correct one.")
    return other | layout
