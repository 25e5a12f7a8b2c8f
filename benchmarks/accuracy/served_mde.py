"""Serving a bundle of one of the paper's networks, and comparing the answer with PyTorch's."""

from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from harness.deployment import Deployment
from myopolar.domain.mde import PATTERNS
from myopolar.domain.submission import Submission, Upload
from myopolar.inference.bundle import Bundle
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar.inference.mde.opinions import opine
from myopolar.inference.mde.scoring import score
from myopolar.intake.mde.survey import read
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.simulation.mri.dicom import sample_stack, to_bytes, to_datasets


def served_gaps(model: MdeModel, bundle: Bundle) -> tuple[float, float]:
    """Post a study to a service that runs the bundle on a CPU.

    Returns the largest differences from PyTorch: of a logit, and of a probability in the report.
    """
    files = {f"{d.InstanceNumber}.dcm": to_bytes(d) for d in to_datasets(sample_stack())[2:5]}
    stack = read(Submission(uploads=tuple(Upload(*f) for f in files.items()), kind="mde")).stack
    scores = score(stack, model.networks)
    logits = score(stack, MdeAnalyser(bundle, "cpu").networks).logits
    with TemporaryDirectory() as folder, Deployment(Path(folder), device="cpu") as site:
        bundle.write(site.folder / "bundle")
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
    if not report or report["model"]["sha256"] != bundle.sha256:
        raise RuntimeError(f"The service did not report with the new bundle: {answer.text}")
    served = [[one["probabilities"].get(name, 0) for name in PATTERNS] for one in report["slices"]]
    expected = opine(scores, bundle.mde.calibration).probabilities
    return np.abs(logits - scores.logits).max(), np.abs(served - expected).max()
