"""MegaDepth's hourglass: a frame to its log depth."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dain.models.paper.parts import HEAD_GAIN, convolution

# Input channels, each branch's output channels, its bottleneck's channels, and the three kernel sizes.
_INCEPTIONS = {
    "A": (128, 32, 32, (3, 5, 7)),
    "B": (128, 64, 32, (3, 5, 7)),
    "C": (256, 64, 32, (3, 5, 7)),
    "D": (256, 64, 64, (3, 7, 11)),
    "E": (256, 32, 32, (3, 5, 7)),
    "F": (128, 32, 64, (3, 7, 11)),
    "G": (128, 32, 64, (3, 5, 7)),
    "H": (128, 16, 32, (3, 7, 11)),
    "J": (128, 16, 64, (3, 7, 11)),
}
# Each level adds up two paths.
_LEVELS = {
    "L1": ("max A A L2 G H up", "J"),
    "L2": ("max A B L3 C E up", "A F"),
    "L3": ("C D", "avg C C L4 C D up"),
    "L4": ("C C", "avg C C C up"),
}
_RESIZERS: dict[str, Callable[[], nn.Module]] = {
    "max": lambda: nn.MaxPool2d(2),
    "avg": lambda: nn.AvgPool2d(2),
    "up": lambda: nn.Upsample(scale_factor=2),
}


class Inception(nn.ModuleList):
    def __init__(self, inputs: int, outputs: int, bottleneck: int, sizes: tuple[int, ...]) -> None:
        super().__init__([nn.Sequential(*_normalised(inputs, outputs, 1))])
        for size in sizes:
            self.append(nn.Sequential(*_normalised(inputs, bottleneck, 1), *_normalised(bottleneck, outputs, size)))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


class TwoPaths(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return self[0](x) + self[1](x)


def depth_network() -> nn.Sequential:
    return nn.Sequential(
        convolution(3, 128, 7), nn.BatchNorm2d(128), nn.ReLU(), _part("L1"), convolution(64, 1, gain=HEAD_GAIN)
    )


def _normalised(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    return [convolution(inputs, outputs, size), nn.BatchNorm2d(outputs, affine=False), nn.ReLU()]


def _part(name: str) -> nn.Module:
    if name in _LEVELS:
        return nn.Sequential(TwoPaths(nn.Sequential(*map(_part, path.split())) for path in _LEVELS[name]))
    return Inception(*_INCEPTIONS[name]) if name in _INCEPTIONS else _RESIZERS[name]()
