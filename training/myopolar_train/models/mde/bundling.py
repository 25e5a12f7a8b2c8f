"""From labelled cases and a recipe to an MRI bundle."""

from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from myopolar.domain.errors import RefusedError
from myopolar.domain.mde import ENHANCED, PATTERNS
from myopolar.domain.report import Evidence
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import MIN_PER_CLASS, Classes, Dataset, MdeCalibration, MdeManifest
from myopolar.inference.mde.scoring import score
from myopolar_train.core.fitting import fingerprint
from myopolar_train.core.mri_cases import MriCase, origin_of
from myopolar_train.models.mde.batches import SliceExample, examples_of
from myopolar_train.models.mde.calibration import Scored, fit_calibration
from myopolar_train.models.mde.networks import MdeModel
from myopolar_train.models.mde.starter import simulated_examples
from myopolar_train.models.mde.training import MdeRecipe, decoy_example

_MOST_REHEARSED_STUDIES = 250


class MdeTraining:
    """A recipe with labelled cases, ready to be fitted on any of them.

    `labels` says where theirs came from. An interrupted fit goes on from its `checkpoints`.
    """

    def __init__(
        self,
        cases: Sequence[MriCase],
        labels: str,
        recipe: MdeRecipe,
        checkpoints: Path | None = None,
    ) -> None:
        self._labels, self._recipe, self._checkpoints = labels, recipe, checkpoints
        self._starter, self._classes = Bundle.read(STARTERS["mde"]), classes_of(cases)
        finder = MdeModel.compact_of(self._starter).networks
        self._examples: dict[MriCase, list[SliceExample]] = {}
        for case in cases:
            own = examples_of(case, score(case.stack, finder).rings if case.masks is None else None)
            decoys = [decoy_example(case, own, finder)] if recipe.architecture == "compact" else []
            self._examples[case] = own + decoys
        studies = min(self._steps(cases) + 3, _MOST_REHEARSED_STUDIES)
        simulated = simulated_examples(range(studies)) if recipe.rehearses else []
        self._rehearsal = [example for example in simulated if example.pattern in self._classes]

    def fit(self, cases: Sequence[MriCase]) -> MdeModel:
        name = fingerprint(
            self._starter.sha256, self._recipe, self._classes, *map(_contents, cases)
        )
        examples = [example for case in cases for example in self._examples[case]]
        saved = self._checkpoints and self._checkpoints / name
        return self._recipe.fit(self._starter, examples, self._rehearsal, saved)

    def calibrate(self, scored: Sequence[Scored]) -> MdeCalibration:
        return fit_calibration(scored, self._classes, self._starter.mde.calibration.unreadable)

    def bundle(self, model: MdeModel, cases: Sequence[MriCase], scored: Sequence[Scored]) -> Bundle:
        """Of a model fitted on `cases`. No score comes from a network that saw its patient."""
        slices = sum(len(case.patterns) for case in cases)
        weights = Dataset(
            use="weights",
            origin=origin_of(cases),
            studies=len(cases),
            description=f"{slices} slices for {self._steps(cases)} steps; {self._labels}",
        )
        calibrating = [case for case, _ in scored]
        calibration = Dataset(
            use="calibration",
            origin=origin_of(calibrating),
            studies=len(scored),
            description="Slices that were each scored by a network that had not seen its patient",
        )
        manifest = MdeManifest(
            format_version=2 if model.close_up else 1,  # 0.1.0 knows only the paper's square
            name=f"myopolar-mde-{self._recipe.architecture}",
            version=f"{datetime.now(UTC):%Y.%m.%d}",
            data=[*(d for d in self._starter.mde.data if d.use == "weights"), weights, calibration],
            architecture=self._recipe.architecture,
            close_up=model.close_up,
            calibration=self.calibrate(scored),
            fitted=sorted({digest for case in (*cases, *calibrating) for digest in case.digests}),
        )
        return Bundle.seal(manifest, model.files())

    def _steps(self, cases: Sequence[MriCase]) -> int:
        return self._recipe.steps(sum(len(self._examples[case]) for case in cases))


def _contents(case: MriCase) -> tuple[object, ...]:
    masks = None if case.masks is None else sha256(case.masks.tobytes()).digest()
    return case.digests, case.patterns, case.stack.spacing_mm, masks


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
