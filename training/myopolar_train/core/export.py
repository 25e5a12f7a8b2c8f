"""A PyTorch network as the two files of a bundle."""

import logging
import warnings
from collections.abc import Mapping, Sequence

import safetensors.torch
import torch
from torch import Tensor, nn


def export(
    network: nn.Module,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    dynamic_shapes: tuple[Mapping[int, object] | None, ...],
) -> bytes:
    """An ONNX file with the example's inputs. `dynamic_shapes` names each one's free axes."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network,
            tuple(example.values()),
            input_names=list(example),
            output_names=outputs,
            dynamic_shapes=dynamic_shapes,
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
