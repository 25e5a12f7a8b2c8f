import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.model.real_uptake import MEAN
from myopolar.domain.anatomy import TERRITORIES, VESSELS
from myopolar.domain.report import Finding, Report
from myopolar.imaging.grid import SECTOR_ANGLES_DEG, turn_deg
from myopolar.imaging.segments import segments_to_grid
from myopolar.inference.perfusion.calls import StudyCall
from myopolar.inference.perfusion.decision import map_logits, study_logits
from myopolar.inference.perfusion.reporting import build_report
from myopolar_train.simulation.maps.fields import soften
from tests.inference.hearts import (
    NORMAL,
    analyser,
    codes,
    outcome,
    positive_vessels,
    report,
    starter,
    study,
    view,
    with_defect,
)

RNG = np.random.default_rng(0)
INFERIOR = with_defect("RCA", 0.4)


def concluded(*maps, tid=None, seen=None):
    """With a TID, or with networks that were shown the maps `seen` in place of these."""
    (_, views), (_, shown) = analyser().examine([study(*maps), study(*(seen or maps))])
    manifest = starter().manifest
    signs = analyser().signs([shown])._replace(measures=analyser().signs([views]).measures)
    of_maps = map_logits(signs, manifest)
    [of_study] = study_logits(of_maps, signs, manifest.decision)
    call = StudyCall.of(views, of_maps, of_study, manifest)
    given = {"tid": tid, "sex": None, "series": [], "findings": [], "cad": None}
    return build_report(call, manifest, analyser().model, **given)


def test_a_normal_study_is_called_normal():
    found = report(view("stress", NORMAL), view("rest", NORMAL))
    assert not found.abnormal.positive
    assert (found.sss, found.srs, found.sds, found.ischaemic_percent) == (0, 0, 0, 0)
    assert found.impression == (
        "Normal study. Ischaemic 0% and fixed 0% of the myocardium. "
        "No perfusion defect at stress and rest. SSS 0, SRS 0, SDS 0. "
        "The separate estimate of obstructive CAD is negative."
    )
    assert (found.model.sha256, found.model.provider) == (starter().sha256, "CPUExecutionProvider")
    assert found.abnormal.evidence == "simulated"
    assert Report.model_validate_json(found.model_dump_json()) == found


@pytest.mark.parametrize("vessel", VESSELS)
@pytest.mark.parametrize(
    ("at_rest", "pattern"), [(0, "reversible"), (0.33, "partly-reversible"), (0.6, "fixed")]
)
def test_a_defect_has_its_place_size_severity_and_pattern(vessel, at_rest, pattern):
    found = report(
        view("stress", with_defect(vessel, 0.6)), view("rest", with_defect(vessel, at_rest))
    )
    assert positive_vessels(found) == [vessel]
    defect = found.vessels[vessel]
    assert (defect.pattern, defect.severity) == (pattern, "severe")
    assert defect.segments == list(TERRITORIES[vessel])
    assert defect.extent > 85
    assert (found.sds == 0) == (pattern == "fixed")
    assert found.ischaemic_percent == round(100 * found.sds / 68, 1)
    assert f"{pattern.replace('-', ' ')} defect in the {vessel} territory" in found.impression


@pytest.mark.parametrize("depth", np.arange(0.1, 0.3, 0.02))
def test_equal_maps_never_show_ischaemia(depth):
    values = with_defect("LCx", depth)
    found = report(view("stress", values), view("rest", values))
    assert found.sds == 0
    assert found.vessels["LCx"].pattern in ("none", "fixed")


def test_ischaemia_beside_a_large_scar_is_not_called_fixed():
    scar = with_defect((7, 8, 13, 14, 17), 0.8)
    found = report(view("stress", with_defect((1, 2), 0.4, scar)), view("rest", scar))
    assert found.vessels["LAD"].pattern == "partly-reversible"


def test_noise_in_one_segment_does_not_make_ischaemia_of_a_scar():
    scar = with_defect((5, 6, 11, 12), 0.3)
    found = report(view("stress", with_defect((5,), 0.15, scar)), view("rest", scar))
    assert (found.vessels["LCx"].pattern, found.sds) == ("fixed", 0)


@pytest.mark.parametrize("form", ["grid", "segments"])
@pytest.mark.parametrize("spared", VESSELS)
def test_mild_ischaemia_of_two_whole_territories_is_never_normal(form, spared):
    numbers = tuple(n for vessel in VESSELS if vessel != spared for n in TERRITORIES[vessel])
    for seed in range(6):
        noise = np.random.default_rng(seed).normal(1, 0.02, (2, 17))
        stress, rest = segments_to_grid(MEAN * noise)
        pair = view("stress", with_defect(numbers, 0.2, stress), form), view("rest", rest, form)
        assert report(*pair).verdict != "normal"


@pytest.mark.parametrize(("edv_ml", "verdict"), [(130, "equivocal"), (115, "normal")])
def test_a_stated_volume_that_grows_with_stress_keeps_a_study_from_normal(edv_ml, verdict):
    found = report(view("stress", NORMAL, edv_ml=edv_ml), view("rest", NORMAL, edv_ml=100))
    assert (found.verdict, "raised-tid" in codes(found)) == (verdict, verdict == "equivocal")


def test_the_per_cents_say_what_they_leave_out_and_what_is_doubtful():
    swapped = report(view("stress", NORMAL), view("rest", INFERIOR))
    assert "fixed 0% of the myocardium, beside a defect of undetermined" in swapped.impression
    pair = view("stress", INFERIOR), view("rest", NORMAL)
    cleared = report(*pair, view("stress", NORMAL, position="prone"))
    assert "of the myocardium, including what may be artefact" in cleared.impression
    assert "borderline" not in cleared.impression


def test_rest_alone_says_that_ischaemia_was_not_assessed():
    found = report(view("rest", NORMAL))
    assert (found.sss, found.srs, found.sds, found.reversibility) == (None, 0, None, None)
    assert found.verdict == "equivocal"
    assert "ischaemia was not assessed" in found.impression


def test_abnormal_stress_alone_cannot_tell_scar_from_ischaemia():
    found = report(view("stress", INFERIOR))
    assert found.vessels["RCA"].pattern == "undetermined"
    assert "scar cannot be told from ischaemia" in found.impression
    assert codes(report(view("stress", NORMAL))) == []


def test_a_clear_defect_at_rest_alone_is_reported_and_questioned():
    found = report(view("stress", NORMAL), view("rest", with_defect("LAD", 0.5)))
    assert positive_vessels(found) == ["LAD"]
    assert codes(found) == ["worse-at-rest", "cad-disagreement"]


@pytest.mark.parametrize("spared", ["LAD", "LCx", "RCA"])
def test_mild_ischaemia_of_two_territories_is_abnormal(spared):
    low = [number for number in range(1, 18) if number not in TERRITORIES[spared]]
    found = report(view("stress", with_defect(tuple(low), 0.2)), view("rest", NORMAL))
    assert found.verdict == "abnormal"
    assert spared not in positive_vessels(found)


def test_a_defect_at_rest_alone_is_no_part_of_the_ischaemia_that_it_touches():
    stress, rest = with_defect((7, 8, 13), 0.4), with_defect((11, 12), 0.4)
    found = report(view("stress", stress), view("rest", rest))
    described = [(defect.segments, defect.pattern) for defect in found.defects]
    assert described == [([7, 8, 13], "reversible"), ([11, 12], "undetermined")]
    assert "At rest only, a small, moderate defect in the LCx" in found.impression


@pytest.mark.parametrize("stress", [with_defect("LAD", 0.25), with_defect((17,), 0.5)])
def test_swapped_phases_do_not_turn_ischaemia_into_scar(stress):
    found = report(view("stress", stress), view("rest", with_defect("LAD", 0.65)))
    assert found.vessels["LAD"].pattern == "undetermined"
    assert "worse-at-rest" in codes(found)
    assert "scar" not in found.impression


@pytest.mark.parametrize(("depth", "severe"), [(0.3, False), (0.8, True)])
def test_a_severe_defect_is_not_put_down_to_attenuation(depth, severe):
    low = with_defect("RCA", depth)
    fixed = report(view("stress", low), view("rest", low))
    assert ("attenuation" not in fixed.impression) == severe
    cleared = report(view("stress", low), view("stress", NORMAL, position="prone"))
    assert ("seldom this severe" in cleared.impression) == severe


@pytest.mark.parametrize(
    ("numbers", "main"), [((13, 14, 15, 16, 17), "LAD"), ((4, 5, 9, 10, 15), "RCA")]
)
def test_a_defect_across_territories_is_told_once_with_its_main_one(numbers, main):
    found = report(view("stress", with_defect(numbers, 0.6)), view("rest", NORMAL))
    [defect] = found.defects
    assert (defect.territories[0], defect.size, defect.pattern) == (main, "large", "reversible")
    assert set(numbers) <= set(defect.segments)
    assert found.impression.count("defect in") == 1
    assert f"in the {main} territory, extending into the " in found.impression


def test_separate_defects_are_told_worst_first():
    scar = with_defect((4, 10), 0.4)
    found = report(view("stress", with_defect((7, 13, 17), 0.7, scar)), view("rest", scar))
    told = [(defect.territories, defect.pattern) for defect in found.defects]
    assert told == [(["LAD"], "reversible"), (["RCA"], "fixed")]
    assert found.impression.index("LAD territory") < found.impression.index("RCA territory")


def test_the_bottom_line_comes_first():
    stress = view("stress", with_defect((7, 13), 0.68, INFERIOR), edv_ml=101, esv_ml=51)
    found = report(stress, view("rest", INFERIOR))
    assert (found.ischaemic_percent, found.fixed_percent) == (8.8, 14.7)
    assert found.impression.startswith(
        "Abnormal study. Ischaemic 9% and fixed 15% of the myocardium. EF 50% at stress. "
    )
    assert "low-ef" not in codes(found)  # 49.5 is shown as 50


def test_one_defect_does_not_hide_a_second_that_only_the_scores_show():
    both = view("stress", with_defect("LAD", 0.7, INFERIOR))
    found = concluded(both, seen=[view("stress", with_defect("LAD", 0.7))])
    assert positive_vessels(found) == ["LAD", "RCA"]


@pytest.mark.parametrize("phases", [["stress"], ["stress", "rest"]])
def test_no_network_overrules_a_summed_score_of_ten(phases):
    maps = [view(phase, INFERIOR if phase == "stress" else NORMAL) for phase in phases]
    found = concluded(*maps, seen=[view(phase, NORMAL) for phase in phases])
    assert found.sss >= 10
    assert (found.verdict, found.defects[0].territories[0]) == ("abnormal", "RCA")


def test_a_mild_change_in_a_quiet_pair_is_likelier_than_from_stress_alone():
    stress = view("stress", soften(with_defect((11, 12, 16), 0.14)))
    found = report(stress, view("rest", soften(NORMAL)))
    assert found.abnormal.probability > report(stress).abnormal.probability + 0.1
    assert (found.verdict, positive_vessels(found)) == ("abnormal", ["LCx"])
    assert found.vessels["LCx"].pattern == "reversible"


@pytest.mark.parametrize(("esv_ml", "expected"), [(48, ["ef-fall"]), (35, [])])
def test_a_fall_in_ef_after_stress_is_named(esv_ml, expected):
    stress = view("stress", NORMAL, edv_ml=100, esv_ml=esv_ml)
    found = report(stress, view("rest", NORMAL, edv_ml=100, esv_ml=30))
    assert [code for code in codes(found) if code != "cad-disagreement"] == expected


@pytest.mark.parametrize(
    "other", [{"position": "prone"}, {"attenuation_corrected": True}, {"modality": "PET"}]
)
def test_unlike_views_are_not_compared(other):
    found = report(view("stress", INFERIOR, **other), view("rest", NORMAL, modality="SPECT"))
    assert (found.sds, found.vessels["RCA"].pattern) == (None, "undetermined")
    assert codes(found) == ["unlike-views"]


@pytest.mark.parametrize("other", [{"position": "prone"}, {"attenuation_corrected": True}])
def test_a_defect_that_clears_in_another_view_is_possible_attenuation(other):
    found = report(
        view("stress", INFERIOR, position="supine"),
        view("rest", INFERIOR, position="supine"),
        view("stress", NORMAL, **{"position": "supine", **other}),
    )
    assert not found.abnormal.positive
    assert found.verdict == "equivocal"
    assert positive_vessels(found) == []
    assert [m.primary for m in found.maps] == [True, True, False]
    assert "possible attenuation" in found.impression
    assert "Normal" not in found.impression


def test_a_defect_in_every_position_or_only_after_correction_counts():
    everywhere = report(*(view("stress", INFERIOR, position=p) for p in ("supine", "prone")))
    corrected = report(view("stress", NORMAL), view("stress", INFERIOR, attenuation_corrected=True))
    for found in (everywhere, corrected):
        assert positive_vessels(found) == ["RCA"]
        assert "possible-attenuation" not in codes(found)


def test_attenuation_in_one_territory_does_not_hide_a_defect_in_another():
    found = report(
        view("stress", with_defect("LAD", 0.4, INFERIOR), position="upright"),
        view("stress", with_defect("LAD", 0.4), position="supine"),
    )
    assert positive_vessels(found) == ["LAD"]
    assert "possible-attenuation" in codes(found)


@pytest.mark.parametrize(
    ("edv_ml", "esv_ml", "sex", "verdict", "said"),
    [
        (100, 40, "F", "normal", "EF 60% at stress"),
        (100, 55, "F", "equivocal", "ejection fraction is low (EF 45%)"),
        (120, 95, "M", "abnormal", "ejection fraction is low (EF 21%)"),
        (150, 60, "M", "normal", "EF 60% at stress"),
        (150, 60, "F", "equivocal", "dilated (EDV 150 mL)"),
        (390, None, None, "equivocal", "dilated (EDV 390 mL)"),
    ],
)
def test_function_counts_beside_normal_perfusion(edv_ml, esv_ml, sex, verdict, said):
    found = report(view("stress", NORMAL, edv_ml=edv_ml, esv_ml=esv_ml), sex=sex)
    assert (found.verdict, found.abnormal.positive) == (verdict, False)
    assert said in found.impression


@pytest.mark.parametrize(
    ("tid", "tracer", "raised"),
    [(1.35, None, True), (1.15, "Tc-99m", False), (1.15, "82Rb", True), (1.13, "Rb-82", False)],
)
def test_a_raised_tid_keeps_a_study_from_normal(tid, tracer, raised):
    found = concluded(*(view(p, NORMAL, tracer=tracer) for p in ("stress", "rest")), tid=tid)
    assert (found.tid, found.verdict) == (tid, "equivocal" if raised else "normal")
    assert ("dilation is raised" in found.impression) == raised


def test_a_mirrored_map_is_questioned():
    short_septum = with_defect((2, 3), 0.5, with_defect((5, 6), -0.1))
    mirrored = np.roll(short_septum[:, ::-1], 1, axis=1)
    assert "possibly-mirrored" in codes(report(view("stress", mirrored)))
    assert "possibly-mirrored" not in codes(report(view("stress", with_defect("LCx", 0.4))))


def test_segments_are_echoed_as_sent():
    found = report(view("stress", segments_to_grid(MEAN), "segments"))
    assert [s.uptake for s in found.maps[0].segments] == (100 * MEAN / MEAN.max()).round(1).tolist()


def test_limits_follow_the_patients_sex():
    anterior, inferior = with_defect((1, 7, 13), 0.22), with_defect((4, 10, 15), 0.22)

    def tpd(values, sex):
        return report(view("stress", values), sex=sex).maps[0].tpd

    assert tpd(anterior, "M") > tpd(anterior, "F")
    assert tpd(inferior, "F") > tpd(inferior, "M")


NO_HEARTS = {
    "zeros": np.zeros((23, 20)),
    "constant": np.full((23, 20), 7.0),
    "uniform noise": RNG.uniform(0, 1, (23, 20)),
    "faint noise": RNG.normal(100, 3, (23, 20)),
    "counts": RNG.poisson(5, (23, 20)),
    "chequerboard": np.indices((23, 20)).sum(axis=0) % 2,
    "spokes": np.indices((23, 20))[1] % 2,
    "rings": np.indices((23, 20))[0] % 2,
    "hot spot": np.pad(np.ones((3, 3)), ((10, 10), (8, 9))) + 0.01,
}


@pytest.mark.parametrize("values", NO_HEARTS.values(), ids=NO_HEARTS)
def test_what_is_no_heart_is_nondiagnostic(values):
    ended = outcome(view("stress", NORMAL), view("rest", values))
    assert (ended.status, ended.report) == ("nondiagnostic", None)
    assert ended.reason.startswith("The rest map cannot be read")


def test_an_unusable_extra_view_is_dropped():
    found = report(view("stress", NORMAL), view("stress", NO_HEARTS["counts"], position="prone"))
    assert len(found.maps) == 1
    assert codes(found) == ["view-dropped"]
    assert "prone stress" in found.quality[0].message


@pytest.mark.parametrize("width_deg", [120, 180])
@pytest.mark.parametrize(("angle_deg", "vessel"), [(20, "LAD"), (165, "RCA"), (270, "LCx")])
@pytest.mark.parametrize("left", [0, 0.15])
def test_a_dense_defect_of_half_the_wall_is_a_heart(width_deg, angle_deg, vessel, left):
    inside = np.abs(turn_deg(SECTOR_ANGLES_DEG, angle_deg)) <= width_deg / 2
    found = report(view("stress", NORMAL * np.where(inside, left, 1)))
    assert found.vessels[vessel].severity == "severe"
    assert found.maps[0].tpd > 25


def test_seventeen_uneven_values_are_reported_with_a_caution():
    grids = segments_to_grid(np.random.default_rng(1).uniform(0, 100, (200, 17)))
    outcomes = analyser().analyse([study(view("stress", grid, "segments")) for grid in grids])
    assert {ended.report and ended.report.verdict for ended in outcomes} == {"abnormal"}
    assert np.mean(["uneven-segments" in codes(ended.report) for ended in outcomes]) > 0.8


@pytest.mark.parametrize("numbers", [(17,), (4, 15), (1, 8, 13), (5, 12, 16), (2, 7, 14, 17)])
def test_scattered_dense_defects_are_a_heart(numbers):
    assert report(view("stress", with_defect(numbers, 1))).abnormal.positive


def test_no_studies_give_no_outcomes():
    assert analyser().analyse([]) == []


def test_bundles_open_without_onnx_runtime_and_maps_need_no_scipy():
    script = """
import sys
from myopolar.inference.bundle import STARTERS, Bundle
bundle = Bundle.read(STARTERS["perfusion"])
assert "onnxruntime" not in sys.modules
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
PerfusionAnalyser(bundle)
assert not {"scipy", "torch", "onnx", "sklearn"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("code", ["fit-doubtful", "orientation-doubtful", "extracardiac-activity"])
def test_a_doubted_map_is_never_called_plainly_normal(code):
    normal = study(view("stress", NORMAL), view("rest", NORMAL))
    doubted = replace(normal, findings=(Finding(code=code, message="Check the contours."),))
    plain, hedged = (ended.report.impression for ended in analyser().analyse([normal, doubted]))
    assert plain.startswith("Normal study.")
    assert hedged.startswith("Equivocal study.")
    assert "Check the contours." in hedged
