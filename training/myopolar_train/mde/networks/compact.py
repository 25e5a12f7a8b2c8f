"""The two small networks of every MDE bundle."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from myopolar.domain.mde import PATTERNS
from myopolar_train.mde.cases import Tissue


def convolution(
    channels: int,
    filters: int,
    size: int = 3,
    stride: int | tuple[int, int] = 1,
    dilation: int = 1,
    padding: tuple[int, int] | None = None,
) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU."""
    margin = padding or dilation * (size // 2)
    return nn.Sequential(
        nn.Conv2d(channels, filters, size, stride, margin, dilation, bias=False),
        nn.BatchNorm2d(filters),
        nn.ReLU(inplace=True),
    )


class Locator(nn.Module):
    """From an overview to the votes of `myopolar.imaging.mde.locating.locate`."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            convolution(1, 16, 5, stride=2), convolution(16, 16), convolution(16, 48, stride=2)
        )
        self.context = nn.ModuleList(convolution(48, 48, dilation=d) for d in (1, 2, 3, 1))
        self.votes = nn.Conv2d(48, 4, 1)
        assert self.votes.bias is not None
        self.votes.bias.data[0] = -4  # few cells are near a centre

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem(images)
        for layer in self.context:
            features = features + layer(features)
        votes: Tensor = self.votes(features)
        return votes


class _Around(nn.Module):
    """A convolution over radii and rays, where the last ray neighbours the first."""

    def __init__(self, channels: int, filters: int, stride: int | tuple[int, int] = 1) -> None:
        super().__init__()
        self.layers = convolution(channels, filters, stride=stride, padding=(1, 0))

    def forward(self, features: Tensor) -> Tensor:
        wrapped: Tensor = self.layers(
            torch.cat([features[..., -1:], features, features[..., :1]], 3)
        )
        return wrapped


class Reader(nn.Module):
    """A U-Net on the unrolled ventricle, where a lesion looks the same in any direction.

    It gives the logits of the patterns, and of the tissues at every radius of every other ray.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_Around(2, 16, (1, 2)), _Around(16, 16))
        self.middle = nn.Sequential(_Around(16, 48, 2), _Around(48, 48))
        self.coarse = nn.Sequential(_Around(48, 64, 2), _Around(64, 64))
        self.all_round = nn.Conv2d(128, 64, 1)
        self.coarse_up = nn.Sequential(_Around(64, 64), convolution(64, 48, 1))
        self.middle_up = _Around(48, 48)
        self.narrow = convolution(48, 16, 1)
        self.fine_up = _Around(16, 16)
        self.tissues = nn.Conv2d(16, len(Tissue), 1)
        self.sectors = convolution(48, 64, 1)
        self.patterns = nn.Sequential(nn.Linear(194, 64), nn.ReLU(), nn.Linear(64, len(PATTERNS)))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(images)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        across = torch.cat([coarse.mean(3, keepdim=True), coarse.amax(3, keepdim=True)], 1)
        coarse = coarse + self.all_round(across)
        middle = self.middle_up(middle + _doubled(self.coarse_up(coarse)))
        tissues = self.tissues(self.fine_up(fine + _doubled(self.narrow(middle)))).float()
        sectors = self.sectors(middle).mean(2)
        scar = tissues.softmax(1)[:, Tissue.SCAR :]
        extent = torch.cat([scar.mean((2, 3)), (scar**3).mean((2, 3))], 1)
        summary = [sectors.mean(2), sectors.amax(2), coarse.mean((2, 3)), (extent + 1e-4).log() + 5]
        return self.patterns(torch.cat(summary, 1)), tissues


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)
