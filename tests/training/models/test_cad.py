"""The cohorts, strategies and network of Miller et al., 2023."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner

from myopolar.cohorts.measures import auc
from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import TERRITORIES
from myopolar.domain.errors import RefusedError
from myopolar.imaging.grid import resample
from myopolar.imaging.segments import segment_means
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.cad import CadInput, CadModel
from myopolar_train.cli import main
from myopolar_train.models.cad.calibration import sensitive_threshold
from myopolar_train.models.cad.examples import CadExamples
from myopolar_train.models.cad.network import CadNet
from myopolar_train.models.cad.strategies import STRATEGIES, balance, rotated
from myopolar_train.models.cad.training import cross_validate, logits, splits, train
from myopolar_train.papers.miller import site_cohort
from myopolar_train.papers.miller.comparison import compare_strategies
from myopolar_train.simulation.maps.cad_cohort import paper_cohort, simulate_cad_cases
from myopolar_train.simulation.maps.cad_populations import EXTERNAL, TRAINING, draw_people
from myopolar_train.site.cohort.loading import load_cases
from tests.inference.hearts import analyser, starter


def load_cad_network(bundle):
    weights = safetensors.torch.load(bundle.files[bundle.perfusion.cad.weights])
    network = CadNet(reads_rest="response.log" in weights)
    network.load_state_dict(weights)
    return network


def served_scores(bundle, examples):
    network = bundle.perfusion.cad
    model = CadModel(network, bundle.files[network.file])
    return model.scores([*map(CadInput, examples.maps, examples.covariates)]).logits


@pytest.fixture(scope="module")
def cohort():
    return CadExamples.of(starter(), paper_cohort(31))


@pytest.fixture(scope="module")
def training(cohort):
    return cohort[np.array([case.site != "D" for case in cohort.cases]) & ~cohort.low_likelihood]


@pytest.fixture(scope="module")
def from_a_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cad") / "cohort.csv"
    arguments = ["simulate", "--cad", "--studies", "200", "--seed", "7", "--out", str(path)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    return load_cases(path).cases


@pytest.mark.parametrize("population", [TRAINING, EXTERNAL])
def test_people_match_the_papers_tables(population):
    people = draw_people(np.random.default_rng(0), population, 20 * population.size)
    counts = np.bincount(people.obstructed.sum(axis=1))[1:] / 20
    assert counts == pytest.approx(population.by_vessel_count, abs=0.1)
    assert people.obstructed.sum(axis=0) / 20 == pytest.approx(population.by_vessel, abs=0.2)
    assert people.low_likelihood.sum() / 20 == population.low_likelihood
    assert people.female.sum() / 20 == pytest.approx(population.women, rel=0.04)
    assert (people.age.mean(), people.age.std()) == pytest.approx(population.age, abs=0.4)
    assert np.percentile(people.bmi, (25, 50, 75)) == pytest.approx(population.bmi, abs=0.4)


def test_tpd_finds_cad_about_as_well_as_in_the_paper(cohort, training):
    angiography = cohort[~cohort.low_likelihood]
    for tpd in angiography.tpd.T:
        assert auc(tpd, angiography.cad).value == pytest.approx(0.83, abs=0.03)
    assert np.percentile(training.tpd[:, 0], (25, 50, 75)) == pytest.approx(
        TRAINING.supine_tpd, abs=1.6
    )
    assert np.mean(training.tpd[training.cad, 0] < 3) > 0.07


def test_a_cohort_file_gives_back_the_simulated_cohort(from_a_file):
    read, drawn = (
        CadExamples.of(starter(), cases) for cases in (from_a_file, paper_cohort(7, 200))
    )
    assert {(case.site, case.origin) for case in read.cases} == {(s, "simulated") for s in "ABCD"}
    assert read.maps == pytest.approx(drawn.maps, abs=1e-4)
    assert (read.covariates == drawn.covariates).all()
    assert (read.truth == drawn.truth).all()
    assert (read.low_likelihood == drawn.low_likelihood).all()


def test_model_1_weighs_the_classes_equally(training):
    balanced = balance(training, "weighted", np.random.default_rng(0))
    assert (balanced.maps == training.maps).all()
    assert np.average(balanced.truth[:, 0], weights=balanced.weights[:, 0]) == pytest.approx(0.5)


@pytest.mark.parametrize(("strategy", "near_normal"), [("oversampled", 0), ("low-likelihood", 1)])
def test_models_2_and_3_add_rotated_copies_up_to_half(training, strategy, near_normal):
    numbered = replace(training, covariates=np.arange(len(training))[:, None])
    balanced = balance(numbered, strategy, np.random.default_rng(0))
    sources = balanced.covariates[len(training) :, 0]
    assert balanced.truth[:, 0].mean() == 0.5
    assert (balanced.weights == 1).all()
    assert not training.cad[sources].any()
    assert (training.tpd[sources, 0] < 2).all() == near_normal
    copies, originals = balanced.maps[len(training) :], training.maps[sources]
    moved = np.abs(copies - originals).sum(axis=(1, 2, 3))
    most = np.abs(rotated(originals, 10) - originals).sum(axis=(1, 2, 3))
    assert (moved > 0).all()
    assert (moved <= most * 1.001).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_186_are_drawn_on_only_as_far_as_half(cohort, strategy):
    sites = cohort[np.array([case.site != "D" for case in cohort.cases])]
    sites = sites[np.argsort(sites.low_likelihood, kind="stable")]
    numbered, rng = replace(sites, covariates=np.arange(1014)[:, None]), np.random.default_rng(0)
    epochs = [balance(numbered, strategy, rng, spare=186) for _ in range(3)]
    for balanced in epochs:
        assert np.average(balanced.truth, 0, balanced.weights)[0] == pytest.approx(0.5)
        assert (balanced.covariates[:828, 0] == np.arange(828)).all()
    first, *_, last = (set(balanced.covariates[828:, 0]) for balanced in epochs)
    assert (max(first, default=0) >= 828) == (first != last) == (strategy != "weighted")


def test_a_rotation_of_one_sector_is_a_roll():
    maps = np.random.default_rng(0).random((2, 23, 20))
    assert rotated(maps.reshape(2, -1), 18) == pytest.approx(np.roll(maps, 1, -1).reshape(2, -1))


def test_unlabelled_arteries_do_not_lower_their_prevalence(training):
    truth = training.truth.copy()
    truth[np.flatnonzero(training.cad)[::2], 1:] = np.nan
    whole, partial = (
        balance(replace(training, truth=t), "weighted", np.random.default_rng(0))
        for t in (training.truth, truth)
    )
    assert np.average(partial.truth, 0, partial.weights) == pytest.approx(
        np.average(whole.truth, 0, whole.weights), abs=0.03
    )


def test_folds_part_no_patient_and_test_each_once(training):
    cases = [replace(c, patient=("", str(row % 700))) for row, c in enumerate(training.cases)]
    every = list(splits(replace(training, cases=cases), seed=0))
    assert sorted(np.concatenate([split.test for split in every])) == list(range(len(cases)))
    for split in every:
        assert sum(len({cases[row].patient for row in rows}) for rows in split[:3]) == 700
        assert [len(rows) / len(cases) for rows in split[:3]] == pytest.approx(
            (0.6, 0.2, 0.2), abs=0.03
        )
        assert training.cad[split.test].mean() == pytest.approx(0.629, abs=0.04)


def test_the_186_with_a_low_likelihood_join_the_training_of_models_2_and_3_alone(cohort):
    sites = cohort[np.array([case.site != "D" for case in cohort.cases])]
    split = next(splits(sites, 0))
    assert (sum(map(len, split[:3])), len(split.augmenting)) == (828, 186)
    assert sites.low_likelihood[split.augmenting].all()
    without = split._replace(augmenting=split.augmenting[:0])
    losses = [
        {train(sites, each, strategy, 0, 1).validation_loss for each in (split, without)}
        for strategy in STRATEGIES
    ]
    assert [len(pair) for pair in losses] == [1, 2, 2]
    assert len(set.union(*losses)) == 5


def test_a_site_with_no_clear_angiogram_trains_on_its_low_likelihood_patients(cohort):
    site = cohort[cohort.cad | cohort.low_likelihood]
    assert all(site.low_likelihood[rows].any() for rows in next(splits(site, 0))[:3])


def test_it_learns_repeatably_and_nothing_from_shuffled_labels(cohort, training):
    split = next(splits(training, 0))
    first, again = (train(training, split, "weighted", 0, epochs=4) for _ in range(2))
    assert first.validation_loss == again.validation_loss
    test = training[split.test]
    assert auc(logits(first.network, test)[:, 0], test.cad).value > 0.8
    shuffled = replace(training, truth=np.random.default_rng(0).permutation(training.truth))
    scores = np.empty(len(shuffled))
    for split, network, _ in cross_validate(shuffled, "weighted", 0, epochs=2):
        scores[split.test] = logits(network, shuffled[split.test])[:, 0]
    chance = auc(scores, shuffled.cad)
    assert chance.low < 0.5 < chance.high


def test_the_threshold_is_the_highest_with_90_per_cent_sensitivity():
    probabilities = np.arange(1, 21) / 21
    scores = np.log(probabilities / (1 - probabilities))
    assert sensitive_threshold(np.append(scores, -9), np.arange(21) < 20) == round(3 / 21, 3)


def test_served_grad_cam_and_segment_map_are_autograds():
    cases = [*simulate_cad_cases(np.random.default_rng(5), TRAINING, 40, "cam", varied=True)]
    examples, network = CadExamples.of(starter(), cases), load_cad_network(starter())
    features = network.features(torch.tensor(examples.maps), torch.tensor(examples.covariates))
    scores, _ = network.head(features, torch.tensor(examples.covariates))
    assert served_scores(starter(), examples) == pytest.approx(scores.detach().numpy(), abs=1e-4)
    [gradient] = torch.autograd.grad(scores[:, 0].sum(), features)
    cams = (gradient.mean(dim=(2, 3), keepdim=True) * features).sum(dim=1).relu().detach().numpy()
    assert cams.any(axis=(1, 2)).mean() > 0.9
    outcomes = analyser().analyse([case.study for case in examples.cases])
    for cam, outcome in zip(cams, outcomes, strict=True):
        attention = resample(cam.astype(float), Layout())
        attention /= attention.max() or 1
        served = outcome.report
        assert np.array(served.cad.attention) == pytest.approx(attention, abs=0.0051)
        for vessel, numbers in TERRITORIES.items():
            means = segment_means(attention)[np.subtract(numbers, 1)]
            expected = served.vessels[vessel].cad.probability * means / max(means.max(), 1e-6)
            assert [served.cad.segments[n - 1] for n in numbers] == pytest.approx(
                expected, abs=6e-4
            )


def test_more_loss_anywhere_never_lowers_a_logit(training):
    maps = torch.tensor(training.maps[:30], requires_grad=True)
    for scores in load_cad_network(starter())(maps, torch.tensor(training.covariates[:30])).T:
        [gradient] = torch.autograd.grad(scores.sum(), maps, retain_graph=True)
        assert -1e-7 <= gradient.min() < gradient.max()


def test_a_site_with_no_labelled_arteries_fits_and_serves_its_own_network(from_a_file):
    def as_patient(case):
        identity = case.study.identity.model_copy(update={"origin": "patient"})
        vessels = (None,) * 3 if case.labels.cad else case.labels.cad_vessels
        labels = replace(case.labels, cad_vessels=vessels)
        return replace(case, study=replace(case.study, identity=identity), labels=labels)

    cases = [*map(as_patient, from_a_file)]
    bundle = site_cohort.fit_cad_bundle(cases, seed=0, epochs=3)
    examples = CadExamples.of(bundle, cases)
    assert served_scores(bundle, examples) == pytest.approx(
        logits(load_cad_network(bundle), examples), abs=1e-4
    )
    [outcome] = PerfusionAnalyser(bundle, "cpu").analyse([cases[0].study])
    found = outcome.report
    assert (found.cad.evidence, found.cad.provisional) == ("site-trained", True)
    assert found.abnormal.evidence == "simulated"
    assert found.vessels["LAD"].cad is None
    assert not any("CAD" in entry.description for entry in bundle.perfusion.data)


def test_the_comparison_holds_out_the_site_with_low_likelihood_patients(from_a_file):
    tables = site_cohort.compare_on_cohort(from_a_file, seed=0, epochs=1)
    assert "Trained on 133 studies and tested on 67, holding out site D" in tables["cad-strategies"]
    assert "Model 3 (simulated)" in tables["cad-strategies"]
    [row] = (line for line in tables["cad-strategies"].splitlines() if "score, women" in line)
    *ours, paper = row.strip("| ").split(" | ")[1:]
    assert [0 < float(score) < 0.4 for score in ours] == [True] * 3
    assert paper == "0.124 / – / 0.084"


def test_cohorts_that_cannot_be_trained_on_are_refused(cohort, training):
    unlabelled = [replace(c, labels=replace(c.labels, cad=None)) for c in cohort.cases[:5]]
    one_site = cohort[np.array([case.site == "A" for case in cohort.cases])]
    rng = np.random.default_rng(0)
    for attempt, cause in (
        (lambda: CadExamples.of(starter(), unlabelled), "Add the angiography results"),
        (lambda: cross_validate(training[np.arange(15)], "weighted", 0), "needs 10 of each"),
        (lambda: compare_strategies(one_site, None, 0), "sites are A"),
        (lambda: compare_strategies(cohort, "E", 0), "sites are A, B, C, D"),
        (lambda: balance(training[training.tpd[:, 0] > 2], "low-likelihood", rng), "TPD under 2%"),
    ):
        with pytest.raises(RefusedError, match=cause):
            attempt()
