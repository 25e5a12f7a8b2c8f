"""Obstructive CAD: what angiography would show, from the maps, the ventricle and the patient."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import NODES, RINGS, SECTORS, SEGMENTS, VESSELS, Vessel
from myopolar.domain.patient import Patient
from myopolar.domain.report import CadReport, Opinion, VentricleReport
from myopolar.domain.study import Floats
from myopolar.imaging.network_input import CHANNELS, regained_uptake
from myopolar.imaging.segments import IN_TERRITORY, segment_means
from myopolar.inference.manifest import CadNetwork
from myopolar.inference.perfusion.calls import opinion
from myopolar.inference.perfusion.views import (
    View,
    dilation,
    like_pairs,
    moved,
    preference,
    read_together,
    rounded,
)
from myopolar.inference.runtime import open_session, run_rows

COVARIATES: Final = ("sex", "age", "bmi", "edv_ml", "esv_ml", "several positions", "segmental")
REST_SIGNS: Final = ("compared with rest", "dilation", "fall in EF")
# A position's channels are its own two, then those of a network that reads rest: the same as they
# would be at rest, the uptake that rest regains, and that over the pair's noise.
STRESS_CHANNELS: Final = CHANNELS["deviation"]
PAIR_CHANNELS: Final = STRESS_CHANNELS + 2

_SEXES = {"F": -1, "M": 1, None: 0}
# In spreads from the typical value. A child or a huge ventricle is not extrapolated to.
_FARTHEST = 2.5
# How far repeated scans differ: in the log of the ventricle's size, and in points of EF.
_SIZE_SPREAD, _EF_SPREAD = 0.08, 5

Examined = tuple[Patient, Sequence[View]]


class CadInput(NamedTuple):
    """What the network sees of one study. Training and serving both call `cad_inputs`."""

    maps: NDArray[np.float32]  # (positions, channels, 460)
    covariates: NDArray[np.float32]  # `COVARIATES`, then `REST_SIGNS`; 0 is typical, or unknown


class CadScores(NamedTuple):
    """The network's outputs for n studies, uncalibrated."""

    logits: Floats  # (n, 4): the patient, then `VESSELS`
    attention: Floats  # (n, 23, 20): Grad-CAM of the patient's logit, 0 to 1
    segments: Floats  # (n, 17): mean attention, over the highest in its territory


class Cad(NamedTuple):
    """The opinions on a patient. There are none on arteries if the network had no such labels."""

    patient: CadReport
    vessels: dict[Vessel, Opinion]


class CadModel:
    """A bundle's CAD network, ready to run."""

    def __init__(self, network: CadNetwork, model: bytes) -> None:
        self._network = network
        self._session = open_session(model, "cpu")  # it takes less time than a call to a GPU
        maps, covariates = (entry.shape for entry in self._session.get_inputs())
        self._channels, self._covariates = maps[2], covariates[1]

    def scores(self, inputs: Sequence[CadInput]) -> CadScores:
        """A network that was trained without rest takes only the inputs of stress."""
        shapes = (1 + len(VESSELS),), (RINGS, SECTORS), (SEGMENTS,)
        scores = CadScores(*(np.empty((len(inputs), *shape)) for shape in shapes))
        by_positions = defaultdict(list)
        for row, given in enumerate(inputs):
            by_positions[len(given.maps)].append(row)
        for rows in by_positions.values():
            maps, covariates = map(np.array, zip(*(inputs[row] for row in rows), strict=True))
            feed = {
                "maps": maps[:, :, : self._channels],
                "covariates": covariates[:, : self._covariates],
            }
            for column, output in zip(scores, run_rows(self._session, feed), strict=True):
                column[rows] = output
        return scores

    def opinions(self, studies: Sequence[Examined]) -> list[Cad | None]:
        """None for a study with no stress map, or with known CAD."""
        inputs = cad_inputs(studies)
        calls = self._calls(self.scores([given for given in inputs if given]))
        return [given and next(calls) for given in inputs]

    def _calls(self, scores: CadScores) -> Iterator[Cad]:
        of_patient, of_vessels = self._network.patient, self._network.vessels
        logits = of_patient.logit(scores.logits)
        if of_vessels:
            logits[:, 1:] = np.minimum(of_vessels.logit(scores.logits[:, 1:]), logits[:, :1])
        probabilities = rounded(logits)
        if of_vessels:
            segments = scores.segments * (probabilities[:, 1:] @ IN_TERRITORY)
        else:
            segments = segment_means(scores.attention) * probabilities[:, :1]
        columns = probabilities, scores.attention.round(2), segments.round(3)
        for (probability, *chances), attention, by_segment in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            called, vessels = opinion(probability, of_patient), {}
            if of_vessels:
                # No artery is likelier than the patient, so none is then positive without them.
                threshold = max(of_vessels.threshold, of_patient.threshold)
                for vessel, chance in zip(VESSELS, chances, strict=True):
                    vessels[vessel] = opinion(chance, of_vessels, threshold)
            yield Cad(CadReport(**vars(called), attention=attention, segments=by_segment), vessels)


def cad_inputs(studies: Sequence[Examined]) -> list[CadInput | None]:
    """None for a study with no stress map, or with known CAD."""
    pairs = {
        row: [views[place].deviation for place in places]
        for row, (_, views) in enumerate(studies)
        for places in read_together(views)[:1]
    }
    changes = {}
    if pairs:
        at_stress, at_rest = np.array([*pairs.values()]).swapaxes(0, 1)
        # Not the noise itself: disease raises its estimate, so a quiet pair would reassure.
        both = at_rest - at_stress, regained_uptake(at_stress, at_rest)[:, :2]
        changes = dict(zip(pairs, np.concatenate(both, axis=1), strict=True))
    return [_cad_input(*study, changes.get(row)) for row, study in enumerate(studies)]


def _cad_input(patient: Patient, views: Sequence[View], change: Floats | None) -> CadInput | None:
    """A pair is told as rest and a change. A loss in one wall then leaves the others as they were.

    In a map alone it makes them look better, as uptake is relative.
    """
    used, paired = stress_positions(views), change is not None
    if patient.known_cad or not used:
        return None
    maps = np.zeros((len(used), STRESS_CHANNELS + PAIR_CHANNELS, NODES), np.float32)
    own = [view.deviation for view in used]
    maps[:, :STRESS_CHANNELS] = maps[:, STRESS_CHANNELS : 2 * STRESS_CHANNELS] = own
    if change is not None:
        maps[:, STRESS_CHANNELS:] += change
    covariates = [*_covariates(patient, views, used), paired, *_response(views)]
    return CadInput(maps, np.array(covariates, np.float32))


def stress_positions(views: Sequence[View]) -> list[View]:
    """One stress view for each position, the corrected one where there is a choice."""
    chosen: list[View] = []
    for view in sorted(views, key=lambda view: preference(view.acquisition)):
        if view.phase == "stress" and all(moved(view.acquisition, c.acquisition) for c in chosen):
            chosen.append(view)
    return chosen


def _covariates(patient: Patient, views: Sequence[View], used: Sequence[View]) -> list[float]:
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
    return [_SEXES[patient.sex], *held, len(used) > 1, segmental]


def _response(views: Sequence[View]) -> list[float]:
    """How far the ventricle dilates with stress and its EF falls, beyond one spread of each.

    Balanced disease of three vessels shows in these, and hardly in a map of relative uptake.
    """
    for places in like_pairs(views):
        stress, rest = (views[place].ventricle for place in places)
        if not (stress and rest):
            continue
        if growth := dilation(stress, rest):
            fall = 0.0  # gates measure EF too roughly for a difference
        else:
            growth = stress.edv_ml / rest.edv_ml if stress.edv_ml and rest.edv_ml else 1
            fall = rest.ef - stress.ef if stress.ef and rest.ef else 0
        spreads = math.log(growth) / _SIZE_SPREAD, fall / _EF_SPREAD
        return [min(max(spread - 1, 0), _FARTHEST) for spread in spreads]
    return [0, 0]
