"""The bundle's decision model, from the signs of maps to the logits of maps and studies.

It is monotone: no worse sign lowers a map or a study. Serving and fitting both call it.
A row of logits is a whole, its 3 territories and, for a map, its 17 segments.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import SEGMENTS, VESSELS
from myopolar.domain.study import Floats
from myopolar.imaging.segments import IN_TERRITORY, Flags
from myopolar.inference.manifest import READINGS, Decision, PerfusionManifest

PARTS = {"map": slice(0, 1), "vessels": slice(1, -SEGMENTS), "segments": slice(-SEGMENTS, None)}
_OF_A_STUDY = 1 + len(VESSELS)
_PLAIN = 3.0  # a logit beyond which a shadow is as easily seen as a defect


class Signs(NamedTuple):
    """What is weighed, for the m maps of some studies."""

    network: Floats  # (m, 21)
    change: Floats  # (m, 21); NaN for a map that the change network did not read
    measures: Floats  # (m, 3): the deficit burden, the deepest dip and the summed score
    segmental: Flags  # (m,)
    stress: Flags  # (m,)
    clears: Flags  # (m,): a defect must show in this view to persist
    owner: NDArray[np.intp]  # (m,): each map's study, counted from 0

    def features(self) -> Floats:
        """(m, 5), in the order of the fields of `Weights`."""
        logits = self.network[:, 0], np.nan_to_num(self.change[:, 0])
        return np.column_stack([*logits, self.measures[:, :2], np.ones(len(self.owner))])

    def readings(self) -> NDArray[np.intp]:
        """(m,): each map's place in `READINGS`."""
        return np.intp(2) * self.segmental + ~np.isnan(self.change[:, 0])


def weighed(signs: Signs, decision: Decision) -> Floats:
    """(m, 21) logits, before each output's calibration."""
    if not decision.weights:
        return signs.network.copy()
    compared = ~np.isnan(signs.change[:, :1])
    weights = np.array([[*vars(decision.weights[reading]).values()] for reading in READINGS])
    of_maps = (signs.features() * weights[signs.readings()]).sum(axis=1)
    return _moved_to(of_maps, np.where(compared, signs.change, signs.network))


def floored(logits: Floats, signs: Signs, decision: Decision) -> Floats:
    """No network can overrule a high summed score."""
    if not (floor := decision.floor):
        return logits
    least = floor.at_ten + floor.slope * np.minimum(signs.measures[:, 2] - 10, 0)
    return _moved_to(np.maximum(logits[:, 0], least), logits)


def map_logits(signs: Signs, manifest: PerfusionManifest) -> Floats:
    """(m, 21), calibrated. A part is no likelier to be abnormal than the whole that holds it."""
    logits = weighed(signs, manifest.decision)
    for phase, network in manifest.networks.items():
        rows = signs.stress == (phase == "stress")
        for part, columns in PARTS.items():
            logits[rows, columns] = getattr(network, part).logit(logits[rows, columns])
    logits = floored(logits, signs, manifest.decision)
    whole, vessels, segments = (logits[:, columns] for columns in PARTS.values())
    np.minimum(vessels, whole, out=vessels)
    np.minimum(segments, vessels @ IN_TERRITORY, out=segments)
    return logits


def study_logits(logits: Floats, signs: Signs, decision: Decision) -> Floats:
    """(n, 4) from the maps' logits. Scar shows at stress too, so rest is only a further sign."""
    places, shape = (1 * signs.stress, signs.owner), (2, signs.owner[-1] + 1, _OF_A_STUDY)
    likeliest, persisting, views = np.full(shape, -1e9), np.full(shape, 1e9), np.zeros(shape)
    logits, fitted = logits[:, :_OF_A_STUDY], decision.views
    np.maximum.at(likeliest, places, logits)
    np.minimum.at(persisting, places, np.where(signs.clears[:, None], logits, 1e9))
    np.add.at(views, places, 1)
    # Two views with shadows in different places share no defect.
    persisting[..., 0] = persisting[..., 1:].max(axis=-1)

    def joined(phase: int, seen: Floats) -> Floats:
        agreed = fitted.likeliest * np.minimum(seen, _PLAIN) + fitted.persisting * persisting[phase]
        return np.where(views[phase] > 1, np.minimum(agreed + fitted.intercept, seen), seen)

    rest = joined(0, likeliest[0]) - decision.rest_discount * (views[1] > 0)
    return joined(1, np.maximum(likeliest[1], rest))


def _moved_to(wholes: Floats, logits: Floats) -> Floats:
    """Each part keeps its chance given that its map is abnormal, and so moves with the map."""
    given_map = np.minimum(_log_chance(logits[:, 1:]) - _log_chance(logits[:, :1]), 0)
    of_parts = np.minimum(given_map + _log_chance(wholes[:, None]), -1e-12)
    return np.column_stack([wholes, of_parts - np.log(-np.expm1(of_parts))])


def _log_chance(logits: Floats) -> Floats:
    return -np.logaddexp(0, -logits)
