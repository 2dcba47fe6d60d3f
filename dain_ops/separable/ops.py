"""SeparableConv, which gives each pixel its own pair of 1-D filters, and the flow that those filters imply."""

from torch import Tensor, nn

from ..checks import as_flow_result, check_shape, check_tensors, same_dtype
from ..keywords import original_names
from ..launching import Arguments, channel_group, empty_planes, pixels
from ..registration import KERNELS, Gradients, Op, wide
from ..shortcuts import with_shortcuts
from . import reference, tiles

_conv = KERNELS.kernel("separable/separable.cpp", "separable_conv")
_image_backward = KERNELS.kernel("separable/separable.cpp", "separable_conv_image_backward")
_vertical_backward = KERNELS.kernel("separable/separable.cpp", "separable_conv_vertical_backward")
_horizontal_backward = KERNELS.kernel("separable/separable.cpp", "separable_conv_horizontal_backward")
_flow = KERNELS.kernel("separable/separable.cpp", "separable_conv_flow")
_flow_backward = KERNELS.kernel("separable/separable.cpp", "separable_conv_flow_backward")

_IMAGE_ROWS = 8  # SeparableImageBackward::ROWS
_MAX_TAPS = 17  # Each takes two registers. The usual size, 51, then needs three even passes.


def _defines(image: Tensor, size: int) -> dict[str, int]:
    passes = -(-size // _MAX_TAPS)
    return {"FILTER_SIZE": size, "TAPS": -(-size // passes), "GROUP": channel_group(image)}


def _conv_forward(result: Tensor, image: Tensor, vertical: Tensor, horizontal: Tensor) -> None:
    size = vertical.shape[1]
    if tiles.applies(image, size):
        tiles.forward(result, image, vertical, horizontal)
        return
    conv: Arguments = (image, vertical, horizontal, size, *result.shape[1:])
    _conv(image, pixels(result), result, *conv, defines=_defines(image, size))


def _conv_backward(needs: list[bool], grad: Tensor, image: Tensor, vertical: Tensor, horizontal: Tensor) -> Gradients:
    batch, channels, height, width = image.shape
    size = vertical.shape[1]
    if tiles.applies(image, size):
        return tiles.backward(needs, grad, image, vertical, horizontal)
    conv: Arguments = (image, vertical, horizontal, size, *grad.shape[1:])
    launches = (
        (_image_backward, image, (width, -(-height // _IMAGE_ROWS), batch * channels // channel_group(image))),
        (_vertical_backward, vertical, pixels(grad)),
        (_horizontal_backward, horizontal, pixels(grad)),
    )
    gradients: list[Tensor | None] = []
    for needed, (kernel, tensor, extent) in zip(needs, launches, strict=True):
        gradients.append(tensor.new_empty(tensor.shape) if needed else None)
        if needed:
            kernel(image, extent, gradients[-1], grad, *conv, defines=_defines(image, size))
    return gradients


def _flow_forward(result: Tensor, totals: Tensor, image: Tensor, vertical: Tensor, horizontal: Tensor) -> None:
    batch, size, height, width = vertical.shape
    _flow(vertical, (height * width, 1, 2 * batch), result, totals, vertical, horizontal, size, height * width)


def _flow_gradients(
    needs: list[bool], grad: Tensor, image: Tensor, vertical: Tensor, horizontal: Tensor, result: Tensor, totals: Tensor
) -> Gradients:
    batch, size, height, width = vertical.shape
    filters = [vertical.new_empty(vertical.shape) if needed else None for needed in needs[1:]]
    if any(needs[1:]):
        _flow_backward(vertical, (height * width, 1, 2 * batch), *filters, grad, result, totals, size, height * width)
    return [image.new_zeros(image.shape) if needs[0] else None, *filters]


_separable_conv = Op(
    "separable_conv",
    ("image", "vertical", "horizontal"),
    reference=reference.separable_conv,
    allocate=lambda image, vertical, horizontal: [empty_planes(vertical, image.shape[1])],
    forward=_conv_forward,
    backward=_conv_backward,
)
_separable_conv_flow = Op(
    "separable_conv_flow",
    ("image", "vertical", "horizontal"),
    reference=reference.separable_conv_flow,
    allocate=lambda image, vertical, horizontal: [empty_planes(vertical, 2, wide(image.dtype)) for _ in range(2)],
    forward=_flow_forward,
    backward=_flow_gradients,
    extras=1,
    keeps_result=True,
    wide_result=True,
)


def _checked(image: Tensor, vertical: Tensor, horizontal: Tensor, filtersize: int | None) -> list[Tensor]:
    check_tensors(image=image, vertical=vertical, horizontal=horizontal)
    batch, _, height, width = image.shape
    size = vertical.shape[1] if filtersize is None else filtersize
    if size < 1:
        raise ValueError(f"vertical must have at least one channel, but its shape is {tuple(vertical.shape)}")
    if height < size - 1 or width < size - 1:
        raise ValueError(f"image is too small for filters of size {size}: its shape is {tuple(image.shape)}")
    check_shape("vertical", vertical, (batch, size, height - size + 1, width - size + 1))
    check_shape("horizontal", horizontal, vertical.shape)
    return same_dtype(image=image, vertical=vertical, horizontal=horizontal)


@with_shortcuts(tensors=3)
def _convolve(image: Tensor, vertical: Tensor, horizontal: Tensor, filtersize: int | None) -> Tensor:
    return _separable_conv(*_checked(image, vertical, horizontal, filtersize))


@with_shortcuts(tensors=3)
def _find_flow(image: Tensor, vertical: Tensor, horizontal: Tensor, filtersize: int | None) -> Tensor:
    tensors = _checked(image, vertical, horizontal, filtersize)
    return as_flow_result(_separable_conv_flow(*tensors), tensors[0].dtype)


def separable_conv(image: Tensor, vertical: Tensor, horizontal: Tensor, filtersize: int | None = None) -> Tensor:
    """Filters each K x K window of `image` (B,C,H,W) with the outer product of its own two 1-D filters.

    `vertical` and `horizontal` are (B,K,H-K+1,W-K+1), and the result is (B,C,H-K+1,W-K+1). Nothing is padded or
    normalised. If `filtersize` is given, K must equal it. All three inputs get gradients.
    """
    return _convolve(image, vertical, horizontal, filtersize)


def separable_conv_flow(image: Tensor, vertical: Tensor, horizontal: Tensor, filtersize: int | None = None) -> Tensor:
    """The flow (B,2,H-K+1,W-K+1) from each window's centre to its filters' centre of mass.

    The arguments are those of `separable_conv`, but the image only sets the shapes. A filter that sums to exactly 0
    gives -2000.
    """
    return _find_flow(image, vertical, horizontal, filtersize)


class _SeparableModule(nn.Module):
    def __init__(self, filtersize: int) -> None:
        super().__init__()
        if not isinstance(filtersize, int) or filtersize < 1:
            raise ValueError(f"filtersize must be a positive integer, not {filtersize!r}")
        self.filtersize = filtersize

    def extra_repr(self) -> str:
        return f"filtersize={self.filtersize}"


class SeparableConvModule(_SeparableModule):
    """See `separable_conv`."""

    @original_names(input1="image", input2="vertical", input3="horizontal")
    def forward(self, image: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
        return separable_conv(image, vertical, horizontal, self.filtersize)


class SeparableConvFlowModule(_SeparableModule):
    """See `separable_conv_flow`."""

    @original_names(input1="image", input2="vertical", input3="horizontal")
    def forward(self, image: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
        return separable_conv_flow(image, vertical, horizontal, self.filtersize)
