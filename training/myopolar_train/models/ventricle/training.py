"""Fit the network and export it."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from myopolar.imaging.ventricle.rays import DEPTHS_MM, directions
from myopolar_train.models.ventricle.examples import RayExample
from myopolar_train.models.ventricle.network import VentricleNetwork

_BATCH = 48
_HELD, _CUT = 10, 14  # the usual hearts of a tuning batch: left whole, and with a wall cut out


def fit(examples: RayExample, steps: int) -> VentricleNetwork:
    """Train from a fixed seed."""
    torch.manual_seed(0)
    network = VentricleNetwork()

    def batch_loss() -> Tensor:
        profiles, *truth = _drawn(examples, _BATCH)
        return _loss(*network(_augmented(profiles)), *truth)

    return _descend(network, batch_loss, steps, rate=4e-3)


def tune(
    fitted: VentricleNetwork, usual: RayExample, infarcts: RayExample, steps: int
) -> VentricleNetwork:
    """Go on with much of the wall missing, while usual hearts are held to the readings they had."""
    torch.manual_seed(1)
    network = deepcopy(fitted).train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()  # these batches are no sample of patients

    def batch_loss() -> Tensor:
        parts = zip(_drawn(usual, _BATCH // 2), _drawn(infarcts, _BATCH // 2), strict=True)
        profiles, *truth = map(torch.cat, parts)
        profiles[_HELD : _HELD + _CUT] = _without_a_wall(profiles[_HELD : _HELD + _CUT])
        profiles = _augmented(profiles)
        surfaces, pose = network(profiles)
        with torch.no_grad():
            surfaces_before, pose_before = fitted(profiles[:_HELD])
        drift = (surfaces[:_HELD] - surfaces_before).abs().mean((1, 2, 3)) * 3
        drift += ((pose[:_HELD] - pose_before) / fitted.scale).abs()[:, :9].sum(1) * 4
        return _loss(surfaces, pose, *truth) + 0.5 * torch.mean(drift * truth[-1][:_HELD])

    return _descend(network, batch_loss, steps, rate=6e-4)


def _drawn(examples: RayExample, count: int) -> list[Tensor]:
    rows = torch.randint(len(examples.weight), (count,))
    return [torch.from_numpy(part)[rows].float() for part in examples]


def _descend(
    network: VentricleNetwork, batch_loss: Callable[[], Tensor], steps: int, rate: float
) -> VentricleNetwork:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, total_steps=steps, pct_start=0.08, anneal_strategy="linear"
    )
    for _ in trange(steps, desc="Fitting", disable=None):
        optimizer.zero_grad()
        torch.autograd.backward(batch_loss())
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        schedule.step()
    return network.eval()


def export(network: VentricleNetwork, path: Path) -> None:
    """Write the one ONNX file that serving loads."""
    program = torch.onnx.export(
        network,
        (torch.zeros(2, len(DEPTHS_MM), *directions().shape[:2]),),
        input_names=["profiles"],
        output_names=["surfaces", "pose"],
        dynamic_shapes=({0: "frames"},),
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of whoever trained it
    program.save(path)


def _without_a_wall(profiles: Tensor) -> Tensor:
    """A wedge of 90° to 140° dimmed from base to apex, to the background or to almost nothing."""
    middle, width, edge, kept, floor, reach = torch.rand(6, len(profiles), 1, 1, 1)
    rays = torch.from_numpy(directions()).float()
    turn = torch.atan2(rays[..., 1], rays[..., 0]) - 2 * torch.pi * middle
    inside = torch.deg2rad(45 + 25 * width) - torch.acos(turn.cos())
    depths_mm = torch.from_numpy(DEPTHS_MM).float()[:, None, None]
    inside_mm = depths_mm * rays[..., :2].norm(dim=-1) * inside.clamp(-1.5, 1.5).sin()
    inside_mm = torch.minimum(inside_mm, 55 + 60 * reach - depths_mm)
    background = profiles[:, :22].flatten(1).kthvalue(2400).values[:, None, None, None]
    left = torch.minimum(profiles, background * (2.5 * floor - 1).clamp(0, 1.2))
    left = torch.maximum(left, profiles * (0.03 + 0.25 * kept))
    cut = torch.lerp(profiles, left, torch.sigmoid(inside_mm / (0.7 + 3 * edge)))
    # What is left sets the scale, as it would in a scan.
    level = cut[:, :17, :14].amax(1).flatten(1).quantile(2 / 3, dim=1).clamp(min=0.3)
    return (cut / level[:, None, None, None]).clamp(max=8)


def _augmented(profiles: Tensor) -> Tensor:
    """Other contrast, and a darker wedge or cap, so that uptake cannot steer the geometry."""

    def uniform(low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(len(profiles), 1, 1, 1)

    def sometimes(share: float) -> Tensor:
        return (uniform(0, 1) < share).float()

    towards = torch.randn(len(profiles), 3) * torch.tensor([1, 1, 0.4])
    rays = torch.from_numpy(directions()).float()
    wedge = torch.where(sometimes(0.6)[:, 0] > 0, torch.tensor([1, 1, 0.02]), 1)[:, None]
    nearness = torch.einsum(
        "nlsk,nk->nls",
        functional.normalize(rays * wedge, dim=-1),
        functional.normalize(towards * wedge[:, 0, 0], dim=-1),
    )[:, None]
    shaded = torch.sigmoid((nearness - uniform(0.45, 0.88)) * uniform(8, 40))
    profiles = profiles * (1 - sometimes(0.3) * uniform(0.2, 0.65) * shaded)
    floor = sometimes(0.3) * uniform(-0.12, 0.15)
    profiles = (profiles + floor * (1 - profiles) * (profiles > 0)).clamp(min=1e-4)
    return profiles ** uniform(0.88, 1.14) * uniform(0.9, 1.1)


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
