"""Changes to a batch of profiles that leave the heart's shape and orientation as they were."""

import torch
from torch import Tensor
from torch.nn import functional

from myopolar.imaging.ventricle.rays import DEPTHS_MM, directions


def without_a_wall(profiles: Tensor) -> Tensor:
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


def augmented(profiles: Tensor) -> Tensor:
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
