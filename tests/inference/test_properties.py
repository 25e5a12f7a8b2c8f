from functools import cache
from random import Random

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.accuracy.model.simulated import FALL_TOLERANCE
from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import TERRITORIES, VESSELS
from myopolar.imaging.grid import resample
from myopolar.imaging.segments import segment_means, segments_to_grid
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.decision import Signs, map_logits, study_logits
from myopolar_train.simulation.maps.fields import Draw
from myopolar_train.simulation.maps.normal import acquired, normal_hearts
from myopolar_train.simulation.maps.studies import COMBINATIONS, simulate
from tests.inference.hearts import (
    NORMAL,
    analyser,
    outcome,
    positive_vessels,
    report,
    starter,
    study,
    view,
    with_defect,
)
from tests.inference.stories import check_one_story

SIMULATED = simulate(np.random.default_rng(7), 600)
STUDIES = list(SIMULATED.studies())
STRESS = SIMULATED.maps["stress"].values
rows = st.integers(0, len(STUDIES) - 1)


def normal_heart(seed):
    draw = Draw(np.random.default_rng(seed), 1)
    return acquired(draw, normal_hearts(draw, draw.chance(0.5)))[0]


@given(rows, st.floats(-100, 100))
def test_scaling_a_map_changes_nothing(row, exponent):
    rest = view("rest", NORMAL)
    scaled = outcome(view("stress", STRESS[row] * 10**exponent), rest)
    assert scaled == outcome(view("stress", STRESS[row]), rest)


@given(rows, st.integers(0, 19), st.booleans(), st.booleans())
def test_another_layout_gives_the_same_report(row, first, clockwise, base_first):
    sectors = (first + np.arange(20) * (-1 if clockwise else 1)) % 20
    table = STRESS[row][:: -1 if base_first else 1, sectors]
    layout = Layout(
        first_angle_deg=18 * first,
        direction="clockwise" if clockwise else "counterclockwise",
        ring_order="base-first" if base_first else "apex-first",
    )
    assert outcome(view("stress", resample(table, layout))) == outcome(view("stress", STRESS[row]))


@given(st.integers(8, 100), st.integers(12, 120), st.sampled_from([None, *VESSELS]))
def test_another_grid_size_or_form_gives_the_same_finding(rings, sectors, vessel):
    values = with_defect(vessel or (), 0.35)
    # Each cell of the other grid takes the mean of a fine copy of the map over its area.
    fine = np.roll(np.repeat(np.repeat(values, rings, 0), 2 * sectors, 1), 20 - sectors, axis=1)
    table = fine.reshape(rings, 23, sectors, 40).mean(axis=(1, 3))
    expected = [vessel] if vessel else []
    assert positive_vessels(report(view("stress", resample(table, Layout())))) == expected
    as_segments = view("stress", segments_to_grid(segment_means(values)), "segments")
    assert positive_vessels(report(as_segments)) == expected


@given(
    st.integers(0, 10_000),
    st.sampled_from(VESSELS),
    st.integers(0, 4),
    st.integers(1, 7),
    st.sampled_from([("stress",), ("rest",), ("stress", "rest")]),
)
def test_deepening_a_defect_never_makes_its_vessel_less_likely(seed, vessel, first, count, phases):
    heart, numbers = normal_heart(seed), TERRITORIES[vessel][first : first + count]
    studies = [
        study(*(view(phase, with_defect(numbers, depth, heart)) for phase in phases))
        for depth in np.linspace(0, 0.95, 20)
    ]
    reports = [ended.report for ended in analyser().analyse(studies)]
    chances = np.array([found.vessels[vessel].defect.probability for found in reports])
    assert (np.maximum.accumulate(chances) - chances).max() <= FALL_TOLERANCE


def mixed_views():
    """Views of unrelated hearts, which disagree in every possible way."""
    rng = np.random.default_rng(3)
    kinds = [
        {"phase": phase, "position": position, "attenuation_corrected": corrected}
        for phase in ("stress", "rest")
        for position in ("supine", "prone")
        for corrected in (False, True)
    ]
    return [
        study(*(view(values=rng.choice(STRESS), **k) for k in rng.choice(kinds, n, replace=False)))
        for n in rng.integers(1, 6, 400)
    ]


def every_combination():
    rng = np.random.default_rng(4)
    return [s for views in COMBINATIONS.values() for s in simulate(rng, 100, None, views).studies()]


@cache
def analysed_at_once():
    """More maps than one run of a network takes, of every kind, and one that is no heart."""
    flat = study(view("stress", np.ones((23, 20))))
    studies = [flat, *STUDIES[:150], *every_combination()[::10], *mixed_views()[:100]]
    return [*zip(studies, analyser().analyse(studies), strict=True)]


@given(st.integers(0, 10_000), st.sampled_from([1, 1, 2, 3, 5, 16, 32]))
def test_a_result_does_not_depend_on_its_batch(seed, size):
    studies, outcomes = zip(*Random(seed).sample(analysed_at_once(), size), strict=True)
    assert analyser().analyse(studies) == [*outcomes]


def test_a_cad_network_that_takes_one_study_at_a_time_gives_the_same():
    name = starter().manifest.cad.file
    model = onnx.load_from_string(starter().files[name])
    for given_to_it in model.graph.input:
        given_to_it.type.tensor_type.shape.dim[0].dim_value = 1
    bundle = Bundle.seal(starter().manifest, starter().files | {name: model.SerializeToString()})
    studies, outcomes = zip(*analysed_at_once()[1:9], strict=True)
    found = [ended.report.cad for ended in PerfusionAnalyser(bundle, "cpu").analyse(studies)]
    expected = [ended.report.cad.probability for ended in outcomes]
    assert [cad.probability for cad in found] == pytest.approx(expected, abs=0.0011)


def test_every_threshold_is_the_bundles_operating_point():
    reports = [e.report for e in analyser().analyse([*every_combination(), *mixed_views()])]
    opinions = [
        opinion
        for found in filter(None, reports)
        for opinion in (
            found.abnormal,
            *(m.abnormal for m in found.maps),
            *(vessel.defect for vessel in found.vessels.values()),
        )
    ]
    assert {opinion.threshold for opinion in opinions} == {starter().manifest.study.threshold}


@given(st.integers(0, 10_000), st.integers(0, 4), st.floats(0, 5))
def test_no_worse_sign_makes_a_study_less_likely(seed, sign, rise):
    rng, manifest = np.random.default_rng(seed), starter().manifest
    change = rng.normal(0, 4, (3, 21)) * [[1], [np.nan], [1]]
    measures = rng.uniform(0, [1, 1, 12], (3, 3))
    kinds = np.full(3, seed % 2 == 0), np.array([True, True, False]), np.full(3, True)
    signs = Signs(rng.normal(0, 4, (3, 21)), change, measures, *kinds, np.zeros(3, int))

    def likelihood():
        return study_logits(map_logits(signs, manifest), signs, manifest.decision)[0, 0]

    before = likelihood()
    [signs.network, signs.change, *measures.T][sign][rng.integers(3), ...] += rise
    # What persists is judged by territory, and their calibrators differ slightly from the map's.
    assert likelihood() >= before - 0.02


@pytest.mark.parametrize(
    "studies", [STUDIES, every_combination(), mixed_views()], ids=["pairs", "views", "mixed views"]
)
def test_a_report_never_contradicts_itself(studies):
    reports = [ended.report for ended in analyser().analyse(studies) if ended.report]
    assert len(reports) > 0.98 * len(studies)
    for found in reports:
        check_one_story(found)
