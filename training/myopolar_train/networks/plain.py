"""Graph networks as their authors define them: the reference for the folded form."""

import copy
import warnings

import torch
from torch import Tensor, nn

from myopolar_train.networks.spectral import SpectralLayer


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
