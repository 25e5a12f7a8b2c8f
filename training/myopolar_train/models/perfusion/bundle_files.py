"""A perfusion network as the ONNX file of a bundle, and as a PyTorch module again."""

from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import nn

from myopolar.domain.anatomy import NODES
from myopolar.inference.manifest import Network
from myopolar.inference.perfusion.scoring import MapScores
from myopolar_train.core.export import export
from myopolar_train.models.perfusion.chebyshev import ChebyshevArchitecture, ChebyshevNetwork
from myopolar_train.models.perfusion.folding import folded_form


def to_onnx(network: nn.Module, channels: int) -> bytes:
    """Export for any batch size, with graph filters folded into dense constants."""
    network = folded_form(network)
    example = torch.zeros(2, channels, NODES)
    outputs = MapScores._fields[: len(network(example))]
    return export(network, {"maps": example}, outputs, ({0: "batch"},))


def load_network(entry: Network, files: Mapping[str, bytes]) -> ChebyshevNetwork:
    """The starter's network or a site's, from its `architecture` and its unfolded weights."""
    sizes: dict[str, Any] = dict(entry.architecture)
    del sizes["family"]
    network = ChebyshevNetwork(ChebyshevArchitecture(**sizes))
    network.load_state_dict(safetensors.torch.load(files[entry.weights]))
    return network.eval()
