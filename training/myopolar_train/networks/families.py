"""A bundle's network as a PyTorch module again."""

from collections.abc import Mapping
from typing import Any

import safetensors.torch

from myopolar.inference.manifest import Network
from myopolar_train.networks.chebyshev import Architecture, ChebyshevNetwork
from myopolar_train.networks.classifiers import Classifier, classifier


def load_network(entry: Network, files: Mapping[str, bytes]) -> ChebyshevNetwork | Classifier:
    """Rebuild it from its `architecture` and its unfolded weights."""
    sizes: dict[str, Any] = dict(entry.architecture)
    network: ChebyshevNetwork | Classifier
    if sizes.pop("family") == "spier":
        network = classifier(sizes["classifier"])
    else:
        network = ChebyshevNetwork(Architecture(**sizes))
    network.load_state_dict(safetensors.torch.load(files[entry.weights]))
    return network.eval()
