"""A bundle on maps sampled from phantom volumes, whose defects come from another simulator."""

from itertools import islice

import numpy as np

from myopolar.domain.anatomy import VESSELS
from myopolar.imaging.segments import Flags, segment_means, territory_maxima
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.phantom.pairs import mapped_pairs
from myopolar_train.simulation.studies import study_of

_MODERATE_LOSS = 0.25
_NO_LOSS = 0.02


def measure_phantoms(analyser: PerfusionAnalyser, seed: int, patients: int) -> dict[str, Flags]:
    """For each kind of case, which were called rightly. Nondiagnostic counts as wrong."""
    pairs = list(islice(mapped_pairs(seed, diseased_share=0.5), patients))
    outcomes = analyser.analyse([study_of({"stress": p.stress, "rest": p.rest}) for p in pairs])
    reports = [outcome.perfusion for outcome in outcomes]
    named, passed = (
        np.array(
            [[bool(r and r.vessels[v].defect.positive == call) for v in VESSELS] for r in reports]
        )
        for call in (True, False)
    )
    loss = territory_maxima(segment_means(np.array([pair.stress_loss for pair in pairs])))
    healthy = np.asarray((loss < _NO_LOSS).all(axis=1))
    return {
        "Normal hearts called normal": np.asarray(passed[healthy].all(axis=1)),
        "Territories with a segment 25% or more down, named": named[loss >= _MODERATE_LOSS],
        "Spared territories of diseased hearts, not named": passed[
            (loss < _NO_LOSS) & ~healthy[:, None]
        ],
    }
