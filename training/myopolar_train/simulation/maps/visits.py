"""Patients who are scanned again on the same camera, with or without a further defect."""

import numpy as np
from numpy.random import Generator

from myopolar.domain.anatomy import SEGMENTS
from myopolar.domain.study import Floats, Study
from myopolar.imaging.segments import segment_means
from myopolar_train.simulation.maps.fields import Draw, misregistered
from myopolar_train.simulation.maps.lesions import lesions
from myopolar_train.simulation.maps.normal import acquisition, hearts_and_shadows
from myopolar_train.simulation.maps.studies import PHASES, Forms, study_of
from myopolar_train.simulation.visits import Visits


def visits(rng: Generator, n: int) -> list[Visits]:
    """Half have a defect from the start. Scans differ as phases do, and in their shadows too."""
    draw = Draw(rng, n)
    hearts, shadows = hearts_and_shadows(draw, draw.chance(0.45))
    forms, own = Forms.of(draw), draw.uniform(0.25, 1)
    hearts = hearts * acquisition(draw)[1] ** np.sqrt(1 - own**2)
    old, new = (
        np.array([one.shape * one.depth for one in lesions(draw, draw.chance(share))])
        for share in (0.5, 1)
    )

    def visit(losses: Floats) -> list[Study]:
        shadowed = hearts * shadows ** draw.uniform(0.6, 1.4)
        sent = []
        for loss in losses:
            mishaps, texture = acquisition(draw)
            uptake = misregistered(draw, shadowed * (1 - loss)) * mishaps * texture**own
            by_slice = own[:, 0] * rng.normal(0, 0.05, (n, SEGMENTS))
            sent.append(forms.sent(draw, uptake, by_slice))
        return [
            study_of(dict(zip(PHASES, maps, strict=True)), segmental=bool(segmental))
            for *maps, segmental in zip(*sent, forms.segmental.flat, strict=True)
        ]

    both = np.maximum(old, new)
    return list(map(Visits, visit(old), visit(old), visit(both), segment_means(both - old)[0]))
