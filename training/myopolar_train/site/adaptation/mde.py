"""From a site's labelled cases to a bundle, and to figures from folds by patient."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from itertools import compress
from pathlib import Path

import numpy as np
from tqdm import trange

from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import ENHANCED, PATTERNS
from myopolar.domain.report import Evidence, ModelInfo
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import MIN_PER_CLASS, Classes, Dataset, MdeManifest
from myopolar.inference.mde.scoring import SliceScores, score
from myopolar_train.core.fitting import training_device
from myopolar_train.core.mri_cases import MriCase, origin_of
from myopolar_train.core.splits import assign_folds
from myopolar_train.models.mde.batches import examples_of
from myopolar_train.models.mde.calibration import fit_calibration
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.models.mde.starter import simulated_examples
from myopolar_train.models.mde.training import MdeRecipe, decoy_example
from myopolar_train.site.cohort.mri_folders import LabelledFolder
from myopolar_train.site.evaluation.mde import (
    VIEWS,
    CaseOpinions,
    MdeEvaluation,
    measure_opinions,
    scores_by_view,
)

_MOST_REHEARSED_STUDIES = 250


@dataclass(frozen=True, slots=True)
class TrainedMde:
    """The model was fitted on every case; the figures come from the folds' own models."""

    model: MdeModel
    bundle: Bundle
    evaluation: MdeEvaluation
    held_out: dict[MriCase, SliceScores]
    fitting_s: float  # of the model itself, without the folds


def train(
    labelled: LabelledFolder, recipe: MdeRecipe, checkpoints: Path | None = None
) -> TrainedMde:
    """Each fold is judged by networks and calibrators that were fitted on the other folds.

    An interrupted run goes on from what it left in `checkpoints`.
    """
    cases, starter = labelled.cases, Bundle.read(STARTERS["mde"])
    classes, rng = classes_of(cases), np.random.default_rng(recipe.seed)
    folds = split(cases, recipe)
    finder = MdeModel.compact_of(starter).networks
    examples = {
        case: examples_of(case, score(case.stack, finder).rings if case.masks is None else None)
        for case in cases
    }
    rehearsal = []
    if recipe.architecture == "compact":
        examples = {
            case: [*own, decoy_example(case, own, finder)] for case, own in examples.items()
        }
        studies = min(recipe.steps(sum(map(len, examples.values()))) + 3, _MOST_REHEARSED_STUDIES)
        rehearsal = [e for e in simulated_examples(range(studies)) if e.pattern in classes]

    def fit(used: Sequence[MriCase]) -> MdeModel:
        saved = checkpoints and checkpoints / _fingerprint(starter, recipe, classes, used)
        return recipe.fit(starter, [e for case in used for e in examples[case]], rehearsal, saved)

    held_out: dict[MriCase, list[SliceScores]] = {}
    for fold in trange(len(folds), desc="Folds", disable=None):
        networks = fit([case for case in cases if case not in folds[fold]]).networks
        held_out |= {case: scores_by_view(case, networks, rng) for case in folds[fold]}

    unreadable = starter.mde.calibration.unreadable
    scored = [(case, held_out[case][0]) for case in cases]
    judged: list[list[CaseOpinions]] = [[] for _ in VIEWS]
    for tested in folds:
        others = [(case, scores) for case, scores in scored if case not in tested]
        calibration = fit_calibration(others, classes, unreadable)
        for view, results in enumerate(judged):
            results += (CaseOpinions.of(case, held_out[case][view], calibration) for case in tested)

    started = time.perf_counter()
    model = fit(cases)
    fitting_s = time.perf_counter() - started
    manifest = MdeManifest(
        name=f"myopolar-mde-{recipe.architecture}",
        version=f"{datetime.now(UTC):%Y.%m.%d}",
        data=[
            *(d for d in starter.mde.data if d.use == "weights"),
            *_data(labelled, recipe.steps(sum(map(len, examples.values())))),
        ],
        architecture=recipe.architecture,
        calibration=fit_calibration(scored, classes, unreadable),
        fitted=sorted({digest for case in cases for digest in case.digests}),
    )
    bundle = Bundle.seal(manifest, model.files())
    info = ModelInfo(
        name=manifest.name, version=manifest.version, sha256=bundle.sha256, provider="PyTorch"
    )
    method = (
        f"Cross-validated in {len(folds)} folds by patient: each study was judged by a model that "
        "was fitted on the other folds. The bundle itself was then fitted on all of them."
    )
    evaluation = measure_opinions(judged, info, method, f"Labels: {labelled.labels}.")
    return TrainedMde(model, bundle, evaluation, dict(scored), fitting_s)


def _fingerprint(
    starter: Bundle, recipe: MdeRecipe, classes: Classes, cases: Sequence[MriCase]
) -> str:
    """Of all that shapes a fit, so that it never goes on from the checkpoint of another."""
    setting = (version("myopolar"), training_device(), starter.sha256, recipe, classes)
    digest = sha256(repr(setting).encode())
    for case in cases:
        digest.update(repr((case.digests, case.patterns, case.stack.spacing_mm)).encode())
        digest.update(b"" if case.masks is None else case.masks.tobytes())
    return digest.hexdigest()[:16]


def classes_of(cases: Sequence[MriCase]) -> Classes:
    """The cases' own classes. Nondiagnostic is always known, from simulation if need be."""
    present = {pattern for case in cases for pattern in case.patterns}
    if sum(case.patterns.count("nondiagnostic") for case in cases) < MIN_PER_CLASS:
        present.discard("nondiagnostic")
    if "none" not in present or present.isdisjoint(ENHANCED):
        raise RefusedError("Training needs slices of `none` and of an enhancing pattern. Add them.")
    evidence: Evidence = "simulated" if origin_of(cases) == "simulated" else "site-trained"
    return {
        pattern: evidence if pattern in present else "simulated"
        for pattern in PATTERNS
        if pattern in present or pattern == "nondiagnostic"
    }


def split(cases: Sequence[MriCase], recipe: MdeRecipe) -> list[list[MriCase]]:
    """Folds of whole patients, each with its share of those who have enhancement."""
    patients = [case.patient for case in cases]
    diseased = [case.enhanced for case in cases]
    count = max(min(recipe.folds, len(set(patients))), 2)
    folds = assign_folds(patients, diseased, count, recipe.seed)
    return [[*compress(cases, folds == fold)] for fold in range(count)]


def _data(labelled: LabelledFolder, steps: int) -> list[Dataset]:
    cases = labelled.cases
    slices = sum(len(case.patterns) for case in cases)
    fitted = Dataset(
        use="weights",
        origin=origin_of(cases),
        studies=len(cases),
        description=f"{slices} slices for {steps} steps; {labelled.labels}",
    )
    folded = {
        "description": "The same slices, each scored by a network that had not seen its patient"
    }
    return [
        fitted,
        *(fitted.model_copy(update=folded | {"use": u}) for u in ("calibration", "test")),
    ]
