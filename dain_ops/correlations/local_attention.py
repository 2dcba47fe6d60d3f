"""Attention within a window around each pixel.

Tap t = j * kW + i looks j - kH // 2 rows down and i - kW // 2 columns to the right, and sees zero outside the image.
Half types sum in float32. Results and gradients are deterministic.
"""

from torch import Tensor, nn
from torch.nn import functional

from ..checks import autocast_is_on, check_shape, check_tensors, same_dtype
from ..keywords import original_names
from ..shortcuts import with_shortcuts
from .geometry import Axis, check_option
from .ops import CORRELATE, WEIGH_TAPS


def f_similar(x_ori: Tensor, x_loc: Tensor, kH: int, kW: int) -> Tensor:
    """The dot product of each pixel of `x_ori` with each tap of `x_loc`: two (B,C,H,W) give (B,H,W,kH*kW)."""
    return _similar(x_ori, x_loc, kH, kW)


@with_shortcuts(tensors=2)
def _similar(x_ori: Tensor, x_loc: Tensor, kH: int, kW: int) -> Tensor:
    axes = _window_axes(kH, kW)
    _check_similar(x_ori, x_loc)
    return CORRELATE(*same_dtype(x_ori=x_ori, x_loc=x_loc), axes, False, True)


def f_weighting(x_ori: Tensor, x_weight: Tensor, kH: int, kW: int) -> Tensor:
    """The weighted sum of each pixel's taps of `x_ori`: (B,C,H,W) and (B,H,W,kH*kW) give (B,C,H,W)."""
    return _weighting(x_ori, x_weight, kH, kW)


@with_shortcuts(tensors=2)
def _weighting(x_ori: Tensor, x_weight: Tensor, kH: int, kW: int) -> Tensor:
    axes = _window_axes(kH, kW)
    _check_weighting(x_ori, x_weight, kH, kW)
    return WEIGH_TAPS(*same_dtype(x_ori=x_ori, x_weight=x_weight), axes, True)


class _Attention(nn.Module):
    def __init__(self, inp_channels: int, out_channels: int, kH: int, kW: int) -> None:
        super().__init__()
        self.kH, self.kW = check_option("kH", kH), check_option("kW", kW)
        self.conv1 = nn.Conv2d(inp_channels, out_channels, 1, bias=False)
        self.conv2 = nn.Conv2d(inp_channels, out_channels, 1, bias=False)
        self.conv3 = nn.Conv2d(inp_channels, out_channels, 1, bias=False)

    def _check_input(self, x: Tensor) -> None:
        check_tensors(x=x)
        check_shape("x", x, (x.shape[0], self.conv1.in_channels, *x.shape[2:]))
        if x.device != self.conv1.weight.device:
            raise ValueError(f"x is on {x.device}, but the module is on {self.conv1.weight.device}")
        if x.dtype != self.conv1.weight.dtype and not autocast_is_on(x):
            raise TypeError(f"x is {x.dtype}, but the module is {self.conv1.weight.dtype}")


class LocalAttention(_Attention):
    """Maps (B,inp_channels,H,W) to (B,out_channels,H,W). conv1, conv2 and conv3 give query, key and value.

    Logits are not scaled. A tap outside the image has logit 0 and value 0, and takes its share of the softmax.
    """

    def forward(self, x: Tensor) -> Tensor:
        self._check_input(x)
        axes = _window_axes(self.kH, self.kW)
        # A plane for each tap is the kernels' own layout, which spares the copies that f_similar's needs.
        weights = CORRELATE(self.conv1(x), self.conv2(x), axes, False, False).softmax(1)
        value = self.conv3(x)
        return WEIGH_TAPS(value, weights.to(value.dtype), axes, False)


class TorchLocalAttention(_Attention):
    """LocalAttention in plain PyTorch, for odd windows. It holds kH * kW copies of the key and the value."""

    def __init__(self, inp_channels: int, out_channels: int, kH: int, kW: int) -> None:
        super().__init__(inp_channels, out_channels, kH, kW)
        _check_odd(kH, kW)

    @staticmethod
    @original_names(x_theta="x_ori", x_phi="x_loc", kh="kH", kw="kW")
    def f_similar(x_ori: Tensor, x_loc: Tensor, kH: int, kW: int) -> Tensor:
        _check_similar(x_ori, x_loc)
        return (x_ori.unsqueeze(2) * _taps(x_loc, kH, kW)).sum(1).permute(0, 2, 3, 1).contiguous()

    @staticmethod
    @original_names(x_theta="x_ori", x_phi="x_weight", kh="kH", kw="kW")
    def f_weighting(x_ori: Tensor, x_weight: Tensor, kH: int, kW: int) -> Tensor:
        _check_weighting(x_ori, x_weight, kH, kW)
        return (_taps(x_ori, kH, kW) * x_weight.permute(0, 3, 1, 2).unsqueeze(1)).sum(2)

    def forward(self, x: Tensor) -> Tensor:
        self._check_input(x)
        weights = self.f_similar(self.conv1(x), self.conv2(x), self.kH, self.kW).softmax(3)
        return self.f_weighting(self.conv3(x), weights, self.kH, self.kW)


def _window_axes(kH: int, kW: int) -> list[int]:
    return [*Axis(check_option("kH", kH), 1, kH // 2), *Axis(check_option("kW", kW), 1, kW // 2)]


def _check_similar(x_ori: Tensor, x_loc: Tensor) -> None:
    check_tensors(x_ori=x_ori, x_loc=x_loc)
    check_shape("x_loc", x_loc, x_ori.shape)


def _check_weighting(x_ori: Tensor, x_weight: Tensor, kH: int, kW: int) -> None:
    check_tensors(x_ori=x_ori, x_weight=x_weight)
    batch, _, height, width = x_ori.shape
    check_shape("x_weight", x_weight, (batch, height, width, kH * kW))


def _check_odd(kH: int, kW: int) -> None:
    for name, size in (("kH", kH), ("kW", kW)):
        if check_option(name, size) % 2 == 0:
            raise ValueError(f"{name} must be odd for TorchLocalAttention, not {size}; LocalAttention takes any size")


def _taps(image: Tensor, kH: int, kW: int) -> Tensor:
    """(B,C,kH*kW,H,W)"""
    _check_odd(kH, kW)
    batch, channels, height, width = image.shape
    columns = functional.unfold(image, (kH, kW), padding=(kH // 2, kW // 2))
    return columns.view(batch, channels, kH * kW, height, width)
