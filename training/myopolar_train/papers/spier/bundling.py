"""One of the paper's networks, trained on a cohort, calibrated and made ready to serve."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from myopolar.cohorts.measures import Auc, auc
from myopolar.domain.acquisition import Phase
from myopolar.domain.errors import RefusedError
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.imaging.network_input import CHANNELS
from myopolar.imaging.normal_limits import scale_to
from myopolar.imaging.occlusion import Occlusion
from myopolar.imaging.segments import IN_TERRITORY, Flags
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import MIN_PER_CLASS, Calibration, Decision, Floor, Network
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import Forward, OnnxNetwork, score
from myopolar_train.core.calibration import (
    at_the_maps_threshold,
    calibrate,
    fit_line,
    without_scaling,
)
from myopolar_train.core.cases import Case, class_counts
from myopolar_train.core.export import to_safetensors
from myopolar_train.core.splits import hold_out
from myopolar_train.models.perfusion.bundle_files import to_onnx
from myopolar_train.papers.spier.maps import SingleMaps
from myopolar_train.papers.spier.published import INPUTS, Family
from myopolar_train.papers.spier.training import as_input, train
from myopolar_train.simulation.maps.studies import PHASES, simulate
from myopolar_train.site.adaptation.normal_limits import site_limits, with_enough_normals
from myopolar_train.site.provenance import evidence_of, scope_of, site_bundle

# No other sign is weighed. Scar shows at stress too, so rest alone is doubted 20 to 1.
_DECISION = Decision(floor=Floor(at_ten=1, slope=1), rest_discount=3)
_HELD_OUT_ONE_IN = 4
_LEAST_PER_CLASS = _HELD_OUT_ONE_IN * MIN_PER_CLASS
_TOO_FEW = (
    f"Training needs some {_LEAST_PER_CLASS} patients with an abnormal map and as many with a "
    "normal one, at stress or at rest. Fill in `abnormal` for more, or use `myopolar-train adapt`, "
    "which needs fewer and can use `study_abnormal` alone."
)


class ClassifierBundle(NamedTuple):
    """A phase with no AUC had too few labels, and keeps the starter's network."""

    bundle: Bundle
    held_out_aucs: dict[Phase, Auc]


def fit_bundle(cases: Sequence[Case], family: Family, epochs: int, seed: int) -> ClassifierBundle:
    """Three patients in four give the weights and the normal limits, and the rest calibrate."""
    maps = SingleMaps.of(cases)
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
    del files[str(manifest.change)]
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
            **calibrate_localization(served, examples, like)._asdict(),
        )
        logits[unseen.phases == phase] = networks[phase].map.logit(scores)
    study = calibrate_pairs(unseen, logits, networks["stress"].map, evidence)
    changes = {
        "name": f"spier-{family}",
        "data": [],
        "scope": scope,
        "networks": networks,
        "change": None,
        "decision": _DECISION,
        "study": study,
        "limits_evidence": evidence_of(cases) if with_enough_normals(seen.cases) else "simulated",
    }
    bundle = site_bundle(manifest.model_copy(update=changes), files, maps.cases)
    return ClassifierBundle(bundle, areas)


def _better_than_chance(area: Auc, phase: Phase) -> Auc:
    if not area.low > 0.5:
        raise RefusedError(
            f"The {phase} network is no better than chance on the held-out patients (AUC "
            f"{area.value:.2f}, from {area.low:.2f} to {area.high:.2f}), so no bundle was written. "
            "Check that the labels belong to their maps, or train for more epochs."
        )
    return area


_SIMULATED_STUDIES = 400


class SegmentExamples(NamedTuple):
    """Maps whose segments are known."""

    scaled: Floats  # (n, 460)
    normal: Floats  # (n, 460)
    segments: Flags  # (n, 17)
    evidence: Evidence
    class_sizes: tuple[int, int]


class LocalizationFields(NamedTuple):
    """The fields of a `Network` that say where a defect lies."""

    localization: Occlusion
    vessels: Calibration
    segments: Calibration


def in_proportion(held_out: SingleMaps, cases: Sequence[Case]) -> SingleMaps:
    """Leave out as large a share of the normal studies as the abnormal ones have lost.

    A normal study's maps are known to be normal, but an abnormal study's may not have been read.
    """
    read = [any(m.abnormal for m in case.labels.maps) for case in cases if case.labels.abnormal]
    normal = [case for case in held_out.cases if case.labels.abnormal is False]
    surplus = set(normal[round(len(normal) * sum(read) / max(len(read), 1)) :])
    return held_out[np.array([case not in surplus for case, _ in held_out.sources])]


def refit(
    like: Calibration, logits: Floats, truth: Flags, evidence: Evidence, patients: tuple[int, int]
) -> Calibration:
    """With the threshold of `like`. A prior keeps a few well-parted patients from certainty."""
    slope, intercept = fit_line(logits, truth.astype(float), np.ones(len(truth)))
    line = like.model_copy(update={"slope": slope, "intercept": intercept, "evidence": evidence})
    return _counting(line, patients)


def _counting(line: Calibration, patients: tuple[int, int]) -> Calibration:
    return line.model_copy(update={"positives": patients[0], "negatives": patients[1]})


def marked_examples(
    maps: SingleMaps, normals: NormalDatabase, evidence: Evidence
) -> SegmentExamples | None:
    """The abnormal maps whose segments were read, and the same share of the normal maps."""
    share = maps.marked.sum() / maps.abnormal.sum()
    healthy = np.flatnonzero(~maps.abnormal)
    maps = maps[np.r_[np.flatnonzero(maps.marked), healthy[: round(share * len(healthy))]]]
    if min(maps.class_sizes()) < MIN_PER_CLASS:
        return None
    normal = np.array(
        [
            normals.of_map(case.study.maps[place], case.study.identity.patient.sex).mean
            for case, place in maps.sources
        ]
    )
    scaled = scale_to(normal, maps.values)
    return SegmentExamples(scaled, normal, maps.segments, evidence, maps.class_sizes())


def simulated_examples(phase: Phase, normals: NormalDatabase, seed: int) -> SegmentExamples:
    """For a cohort with too few segment labels."""
    simulated = simulate(np.random.default_rng(seed), _SIMULATED_STUDIES)
    truth = simulated.maps[phase]
    sizes = int(truth.abnormal.sum()), int((~truth.abnormal).sum())
    return SegmentExamples(*simulated.scaled(phase, normals), truth.segments, "simulated", sizes)


def calibrate_localization(
    network: Forward, examples: SegmentExamples, like: Network
) -> LocalizationFields:
    """Take the occlusion method that best tells the segments of the abnormal maps apart."""
    scaled, normal, truth, evidence, sizes = examples
    abnormal = truth.any(axis=1)
    found = {name: score(network, INPUTS, name, scaled, normal) for name in get_args(Occlusion)}
    best = max(found, key=lambda name: auc(found[name].segments[abnormal], truth[abnormal]).value)
    vessels, segments = (
        _counting(calibrate(scores, labels, evidence, was.threshold, was.threshold_rule), sizes)
        for was, scores, labels in (
            (like.vessels, found[best].vessels, truth @ IN_TERRITORY.T),
            (like.segments, found[best].segments, truth),
        )
    )
    return LocalizationFields(best, vessels, segments)


def calibrate_pairs(
    maps: SingleMaps, logits: Floats, like: Calibration, evidence: Evidence
) -> Calibration:
    """The calibration of a study with both phases, from its maps' `logits` where not NaN."""
    highest: dict[Case, dict[str, float]] = defaultdict(dict)
    for (case, _), phase, logit in zip(maps.sources, maps.phases, logits.tolist(), strict=True):
        if case.labels.abnormal is not None and not np.isnan(logit):
            highest[case][phase] = max(logit, highest[case].get(phase, -np.inf))
    pairs = [case for case, phases in highest.items() if len(phases) == 2]
    sizes = class_counts((case, case.labels.abnormal) for case in pairs)
    if min(sizes) < MIN_PER_CLASS:
        # The likelier map's probability stands, and claims no evidence from studies.
        return _counting(without_scaling(like), (0, 0)).model_copy(update={"evidence": "simulated"})
    stress, rest = (np.array([highest[case][p] for case in pairs]) for p in ("stress", "rest"))
    truth = np.array([case.labels.abnormal for case in pairs])
    likelier = np.maximum(stress, rest - _DECISION.rest_discount)
    return at_the_maps_threshold(refit(like, likelier, truth, evidence, sizes))
