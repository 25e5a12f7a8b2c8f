"""One phantom's gated stress scan, repeated with or without a further defect."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from myopolar.domain.study import Study
from myopolar.imaging.segments import segment_means
from myopolar.imaging.ventricle.frame import Frame
from myopolar_train.simulation.visits import Visits
from myopolar_train.simulation.volumes.defects import random_defects
from myopolar_train.simulation.volumes.heart import Heart
from myopolar_train.simulation.volumes.pairs import study_of_scans, true_loss
from myopolar_train.simulation.volumes.scan import beat, random_subject, scan


def scanned_visits(rng: Generator) -> tuple[Visits, float]:
    """The visits, and the points of EF that are lost by the worse one.

    Each time the patient lies differently, the gut has moved on, and the dose is another.
    """
    heart, camera = random_subject(rng, diseased=rng.random() < 0.5)
    worse = replace(heart, defects=(*heart.defects, random_defects(rng)[0]))
    body, frame = int(rng.integers(2**32)), heart.diastole.frame

    def visit(heart: Heart, strength: float = 1) -> tuple[Study, float]:
        lying = Frame.along(
            frame.centre_mm + rng.normal(0, 7, 3), frame.axis + rng.normal(0, 0.035, 3)
        )
        dosed = replace(camera, counts_per_ml=camera.counts_per_ml * rng.uniform(0.7, 1.3))
        made = scan(rng, heart.moved(lying), dosed, "stress", strength * beat(8), body)
        ef = 100 * (1 - heart.wall(strength).cavity_ml / made.edv_ml)
        return study_of_scans({"stress": made}), ef

    (first, ef), (again, _), (later, later_ef) = (
        visit(heart),
        visit(heart),
        visit(worse, rng.uniform(0.5, 1)),
    )
    lost = segment_means(np.subtract(true_loss(worse, "stress"), true_loss(heart, "stress")))
    return Visits(first, again, later, lost), ef - later_ef
