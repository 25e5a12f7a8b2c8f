"""One of the paper's networks, trained on a cohort and made ready to serve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from myopolar.cohorts.measures import Auc, auc
from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.imaging.network_input import CHANNELS
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import MIN_PER_CLASS, Network
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork
from myopolar_train.adaptation.limits import site_limits, with_enough_normals
from myopolar_train.adaptation.site import evidence_of, scope_of, site_bundle
from myopolar_train.cohort.cases import Case
from myopolar_train.export import to_onnx, to_safetensors
from myopolar_train.simulation.studies import PHASES
from myopolar_train.spier.calibrating import (
    calibrate_pairs,
    calibrate_parts,
    in_proportion,
    marked_examples,
    refit,
    simulated_examples,
)
from myopolar_train.spier.learning import as_input, train
from myopolar_train.spier.maps import Maps
from myopolar_train.spier.presets import INPUTS, Family
from myopolar_train.splits import hold_out

_HELD_OUT_ONE_IN = 4
_LEAST_PER_CLASS = _HELD_OUT_ONE_IN * MIN_PER_CLASS
_TOO_FEW = (
    f"Training needs some {_LEAST_PER_CLASS} patients with an abnormal map and as many with a "
    "normal one, at stress or at rest. Fill in `abnormal` for more, or use `myopolar-train adapt`, "
    "which needs fewer and can use `study_abnormal` alone."
)


class Fitted(NamedTuple):
    """A phase with no AUC had too few labels, and keeps the starter's network."""

    bundle: Bundle
    held_out_aucs: dict[Phase, Auc]


def fit_bundle(cases: Sequence[Case], family: Family, epochs: int, seed: int) -> Fitted:
    """Three patients in four give the weights and the normal limits, and the rest calibrate."""
    maps = Maps.of(cases)
    if len(set(maps.patients)) < 2 * _LEAST_PER_CLASS:
        raise RefusedError(_TOO_FEW)
    split = hold_out(maps.patients, maps.strata(), _HELD_OUT_ONE_IN, seed)
    seen, unseen = (maps[rows] for rows in split)
    unseen = in_proportion(unseen, cases)
    phases = [phase for phase in PHASES if min(unseen.at(phase).class_sizes()) >= MIN_PER_CLASS]
    if not phases:
        raise RefusedError(_TOO_FEW)
    starter = Bundle.read(STARTERS["perfusion"])
    manifest, files = starter.perfusion, dict(starter.files)
    normals = site_limits(seen.cases, NormalDatabase.from_json(files[manifest.limits]))
    files[manifest.limits] = normals.to_json()
    evidence = evidence_of(cases, trained=True)
    scope = [] if evidence == "simulated" else scope_of(maps.cases)  # refuses before training
    networks, areas, logits = dict(manifest.networks), {}, np.full(len(unseen), np.nan)
    for phase in phases:
        like, held_out = networks[phase], unseen.at(phase)
        network = train(family, seen.at(phase), epochs, seed, phase.capitalize()).cpu()
        files[like.file] = to_onnx(network, CHANNELS[INPUTS])
        files[like.weights] = to_safetensors(network)
        served = OnnxNetwork(files[like.file])
        [scores] = served(as_input(held_out))
        areas[phase] = _better_than_chance(auc(scores, held_out.abnormal), phase)
        examples = marked_examples(held_out, normals, evidence) or simulated_examples(
            phase, normals, seed
        )
        networks[phase] = Network(
            file=like.file,
            weights=like.weights,
            architecture={"family": "spier", "classifier": family, "epochs": epochs, "seed": seed},
            inputs=INPUTS,
            map=refit(like.map, scores, held_out.abnormal, evidence, held_out.class_sizes()),
            **calibrate_parts(served, examples, like)._asdict(),
        )
        logits[unseen.phases == phase] = networks[phase].map.logit(scores)
    study = calibrate_pairs(unseen, logits, networks["stress"].map, evidence)
    changes = {
        "name": f"spier-{family}",
        "data": [],
        "scope": scope,
        "networks": networks,
        "study": study,
        "limits_evidence": evidence_of(cases) if with_enough_normals(seen.cases) else "simulated",
    }
    bundle = site_bundle(manifest.model_copy(update=changes), files, maps.cases)
    return Fitted(bundle, areas)


def _better_than_chance(area: Auc, phase: Phase) -> Auc:
    if not area.low > 0.5:
        raise RefusedError(
            f"The {phase} network is no better than chance on the held-out patients (AUC "
            f"{area.value:.2f}, from {area.low:.2f} to {area.high:.2f}), so no bundle was written. "
            "Check that the labels belong to their maps, or train for more epochs."
        )
    return area
