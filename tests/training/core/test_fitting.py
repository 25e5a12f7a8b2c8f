from itertools import chain, count, islice

import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss

from myopolar_train.core import fitting
from myopolar_train.core.fitting import EarlyStopping, descend, seed_training

SHAPE = (4, 2, 5, 5)
STEPS = 12


def batches():
    generator = torch.Generator().manual_seed(1)
    for _ in count():
        images = torch.randn(SHAPE, generator=generator)
        yield images, images.mean((1, 2, 3))[:, None]


def power_cut():
    raise KeyboardInterrupt
    yield


def trained(given, validated=False, **options):
    seed_training(0)
    layers = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Dropout(), nn.Flatten(), nn.Linear(27, 1)
    network = nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, total_steps=STEPS)

    def loss(images, truth):
        return mse_loss(network(images), truth)

    if validated:
        options["stopping"] = EarlyStopping(lambda: loss(*next(batches())), every=2)
    descend(network, given, loss, optimiser, STEPS, "", schedule=schedule, **options)
    return [value.tolist() for value in network.state_dict().values()]


@pytest.mark.parametrize("options", [{}, {"images": True}, {"validated": True}])
@pytest.mark.parametrize("cut_after", [1, 7, STEPS - 1])
def test_an_interrupted_run_ends_on_the_same_weights(tmp_path, monkeypatch, cut_after, options):
    monkeypatch.setattr(fitting, "_SAVE_EVERY_S", 0)
    whole, saved = trained(batches(), **options), tmp_path / "new" / "run.pt"
    with pytest.raises(KeyboardInterrupt):
        trained(chain(islice(batches(), cut_after), power_cut()), checkpoint=saved, **options)
    # Batches that were already learnt from are passed over unseen.
    rest = chain([None] * cut_after, islice(batches(), cut_after, None))
    assert trained(rest, checkpoint=saved, **options) == whole
    assert trained([None] * STEPS, checkpoint=saved, **options) == whole


@pytest.mark.parametrize(("wanted", "kept"), [(-5, 0), (4.2, 4), (50, 10)])
def test_early_stopping_keeps_the_weights_of_the_lowest_validation_loss(wanted, kept):
    network = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(network.weight)
    optimiser = torch.optim.SGD(network.parameters(), lr=1)
    stopping = EarlyStopping(lambda: (network.weight - wanted).abs(), every=2)
    # Each step adds 1 to the weight.
    descend(network, [()] * 99, lambda: -network.weight.sum(), optimiser, 10, "", stopping=stopping)
    assert network.weight.item() == kept


def test_a_loss_that_is_no_number_stops_the_run():
    spoilt = (torch.full(SHAPE, torch.nan), torch.zeros(4, 1))
    with pytest.raises(FloatingPointError, match="nan at step 4"):
        trained(chain(islice(batches(), 3), [spoilt], batches()))
