"""From scores of studies that nothing was fitted on, to a manifest's decision and calibrators."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from myopolar.domain.acquisition import Phase
from myopolar.domain.report import Evidence
from myopolar.domain.study import Floats
from myopolar.inference.manifest import (
    CadNetwork,
    Calibration,
    Decision,
    Network,
    PerfusionManifest,
)
from myopolar.inference.perfusion.decision import PARTS, Signs, map_logits, study_logits, weighed
from myopolar.inference.perfusion.views import STEP
from myopolar_train.core.calibration import fit_line, without_scaling
from myopolar_train.core.decision import fit_decision
from myopolar_train.models.cad.calibration import sensitive_threshold
from myopolar_train.site.adaptation.label_arrays import (
    LabelArrays,
    prevalence_weights,
    stratum_weights,
)
from myopolar_train.site.adaptation.plan import Plan

_THRESHOLD = 0.45  # the starter's is lower, as its probabilities run low on patients


class HeldOutScores(NamedTuple):
    """Uncalibrated, for the n studies and m maps of `LabelArrays`."""

    signs: Signs
    cad: Floats  # (n, 4), NaN where there is no opinion


@dataclass(frozen=True)
class Calibrator:
    """An output without enough labels keeps the starter's evidence."""

    starter: PerfusionManifest
    plan: Plan
    table: LabelArrays
    scores: HeldOutScores
    evidence: Evidence

    @cached_property
    def decision(self) -> Decision:
        """The starter's, fitted again on the reads of whole studies and of maps."""
        table, counts = self.table, self.plan.counts
        of_studies = table.abnormal + (0 if "reads" in counts else np.nan)
        # A normal study implies normal maps, which alone would pull every map down.
        counted = np.where(table.stress, "stress map" in counts, "rest map" in counts)
        of_maps = np.where(counted, table.maps[:, 0], np.nan)
        return fit_decision(
            self.starter.decision, self.scores.signs, of_studies, of_maps, self.weights
        )

    def study_logits(self, networks: Mapping[Phase, Network]) -> Floats:
        """(n,), before the study's own calibration."""
        manifest = self.starter.model_copy(update={"decision": self.decision, "networks": networks})
        signs = self.scores.signs
        return study_logits(map_logits(signs, manifest), signs, self.decision)[:, 0]

    def networks(self) -> dict[Phase, Network]:
        """Each phase's entry."""
        logits = weighed(self.scores.signs, self.decision)
        return {phase: self._network(phase, logits) for phase in self.starter.networks}

    def perfusion(self) -> dict[str, object]:
        """The manifest's fields that reads of perfusion change."""
        table, networks = self.table, self.networks()
        study = self._at_operating_point(self.starter.study)
        if "study" in self.plan.counts:
            study = self._raised("study", study, self.plan.options.prevalence)
            # The decision is already the study's calibration, unless the maps' own have moved it.
            if any(f"{phase} map" in self.plan.counts for phase in networks):
                truth = np.where(table.paired, table.abnormal, np.nan)
                study = _fitted(study, self.study_logits(networks), truth, self.weights)
        return {"decision": self.decision, "networks": networks, "study": study}

    def cad(self, network: CadNetwork) -> CadNetwork:
        """The threshold keeps its rule, and so the same sensitivity in the site's own patients."""
        scores, prevalence = self.scores.cad, self.plan.options.cad_prevalence
        truth = np.where(np.isnan(scores), np.nan, self.table.cad)
        cad, weights = truth[:, 0], prevalence_weights(truth[:, 0], prevalence)
        patient = self._raised("cad", network.patient, prevalence)
        patient = _fitted(patient, scores[:, 0], cad, weights)
        threshold = sensitive_threshold(patient.logit(scores[:, 0]), cad == 1)
        patient, vessels = _thresholded(patient, threshold, patient.threshold_rule), network.vessels
        if vessels and "cad vessels" in self.plan.counts:
            whole = ~np.isnan(truth.sum(axis=1, keepdims=True))
            weights = stratum_weights(weights, cad, whole[:, 0])[:, None]
            vessels = self._raised("cad vessels", vessels, prevalence)
            vessels = _fitted(
                vessels, scores[:, 1:], np.where(whole, truth[:, 1:], np.nan), weights
            )
        return network.model_copy(update={"patient": patient, "vessels": vessels})

    @property
    def weights(self) -> Floats:
        return prevalence_weights(self.table.abnormal, self.plan.options.prevalence)

    def _network(self, phase: Phase, logits: Floats) -> Network:
        table, network = self.table, self.starter.networks[phase]
        rows = table.stress == (phase == "stress")
        strata = np.nan_to_num(table.abnormal, nan=2)[table.owner][rows]
        weights = self.weights[table.owner][rows]
        lines = {part: without_scaling(getattr(network, part)) for part in PARTS}
        lines["map"] = self._at_operating_point(lines["map"])
        for part, columns in PARTS.items():
            truth = table.maps[rows, columns]
            labelled = ~np.isnan(truth[:, 0])
            each = stratum_weights(weights, strata, labelled)
            if (output := f"{phase} {part}") in self.plan.counts:
                line = self._raised(output, lines[part], self.plan.options.prevalence)
                lines[part] = _fitted(line, logits[rows, columns], truth, each[:, None])
            if part == "map":  # its parts stand in for the maps that have the same read
                weights, strata = each * labelled, np.nan_to_num(truth[:, 0])
        return network.model_copy(update=lines)

    def _raised(self, output: str, line: Calibration, prevalence: float | None) -> Calibration:
        positives, negatives = self.plan.counts[output]
        counts = {"positives": positives, "negatives": negatives, "prevalence": prevalence}
        return line.model_copy(update={"evidence": self.evidence, **counts})

    def _at_operating_point(self, line: Calibration) -> Calibration:
        """Unless disease is so rare here that few maps would ever reach it."""
        if "reads" not in self.plan.counts:
            return line
        known = ~np.isnan(self.table.abnormal)
        rate = float(np.average(self.table.abnormal[known], weights=self.weights[known]))
        if rate < _THRESHOLD:
            rule = "the prevalence, at which sensitivity and specificity weigh the same"
            return _thresholded(line, rate, rule)
        return _thresholded(line, _THRESHOLD, "a miss weighs a little more than a false alarm")


def _fitted(line: Calibration, scores: Floats, truth: Floats, weights: Floats) -> Calibration:
    slope, intercept = fit_line(scores, truth, weights)
    return line.model_copy(update={"slope": slope, "intercept": intercept})


def _thresholded(line: Calibration, threshold: float, rule: str) -> Calibration:
    rounded = min(max(round(threshold, 3), STEP), 1 - STEP)
    return line.model_copy(update={"threshold": rounded, "threshold_rule": rule})
