import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from myopolar.domain.errors import RefusedError
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar.inference.mde.scoring import score
from myopolar_train.cli import main
from myopolar_train.core import fitting
from myopolar_train.core.mri_cases import Tissue
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.models.mde.training import MdeRecipe
from myopolar_train.simulation.mri.studies import simulate
from myopolar_train.site.adaptation.mde import split, train
from myopolar_train.site.cohort.mri_folders import LabelledFolder, read_folder
from tests.mri import dicom_files, infarct, nifti, series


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
    assert sorted(map(len, split(cases, MdeRecipe()))) == [1, 2]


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
    assert not list(out.glob(".*"))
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
        score(infarct(), MdeModel.compact_of(bundle).networks).logits, abs=0.01
    )

    again = CliRunner().invoke(main, ["evaluate", str(out), folder, "--out", str(tmp_path / "e")])
    assert again.exit_code == 1
    assert "fitted on images of Case_0" in again.output


def test_a_fit_goes_on_from_its_own_checkpoints_and_from_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(MdeModel, "files", lambda _: Bundle.read(STARTERS["mde"]).files)
    steps, update = [], fitting._Run.update
    monkeypatch.setattr(fitting._Run, "update", lambda *given: steps.append(update(*given)))
    cases = [simulate(6_000_000 + n, ("none", "transmural")[n % 2], 3) for n in range(4)]

    def run():
        steps.clear()
        trained = train(LabelledFolder(cases, ""), MdeRecipe(1, folds=2), tmp_path)
        return len(steps), trained.model.reader.tissues.weight.tolist()

    taken, weights = run()
    assert run() == (0, weights)
    cases[1] = replace(cases[1], patterns=("subendocardial", *cases[1].patterns[1:]))
    assert 0 < run()[0] <= taken


def test_emidec_reads_whole_and_its_repeated_scan_is_one_patient(real_data):
    cases = read_folder(real_data / "emidec").cases
    assert all(case.enhanced == case.patient.startswith("Case_P") for case in cases)
    assert len({case.patient for case in cases}) == len(cases) - 1
