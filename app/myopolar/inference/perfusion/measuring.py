"""Everything that is computed of a map or a pair, for a whole batch at once."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myopolar.domain.anatomy import NODES, SEGMENTS, VESSELS
from myopolar.domain.patient import Sex
from myopolar.domain.report import VentricleReport
from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.network_input import change_input, deviation
from myopolar.imaging.normal_limits import NormalLimits, scale_to
from myopolar.imaging.plausibility import are_uneven, faults
from myopolar.imaging.quantification import (
    deepest_dip,
    deficit_burden,
    segment_deficits,
    segment_scores,
    total_perfusion_deficit,
)
from myopolar.imaging.segments import segment_values
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.decision import Signs
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork, score
from myopolar.inference.perfusion.views import View, can_clear, read_together
from myopolar.inference.runtime import Processor


class Subject(NamedTuple):
    """A map to measure."""

    map: PolarMap
    sex: Sex | None
    ventricle: VentricleReport | None = None


class Measurer:
    """A bundle's networks and normal limits, ready to run."""

    def __init__(self, bundle: Bundle, processor: Processor, threads: int) -> None:
        self._networks = bundle.perfusion.networks
        self._normals = NormalDatabase.from_json(bundle.files[bundle.perfusion.limits])
        self._forward = {
            phase: OnnxNetwork(bundle.files[network.file], processor, threads)
            for phase, network in self._networks.items()
        }
        change = bundle.perfusion.change
        self._change = OnnxNetwork(bundle.files[change], processor, threads) if change else None
        self.provider = self._forward["stress"].provider

    def measure(
        self, subjects: Sequence[Subject], normals: NormalDatabase | None = None
    ) -> list[View | str]:
        """For each map its view, or why it is no heart. `normals` replace the bundle's."""
        if not subjects:
            return []
        values = np.array([subject.map.values for subject in subjects], float).reshape(-1, NODES)
        values /= np.maximum(values.max(axis=1, keepdims=True), np.finfo(float).tiny)
        found = faults(values)
        hearts = [row for row, fault in enumerate(found) if fault is None]
        usable, normals = [subjects[row] for row in hearts], normals or self._normals
        views = iter(self._views(usable, values[hearts], normals) if hearts else ())
        return [fault or next(views) for fault in found]

    def signs(self, studies: Sequence[Sequence[View]]) -> Signs:
        """Run the change network on the like pairs. Every study has at least one view."""
        views = [view for study in studies for view in study]
        sizes = [len(study) for study in studies]
        logits = np.array([view.logits for view in views])
        change = np.full(logits.shape, np.nan)
        pairs = [
            (first + stress, first + rest)
            for study, first in zip(studies, accumulate(sizes, initial=0), strict=False)
            for stress, rest in reversed(read_together(study))  # the preferred one is written last
        ]
        if pairs and self._change:
            both = np.array([[views[row].deviation for row in pair] for pair in pairs])
            change[np.array(pairs)] = np.dstack(self._change(change_input(both[:, 0], both[:, 1])))
        return Signs(
            logits,
            change,
            np.array([(view.burden, view.dip, sum(view.scores)) for view in views]),
            np.array([view.source.form == "segments" for view in views]),
            np.array([view.phase == "stress" for view in views]),
            np.array([can_clear(view, study) for study in studies for view in study]),
            np.repeat(np.arange(len(studies)), sizes),
        )

    def _views(
        self, subjects: Sequence[Subject], values: Floats, normals: NormalDatabase
    ) -> list[View]:
        limits = NormalLimits.stack([normals.of_map(m, sex) for m, sex, _ in subjects])
        scaled = scale_to(limits.mean, values)
        relative = scaled / limits.mean
        deviations = deviation(relative)
        uptake = (100 * segment_values(values, limits.segmental)).round(1) + 0.0  # no minus zero
        deficits, scoring_from = segment_deficits(scaled, limits)
        tpd = total_perfusion_deficit(scaled, limits).round(1).tolist()
        scores = segment_scores(deficits, scoring_from).tolist()
        burdens, dips = deficit_burden(scaled, limits), deepest_dip(uptake)
        uneven = are_uneven(uptake)
        logits = self._logits(subjects, scaled, limits.mean, deviations)
        return [
            View(
                source=subject.map,
                ventricle=subject.ventricle,
                values=values[row],
                relative=relative[row],
                deviation=deviations[row],
                uptake=uptake[row],
                deficits=deficits[row].tolist(),
                scores=scores[row],
                tpd=tpd[row],
                burden=burdens.item(row),
                dip=dips.item(row),
                uneven=uneven.item(row),
                site_limits=normals.is_site_fitted(subject.map),
                logits=logits[row],
            )
            for row, subject in enumerate(subjects)
        ]

    def _logits(
        self,
        subjects: Sequence[Subject],
        scaled: Floats,
        normal: Floats,
        deviations: NDArray[np.float32],
    ) -> Floats:
        logits = np.empty((len(subjects), 1 + len(VESSELS) + SEGMENTS))
        for phase, network in self._networks.items():
            rows = [r for r, s in enumerate(subjects) if s.map.acquisition.phase == phase]
            forward, reads = self._forward[phase], (network.inputs, network.localization)
            if rows and reads == ("deviation", "head"):
                logits[rows] = np.column_stack(forward(deviations[rows]))
            elif rows:
                logits[rows] = np.column_stack(score(forward, *reads, scaled[rows], normal[rows]))
        return logits
