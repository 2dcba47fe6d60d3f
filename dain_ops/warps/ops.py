"""Backward warps: Interpolation, InterpolationCh and FilterInterpolation."""

import functools
import math

import torch
from torch import Tensor, nn

from ..checks import as_coordinates, check_flow, check_planes, check_tensors, same_dtype
from ..keywords import original_names
from ..launching import cuda_group, empty_like, pixels, scatter
from ..registration import KERNELS, Gradients, Op
from ..shortcuts import with_shortcuts
from . import reference, tiles

_LARGEST_UNROLLED_SIZE = 6


@functools.cache
def _defines(channels: int, dtype: torch.dtype, size: int) -> dict[str, int]:
    defines = {"GROUP": cuda_group(channels)}
    if size <= _LARGEST_UNROLLED_SIZE:
        defines["FILTER_SIZE"] = size
    if defines["GROUP"] == channels:
        defines["ONE_GROUP"] = 1
        if size == 4 and dtype != torch.float64:
            defines["RESIDENT_BLOCKS"] = 3  # 80 registers hold all of a pixel's taps.
    return defines


class _Launchers:
    """The three kernels of one warp. Plain interpolation has no filter."""

    def __init__(self, name: str) -> None:
        self._forward = KERNELS.kernel("warps/warp.cpp", name)
        self._backward = KERNELS.kernel("warps/warp.cpp", f"{name}_backward")
        self._image_backward = KERNELS.kernel("warps/warp.cpp", f"{name}_image_backward")

    def forward(self, result: Tensor, image: Tensor, flow: Tensor, filter: Tensor | None = None, size: int = 2) -> None:
        batch, channels, height, width = image.shape
        warp = (image, flow, filter, size, channels, height, width)
        if size > 2 and tiles.applies(image, size):  # Four taps are quicker read directly.
            tiles.forward(result, warp, tiles.tile_defines(True, size))
        else:
            self._forward(image, (width, height, batch), result, *warp, defines=_defines(channels, image.dtype, size))

    def backward(
        self, needs: list[bool], grad: Tensor, image: Tensor, flow: Tensor, filter: Tensor | None = None, size: int = 2
    ) -> Gradients:
        warp = (image, flow, filter, size, *image.shape[1:])
        defines = _defines(image.shape[1], image.dtype, size)
        grad_flow = empty_like(flow) if needs[1] else None
        grad_filter = empty_like(filter) if filter is not None and needs[2] else None
        sums = flow.new_empty(image.shape) if needs[0] else None
        if tiles.applies(image, size) and not (needs[0] and torch.are_deterministic_algorithms_enabled()):
            defines = tiles.tile_defines(filter is not None, size)
            if any(needs[1:]):
                tiles.backward(grad_flow, grad_filter, grad, warp, defines)
            if sums is not None:
                tiles.image_backward(sums, grad, warp, defines)
        elif sums is not None:
            arguments = (grad_flow, grad_filter, grad, *warp)
            scatter(self._image_backward, image, sums.zero_(), size * size, *arguments, defines=defines)
        else:
            self._backward(image, pixels(image), grad_flow, grad_filter, grad, *warp, defines=defines)
        grad_image = sums if sums is None or sums.dtype == image.dtype else sums.to(image.dtype)
        return (grad_image, grad_flow, grad_filter)[: len(needs)]


def _register(name: str, tensors: tuple[str, ...], options: str = "") -> Op:
    launchers = _Launchers(name)
    return Op(
        name,
        tensors,
        options,
        reference=getattr(reference, name),
        allocate=lambda image, *rest: [empty_like(image)],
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
    return _interpolate(image, flow)


@with_shortcuts(tensors=2)
def _interpolate(image: Tensor, flow: Tensor) -> Tensor:
    check_tensors(image=image, flow=flow)
    check_flow("flow", flow, image)
    return _interpolation(image, as_coordinates("flow", flow, image))


def filter_interpolation(image: Tensor, flow: Tensor, filter: Tensor) -> Tensor:
    """Adaptive warping: filters the K x K pixels of `image` (B,C,H,W) around each position plus `flow` (B,2,H,W).

    `filter` (B,K*K,H,W) holds each output pixel's taps, row by row. Its four quadrants are mixed bilinearly, and
    nothing is normalised. A pixel is copied unchanged if it lands outside the image, or if its flow reaches half the
    image's width or height. All three inputs get gradients.
    """
    return _interpolate_with_filter(image, flow, filter)


@with_shortcuts(tensors=3)
def _interpolate_with_filter(image: Tensor, flow: Tensor, filter: Tensor) -> Tensor:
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
