"""The recipe of the shipped bundle. It sees no patient."""

import copy
import json
from collections.abc import Iterator, Sequence, Sized
from dataclasses import asdict, dataclass
from itertools import islice, product
from typing import get_args

import numpy as np
import torch
from numpy.random import Generator
from tqdm import tqdm

from myopolar.domain.acquisition import Phase
from myopolar.domain.anatomy import NODES
from myopolar.domain.patient import Sex
from myopolar.domain.study import Floats
from myopolar.imaging.network_input import CHANNELS, Inputs, network_input
from myopolar.imaging.normal_limits import NormalLimits
from myopolar.imaging.plausibility import faults
from myopolar.imaging.segments import Flags
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import Calibration, Dataset, Network, PerfusionManifest, Use
from myopolar.inference.perfusion.normal_database import Group, NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork, score
from myopolar.inference.perfusion.views import given_stress
from myopolar_train.core.calibration import at_the_maps_threshold, calibrate
from myopolar_train.core.export import to_safetensors
from myopolar_train.core.fitting import Batch, fit
from myopolar_train.models.cad.bundling import add_starter_network
from myopolar_train.models.perfusion.bundle_files import to_onnx
from myopolar_train.models.perfusion.chebyshev import ChebyshevArchitecture, ChebyshevNetwork
from myopolar_train.models.perfusion.monotonicity import penalties
from myopolar_train.simulation.maps.studies import PHASES, SimulatedStudies, simulate
from myopolar_train.simulation.volumes.pairs import mapped_pairs

INPUTS: Inputs = "deviation"
LEARNING_RATE = 3e-3
_THRESHOLDS = {
    "map": (0.45, "a missed defect weighs a little more than a false alarm"),
    "vessels": (0.45, "as for the map"),
    "segments": (0.25, "within a named territory, a missed segment weighs more than an extra one"),
}
_HELD_OUT_BACKGROUNDS = 0.25
_ARCHITECTURE = ChebyshevArchitecture(CHANNELS[INPUTS])
_BATCH = 128
_STUDIES_AT_ONCE = 4 * _BATCH


@dataclass(frozen=True, slots=True)
class StarterRecipe:
    """How much work goes into a bundle."""

    shared_steps: int = 16_000
    held_out_studies: int = 12_000
    phantom_patients: int = 400
    architecture: ChebyshevArchitecture = _ARCHITECTURE
    seed: int = 2019

    @property
    def phase_steps(self) -> int:
        return self.shared_steps // 16

    @property
    def cad_studies(self) -> int:
        return self.held_out_studies * 3 // 2


def phantom_backgrounds(recipe: StarterRecipe) -> Floats:
    """(m, 23, 20) normal maps that went through the volume path, and that a report would accept."""
    pairs = islice(mapped_pairs(recipe.seed, diseased_share=0), recipe.phantom_patients)
    progress = tqdm(pairs, "Phantoms", recipe.phantom_patients, disable=None)
    maps = np.array([values for pair in progress for values in (pair.stress, pair.rest)])
    found = faults(maps.reshape(-1, NODES), np.zeros(len(maps), bool))
    return maps[[fault is None for fault in found]]


def build_starter(recipe: StarterRecipe, backgrounds: Floats) -> Bundle:
    """Fit limits, then one network on both phases, then a copy for each; calibrate; add CAD.

    The copies also learn that a deeper defect is never less likely.
    """
    for_limits, for_weights, for_calibration = np.random.default_rng(recipe.seed).spawn(3)
    normals = fit_normals(simulate(for_limits, recipe.held_out_studies))
    unseen, seen = np.split(backgrounds, [int(len(backgrounds) * _HELD_OUT_BACKGROUNDS)])

    def batches(*phases: Phase) -> Iterator[Batch]:
        return fresh_batches(for_weights, seen, normals, phases)

    torch.manual_seed(recipe.seed)
    shared = ChebyshevNetwork(recipe.architecture)
    fit(shared, batches(*PHASES), recipe.shared_steps, LEARNING_RATE, "Both phases")
    held_out = simulate(for_calibration, recipe.held_out_studies, unseen)
    files = {"limits.json": normals.to_json()}
    networks, logits = {}, {}
    for phase in PHASES:
        network = copy.deepcopy(shared)
        pool = simulate(for_weights, 2 * recipe.held_out_studies, seen)
        scaled, normal = (part[~pool.maps[phase].abnormal] for part in pool.scaled(phase, normals))
        falls = penalties(network, INPUTS, for_weights, scaled, normal)
        fit(network, batches(phase), recipe.phase_steps, 3e-4, phase.capitalize(), falls)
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
            map=_calibrate("map", scores.map, truth.abnormal),
            vessels=_calibrate("vessels", scores.vessels, truth.vessels),
            segments=_calibrate("segments", scores.segments, truth.segments),
        )
        logits[phase] = networks[phase].map.logit(scores.map)
    likelier = np.maximum(logits["stress"], given_stress(logits["rest"], logits["stress"]))
    manifest = PerfusionManifest(
        name="starter",
        version="1",
        data=_datasets(recipe, seen, unseen),
        networks=networks,
        study=at_the_maps_threshold(_calibrate("map", likelier, held_out.abnormal)),
        limits="limits.json",
    )
    return add_starter_network(Bundle.seal(manifest, files), recipe.cad_studies, recipe.seed)


def fit_normals(simulated: SimulatedStudies) -> NormalDatabase:
    """Limits by sex and form. The phases share them, so equal maps get equal scores."""
    maps = simulated.maps["stress"].values.reshape(-1, NODES)
    groups: dict[Group, NormalLimits] = {}
    for sex, segmental in product((*get_args(Sex), None), (False, True)):
        of_sex = np.array([stated == sex for stated in simulated.sexes])
        chosen = of_sex & ~simulated.abnormal & (simulated.segmental == segmental)
        groups[None, sex, segmental] = NormalLimits.fit(maps[chosen], segmental)
    return NormalDatabase(groups)


def fresh_batches(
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
        for rows in torch.randperm(len(maps)).view(-1, _BATCH):
            yield maps[rows], [truth[rows] for truth in truths]


def _calibrate(output: str, scores: Floats, truth: Flags) -> Calibration:
    threshold, rule = _THRESHOLDS[output]
    return calibrate(scores, truth, "simulated", round(threshold, 3), rule)


def _datasets(recipe: StarterRecipe, for_weights: Floats, for_calibration: Floats) -> list[Dataset]:
    def simulated(use: Use, studies: int, backgrounds: Sized) -> Dataset:
        description = (
            f"Seed {recipe.seed}; {len(backgrounds)} maps of phantom volumes as backgrounds"
        )
        return Dataset(use=use, origin="simulated", studies=studies, description=description)

    trained = _BATCH * (recipe.shared_steps // 2 + 2 * recipe.phase_steps)
    return [
        simulated("limits", recipe.held_out_studies, ()),
        simulated("weights", trained, for_weights),
        simulated("calibration", recipe.held_out_studies, for_calibration),
    ]
