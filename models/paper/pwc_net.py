"""PWC-Net: a feature pyramid for each frame, then flow from coarse to fine."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import dain_ops
from dain.models.layers import landing_points
from dain.models.paper.parts import HEAD_GAIN, convolution

FLOW_UNIT = 20  # Full-size pixels in one unit of the network's flow, at every level.
_SLOPE = 0.1
_REACH = 4
_COARSEST, _FINEST = 6, 2
_PYRAMID_WIDTHS = (3, 16, 32, 64, 96, 128, 196)
_DECODER_WIDTHS = (128, 128, 96, 64, 32)
_REFINER = ((128, 1), (128, 2), (128, 4), (96, 8), (64, 16), (32, 1))  # Width and dilation.

Pyramid = dict[int, Tensor]


class FlowNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        for level in range(1, _COARSEST + 1):
            first, *others = _pyramid_names(level)
            width = _PYRAMID_WIDTHS[level]
            self.add_module(first, _activated(_PYRAMID_WIDTHS[level - 1], width, stride=2))
            for name in others:
                self.add_module(name, _activated(width, width))
        for level in range(_COARSEST, _FINEST - 1, -1):
            width = (2 * _REACH + 1) ** 2 + (0 if level == _COARSEST else _PYRAMID_WIDTHS[level] + 4)
            for index, added in enumerate(_DECODER_WIDTHS):
                self.add_module(f"conv{level}_{index}", _activated(width, added))
                width += added
            self.add_module(f"predict_flow{level}", convolution(width, 2, gain=HEAD_GAIN))
            # The finest level's is never used, but the checkpoint holds it.
            self.add_module(f"deconv{level}", _doubling(2))
            if level > _FINEST:
                self.add_module(f"upfeat{level}", _doubling(width))
        for index, (outputs, dilation) in enumerate(_REFINER, 1):
            self.add_module(f"dc_conv{index}", _activated(width, outputs, dilation=dilation))
            width = outputs
        self.dc_conv7 = convolution(width, 2, gain=HEAD_GAIN)

    def pyramid(self, frame: Tensor) -> Pyramid:
        """The features at 1 / 2**level of the frame's size, for the levels that the decoder reads."""
        x, features = frame, {}
        for level in range(1, _COARSEST + 1):
            for name in _pyramid_names(level):
                x = self.get_submodule(name)(x)
            if level >= _FINEST:
                features[level] = x
        return features

    def forward(self, first: Pyramid, second: Pyramid) -> Tensor:
        """The flow from the first frame to the second, at a quarter of their size and in FLOW_UNITs."""
        layer = self.get_submodule
        x, flow = self._decode(_COARSEST, _cost(first[_COARSEST], second[_COARSEST]))
        for level in range(_COARSEST - 1, _FINEST - 1, -1):
            flow, features = layer(f"deconv{level + 1}")(flow), layer(f"upfeat{level + 1}")(x)
            cost = _cost(first[level], warp(second[level], flow, FLOW_UNIT / 2**level))
            x, flow = self._decode(level, torch.cat([cost, first[level], flow, features], 1))
        for index in range(1, len(_REFINER) + 1):
            x = layer(f"dc_conv{index}")(x)
        return flow + self.dc_conv7(x)

    def _decode(self, level: int, x: Tensor) -> tuple[Tensor, Tensor]:
        for index in range(len(_DECODER_WIDTHS)):
            x = torch.cat([self.get_submodule(f"conv{level}_{index}")(x), x], 1)
        return x, self.get_submodule(f"predict_flow{level}")(x)


def warp(features: Tensor, flow: Tensor, pixels_per_unit: float) -> Tensor:
    """Samples bilinearly. A pixel becomes zero as soon as its sample draws on anything outside the image."""
    height, width = features.shape[2:]
    wide = torch.promote_types(features.dtype, torch.float32)
    x, y = landing_points(flow.to(wide) * pixels_per_unit)
    grid = torch.stack([2 * x / max(width - 1, 1) - 1, 2 * y / max(height - 1, 1) - 1], 3)
    # The published weights were trained when align_corners=True was PyTorch's only behaviour.
    sampled = F.grid_sample(features.to(wide), grid, align_corners=True)
    coverage = F.grid_sample(torch.ones_like(sampled[:, :1]), grid.detach(), align_corners=True)
    return (sampled * (coverage >= 0.9999)).to(features.dtype)


def _cost(first: Tensor, second: Tensor) -> Tensor:
    return F.leaky_relu(dain_ops.correlation(first, second, _REACH, 1, _REACH, 1, 1), _SLOPE)


def _pyramid_names(level: int) -> list[str]:
    return [f"conv{level}{suffix}" for suffix in (("aa", "a", "b") if level == _COARSEST else ("a", "aa", "b"))]


def _activated(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, 3, stride, dilation), nn.LeakyReLU(_SLOPE))


def _doubling(inputs: int) -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(inputs, 2, 4, 2, 1)
    nn.init.xavier_uniform_(layer.weight)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
