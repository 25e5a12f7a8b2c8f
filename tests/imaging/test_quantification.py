import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from myopolar.domain.acquisition import Layout
from myopolar.imaging.grid import resample
from myopolar.imaging.normal_limits import NormalLimits, scale_to
from myopolar.imaging.occlusion import occlude
from myopolar.imaging.quantification import (
    segment_deficits,
    segment_scores,
    total_perfusion_deficit,
)
from myopolar.imaging.segments import SHARES, segment_means, segment_values, segments_to_grid

PROFILE = np.repeat(np.linspace(1, 0.7, 23), 20)
NORMALS = PROFILE * np.random.default_rng(0).normal(1, 0.04, (400, 460))
LIMITS = NormalLimits.fit(NORMALS * np.arange(1, 401)[:, None], segmental=False)


def test_every_node_is_shared_out_once():
    assert SHARES.sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize(("sector", "number"), [(0, 7), (4, 8), (7, 9), (10, 10), (17, 12)])
def test_sectors_run_from_anterior_through_the_septum(sector, number):
    values = np.zeros((23, 20))
    values[14, sector] = 1
    assert segment_means(values).argmax() + 1 == number


@given(arrays(float, 17, elements=st.floats(0, 100)))
def test_segments_come_back_from_the_grid(segments):
    nodes = segments_to_grid(segments).ravel()
    assert segment_values(nodes, True) == pytest.approx(segments, abs=1e-9)


@given(st.integers(4, 80), st.integers(6, 90))
def test_resampling_keeps_a_constant(rings, sectors):
    assert resample(np.full((rings, sectors), 3.0), Layout()) == pytest.approx(3)


def test_limits_recover_the_spread_of_maps_on_any_scale():
    assert (LIMITS.deviation / LIMITS.mean).mean() == pytest.approx(0.04 * 0.798, rel=0.03)


@pytest.mark.parametrize(("loss", "score"), [(0.05, 0), (0.2, 1), (0.4, 2), (0.7, 3), (1, 4)])
def test_scores_follow_the_loss_of_uptake(loss, score):
    scaled = scale_to(LIMITS.mean, 50 * PROFILE * (1 - loss * SHARES[9]))
    scores = segment_scores(*segment_deficits(scaled, LIMITS))
    assert scores[9] == score
    assert not scores[[0, 6, 12, 16]].any()


def test_tpd_is_the_share_of_myocardium_with_no_uptake():
    assert total_perfusion_deficit(scale_to(LIMITS.mean, PROFILE), LIMITS) == 0
    half = PROFILE * np.tile(np.arange(20) < 10, 23)
    assert total_perfusion_deficit(scale_to(LIMITS.mean, half), LIMITS) == pytest.approx(50)


@pytest.mark.parametrize("method", ["occlusion", "logit-drop", "keep-one"])
def test_occlusion_finds_the_segment_that_the_network_responds_to(method):
    def network(maps, _peaks):
        return (PROFILE - maps).sum(axis=-1) - 3

    _, segments = occlude(method, network, PROFILE * (1 - 0.4 * SHARES[[10]]), PROFILE[None])
    assert segments.argmax() == 10
