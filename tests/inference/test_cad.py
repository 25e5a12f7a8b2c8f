"""Obstructive CAD in the starter's reports."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from myopolar.cohorts.measures import auc, calibration_error
from myopolar.cohorts.reader import read_cohort
from myopolar.domain.anatomy import TERRITORIES, VESSELS
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.study import Study
from myopolar.imaging.segments import segment_means, segments_to_grid
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read
from myopolar_train.simulation.maps import studies as perfusion
from myopolar_train.simulation.maps.cad_cohort import simulate_cad_cases
from myopolar_train.simulation.maps.cad_populations import EXTERNAL
from tests.inference.hearts import NORMAL, analyser, codes, starter, view, with_defect

TYPICAL = {"sex": "M", "age": 64, "bmi": 28.7}
ISCHAEMIC = with_defect("LAD", 0.5)
DEEPENING_TOLERANCE = 0.02


def study(*views, **patient):
    return Study(StudyIdentity(patient=Patient(**patient), origin="simulated"), views)


def reports(studies, by=None):
    return [outcome.report for outcome in (by or analyser()).analyse(studies)]


def report(*views, by=None, **patient):
    return reports([study(*views, **patient)], by)[0]


def altered(**changes):
    manifest = starter().perfusion
    cad = manifest.cad.model_copy(update=changes) if changes else None
    return PerfusionAnalyser(
        Bundle.seal(manifest.model_copy(update={"cad": cad}), starter().files), "cpu"
    )


def threshold(output, value):
    return getattr(starter().perfusion.cad, output).model_copy(update={"threshold": value})


def arteries(found):
    return {name: vessel.cad.probability for name, vessel in found.vessels.items()}


def assert_one_story(found):
    cad = found.cad
    assert cad.positive == (cad.probability >= cad.threshold)
    for name, vessel in found.vessels.items():
        assert vessel.cad.probability <= cad.probability
        assert vessel.cad.positive == (vessel.cad.probability >= vessel.cad.threshold)
        assert cad.positive or not vessel.cad.positive
        assert max(cad.segments[n - 1] for n in TERRITORIES[name]) <= vessel.cad.probability
    assert 0 <= np.min(cad.attention) <= np.max(cad.attention) <= 1
    assert f"obstructive CAD is {'positive' if cad.positive else 'negative'}" in found.impression
    assert cad.positive == found.abnormal.positive or "cad-disagreement" in codes(found)


def assert_deep_defects_are_named(values, form="grid", depths=(0.3, 0.4, 0.5, 0.65, 0.8)):
    # A slighter loss in the brightest wall is no defect yet: it makes the map more even.
    for vessel in VESSELS:
        maps = (with_defect(vessel, depth, values) for depth in depths)
        found = reports([study(view("stress", each, form)) for each in maps])
        rising = np.array([(each.cad.probability, arteries(each)[vessel]) for each in found])
        assert (np.maximum.accumulate(rising) - rising).max() <= DEEPENING_TOLERANCE
        assert found[-1].vessels[vessel].cad.positive
        assert max(VESSELS, key=arteries(found[-1]).get) == vessel


@pytest.mark.parametrize(
    "views",
    [
        [view("stress", NORMAL)],
        [view("stress", NORMAL, position="prone")],
        [view("stress", NORMAL, position="upright", edv_ml=110, esv_ml=42)],
        [view("stress", NORMAL, position=at) for at in ("supine", "upright", "prone")],
        [view("stress", segments_to_grid(segment_means(NORMAL)), "segments")],
    ],
)
@pytest.mark.parametrize("patient", [{}, TYPICAL, {"sex": "F", "age": 75}, {"age": 0, "bmi": 120}])
def test_a_normal_map_is_negative_and_a_deep_defect_positive(views, patient):
    normal = report(*views, **patient)
    assert not normal.cad.positive
    assert normal.cad.evidence == "simulated"
    assert normal.impression.endswith("The separate estimate of obstructive CAD is negative.")
    ischaemic = [replace(each, values=with_defect("LAD", 0.5, each.values)) for each in views]
    found = report(*ischaemic, **patient)
    assert [name for name, vessel in found.vessels.items() if vessel.cad.positive] == ["LAD"]
    assert found.impression.endswith("obstructive CAD is positive, in the LAD.")


def test_there_is_no_estimate_without_stress_with_known_cad_or_without_a_network():
    stress = view("stress", ISCHAEMIC)
    for found in (
        report(view("rest", ISCHAEMIC)),
        report(stress, known_cad=True),
        report(stress, by=altered()),
    ):
        assert found.abnormal.positive
        assert [found.cad, *(vessel.cad for vessel in found.vessels.values())] == [None] * 4
        assert "CAD" not in found.impression


def test_the_words_on_perfusion_stand_without_those_on_cad():
    stress = view("stress", ISCHAEMIC)
    assert report(stress).impression.startswith(report(stress, by=altered()).impression)


def test_a_deeper_defect_is_no_less_likely():
    assert_deep_defects_are_named(NORMAL, depths=np.arange(0, 0.96, 0.05))


@pytest.mark.parametrize("vessel", VESSELS)
def test_attention_and_the_segment_map_lie_on_the_defect(vessel):
    found = report(view("stress", with_defect(vessel, 0.5)))
    attention = np.array(found.cad.attention)
    assert (attention.shape, attention.max()) == ((23, 20), 1)
    assert segment_means(attention).argmax() + 1 in TERRITORIES[vessel]
    assert np.argmax(found.cad.segments) + 1 in TERRITORIES[vessel]
    assert max(found.cad.segments) == arteries(found)[vessel]


@pytest.mark.parametrize("other", [{"position": "prone"}, {"attenuation_corrected": True}])
def test_a_defect_that_clears_in_another_view_is_not_cad(other):
    inferior = view("stress", with_defect("RCA", 0.35))
    assert report(inferior).cad.positive
    cleared = report(inferior, view("stress", NORMAL, **other))
    assert not cleared.cad.positive
    assert cleared.cad == report(view("stress", NORMAL, **other), inferior).cad


def test_age_sex_and_a_large_ventricle_raise_the_estimate():
    def probability(volumes=None, **patient):
        mild = view("stress", with_defect("LAD", 0.15), **volumes or {})
        return report(mild, **patient).cad.probability

    assert probability(age=40) < probability() < probability(age=80)
    assert probability(sex="F") < probability(sex="M")
    assert probability({"edv_ml": 90, "esv_ml": 28}) < probability({"edv_ml": 160, "esv_ml": 95})


def test_balanced_disease_shows_in_the_ventricle():
    def probability(edv_ml, esv_ml):
        stress = view("stress", NORMAL, edv_ml=edv_ml, esv_ml=esv_ml)
        return report(stress, view("rest", NORMAL, edv_ml=110, esv_ml=42), **TYPICAL).cad

    steady, dilated, stunned, both = (
        probability(*ml) for ml in ((110, 42), (143, 55), (110, 59), (143, 77))
    )
    assert 2 * steady.probability < min(dilated.probability, stunned.probability)
    assert max(dilated.probability, stunned.probability) < both.probability
    assert (steady.positive, both.positive) == (False, True)


def test_a_loss_in_the_brightest_wall_does_not_reassure_beside_rest():
    uneven = with_defect("RCA", 0.3, with_defect("LAD", 0.15))

    def probabilities(*others):
        maps = (with_defect("LCx", depth, uneven) for depth in np.arange(0, 0.41, 0.05))
        return np.array([report(view("stress", each), *others).cad.probability for each in maps])

    for rest in (NORMAL, uneven):
        found = probabilities(view("rest", rest))
        assert (np.maximum.accumulate(found) - found).max() <= 0.05


def test_a_mild_defect_counts_for_more_if_it_clears_at_rest():
    low = view("stress", with_defect("RCA", 0.2))
    fixed, reversible = (report(low, view("rest", m)).cad.probability for m in (low.values, NORMAL))
    assert 2 * fixed < reversible


def test_a_deep_fixed_defect_is_cad():
    for vessel in VESSELS:
        scar = with_defect(vessel, 0.5)
        assert report(view("stress", scar), view("rest", scar)).cad.positive


def test_each_kind_of_disagreement_is_said():
    eager, loath = (altered(patient=threshold("patient", at)) for at in (0.001, 0.999))
    for found, words in (
        (report(view("stress", NORMAL), by=eager), "positive with no defect"),
        (report(view("stress", ISCHAEMIC), by=loath), "CAD, which is not excluded"),
    ):
        assert_one_story(found)
        assert words in found.impression
        assert codes(found)[-1] == "cad-disagreement"
    low = altered(patient=threshold("patient", 0.001), vessels=threshold("vessels", 0.001))
    assert "defect in the LCx and RCA." in report(view("stress", ISCHAEMIC), by=low).impression


def test_a_network_with_no_labelled_arteries_speaks_of_the_patient_alone():
    found = report(view("stress", ISCHAEMIC), by=altered(vessels=None))
    assert [vessel.cad for vessel in found.vessels.values()] == [None] * 3
    assert found.impression.endswith("obstructive CAD is positive.")
    assert 0 < max(found.cad.segments) <= found.cad.probability


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_no_report_contradicts_itself_or_depends_on_its_batch(seed):
    rng = np.random.default_rng(seed)
    studies = [*perfusion.simulate(rng, 6).studies(), study(view("rest", NORMAL))]
    studies += [case.study for case in simulate_cad_cases(rng, EXTERNAL, 6, "batch", varied=True)]
    together = reports(studies)
    assert together == [reports([each])[0] for each in studies]
    for found in together:
        if found and found.cad:
            assert_one_story(found)


def test_on_unseen_simulated_patients():
    cases = [*simulate_cad_cases(np.random.default_rng(41), EXTERNAL, 1500, "unseen", varied=True)]
    pairs = zip(reports([case.study for case in cases]), cases, strict=True)
    found, cad = zip(*((r, case.labels.cad) for r, case in pairs if r), strict=True)
    probabilities = [each.cad.probability for each in found]
    assert auc(probabilities, cad).low > auc([each.maps[0].tpd for each in found], cad).value
    assert calibration_error(probabilities, cad) < 0.04
    sensitivity = np.mean([each.cad.positive for each in found], where=cad)
    assert sensitivity == pytest.approx(0.9, abs=0.04)


def test_the_network_is_small():
    cad = starter().perfusion.cad
    assert len(starter().files[cad.file] + starter().files[cad.weights]) < 500_000


def test_on_real_patients(real_data):
    cohort = read_cohort(real_data / "spectf" / "cohort.csv")
    studies = [entry.load() for entry in cohort]
    found = reports(studies)
    normal = [not entry.reads[0].study.study_abnormal for entry in cohort]
    assert np.mean([each.cad.positive for each in found], where=normal) <= 0.3
    for each, loaded, read_as_normal in zip(found, studies, normal, strict=True):
        assert_one_story(each)
        if read_as_normal:
            [stress] = (m.values for m in loaded.maps if m.acquisition.phase == "stress")
            assert_deep_defects_are_named(stress, "segments")


@pytest.mark.parametrize("name", ["rest-1", "rest-2", "rest-3", "rest-4", "stress-prone-5"])
def test_on_real_volumes(real_data, name):
    [found] = reports([read(read_paths([real_data / "spect" / f"{name}.dcm"]))])
    assert (found.cad is None) == name.startswith("rest")
    assert_deep_defects_are_named(np.array(found.maps[0].values))
