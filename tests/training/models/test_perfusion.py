import numpy as np
import pytest
import torch

from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.scoring import OnnxNetwork
from myopolar_train.models.perfusion.bundle_files import load_network
from myopolar_train.models.perfusion.graph import graclus, polar_adjacency, scaled_laplacian
from myopolar_train.models.perfusion.spectral import plain_form
from myopolar_train.models.perfusion.starter import (
    StarterRecipe,
    build_starter,
    phantom_backgrounds,
)
from tests.inference.hearts import NORMAL, starter, study, view, with_defect


def test_the_graph_wraps_round_the_wall_but_not_from_apex_to_base():
    adjacency = polar_adjacency()
    assert np.flatnonzero(adjacency[0]).tolist() == [1, 19, 20]
    spectrum = np.linalg.eigvalsh(scaled_laplacian(adjacency))
    assert spectrum[[0, -1]] == pytest.approx([-1, 1])


def test_pooling_puts_each_node_in_one_cluster_of_neighbours():
    adjacency = polar_adjacency()
    clusters = graclus(adjacency, 4, np.random.default_rng(0))
    members = [sorted(set(cluster)) for cluster in clusters.tolist()]
    assert sorted(node for nodes in members for node in nodes) == list(range(460))
    assert all(adjacency[np.ix_(nodes, nodes)].sum() >= 2 * (len(nodes) - 1) for nodes in members)
    assert len(clusters) < 460 / 3


@pytest.fixture(scope="module")
def rebuilt():
    torch.set_num_threads(1)
    recipe = StarterRecipe(shared_steps=80, held_out_studies=400, phantom_patients=3)
    return build_starter(recipe, phantom_backgrounds(recipe))


@pytest.mark.parametrize("phase", ["stress", "rest"])
@pytest.mark.parametrize("shipped", [True, False])
def test_the_folded_export_equals_the_plain_recurrence(rebuilt, phase, shipped):
    bundle = starter() if shipped else rebuilt
    entry = bundle.manifest.networks[phase]
    network = load_network(entry, bundle.files)
    maps = torch.randn(3, 2, 460, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        plain = torch.column_stack(plain_form(network)(maps)).numpy()
        trained_as = torch.column_stack(network(maps)).numpy()
    served = np.column_stack(OnnxNetwork(bundle.files[entry.file], "cpu")(maps.numpy()))
    assert served == pytest.approx(plain, abs=1e-3)
    assert trained_as == pytest.approx(plain, abs=1e-3)


def test_a_short_run_of_the_recipe_learns_and_serves(rebuilt):
    studies = [study(view("stress", values)) for values in (NORMAL, with_defect("LAD", 0.7))]
    normal, diseased = (
        ended.report for ended in PerfusionAnalyser(rebuilt, "cpu").analyse(studies)
    )
    assert diseased.abnormal.probability > 0.9 > 0.5 > normal.abnormal.probability


def test_an_export_holds_no_path_of_the_machine_that_made_it(rebuilt):
    assert b"chebyshev.py" not in rebuilt.files["stress.onnx"] + starter().files["stress.onnx"]
