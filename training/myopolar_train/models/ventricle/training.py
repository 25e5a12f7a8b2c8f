"""Fit the network and export it."""

from collections.abc import Callable
from copy import deepcopy
from itertools import repeat
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from myopolar.imaging.ventricle.rays import DEPTHS_MM, directions
from myopolar_train.core.export import export
from myopolar_train.core.fitting import descend, one_cycle, seed_training
from myopolar_train.models.ventricle.augmentation import augmented, without_a_wall
from myopolar_train.models.ventricle.examples import RayExample
from myopolar_train.models.ventricle.network import VentricleNetwork

Net = TypeVar("Net", bound=torch.nn.Module)

_BATCH = 48
_HELD, _CUT = 10, 14  # the usual hearts of a tuning batch: left whole, and with a wall cut out


def fit(examples: RayExample, steps: int) -> VentricleNetwork:
    """Train from a fixed seed."""
    seed_training(0)
    network = VentricleNetwork()

    def batch_loss() -> Tensor:
        profiles, *truth = _drawn(examples, _BATCH)
        return _loss(*network(augmented(profiles)), *truth)

    return trained(network, batch_loss, steps, rate=4e-3)


def tune(
    fitted: VentricleNetwork, usual: RayExample, infarcts: RayExample, steps: int
) -> VentricleNetwork:
    """Go on with much of the wall missing, while usual hearts are held to the readings they had."""
    seed_training(1)
    network = deepcopy(fitted).train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()  # these batches are no sample of patients

    def batch_loss() -> Tensor:
        parts = zip(_drawn(usual, _BATCH // 2), _drawn(infarcts, _BATCH // 2), strict=True)
        profiles, *truth = map(torch.cat, parts)
        profiles[_HELD : _HELD + _CUT] = without_a_wall(profiles[_HELD : _HELD + _CUT])
        profiles = augmented(profiles)
        surfaces, pose = network(profiles)
        with torch.no_grad():
            surfaces_before, pose_before = fitted(profiles[:_HELD])
        drift = (surfaces[:_HELD] - surfaces_before).abs().mean((1, 2, 3)) * 3
        drift += ((pose[:_HELD] - pose_before) / fitted.scale).abs()[:, :9].sum(1) * 4
        return _loss(surfaces, pose, *truth) + 0.5 * torch.mean(drift * truth[-1][:_HELD])

    return trained(network, batch_loss, steps, rate=6e-4)


def _drawn(examples: RayExample, count: int) -> list[Tensor]:
    rows = torch.randint(len(examples.weight), (count,))
    return [torch.from_numpy(part)[rows].float() for part in examples]


def trained(network: Net, batch_loss: Callable[[], Tensor], steps: int, rate: float) -> Net:
    """Take `steps` of AdamW on a one-cycle schedule that peaks at `rate`."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = one_cycle(optimiser, rate, steps)
    title, draws = type(network).__name__, repeat(())  # the loss draws its own batch
    descend(
        network, draws, batch_loss, optimiser, steps, title, schedule=schedule, longest_gradient=5
    )
    return network.eval()


def ventricle_onnx(network: VentricleNetwork) -> bytes:
    """The one ONNX file that serving loads."""
    example = {"profiles": torch.zeros(2, len(DEPTHS_MM), *directions().shape[:2])}
    return export(network, example, ["surfaces", "pose"], ({0: "frames"},))


def _loss(surfaces: Tensor, pose: Tensor, true_mm: Tensor, true: Tensor, weight: Tensor) -> Tensor:
    height_mm = true_mm[:, 2]
    on_wall = torch.where(height_mm > -3, 1, 0.25)
    radii = ((surfaces[:, :2] - true_mm[:, :2]).abs() * on_wall[:, None]).mean((1, 2, 3))
    heights = (surfaces[:, 2] - 25 - height_mm.clamp(-10, 20)).abs().mean((1, 2))
    centre_mm = (pose[:, :3] - true[:, :3]).norm(dim=1)
    axis_deg = torch.rad2deg((functional.normalize(pose[:, 3:6]) - true[:, 3:6]).norm(dim=1))
    base_mm = (pose[:, 6] - true[:, 6]).abs()
    tilt = (pose[:, 7:9] - true[:, 7:9]).norm(dim=1)
    geometry = 2 * radii + 0.5 * heights + 0.3 * (centre_mm + axis_deg) + 0.4 * base_mm + 5 * tilt
    # The likelihood of a Laplace error, whose best scale is the mean error.
    errors = torch.stack([axis_deg, base_mm], 1).detach()
    doubt = (errors * torch.exp(-pose[:, 9:11].clamp(min=-2)) + pose[:, 9:11].clamp(min=-2)).sum(1)
    inside = (weight > 0).float()
    presence = functional.binary_cross_entropy_with_logits(pose[:, 11], inside)
    return torch.mean(weight * geometry + 0.3 * inside * doubt) + presence
