"""The three networks of Ohta et al. (2019).

They follow torchvision's variants, and have as many parameters. PyPI's build of that library does
not import beside PyTorch's CPU build.
"""

import torch
from torch import Tensor, nn

from myopolar_train.models.mde.networks import convolution

# Szegedy et al. (2015), Table 1: 1x1, 3x3 reduce, 3x3, 5x5 reduce, 5x5, pool projection.
_INCEPTION_STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)
_RESNET_152_STAGES = ((64, 3), (128, 8), (256, 36), (512, 3))  # He et al. (2016): width, blocks


def alexnet(channels: int, classes: int) -> nn.Sequential:
    """Krizhevsky's single-tower AlexNet (2014)."""
    layers: list[nn.Module] = []
    for filters, size, stride, pooled in (
        (64, 11, 4, True),
        (192, 5, 1, True),
        (384, 3, 1, False),
        (256, 3, 1, False),
        (256, 3, 1, True),
    ):
        layers += [nn.Conv2d(channels, filters, size, stride, min(size // 2, 2)), nn.ReLU(True)]
        layers += [nn.MaxPool2d(3, 2)] * pooled
        channels = filters
    layers += [nn.AdaptiveAvgPool2d(6), nn.Flatten()]
    for features in (256 * 6 * 6, 4096):
        layers += [nn.Dropout(), nn.Linear(features, 4096), nn.ReLU(True)]
    # With no normalisation, PyTorch's default weights lose most of the signal at each layer.
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*layers, nn.Linear(4096, classes))


class _Inception(nn.Module):
    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        point, into_near, near, into_far, far, pooled = widths
        self.filters = point + near + far + pooled
        self.branches = nn.ModuleList(
            [
                convolution(channels, point, 1),
                convolution(channels, into_near, 1) + convolution(into_near, near),
                convolution(channels, into_far, 1) + convolution(into_far, far),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), convolution(channels, pooled, 1)),
            ]
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self.branches], 1)


def googlenet(channels: int, classes: int) -> nn.Sequential:
    """With batch normalisation, 3x3 filters in place of 5x5, and no auxiliary classifiers."""
    layers = [*_stem(channels), convolution(64, 64, 1), convolution(64, 192)]
    channels = 192
    for stage in _INCEPTION_STAGES:
        layers.append(nn.MaxPool2d(3, 2, 1))
        for widths in stage:
            layers.append(block := _Inception(channels, widths))
            channels = block.filters
    return nn.Sequential(*layers, *_pooled(), nn.Dropout(0.4), nn.Linear(channels, classes))


class _Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int, survival: float) -> None:
        super().__init__()
        widening = convolution(width, 4 * width, 1)[:2]
        nn.init.zeros_(widening.get_parameter("1.weight"))  # each block starts as the identity
        self.residual = nn.Sequential(
            convolution(channels, width, 1), convolution(width, width, 3, stride), widening
        )
        same = channels == 4 * width
        self.survival = survival if same else 1
        self.shortcut = nn.Identity() if same else convolution(channels, 4 * width, 1, stride)[:2]

    def forward(self, features: Tensor) -> Tensor:
        if self.training and torch.rand((), device="cpu") >= self.survival:
            return features
        share = 1 if self.training else self.survival
        return torch.add(self.shortcut(features), self.residual(features), alpha=share).relu_()


def resnet152(channels: int, classes: int, survival: float = 1) -> nn.Sequential:
    """With the stride in each block's 3x3 convolution.

    A `survival` under 1 is stochastic depth (Huang et al., 2016): the chance that a training step
    runs a block, other than a stage's first. Once trained, every block runs, scaled by that chance.
    """
    layers = _stem(channels)
    channels = 64
    for width, blocks in _RESNET_152_STAGES:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            layers.append(_Bottleneck(channels, width, stride, survival))
            channels = 4 * width
    return nn.Sequential(*layers, *_pooled(), nn.Linear(channels, classes))


def _stem(channels: int) -> list[nn.Module]:
    return [convolution(channels, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]


def _pooled() -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
