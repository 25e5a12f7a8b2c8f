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
from myopolar.imaging.network_input import CHANGE_CHANNELS, CHANNELS, Inputs, network_input
from myopolar.imaging.normal_limits import NormalLimits
from myopolar.imaging.plausibility import faults
from myopolar.imaging.segments import territory_maxima
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import (
    READINGS,
    Calibration,
    Dataset,
    Decision,
    Network,
    PerfusionManifest,
    Use,
)
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.decision import PARTS, weighed
from myopolar.inference.perfusion.normal_database import Group, NormalDatabase
from myopolar_train.core.calibration import fit_line
from myopolar_train.core.decision import SHARE_PRIOR, fit_decision, plain_sum
from myopolar_train.core.export import to_safetensors
from myopolar_train.core.fitting import Batch, fit
from myopolar_train.models.cad.bundling import add_starter_network
from myopolar_train.models.perfusion.bundle_files import to_onnx
from myopolar_train.models.perfusion.change import BATCH, train_change_network
from myopolar_train.models.perfusion.chebyshev import ChebyshevArchitecture, ChebyshevNetwork
from myopolar_train.models.perfusion.monotonicity import penalties
from myopolar_train.simulation.maps.studies import COMBINATIONS, PHASES, SimulatedStudies, simulate
from myopolar_train.simulation.volumes.pairs import mapped_pairs

INPUTS: Inputs = "deviation"
LEARNING_RATE = 3e-3
_THRESHOLDS = {
    "map": (0.333, "a missed defect weighs twice as much as a false alarm"),
    "vessels": (0.45, "times the probability of its map"),
    "segments": (0.25, "within a named territory, a missed segment weighs more than an extra one"),
}
_HELD_OUT_BACKGROUNDS = 0.25
_ARCHITECTURE = ChebyshevArchitecture(CHANNELS[INPUTS])
_BATCH = 128
_CHANGE = "change.onnx"
# Seventeen values give the networks little that the plain measures lack, and the simulator that
# they learnt overrates that. In sharing out the weight among the signs of such pairs, it counts
# for no more than a real cohort of so many studies.
_WORTH = 100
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
    def change_steps(self) -> int:
        return self.shared_steps // 2

    @property
    def decided_studies(self) -> int:
        return 2 * self.held_out_studies

    @property
    def cad_studies(self) -> int:
        return self.held_out_studies * 3 // 2


def phantom_backgrounds(recipe: StarterRecipe) -> Floats:
    """(m, 23, 20) normal maps that went through the volume path, and that a report would accept."""
    pairs = islice(mapped_pairs(recipe.seed, diseased_share=0), recipe.phantom_patients)
    progress = tqdm(pairs, "Phantoms", recipe.phantom_patients, disable=None)
    maps = np.array([values for pair in progress for values in (pair.stress, pair.rest)])
    found = faults(maps.reshape(-1, NODES))
    return maps[[fault is None for fault in found]]


def build_starter(recipe: StarterRecipe, backgrounds: Floats) -> Bundle:
    """The limits and the networks for single maps, pairs and CAD; then the decision."""
    unseen, seen = np.split(backgrounds, [int(len(backgrounds) * _HELD_OUT_BACKGROUNDS)])
    bundle = add_starter_network(_single_maps(recipe, seen), recipe.cad_studies, recipe.seed)
    manifest = bundle.perfusion
    normals = NormalDatabase.from_json(bundle.files[manifest.limits])
    network = train_change_network(normals, seen, recipe.change_steps, recipe.seed)
    files = {**bundle.files, _CHANGE: to_onnx(network, CHANGE_CHANNELS)}
    data = [
        *manifest.data,
        _dataset("weights", recipe.change_steps * BATCH, recipe, seen, "For the change network. "),
        _dataset("calibration", recipe.decided_studies, recipe, unseen),
    ]
    manifest = manifest.model_copy(update={"change": _CHANGE, "data": data})
    return decided(Bundle.seal(manifest, files), recipe, unseen)


def _single_maps(recipe: StarterRecipe, backgrounds: Floats) -> Bundle:
    """Fit limits, then one network on both phases, then a copy for each.

    The copies also learn that a deeper defect is never less likely.
    """
    for_limits, for_weights = np.random.default_rng(recipe.seed).spawn(2)
    normals = fit_normals(simulate(for_limits, recipe.held_out_studies))

    def batches(*phases: Phase) -> Iterator[Batch]:
        return fresh_batches(for_weights, backgrounds, normals, phases)

    torch.manual_seed(recipe.seed)
    shared = ChebyshevNetwork(recipe.architecture)
    fit(shared, batches(*PHASES), recipe.shared_steps, LEARNING_RATE, "Both phases")
    files = {"limits.json": normals.to_json()}
    lines, networks = {part: _line(part) for part in PARTS}, {}
    for phase in PHASES:
        network = copy.deepcopy(shared)
        pool = simulate(for_weights, 2 * recipe.held_out_studies, backgrounds)
        scaled, normal = (part[~pool.maps[phase].abnormal] for part in pool.scaled(phase, normals))
        falls = penalties(network, INPUTS, for_weights, scaled, normal)
        fit(network, batches(phase), recipe.phase_steps, 3e-4, phase.capitalize(), falls)
        file, weights = f"{phase}.onnx", f"{phase}.safetensors"
        files |= {file: to_onnx(network, CHANNELS[INPUTS]), weights: to_safetensors(network)}
        sizes = {"family": "chebyshev", **json.loads(json.dumps(asdict(recipe.architecture)))}
        networks[phase] = Network(
            file=file,
            weights=weights,
            architecture=sizes,
            inputs=INPUTS,
            localization="head",
            **lines,
        )
    trained = _BATCH * (recipe.shared_steps // 2 + 2 * recipe.phase_steps)
    manifest = PerfusionManifest(
        name="starter",
        version="2",
        data=[
            _dataset("limits", recipe.held_out_studies, recipe, ()),
            _dataset("weights", trained, recipe, backgrounds),
        ],
        networks=networks,
        decision=Decision(),
        study=lines["map"],
        limits="limits.json",
    )
    return Bundle.seal(manifest, files)


def decided(bundle: Bundle, recipe: StarterRecipe, backgrounds: Floats) -> Bundle:
    """Fit the decision on unseen studies with every combination of views, then each output."""
    analyser, rng = PerfusionAnalyser(bundle, "cpu"), np.random.default_rng([recipe.seed, 0, 1])
    studies, of_studies, segments = [], [], []
    for views in COMBINATIONS.values():
        simulated = simulate(rng, recipe.decided_studies // len(COMBINATIONS), backgrounds, views)
        examined = analyser.examine([*simulated.studies()])
        read = [row for row, (_, found) in enumerate(examined) if len(found) == len(views)]
        studies += [examined[row][1] for row in read]
        of_studies += simulated.abnormal[read].tolist()
        segments += [maps.segments[row] for row in read for maps in simulated.views.values()]
    signs, truth = analyser.signs(studies), np.array(of_studies, float)
    marked = np.array(segments, float)
    of_maps = np.column_stack([marked.max(axis=1), territory_maxima(marked), marked])
    held = (_WORTH / len(truth)) ** 0.5
    priors = [SHARE_PRIOR * (held if reading == "segments pair" else 1) for reading in READINGS]
    decision = fit_decision(
        plain_sum(signs), signs, truth, of_maps[:, 0], np.ones(len(truth)), priors
    )
    logits, networks = weighed(signs, decision), {}
    for phase, network in bundle.perfusion.networks.items():
        rows = signs.stress == (phase == "stress")
        lines = {
            part: _line(part, of_maps[rows, columns], logits[rows, columns])
            for part, columns in PARTS.items()
        }
        networks[phase] = network.model_copy(update=lines)
    changed = {"decision": decision, "networks": networks, "study": _line("map", truth)}
    return Bundle.seal(bundle.perfusion.model_copy(update=changed), bundle.files)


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


def _line(part: str, truth: Floats | None = None, logits: Floats | None = None) -> Calibration:
    """Without `logits` it leaves the scores as they are."""
    truth = np.empty(0) if truth is None else truth
    slope, intercept = (1, 0) if logits is None else fit_line(logits, truth, np.ones(1))
    threshold, rule = _THRESHOLDS[part]
    return Calibration(
        slope=slope,
        intercept=intercept,
        threshold=threshold,
        threshold_rule=rule,
        evidence="simulated",
        positives=int(truth.sum()),
        negatives=int((1 - truth).sum()),
    )


def _dataset(use: Use, studies: int, recipe: StarterRecipe, maps: Sized, of: str = "") -> Dataset:
    description = f"{of}Seed {recipe.seed}; {len(maps)} maps of phantom volumes as backgrounds"
    return Dataset(use=use, origin="simulated", studies=studies, description=description)
