"""A small convolutional network over the sphere of rays, with depths as its channels."""

import torch
from torch import Tensor, nn

from myopolar.domain.anatomy import SECTORS
from myopolar.imaging.ventricle.rays import DEPTHS_MM, LATITUDES
from myopolar_train.core.fitting import CPU_HAS_BFLOAT16

WIDTH = 48
_POOLED = 24


class Block(nn.Module):
    """A 3 × 3 convolution that wraps round the axis, plus what the whole sphere shows."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.convolve = nn.Conv2d(
            WIDTH, WIDTH, 3, padding=(dilation, 0), dilation=dilation, bias=False
        )
        self.normalize = nn.BatchNorm2d(WIDTH)
        self.context = nn.Conv2d(WIDTH, WIDTH, 1)

    def forward(self, rays: Tensor) -> Tensor:
        wrapped = torch.cat([rays[..., -self.dilation :], rays, rays[..., : self.dilation]], -1)
        whole = self.context(rays.mean((2, 3), keepdim=True))
        return rays + torch.relu(self.normalize(self.convolve(wrapped)) + whole)


class VentricleNetwork(nn.Module):
    """Profiles in; three surfaces in mm and twelve numbers about the pose out."""

    harmonics: Tensor
    scale: Tensor
    usual: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Conv2d(2 * len(DEPTHS_MM), WIDTH, 1, bias=False), nn.BatchNorm2d(WIDTH)
        )
        self.place = nn.Parameter(0.1 * torch.randn(1, WIDTH, LATITUDES, SECTORS))
        self.blocks = nn.Sequential(*map(Block, (1, 2, 3, 1)))
        self.surfaces = nn.Conv2d(WIDTH, 3, 1)
        self.narrow = nn.Conv2d(WIDTH, _POOLED, 1)
        self.pose = nn.Sequential(
            nn.Linear(_POOLED * LATITUDES * 3, 128),
            nn.SiLU(),
            nn.Linear(128, 128),
            nn.SiLU(),
            nn.Linear(128, 12),
        )
        # Shifts and tilts are first harmonics round the axis, so nothing finer is kept.
        around = torch.arange(SECTORS) * 2 * torch.pi / SECTORS
        waves = [torch.full_like(around, 0.25), around.cos(), around.sin()]
        self.register_buffer("harmonics", torch.stack(waves, 1) * 2 / SECTORS)
        self.register_buffer("scale", torch.tensor([8, 8, 8, 0.3, 0.3, 0.1, 8, 0.2, 0.2, 1, 1, 3]))
        self.register_buffer("usual", torch.tensor([0, 0, 0, 0, 0, 1, 32, 0, 0.15, 1, 1, 0]))

    def forward(self, profiles: Tensor) -> tuple[Tensor, Tensor]:
        # Scaling each ray by its own peak shows a wall with little uptake as clearly as any.
        own = profiles / (profiles[:, :17].amax(1, keepdim=True) + 0.1)
        both = torch.cat([torch.log(profiles + 0.5), own.clamp(max=1.5)], 1)
        with torch.autocast("cpu", enabled=self.training and CPU_HAS_BFLOAT16):
            rays = self.embed(both.contiguous(memory_format=torch.channels_last))
            rays = self.blocks(torch.relu(rays + self.place.to(rays.dtype)))
        rays = rays.float()
        pooled = (self.narrow(rays) @ self.harmonics).flatten(1)
        return 25 + 6 * self.surfaces(rays), self.usual + self.scale * self.pose(pooled)
