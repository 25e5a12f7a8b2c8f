"""What holds of every report, whatever its bundle."""

import re

import numpy as np
from scipy.sparse.csgraph import connected_components

from myopolar.domain.anatomy import TERRITORIES
from myopolar.imaging.segments import NEIGHBOURS
from tests.inference.hearts import codes, positive_vessels

# Written out, so that the product's own table cannot drop one unnoticed.
CAUTIONS = {
    *("rest-only", "low-ef", "ef-fall", "dilated-ventricle", "raised-tid", "uneven-segments"),
    *("fit-doubtful", "orientation-doubtful", "low-counts", "view-dropped", "series-left-out"),
    *("possible-attenuation", "possibly-mirrored", "worse-at-rest", "cad-disagreement"),
    *("extracardiac-activity", "field-of-view"),
}


def check_one_story(found):
    defects = [vessel.defect for vessel in found.vessels.values()]
    for opinion in (found.abnormal, *defects, *(m.abnormal for m in found.maps)):
        assert opinion.positive == (opinion.probability >= opinion.threshold)
    assert found.abnormal.positive == bool(positive_vessels(found)) == bool(found.defects)
    assert found.abnormal.probability >= max(defect.probability for defect in defects)
    check_verdict(found)
    check_segments(found)
    check_defects(found)


def check_verdict(found):
    assert found.impression.startswith(f"{found.verdict.capitalize()} study.")
    assert (found.verdict == "abnormal") == found.abnormal.positive or "low-ef" in codes(found)
    if found.verdict == "normal":
        assert not CAUTIONS & set(codes(found))
        assert not (found.cad and found.cad.positive)
        assert not any(m.abnormal.positive for m in found.maps)
        assert max(found.sss, found.srs or 0) < 4
        assert all(m.tpd < 5 for m in found.maps if m.primary)


def check_segments(found):
    named = {s.number for m in found.maps for s in m.segments if s.positive}
    for m in found.maps:
        assert m.abnormal.positive == any(s.positive for s in m.segments)
        assert all(s.score > 0 for s in m.segments if s.positive)
        assert all(s.probability <= m.abnormal.probability for s in m.segments)
    for name, vessel in found.vessels.items():
        described = (
            vessel.segments,
            vessel.extent,
            vessel.severity != "none",
            vessel.pattern != "none",
        )
        assert {bool(part) for part in described} == {vessel.defect.positive}
        assert set(vessel.segments) <= named & set(TERRITORIES[name])
        if vessel.segments:
            check_pattern(found, vessel)


def check_defects(found):
    numbers = sorted(number for vessel in found.vessels.values() for number in vessel.segments)
    assert sorted(number for defect in found.defects for number in defect.segments) == numbers
    told = re.findall(r"[Aa] (?:small|medium|large), ", found.impression)
    assert len(found.defects) == len(told)
    assert pieces(numbers) == len(told) or "undetermined" in {d.pattern for d in found.defects}
    for defect in found.defects:
        assert pieces(defect.segments) == 1
        holding = {name for name, own in TERRITORIES.items() if set(own) & set(defect.segments)}
        assert set(defect.territories) == holding
        check_pattern(found, defect)
        if defect.pattern == "reversible":
            [rest] = (m.segments for m in found.maps if m.primary and m.phase == "rest")
            assert not any(rest[number - 1].score for number in defect.segments)
    undetermined = "undetermined" in {defect.pattern for defect in found.defects}
    assert ("undetermined pattern" in found.impression) == (undetermined and found.sds is not None)
    said = " ".join(s for s in found.impression.split(". ") if "consistent" in s)
    assert "ischaemia" not in said or found.sds
    assert "scar" not in said or found.srs


def check_pattern(found, described):
    """No ischaemia without a score that improves, and no scar without a rest score."""
    if described.pattern == "undetermined":
        why = {"stress-only", "rest-only", "unlike-views", "worse-at-rest"} & set(codes(found))
        assert why or "At rest only" in found.impression
        return
    scores = {m.phase: m.segments for m in found.maps if m.primary}
    both = [
        (scores["stress"][n - 1].score, scores["rest"][n - 1].score) for n in described.segments
    ]
    assert any(stress > rest for stress, rest in both) == ("reversible" in described.pattern)
    assert any(stress and rest for stress, rest in both) == (described.pattern != "reversible")


def pieces(numbers):
    rows = np.subtract(numbers, 1).astype(int)
    return connected_components(NEIGHBOURS[np.ix_(rows, rows)])[0] if len(rows) else 0
