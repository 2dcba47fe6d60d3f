"""The kernel U-Net and its heads, the context network and the synthesis network."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FILTER_SIZE = 4
CONTEXT_CHANNELS = 195
# Each part's last layer starts this much smaller, so that an untrained network gives nearly a cross-fade.
HEAD_GAIN = 0.01


def convolution(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1, bias: bool = True, gain: float = 1.0
) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=bias)
    nn.init.xavier_uniform_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class KernelUNet(nn.Module):
    """Both frames, joined, to 16 features per pixel."""

    _DOWN, _UP = ("2", "5", "8", "11", "14"), ("20", "23", "26", "29", "32")

    def __init__(self) -> None:
        super().__init__()
        widths = (6, 16, 32, 64, 128, 256, 512, 512, 256, 128, 64, 32, 16)
        for name, (inputs, outputs) in zip(("0", *self._DOWN, "17", *self._UP), pairwise(widths), strict=True):
            self.add_module(name, convolution(inputs, outputs))

    def forward(self, frames: Tensor) -> Tensor:
        x = self._apply_layer("0", frames)
        skips = []
        for name in self._DOWN:
            skips.append(self._apply_layer(name, x))
            x = F.max_pool2d(skips[-1], 2)
        x = self._apply_layer("17", x)
        for name in self._UP:
            x = self._apply_layer(name, F.interpolate(x, scale_factor=2, mode="bilinear") + skips.pop())
        return x

    def _apply_layer(self, name: str, x: Tensor) -> Tensor:
        return F.relu(self.get_submodule(name)(x))


def kernel_head() -> nn.Sequential:
    """The U-Net's features to one frame's filters. They start as the middle four taps: bilinear sampling."""
    last = convolution(16, FILTER_SIZE**2, gain=HEAD_GAIN)
    assert last.bias is not None
    nn.init.ones_(last.bias.view(FILTER_SIZE, FILTER_SIZE)[1:3, 1:3])
    return nn.Sequential(convolution(16, 16), nn.ReLU(), last)


class ResidualBlock(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv1 = convolution(width, width, dilation=dilation, bias=False)
        self.conv2 = convolution(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.conv2(F.relu(self.conv1(x))))


class ContextNetwork(nn.Module):
    """A frame, with its features at three scales of context."""

    def __init__(self) -> None:
        super().__init__()
        self.block1 = nn.Sequential(convolution(3, 64, 7, bias=False), nn.ReLU())
        self.block2 = ResidualBlock(64, dilation=4)
        self.block3 = ResidualBlock(64, dilation=8)

    def forward(self, frame: Tensor) -> Tensor:
        stages = [frame]
        for block in (self.block1, self.block2, self.block3):
            stages.append(block(stages[-1]))
        return torch.cat(stages, 1)


class SynthesisNetwork(nn.Sequential):
    """All that was warped to time t, to a correction of the blend."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.block1 = nn.Sequential(convolution(inputs, 128, 7), nn.ReLU())
        self.block2 = ResidualBlock(128)
        self.block3 = ResidualBlock(128)
        self.block4 = ResidualBlock(128)
        self.block5 = nn.Sequential(convolution(128, 3, gain=HEAD_GAIN))
