"""The network that reads thickening and motion from the gates, and its training.

In its phantoms a dark wall is as likely to contract as not, and any wall may be still. It is also
the same all round the axis. So it can learn neither that a defect is scar nor where scars lie.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from myopolar.domain.anatomy import SECTORS
from myopolar.domain.study import Floats, Voxels
from myopolar.imaging.ventricle.contraction import RADII, SIGNS, signs
from myopolar.imaging.ventricle.fit import refine
from myopolar.imaging.ventricle.function import follow_beat, readable_gates
from myopolar.imaging.ventricle.interpolation import coarsened
from myopolar.inference.perfusion import volumes
from myopolar_train.core.export import export
from myopolar_train.core.fitting import seed_training
from myopolar_train.models.ventricle.network import WIDTH, Block
from myopolar_train.models.ventricle.training import trained
from myopolar_train.simulation.volumes.beating import (
    gated_scan,
    stilled,
    swinging,
    true_contraction,
)
from myopolar_train.simulation.volumes.camera import Camera
from myopolar_train.simulation.volumes.defects import Defect
from myopolar_train.simulation.volumes.heart import Heart
from myopolar_train.simulation.volumes.scan import generator, random_subject

_BATCH = 32
_WIDEST_MM = 200  # the rest of a wide field takes time to draw and shows the wall no differently


def gated_examples(first: int, phantoms: int) -> tuple[Floats, Floats]:
    """The signs and the truth of each phantom in which the service would find a beat."""
    seen, truths, network = [], [], volumes.network()
    for number in trange(first, first + phantoms, desc="Drawing", disable=None):
        rng = generator("training", number, 4)
        heart, camera = _subject(rng)
        image = gated_scan(rng, heart, camera, 16 if rng.random() < 0.15 else 8)
        summed = coarsened(Voxels(image.voxels.counts.sum(axis=0), image.voxels.affine))
        wall = refine(summed, image.wall.frame, network, image.wall.zoom).wall
        gates = readable_gates(image.voxels, wall)
        if beat := follow_beat(gates, wall, network):
            seen.append(signs(gates, beat))
            truths.append(true_contraction(heart, RADII))
    return np.array(seen, np.float32), np.array(truths, np.float32)


def _subject(rng: np.random.Generator) -> tuple[Heart, Camera]:
    heart, camera = random_subject(rng, diseased=rng.random() < 0.3, huge=rng.random() < 0.02)
    # Patients' hearts favour the apex more than the phantom does.
    apical = 1 + rng.uniform(-0.1, 0.5) * (0.65 - heart.radii)
    heart = replace(heart, shortening=np.minimum(heart.shortening * apical, 0.7))
    if rng.random() < 0.4:
        heart = replace(heart, defects=(*heart.defects, _anywhere(rng, rng.uniform(0.15, 0.7))))
    if rng.random() < 0.55:
        still = _anywhere(rng, min(rng.uniform(0.4, 1.5), 1))
        dark = (replace(still, depth=rng.uniform(0.2, 0.8)),) * (rng.random() < 0.4)
        heart = replace(stilled(heart, still), defects=(*heart.defects, *dark))
    side = max(camera.shape) if camera.masked else round(_WIDEST_MM / camera.voxel_mm)
    slices, rows, columns = (min(size, side) for size in camera.shape)
    camera = replace(
        camera,
        shape=(slices, rows, columns),
        counts_per_ml=camera.counts_per_ml * rng.choice([1, 1, 1, 4]),
    )
    return swinging(rng, heart), camera


def _anywhere(rng: np.random.Generator, depth: float) -> Defect:
    along, across = rng.uniform(0.3, 0.65) * rng.uniform(0.8, 1.25, 2)
    place = min(rng.uniform(0, 1.1), rng.uniform(0.55, 0.85)), rng.uniform(0, 360)
    return Defect(*place, along, across, depth, scar=1, edge=rng.uniform(0.08, 0.3))


class ContractionNetwork(nn.Module):
    """Signs in; thickening, motion and the standard error of the thickening out."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Conv2d(SIGNS, WIDTH, 1, bias=False), nn.BatchNorm2d(WIDTH))
        self.ring = nn.Parameter(0.1 * torch.randn(1, WIDTH, len(RADII), 1))
        self.blocks = nn.Sequential(*map(Block, (1, 2, 4, 1)))
        self.read = nn.Conv2d(WIDTH, 3, 1)

    def forward(self, signs: Tensor) -> Tensor:
        nodes = self.embed(signs.contiguous(memory_format=torch.channels_last))
        thickening, motion, error = self.read(self.blocks(torch.relu(nodes + self.ring))).unbind(1)
        return torch.stack([30 + 10 * thickening, 5 + 2 * motion, 10 * torch.exp(error / 4)], 1)


def fit_contraction(seen: Floats, truths: Floats, steps: int) -> ContractionNetwork:
    """Train from a fixed seed, on examples that are mirrored and made noisier."""
    seed_training(0)
    network = ContractionNetwork()

    def batch_loss() -> Tensor:
        rows = torch.randint(len(seen), (_BATCH,))
        given, true = torch.from_numpy(seen)[rows], torch.from_numpy(truths)[rows]
        for both in (given, true):
            both[::2] = both[::2].flip(-1)
        # Noise on whole signs keeps it from knowing a phantom by its EF and size.
        given += 0.1 * torch.randn(_BATCH, SIGNS, 1, 1) + 0.15 * torch.randn_like(given)
        thickening, motion, error = network(given).unbind(1)
        missed = thickening - true[:, 0]
        doubt = (missed.detach() / error) ** 2 / 2 + error.log()
        return torch.mean(missed.abs() / 8 + (motion - true[:, 1]).abs() / 2 + doubt / 4)

    return trained(network, batch_loss, steps, rate=4e-3)


def contraction_onnx(network: ContractionNetwork) -> bytes:
    """The file that serving loads, which reads one volume at a time."""
    example = {"signs": torch.zeros(1, SIGNS, len(RADII), SECTORS)}
    return export(network, example, ["contraction"], (None,))
