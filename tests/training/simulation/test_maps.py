from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.accuracy.pages import rewrite
from myopolar.cohorts.reader import read_cohort
from myopolar.imaging.segments import segment_means
from myopolar.intake.paths import read_paths
from myopolar.intake.perfusion import read
from myopolar_train.cli import main
from myopolar_train.simulation.maps.fields import Draw
from myopolar_train.simulation.maps.lesions import widespread_ischaemia
from myopolar_train.simulation.maps.studies import simulate
from tests.inference.hearts import analyser

SAMPLES = Path(__file__).parents[3] / "samples"


def run(*arguments):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments])
    assert result.exit_code == 0, result.output


def test_widespread_ischaemia_never_takes_more_than_all_the_uptake():
    stress, rest = widespread_ischaemia(
        draw := Draw(np.random.default_rng(0), 4000), draw.chance(1)
    )
    assert 0.5 < (stress.shape * stress.depth).max() < 0.7
    assert (rest.depth < stress.depth).all()


def test_the_truth_matches_the_maps():
    simulated = simulate(np.random.default_rng(0), 1000)
    stress, rest = simulated.maps["stress"], simulated.maps["rest"]
    assert 0.42 < stress.abnormal.mean() < 0.53
    assert 0.2 < rest.abnormal.mean() < stress.abnormal.mean()
    uptake = segment_means(stress.values)
    assert uptake[stress.segments].mean() < 0.8 * uptake[~stress.segments].mean()


@pytest.mark.parametrize("studies", [1, 30])
def test_a_simulated_cohort_reads_back_with_its_truth(tmp_path, studies):
    run("simulate", "--out", tmp_path / "new" / "cohort.csv", "--studies", studies, "--seed", 5)
    cohort = read_cohort(tmp_path / "new" / "cohort.csv")
    simulated = simulate(np.random.default_rng(5), studies)
    assert len(cohort) == studies
    for row, entry in enumerate(cohort):
        loaded, labels = entry.load(), entry.reads[0]
        assert (entry.origin, loaded.identity.patient.sex) == ("simulated", simulated.sexes[row])
        assert labels.study.study_abnormal == simulated.abnormal[row]
        for polar in loaded.maps:
            truth = simulated.maps[polar.acquisition.phase]
            assert polar.values / polar.values.max() == pytest.approx(truth.values[row], abs=1e-3)
            numbers = set(np.flatnonzero(truth.segments[row]) + 1)
            assert labels.of(polar.acquisition).abnormal_segments == numbers


def test_the_shipped_samples_are_what_the_command_writes(tmp_path):
    run("samples", tmp_path)
    for path in tmp_path.iterdir():
        phase = None if path.suffix == ".json" else "stress"
        written, shipped = (read(read_paths([p], phase)) for p in (path, SAMPLES / path.name))
        assert written.maps[0].values == pytest.approx(shipped.maps[0].values, abs=0.11)


@pytest.mark.parametrize(
    ("name", "patterns"),
    [("normal", {}), ("lad-ischaemia", {"LAD": "reversible"}), ("rca-scar", {"RCA": "fixed"})],
)
def test_each_sample_shows_what_its_name_says(name, patterns):
    sample = read(read_paths([SAMPLES / f"{name}.json"]))
    found = analyser().analyse([sample])[0].report
    assert sample.identity.origin == "simulated"
    assert {n: v.pattern for n, v in found.vessels.items() if v.defect.positive} == patterns
    assert found.quality == []


def test_only_the_measured_tables_of_a_page_are_rewritten():
    page = "Text\n<!-- a -->\nold\n<!-- end -->\n<!-- b -->\nkept\n<!-- end -->\n"
    assert rewrite(page, {"a": "new"}) == page.replace("old", "new")


def test_one_camera_sends_grids_with_a_normal_map_of_its_own():
    def normal(patients, camera):
        studies = simulate(np.random.default_rng(patients), 400, camera=camera)
        assert not studies.segmental.any()
        return studies.maps["stress"].values[~studies.maps["stress"].abnormal].mean(axis=0)

    one = normal(0, camera=0)
    assert np.abs(one - normal(0, camera=1)).mean() > 2 * np.abs(one - normal(1, camera=0)).mean()
