"""The network that tells whether a fitted ventricle is upside down or mirrored, and its training.

Whichever axes of a file are flipped, the rays from its fitted frame are the true ones with anterior
and inferior swapped, or septal and lateral, or both. So one phantom teaches all four cases.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from myopolar.domain.anatomy import SECTORS
from myopolar.domain.study import Floats
from myopolar.imaging.ventricle.frame import Frame
from myopolar.imaging.ventricle.rays import DEPTHS_MM, LATITUDES, directions, profiles
from myopolar_train.core.export import export
from myopolar_train.core.fitting import CPU_HAS_BFLOAT16, seed_training
from myopolar_train.models.ventricle.augmentation import augmented, without_a_wall
from myopolar_train.models.ventricle.network import WIDTH, Block
from myopolar_train.models.ventricle.training import trained
from myopolar_train.simulation.volumes.scan import generator, varied_scan

_BATCH, _CUT = 64, 12


class OrientationNetwork(nn.Module):
    """Profiles and the long axis in the patient in; the logits of upside down and mirrored out."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Conv2d(2 * len(DEPTHS_MM), WIDTH, (2, 1), stride=(2, 1), bias=False),
            nn.BatchNorm2d(WIDTH),
        )
        self.place = nn.Parameter(0.3 * torch.randn(1, WIDTH, LATITUDES // 2, SECTORS))
        self.blocks = nn.Sequential(*map(Block, (1, 2, 1)))
        self.anatomy = nn.Linear(WIDTH, 2)
        self.direction = nn.Sequential(nn.Linear(3, 16), nn.SiLU(), nn.Linear(16, 2))

    def forward(self, profiles: Tensor, axis: Tensor) -> Tensor:
        # Each flip must change the sign of its own logit alone, so symmetry scores nothing.
        turned = _upside_down(profiles)
        both_flips = self.by_anatomy(profiles) - self.by_anatomy(_mirrored(turned))
        one_flip = self.by_anatomy(_mirrored(profiles)) - self.by_anatomy(turned)
        return (both_flips + one_flip * torch.tensor([1, -1])) / 4 + self.by_direction(axis)

    def by_direction(self, axis: Tensor) -> Tensor:
        logits: Tensor = self.direction(3 * axis)
        return logits

    def by_anatomy(self, profiles: Tensor) -> Tensor:
        # The logarithm shows lung against soft tissue, which are both far fainter than the wall.
        both = torch.cat([torch.log(profiles + 0.06), 2 * profiles.clamp(max=1.5)], 1)
        with torch.autocast("cpu", enabled=self.training and CPU_HAS_BFLOAT16):
            rays = self.embed(both.contiguous(memory_format=torch.channels_last))
            rays = self.blocks(torch.relu(rays + self.place.to(rays.dtype)))
        logits: Tensor = self.anatomy(rays.float().mean((2, 3)))
        return logits


def right_way_examples(phantoms: int) -> tuple[Floats, Floats]:
    """Each phantom's profiles and long axis, from a frame that is as far off as a fit may be."""
    seen = np.empty((phantoms, len(DEPTHS_MM), LATITUDES, SECTORS), np.float16)
    axes = np.empty((phantoms, 3), np.float32)
    for number in trange(phantoms, desc="Drawing", disable=None):
        rng = generator("training", number, 3)
        image = varied_scan(rng)
        true = image.wall.frame
        frame = Frame.along(
            true.centre_mm + rng.normal(0, 2, 3), true.axis + rng.normal(0, 0.06, 3)
        )
        seen[number], axes[number] = profiles(image.voxels, frame, image.wall.zoom), frame.axis
    return seen, axes


def fit_orientation(seen: Floats, axes: Floats, steps: int) -> OrientationNetwork:
    """Train from a fixed seed, on examples that are each flipped at random."""
    seed_training(0)
    network = OrientationNetwork()

    def batch_loss() -> Tensor:
        rows = torch.randint(len(seen), (_BATCH,))
        rays = torch.from_numpy(seen)[rows].float()
        rays[:_CUT] = without_a_wall(rays[:_CUT])
        flips = torch.rand(_BATCH, 2) < 0.5
        rays = torch.where(flips[:, 0, None, None, None], _upside_down(rays), rays)
        rays = torch.where(flips[:, 1, None, None, None], _mirrored(rays), rays)
        stated = _stated(torch.from_numpy(axes)[rows], flips)
        # Each learns alone, so that its logits are odds and no offset passes between the two.
        logits = torch.cat([network.by_anatomy(augmented(rays)), network.by_direction(stated)])
        return functional.binary_cross_entropy_with_logits(logits, flips.float().repeat(2, 1))

    return trained(network, batch_loss, steps, rate=4e-3)


def orientation_onnx(network: OrientationNetwork) -> bytes:
    """The file that serving loads, which judges one volume at a time."""
    example = {
        "profiles": torch.zeros(1, len(DEPTHS_MM), *directions().shape[:2]),
        "axis": torch.zeros(1, 3),
    }
    return export(network, example, ["logits"], (None, None))


def _stated(axes: Tensor, flips: Tensor) -> Tensor:
    """Where each apex seems to point. A flip of short-axis slices leaves it where it was."""
    upside_down, mirrored = flips.T
    over, across = torch.rand(2, len(axes))
    reversed_xyz = [
        mirrored & (across < 0.4),
        mirrored & (across > 0.8),
        upside_down & (over < 0.8),
    ]
    return torch.where(torch.stack(reversed_xyz, 1), -axes, axes)


def _mirrored(profiles: Tensor) -> Tensor:
    return profiles[..., -torch.arange(SECTORS) % SECTORS]


def _upside_down(profiles: Tensor) -> Tensor:
    return profiles[..., (SECTORS // 2 - torch.arange(SECTORS)) % SECTORS]
