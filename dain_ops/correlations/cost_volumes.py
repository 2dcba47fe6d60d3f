"""Cost volumes for optical flow: FlowNet's correlation and the spatial correlation sampler."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..checks import check_shape, check_tensors, same_dtype
from ..keywords import original_names
from ..shortcuts import with_shortcuts
from .geometry import Axis, check_option
from .ops import CORRELATE

IntOrPair = int | Sequence[int]


def correlation(
    a: Tensor,
    b: Tensor,
    pad_size: int = 0,
    kernel_size: int = 0,
    max_displacement: int = 0,
    stride1: int = 1,
    stride2: int = 2,
) -> Tensor:
    """FlowNet's and PWC-Net's correlation of two (B,C,H,W) tensors, which count as zero outside their borders.

    `b` is shifted by every multiple of `stride2` up to `max_displacement`, D shifts along each axis. The result is
    (B,D*D,H',W') with the vertical shift as the slow index, and holds the mean product over the channels and a
    `kernel_size` window. H' is ceil((H + 2 * pad_size - 2 * max_displacement - kernel_size + 1) / stride1).

    `kernel_size` must be given, and odd. Half types sum in float32. Results and gradients are deterministic.
    """
    return _correlate(a, b, pad_size, kernel_size, max_displacement, stride1, stride2)


@with_shortcuts(tensors=2)
def _correlate(a: Tensor, b: Tensor, *options: int) -> Tensor:
    axis = _flownet_axis(*options)
    check_tensors(a=a, b=b)
    check_shape("b", b, a.shape)
    _check_fit("a", a, axis, axis, "kernel_size and max_displacement at this pad_size")
    return CORRELATE(*same_dtype(a=a, b=b), [*axis, *axis], True, False)


def spatial_correlation_sample(
    input1: Tensor,
    input2: Tensor,
    kernel_size: IntOrPair = 1,
    patch_size: IntOrPair = 1,
    stride: IntOrPair = 1,
    padding: IntOrPair = 0,
    dilation: IntOrPair = 1,
    dilation_patch: IntOrPair = 1,
) -> Tensor:
    """Compares two (B,C,H,W) tensors at `patch_size` shifts of `input2`, which lie `dilation_patch` pixels apart.

    The result is (B,patch height,patch width,H',W'). It holds the plain sum of products over the channels and a window,
    which `kernel_size`, `stride`, `padding` and `dilation` place as in a convolution. An even patch reaches one shift
    further down and right. Each option is an int or a (height, width) pair.

    Half types sum in float32. Results and gradients are deterministic.
    """
    down, across = _sampler_axes(kernel_size, patch_size, stride, padding, dilation, dilation_patch)
    check_tensors(input1=input1, input2=input2)
    check_shape("input2", input2, input1.shape)
    _check_fit("input1", input1, down, across, "kernel_size and dilation at this padding")
    volume = CORRELATE(*same_dtype(input1=input1, input2=input2), [*down, *across], False, False)
    return volume.unflatten(1, (down.taps, across.taps))


class Correlation(nn.Module):
    """`correlation` as a module. `corr_multiply` has no effect, as in FlowNet2."""

    def __init__(
        self,
        pad_size: int = 0,
        kernel_size: int = 0,
        max_displacement: int = 0,
        stride1: int = 1,
        stride2: int = 2,
        corr_multiply: int = 1,
    ) -> None:
        super().__init__()
        _flownet_axis(pad_size, kernel_size, max_displacement, stride1, stride2)
        self.pad_size = pad_size
        self.kernel_size = kernel_size
        self.max_displacement = max_displacement
        self.stride1 = stride1
        self.stride2 = stride2
        self.corr_multiply = corr_multiply

    @original_names(input1="a", input2="b")
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return correlation(a, b, self.pad_size, self.kernel_size, self.max_displacement, self.stride1, self.stride2)


class SpatialCorrelationSampler(nn.Module):
    """`spatial_correlation_sample` as a module."""

    def __init__(
        self,
        kernel_size: IntOrPair = 1,
        patch_size: IntOrPair = 1,
        stride: IntOrPair = 1,
        padding: IntOrPair = 0,
        dilation: IntOrPair = 1,
        dilation_patch: IntOrPair = 1,
    ) -> None:
        super().__init__()
        _sampler_axes(kernel_size, patch_size, stride, padding, dilation, dilation_patch)
        self.kernel_size = kernel_size
        self.patch_size = patch_size
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.dilation_patch = dilation_patch

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        options = (self.kernel_size, self.patch_size, self.stride, self.padding, self.dilation, self.dilation_patch)
        return spatial_correlation_sample(input1, input2, *options)


def _flownet_axis(pad_size: int, kernel_size: int, max_displacement: int, stride1: int, stride2: int) -> Axis:
    check_option("pad_size", pad_size, least=0)
    check_option("kernel_size", kernel_size)
    check_option("max_displacement", max_displacement, least=0)
    check_option("stride1", stride1)
    check_option("stride2", stride2)
    if kernel_size % 2 == 0:
        raise ValueError(f"kernel_size must be odd, not {kernel_size}")
    radius = max_displacement // stride2
    return Axis(2 * radius + 1, stride2, radius, kernel_size, stride1, pad_size - max_displacement, 1)


def _pair(name: str, value: IntOrPair, least: int = 1) -> tuple[int, int]:
    values = list(value) if isinstance(value, (tuple, list)) else [value, value]
    if len(values) != 2:
        raise ValueError(f"{name} must be an int or a (height, width) pair, not {value}")
    return check_option(name, values[0], least), check_option(name, values[1], least)


def _sampler_axes(
    kernel_size: IntOrPair,
    patch_size: IntOrPair,
    stride: IntOrPair,
    padding: IntOrPair,
    dilation: IntOrPair,
    dilation_patch: IntOrPair,
) -> list[Axis]:
    taps, step = _pair("patch_size", patch_size), _pair("dilation_patch", dilation_patch)
    window, strides = _pair("kernel_size", kernel_size), _pair("stride", stride)
    paddings, dilations = _pair("padding", padding, least=0), _pair("dilation", dilation)
    return [
        Axis(taps[i], step[i], (taps[i] - 1) // 2, window[i], strides[i], paddings[i], dilations[i]) for i in (0, 1)
    ]


def _check_fit(name: str, image: Tensor, down: Axis, across: Axis, options: str) -> None:
    height, width = image.shape[2:]
    if (height > 0 and down.output_size(height) == 0) or (width > 0 and across.output_size(width) == 0):
        raise ValueError(f"{name} is {height}x{width} pixels, which is too small for {options}")
