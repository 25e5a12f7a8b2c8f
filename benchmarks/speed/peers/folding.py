"""The paper-size bundle with its folded networks, and with a plain export of the same weights."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.speed.load import distinct_studies
from benchmarks.speed.service import CLIENTS, clustered
from myopolar.domain.submission import Submission
from myopolar.inference.bundle import Bundle
from myopolar.inference.pipeline import Pipeline
from myopolar_train.models.perfusion.bundle_files import to_onnx
from myopolar_train.models.perfusion.spectral import plain_form
from myopolar_train.papers.spier.networks import load_classifier

_STUDIES = 256


def compare_exports(folded: Bundle) -> tuple[float, float, float]:
    """Studies a second through our service, folded then plain, and the largest difference."""
    plain_files = {
        entry.file: to_onnx(plain_form(load_classifier(entry, folded.files), sparse=False), 1)
        for entry in folded.perfusion.networks.values()
    }
    others = {name: folded.files[name] for name in folded.manifest.checksums}
    plain = Bundle.seal(folded.manifest, others | plain_files)
    gap = np.abs(_probabilities(folded) - _probabilities(plain)).max()
    return _per_s(folded), _per_s(plain), float(gap)


def _probabilities(bundle: Bundle) -> np.ndarray:
    outcomes = Pipeline(bundle, "cpu").run([*map(Submission, distinct_studies(20))])
    maps = [view for o in outcomes if o.perfusion for view in o.perfusion.maps]
    return np.array([[m.abnormal.probability, *(s.probability for s in m.segments)] for m in maps])


def _per_s(bundle: Bundle) -> float:
    with TemporaryDirectory() as folder, clustered(workers=2) as target:
        bundle.write(Path(folder))
        target.deployment.run("models", "use", folder)
        for seed in (1, 2, 3):  # until both workers have loaded it
            target.post(distinct_studies(2 * CLIENTS, seed), CLIENTS)
        return target.post(distinct_studies(_STUDIES, seed=4), CLIENTS).per_s
