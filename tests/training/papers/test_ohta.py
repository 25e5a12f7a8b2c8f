from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.accuracy.ohta import without_apex
from myopolar.domain.mde import PATTERNS
from myopolar.imaging.mde.resampling import PAPER_SIDE, squares
from myopolar.inference.bundle import STARTERS, Bundle
from myopolar.inference.manifest import LOCATOR, READER
from myopolar.inference.mde.analyser import MdeAnalyser
from myopolar.inference.mde.scoring import score
from myopolar_train.core.mri_cases import Tissue
from myopolar_train.models.mde import networks
from myopolar_train.models.mde.batches import examples_of
from myopolar_train.models.mde.bundling import MdeTraining
from myopolar_train.models.mde.networks import convolution
from myopolar_train.papers.ohta import batches, short
from myopolar_train.papers.ohta.training import PRESETS
from myopolar_train.simulation.mri.studies import simulate
from myopolar_train.site.evaluation.mde import ConfusionMatrix

# Ohta et al. (2019), Tables E1 and E2: the network's class down, the reference across.
ALEXNET = [
    [831, 42, 12, 52, 11, 22, 22],
    [23, 72, 5, 15, 0, 4, 6],
    [7, 3, 138, 14, 1, 4, 3],
    [35, 19, 29, 362, 8, 8, 7],
    [5, 0, 0, 6, 49, 1, 1],
    [12, 3, 3, 5, 1, 48, 5],
    [13, 2, 3, 4, 1, 4, 74],
]
RESNET = [
    [863, 49, 15, 37, 7, 24, 26],
    [8, 64, 3, 12, 0, 5, 4],
    [7, 8, 151, 21, 3, 5, 3],
    [20, 14, 17, 382, 6, 6, 4],
    [7, 1, 3, 3, 54, 1, 0],
    [13, 3, 0, 2, 1, 48, 6],
    [8, 2, 1, 1, 0, 2, 75],
]


@pytest.mark.parametrize(
    ("counts", "accuracy", "sensitivity", "precision"),
    [
        (
            ALEXNET,
            "78.9",
            "89.7 51.1 72.6 79.0 69.0 52.7 62.7",
            "83.8 57.6 81.2 77.4 79.0 62.3 73.3",
        ),
        (
            RESNET,
            "82.1",
            "93.2 45.4 79.5 83.4 76.1 52.7 63.6",
            "84.5 66.7 76.3 85.1 78.3 65.8 84.3",
        ),
    ],
)
def test_the_papers_tables_are_reproduced(counts, accuracy, sensitivity, precision):
    pairs = [
        (PATTERNS[row], PATTERNS[column])
        for (row, column), count in np.ndenumerate(counts)
        for _ in range(count)
    ]
    _, *body, totals, sensitivities, overall = ConfusionMatrix.of(*zip(*pairs, strict=True)).rows()
    assert (totals[8], overall[1]) == ("1995", accuracy)
    assert sensitivities[1:8] == sensitivity.split()
    assert [row[-1] for row in body] == precision.split()


def test_a_brief_matrix_has_only_the_patterns_that_were_called_or_true():
    matrix = ConfusionMatrix.of(["none", "focal", "none"], ["none", "transmural", "transmural"])
    assert matrix.rows(brief=True) == [
        ["Called \\ true", "none", "transmural", "Total", "Precision (%)"],
        ["none", "1", "1", "2", "50.0"],
        ["focal", "0", "1", "1", "0.0"],
        ["Total", "1", "2", "3", ""],
        ["Sensitivity (%)", "100.0", "0.0", "", ""],
        ["Overall accuracy (%)", "33.3", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("alexnet", 61_100_840), ("googlenet", 6_624_904), ("resnet152", 60_192_808)],
)
def test_the_papers_networks_have_their_published_size_on_imagenet(name, parameters):
    with torch.device("meta"):
        network = PRESETS[name].build(3, 1000)
        assert network(torch.empty(2, 3, 224, 224)).shape == (2, 1000)
    assert sum(weights.numel() for weights in network.parameters()) == parameters


def test_training_sees_what_the_service_reads_and_flips_it_vertically():
    case = simulate(3, "transmural", 3)
    examples = examples_of(case)
    served = squares(case.stack, [example.ring for example in examples], PAPER_SIDE)
    wide = torch.tensor(np.stack([*map(batches._wide_square, examples)])).float()
    draws = torch.zeros(5, 3)
    assert np.abs(batches._warped(wide, draws)[:, 0].numpy() - served).max() < 0.01
    draws[0] = -1
    assert np.abs(batches._warped(wide, draws)[:, 0].numpy() - served[:, ::-1]).max() < 0.01


def test_no_crop_reaches_past_the_margin():
    extremes = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * 5).T
    wide = torch.ones(32, 1, batches._WIDE_SIDE, batches._WIDE_SIDE)
    assert batches._warped(wide, extremes).min() > 0.999


def test_an_epoch_has_every_slice_once():
    examples = examples_of(simulate(3, "transmural", 6))
    drawn = batches.paper_batches(examples, 3, seed=0)
    patterns = torch.cat([next(drawn)[1], next(drawn)[1]]).tolist()
    assert sorted(patterns) == sorted(PATTERNS.index(example.pattern) for example in examples)


@pytest.mark.parametrize("way", [1, -1])
def test_the_apex_is_left_out_whichever_way_the_stack_runs(way):
    case = simulate(3, "transmural", 6)  # from the apex to the base
    stack = replace(case.stack, pixels=case.stack.pixels[::way])
    run = replace(case, stack=stack, patterns=case.patterns[::way], masks=case.masks[::way])
    kept = without_apex(run)
    assert np.array_equal(kept.stack.pixels[::way], case.stack.pixels[1:])
    assert np.array_equal(kept.masks[::way], case.masks[1:])
    assert kept.patterns[::way] == case.patterns[1:]


def test_a_close_up_trains_on_what_the_service_reads(monkeypatch):
    class Undisturbed:
        def __getattr__(self, name):
            return lambda first, _=0, size=(): np.full(
                size, np.exp(first) if "log" in name else 0.0
            )

        def standard_normal(self, shape):
            return np.zeros(shape)

    monkeypatch.setattr(short, "any_warp", lambda _: np.eye(2))
    case = simulate(3, "transmural", 3)
    examples = examples_of(case)
    images, _, tissues = short.close_ups(Undisturbed(), examples, 64, 64)
    served = squares(case.stack, [example.ring for example in examples], 64, close_up=True)
    assert np.abs(images[:, 0].numpy() - served).max() < 1e-4
    assert (
        images[:, 0][tissues == Tissue.CAVITY].mean() > images[:, 0][tissues == Tissue.WALL].mean()
    )
    assert not tissues[:, [0, -1]].any()


def test_a_bundle_with_a_close_up_is_served_as_it_was_trained(monkeypatch):
    def tiny(channels, classes):
        layers = convolution(channels, 4, stride=4), nn.Flatten(), nn.Linear(4 * 36, classes)
        return nn.Sequential(*layers)

    monkeypatch.setitem(short._PRESETS, "alexnet", short._Preset(tiny, 24, 1, 1e-2, steps=3))
    starter = Bundle.read(STARTERS["mde"])
    exported = (
        networks._exported
    )  # the locator and the reader are the starter's, and slow to export
    files = {networks.Locator: starter.files[LOCATOR], networks.Reader: starter.files[READER]}
    monkeypatch.setattr(networks, "_exported", lambda n, *a: files.get(type(n)) or exported(n, *a))
    cases = [simulate(3, "transmural", 3), simulate(4, "none", 3)]
    training = MdeTraining(cases, "", short.ShortRecipe(architecture="alexnet"))
    model = training.fit(cases)
    scores = score(cases[0].stack, model.networks)
    bundle = training.bundle(model, cases, [(cases[0], scores)])
    assert bundle.mde.format_version == 2  # which 0.1.0 refuses, as it would send 224 pixels
    served = score(cases[0].stack, MdeAnalyser(bundle).networks)
    assert served.logits == pytest.approx(scores.logits, abs=0.02)
    assert served.logits != pytest.approx(served.reader_logits, abs=0.5)
