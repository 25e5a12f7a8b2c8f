"""Chebyshev graph filters, and the starter's network with heads for territories and segments."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.polynomial.chebyshev import Chebyshev, chebvander
from torch import Tensor, nn

from myopolar.domain.anatomy import SEGMENTS, VESSELS
from myopolar.domain.study import Floats
from myopolar_train.models.perfusion.graph import Clusters, scaled_laplacian
from myopolar_train.models.perfusion.spectral import SpectralLayer, graph_layers


@dataclass(frozen=True, slots=True)
class ChebyshevArchitecture:
    """The paper gives the orders and the pooling. The widths are ours."""

    channels: int
    orders: tuple[int, int] = (16, 32)
    filters: tuple[int, int] = (8, 16)
    hidden: tuple[int, int] = (128, 64)
    graph_seed: int = 0


def _blur(order: int, width: float) -> Floats:
    """The coefficients of a filter that fades with the eigenvalue."""
    return np.asarray(Chebyshev.interpolate(lambda x: np.exp(-width * (x + 1)), order - 1).coef)


class ChebyshevLayer(SpectralLayer):
    """Filters of `order` Chebyshev polynomials (Defferrard et al., 2016)."""

    polynomials: Tensor

    def __init__(
        self, adjacency: Floats, clusters: Clusters, order: int, channels: int, filters: int
    ) -> None:
        # Random coefficients would pass mostly noise. These start as blurs of random widths.
        blurs = [_blur(order, width) for width in (0, 3, 15)]
        mix = torch.randn(len(blurs), channels, filters) / (len(blurs) * channels) ** 0.5
        start = torch.einsum("bk,bcf->kcf", torch.tensor(np.array(blurs), dtype=torch.float32), mix)
        super().__init__(scaled_laplacian(adjacency), clusters, start)
        self.keep("polynomials", chebvander(self.eigenvalues, order - 1))

    def basis(self) -> Tensor:
        return self.polynomials

    def plain_terms(self, signals: Tensor) -> list[Tensor]:
        terms = [signals, self.laplacian @ signals]
        while len(terms) < len(self.coefficients):
            terms.append(torch.addmm(terms[-2], self.laplacian, terms[-1], beta=-1, alpha=2))
        return terms


class ChebyshevNetwork(nn.Module):
    """(batch, channels, 460) to the logits of the map, its 3 territories and its 17 segments.

    A network that reads several `maps` at once gives each output one more axis, after the batch.
    """

    def __init__(self, architecture: ChebyshevArchitecture, maps: int = 1) -> None:
        super().__init__()
        self.architecture = sizes = architecture
        *_, last = layers = list(
            graph_layers(
                ChebyshevLayer, sizes.channels, sizes.orders, sizes.filters, sizes.graph_seed
            )
        )
        self.layers = nn.Sequential(*layers)
        first, second = architecture.hidden
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(last.bias.numel(), first),
            nn.ReLU(),
            nn.Linear(first, second),
            nn.ReLU(),
            nn.Linear(second, maps * (1 + len(VESSELS) + SEGMENTS)),
            nn.Unflatten(1, (maps, -1)) if maps > 1 else nn.Identity(),
        )

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.head(self.layers(maps))
        return logits[..., 0], logits[..., 1:-SEGMENTS], logits[..., -SEGMENTS:]
