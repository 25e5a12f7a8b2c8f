"""One whole adaptation, from labelled studies to a bundle's manifest and files."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from myopolar.cohorts.measures import compare_briers
from myopolar.domain.study import Floats
from myopolar.imaging.logistic import expit
from myopolar.inference.bundle import MANIFEST, Bundle
from myopolar.inference.manifest import PerfusionManifest
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.cad import CadModel, Examined, cad_inputs
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar_train.core.cases import Case
from myopolar_train.core.splits import cross_validation
from myopolar_train.site.adaptation.calibration import Calibrator, HeldOutScores
from myopolar_train.site.adaptation.label_arrays import LabelArrays
from myopolar_train.site.adaptation.normal_limits import site_limits
from myopolar_train.site.adaptation.plan import Plan
from myopolar_train.site.provenance import evidence_of

FOLDS = 5
_SIGNIFICANCE = 0.05


class UnsealedBundle(NamedTuple):
    """A bundle that is not yet sealed."""

    manifest: PerfusionManifest
    files: dict[str, bytes]
    tuned: bool


class Adapter:
    """The starter, ready to be fitted to any part of one cohort."""

    def __init__(self, starter: Bundle, plan: Plan) -> None:
        self._starter, self._plan = starter, plan
        manifest = starter.perfusion
        self._normals = NormalDatabase.from_json(starter.files[manifest.limits])
        self._analyser = self._analyser_with({})
        self._cad = None
        if manifest.cad and "cad" in plan.counts:
            self._cad = CadModel(manifest.cad, starter.files[manifest.cad.file])
        self._tune: Callable[[Sequence[Case], NormalDatabase], dict[str, bytes]] | None = None
        if plan.may_tune:
            # It imports PyTorch, which a small cohort is spared.
            from myopolar_train.site.adaptation.fine_tuning import Tuner

            self._tune = Tuner(starter, plan.options.seed).files

    def fit(self, cases: Sequence[Case]) -> UnsealedBundle:
        """Calibrators see each study as scored by limits and weights fitted without its patient."""
        starter, plan, table = self._starter.perfusion, self._plan, LabelArrays.of(cases)
        plain, tuned = (
            scores and Calibrator(starter, plan, table, scores, evidence_of(cases, trained))
            for trained, scores in zip(
                (False, True), self._unseen_scores(cases, table), strict=True
            )
        )
        assert plain
        normals = site_limits(cases, self._normals, plan.with_limits)
        files = {name: file for name, file in self._starter.files.items() if name != MANIFEST}
        files[starter.limits] = normals.to_json()
        chosen = tuned if tuned and _helps(tuned, plain) else plain
        if self._tune and chosen is tuned:
            files |= self._tune(cases, normals)
        changed: dict[str, object] = {"name": plan.options.name}
        if plan.with_limits:
            changed["limits_evidence"] = evidence_of(cases)
        if plan.reads:
            changed |= chosen.perfusion()
        if starter.cad and self._cad:
            changed["cad"] = plain.cad(starter.cad)
        return UnsealedBundle(starter.model_copy(update=changed), files, chosen is tuned)

    def _unseen_scores(
        self, cases: Sequence[Case], table: LabelArrays
    ) -> tuple[HeldOutScores, HeldOutScores | None]:
        """With the starter's weights, and with fine-tuned ones."""
        plain: dict[int, Examined] = {}
        tuned: dict[int, Examined] = {}
        patients = [case.patient for case in cases]
        for fit, test in cross_validation(patients, table.strata, FOLDS, self._plan.options.seed):
            seen, unseen = [cases[row] for row in fit], [cases[row].study for row in test]
            normals = site_limits(seen, self._normals, self._plan.with_limits)
            plain |= zip(test, self._analyser.examine(unseen, normals), strict=True)
            if self._tune:
                analyser = self._analyser_with(self._tune(seen, normals))
                tuned |= zip(test, analyser.examine(unseen, normals), strict=True)
        rows = range(len(cases))
        signs = self._analyser.signs([plain[row][1] for row in rows])
        scores = HeldOutScores(signs, self._cad_scores([plain[row] for row in rows]))
        if not tuned:
            return scores, None
        logits = np.array([view.logits for row in rows for view in tuned[row][1]])
        return scores, scores._replace(signs=signs._replace(network=logits))

    def _analyser_with(self, replaced: Mapping[str, bytes]) -> PerfusionAnalyser:
        manifest = self._starter.perfusion.model_copy(update={"cad": None})
        return PerfusionAnalyser(Bundle(manifest, {**self._starter.files, **replaced}, ""), "cpu")

    def _cad_scores(self, examined: Sequence[Examined]) -> Floats:
        scores = np.full((len(examined), 4), np.nan)
        if self._cad:
            inputs = {row: given for row, given in enumerate(cad_inputs(examined)) if given}
            scores[[*inputs]] = self._cad.scores([*inputs.values()]).logits
        return scores


def _helps(tuned: Calibrator, plain: Calibrator) -> bool:
    """Whether the studies' Brier score is lower by more than chance."""
    table = plain.table
    known = ~np.isnan(table.abnormal)
    ours, theirs = (expit(c.study_logits(c.networks()))[known] for c in (tuned, plain))
    difference = compare_briers(ours, theirs, table.abnormal[known])
    return difference.value < 0 and difference.p < _SIGNIFICANCE
