"""Trained graph layers in the form that is quickest to run, with their filters as constants."""

import copy
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn

from myopolar.domain.anatomy import NODES, RINGS, SECTORS
from myopolar_train.models.perfusion.graph import polar_eigenvectors
from myopolar_train.models.perfusion.spectral import SpectralLayer

# Up to this many channels × filters, a broadcast product beats a matrix for each eigenvalue.
_NARROW = 512


def folded_form(network: nn.Module) -> nn.Module:
    """A copy with the same results, for export."""
    network = copy.deepcopy(network).eval()
    layers = network.get_submodule("layers")
    for name, layer in list(layers.named_children()):
        if isinstance(layer, SpectralLayer):
            on_grid = len(layer.eigenvalues) == NODES
            layers.add_module(name, _GridLayer(layer) if on_grid else _FoldedLayer(layer))
    return network


def _broadcast(spectrum: Tensor, response: Tensor) -> Tensor:
    """(batch, channels, eigenvalues) by (channels, filters, eigenvalues)."""
    return (spectrum[:, :, None] * response).sum(dim=1)


class _FoldedLayer(nn.Module):
    def __init__(self, layer: SpectralLayer) -> None:
        super().__init__()
        self.layer, response = layer, layer.response().detach()
        self.narrow = not layer.mixes_last and response[0].numel() <= _NARROW
        self.response = nn.Buffer(
            (response.permute(1, 2, 0) if self.narrow else response).contiguous()
        )

    def forward(self, signals: Tensor) -> Tensor:
        layer = self.layer
        spectrum = signals @ layer.to_spectrum
        # The file holds the eigenvectors once, and loading copies them.
        to_pools = layer.to_spectrum.index_select(0, layer.clusters.T.flatten()).T
        if self.narrow:
            return layer.pool(_broadcast(spectrum, self.response) @ to_pools)
        return layer.pool(layer.filter(spectrum, self.response, to_pools))


class _GridLayer(nn.Module):
    """The polar grid's eigenvectors factor, so two small products stand in for one of 460 × 460."""

    def __init__(self, layer: SpectralLayer) -> None:
        super().__init__()
        radial, around = polar_eigenvectors()
        products = np.kron(radial, around)
        eigenvalues = (products * (layer.laplacian.numpy() @ products)).sum(axis=0)
        response = layer.response().detach()
        response = response[None] if layer.mixes_last else response.permute(1, 2, 0)
        self.response = nn.Buffer(response[..., eigenvalues.argsort().argsort()].contiguous())
        mixing = layer.coefficients.detach().transpose(0, 1).flatten(0, 1)
        self.mixing = nn.Buffer(mixing) if layer.mixes_last else None
        self.radial, self.around = (nn.Buffer(torch.tensor(v).float()) for v in (radial, around))
        self.members, self.bias = nn.Buffer(layer.clusters.T.contiguous()), layer.bias

    def forward(self, signals: Tensor) -> Tensor:
        grids = torch.unflatten(signals, 2, (RINGS, SECTORS))
        spectrum = (self.radial.T @ (grids @ self.around)).flatten(2)
        if self.mixing is None:
            nodes = self._on_nodes(_broadcast(spectrum, self.response))
        else:
            terms = self._on_nodes((spectrum[:, :, None] * self.response).flatten(1, 2))
            nodes = (terms.view(-1, len(self.mixing)) @ self.mixing).view(NODES, -1)
        highest = reduce(torch.maximum, (nodes.index_select(0, one) for one in self.members))
        pooled = highest.T.reshape(-1, *self.bias.shape)
        return torch.relu(pooled + self.bias)

    def _on_nodes(self, spectrum: Tensor) -> Tensor:
        """(460, batch × filters): with the nodes first, pooling gathers whole rows."""
        rings = self.radial @ spectrum.flatten(0, 1).T.reshape(RINGS, -1)
        return (self.around @ rings.view(RINGS, SECTORS, -1)).flatten(0, 1)
