"""What holds of every report, whatever its bundle."""

from myopolar.domain.anatomy import TERRITORIES
from tests.inference.hearts import codes, positive_vessels


def check_one_story(found):
    defects = [vessel.defect for vessel in found.vessels.values()]
    for opinion in (found.abnormal, *defects, *(m.abnormal for m in found.maps)):
        assert opinion.positive == (opinion.probability >= opinion.threshold)
    assert found.abnormal.positive == bool(positive_vessels(found))
    assert found.abnormal.positive == found.impression.startswith("Abnormal")
    assert found.abnormal.probability >= max(defect.probability for defect in defects)
    check_segments(found)
    if not found.abnormal.positive and ((found.sss or 0) >= 4 or (found.srs or 0) >= 4):
        assert {"disagreement", "possible-attenuation"} & set(codes(found))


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
        if named & set(TERRITORIES[name]) and not vessel.defect.positive:
            assert "possible-attenuation" in codes(found)
