"""The CAD network. The paper does not give its layers, so these are ours.

Every weight between a map and a logit is positive, so more loss of uptake in the input never
gives a lower probability, however unlike the training maps it is.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from myopolar.domain.acquisition import Layout
from myopolar.domain.anatomy import NODES, RINGS, SECTORS, VESSELS
from myopolar.imaging.grid import resample
from myopolar.imaging.segments import IN_TERRITORY, segment_means
from myopolar.inference.perfusion.cad import (
    COVARIATES,
    PAIR_CHANNELS,
    REST_SIGNS,
    STRESS_CHANNELS,
    CadScores,
)
from myopolar_train.core.export import export

_FILTERS = 8
_HIDDEN = 16
_OUTPUTS = 1 + len(VESSELS)
_COVARIATE_PARTS = [_HIDDEN, _OUTPUTS, _OUTPUTS]
_COARSE = (RINGS + 1) // 2, SECTORS // 2
_NO_ATTENTION = 1e-6


class Positive(nn.Module):
    """Weights that stay above zero, and begin by adding up to about `total` for each output."""

    def __init__(self, shape: tuple[int, ...], total: float, spread: float = 1.0) -> None:
        super().__init__()
        weights = torch.exp(spread * torch.randn(shape))
        self.log = nn.Parameter(torch.log(weights * total / weights[0].sum()))

    def forward(self) -> Tensor:
        return self.log.exp()


class PolarConvolution(nn.Module):
    """Wraps round the ventricle, and is silent where no uptake is lost."""

    def __init__(self, channels: int, size: int, stride: int, threshold: float) -> None:
        super().__init__()
        self.weight = Positive((_FILTERS, channels, size, size), total=1)
        self.threshold = Positive((_FILTERS,), threshold, spread=0.7)
        self.stride, self.margin = stride, size // 2

    def forward(self, maps: Tensor) -> Tensor:
        wrapped = torch.cat([maps[..., -self.margin :], maps, maps[..., : self.margin]], dim=-1)
        bias, padding = -self.threshold(), (self.margin, 0)
        return functional.conv2d(wrapped, self.weight(), bias, self.stride, padding).relu()


class CadNet(nn.Module):
    """Batches of `CadInput` to four logits. The paper's network reads stress alone."""

    def __init__(self, reads_rest: bool = False) -> None:
        super().__init__()
        self.reads_rest = reads_rest
        self.channels = channels = PAIR_CHANNELS if reads_rest else STRESS_CHANNELS
        self.sensitivity = Positive((1, channels, RINGS, SECTORS), channels * NODES, spread=0)
        self.convolutions = nn.Sequential(
            PolarConvolution(channels, size=5, stride=2, threshold=0.3),
            PolarConvolution(_FILTERS, size=3, stride=1, threshold=0.05),
        )
        self.persistence = nn.Parameter(torch.linspace(-1, 2, _FILTERS)[:, None, None].clone())
        self.hidden = Positive((_HIDDEN, _FILTERS, *_COARSE), total=4)
        self.output = Positive((_OUTPUTS, _HIDDEN), total=2)
        self.covariates = nn.Linear(len(COVARIATES) + reads_rest, sum(_COVARIATE_PARTS))
        nn.init.zeros_(self.covariates.weight)
        nn.init.constant_(self.covariates.bias[_HIDDEN:], -1)
        nn.init.constant_(self.covariates.bias[-_OUTPUTS:], -3)
        if reads_rest:
            # A loss that is known to be there at rest too has a weight of its own.
            self.beside_rest = Positive((1, channels), channels, spread=0)
            self.response = Positive((_OUTPUTS, len(REST_SIGNS) - 1), total=1, spread=0)

    def features(self, maps: Tensor, covariates: Tensor) -> Tensor:
        """(n, 8, 12, 10). Repeating a position changes nothing, so studies can be padded."""
        if self.reads_rest:
            compared = covariates[:, len(COVARIATES), None]
            gains = 1 + compared * (self.beside_rest() - 1)
            maps = maps[:, :, STRESS_CHANNELS:] * gains[:, None, :, None]
        else:
            maps = maps[:, :, :STRESS_CHANNELS]
        flat = maps.reshape(-1, self.channels, RINGS, SECTORS)
        each = self.convolutions(flat * self.sensitivity())
        each = each.reshape(maps.shape[0], -1, _FILTERS, *_COARSE)
        # Disease shows in every position, and attenuation moves: each filter weighs the two.
        in_all, in_any = each.amin(dim=1), each.amax(dim=1)
        fused: Tensor = in_any + self.persistence.sigmoid() * (in_all - in_any)
        return fused

    def head(self, features: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the hidden units behind them."""
        free = self.covariates.in_features
        shifts = self.covariates(covariates[:, :free])
        to_hidden, to_seen, unseen = shifts.split(_COVARIATE_PARTS, dim=1)
        hidden = torch.tanh(features.flatten(1) @ self.hidden().flatten(1).T + to_hidden)
        seen = hidden @ self.output().T + to_seen
        # The odds of disease that leaves no trace are a floor, which no map can go under.
        logits = unseen + functional.softplus(seen - unseen)
        if self.reads_rest:
            logits = logits + covariates[:, free:] @ self.response().T
        return logits, hidden

    def forward(self, maps: Tensor, covariates: Tensor) -> Tensor:
        return self.head(self.features(maps, covariates), covariates)[0]


class _Explained(nn.Module):
    """Adds Grad-CAM (Selvaraju et al., 2017), with the head's gradient written out for ONNX."""

    def __init__(self, network: CadNet) -> None:
        super().__init__()
        self.network = network
        rings, sectors = (np.eye(size) for size in _COARSE)
        radial = [resample(ring[:, None], Layout())[:, 0] for ring in rings]
        around = [resample(sector[None], Layout())[0] for sector in sectors]
        self.radial = nn.Buffer(torch.tensor(np.array(radial).T).float())
        self.around = nn.Buffer(torch.tensor(np.array(around)).float())
        means = segment_means(np.eye(NODES).reshape(NODES, RINGS, SECTORS))
        self.segment_means = nn.Buffer(torch.tensor(means).float())
        self.neighbours = nn.Buffer(torch.tensor(IN_TERRITORY.T @ IN_TERRITORY).float())

    def forward(self, maps: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        network = self.network
        features = network.features(maps, covariates)
        logits, hidden = network.head(features, covariates)
        # The floor scales the whole gradient alike, which the division by the peak undoes.
        to_hidden = network.output()[0] * (1 - hidden * hidden)
        mean_gradient = to_hidden @ network.hidden().mean((2, 3))
        # Both factors are positive, so Grad-CAM's rectifier has nothing to remove.
        coarse = (mean_gradient[..., None, None] * features).sum(dim=1)
        attention = _over_peak(self.radial @ coarse @ self.around)
        segments = attention.flatten(1) @ self.segment_means
        peaks = (segments[:, None] * self.neighbours).amax(dim=2)
        return logits, attention, segments / peaks.clamp(min=_NO_ATTENTION)


def _over_peak(maps: Tensor) -> Tensor:
    return maps / maps.amax(dim=(1, 2), keepdim=True).clamp(min=torch.finfo(torch.float32).tiny)


def cad_onnx(network: CadNet) -> bytes:
    """For any number of studies and of positions, with the attention and segment maps."""
    example = {
        "maps": torch.zeros(3, 2, STRESS_CHANNELS + PAIR_CHANNELS * network.reads_rest, NODES),
        "covariates": torch.zeros(3, len(COVARIATES) + len(REST_SIGNS) * network.reads_rest),
    }
    free = {0: "studies", 1: "positions"}, {0: torch.export.Dim.DYNAMIC}
    return export(_Explained(network).eval(), example, CadScores._fields, free)
