"""From a site's labelled cases to a bundle, and to figures from folds by patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from tqdm import trange

from myopolar.domain.report import ModelInfo
from myopolar.inference.bundle import Bundle
from myopolar.inference.mde.scoring import SliceScores
from myopolar_train.core.mri_cases import MriCase
from myopolar_train.core.splits import assign_folds
from myopolar_train.models.mde.bundling import MdeTraining
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.models.mde.training import MdeRecipe
from myopolar_train.site.cohort.mri_folders import LabelledFolder
from myopolar_train.site.evaluation.mde import (
    VIEWS,
    CaseOpinions,
    MdeEvaluation,
    measure_opinions,
    scores_by_view,
)


@dataclass(frozen=True, slots=True)
class TrainedMde:
    """The model was fitted on every case; the figures come from the folds' own models."""

    model: MdeModel
    bundle: Bundle
    evaluation: MdeEvaluation


def train(
    labelled: LabelledFolder, recipe: MdeRecipe, checkpoints: Path | None = None
) -> TrainedMde:
    """Each fold is judged by networks and calibrators that were fitted on the other folds."""
    cases, rng = labelled.cases, np.random.default_rng(recipe.seed)
    training = MdeTraining(cases, labelled.labels, recipe, checkpoints)
    folds = split(cases, recipe)
    held_out: dict[MriCase, list[SliceScores]] = {}
    for fold in trange(len(folds), desc="Folds", disable=None):
        networks = training.fit([case for case in cases if case not in folds[fold]]).networks
        held_out |= {case: scores_by_view(case, networks, rng) for case in folds[fold]}

    scored = [(case, held_out[case][0]) for case in cases]
    judged: list[list[CaseOpinions]] = [[] for _ in VIEWS]
    for tested in folds:
        others = [(case, scores) for case, scores in scored if case not in tested]
        calibration = training.calibrate(others)
        for view, results in enumerate(judged):
            results += (CaseOpinions.of(case, held_out[case][view], calibration) for case in tested)

    model = training.fit(cases)
    bundle = training.bundle(model, cases, scored)
    manifest = bundle.manifest
    info = ModelInfo(
        name=manifest.name, version=manifest.version, sha256=bundle.sha256, provider="PyTorch"
    )
    method = (
        f"Cross-validated in {len(folds)} folds by patient: each study was judged by a model that "
        "was fitted on the other folds. The bundle itself was then fitted on all of them."
    )
    evaluation = measure_opinions(judged, info, method, f"Labels: {labelled.labels}.")
    return TrainedMde(model, bundle, evaluation)


def split(cases: Sequence[MriCase], recipe: MdeRecipe) -> list[list[MriCase]]:
    """Folds of whole patients, each with its share of those who have enhancement."""
    patients = [case.patient for case in cases]
    diseased = [case.enhanced for case in cases]
    count = max(min(recipe.folds, len(set(patients))), 2)
    folds = assign_folds(patients, diseased, count, recipe.seed)
    return [[*compress(cases, folds == fold)] for fold in range(count)]
