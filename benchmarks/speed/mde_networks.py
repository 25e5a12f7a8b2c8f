"""Each of the paper's networks, briefly trained, served, and compared with PyTorch.

This checks the path from training to a report. So short a training says nothing of accuracy.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from harness.deployment import Deployment
from myopolar.domain.mde import PATTERNS, MdePattern
from myopolar.domain.submission import Submission, Upload
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar.inference.mde.opinions import opine
from myopolar.inference.mde.scoring import score
from myopolar.intake.mde.survey import read
from myopolar_train.papers.ohta.training import PRESETS, OhtaRecipe
from myopolar_train.simulation.mri.dicom import sample_stack, to_bytes, to_datasets
from myopolar_train.simulation.mri.studies import simulate
from myopolar_train.site.adaptation.mde import TrainedMde, train
from myopolar_train.site.cohort.mri_folders import LabelledFolder

_DISEASES: tuple[MdePattern, ...] = ("none", "none", "transmural", "midwall")
_SLICES = 6
_EPOCHS = 2


def served_gaps(trained: TrainedMde) -> tuple[float, float]:
    """Post a study to a service that runs the bundle on a CPU.

    Returns the largest differences from PyTorch: of a logit, and of a probability in the report.
    """
    files = {f"{d.InstanceNumber}.dcm": to_bytes(d) for d in to_datasets(sample_stack())[2:5]}
    stack = read(Submission(uploads=tuple(Upload(*f) for f in files.items()), kind="mde")).stack
    scores = score(stack, trained.model.networks)
    logits = score(stack, MdeAnalyser(trained.bundle, "cpu").networks).logits
    with TemporaryDirectory() as folder, Deployment(Path(folder), device="cpu") as site:
        trained.bundle.write(site.folder / "bundle")
        site.run("models", "use", site.folder / "bundle")
        key = site.run("keys", "create", "benchmark", "--role", "submit")
        answer = httpx.post(
            f"{site.url}/classify/mde?wait=60",
            files=[("files", file) for file in files.items()],
            headers={"Authorization": f"Bearer {key}"},
            timeout=90,
            trust_env=False,
        )
    report = answer.json()["report"]
    if not report or report["model"]["sha256"] != trained.bundle.sha256:
        raise RuntimeError(f"The service did not report with the new bundle: {answer.text}")
    served = [[one["probabilities"].get(name, 0) for name in PATTERNS] for one in report["slices"]]
    expected = opine(scores, trained.bundle.mde.calibration).probabilities
    return np.abs(logits - scores.logits).max(), np.abs(served - expected).max()


def main() -> None:
    """Print a row for each network, or for those named."""
    cases = [simulate(7_000_000 + n, disease, _SLICES) for n, disease in enumerate(_DISEASES)]
    print("| Network | Steps | CPU s, with folds and export | Logit gap | Probability gap |")
    print("| --- | --- | --- | --- | --- |")
    for name in (name for name in PRESETS if name in (sys.argv[1:] or PRESETS)):
        recipe = OhtaRecipe(_EPOCHS, folds=2, architecture=name)
        started = time.process_time()
        trained = train(LabelledFolder(cases, "the simulator's"), recipe)
        seconds, steps = time.process_time() - started, recipe.steps(len(cases) * _SLICES)
        gaps = " | ".join(f"{gap:.0e}" for gap in served_gaps(trained))
        print(f"| {name} | {steps} | {seconds:.0f} | {gaps} |", flush=True)


if __name__ == "__main__":
    main()
