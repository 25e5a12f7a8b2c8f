"""The four classifiers of Spier et al., 2019."""

from collections.abc import Mapping
from typing import cast

import safetensors.torch
from torch import Tensor, nn

from myopolar.domain.anatomy import NODES, RINGS, SECTORS
from myopolar.inference.manifest import Network
from myopolar_train.models.perfusion.cayley import CayleyLayer
from myopolar_train.models.perfusion.chebyshev import ChebyshevLayer
from myopolar_train.models.perfusion.spectral import LayerKind, graph_layers
from myopolar_train.papers.spier.published import Family

# The paper's CNN has these. It gives no widths for the graph networks, which take the same.
_FILTERS = (64, 128)
# The mean and standard deviation of uptake in a map that is divided by its maximum.
_TYPICAL_UPTAKE, _TYPICAL_SPREAD = 0.75, 0.15


class _Centred(nn.Module):
    """Ours. On uncentred uptake, SGD at the paper's rate hardly moves."""

    def forward(self, maps: Tensor) -> Tensor:
        return (maps - _TYPICAL_UPTAKE) / _TYPICAL_SPREAD


class Classifier(nn.Module):
    """(batch, 1, 460) maps to the logit of abnormal, which the softmax of two outputs implies."""

    def __init__(self, layers: list[nn.Module], features: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(_Centred(), *layers)
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, 2)
        )

    def forward(self, maps: Tensor) -> tuple[Tensor]:
        outputs = self.head(self.layers(maps))
        return (outputs[:, 1] - outputs[:, 0],)


def classifier(family: Family) -> Classifier:
    """Untrained. Stored bundles name these, so their shapes must not change."""
    match family:
        case "fcn":
            return Classifier([], NODES, hidden=NODES)
        case "cnn":
            return _cnn()
        case "chebyshev":
            return _graph(ChebyshevLayer, (16, 32), hidden=1296)
        case "cayley":
            return _graph(CayleyLayer, (4, 6), hidden=628)


def load_classifier(entry: Network, files: Mapping[str, bytes]) -> Classifier:
    """A bundle's classifier, from its `architecture` and its unfolded weights."""
    network = classifier(cast(Family, entry.architecture["classifier"]))
    network.load_state_dict(safetensors.torch.load(files[entry.weights]))
    return network.eval()


def _cnn() -> Classifier:
    """Only same padding and pooling at stride 1 give the paper's count of parameters."""
    first, second = _FILTERS
    layers = [
        nn.Unflatten(2, (RINGS, SECTORS)),
        *(nn.Conv2d(1, first, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2, stride=1)),
        *(nn.Conv2d(first, second, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, stride=1)),
    ]
    return Classifier(layers, second * (RINGS - 2) * (SECTORS - 2), hidden=256)


def _graph(kind: LayerKind, orders: tuple[int, int], hidden: int) -> Classifier:
    """`hidden` is the width that comes closest to the paper's count of parameters."""
    layers = list(graph_layers(kind, 1, orders, _FILTERS, graph_seed=0))
    return Classifier([*layers], layers[-1].bias.numel(), hidden)
