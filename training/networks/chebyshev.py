"""Spier's Chebyshev graph network, with heads for territories and segments."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebinterpolate, chebvander
from torch import Tensor, nn

from app.domain.anatomy import SEGMENTS, VESSELS
from app.domain.study import Floats
from training.networks.graph import Clusters, coarsened, graclus, polar_adjacency, scaled_laplacian

POOLING = (4, 2)


@dataclass(frozen=True, slots=True)
class Architecture:
    """The paper gives the orders and the pooling. The widths are ours."""

    channels: int
    orders: tuple[int, int] = (16, 32)
    filters: tuple[int, int] = (8, 16)
    hidden: tuple[int, int] = (128, 64)
    graph_seed: int = 0


class ChebyshevLayer(nn.Module):
    """Graph convolution, max pooling and ReLU, on (batch, filters, nodes).

    The graph is fixed, so a filter is applied as a response at each eigenvalue of the Laplacian.
    That equals the Chebyshev recurrence at a fraction of its cost.
    """

    laplacian: Tensor
    clusters: Tensor
    polynomials: Tensor
    to_spectrum: Tensor
    to_pools: Tensor

    def __init__(
        self, adjacency: Floats, clusters: Clusters, order: int, channels: int, filters: int
    ) -> None:
        super().__init__()
        laplacian = scaled_laplacian(adjacency)
        eigenvalues, eigenvectors = np.linalg.eigh(laplacian)
        self.register_buffer("clusters", torch.from_numpy(clusters))
        for name, constant in {
            "laplacian": laplacian,
            "polynomials": chebvander(eigenvalues, order - 1),
            "to_spectrum": eigenvectors,
            "to_pools": eigenvectors[clusters.T.ravel()].T,
        }.items():
            tensor = torch.tensor(constant, dtype=torch.float32).contiguous()
            self.register_buffer(name, tensor, persistent=False)
        # Random coefficients would pass mostly noise. These start as blurs of random widths.
        blurs = [
            chebinterpolate(lambda x, t=t: np.exp(-t * (x + 1)), order - 1) for t in (0, 3, 15)
        ]
        mix = torch.randn(len(blurs), channels, filters) / (len(blurs) * channels) ** 0.5
        start = torch.einsum("bk,bcf->kcf", torch.tensor(np.array(blurs), dtype=torch.float32), mix)
        self.coefficients = nn.Parameter(start.contiguous())  # (order, channels, filters)
        self.bias = nn.Parameter(torch.zeros(filters, len(clusters)))
        self.folded: Tensor | None = None

    def response(self) -> Tensor:
        """(eigenvalues, channels, filters)."""
        return torch.einsum("ek,kcf->ecf", self.polynomials, self.coefficients)

    def forward(self, signals: Tensor) -> Tensor:
        spectrum = signals @ self.to_spectrum
        if self.folded is None:
            filtered = torch.bmm(spectrum.permute(2, 0, 1).contiguous(), self.response())
            filtered = filtered.permute(1, 2, 0).contiguous()
        else:
            filtered = (spectrum[:, :, None] * self.folded).sum(dim=1)
        pools = (filtered @ self.to_pools).unflatten(-1, (self.clusters.shape[1], -1))
        return torch.relu(pools.amax(dim=2) + self.bias)

    def fold(self) -> None:
        """Freeze the filters into one constant, laid out for a single map at a time."""
        self.folded = self.response().detach().permute(1, 2, 0).contiguous()

    def by_recurrence(self, signals: Tensor) -> Tensor:
        """The same layer as Defferrard et al., 2016, define it."""
        terms = [signals, signals @ self.laplacian]
        while len(terms) < len(self.coefficients):
            terms.append(2 * terms[-1] @ self.laplacian - terms[-2])
        filtered = torch.einsum("kbcn,kcf->bfn", torch.stack(terms), self.coefficients)
        return torch.relu(filtered[..., self.clusters].amax(dim=-1) + self.bias)


class ChebyshevNetwork(nn.Module):
    """(batch, channels, 460) to the logits of the map, its 3 territories and its 17 segments."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        rng = np.random.default_rng(architecture.graph_seed)
        adjacency, channels = polar_adjacency(), architecture.channels
        layers = []
        for size, order, filters in zip(
            POOLING, architecture.orders, architecture.filters, strict=True
        ):
            clusters = graclus(adjacency, size, rng)
            layers.append(ChebyshevLayer(adjacency, clusters, order, channels, filters))
            adjacency, channels = coarsened(adjacency, clusters), filters
        self.layers = nn.Sequential(*layers)
        first, second = architecture.hidden
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels * len(adjacency), first),
            nn.ReLU(),
            nn.Linear(first, second),
            nn.ReLU(),
            nn.Linear(second, 1 + len(VESSELS) + SEGMENTS),
        )

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = self.head(self.layers(maps))
        return logits[:, 0], logits[:, 1:-SEGMENTS], logits[:, -SEGMENTS:]
