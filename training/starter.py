"""The recipe of the shipped bundle. It sees no patient."""

import copy
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product

import numpy as np
import torch
from numpy.random import Generator

from app.domain.acquisition import Phase
from app.domain.anatomy import NODES
from app.domain.study import Floats
from app.imaging.channels import CHANNELS, Inputs, network_input
from app.imaging.limits import NormalLimits
from app.imaging.segments import Flags
from app.inference.bundle import Bundle
from app.inference.manifest import Calibration, Dataset, Network, PerfusionManifest
from app.inference.normal_database import Group, NormalDatabase
from app.inference.scoring import OnnxNetwork, score
from app.inference.views import given_stress
from training.calibration import calibrate
from training.export import to_onnx, to_safetensors
from training.fitting import Batch, fit
from training.networks.chebyshev import Architecture, ChebyshevNetwork
from training.simulation.studies import PHASES, Simulated, simulate

INPUTS: Inputs = "deviation"
# A missed defect is taken to cost as much as two to three false alarms.
_THRESHOLD = 0.3
_BATCH = 128
_STUDIES_AT_ONCE = 4 * _BATCH


@dataclass(frozen=True, slots=True)
class Recipe:
    """How much work goes into a bundle."""

    shared_steps: int = 6000
    phase_steps: int = 600
    held_out_studies: int = 12_000
    architecture: Architecture = Architecture(CHANNELS[INPUTS])
    seed: int = 2019


def build_starter(recipe: Recipe, backgrounds: Floats | None) -> Bundle:
    """Fit limits, then one network on both phases, then a copy for each, then calibrators."""
    for_limits, for_weights, for_calibration = np.random.default_rng(recipe.seed).spawn(3)
    normals = fit_normals(simulate(for_limits, recipe.held_out_studies, backgrounds))

    def batches(*phases: Phase) -> Iterator[Batch]:
        return _batches(for_weights, backgrounds, normals, phases)

    torch.manual_seed(recipe.seed)
    shared = ChebyshevNetwork(recipe.architecture)
    fit(shared, batches(*PHASES), recipe.shared_steps, 3e-3, "Both phases")
    held_out = simulate(for_calibration, recipe.held_out_studies, backgrounds)
    files = {"limits.json": normals.to_json()}
    networks, logits = {}, {}
    for phase in PHASES:
        network = copy.deepcopy(shared)
        fit(network, batches(phase), recipe.phase_steps, 3e-4, phase.capitalize())
        file, weights = f"{phase}.onnx", f"{phase}.safetensors"
        files |= {file: to_onnx(network, CHANNELS[INPUTS]), weights: to_safetensors(network)}
        served = OnnxNetwork(files[file], "cpu")
        scores = score(served, INPUTS, "head", *held_out.scaled(phase, normals))
        truth = held_out.maps[phase]
        networks[phase] = Network(
            file=file,
            weights=weights,
            architecture={
                "family": "chebyshev",
                **json.loads(json.dumps(asdict(recipe.architecture))),
            },
            inputs=INPUTS,
            localization="head",
            map=_calibrate(scores.map, truth.abnormal),
            vessels=_calibrate(scores.vessels, truth.vessels),
            segments=_calibrate(scores.segments, truth.segments),
        )
        logits[phase] = networks[phase].map.logit(scores.map)
    likelier = np.maximum(logits["stress"], given_stress(logits["rest"], logits["stress"]))
    manifest = PerfusionManifest(
        name="starter",
        version="1",
        data=_datasets(recipe, backgrounds),
        networks=networks,
        study=_calibrate_study(likelier, held_out.abnormal),
        limits="limits.json",
    )
    return Bundle.seal(manifest, files)


def fit_normals(simulated: Simulated) -> NormalDatabase:
    """Limits by sex and form. The phases share them, so equal maps get equal scores."""
    maps = simulated.maps["stress"].values.reshape(-1, NODES)
    groups: dict[Group, NormalLimits] = {}
    for sex, segmental in product(("F", "M", None), (False, True)):
        of_sex = np.array([stated == sex for stated in simulated.sexes])
        chosen = of_sex & ~simulated.abnormal & (simulated.segmental == segmental)
        groups[None, sex, segmental] = NormalLimits.fit(maps[chosen], segmental)
    return NormalDatabase(groups)


def _batches(
    rng: Generator, backgrounds: Floats | None, normals: NormalDatabase, phases: Sequence[Phase]
) -> Iterator[Batch]:
    """Endless fresh studies: no map is seen twice, so there is nothing to overfit."""
    while True:
        simulated = simulate(rng, _STUDIES_AT_ONCE, backgrounds)
        parts = [
            (
                network_input(INPUTS, *simulated.scaled(phase, normals)),
                simulated.maps[phase].abnormal,
                simulated.maps[phase].vessels,
                simulated.maps[phase].segments,
            )
            for phase in phases
        ]
        maps, *truths = (torch.tensor(np.concatenate(p)).float() for p in zip(*parts, strict=True))
        for rows in torch.randperm(len(maps)).split(_BATCH):
            yield maps[rows], [truth[rows] for truth in truths]


def _calibrate(scores: Floats, truth: Flags) -> Calibration:
    return calibrate(scores, truth, "simulated", _THRESHOLD, "a miss weighs 7 to a false alarm's 3")


def _calibrate_study(logits: Floats, truth: Flags) -> Calibration:
    fitted = _calibrate(logits, truth)
    threshold = fitted.probability(np.log(np.array(_THRESHOLD / (1 - _THRESHOLD))))
    rule = "where the likelier map reaches its own threshold"
    return fitted.model_copy(
        update={"threshold": round(float(threshold), 3), "threshold_rule": rule}
    )


def _datasets(recipe: Recipe, backgrounds: Floats | None) -> list[Dataset]:
    source = f"The polar-map simulator, seed {recipe.seed}"
    if backgrounds is not None:
        source += f", partly on {len(backgrounds)} maps sampled from phantom volumes"
    trained = _BATCH * (recipe.shared_steps // 2 + 2 * recipe.phase_steps)
    return [
        Dataset(use=use, origin="simulated", studies=studies, description=source)
        for use, studies in (
            ("limits", recipe.held_out_studies),
            ("weights", trained),
            ("calibration", recipe.held_out_studies),
        )
    ]
