from functools import cache

import numpy as np
import pytest
import torch

from myopolar.imaging.segments import SHARES
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.analyser import PerfusionAnalyser
from myopolar.inference.perfusion.scoring import OnnxNetwork, score
from myopolar_train.core.export import to_safetensors
from myopolar_train.models.perfusion.bundle_files import to_onnx
from myopolar_train.models.perfusion.spectral import plain_form
from myopolar_train.papers.spier import published
from myopolar_train.papers.spier.networks import classifier, load_classifier
from myopolar_train.papers.spier.published import PRESETS
from tests.inference.hearts import NORMAL, starter, study, view, with_defect

MAPS = 0.4 + 0.6 * torch.rand(3, 1, 460, generator=torch.Generator().manual_seed(0))


@cache
def network(family):
    """Every small parameter is disturbed, so that none can be dropped unnoticed."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    made = classifier(family).eval()
    with torch.no_grad():
        for name, weights in made.layers.named_parameters():
            weights += (0.5 if "zoom" in name else 0.02) * torch.randn_like(weights)
    return made


@cache
def bundle(family):
    changes = {
        "architecture": {"family": "spier", "classifier": family},
        "inputs": "uptake",
        "localization": "logit-drop",
    }
    manifest = starter().manifest
    entry = manifest.networks["stress"].model_copy(update=changes)
    made = network(family)
    files = {entry.file: to_onnx(made, 1), entry.weights: to_safetensors(made)}
    networks = manifest.networks | {"stress": entry}
    return Bundle.seal(manifest.model_copy(update={"networks": networks}), starter().files | files)


@pytest.fixture(scope="module", autouse=True)
def _free_the_networks():
    yield
    network.cache_clear()
    bundle.cache_clear()


@pytest.mark.parametrize(
    ("family", "margin"), [("fcn", 0), ("cnn", 0), ("chebyshev", 0.001), ("cayley", 0.001)]
)
def test_the_count_of_parameters_is_the_papers(family, margin):
    count = sum(weights.numel() for weights in network(family).parameters())
    assert count == pytest.approx(published.PARAMETERS[family], rel=margin)


@pytest.mark.parametrize("family", PRESETS)
def test_the_export_equals_the_plain_form_of_the_stored_weights(family):
    files, entry = bundle(family).files, bundle(family).manifest.networks["stress"]
    with torch.no_grad():
        [plain] = plain_form(load_classifier(entry, files))(MAPS)
        [trained_as] = network(family)(MAPS)
    [served] = OnnxNetwork(files[entry.file], "cpu")(MAPS.numpy())
    assert np.ptp(served) > 1e-3
    assert served == pytest.approx(plain.numpy(), abs=2e-5)
    assert served == pytest.approx(trained_as.numpy(), abs=2e-5)


def test_the_plain_export_equals_the_folded_one():
    plain = to_onnx(plain_form(network("chebyshev"), sparse=False), 1)
    folded = bundle("chebyshev").files["stress.onnx"]
    [one], [other] = (OnnxNetwork(model, "cpu")(MAPS.numpy()) for model in (plain, folded))
    assert one == pytest.approx(other, abs=2e-5)


@pytest.mark.parametrize("family", PRESETS)
def test_it_serves_the_same_report_alone_and_in_a_batch(family):
    analyser = PerfusionAnalyser(bundle(family), "cpu")
    studies = [study(view("stress", with_defect(vessel, 0.6))) for vessel in ("LAD", "RCA")]
    [alone], together = analyser.analyse(studies[1:]), analyser.analyse(studies)
    assert alone.status == "done"
    assert alone.report == together[1].report


def test_occlusion_in_one_run_equals_healing_each_segment_by_hand():
    normal = NORMAL.reshape(1, 460)
    scaled = with_defect("LCx", 0.5).reshape(1, 460) * (1 + 0.3 * SHARES[6])  # and a hot spot
    served = OnnxNetwork(bundle("fcn").files["stress.onnx"], "cpu")

    def logit(values, like):
        return network("fcn")(torch.tensor(values / like.max()).float()[None])[0].item()

    whole = logit(scaled, scaled)
    by_hand = {
        "logit-drop": [whole - logit((1 - s) * scaled + s * normal, scaled) for s in SHARES],
        "keep-one": [logit(s * scaled + (1 - s) * normal, normal) for s in SHARES],
    }
    for method, segments in by_hand.items():
        found = score(served, "uptake", method, scaled, normal)
        assert found.map == pytest.approx([whole], abs=1e-5)
        assert found.segments[0] == pytest.approx(segments, abs=1e-5)


def test_the_zoom_is_learned():
    made = network("cayley")
    zooms = [weights for name, weights in made.named_parameters() if "zoom" in name]
    assert [bool(slope) for slope in torch.autograd.grad(made(MAPS)[0].sum(), zooms)] == [True] * 2
