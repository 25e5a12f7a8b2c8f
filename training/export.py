"""A PyTorch network as the two files of a bundle."""

import copy
import logging
import warnings

import safetensors.torch
import torch
from torch import nn

from app.domain.anatomy import NODES
from app.inference.scoring import Scores
from training.networks.chebyshev import ChebyshevLayer


def to_onnx(network: nn.Module, channels: int) -> bytes:
    """Export for any batch size, with graph filters folded into dense constants."""
    network = copy.deepcopy(network).eval()
    for layer in network.modules():
        if isinstance(layer, ChebyshevLayer):
            layer.fold()
    example = torch.zeros(2, channels, NODES)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["maps"],
            output_names=Scores._fields[: len(network(example))],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter records stack traces, with the paths of the machine that ran it.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    return bytes(model.SerializeToString())


def to_safetensors(network: nn.Module) -> bytes:
    """The unfolded weights, with the pooling that they were trained on."""
    return safetensors.torch.save(network.state_dict())
