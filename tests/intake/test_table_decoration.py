"""A clean table, decorated at random, gives the same map or a refusal."""

import random

import numpy as np

from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.errors import RefusedError
from myopolar.imaging.grid import resample
from tests.intake.test_map_files import table, workbook
from tests.intake.test_table_labels import (
    AHA,
    AT_REST,
    CODES,
    REST,
    SD,
    STRESS,
    UPTAKE,
    VESSEL,
    beside,
    maps_in,
    turned,
)


def in_any_order(rng, count):
    places, start = list(range(count)), rng.randrange(count)
    as_text = sorted(places, key=str)
    orders = [places, places[::-1], places[start:] + places[:start], as_text]
    return rng.choice([*orders, rng.sample(places, count)])


def any_labels(rng, count, *kinds):
    """Labels and the order that they come in. Unlabelled lines keep theirs."""
    labels = rng.choice([None, *kinds])
    return labels, in_any_order(rng, count) if labels else list(range(count))


def with_summaries(rng, lines, labels):
    """Lines of values, with some that are not, which have labels if the others do."""
    lines, labels, values = list(lines), labels and list(labels), np.array(lines)
    figures = {"Mean": values.mean(0), "SD": values.std(0), "Total": values.sum(0)}
    figures |= {"Min": values.min(0), "Max": values.max(0), "Median": np.median(values, 0)}
    if labels and rng.random() < 0.2:
        figures["Wibble"] = values.mean(0) * 1.1
    for name in rng.sample(list(figures), rng.choice([0, 0, 0, 1, 2])):
        place = rng.choice([0, len(lines)])
        lines.insert(place, figures[name].round(1))
        if labels:
            labels.insert(place, name)
    return np.array(lines), labels


def decorated_grid(rng, grid):
    rings, sectors = grid.shape
    numbers, angles = range(1, rings + 1), [n * 360 // sectors for n in range(sectors)]
    down, ring_order = any_labels(
        rng,
        rings,
        numbers,
        range(rings),
        [f"Ring {n}" for n in numbers],
        [f"r{n:02}" for n in numbers],
    )
    across, sector_order = any_labels(
        rng,
        sectors,
        range(sectors),
        angles,
        [(a + 180) % 360 - 180 for a in angles],
        *([f"{word}{n + 1}" for n in range(sectors)] for word in ("s", "V", "Sector ")),
        [f"{a}°" for a in angles],
    )
    oriented = across and (across[1] == angles[1] or str(across[1])[0] in "sS")
    body = grid[np.ix_(ring_order, sector_order)]
    body, down = with_summaries(rng, body, down and [down[n] for n in ring_order])
    body, across = with_summaries(rng, body.T, across and [across[n] for n in sector_order])
    rows = body.T.tolist()
    if down:
        last = rng.random() < 0.3
        rows = beside(rows, down) if last else beside(down, rows)
        across = across and ([*across, "ring"] if last else [rng.choice(["", "ring"]), *across])
    if rng.random() < 0.3 and (ring_order == sorted(ring_order) or "ring" in (across or [])):
        rows, across = beside(range(len(rows)), rows), across and ["", *across]
    rows = [across, *rows] if across else rows
    return turned(rows) if oriented and rng.random() < 0.25 else rows


def decorated_segments(rng, values):
    spellings = [[f"{word}{n}" for n in AHA] for word in ("", "S", "seg_", "Segment ")]
    titled = [name.title().replace("Apex", "Apical Cap") for name in SEGMENT_NAMES]
    labels, order = any_labels(rng, 17, *spellings, SEGMENT_NAMES, titled, CODES)
    columns = [[rng.choice(["uptake", "Stress", "Mean", "%"]), *values[order]]]
    if labels:
        columns.insert(rng.choice([0, 0, 1]), ["Segment", *(labels[n] for n in order)])
    extras = [
        ["SD", *SD[:17]],
        ["Territory", *(VESSEL[n + 1] for n in order)],
        ["Wibble", *AT_REST],
    ]
    for extra in rng.sample(extras[: rng.choice([2, 2, 3])], rng.choice([0, 0, 1, 2])):
        columns.insert(rng.randrange(len(columns) + 1), extra)
    if rng.random() < 0.3:
        columns.insert(0, ["", *range(17)])
        return turned(columns)
    rows = turned(columns)[rng.random() < 0.3 :]
    return turned(rows) if rng.random() < 0.4 else rows


def decorated(seed):
    """A file, and the maps that were put into it."""
    rng = random.Random(seed)
    down, across = rng.choice([(1, 1), (1, 1), (2, 1), (2, 2), (4, 4), (None, None)])
    clean = {"stress": STRESS, "rest": REST} if down else {"stress": UPTAKE, "rest": AT_REST}
    phases = rng.choice([["stress"], ["stress"], ["stress", "rest"], ["rest", "stress"]])
    rows = rng.choice([[], [], [["Polar maps"], []], [["Age", 64]]])
    expected, style = {}, rng.random()
    for phase in phases:
        values = clean[phase][::down, ::across] if down else clean[phase]
        part = (decorated_grid if down else decorated_segments)(random.Random(style), values)
        part = [[phase if cell == "Stress" else cell for cell in row] for row in part]
        rows = rows + [[phase.title()]] * (len(phases) > 1) + part + [[]] * rng.randrange(2)
        expected[phase] = resample(values, Layout()) if down else values
    if rng.random() < 0.05:
        return workbook(Sheet1=rows), expected
    return table(rows, rng.choice(",;\t")), expected


def test_a_decorated_table_gives_the_same_map_or_a_refusal():
    rounds, refused = 400, 0
    for seed in range(rounds):
        data, expected = decorated(seed)
        try:
            maps = maps_in(data, "stress.xlsx" if isinstance(data, bytes) else "stress.csv")
        except RefusedError:
            refused += 1
            continue
        assert maps.keys() == expected.keys(), seed
        for phase, values in expected.items():
            np.testing.assert_allclose(maps[phase], values, err_msg=f"seed {seed}")
    assert refused < rounds / 4
