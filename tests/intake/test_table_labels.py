"""Every heading and label of a table is obeyed, or the table is refused with that cell named."""

import numpy as np
import pytest

from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import SEGMENT_NAMES, TERRITORIES
from myopolar.domain.errors import RefusedError
from myopolar.imaging.grid import resample
from tests.intake.drawing import uptake
from tests.intake.exports import read
from tests.intake.test_map_files import GRID, table, workbook

NOISE = np.random.default_rng(0).uniform(0, 3, (2, 23, 20))
STRESS, REST = (GRID + NOISE[0]).round(1), (np.roll(GRID, 7, axis=1) + NOISE[1]).round(1)
UPTAKE, AT_REST = STRESS[12, :17], REST[9, :17]
RINGS, SECTORS, ANGLES, AHA = range(1, 24), range(1, 21), range(0, 360, 18), range(1, 18)
S = [f"s{n}" for n in SECTORS]
CODES = ["BA", "BAS", "BIS", "BI", "BIL", "BAL", "MA", "MAS", "MIS", "MI", "MIL", "MAL"]
CODES += ["AA", "AS", "AI", "AL", "APX"]
VESSEL = {number: vessel for vessel, numbers in TERRITORIES.items() for number in numbers}
LEVELS = ["apex"] * 3 + ["apical"] * 6 + ["mid"] * 7 + ["basal"] * 7
WALLS = ["Anterior", "Septal", "Inferior", "Lateral"]


def beside(*parts):
    """Tables and single columns, side by side."""
    parts = [[row if isinstance(row, list | np.ndarray) else [row] for row in p] for p in parts]
    return [[cell for part in row for cell in part] for row in zip(*parts, strict=True)]


def turned(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def long(grid, *phase):
    return [[*phase, i + 1, j + 1, grid[i, j]] for j in range(20) for i in range(23)]


def drawn(rings, sectors, **defect):
    radii, angles = (np.arange(rings)[:, None] + 0.5) / rings, np.arange(sectors) * 360 / sectors
    return (uptake(radii, angles, **defect) * 100).round(1)


def maps_in(data, name="stress.csv", **request):
    data = data if isinstance(data, str | bytes) else table(data)
    maps = read({name: data}, **request).maps
    return {m.acquisition.phase: m.values if m.segments is None else m.segments for m in maps}


MEAN, SD = STRESS.mean(axis=1).round(1), STRESS.std(axis=1).round(1)
RINGED = beside(RINGS, STRESS)
FROM_180 = [["ring", *range(-180, 180, 18)], *beside(RINGS, np.roll(STRESS, 10, axis=1))]
BASE_FIRST = beside([f"ring {n}" for n in RINGS], STRESS)[::-1]
GRIDS = {
    "index and ring": [["", "ring", *S], *beside(range(23), RINGED)],
    "index saved twice": [["", "Unnamed: 0", *range(20)], *beside(range(23), range(23), STRESS)],
    "index and ring, unheaded": beside(range(23), RINGED),
    "ring last": [[*S, "ring"], *beside(STRESS, RINGS)],
    "ring last, unheaded": beside(STRESS, RINGS),
    "ring on both sides": [["Ring", *ANGLES, "Ring"], *beside(RINGED, RINGS)],
    "radii": [["radius (mm)", *S], *beside(np.arange(23) * 2.5 + 1, STRESS)],
    "mean and SD": [[*S, "Mean", "SD"], *beside(STRESS, MEAN, SD)],
    "mean apart": [[*ANGLES, "", "Mean"], *beside(STRESS, [""] * 23, MEAN)],
    "mean row": [["ring", *S], *RINGED, [], ["Average", *STRESS.mean(axis=0)], ["Total", 9]],
    "R": [['""', *(f'"V{n}"' for n in SECTORS)], *beside([f'"{n}"' for n in RINGS], STRESS)],
    "R, no corner": table([[f'"V{n}"' for n in SECTORS], *RINGED], " "),
    "R, angles": [[f"X{angle}" for angle in ANGLES], *STRESS],
    "MATLAB": [["Row", *(f"Var{n}" for n in SECTORS)], *RINGED],
    "MATLAB, NaN corner": [["NaN", *ANGLES], *RINGED],
    "MATLAB, zero corner": [[0, *ANGLES], *RINGED],
    "angles alone": [ANGLES, *STRESS],
    "angles from -180": FROM_180,
    "angles clockwise": [[f"{a}°" for a in ANGLES][::-1], *STRESS[:, ::-1]],
    "angles as text sorts": turned(sorted(beside([f"deg_{a}" for a in ANGLES], STRESS.T))),
    "angles to 360": [[*ANGLES, 360], *beside(STRESS, STRESS[:, 0])],
    "sectors over angles": [["Sector", *SECTORS], ["Angle", *FROM_180[0][1:]], *FROM_180[1:]],
    "sector in the corner": [["Sector", *SECTORS], *RINGED],
    "sectors as text sorts": turned(sorted(beside(S, STRESS.T))),
    "rings downwards": RINGED[::-1],
    "rings downwards, named": BASE_FIRST,
    "levels, base first": beside(LEVELS, STRESS)[::-1],
    "only the ends named": beside(["apex", *[""] * 21, "base"], STRESS)[::-1],
    "one end named": beside([f"Ring {n}" + " (base)" * (n == 1) for n in RINGS], STRESS[::-1]),
    "totals, pushed aside": [*STRESS, ["Total", *STRESS.sum(axis=0)]],
    "NumPy's heading": table([["# ring", *ANGLES], *RINGED], " "),
    "title says base first": [["Rings run from base to apex"], *STRESS[::-1]],
    "title says where to start": [
        ["Ring 1 = base; clockwise starting at the septum"],
        *np.roll(STRESS[::-1, ::-1], 6, axis=1),
    ],
    "title says which ring is the apex": [["Ring 1 = apex"], *STRESS],
    "a title with commas": [["Polar map, stress, % of max"], ["23 rings x 20 sectors"], *STRESS],
    "remarks on walls": [["Apex Clinic"], *STRESS, [], ["Reversible inferior and apical defect"]],
    "a note of the default": [["First row is the apex; starts at anterior"], *STRESS],
    "a note of known words": [["Row 1: base"], *STRESS[::-1]],
    "a note of both ends": [["First row = base, last row = apex"], *STRESS[::-1]],
    "grand total": [*STRESS, ["Grand total", *STRESS.sum(axis=0)]],
    "note says base first": [*STRESS[::-1], [], ["Note: outermost ring first"]],
    "transposed": turned([["sector", *S], *beside([f"r{n}" for n in RINGS], STRESS)]),
    "transposed, angles": turned([["angle", *ANGLES], *RINGED]),
    "transposed, ring in the corner": turned([["ring", *ANGLES], *RINGED]),
    "long": [["ring", "sector", "value"], *long(STRESS)],
    "long, indexed": [["", "ring", "sector", "uptake"], *beside(range(460), long(STRESS))],
    "one row": turned([f"r{i}_s{j}", v] for i, j, v in long(STRESS)),
    "a patient's column": [["patient_id", "ring", *S], *beside([4711] * 23, RINGED)],
    "notes": [["Patient", "A 1", "Age", 64], ["EF", 55], S, *STRESS, ["Exported 2024-01-02"]],
}
NAMED = beside(SEGMENT_NAMES, UPTAKE)
BY_VESSEL = sorted(beside([VESSEL[n] for n in AHA], NAMED))
SEGMENTS = {
    "S1 as text sorts": [["segment", "uptake"], *sorted(beside([f"S{n}" for n in AHA], UPTAKE))],
    "apical cap": sorted([["Apical cap", UPTAKE[16]], *NAMED[:16]]),
    "codes": turned(sorted(beside(CODES, UPTAKE))),
    "short names": sorted(
        [n.replace("al ", "-").replace("anterior", "Ant").replace("infero", "inf. "), v]
        for n, v in NAMED
    ),
    "numbers and names": [
        ["No.", "Name", "% of max"],
        *sorted(beside(AHA, NAMED), key=lambda row: row[1]),
    ],
    "both in a cell": [[f"{n}. {name} ({VESSEL[n]})", v] for n, name, v in beside(AHA, NAMED)],
    "territory column": [["Territory", "Segment", "Uptake"], *BY_VESSEL],
    "territory subheadings": [
        ["Segment", "Uptake"],
        *(r for v in TERRITORIES for r in [[v], *(x[1:] for x in BY_VESSEL if x[0] == v)]),
    ],
    "level subheadings": [["Basal"], *NAMED[:6], ["Mid"], *NAMED[6:12], ["Apical"], *NAMED[12:]],
    "territory means": [*NAMED, ["LAD", 60], ["LCx", 70], ["RCA mean", 80], ["Global", 70]],
    "level and wall": [
        ["Level", "Wall", "Uptake"],
        *([*f"{n} ".split(" ")[:2], v] for n, v in NAMED),
    ],
    "mean and SD": [["Segment", "Mean", "SD"], *beside(AHA, UPTAKE, SD[:17])][::1],
    "scores beside": [
        ["Segment", "Uptake", "Score"],
        *beside(AHA, UPTAKE, [0] * 17),
        ["SSS", "", 0],
    ],
    "numbers in any order": beside(AHA, UPTAKE)[::-1],
    "pandas, no names": [["", 0], *beside(range(17), UPTAKE)],
    "pandas, one row": [["", *range(17)], [0, *UPTAKE]],
    "pandas, shuffled": [["", "segment", "uptake"], *beside(range(17), beside(AHA, UPTAKE)[::-1])],
    "R, a vector": [["", "x"], *beside(AHA, UPTAKE)],
    "R, no corner": table([["segment", "uptake"], *beside(AHA, AHA[::-1], UPTAKE[::-1])], " "),
    "a note of the AHA order": [["AHA order, apex last"], UPTAKE],
    "names outrank a note": [["From apex to base"], *NAMED[::-1]],
    "a note of units": [["Units", "%"], *sorted(NAMED)],
    "tracer uptake": [["Segment No.", "Tracer uptake"], *beside(AHA, UPTAKE)],
    "any heading": [["Segment", "Sestamibi"], *NAMED],
    "notes": [["Ward", 3], ["Age", 64], ["Segment", "Uptake"], *NAMED, ["EF", 55]],
    "a patient's row": [["patient", "age", *(f"seg{n}" for n in AHA)], ["A1", 64, *UPTAKE]],
}
BOTH = [["stress"]] * 23 + [["rest"]] * 23
TWO_GRIDS = {
    "row labels": beside(
        [f"{p} ring {n}" for p in ("stress", "rest") for n in RINGS], [*STRESS, *REST]
    ),
    "phase column": [["phase", "ring", *S], *beside(BOTH, [*RINGS] * 2, [*STRESS, *REST])],
    "merged cells": beside(["Stress", *[""] * 22, "Rest", *[""] * 22], [*STRESS, *REST]),
    "titles": [["Rest"], *REST, [], ["Stress"], *STRESS],
    "one title says base first": [
        ["Base to apex"],
        ["Stress"],
        *STRESS[::-1],
        ["Rest"],
        *REST[::-1],
    ],
    "pandas, two rows of headings": [
        ["phase", *["stress"] * 20, *["rest"] * 20],
        ["sector", *range(20), *range(20)],
        ["ring"],
        *beside(range(23), STRESS, REST),
    ],
    "titles, headings": [
        ["Stress map"],
        *FROM_180,
        ["Rest map"],
        ["ring", *S],
        *beside(RINGS, REST),
    ],
    "a title of both": [["Stress/Rest"], ["Stress"], *STRESS, ["Rest"], ["Total", 9], *REST],
    "corners": [["Stress", *ANGLES], *RINGED, ["Rest", *ANGLES], *beside(RINGS, REST)],
    "side by side": [
        [f"{p}_{n}" for p in ("stress", "rest") for n in SECTORS],
        *beside(STRESS, REST),
    ],
    "side by side, merged": [
        ["Stress", *[""] * 21, "Rest"],
        ["ring", *ANGLES, "", "ring", *ANGLES],
        *beside(RINGED, [""] * 23, RINGS, REST),
    ],
    "side by side, titles": [["Stress", *[""] * 20, "Rest"], *beside(STRESS, [""] * 23, REST)],
    "long": [["phase", "ring", "sector", "value"], *long(REST, "rest"), *long(STRESS, "stress")],
    "long, two columns": [
        ["ring", "sector", "stress", "rest"],
        *beside(long(STRESS), REST.T.ravel()),
    ],
}
TWO_SETS = {
    "difference": [
        ["Segment", "Stress %", "Rest %", "Rest-Stress"],
        *beside(NAMED, AT_REST, SD[:17]),
    ],
    "long": [
        ["phase", "segment", "uptake"],
        *(row for n in AHA for row in (["stress", n, UPTAKE[n - 1]], ["rest", n, AT_REST[n - 1]])),
    ],
    "titles": [
        ["Segment", "Uptake"],
        ["Stress"],
        *NAMED,
        ["Rest"],
        *beside(SEGMENT_NAMES, AT_REST),
    ],
    "two heading rows": [
        ["", "Stress", "", "Rest", ""],
        ["Segment", "Mean", "SD", "Mean", "SD"],
        *beside(NAMED, SD[:17], AT_REST, SD[:17]),
    ],
    "one row": [[f"{p}_seg{n}" for p in ("stress", "rest") for n in AHA], [*UPTAKE, *AT_REST]],
    "numbered across": [["Segment", *AHA], ["Stress", *UPTAKE], ["Rest", *AT_REST]],
    "one is a mean": [["Segment", "Stress mean", "Rest uptake"], *beside(NAMED, AT_REST)],
    "unnumbered": [["Stress", "Rest"], *beside(UPTAKE, AT_REST)],
}


def cases(tables, **expected):
    return [pytest.param(data, expected, id=name) for name, data in tables.items()]


@pytest.mark.parametrize(
    ("data", "expected"),
    cases(GRIDS, stress=STRESS)
    + cases(SEGMENTS, stress=UPTAKE)
    + cases(TWO_GRIDS, stress=STRESS, rest=REST)
    + cases(TWO_SETS, stress=UPTAKE, rest=AT_REST),
)
def test_labels_are_obeyed(data, expected):
    maps = maps_in(data)
    assert maps.keys() == expected.keys()
    for phase, values in expected.items():
        np.testing.assert_allclose(maps[phase], values, atol=0.01)


def test_walls_and_levels_place_a_coarse_grid():
    coarse = STRESS[3::8, ::5]
    rows = [["", *WALLS], *beside(["Apical", "Mid", "Basal"], coarse)]
    mixed = turned([turned(rows)[place] for place in (0, 3, 1, 4, 2)])
    for data in (rows, turned(rows), mixed, [mixed[place] for place in (0, 3, 1, 2)]):
        np.testing.assert_allclose(maps_in(data)["stress"], resample(coarse, Layout()))


def test_a_workbook_with_words_on_every_row_is_within_the_limit():
    rows = [*long(STRESS, "stress"), *long(REST, "rest")]
    rows = [[phase, f"ring {i}", f"sector {j}", value] for phase, i, j, value in rows]
    np.testing.assert_allclose(maps_in(workbook(Maps=rows), "a.xlsx")["rest"], REST)


@pytest.mark.parametrize("digits", [0, 1])
@pytest.mark.parametrize(("down", "across"), [(1, 1), (2, 1), (2, 2), (4, 4), (8, 5)])
def test_no_part_of_a_clean_map_is_taken_for_a_summary(down, across, digits):
    for turn in range(20):
        grid = np.roll(GRID, turn, axis=1)[::down, ::across].round(digits)
        np.testing.assert_allclose(maps_in(grid)["stress"], resample(grid, Layout()))


FIGURES = [np.mean, np.median, np.min, np.max, np.sum, np.std, np.ptp]


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize("grid", [STRESS, STRESS[::2], STRESS[1::3, ::2]])
def test_an_unheaded_summary_is_not_read_as_uptake(grid, figure):
    row, column = figure(grid, axis=0).round(1), figure(grid, axis=1).round(1)
    for data in ([*grid, row], [row, *grid], beside(grid, column), beside(column, grid)):
        with pytest.raises(RefusedError, match="seems to be"):
            maps_in(data)


@pytest.mark.parametrize("join", [np.vstack, np.hstack])
@pytest.mark.parametrize("shape", [(8, 10), (12, 16), (16, 40), (23, 20), (32, 36)])
def test_two_unlabelled_maps_with_no_gap_are_refused(shape, join):
    with pytest.raises(RefusedError, match="second map"):
        maps_in(join([drawn(*shape), drawn(*shape, depth=0.3)]))


@pytest.mark.parametrize("shape", [(3, 4), (8, 10), (24, 20), (23, 40), (40, 20), (64, 36)])
def test_one_unlabelled_map_is_read_at_any_size(shape):
    for defect_deg in (0, 45, 135, 180, 200, 315):
        grid = drawn(*shape, defect_deg=defect_deg)
        np.testing.assert_allclose(maps_in(grid)["stress"], resample(grid, Layout()))


def test_arcs_are_centred():
    data = [[f"{a}-{a + 18}°" for a in ANGLES], *STRESS]
    np.testing.assert_allclose(maps_in(data)["stress"], resample(STRESS, Layout(first_angle_deg=9)))


def test_a_layout_may_repeat_or_complete_the_headings():
    data = [FROM_180[0], *beside(RINGS, np.roll(STRESS, 10, axis=1)[::-1])]
    layout = {"first_angle_deg": -180, "ring_order": "base-first"}
    np.testing.assert_allclose(maps_in(data, layout=layout)["stress"], STRESS)


@pytest.mark.parametrize(
    ("data", "layout"),
    [
        (FROM_180, {"first_angle_deg": 0}),
        (FROM_180, {"direction": "clockwise"}),
        (BASE_FIRST, {"ring_order": "apex-first"}),
        (beside(LEVELS, STRESS), {"ring_order": "base-first"}),
    ],
)
def test_a_layout_that_contradicts_the_headings_is_refused(data, layout):
    with pytest.raises(RefusedError, match=r"line 1, has .* but .* was stated .`layout`"):
        maps_in(data, layout=layout)


REFUSED = {
    "line 1, has 'foo' in column 21": [[*S, "foo"], *beside(STRESS, MEAN + 1)],
    "line 1, has an empty cell in column 22": [["ring", *S], *beside(RINGED, MEAN + 1)],
    "column 2., in a sector that seems to be a mean": beside(STRESS, MEAN, SD),
    "column 1, in a sector that seems to be another": beside([4711] * 23, STRESS[:, :16]),
    "column 1, in a sector that seems to be numbering": beside(np.arange(23) * 2.5 + 40, STRESS),
    "line 24.*in a ring that seems to be a mean": [*STRESS, STRESS.mean(axis=0).round(1)],
    "line 1.*in a ring that seems to be numbering": [range(10, 210, 10), *STRESS],
    "line 24.*headings or words below": [*STRESS, ANGLES],
    "line 24.*a second map": [*STRESS, *REST],
    "column 21.*a second map": beside(STRESS, REST),
    "column 22.*a break": beside(STRESS, [""] * 23, REST),
    "line 10.*second time": [*RINGED[:9], *beside(RINGS, REST)[:9]],
    "two maps or more, with no phase": [["Stress"], *STRESS, ["Later"], *REST],
    "'ring 6'.*gap": [r for r in BASE_FIRST if r[0] != "ring 5"],
    "'ring 2'.*should be first": BASE_FIRST[:-1],
    "line 1.*evenly round": [[f"{a}°" for a in range(0, 200, 10)], *STRESS],
    "line 1.*evenly round the": [[*ANGLES, 360], *beside(STRESS, MEAN)],
    "'sector'.*rows or the columns": [["sector", *range(1, 13)], *beside(RINGS, STRESS[:, :12])],
    "'gate'.*no known heading": [["gate", *S], *RINGED],
    "'23' in column 2, which contradicts": beside(range(23), RINGS[::-1], STRESS),
    "'apex at the bottom'.*describe the layout": [["apex at the bottom"], *STRESS[::-1]],
    "'Last row: apical'.*describe the layout": [*STRESS[::-1], [], ["Last row: apical"]],
    "'0° is lateral'.*describe the layout": [["0° is lateral"], *STRESS],
    "'Sector 1: lateral'.*describe the layout": [*STRESS, [], ["Sector 1: lateral"]],
    "'Ring 23 = apex'.*describe the layout": [["Ring 23 = apex"], *STRESS[::-1]],
    "'Begins at 45°'.*describe the layout": [["Begins at 45°"], *STRESS],
    "'Map was mirrored'.*describe the layout": [["Map was mirrored"], *STRESS],
    "'apex first'.*AHA order": [["apex first"], UPTAKE[::-1]],
    "'clockwise'.*contradicts": [["clockwise"], *FROM_180],
    "not of 23 rings by 20 sectors": [["ring", "sector", "value"], *long(STRESS)[:-1]],
    "line 17, has 'pointy bit'": [*NAMED[:16], ["pointy bit", 50]],
    "line 17, has 'basal septal'": [*NAMED[:16], ["basal septal", 50]],
    "line 17, has 'mid anterior'.*second time": [*NAMED[:16], ["mid anterior", 50]],
    "line 5, has 'high'": [*NAMED[:4], [SEGMENT_NAMES[4], "high"], *NAMED[5:]],
    "'0.0'.*seems to be numbering": [np.radians(ANGLES).round(1), *STRESS],
    r"'1 \(base\)'": beside(["1 (base)", *range(2, 23), "23 (apex)"], STRESS[::-1]),
    r"'ring \(base to apex\)'": [["ring (base to apex)", *S], *beside(RINGS, STRESS[::-1])],
    "line 2.*not labelled": [
        ["Angle", "Ring", "Counts"],
        *([j * 18, i, v] for i, j, v in long(STRESS)),
    ],
    "line 50.*no phase": [
        ["Rest"],
        *REST,
        ["Stress"],
        *STRESS,
        ["Reversibility"],
        *(REST - STRESS),
    ],
    "'Rest score'.*not uptake": [["Stress"], *NAMED, ["Rest score"], *NAMED],
    "a sector is probably missing": [S[:19], *STRESS[:, :19]],
    "column 21, in more columns than the usual": beside(STRESS, REST[:, 3]),
    "column 11.*another quantity": beside(STRESS[1::3, ::2], np.sqrt(range(1, 9)).round(1) * 11),
    "'Washout'": [["Segment", "Washout"], *NAMED],
    "'Normal mean'": [["Segment", "Normal mean"], *NAMED],
    "'Later'.*no known": [["Segment", "Total counts", "Later"], *beside(NAMED, AT_REST)],
    "'Rest max'.*no uptake": [["Segment", "Stress", "Rest max"], *beside(NAMED, AT_REST)],
    "6 sets": beside(AHA, STRESS[:17, :6]),
    "'LAD'.*only totals": [[vessel, value] for vessel, _, value in BY_VESSEL],
    "line 3, has 'SD'.*only totals": [["%", *UPTAKE], ["", *CODES], ["SD", *SD[:17]]],
    "lacks segment 17": NAMED[:16],
    "number means apex": [["Segment", "Name", "Uptake"], *beside(AHA[::-1], NAMED)],
    "'Later'": [["Segment", "Stress", "Later"], *beside(NAMED, AT_REST)],
    "4 sets": [[f"S{n}" for n in AHA], *STRESS[:4, :17]],
    "only totals, scores": [["Segment", "Defect extent"], *NAMED],
    "one patient's": [
        ["patient", "phase", *CODES],
        ["A", "stress", *UPTAKE],
        ["B", "rest", *AT_REST],
    ],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_not_understood_is_named(cause):
    with pytest.raises(RefusedError, match=f"stress.csv.*{cause}"):
        maps_in(REFUSED[cause])
