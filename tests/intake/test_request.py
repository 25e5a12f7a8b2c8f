import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.domain.submission import Submission
from myopolar.intake import perfusion
from myopolar.intake.request import StudyRequest
from tests.intake.drawing import truth, uptake
from tests.intake.exports import inspect, read, spect, zipped

GRID = truth()
SEGMENTS = [70.0 + number for number in range(17)]


def spoilt(value):
    rings = GRID.tolist()
    rings[4][2] = value
    return rings


def test_grid_flat_and_segments_are_read():
    study = read(
        patient={"id": 123, "sex": "Female", "birth_date": "19600229"},
        tracer="Tl-201",
        maps=[
            {"phase": "Stress", "values": GRID.tolist()},
            {"phase": "stress", "position": "prone", "values": GRID.ravel().tolist()},
            {"phase": "rest", "segments": SEGMENTS, "tracer": "Tc-99m"},
        ],
    )
    grid, flat, segments = study.maps
    np.testing.assert_array_equal(grid.values, GRID)
    np.testing.assert_array_equal(flat.values, GRID)
    assert (segments.form, segments.segments.tolist()) == ("segments", SEGMENTS)
    assert [m.acquisition.tracer for m in study.maps] == ["Tl-201", "Tl-201", "Tc-99m"]
    patient = study.identity.patient
    assert (patient.id, patient.sex, str(patient.birth_date)) == ("123", "F", "1960-02-29")


@given(st.integers(15, 60), st.integers(20, 72), st.integers(0, 359), st.booleans(), st.booleans())
def test_any_size_and_layout_gives_the_same_map(rings, sectors, first_deg, clockwise, base_first):
    radii = ((np.arange(rings) + 0.5) / rings)[:: -1 if base_first else 1]
    angles_deg = first_deg + np.arange(sectors) * (-360 if clockwise else 360) / sectors
    layout = {
        "first_angle_deg": first_deg,
        "direction": "clockwise" if clockwise else "counterclockwise",
        "ring_order": "base-first" if base_first else "apex-first",
    }
    values = uptake(radii[:, None], angles_deg).tolist()
    (polar,) = read(maps=[{"phase": "rest", "values": values, "layout": layout}]).maps
    np.testing.assert_allclose(polar.values, GRID, atol=0.04)
    assert polar.layout.model_dump() == layout


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"values": spoilt(float("nan"))}, "NaN at ring 5, sector 3"),
        ({"values": spoilt(-1)}, "negative value at ring 5, sector 3"),
        ({"values": spoilt(float("inf"))}, "infinite"),
        ({"values": spoilt(None)}, "NaN at ring 5"),
        ({"values": spoilt("high")}, "not a number"),
        ({"values": [[1, 2], [1]]}, "different lengths"),
        ({"values": [1.0] * 459}, "wrong shape"),
        ({"values": [SEGMENTS, SEGMENTS]}, "wrong shape"),
        ({"values": []}, "wrong shape"),
        ({"values": GRID.T.tolist()}, "transposed"),
        ({"segments": SEGMENTS[1:]}, "wrong shape"),
        ({"segments": [0, 1, 2, 3, 4] + [0] * 12}, "scores"),
    ],
)
def test_a_bad_map_is_named_with_its_cause(entry, cause):
    with pytest.raises(RefusedError, match=rf"maps\[1\] \(rest\).*{cause}"):
        inspect(maps=[{"phase": "stress", "segments": SEGMENTS}, {"phase": "rest", **entry}])


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "no map"),
        ({"maps": [{"phase": "rest"}]}, r"maps\[0\] has no data"),
        ({"maps": [{"segments": SEGMENTS}]}, r"phase of maps\[0\] is unknown"),
        ({"maps": [{"phase": "exercise", "segments": SEGMENTS}]}, r"maps\[0\].phase"),
        ({"maps": [{"phase": "rest", "segments": SEGMENTS}] * 2}, "2 rest maps"),
        ({"maps": [{"phase": "rest", "segmnts": SEGMENTS}]}, "segmnts"),
        ({"maps": [{"phase": "rest", "segments": SEGMENTS, "values": []}]}, "only one of"),
        ({"maps": [{"phase": "rest", "file": "a.dcm"}]}, "names a.dcm"),
        ({"study_date": "01/02/2024"}, "YYYY-MM-DD"),
    ],
)
def test_a_bad_request_is_refused(request_, cause):
    with pytest.raises(RefusedError, match=cause):
        inspect(**request_)


def test_what_is_no_heart_is_left_to_the_analysis():
    assert not inspect(maps=[{"phase": "rest", "values": [0] * 460}]).heavy


def test_map_size_is_limited():
    with pytest.raises(TooLargeError, match="values in a map"):
        inspect(maps=[{"phase": "rest", "values": [[1] * 513] * 512}])


def test_the_most_views_of_the_finest_grid_are_read():
    views = itertools.product(("stress", "rest"), ("supine", "prone", "upright"), (True, False))
    maps = [
        {"phase": phase, "position": position, "attenuation_corrected": corrected}
        | {"values": [[85] * 512] * 512}
        for phase, position, corrected in views
    ]
    assert len(inspect(maps=maps).acquisitions) == 12


@pytest.mark.parametrize(
    ("ending", "cause"), [(b'"phas": 1}', "phas: Extra"), (b'"phase": }', "Invalid JSON.*column")]
)
def test_a_long_request_is_corrected_like_a_short_one(ending, cause):
    for spaces in (0, 100_000):
        with pytest.raises(RefusedError, match=cause):
            perfusion.inspect(Submission(b"{" + b" " * spaces + ending))


def test_a_viewers_vast_json_does_not_spoil_an_export():
    assert inspect([zipped({"a": spect(), "viewer.json": json.dumps([[]] * 60_000)})]).heavy


def test_a_byte_order_mark_is_ignored():
    body = json.dumps({"maps": [{"phase": "rest", "segments": SEGMENTS}]}).encode("utf-8-sig")
    assert perfusion.read(Submission(body)).maps[0].segments.tolist() == SEGMENTS


def test_the_schema_describes_the_numbers():
    fields = StudyRequest.model_json_schema()["$defs"]["MapEntry"]["properties"]
    assert {"type": "array", "items": {"type": "number"}} in fields["values"]["anyOf"]


def test_maps_load_no_imaging_library():
    script = f"""
import sys
from myopolar.intake import perfusion
from myopolar.domain.submission import Submission, Upload
perfusion.read(Submission(b'{{"maps": [{{"phase": "rest", "segments": {SEGMENTS}}}]}}'))
perfusion.read(Submission(uploads=(Upload("rest.csv", b"{str(SEGMENTS)[1:-1]}"),)))
print(*{{"pydicom", "PIL", "scipy", "openpyxl"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
