"""A cohort's angiography patients as the arrays that the CAD network is fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.errors import RefusedError
from myopolar.domain.study import Floats
from myopolar.imaging.segments import Flags
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.cad import CadInput, cad_inputs, stress_positions
from myopolar_train.core.cases import Case
from myopolar_train.core.splits import Rows

_BATCH = 256


@dataclass(frozen=True, slots=True, eq=False)
class CadExamples:
    """The cases with a CAD label, a stress map and no known CAD."""

    cases: list[Case]
    maps: NDArray[np.float32]  # (n, positions, channels, 460); a study with fewer repeats them
    covariates: NDArray[np.float32]  # (n, 10)
    truth: Floats  # (n, 4): the patient, LAD, LCx and RCA; NaN for an unlabelled artery
    tpd: Floats  # (n, 2): supine and upright, or of the preferred stress map where one is missing

    @classmethod
    def of(cls, bundle: Bundle, cases: Sequence[Case]) -> Self:
        """Maps are taken relative to the bundle's normal limits."""
        labelled = [case for case in cases if case.labels.cad is not None]
        if not (found := list(_measured(PerfusionAnalyser(bundle, "cpu"), labelled))):
            raise RefusedError(
                "No study has a stress map, a `cad` or `low_likelihood` label and no known CAD. "
                "Add the angiography results to the cohort."
            )
        kept, inputs, tpd = zip(*found, strict=True)
        positions = np.arange(max(len(given.maps) for given in inputs))
        return cls(
            list(kept),
            np.array([given.maps.take(positions, axis=0, mode="wrap") for given in inputs]),
            np.array([given.covariates for given in inputs]),
            np.array([(case.labels.cad, *case.labels.cad_vessels) for case in kept], float),
            np.array(tpd),
        )

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, rows: Rows | Flags) -> "CadExamples":
        cases = [self.cases[row] for row in np.arange(len(self))[rows]]
        arrays = self.maps, self.covariates, self.truth, self.tpd
        maps, covariates, truth, tpd = (array[rows] for array in arrays)
        return CadExamples(
            cases, maps.astype(np.float32), covariates.astype(np.float32), truth, tpd
        )

    @property
    def cad(self) -> Flags:
        return np.asarray(self.truth[:, 0] == 1)

    @property
    def women(self) -> Flags:
        return np.array([case.study.identity.patient.sex == "F" for case in self.cases])

    @property
    def men(self) -> Flags:
        return np.array([case.study.identity.patient.sex == "M" for case in self.cases])

    @property
    def low_likelihood(self) -> Flags:
        return np.array([case.labels.low_likelihood for case in self.cases])

    @property
    def augmenting(self) -> Flags:
        """The patients with a low likelihood and no angiogram, whom the paper adds to training.

        Where hardly anyone's angiogram was clear, they count as patients like the others.
        """
        unlikely = self.low_likelihood
        if (~self.cad & ~unlikely).sum() < MIN_PER_CLASS:
            return np.zeros(len(self), bool)
        sent = {case.patient for case in compress(self.cases, ~unlikely)}
        return np.array([case.patient not in sent for case in self.cases])


def _measured(
    analyser: PerfusionAnalyser, cases: Sequence[Case]
) -> Iterator[tuple[Case, CadInput, list[float]]]:
    for first in range(0, len(cases), _BATCH):
        batch = cases[first : first + _BATCH]
        examined = analyser.examine([case.study for case in batch])
        for case, (_, views), given in zip(batch, examined, cad_inputs(examined), strict=True):
            if given:
                used = stress_positions(views)
                tpd = {view.acquisition.position: view.tpd for view in used}
                yield case, given, [tpd.get("supine", used[0].tpd), tpd.get("upright", used[0].tpd)]
