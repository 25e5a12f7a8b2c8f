"""Plain maps with known defects, and the starter to read them."""

from functools import cache

import numpy as np

from benchmarks.accuracy.model.real_uptake import MEAN
from myopolar.domain.acquisition import Acquisition
from myopolar.domain.anatomy import TERRITORIES
from myopolar.domain.patient import Patient, StudyIdentity
from myopolar.domain.study import PolarMap, Study
from myopolar.imaging.segments import segments_to_grid
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar_train.simulation.maps.fields import soften

NORMAL = soften(segments_to_grid(MEAN))


@cache
def starter():
    return Bundle.read(STARTERS["perfusion"])


@cache
def analyser():
    return PerfusionAnalyser(starter(), "cpu")


def with_defect(where, depth, values=NORMAL):
    """`where` is a vessel, or segment numbers."""
    numbers = TERRITORIES.get(where, where)
    return values * (1 - depth * segments_to_grid(1.0 * np.isin(np.arange(1, 18), numbers)))


def view(phase, values, form="grid", **conditions):
    return PolarMap(Acquisition(phase=phase, **conditions), values, form)


def study(*views, sex=None):
    return Study(StudyIdentity(patient=Patient(sex=sex), origin="simulated"), views)


def outcome(*views, sex=None):
    return analyser().analyse([study(*views, sex=sex)])[0]


def report(*views, sex=None):
    ended = outcome(*views, sex=sex)
    assert ended.status == "done", ended.reason
    return ended.report


def positive_vessels(report):
    return [name for name, vessel in report.vessels.items() if vessel.defect.positive]


def codes(report):
    return [finding.code for finding in report.quality]
