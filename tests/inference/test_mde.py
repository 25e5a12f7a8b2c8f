from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from benchmarks.accuracy.mde import abdomens
from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import ENHANCED, ISCHAEMIC, PATTERNS, MdeStudy, Stack
from myopolar.domain.patient import StudyIdentity
from myopolar.domain.report import Finding
from myopolar.imaging.mde.locating import is_ventricle
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar.inference.mde.opinions import opine
from myopolar.inference.mde.scoring import SliceScores
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.core.mri_cases import ring_of
from myopolar_train.simulation.mri.studies import other_contrast, simulate
from myopolar_train.site.cohort.mri_folders import LabelledFolder, read_folder
from myopolar_train.site.evaluation.mde import evaluate
from tests.mri import healthy, infarct


@cache
def starter():
    return Bundle.read(STARTERS["mde"])


@cache
def analyser():
    return MdeAnalyser(starter(), "cpu")


def analysed(stack, pixels=None, by=None):
    if pixels is not None:
        stack = replace(stack, pixels=np.asarray(pixels, np.float32))
    return (by or analyser()).analyse([MdeStudy(StudyIdentity(), stack)])[0]


def enhancement(outcome):
    return [one.enhancement for one in outcome.report.slices]


def test_an_infarct_is_reported_with_every_class_and_simulated_evidence():
    outcome = analysed(infarct())
    report = outcome.report
    assert (report.abnormal.positive, report.abnormal.evidence) == (True, "simulated")
    assert "transmural on slice" in report.impression
    assert "infarction" in report.impression
    assert report.verdict == "abnormal"
    assert len(outcome.display.slices) == len(report.slices) == 8
    for one in report.slices:
        assert tuple(one.probabilities) == PATTERNS
        assert sum(one.probabilities.values()) == pytest.approx(1, abs=1e-6)


def test_a_healthy_heart_has_no_enhancement():
    report = analysed(healthy()).report
    assert (report.verdict, report.abnormal.positive) == ("normal", False)
    assert report.impression == "Normal study. No late enhancement on the 8 slices."


def test_a_stack_with_a_gap_or_too_few_slices_is_not_normal():
    gap = Finding(code="missing-slices", message="There is a gap.")
    [outcome] = analyser().analyse([MdeStudy(StudyIdentity(), healthy(), findings=(gap,))])
    assert gap.message in outcome.report.impression
    for report in (outcome.report, analysed(healthy(), healthy().pixels[2:6]).report):
        assert (report.verdict, report.abnormal.positive) == ("equivocal", False)
        assert report.impression.startswith("Equivocal study.")


@pytest.mark.parametrize("seed", range(4))
def test_the_ventricle_is_found_anywhere_in_a_wide_field(seed):
    case = simulate(5_000_000 + seed, "subendocardial", side=256)
    true_mm = np.array([ring_of(mask, case.stack.spacing_mm)[:2] for mask in case.masks])
    found = np.array([one.centre for one in analysed(case.stack).report.slices])
    assert np.median(np.linalg.norm(found * case.stack.spacing_mm - true_mm, axis=1)) < 2


def test_scale_offset_orientation_and_pixel_size_do_not_matter():
    stack, expected = infarct(), enhancement(analysed(infarct()))
    assert enhancement(analysed(stack, 900 * stack.pixels + 2048)) == pytest.approx(
        expected, abs=0.01
    )
    turned = analysed(stack, stack.pixels[::-1].transpose(0, 2, 1))
    assert enhancement(turned)[::-1] == pytest.approx(expected, abs=0.15)
    step_mm = stack.spacing_mm[0]
    finer = Stack(ndimage.zoom(stack.pixels, (1, 2, 1.5)), (step_mm / 2, step_mm / 1.5))
    assert enhancement(analysed(finer)) == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("spread", [0, 5])
def test_a_nondiagnostic_slice_is_never_counted_as_normal(spread):
    pixels = healthy().pixels.copy()
    pixels[3] = np.random.default_rng(0).normal(0, spread, pixels[3].shape)
    report = analysed(healthy(), pixels).report
    spoilt = report.slices[3]
    assert (spoilt.pattern, spoilt.enhancement) == ("nondiagnostic", None)
    assert spoilt.probabilities["none"] < 0.1
    assert report.verdict == "equivocal"
    assert "7 readable slices" in report.impression
    assert "not excluded on nondiagnostic slice 4" in report.impression


@pytest.mark.parametrize("kind", ["blank", "noise", "blobs", "stripes", "negative"])
def test_a_stack_with_no_readable_ventricle_gets_no_probability(kind):
    noise = np.random.default_rng(1).normal(size=healthy().pixels.shape)
    pixels = {
        "blank": 0 * noise,
        "noise": noise,
        "blobs": ndimage.gaussian_filter(noise, (0, 5, 5)),
        "stripes": np.sin(np.arange(noise.shape[2]) / 5) + 0.1 * noise,
        "negative": -healthy().pixels,
    }[kind]
    outcome = analysed(healthy(), pixels)
    assert (outcome.status, outcome.report) == ("nondiagnostic", None)
    assert "cannot be read" in outcome.reason


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("wall", "blood"), [(0.6, 1), (0.85, 1), (1, 0.15)])
def test_a_stack_whose_wall_is_not_nulled_gets_no_opinion_on_any_scale(seed, wall, blood):
    stack = other_contrast(seed, wall, blood)
    for pixels in (stack.pixels, 40 * stack.pixels + 2048):
        outcome = analysed(stack, pixels)
        assert (outcome.status, outcome.report) == ("nondiagnostic", None)
        assert "the wall is not nulled" in outcome.reason


def test_padding_round_a_phase_sensitive_image_is_not_taken_for_air():
    stored = 2048 + 200 * infarct().pixels
    padded = np.pad(stored, ((0, 0), (0, 40), (0, 40)))
    assert analysed(infarct(), padded).report.abnormal.positive


def test_an_abdomen_with_no_heart_is_seldom_reported_on_and_a_heart_always(real_data):
    cases = read_folder(real_data / "emidec").cases
    statuses = [analysed(stack).status for stack in abdomens(cases)]
    assert len(statuses) == 40
    assert statuses.count("nondiagnostic") >= 39
    assert {analysed(case.stack).status for case in cases} == {"done"}


@pytest.mark.parametrize(
    ("outside", "wall", "scar", "readable", "expected"),
    [
        (0.04, 0.96, 0, 1, True),
        (0.04, 0.48, 0.48, 1, True),
        (0.2, 0.8, 0, 1, False),
        (0.04, 0.96, 0, 0.2, False),
    ],
)
def test_a_vague_outline_overrules_the_votes_but_doubt_about_scar_does_not(
    outside, wall, scar, readable, expected
):
    votes = np.ones((5, 4, 9, 9))
    tissues = np.broadcast_to(np.reshape([outside, 0, wall, scar], (4, 1, 1)), (5, 4, 32, 32))
    assert is_ventricle(votes, tissues, np.full(5, readable)) is expected


def test_one_slice_is_read_and_called_partial():
    report = analysed(healthy(), healthy().pixels[4:5]).report
    assert [finding.code for finding in report.quality] == ["partial-coverage"]
    assert "only part of the ventricle" in report.impression


def test_a_model_never_reports_a_class_that_it_was_not_trained_on():
    classes = dict.fromkeys(["none", *ISCHAEMIC], "site-trained") | {"nondiagnostic": "simulated"}
    calibration = starter().mde.calibration.model_copy(update={"classes": classes})
    manifest = starter().mde.model_copy(update={"calibration": calibration})
    narrow = MdeAnalyser(Bundle.seal(manifest, starter().files))
    stack = simulate(5_000_011, "midwall").stack
    assert "midwall on" in analysed(stack).report.impression
    report = analysed(stack, by=narrow).report
    assert all(one.probabilities.keys() == classes.keys() for one in report.slices)
    assert {one.pattern for one in report.slices} <= classes.keys()
    assert "does not look for focal, epicardial or midwall" in report.impression


@given(arrays(float, st.tuples(st.integers(1, 12), st.just(7)), elements=st.floats(-40, 40)))
def test_slices_and_study_never_contradict_each_other(logits):
    calibration = starter().mde.calibration
    found = opine(SliceScores([], logits, logits, np.zeros(len(logits), bool)), calibration)
    assert found.probabilities.sum(1) == pytest.approx(1)
    assert found.probabilities.min() >= 0
    assert found.enhancement.max() <= found.study
    if set(found.patterns) & set(ENHANCED):
        assert found.study >= calibration.study.threshold


def test_a_bundle_of_the_other_kind_is_refused():
    with pytest.raises(RefusedError, match="reads mde studies, not perfusion"):
        PerfusionAnalyser(starter())
    with pytest.raises(RefusedError, match="reads perfusion studies, not mde"):
        MdeAnalyser(Bundle.read(STARTERS["perfusion"]))


def test_the_starter_is_small_and_saw_no_patient():
    assert sum(map(len, starter().files.values())) < 3_000_000
    assert {data.origin for data in starter().manifest.data} == {"simulated"}


def test_the_starter_finds_scar_in_patients_also_off_centre(real_data):
    cases = read_folder(real_data / "emidec").cases[::2]
    outputs = evaluate(starter(), LabelledFolder(cases, "rule-derived")).evaluation.outputs
    assert all(output.overall.auc["value"] >= 0.9 for output in outputs.values())
