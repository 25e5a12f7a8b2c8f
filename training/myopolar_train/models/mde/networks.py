"""The two small networks of every MDE bundle, and their files."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from myopolar.domain.mde import PATTERNS
from myopolar.domain.study import Floats
from myopolar.imaging.mde.resampling import PAPER_SIDE, RADII, RAYS
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import CLASSIFIER, LOCATOR, READER
from myopolar.inference.mde.scoring import Networks
from myopolar_train.core.export import export, to_safetensors
from myopolar_train.core.fitting import device_of
from myopolar_train.core.mri_cases import Tissue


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
        # The gradient of one split is far cheaper than those of two slices.
        first, between, last = torch.split(features, [1, features.shape[3] - 2, 1], 3)
        wrapped: Tensor = self.layers(torch.cat([last, first, between, last, first], 3))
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


_WEIGHTS = "compact.safetensors"


@dataclass(frozen=True, slots=True)
class MdeModel:
    """Networks that are ready to score."""

    locator: Locator
    reader: Reader
    classifier: nn.Module | None = None
    close_up: int | None = None

    @classmethod
    def compact_of(cls, bundle: Bundle) -> Self:
        """The bundle's locator and reader, to fine-tune."""
        model = cls(Locator(), Reader())
        model._compact().eval().load_state_dict(safetensors.torch.load(bundle.files[_WEIGHTS]))
        return model

    @property
    def networks(self) -> Networks:
        locator, reader = partial(_run, self.locator), partial(_run, self.reader)
        classifier = partial(_run, self.classifier) if self.classifier else None
        return Networks(locator, reader, classifier, self.close_up)

    def files(self) -> dict[str, bytes]:
        files = {
            LOCATOR: _exported(self.locator, (1, 64, 80), ["votes"], {2: "rows", 3: "columns"}),
            READER: _exported(self.reader, (2, RADII, RAYS), ["patterns", "tissues"], {}),
            _WEIGHTS: to_safetensors(self._compact()),
        }
        if self.classifier:
            side = self.close_up or PAPER_SIDE
            files[CLASSIFIER] = _exported(self.classifier, (1, side, side), ["patterns"], {})
        return files

    def _compact(self) -> nn.Module:
        return nn.ModuleDict({"locator": self.locator, "reader": self.reader})


def _exported(
    network: nn.Module, shape: tuple[int, ...], outputs: list[str], free: dict[int, str]
) -> bytes:
    example = {"images": torch.zeros(2, *shape)}
    return export(network.cpu(), example, outputs, ({0: "slices", **free},))


@torch.no_grad()
def _run(network: nn.Module, images: NDArray[np.float32]) -> list[Floats]:
    output = network(torch.from_numpy(images).to(device_of(network)))
    return [part.cpu().numpy() for part in (output if isinstance(output, tuple) else (output,))]
