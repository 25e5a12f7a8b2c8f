import io
import json

import numpy as np
import openpyxl
import pytest

from myopolar.domain.anatomy import SEGMENT_NAMES
from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.intake import perfusion
from myopolar.intake.errors import UnknownPhaseError
from myopolar.intake.paths import read_paths
from tests.intake.drawing import truth
from tests.intake.exports import inspect, read, zipped

GRID = (truth() * 100).round(2)
SEGMENTS = GRID[12, :17]
HEADINGS = [f"seg{number}" for number in range(1, 18)]


def table(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(map(str, row)) + end for row in rows)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


NUMBERED = [["", *range(20)], *([index, *ring] for index, ring in enumerate(GRID))]
NAMED = [["Ring", *range(0, 360, 18)], *([f"ring {i}", *ring] for i, ring in enumerate(GRID))]
GRIDS = {
    "plain.csv": table(GRID),
    "tabs.tsv": table(GRID, "\t", "\r\n"),
    "spaces.txt": table([[f"{value:.18e}" for value in ring] for ring in GRID], " "),
    "no-extension": table(GRID),
    "european.csv": table(GRID, ";").replace(".", ","),
    "quoted.csv": table([[f'"{value}"'.replace(".", ",") for value in ring] for ring in GRID]),
    "mark.csv": table(GRID).encode("utf-8-sig"),
    "unicode.txt": table(GRID, "\t").encode("utf-16"),
    "windows.csv": ("Polarkarte für 360°; März\n" + table(GRID)).encode("cp1252"),
    "titled.csv": "Polar map\nAge,64\n\n" + table(GRID, end="\n,,,\n") + "\nExported 2024\n",
    "totals.csv": table([*NAMED, ["Total", *GRID.sum(axis=0)]]),
    "per-cent.csv": table([[f"{value}%" for value in ring] for ring in GRID]),
    "pandas.csv": table(NUMBERED),
    "named.csv": table(NAMED),
    "headed.csv": table([[f"sector {j}" for j in range(20)], *GRID]),
    "column.csv": table(GRID.reshape(-1, 1)),
    "row.csv": table([GRID.ravel()]),
    "book.xlsx": workbook(Map=[["Polar map"], [], *([None, *row] for row in NAMED)]),
    "array.npy": npy(np.asfortranarray(GRID)),
    "list.json": json.dumps(GRID.tolist()),
    "entry.json": json.dumps({"values": GRID.tolist()}).encode("utf-16"),
    "inside.zip": zipped({"a/map.xlsx": workbook(Map=GRID), "__MACOSX/a/._map.xlsx": b"\0"}),
}
SEGMENT_FILES = {
    "row.csv": table([SEGMENTS]),
    "column.csv": table(SEGMENTS[:, None]),
    "headed.csv": table([HEADINGS, SEGMENTS]),
    "sorted-as-text.csv": table(zip(*sorted(zip(HEADINGS, SEGMENTS, strict=True)), strict=True)),
    "numbered.csv": table([["Segment", "Uptake"], *enumerate(SEGMENTS, 1)], ";").replace(".", ","),
    "named.csv": table(sorted(zip(SEGMENT_NAMES, SEGMENTS, strict=True))),
    "pandas.csv": table([["", "uptake"], *enumerate(SEGMENTS)]),
    "array.npy": npy(SEGMENTS),
}


@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_as_people_save_it(name):
    (polar,) = read({name: GRIDS[name]}, "stress").maps
    np.testing.assert_allclose(polar.values, GRID)


@pytest.mark.parametrize("name", SEGMENT_FILES)
def test_segments_as_people_save_them(name):
    (polar,) = read({name: SEGMENT_FILES[name]}, phase="rest").maps
    np.testing.assert_allclose(polar.segments, SEGMENTS)


@pytest.mark.parametrize(
    "files",
    [
        {"STRESS_1.csv": table([SEGMENTS]), "ReconRest.csv": table([SEGMENTS + 1])},
        {"stress/a.csv": table([SEGMENTS]), "rest/a.csv": table([SEGMENTS + 1])},
        {"a.csv": table([["phase", *HEADINGS], ["Stress", *SEGMENTS], ["Rest", *SEGMENTS + 1]])},
        {
            "a.csv": table(
                zip(["", *HEADINGS], ["stress", *SEGMENTS], ["rest", *SEGMENTS + 1], strict=True)
            )
        },
        {"a.xlsx": workbook(Stress=[SEGMENTS], Rest=[SEGMENTS + 1])},
    ],
)
def test_both_phases_are_told_apart_by_their_labels(files):
    maps = {polar.acquisition.phase: polar.segments for polar in read(files).maps}
    np.testing.assert_allclose([maps["stress"], maps["rest"]], [SEGMENTS, SEGMENTS + 1])


def test_thousands_marks_are_read_when_the_table_proves_them():
    cells = [f"{value:,.1f}" for value in SEGMENTS * 20]
    european = [cell.translate(str.maketrans(".,", ",.")) for cell in cells]
    for row in (cells, european):
        (polar,) = read({"rest.csv": table([row], ";")}).maps
        np.testing.assert_allclose(polar.segments, SEGMENTS * 20, atol=0.051)


def with_ring(index, ring):
    return table([*GRID[:index], ring, *GRID[index + 1 :]])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (with_ring(4, ["", *GRID[4, 1:]]), "line 5, has an empty cell"),
        (with_ring(0, ["n/a", *GRID[0, 1:]]), "line 1, has 'n/a'"),
        (with_ring(22, GRID[22, :3]), "line 23, has an empty cell"),
        (with_ring(22, ["n/a"] * 20), "line 23"),
        (with_ring(0, ["n/a"] * 20), "line 1"),
        (with_ring(22, ["NaN"] * 20), "NaN at ring 23"),
        (table(GRID) + "\n" + table(GRID), "two maps"),
        (table(GRID.T), "transposed"),
        (table([HEADINGS, SEGMENTS, SEGMENTS]), "2 sets"),
        (table([["1,234"] * 16 + [987]], ";"), "thousands"),
        (table([["1.234"] * 16 + [987]], ";"), "thousands"),
        (table([["1.5"] * 16 + ["1,5"]], ";"), "mixes"),
        (table([[*ring[:-1], ""] for ring in GRID]), "a sector is probably missing"),
        (table([["segment", "uptake"], *([n, ""] for n in range(1, 18))]), "only numbering"),
        ("just words", "holds no map"),
        (b"", "holds no map"),
        (b"\0\1\2" * 50, "not a table"),
    ],
    ids=lambda value: value[:24] if len(value) < 40 else "",
)
def test_a_spoilt_table_is_never_misread(data, cause):
    with pytest.raises(RefusedError, match=f"rest.csv.*{cause}"):
        inspect({"stress.csv": table(GRID), "rest.csv": data})


def test_pickles_and_false_sizes_are_refused():
    with pytest.raises(RefusedError, match="objects"):
        inspect({"rest.npy": npy(np.array([{}] * 17))})
    with pytest.raises(TooLargeError):
        inspect({"rest.npy": npy(GRID).replace(b"(23, 20), }      ", b"(23000, 20000), }")})


def test_a_far_cell_costs_no_more_than_the_limit():
    book = openpyxl.Workbook()
    for row in range(1, 100):
        book.active.cell(row, 16_000, 1)
    book.save(stream := io.BytesIO())
    with pytest.raises(TooLargeError, match="cells"):
        inspect({"rest.xlsx": stream.getvalue()})


def test_one_long_row_above_many_short_ones_is_past_the_limit():
    with pytest.raises(TooLargeError, match="cells"):
        inspect({"rest.csv": "1," * 2000 + "\n1" * 2000})


def test_an_unknown_phase_names_the_files_and_can_be_answered():
    files = {"a.csv": table(GRID), "b.npy": npy(GRID * 2)}
    with pytest.raises(UnknownPhaseError) as caught:
        inspect(files)
    assert caught.value.names == ("a.csv", "b.npy")
    study = read(
        files, maps=[{"file": "b.npy", "phase": "rest"}, {"file": "a.csv", "phase": "stress"}]
    )
    assert [polar.acquisition.phase for polar in study.maps] == ["stress", "rest"]


def test_an_entry_without_data_speaks_for_its_phase():
    files = {"stress.csv": table(GRID), "rest.csv": table(GRID[::-1])}
    study = read(files, maps=[{"phase": "rest", "layout": {"ring_order": "base-first"}}])
    for polar in study.maps:
        np.testing.assert_allclose(polar.values, GRID)


def test_a_json_file_is_a_request_or_its_metadata(tmp_path):
    request = {"patient": {"id": "A"}, "maps": [{"phase": "rest", "values": GRID.tolist()}]}
    (tmp_path / "study.json").write_text(json.dumps(request))
    (tmp_path / "other.csv").write_text(table(GRID))
    metadata = {"accession": "7", "maps": [{"file": "other.csv", "phase": "stress"}]}
    (tmp_path / "metadata.json").write_text(json.dumps(metadata))
    study = perfusion.read(read_paths([tmp_path], request=b'{"patient": {"sex": "f"}}'))
    assert [polar.acquisition.phase for polar in study.maps] == ["rest", "stress"]
    identity = study.identity
    assert (identity.patient.id, identity.patient.sex, identity.accession) == ("A", "F", "7")


def test_two_patients_json_files_are_not_merged():
    files = {
        f"{phase}.json": json.dumps({"patient": {"id": phase}, "values": GRID.tolist()})
        for phase in ("stress", "rest")
    }
    with pytest.raises(RefusedError, match="two patients"):
        inspect(files)
