from dataclasses import replace

import numpy as np
import pytest

from myopolar.cohorts.measures import auc, brier
from myopolar.domain.anatomy import TERRITORIES
from myopolar.domain.errors import RefusedError
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.scope import Equivalents
from myopolar.inference.perfusion.scoring import OnnxNetwork
from myopolar_train.simulation.maps.cad_cohort import paper_cohort
from myopolar_train.site.adaptation import adapter, validation
from myopolar_train.site.adaptation.adapt import adapt
from myopolar_train.site.adaptation.plan import AdaptOptions, Plan
from myopolar_train.site.cohort.loading import load_cases
from myopolar_train.site.provenance import scope_of
from myopolar_train.site.provenance import site_bundle as sealed
from tests.inference import hearts
from tests.inference.stories import check_one_story
from tests.training.hospital import (
    adapted,
    hospital,
    relabelled,
    site_bundle,
    train,
    with_patient,
    write,
)


def reports(bundle, cases):
    return [
        ended.report for ended in PerfusionAnalyser(bundle, "cpu").analyse([c.study for c in cases])
    ]


def chances(bundle, cases):
    return np.array([report.abnormal.probability for report in reports(bundle, cases)])


def truth(cases):
    return np.array([case.labels.abnormal for case in cases])


def changed(case, form=None, **conditions):
    stress, rest = case.study.maps
    rest = replace(
        rest, form=form or rest.form, acquisition=rest.acquisition.model_copy(update=conditions)
    )
    return replace(case, study=replace(case.study, maps=(stress, rest)))


def test_spectf_in_repeated_nested_cross_validation(real_data):
    cohort = load_cases(real_data / "spectf" / "cohort.csv")
    bundle = adapt(cohort, AdaptOptions()).bundle
    for report in reports(bundle, cohort.cases):
        check_one_story(report)
    found = bundle.manifest.validation["abnormal"]
    assert (found.repeats, found.positives, found.negatives) == (10, 40, 40)
    assert found.adapted.auc >= 0.83
    assert min(found.adapted.sensitivity, found.adapted.specificity) >= 0.65
    assert found.adapted.brier < found.starter.brier


def test_new_patients_fare_better_and_as_cross_validation_said():
    fresh, said = hospital(2, 300), site_bundle().manifest.validation["abnormal"].adapted
    ours, starters = chances(site_bundle(), fresh), chances(hearts.starter(), fresh)
    assert brier(ours, truth(fresh)) < 0.5 * brier(starters, truth(fresh))
    assert said.auc_low < auc(ours, truth(fresh)).value < said.auc_high


def test_shuffled_labels_give_chance():
    cases = hospital(2, 300)[:150]
    shuffled = np.random.default_rng(0).permutation(truth(cases)).tolist()
    bundle = adapted(relabelled(c, study_abnormal=s) for c, s in zip(cases, shuffled, strict=True))
    found = bundle.bundle.manifest.validation["abnormal"].adapted
    assert found.auc_low < 0.5
    assert found.auc == pytest.approx(0.5, abs=0.12)
    assert found.brier == pytest.approx(0.25, abs=0.025)


def test_no_patient_is_scored_by_anything_fitted_on_them(monkeypatch):
    cases = [with_patient(case, id=f"P{row % 60}") for row, case in enumerate(hospital(1, 90))]
    fitted_on, checked = set(), []

    def fitting(function):
        def watched(*arguments):
            result = function(*arguments)
            fitted_on.clear()
            fitted_on.update(c.patient[1] for c in next(a for a in arguments if type(a) is list))
            return result

        return watched

    def scoring(function):
        def watched(analyser, studies, *rest):
            if len(studies) < len(cases):  # the starter is measured on all
                checked.append(fitted_on.isdisjoint(s.identity.patient.id for s in studies))
            return function(analyser, studies, *rest)

        return watched

    monkeypatch.setattr(adapter, "site_limits", fitting(adapter.site_limits))
    monkeypatch.setattr(adapter.Adapter, "fit", fitting(adapter.Adapter.fit))
    monkeypatch.setattr(PerfusionAnalyser, "examine", scoring(PerfusionAnalyser.examine))
    monkeypatch.setattr(PerfusionAnalyser, "analyse", scoring(PerfusionAnalyser.analyse))
    adapted(cases)
    assert checked == [True] * (5 + 6 * 5)  # the outer folds, and the inner ones of six fits


def test_the_written_bundle_reports_what_was_cross_validated(tmp_path):
    cases, fresh = hospital(1, 90), hospital(2, 300)[:40]
    plan = Plan.of(cases, scope_of(cases), AdaptOptions())
    manifest, files, _ = adapter.Adapter(hearts.starter(), plan).fit(cases)
    site_bundle().write(tmp_path)
    as_in_a_fold = reports(Bundle(manifest, files, ""), fresh)
    for served, fold in zip(reports(Bundle.read(tmp_path), fresh), as_in_a_fold, strict=True):
        assert served.model_dump(exclude={"model"}) == fold.model_dump(exclude={"model"})


def test_only_outputs_with_labels_are_raised():
    [case] = hospital(2, 300)[:1]
    [report] = reports(site_bundle(), [case])
    assert (report.abnormal.evidence, report.abnormal.provisional) == ("site-calibrated", True)
    assert {m.limits_evidence for m in report.maps} == {"site-calibrated"}
    others = [*(m.abnormal for m in report.maps), *(v.defect for v in report.vessels.values())]
    assert {opinion.evidence for opinion in [*others, report.cad] if opinion} == {"simulated"}
    assert {m.segments_evidence for m in report.maps} == {"simulated"}
    alone = replace(case, study=replace(case.study, maps=case.study.maps[:1]))
    assert reports(site_bundle(), [alone])[0].abnormal.evidence == "simulated"
    study = site_bundle().manifest.study
    assert (study.positives, study.negatives) == (sum(t := truth(hospital(1, 90))), sum(~t))


def test_segment_reads_raise_maps_territories_and_segments():
    bundle = adapted(hospital(3, 100, detail=True)).bundle
    found = reports(bundle, hospital(2, 300))
    for report in found:
        check_one_story(report)
    report = found[0]
    raised = [*(m.abnormal for m in report.maps), *(v.defect for v in report.vessels.values())]
    evidence = {o.evidence for o in raised} | {m.segments_evidence for m in report.maps}
    assert evidence == {"site-calibrated"}
    lcx = bundle.manifest.validation["defect_lcx"]
    assert lcx.adapted.brier < 0.5 * lcx.starter.brier


def test_reports_from_study_reads_alone_tell_one_story():
    for report in reports(site_bundle(), hospital(2, 300)):
        check_one_story(report)
        stress, rest = (m.abnormal.probability for m in report.maps)
        assert stress <= report.abnormal.probability <= max(stress, rest)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"modality": "PET"}, "modality (PET here, SPECT there)"),
        ({"tracer": "Tl-201"}, "tracer"),
        ({"camera": "Other D-SPECT"}, "camera (Other D-SPECT here, Maker CZT 1 there)"),
        ({"tracer": None}, "tracer (not stated here"),
        ({"position": "supine"}, "position (supine here, upright there)"),
        ({"attenuation_corrected": True}, "attenuation correction (yes here, no there)"),
        ({"form": "picture"}, "kind of input (picture here, grid there)"),
    ],
)
def test_outside_its_scope_a_study_gets_the_starters_report(change, named):
    inside = changed(
        hospital(2, 300)[0], tracer="99mTc", camera="MAKER czt-1", attenuation_corrected=False
    )
    outside = changed(inside, **change)
    ours, within = reports(site_bundle(), [outside, inside])
    [starters] = reports(hearts.starter(), [outside])
    why, *others = ours.quality
    assert (why.code, others) == ("outside-scope", starters.quality)
    assert named in why.message
    same = {"exclude": {"quality"}}
    assert ours.model_dump(**same) == starters.model_dump(**same)
    assert (ours.model.sha256, within.model.name) == (hearts.starter().sha256, "site")
    assert within.abnormal.evidence == "site-calibrated"


def test_a_rare_protocol_is_left_out_of_the_scope():
    cases = hospital(1, 90)
    found = adapted([*(changed(case, position="prone") for case in cases[:5]), *cases[5:]])
    assert {protocol.position for protocol in found.bundle.manifest.scope} == {"upright"}
    assert [entry.why for entry in found.cohort.left_out] == ["out of scope"] * 5


def from_camera(case, camera):
    maps = [
        replace(m, acquisition=m.acquisition.model_copy(update={"camera": camera}))
        for m in case.study.maps
    ]
    return replace(case, study=replace(case.study, maps=tuple(maps)))


def test_a_cohort_from_two_cameras_and_a_third_that_is_declared_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_STUDIES_IN_ALL_REPEATS", 1)
    cases = [from_camera(case, "AB"[row % 2]) for row, case in enumerate(hospital(1, 90))]
    cohort = write(tmp_path / "cohort.csv", cases)
    printed = train("adapt", cohort, "--out", tmp_path / "site", "--same-camera", "C", "B").output
    assert "(camera: A)" in printed
    assert "(camera: B or C)" in printed
    new = hospital(2, 300)[0]
    a, b, c, d = reports(Bundle.read(tmp_path / "site"), [from_camera(new, one) for one in "ABCD"])
    assert {r.maps[0].limits_evidence for r in (a, b, c)} == {"site-calibrated"}
    assert a.abnormal.probability != b.abnormal.probability == c.abnormal.probability
    assert (d.abnormal.evidence, d.model.sha256) == ("simulated", hearts.starter().sha256)


def test_cameras_with_too_few_patients_each_can_be_pooled():
    cases = [from_camera(case, "ABCDEF"[row % 6]) for row, case in enumerate(hospital(1, 90))]
    with pytest.raises(RefusedError, match="declare cameras or tracers the same"):
        scope_of(cases)
    assert len(scope_of(cases, Equivalents(cameras=[("A", other) for other in "BCDEF"]))) == 2


def test_a_cohort_that_is_one_stress_map_short_is_told_which_phase_has_enough():
    cases = hospital(1, 90)
    abnormal, normal = ([c for c in cases if c.labels.abnormal is read] for read in (True, False))
    rest = tuple(polar for polar in normal[0].study.maps if polar.acquisition.phase == "rest")
    half = replace(normal[0], study=replace(normal[0].study, maps=rest))
    with pytest.raises(RefusedError, match=r"enough: rest [^;]* have 0 abnormal and 1 normal"):
        adapted([*abnormal[:10], *normal[1:10], relabelled(half, study_abnormal=False)])


def test_simulated_rows_are_never_patients():
    simulated = hospital(4, 40, origin="simulated")
    bundle = adapted(simulated).bundle
    assert "site-" not in bundle.files["manifest.json"].decode()
    assert {dataset.origin for dataset in bundle.manifest.data} == {"simulated"}
    with pytest.raises(RefusedError, match="too small to calibrate"):
        adapted([*simulated, *hospital(1, 90)[:12]])


def test_many_studies_of_few_patients_are_too_few():
    cases = [with_patient(case, id=f"P{row % 15}") for row, case in enumerate(hospital(1, 90))]
    with pytest.raises(RefusedError, match="10 patients of each class"):
        adapted(cases)


def test_an_enriched_cohort_is_calibrated_to_the_stated_prevalence():
    bundle, fresh = adapted(hospital(1, 90), prevalence=0.1).bundle, hospital(2, 300)
    assert (bundle.manifest.study.prevalence, bundle.manifest.study.threshold) == (0.1, 0.1)

    def mean_in_that_clinic(bundle):
        found = chances(bundle, fresh)
        return 0.1 * found[truth(fresh)].mean() + 0.9 * found[~truth(fresh)].mean()

    assert mean_in_that_clinic(bundle) == pytest.approx(0.1, abs=0.04)
    assert mean_in_that_clinic(site_bundle()) > 0.16


def test_angiography_alone_recalibrates_cad_alone():
    def as_patient(case):
        identity = case.study.identity.model_copy(update={"origin": "patient"})
        return replace(case, study=replace(case.study, identity=identity))

    cases = [as_patient(case) for case in paper_cohort(5, 260)]
    bundle = adapted(cases).bundle
    found = bundle.manifest.validation["cad"].adapted
    assert found.sensitivity == pytest.approx(0.9, abs=0.06)
    assert found.auc_low > 0.6
    [report] = reports(bundle, cases[:1])
    assert {report.cad.evidence, report.vessels["LAD"].cad.evidence} == {"site-calibrated"}
    assert report.abnormal.evidence == "simulated"


def test_fine_tuning_is_kept_only_where_it_helps():
    import torch

    from myopolar_train.models.perfusion.bundle_files import load_network

    def fit(cases):
        plan = Plan.of(cases, scope_of(cases), AdaptOptions())
        assert plan.may_tune
        return adapter.Adapter(hearts.starter(), plan).fit(cases)

    def in_the_lad(case):
        return bool(case.labels.maps[0].abnormal_segments & {1, 2, 7, 8, 13, 14, 17})

    cases = hospital(6, 540, detail=True)
    assert not fit(cases[:270]).tuned
    # These readers mean something else by abnormal, which no calibration can learn.
    cases = [relabelled(case, study_abnormal=in_the_lad(case)) for case in cases]
    manifest, files, tuned = fit(cases)
    assert tuned
    bundle = sealed(manifest, files, cases)
    fresh = hospital(3, 100, detail=True)
    assert auc(chances(bundle, fresh), [*map(in_the_lad, fresh)]).value > 0.9
    inside, outside = reports(bundle, [fresh[0], changed(fresh[0], modality="PET")])
    assert inside.abnormal.evidence == "site-trained"
    assert outside.maps == reports(hearts.starter(), [changed(fresh[0], modality="PET")])[0].maps
    entry, maps = manifest.networks["stress"], torch.randn(3, 2, 460)
    expected = load_network(entry, files)(maps)[0].detach().numpy()
    assert OnnxNetwork(files[entry.file])(maps.numpy())[0] == pytest.approx(expected, abs=1e-3)


def by_territory(case):
    marked = set().union(*(said.abnormal_segments for said in case.labels.maps))
    named = {vessel for vessel, numbers in TERRITORIES.items() if marked.intersection(numbers)}
    return relabelled(case, defect_territories=named)


def test_territories_alone_calibrate_the_result_for_each_vessel():
    cases = [*map(by_territory, hospital(3, 100, detail=True))]
    assert not any(said.abnormal_segments for case in cases for said in case.labels.maps)
    bundle = adapted(cases).bundle
    [report] = reports(bundle, hospital(2, 300)[:1])
    assert {vessel.defect.evidence for vessel in report.vessels.values()} == {"site-calibrated"}
    assert {view.segments_evidence for view in report.maps} == {"simulated"}
    lcx = bundle.manifest.validation["defect_lcx"]
    assert lcx.adapted.brier < 0.5 * lcx.starter.brier
