"""Everything that is computed of a map alone, for a whole batch at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from myopolar.domain.anatomy import NODES, SEGMENTS, VESSELS
from myopolar.domain.patient import Sex
from myopolar.domain.report import VentricleReport
from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.normal_limits import NormalLimits, scale_to
from myopolar.imaging.plausibility import faults
from myopolar.imaging.quantification import (
    deficit_burden,
    segment_deficits,
    total_perfusion_deficit,
)
from myopolar.imaging.segments import IN_TERRITORY, segment_values
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scoring import OnnxNetwork, blended, score
from myopolar.inference.perfusion.views import View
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
        self.provider = self._forward["stress"].provider

    def measure(
        self, subjects: Sequence[Subject], normals: NormalDatabase | None = None
    ) -> list[View | str]:
        """For each map its view, or why it is no heart. `normals` replace the bundle's."""
        if not subjects:
            return []
        values = np.array([subject.map.values for subject in subjects], float).reshape(-1, NODES)
        values /= np.maximum(values.max(axis=1, keepdims=True), np.finfo(float).tiny)
        found = faults(values, np.array([s.map.form == "segments" for s in subjects]))
        hearts = [row for row, fault in enumerate(found) if fault is None]
        usable, normals = [subjects[row] for row in hearts], normals or self._normals
        views = iter(self._views(usable, values[hearts], normals) if hearts else ())
        return [fault or next(views) for fault in found]

    def _views(
        self, subjects: Sequence[Subject], values: Floats, normals: NormalDatabase
    ) -> list[View]:
        limits = NormalLimits.stack([normals.of_map(m, sex) for m, sex, _ in subjects])
        scaled = scale_to(limits.mean, values)
        relative = scaled / limits.mean
        uptake = (100 * segment_values(values, limits.segmental)).round(1) + 0.0  # no minus zero
        deficits, scoring_from = segment_deficits(scaled, limits)
        tpd = total_perfusion_deficit(scaled, limits).round(1).tolist()
        burdens = deficit_burden(scaled, limits)
        logits = self._logits(subjects, scaled, limits.mean, burdens)
        return [
            View(
                source=subject.map,
                ventricle=subject.ventricle,
                values=values[row],
                relative=relative[row],
                uptake=uptake[row],
                deficits=deficits[row],
                scoring_from=scoring_from[row],
                tpd=tpd[row],
                burden=burdens.item(row),
                site_limits=normals.is_site_fitted(subject.map),
                logits=logits[row],
            )
            for row, subject in enumerate(subjects)
        ]

    def _logits(
        self, subjects: Sequence[Subject], scaled: Floats, normal: Floats, burdens: Floats
    ) -> Floats:
        logits = np.empty((len(subjects), 1 + len(VESSELS) + SEGMENTS))
        for phase, network in self._networks.items():
            rows = [r for r, s in enumerate(subjects) if s.map.acquisition.phase == phase]
            if rows:
                forward = self._forward[phase]
                raw = score(
                    forward, network.inputs, network.localization, scaled[rows], normal[rows]
                )
                scores = np.column_stack(raw)
                if network.blend:
                    scores = blended(network.blend, scores, burdens[rows])
                logits[rows, 0] = network.map.logit(scores[:, 0])
                logits[rows, 1:-SEGMENTS] = network.vessels.logit(scores[:, 1:-SEGMENTS])
                logits[rows, -SEGMENTS:] = network.segments.logit(scores[:, -SEGMENTS:])
        # A part cannot be more likely abnormal than the whole that holds it.
        vessels, segments = logits[:, 1:-SEGMENTS], logits[:, -SEGMENTS:]
        np.minimum(vessels, logits[:, :1], out=vessels)
        np.minimum(segments, vessels @ IN_TERRITORY, out=segments)
        return logits
