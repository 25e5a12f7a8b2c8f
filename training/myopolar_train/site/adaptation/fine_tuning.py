"""Fine-tuning of the dense layers. The graph filters stay as simulation made them."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from myopolar.domain.anatomy import NODES
from myopolar.domain.study import Floats
from myopolar.imaging.logistic import expit
from myopolar.imaging.network_input import network_input
from myopolar.imaging.normal_limits import scale_to
from myopolar.inference.bundle import Bundle
from myopolar.inference.perfusion.decision import PARTS
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar_train.core.cases import Case
from myopolar_train.core.export import to_safetensors
from myopolar_train.core.fitting import Batch, fit, seed_training, training_device
from myopolar_train.models.perfusion.bundle_files import load_network
from myopolar_train.site.adaptation.label_arrays import LabelArrays

_EPOCHS = 8
_MOST_STEPS = 1000
_BATCH = 64
_LEARNING_RATE = 5e-4


class Tuner:
    """The starter's networks, from which each fit starts afresh."""

    def __init__(self, starter: Bundle, seed: int) -> None:
        self._starter, self._seed = starter, seed
        self._entries = starter.perfusion.networks
        self._device = training_device()
        self._networks = {
            phase: load_network(entry, starter.files).to(self._device)
            for phase, entry in self._entries.items()
        }

    def files(self, cases: Sequence[Case], normals: NormalDatabase) -> dict[str, bytes]:
        """The ONNX files and weights that replace the starter's."""
        seed_training(self._seed)
        table = LabelArrays.of(cases)
        maps = [(m, case.study.identity.patient.sex) for case in cases for m in case.study.maps]
        normal = np.array([normals.of_map(*each).mean for each in maps])
        scaled = scale_to(normal, np.array([m.values for m, _ in maps], float).reshape(-1, NODES))
        features, logits = {}, np.empty(table.maps.shape)
        rows = {phase: table.stress == (phase == "stress") for phase in self._networks}
        for phase, network in self._networks.items():
            if rows[phase].any():
                inputs = self._entries[phase].inputs
                given = network_input(inputs, scaled[rows[phase]], normal[rows[phase]])
                with torch.no_grad():
                    batches = torch.split(torch.from_numpy(given).to(self._device), _BATCH)
                    features[phase] = torch.cat([network.layers(b) for b in batches])
                    logits[rows[phase]] = network.head(features[phase]).cpu().numpy()
        targets = torch.tensor(_targets(table, logits), dtype=torch.float32, device=self._device)
        files = {}
        for phase, seen in features.items():
            entry, network = self._entries[phase], copy.deepcopy(self._networks[phase])
            layers, network.layers = network.layers, nn.Sequential()
            steps = min(_EPOCHS * len(seen) // _BATCH + 30, _MOST_STEPS)
            fit(network, _batches(seen, targets[rows[phase]]), steps, _LEARNING_RATE, "Fine-tuning")
            files[entry.file] = _with_weights(self._starter.files[entry.file], network.cpu())
            network.layers = layers.cpu()
            files[entry.weights] = to_safetensors(network)
        return files


def _targets(table: LabelArrays, logits: Floats) -> Floats:
    """The labels; and where there is none, the starter's belief given what is known."""
    chances = np.clip(expit(logits), 1e-6, 1 - 1e-6)
    of_map = np.where(np.isnan(table.maps[:, 0]), chances[:, 0], table.maps[:, 0])
    none_abnormal = np.ones(len(table.abnormal))
    np.multiply.at(none_abnormal, table.owner, 1 - of_map)
    any_abnormal = np.where(table.abnormal == 1, 1 - none_abnormal, 1)
    of_map = of_map / np.maximum(any_abnormal, 1e-6)[table.owner]
    believed = np.minimum(chances / chances[:, :1], 1) * np.minimum(of_map, 1)[:, None]
    return np.where(np.isnan(table.maps), believed, table.maps)


def _batches(features: Tensor, targets: Tensor) -> Iterator[Batch]:
    while True:
        for rows in torch.split(torch.randperm(len(features)), _BATCH):
            yield features[rows], [targets[rows, part].squeeze(1) for part in PARTS.values()]


def _with_weights(model: bytes, network: nn.Module) -> bytes:
    """Put new weights in an exported file: a new export would take longer than the fit."""
    proto = onnx.load_from_string(model)
    stored = {tensor.name: tensor for tensor in proto.graph.initializer}
    for name, weights in network.state_dict().items():
        assert tuple(stored[name].dims) == weights.shape
        stored[name].CopyFrom(onnx.numpy_helper.from_array(weights.numpy(), name))
    return bytes(proto.SerializeToString())
