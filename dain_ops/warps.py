"""Backward warps: Interpolation, InterpolationCh and FilterInterpolation."""

import math

import torch
from torch import Tensor, nn

from . import reference
from .checks import as_coordinates, check_flow, check_planes, check_tensors, same_dtype
from .keywords import original_names
from .launching import channel_group, pixels, scatter
from .registration import KERNELS, Gradients, Op

_LARGEST_UNROLLED_SIZE = 6


def _defines(image: Tensor, size: int) -> dict[str, int]:
    defines = {"GROUP": channel_group(image)}
    if size <= _LARGEST_UNROLLED_SIZE:
        defines["FILTER_SIZE"] = size
    if defines["GROUP"] == image.shape[1]:
        defines["ONE_GROUP"] = 1
        if size == 4 and image.dtype != torch.float64:
            defines["RESIDENT_BLOCKS"] = 3  # 80 registers hold all of a pixel's taps.
    return defines


class _Launchers:
    """The three kernels of one warp. Plain interpolation has no filter."""

    def __init__(self, name: str) -> None:
        self._forward = KERNELS.kernel("warp.cpp", name)
        self._backward = KERNELS.kernel("warp.cpp", f"{name}_backward")
        self._image_backward = KERNELS.kernel("warp.cpp", f"{name}_image_backward")

    def forward(self, result: Tensor, image: Tensor, flow: Tensor, filter: Tensor | None = None, size: int = 2) -> None:
        warp = (image, flow, filter, size, *image.shape[1:])
        self._forward(image, pixels(image), result, *warp, defines=_defines(image, size))

    def backward(
        self, needs: list[bool], grad: Tensor, image: Tensor, flow: Tensor, filter: Tensor | None = None, size: int = 2
    ) -> Gradients:
        warp = (image, flow, filter, size, *image.shape[1:])
        defines = _defines(image, size)
        grad_flow = flow.new_empty(flow.shape) if needs[1] else None
        grad_filter = filter.new_empty(filter.shape) if filter is not None and needs[2] else None
        if needs[0]:
            sums = flow.new_zeros(image.shape)
            scatter(
                self._image_backward, image, sums, size * size, grad_flow, grad_filter, grad, *warp, defines=defines
            )
            grad_image = sums if sums.dtype == image.dtype else sums.to(image.dtype)
        else:
            self._backward(image, pixels(image), grad_flow, grad_filter, grad, *warp, defines=defines)
            grad_image = None
        return (grad_image, grad_flow, grad_filter)[: len(needs)]


def _register(name: str, tensors: tuple[str, ...], options: str = "") -> Op:
    launchers = _Launchers(name)
    return Op(
        name,
        tensors,
        options,
        reference=getattr(reference, name),
        allocate=lambda image, *rest: [image.new_empty(image.shape)],
        forward=launchers.forward,
        backward=launchers.backward,
    )


_interpolation = _register("interpolation", ("image", "flow"))
_filter_interpolation = _register("filter_interpolation", ("image", "flow", "filter"), "int size")


def interpolation(image: Tensor, flow: Tensor) -> Tensor:
    """Samples `image` (B,C,H,W) bilinearly at each pixel's position plus `flow` (B,2,H,W).

    Flow is in pixels: channel 0 points right, and channel 1 down. The result is 0 unless the position lies in
    [0, W) x [0, H); past the last pixel's centre, that pixel is repeated. Both inputs get gradients.
    """
    check_tensors(image=image, flow=flow)
    check_flow("flow", flow, image)
    return _interpolation(image, as_coordinates("flow", flow, image))


def filter_interpolation(image: Tensor, flow: Tensor, filter: Tensor) -> Tensor:
    """Adaptive warping: filters the K x K pixels of `image` (B,C,H,W) around each position plus `flow` (B,2,H,W).

    `filter` (B,K*K,H,W) holds each output pixel's taps, row by row. Its four quadrants are mixed bilinearly, and
    nothing is normalised. A pixel is copied unchanged if it lands outside the image, or if its flow reaches half the
    image's width or height. All three inputs get gradients.
    """
    check_tensors(image=image, flow=flow, filter=filter)
    check_flow("flow", flow, image)
    size = int(math.sqrt(filter.shape[1]))
    if size == 0 or size * size != filter.shape[1]:
        raise ValueError(f"filter must have K*K channels for some K, but its shape is {tuple(filter.shape)}")
    check_planes("filter", filter, size * size, image)
    image, filter = same_dtype(image=image, filter=filter)
    return _filter_interpolation(image, as_coordinates("flow", flow, image), filter, size)


class InterpolationModule(nn.Module):
    """See `interpolation`."""

    @original_names(input1="image", input2="flow")
    def forward(self, image: Tensor, flow: Tensor) -> Tensor:
        return interpolation(image, flow)


class InterpolationChModule(InterpolationModule):
    """See `interpolation`, which takes any number of channels. `ch` is only stored."""

    def __init__(self, ch: int) -> None:
        super().__init__()
        self.ch = ch


class FilterInterpolationModule(nn.Module):
    """See `filter_interpolation`."""

    @original_names(input1="image", input2="flow", input3="filter")
    def forward(self, image: Tensor, flow: Tensor, filter: Tensor) -> Tensor:
        return filter_interpolation(image, flow, filter)


interpolation_ch = interpolation
