"""Obstructive CAD: what angiography would show, from the stress maps and the patient."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import NODES, VESSELS, Vessel
from myopolar.domain.patient import Patient
from myopolar.domain.report import CadReport, Opinion, VentricleReport
from myopolar.domain.study import Floats
from myopolar.imaging.network_input import Inputs, network_input
from myopolar.imaging.segments import IN_TERRITORY, segment_means
from myopolar.inference.manifest import CadNetwork
from myopolar.inference.perfusion.calls import opinion
from myopolar.inference.perfusion.views import View, moved, preference, rounded
from myopolar.inference.runtime import open_session

INPUTS: Final[Inputs] = "deviation"
COVARIATES: Final = ("sex", "age", "bmi", "edv_ml", "esv_ml", "several positions", "segmental")

_SEXES = {"F": -1, "M": 1, None: 0}
_NORMAL = np.ones(NODES)
# In spreads from the typical value. A child or a huge ventricle is not extrapolated to.
_FARTHEST = 2.5

Examined = tuple[Patient, Sequence[View]]


class CadInput(NamedTuple):
    """What the network sees of one study. Training and serving both call `cad_inputs`."""

    maps: NDArray[np.float32]  # (positions, channels, 460)
    covariates: NDArray[np.float32]  # in the order of `COVARIATES`; 0 is typical, or unknown


class CadScores(NamedTuple):
    """The network's outputs, uncalibrated."""

    logits: Floats  # (4,): the patient, then `VESSELS`
    attention: Floats  # (23, 20): Grad-CAM of the patient's logit, 0 to 1
    segments: Floats  # (17,): mean attention, over that of the territory's most attended segment


class Cad(NamedTuple):
    """The opinions on a patient. There are none on arteries if the network had no such labels."""

    patient: CadReport
    vessels: dict[Vessel, Opinion]


class CadModel:
    """A bundle's CAD network, ready to run."""

    def __init__(self, network: CadNetwork, model: bytes) -> None:
        self._network = network
        # One study takes less time than a call to a GPU, and alone it cannot depend on its batch.
        self._session = open_session(model, "cpu")

    def scores(self, given: CadInput) -> CadScores:
        feed = {"maps": given.maps[None], "covariates": given.covariates[None]}
        return CadScores(*(output[0].astype(float) for output in self._session.run(None, feed)))

    def opinions(self, studies: Sequence[Examined]) -> list[Cad | None]:
        """None for a study with no stress map, or with known CAD."""
        return [given and self._call(self.scores(given)) for given in cad_inputs(studies)]

    def _call(self, scores: CadScores) -> Cad:
        of_patient, of_vessels = self._network.patient, self._network.vessels
        logits = of_patient.logit(scores.logits)
        if of_vessels:
            logits[1:] = np.minimum(of_vessels.logit(scores.logits[1:]), logits[0])
        probabilities = rounded(logits)
        probability, *by_vessel = probabilities.tolist()
        vessels = {}
        if of_vessels:
            # No artery is likelier than the patient, so none is then positive without them.
            threshold = max(of_vessels.threshold, of_patient.threshold)
            for vessel, chance in zip(VESSELS, by_vessel, strict=True):
                vessels[vessel] = opinion(chance, of_vessels, threshold)
            segments = scores.segments * (probabilities[1:] @ IN_TERRITORY)
        else:
            segments = segment_means(scores.attention) * probability
        patient = CadReport(
            **vars(opinion(probability, of_patient)),
            attention=scores.attention.round(2).tolist(),
            segments=segments.round(3).tolist(),
        )
        return Cad(patient, vessels)


def cad_inputs(studies: Sequence[Examined]) -> list[CadInput | None]:
    """None for a study with no stress map, or with known CAD."""
    chosen = [[] if patient.known_cad else stress_positions(views) for patient, views in studies]
    relative = np.array([view.relative for views in chosen for view in views])
    channels = iter(network_input(INPUTS, relative, _NORMAL) if relative.size else ())
    return [
        CadInput(np.array([*islice(channels, len(used))]), _covariates(patient, views, used))
        if used
        else None
        for (patient, views), used in zip(studies, chosen, strict=True)
    ]


def stress_positions(views: Sequence[View]) -> list[View]:
    """One stress view for each position, the corrected one where there is a choice."""
    chosen: list[View] = []
    for view in sorted(views, key=lambda view: preference(view.acquisition)):
        if view.phase == "stress" and all(moved(view.acquisition, c.acquisition) for c in chosen):
            chosen.append(view)
    return chosen


def _covariates(
    patient: Patient, views: Sequence[View], used: Sequence[View]
) -> NDArray[np.float32]:
    # Often only one of the stress acquisitions is gated.
    ventricles = (v.ventricle for v in (*used, *views) if v.phase == "stress" and v.ventricle)
    gated: VentricleReport | None = next((v for v in ventricles if v.edv_ml or v.esv_ml), None)
    edv_ml, esv_ml = (gated.edv_ml, gated.esv_ml) if gated else (None, None)
    measured = (
        0 if patient.age is None else (patient.age - 62) / 12,
        math.log(patient.bmi / 29) / 0.2 if patient.bmi else 0,
        math.log(edv_ml / 100) / 0.3 if edv_ml else 0,
        math.log(esv_ml / 38) / 0.45 if esv_ml else 0,
    )
    held = (min(max(value, -_FARTHEST), _FARTHEST) for value in measured)
    segmental = any(view.source.form == "segments" for view in used)
    return np.array([_SEXES[patient.sex], *held, len(used) > 1, segmental], np.float32)
