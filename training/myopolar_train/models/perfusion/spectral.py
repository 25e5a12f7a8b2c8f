"""What Chebyshev and Cayley layers share: a filter is a response at each eigenvalue."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from myopolar.domain.study import Floats
from myopolar_train.models.perfusion.graph import Clusters, coarsened, graclus, polar_adjacency

POOLING = (4, 2)


class SpectralLayer(nn.Module, ABC):
    """Graph convolution, max pooling and ReLU, on (batch, filters, nodes).

    The graph is fixed, so filtering in the Laplacian's eigenbasis equals the filter's definition,
    `plain_terms`, at a fraction of its cost.
    """

    laplacian: Tensor
    clusters: Tensor
    to_spectrum: Tensor
    to_pools: Tensor

    def __init__(self, laplacian: Floats, clusters: Clusters, coefficients: Tensor) -> None:
        super().__init__()
        eigenvalues, eigenvectors = np.linalg.eigh(laplacian)
        self.register_buffer("clusters", torch.from_numpy(clusters))
        self.keep("laplacian", laplacian)
        self.keep("to_spectrum", eigenvectors)
        self.keep("to_pools", eigenvectors[clusters.T.ravel()].T)
        self.eigenvalues = eigenvalues
        terms, channels, filters = coefficients.shape
        self.coefficients = nn.Parameter(coefficients.contiguous())
        self.bias = nn.Parameter(torch.zeros(filters, len(clusters)))
        # With fewer terms than filters, it is cheaper to bring the terms back to the nodes.
        self.mixes_last = channels * terms < filters

    def keep(self, name: str, constant: Floats) -> None:
        """Hold a constant of the graph, which is rebuilt rather than saved."""
        tensor = torch.tensor(constant, dtype=torch.float32).contiguous()
        self.register_buffer(name, tensor, persistent=False)

    @abstractmethod
    def basis(self) -> Tensor:
        """(eigenvalues, terms): the functions that the coefficients weigh."""

    @abstractmethod
    def plain_terms(self, signals: Tensor) -> Sequence[Tensor]:
        """The same functions of the Laplacian itself, each applied to (nodes, n) signals."""

    def response(self) -> Tensor:
        """(eigenvalues, channels, filters), or (terms, eigenvalues) if those are mixed last."""
        if self.mixes_last:
            return self.basis().T
        return torch.einsum("ek,kcf->ecf", self.basis(), self.coefficients)

    def forward(self, signals: Tensor) -> Tensor:
        response = self.response()
        return self.pool(self.filter(signals @ self.to_spectrum, response, self.to_pools))

    def filter(self, spectrum: Tensor, response: Tensor, to_pools: Tensor) -> Tensor:
        """(batch, channels, eigenvalues) to (batch, filters, the nodes of every pool)."""
        if self.mixes_last:
            terms = (spectrum[:, :, None] * response).flatten(1, 2) @ to_pools
            return self.coefficients.permute(2, 1, 0).flatten(1) @ terms
        filtered = torch.bmm(spectrum.permute(2, 0, 1).contiguous(), response)
        return filtered.permute(1, 2, 0).contiguous() @ to_pools

    def pool(self, pools: Tensor) -> Tensor:
        pools = torch.unflatten(pools, -1, (self.clusters.shape[1], -1))
        return torch.relu(pools.amax(dim=2) + self.bias)


LayerKind = Callable[[Floats, Clusters, int, int, int], SpectralLayer]


def graph_layers(
    kind: LayerKind, channels: int, orders: Sequence[int], filters: Sequence[int], graph_seed: int
) -> Iterator[SpectralLayer]:
    """The paper's two layers, each on the graph that the one before has coarsened."""
    rng, adjacency = np.random.default_rng(graph_seed), polar_adjacency()
    for size, order, width in zip(POOLING, orders, filters, strict=True):
        clusters = graclus(adjacency, size, rng)
        yield kind(adjacency, clusters, order, channels, width)
        adjacency, channels = coarsened(adjacency, clusters), width


class _PlainLayer(nn.Module):
    def __init__(self, layer: SpectralLayer) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, signals: Tensor) -> Tensor:
        layer = self.layer
        _, channels, nodes = signals.shape
        terms = torch.stack([*layer.plain_terms(signals.permute(2, 0, 1).reshape(nodes, -1))], 1)
        terms = torch.unflatten(terms, -1, (-1, channels)).permute(0, 2, 1, 3).flatten(2)
        filtered = terms @ layer.coefficients.flatten(0, 1)  # (nodes, batch, filters)
        return torch.relu(filtered[layer.clusters].amax(dim=1).permute(1, 2, 0) + layer.bias)


def plain_form(network: nn.Module, sparse: bool = True) -> nn.Module:
    """A copy that uses no eigenvectors. ONNX has no sparse product, so export it dense."""
    network = copy.deepcopy(network).eval()
    layers = network.get_submodule("layers")
    for name, layer in list(layers.named_children()):
        if isinstance(layer, SpectralLayer):
            if sparse:
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # "beta"
                    layer.laplacian = layer.laplacian.to_sparse_csr()
            layers.add_module(name, _PlainLayer(layer))
    return network
