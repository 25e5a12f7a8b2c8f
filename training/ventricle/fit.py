"""Fit the network and export it."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from app.imaging.ventricle.rays import DEPTHS_MM, directions
from training.ventricle.examples import Example
from training.ventricle.network import VentricleNetwork

_BATCH = 48


def fit(examples: Example, steps: int) -> VentricleNetwork:
    """Train from a fixed seed."""
    torch.manual_seed(0)
    network = VentricleNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 4e-3, total_steps=steps, pct_start=0.08, anneal_strategy="linear"
    )
    stored = [torch.from_numpy(part) for part in examples]
    with trange(steps, desc="Fitting", disable=None) as progress:
        for _ in progress:
            rows = torch.randint(len(examples.weight), (_BATCH,))
            profiles, *truth = (part[rows].float() for part in stored)
            loss = _loss(*network(_augmented(profiles)), *truth)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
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
