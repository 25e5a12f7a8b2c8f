import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from myopolar.cohorts.rows import MapLabels, StudyLabels
from myopolar.cohorts.study import Read
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.errors import RefusedError
from myopolar.domain.read import Workstation
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.core.cases import Cohort
from myopolar_train.core.labels import Labels
from myopolar_train.site.evaluation.perfusion import evaluate
from myopolar_train.site.provenance import fitted_on
from myopolar_train.site.provenance import site_bundle as sealed
from tests.inference.hearts import starter
from tests.training.hospital import hospital, relabelled, site_bundle, train, with_patient, write


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    site_bundle().write(folder := tmp_path_factory.mktemp("bundle"))
    return folder


def with_values(case, change):
    maps = tuple(replace(polar, values=change(polar.values)) for polar in case.study.maps)
    return replace(case, study=replace(case.study, maps=maps))


def test_the_page_and_the_json_hold_the_served_figures(bundle, tmp_path):
    *cases, flat, negative, unread = hospital(2, 300)[:123]
    cases = [replace(case, site=f"<b>{case.site}") for case in cases]
    others = [
        with_values(flat, np.ones_like),
        with_values(negative, np.negative),
        relabelled(unread),
    ]
    cohort = write(tmp_path / "new.csv", [*cases, *others])
    assert train("evaluate", bundle, cohort, "--out", tmp_path).exit_code == 0
    found = json.loads((tmp_path / "evaluation.json").read_text())
    assert found["left_out"] == {"nondiagnostic": 1, "refused": 1, "unlabelled": 1}
    assert (found["studies"], found["origin"]) == (120, "patient")
    assert list(found["outputs"]) == ["abnormal"]

    outcomes = PerfusionAnalyser(site_bundle()).analyse([case.study for case in cases])
    served = np.array([outcome.report.abnormal.probability for outcome in outcomes])
    truth = np.array([case.labels.abnormal for case in cases])
    women = np.array([case.study.identity.patient.sex == "F" for case in cases])
    overall, groups = (found["outputs"]["abnormal"][part] for part in ("overall", "groups"))
    assert overall["auc"]["value"] == pytest.approx(roc_auc_score(truth, served), abs=1e-3)
    expected = brier_score_loss(truth[women], served[women])
    assert groups["Women"]["brier"] == pytest.approx(expected, abs=1e-4)
    assert groups["BMI under 30"]["cases"] + groups["BMI 30 or more"]["cases"] == 120
    assert list(overall["rivals"]) == ["starter 2", "TPD", "Summed score", "Lowest segment"]
    assert overall["rivals"]["starter 2"]["brier_difference"]["high"] < 0

    page = (tmp_path / "evaluation.html").read_text()
    assert f"{overall['auc']['value']:.3f}" in page
    assert "Site &lt;b&gt;A" in page
    assert re.findall(r'(?:src|href)="(?!#)([^:]*)', page) == ["data", "data"]
    assert "MRN" not in page + json.dumps(found)


def test_false_positives_are_counted_in_low_likelihood_patients():
    cases = hospital(2, 300)[:30]
    cases = [relabelled(c, cad=row < 10, low_likelihood=row >= 22) for row, c in enumerate(cases)]
    found = evaluate(starter(), Cohort(cases, [])).outputs["cad"].overall
    outcomes = PerfusionAnalyser(starter()).analyse([case.study for case in cases[22:]])
    rate = found.low_likelihood_false_positives
    assert (rate["value"], rate["cases"]) == (np.mean([o.report.cad.positive for o in outcomes]), 8)


def test_fitted_patients_are_refused_or_left_out(bundle, tmp_path):
    cohort = write(tmp_path / "mixed.csv", [*hospital(1, 90)[:2], *hospital(2, 300)[:5]])
    refused = train("evaluate", bundle, cohort, "--out", tmp_path / "out")
    assert refused.exit_code == 1
    assert "2 of these studies (1-0, 1-1)" in refused.output
    assert (
        train("evaluate", "starter", cohort, "--against", bundle, "--out", tmp_path).exit_code == 1
    )
    assert not (tmp_path / "out").exists()
    skipped = train("evaluate", bundle, cohort, "--out", tmp_path / "out", "--skip-fitted")
    assert (
        "5 patients' studies evaluated, 0 refused, 0 nondiagnostic, 2 fitted on" in skipped.output
    )


@pytest.mark.parametrize("form", ["grid", "segments"])
def test_a_patient_is_known_by_maps_or_by_id_and_not_by_a_study_number(form):
    fitted, others = hospital(7, 50, form=form), hospital(8, 50, form=form)
    bundle = sealed(starter().manifest, starter().files, fitted)
    assert not any(b"MRN" in file for file in bundle.files.values())
    rng = np.random.default_rng(0)

    def exported(case):
        jitter = 1 + rng.uniform(-2e-4, 2e-4, (23, 20))
        return with_patient(with_values(case, lambda v: 7 * v * jitter), id=f"new{case.name}")

    renamed = [exported(case) for case in fitted]
    later = with_patient(others[0], id=renamed[0].patient[1])
    assert fitted_on(bundle, [*renamed, later, *others]) == [*renamed, later]
    same_id = with_patient(others[1], id=fitted[1].patient[1])
    assert fitted_on(bundle, [same_id, with_patient(same_id, issuer="elsewhere")]) == [same_id]

    def numbered(cases):
        return [with_patient(replace(c, name=str(n)), id=None) for n, c in enumerate(cases, 1)]

    bundle = sealed(starter().manifest, starter().files, numbered(fitted))
    assert fitted_on(bundle, numbered(others)) == []


VIEWS = [Acquisition(phase="stress"), Acquisition(phase="rest")]


def read(stress=None, rest=None, **study):
    said = [MapLabels(abnormal_segments=numbers) for numbers in (stress, rest)]
    return Read(None, StudyLabels(**study), tuple(zip(VIEWS, said, strict=True)))


def test_readers_are_joined_by_majority_and_a_tie_goes_to_the_first():
    labels = Labels.of([read({1, 2}, ()), read({2, 3}, {2}), read({2, 1}, ())], VIEWS)
    assert labels.abnormal
    assert [said.abnormal_segments for said in labels.maps] == [{1, 2}, set()]
    tie = [read(study_abnormal=False), read(study_abnormal=True)]
    assert [Labels.of(reads, VIEWS).abnormal for reads in (tie, tie[::-1])] == [False, True]


def test_only_what_follows_from_a_label_is_filled_in():
    assert [m.abnormal for m in Labels.of([read(study_abnormal=True)], VIEWS).maps] == [None] * 2
    assert Labels.of([read(study_abnormal=True)], VIEWS[:1]).maps[0].abnormal
    assert Labels.of([read({1})], VIEWS).abnormal is None
    assert Labels.of([read(low_likelihood=True)], VIEWS).cad_vessels == (False,) * 3
    with pytest.raises(RefusedError, match="a vessel is obstructed"):
        Labels.of([read(cad=False, cad_lad=True)], VIEWS)


def in_a_log(case, read, form="volume", **figures):
    """With our EF at 60%."""
    view = {"edv_ml": 100, "esv_ml": 40}
    maps = [
        replace(m, form=form, acquisition=m.acquisition.model_copy(update=view))
        for m in case.study.maps
    ]
    said = {"study_equivocal": True} if read == "equivocal" else {"study_abnormal": read}
    reads = (Read(None, StudyLabels(**said), (), Workstation(**figures)),)
    return replace(case, study=replace(case.study, maps=tuple(maps)), reads=reads)


def test_verdicts_are_counted_by_the_read_and_figures_compared_with_the_workstation(tmp_path):
    cases = hospital(2, 300)[:24]
    served = [o.report for o in PerfusionAnalyser(starter()).analyse([c.study for c in cases])]
    reads = [True, False, "equivocal", None] * 6
    lab = [
        {"sss": report.sss + row % 3, "srs": report.srs, "stress_ef": 50 + row}
        for row, report in enumerate(served)
    ]
    lab[0]["rest_edv_ml"] = 90
    forms = ["volume"] * 20 + ["grid"] * 4
    logged = [in_a_log(c, *each, **f) for c, f, *each in zip(cases, lab, reads, forms, strict=True)]
    result = train("evaluate", "starter", write(tmp_path / "c.csv", logged), "--out", tmp_path)
    found = json.loads((tmp_path / "evaluation.json").read_text())

    for row, read in enumerate(("abnormal", "normal", "equivocal")):
        counts = {verdict: share["count"] for verdict, share in found["verdicts"][read].items()}
        assert +Counter(counts) == Counter(report.verdict for report in served[row::4])
    assert found["outputs"]["abnormal"]["overall"]["cases"] == 12

    figures = found["workstation"]
    assert list(figures) == ["sss", "srs", "sds", "stress_ef", "rest_edv_ml"]
    assert figures["sss"]["bias"]["value"] == pytest.approx(-1)
    assert figures["srs"]["correlation"]["low"] < 0.9995 < figures["srs"]["correlation"]["value"]
    ef = figures["stress_ef"]
    assert (ef["bias"]["value"], ef["unmeasured"], ef["correlation"]) == (0.5, 4, None)
    assert figures["rest_edv_ml"]["bias"] is None
    assert "SSS, ours minus the workstation's, in 24 studies: bias -1.0" in result.output
    assert (tmp_path / "evaluation.html").read_text().count("Bland–Altman plot") == 4
