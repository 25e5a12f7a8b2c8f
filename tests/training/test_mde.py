import json
import subprocess

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import PATTERNS
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar.inference.mde.scoring import score
from myopolar_train.cli import main
from myopolar_train.mde.cases import Tissue, infarct_pattern
from myopolar_train.mde.confusion import Confusion
from myopolar_train.mde.crossvalidation import split
from myopolar_train.mde.folders import read_folder
from myopolar_train.mde.model import Model
from myopolar_train.mde.networks.paper import PRESETS
from myopolar_train.mde.simulation.files import write_sample
from myopolar_train.mde.simulation.studies import simulate
from myopolar_train.mde.tuning import Recipe
from tests.mri import dicom_files, infarct, nifti, series
from tests.sites import SAMPLES

# Ohta et al. (2019), Tables E1 and E2: the network's class down, the reference across.
ALEXNET = [
    [831, 42, 12, 52, 11, 22, 22],
    [23, 72, 5, 15, 0, 4, 6],
    [7, 3, 138, 14, 1, 4, 3],
    [35, 19, 29, 362, 8, 8, 7],
    [5, 0, 0, 6, 49, 1, 1],
    [12, 3, 3, 5, 1, 48, 5],
    [13, 2, 3, 4, 1, 4, 74],
]
RESNET = [
    [863, 49, 15, 37, 7, 24, 26],
    [8, 64, 3, 12, 0, 5, 4],
    [7, 8, 151, 21, 3, 5, 3],
    [20, 14, 17, 382, 6, 6, 4],
    [7, 1, 3, 3, 54, 1, 0],
    [13, 3, 0, 2, 1, 48, 6],
    [8, 2, 1, 1, 0, 2, 75],
]


@pytest.mark.parametrize(
    ("counts", "accuracy", "sensitivity", "precision"),
    [
        (
            ALEXNET,
            "78.9",
            "89.7 51.1 72.6 79.0 69.0 52.7 62.7",
            "83.8 57.6 81.2 77.4 79.0 62.3 73.3",
        ),
        (
            RESNET,
            "82.1",
            "93.2 45.4 79.5 83.4 76.1 52.7 63.6",
            "84.5 66.7 76.3 85.1 78.3 65.8 84.3",
        ),
    ],
)
def test_the_papers_tables_are_reproduced(counts, accuracy, sensitivity, precision):
    pairs = [
        (PATTERNS[row], PATTERNS[column])
        for (row, column), count in np.ndenumerate(counts)
        for _ in range(count)
    ]
    _, *body, totals, sensitivities, overall = Confusion.of(*zip(*pairs, strict=True)).rows()
    assert (totals[8], overall[1]) == ("1995", accuracy)
    assert sensitivities[1:8] == sensitivity.split()
    assert [row[-1] for row in body] == precision.split()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("alexnet", 61_100_840), ("googlenet", 6_624_904), ("resnet152", 60_192_808)],
)
def test_the_papers_networks_have_their_published_size_on_imagenet(name, parameters):
    with torch.device("meta"):
        network = PRESETS[name].build(3, 1000)
        assert network(torch.empty(2, 3, 224, 224)).shape == (2, 1000)
    assert sum(weights.numel() for weights in network.parameters()) == parameters


@pytest.mark.parametrize(
    ("outer", "pattern"), [(0, "none"), (19, "subendocardial"), (24, "transmural")]
)
def test_the_depth_of_scar_decides_its_pattern(outer, pattern):
    rows, columns = np.indices((64, 64)) - 32
    radius = np.hypot(rows, columns)
    mask = np.select([radius < 15, radius < 24], [Tissue.CAVITY, Tissue.WALL]).astype(np.uint8)
    mask[(mask == Tissue.WALL) & (radius < outer) & (columns > 8)] = Tissue.SCAR
    assert infarct_pattern(mask, (1.5, 1.5)) == pattern


def test_the_simulator_is_seeded_and_draws_every_pattern():
    assert np.array_equal(simulate(7).stack.pixels, simulate(7).stack.pixels)
    for pattern in PATTERNS:
        assert any(pattern in simulate(seed, pattern).patterns for seed in range(3))


def test_the_sample_is_the_simulators_and_valid_dicom(tmp_path):
    paths = write_sample(tmp_path)
    assert [p.stat().st_size for p in paths] == [
        (SAMPLES / "mri" / p.name).stat().st_size for p in paths
    ]
    checked = subprocess.run(["dciodvfy", paths[0]], capture_output=True, text=True, check=True)
    assert checked.stderr.split() == ["MRImage"]


def write_emidec(folder, cases):
    for number, case in enumerate(cases):
        masks = np.where(case.masks == Tissue.SCAR, 3 + number % 2, case.masks).astype(np.uint8)
        for part, values in (("Images", case.stack.pixels), ("Contours", masks)):
            path = folder / f"Case_{number}" / part / f"Case_{number}.nii.gz"
            path.parent.mkdir(parents=True)
            path.write_bytes(nifti(values, case.stack.spacing_mm))
    return folder


def test_no_reflow_counts_as_infarct_and_one_scan_twice_is_one_patient(tmp_path):
    one, other = simulate(1, "transmural", 5), simulate(2, "none", 5)
    cases = read_folder(write_emidec(tmp_path, [one, one, other])).cases
    assert [case.patterns for case in cases] == [one.patterns, one.patterns, other.patterns]
    assert [case.patient for case in cases] == ["Case_0", "Case_0", "Case_2"]
    assert sorted(map(len, split(cases, Recipe()))) == [1, 2]


def test_slices_in_folders_are_gathered_by_patient(tmp_path):
    grey = np.interp(infarct().pixels, (0, 4), (0, 255)).astype(np.uint8)
    names = ["None/a_10.png", "trans-mural/a_9.png", "midwall/b/1.png", "none/a_2.png"]
    for name, pixels in zip(names, grey, strict=False):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
    (tmp_path / "midwall/IM0").write_bytes(dicom_files(series())["IM0"])
    cases = {case.patient: case for case in read_folder(tmp_path).cases}
    assert cases["a"].patterns == ("none", "transmural", "none")
    assert np.array_equal(cases["a"].stack.pixels, grey[[3, 1, 0]])
    assert (cases["b"].origin, cases["SIMULATED-1"].origin) == ("patient", "simulated")
    Image.fromarray(grey[0]).save(tmp_path / "none/7.png")
    with pytest.raises(RefusedError, match="does not say whose"):
        read_folder(tmp_path)


def test_one_command_trains_a_bundle_that_is_not_evaluated_on_its_own_patients(tmp_path):
    cases = [simulate(6_000_000 + n, ("none", "transmural")[n % 2], 5) for n in range(4)]
    folder, out = str(write_emidec(tmp_path / "cases", cases)), tmp_path / "bundle"
    ran = CliRunner().invoke(main, ["mde", folder, "--out", str(out), "--epochs=1", "--folds=2"])
    assert ran.exit_code == 0, ran.output
    assert "rule-derived" in ran.output
    bundle = Bundle.read(out)
    classes = bundle.mde.calibration.classes
    assert {*classes} == {"nondiagnostic", *(p for case in cases for p in case.patterns)}
    assert (classes["transmural"], classes["nondiagnostic"]) == ("site-trained", "simulated")
    assert bundle.files["reader.onnx"] != Bundle.read(STARTERS["mde"]).files["reader.onnx"]
    assert (
        json.loads((out / "evaluation.json").read_text())["outputs"]["slices"]["overall"]["cases"]
        == 20
    )
    assert "Sensitivity (%)" in (out / "confusion.csv").read_text()
    assert "Sensitivity (%)" in (out / "evaluation.html").read_text()

    served = score(infarct(), MdeAnalyser(bundle).networks)
    assert served.logits == pytest.approx(
        score(infarct(), Model.compact_of(bundle).networks).logits, abs=0.01
    )

    again = CliRunner().invoke(main, ["evaluate", str(out), folder, "--out", str(tmp_path / "e")])
    assert again.exit_code == 1
    assert "fitted on images of Case_0" in again.output


def test_emidec_reads_whole_and_its_repeated_scan_is_one_patient(real_data):
    cases = read_folder(real_data / "emidec").cases
    assert all(case.enhanced == case.patient.startswith("Case_P") for case in cases)
    assert len({case.patient for case in cases}) == len(cases) - 1
