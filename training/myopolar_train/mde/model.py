"""The networks of an MDE bundle in PyTorch, and their files."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from myopolar.domain.study import Floats
from myopolar.imaging.mde.resampling import PAPER_SIDE, RADII, RAYS
from myopolar.inference.bundle import Bundle
from myopolar.inference.manifest import CLASSIFIER, LOCATOR, READER
from myopolar.inference.mde.scoring import Networks
from myopolar_train.export import export, to_safetensors
from myopolar_train.mde.networks.compact import Locator, Reader

_WEIGHTS = "compact.safetensors"


@dataclass(frozen=True, slots=True)
class Model:
    """Networks that are ready to score."""

    locator: Locator
    reader: Reader
    classifier: nn.Module | None = None

    @classmethod
    def compact_of(cls, bundle: Bundle) -> Self:
        """The bundle's locator and reader, to fine-tune."""
        model = cls(Locator(), Reader())
        model._compact().eval().load_state_dict(safetensors.torch.load(bundle.files[_WEIGHTS]))
        return model

    @property
    def networks(self) -> Networks:
        present = filter(None, (self.locator, self.reader, self.classifier))
        return Networks(*(partial(_run, network) for network in present))

    def files(self) -> dict[str, bytes]:
        files = {
            LOCATOR: _exported(self.locator, (1, 64, 80), ["votes"], {2: "rows", 3: "columns"}),
            READER: _exported(self.reader, (2, RADII, RAYS), ["patterns", "tissues"], {}),
            _WEIGHTS: to_safetensors(self._compact()),
        }
        if self.classifier:
            shape = (1, PAPER_SIDE, PAPER_SIDE)
            files[CLASSIFIER] = _exported(self.classifier, shape, ["patterns"], {})
        return files

    def _compact(self) -> nn.Module:
        return nn.ModuleDict({"locator": self.locator, "reader": self.reader})


def _exported(
    network: nn.Module, shape: tuple[int, ...], outputs: list[str], free: dict[int, str]
) -> bytes:
    return export(network, {"images": torch.zeros(2, *shape)}, outputs, ({0: "slices", **free},))


@torch.no_grad()
def _run(network: nn.Module, images: NDArray[np.float32]) -> list[Floats]:
    output = network(torch.from_numpy(images))
    return [part.numpy() for part in (output if isinstance(output, tuple) else (output,))]
