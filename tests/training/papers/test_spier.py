import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from myopolar.cohorts.measures import auc
from myopolar.imaging.segments import SHARES
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.cli import main
from myopolar_train.papers.spier.bundling import in_proportion
from myopolar_train.papers.spier.comparison import compare_networks
from myopolar_train.papers.spier.localization import paper_occlusion, search_threshold
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.reader_agreement import reader_agreement
from myopolar_train.papers.spier.training import train
from myopolar_train.simulation.maps.files import write_simulated_cohort
from myopolar_train.site.cohort.loading import load_cases
from tests.inference.hearts import NORMAL, positive_vessels, starter, study, view, with_defect


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    torch.set_num_threads(1)
    path = tmp_path_factory.mktemp("spier") / "cohort.csv"
    write_simulated_cohort(path, 400, seed=7)
    return path


@pytest.fixture(scope="module")
def maps(cohort):
    return SingleMaps.of(load_cases(cohort).cases)


def edited(cohort, name, edit):
    """A copy of the cohort file whose rows went through `edit`."""
    rows = edit(list(csv.DictReader(cohort.read_text("utf-8-sig").splitlines())))
    path = cohort.with_name(f"{name}.csv")
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def area(maps, epochs=30):
    return auc(compare_networks(maps, {"fcn": epochs}, seed=0).trials["fcn"].logits, maps.abnormal)


def unmarked(maps, **changes):
    return replace(maps, segments=np.zeros_like(maps.segments), **changes)


def test_true_labels_are_learned_and_shuffled_ones_give_chance(maps):
    assert area(unmarked(maps)).low > 0.8
    stress = maps.at("stress")
    found = area(unmarked(stress, abnormal=np.random.default_rng(0).permutation(stress.abnormal)))
    assert found.low < 0.5 < found.high


def test_a_patient_seen_twice_is_never_on_both_sides(maps):
    """Each patient has one map five times, with a random label that only a leak could give away."""
    once = maps.at("stress")[np.arange(60)]
    once = unmarked(once, abnormal=np.random.default_rng(1).random(60) < 0.5)
    repeated = once[np.tile(np.arange(60), 5)]
    sources = [
        (replace(case, name=f"{row}"), at) for row, (case, at) in enumerate(repeated.sources)
    ]
    strangers = [(replace(case, patient=("", case.name)), at) for case, at in sources]
    assert area(replace(repeated, sources=strangers), epochs=100).value > 0.9
    assert area(replace(repeated, sources=sources), epochs=100).value < 0.65


def test_the_seed_decides_the_weights(maps):
    first, again, other = (train("fcn", maps, 1, seed, "").head[1].weight for seed in (1, 1, 2))
    assert first.equal(again)
    assert not first.equal(other)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-5, 5), st.booleans()), min_size=1))
def test_no_threshold_agrees_better_than_the_searched_one(pairs):
    scores, truth = map(np.array, zip(*pairs, strict=True))
    best = max(np.sum((scores >= threshold) == truth) for threshold in scores)
    assert np.sum((scores >= search_threshold(scores, truth)) == truth) == best


def test_kappa_is_cohens(cohort):
    def two_readers(rows):
        said = [("1", "1"), ("1", "1 4"), ("1", "none"), ("none", "none")]
        blank = {"abnormal": "", "study_abnormal": ""}
        return [
            row | blank | {"reader": reader, "abnormal_segments": segments}
            for row, pair in zip(rows[::2], said, strict=False)
            for reader, segments in zip("AB", pair, strict=True)
        ]

    [found] = reader_agreement(
        SingleMaps.of(load_cases(edited(cohort, "readers", two_readers)).cases)
    )
    assert (found.readers, found.maps_read, found.maps_marked) == (("A", "B"), 4, 3)
    # Each reader marks 3 of 51 segments, in 3 of 9 territories, and they share 2.
    assert (found.maps, found.segments, found.territories) == pytest.approx((0.5, 31 / 48, 0.5))


def test_compare_writes_the_papers_tables_and_the_frequency_maps(cohort, tmp_path):
    path = edited(
        cohort, "twice", lambda rows: [r | {"reader": n} for r in rows[:300] for n in "AB"]
    )
    result = run("compare", path, "--network", "fcn", "--epochs", 5, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    page = (tmp_path / "tables.md").read_text("utf-8")
    assert all(f"## Table {number}" in page for number in (1, 2, 3, 4))
    assert "| FCN | 212,982 | 212,982 | 64 | 5 | 70 |" in page
    assert "| A and B (simulated) | 300 | 1.00 |" in page
    assert "Ours (patients)" not in page
    assert (tmp_path / "frequency-maps.png").read_bytes().startswith(b"\x89PNG")


def fitted(cohort, folder):
    result = run("fit", cohort, "--network", "fcn", "--out", folder)
    assert result.exit_code == 0, result.output
    return Bundle.read(folder)


def test_fit_gives_a_bundle_that_finds_a_defect_and_calls_simulation_simulated(cohort, tmp_path):
    bundle = fitted(cohort, tmp_path)
    studies = [
        study(view("stress", values), view("rest", NORMAL))
        for values in (NORMAL, with_defect("RCA", 0.6))
    ]
    normal, diseased = (ended.report for ended in PerfusionAnalyser(bundle, "cpu").analyse(studies))
    assert diseased.model.name == "spier-fcn"
    assert (positive_vessels(normal), positive_vessels(diseased)) == ([], ["RCA"])
    assert "site-" not in bundle.manifest.model_dump_json()
    calibration = bundle.manifest.networks["stress"].map
    assert calibration.positives + calibration.negatives == pytest.approx(100, abs=2)


def test_evidence_rises_only_for_the_outputs_that_had_labels(cohort, tmp_path):
    def stress_reads(rows):
        changes = {"origin": "patient", "abnormal_segments": ""}
        return [row | changes for row in rows if row["phase"] == "stress"]

    bundle = fitted(edited(cohort, "stress", stress_reads), tmp_path)
    stress, rest = (bundle.manifest.networks[phase] for phase in ("stress", "rest"))
    assert stress.map.evidence == "site-trained"
    others = stress.vessels, stress.segments, rest.map, bundle.manifest.study
    assert {calibration.evidence for calibration in others} == {"simulated"}
    assert bundle.files[rest.file] == starter().files[rest.file]


def test_unread_maps_of_abnormal_studies_do_not_lower_the_prevalence(cohort, maps):
    def half_read(rows):
        blank = {"abnormal": "", "abnormal_segments": ""}
        return rows[:400] + [row | blank for row in rows[400:]]

    cases = load_cases(edited(cohort, "half", half_read)).cases
    known, true = SingleMaps.of(cases), maps.abnormal.mean()
    assert known.abnormal.mean() < true - 0.08
    assert in_proportion(known, cases).abnormal.mean() == pytest.approx(true, abs=0.03)


def test_a_network_that_learned_nothing_is_not_written(cohort, tmp_path):
    def shuffled(rows):
        labels = np.random.default_rng(0).integers(2, size=len(rows))
        blank = {"abnormal_segments": "", "study_abnormal": ""}
        return [row | blank | {"abnormal": label} for row, label in zip(rows, labels, strict=True)]

    result = run("fit", edited(cohort, "shuffled", shuffled), "--network", "fcn", "--out", tmp_path)
    assert result.exit_code == 1
    assert "no better than chance" in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["fit", "compare"])
@pytest.mark.parametrize("rows", [2, 24])
def test_a_small_cohort_is_refused(cohort, tmp_path, command, rows):
    path = edited(cohort, "small", lambda every: every[:rows])
    result = run(command, path, "--network", "fcn", "--out", tmp_path)
    assert result.exit_code == 1
    assert "Fill in `abnormal` for more" in result.output


def test_the_papers_occlusion_gives_a_segment_one_value_and_leaves_the_rest():
    rng, fed = np.random.default_rng(0), []
    given, healthy = rng.uniform(20, 80, (2, 460)), rng.uniform(1, 9, (5, 460))

    def forward(channels):
        fed.append(channels.reshape(2, 17, 460))
        return [np.arange(34.0)]

    assert paper_occlusion(forward, given, healthy)[0, :2] == pytest.approx([0.5, 0.7311], abs=1e-4)
    changed = ~np.isclose(fed[0][1], given[1] / given[1].max(), rtol=1e-6)
    assert (changed.sum(axis=0) == 1).all()
    assert changed[SHARES > 0.51].all()
    for variant, nodes in zip(fed[0][1], changed, strict=True):
        mean = np.mean([one[nodes] / one.max() for one in healthy])
        assert variant[nodes] == pytest.approx(mean)


def test_training_goes_on_from_its_own_checkpoint_and_no_other(maps, tmp_path, monkeypatch):
    def weights(given):
        return train("fcn", given, 1, 0, "", tmp_path).head[1].weight

    first = weights(maps)
    assert not weights(replace(maps, abnormal=~maps.abnormal)).equal(first)
    monkeypatch.setattr(torch.optim.SGD, "step", lambda _: pytest.fail("It trained again."))
    assert weights(maps).equal(first)
