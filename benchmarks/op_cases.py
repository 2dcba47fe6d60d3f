"""What benchmarks/ops.py measures: each op's inputs, its arithmetic, its peer, and the default suite."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import dain_ops

Shape = tuple[int, int, int, int]
FULL_HD = (1, 3, 1080, 1920)
SAMPLER = "spatial-correlation-sampler"


@dataclass(frozen=True)
class Maker:
    """Random inputs with the batch, height and width of one shape."""

    shape: Shape
    device: torch.device
    dtype: torch.dtype

    def planes(self, channels: int | None = None, shrink: int = 0, grad: bool = True) -> Tensor:
        batch, own_channels, height, width = self.shape
        shape = (batch, channels or own_channels, height - shrink, width - shrink)
        return torch.rand(shape, device=self.device, dtype=self.dtype).add_(0.05).requires_grad_(grad)

    def flow(self) -> Tensor:
        """Smooth: 8 pixels RMS, changing over about 128 pixels."""
        batch, _, height, width = self.shape
        dtype = torch.promote_types(self.dtype, torch.float32)
        coarse = 8 * torch.randn(batch, 2, height // 128 + 2, width // 128 + 2, device=self.device, dtype=dtype)
        return functional.interpolate(coarse, (height, width), mode="bicubic").requires_grad_()


@dataclass
class Workload:
    function: Callable[..., Tensor]
    inputs: list[Tensor]  # Those that require a gradient get one.
    multiply_adds: int = 0  # Of the forward pass. Zero where memory is sure to set the floor.
    peer: Callable[[], Callable[..., Tensor]] | None = None  # Imports it, and returns it.
    peer_name: str = ""
    has_floor: bool = True
    rereads_inputs: bool = True  # Whether any backward pass has to.


def interpolation(make: Maker) -> Workload:
    return Workload(dain_ops.interpolation, [make.planes(), make.flow()])


def filter_interpolation(make: Maker, size: int = 4) -> Workload:
    inputs = [make.planes(), make.flow(), make.planes(size * size)]
    return Workload(dain_ops.filter_interpolation, inputs, math.prod(make.shape) * size * size)


def flow_projection(make: Maker, fill_holes: bool = False) -> Workload:
    return Workload(functools.partial(dain_ops.flow_projection, fill_holes=fill_holes), [make.flow()])


def depth_flow_projection(make: Maker, fill_holes: bool = False) -> Workload:
    function = functools.partial(dain_ops.depth_flow_projection, fill_holes=fill_holes)
    return Workload(function, [make.flow(), make.planes(1)])


def min_depth_flow_projection(make: Maker, fill_holes: bool = False) -> Workload:
    function = functools.partial(dain_ops.min_depth_flow_projection, fill_holes=fill_holes)
    return Workload(function, [make.flow(), make.planes(1, grad=False)])


def weighted_flow_projection(make: Maker, threshold: float = 0.4, fill_holes: bool = False) -> Workload:
    """Between random images, this threshold passes about two pixels in three."""
    function = functools.partial(dain_ops.weighted_flow_projection, threshold=threshold, fill_holes=fill_holes)
    return Workload(function, [make.flow(), make.planes(3, grad=False), make.planes(3, grad=False)])


def adaptive_weight_interpolation(make: Maker, **options: Any) -> Workload:
    function = functools.partial(dain_ops.adaptive_weight_interpolation, **options)
    return Workload(function, [make.planes(), make.planes(), make.flow(), make.flow()])


def separable_conv(make: Maker, size: int = 51) -> Workload:
    vertical, horizontal = make.planes(size, size - 1), make.planes(size, size - 1)
    multiply_adds = vertical.numel() * size * make.shape[1]
    return Workload(dain_ops.separable_conv, [make.planes(), vertical, horizontal], multiply_adds)


def separable_conv_flow(make: Maker, size: int = 51) -> Workload:
    function = functools.partial(dain_ops.separable_conv_flow, make.planes(grad=False))  # The image is never read.
    return Workload(function, [make.planes(size, size - 1), make.planes(size, size - 1)], rereads_inputs=False)


def _cost_volume(make: Maker, function: Callable[..., Tensor], sampler_options: dict[str, Any]) -> Workload:
    def peer() -> Callable[..., Tensor]:
        from spatial_correlation_sampler import spatial_correlation_sample  # type: ignore[import-not-found]

        return functools.partial(spatial_correlation_sample, **sampler_options)

    inputs = [make.planes(), make.planes()]
    result = function(*(tensor.detach().to("meta") for tensor in inputs))
    return Workload(function, inputs, result.numel() * make.shape[1], peer, SAMPLER)


def correlation(
    make: Maker, pad_size: int = 4, kernel_size: int = 1, max_displacement: int = 4, stride1: int = 1, stride2: int = 1
) -> Workload:
    module = dain_ops.Correlation(pad_size, kernel_size, max_displacement, stride1, stride2)
    sampler_options = {
        "kernel_size": kernel_size,
        "patch_size": 2 * (max_displacement // stride2) + 1,
        "stride": stride1,
        "padding": pad_size - max_displacement,
        "dilation_patch": stride2,
    }
    workload = _cost_volume(make, module, sampler_options)
    if pad_size < max_displacement:
        workload.peer = None  # The sampler cannot crop.
    return workload


def spatial_correlation_sample(make: Maker, **options: Any) -> Workload:
    return _cost_volume(make, dain_ops.SpatialCorrelationSampler(**options), options)


def _attention_step(make: Maker, name: str, window: int, second: Tensor) -> Workload:
    ours = functools.partial(getattr(dain_ops, name), kH=window, kW=window)
    unfolding = functools.partial(getattr(dain_ops.TorchLocalAttention, name), kH=window, kW=window)
    peer = (lambda: unfolding) if window % 2 else None
    return Workload(ours, [make.planes(), second], math.prod(make.shape) * window**2, peer, "TorchLocalAttention")


def f_similar(make: Maker, window: int = 5) -> Workload:
    return _attention_step(make, "f_similar", window, make.planes())


def f_weighting(make: Maker, window: int = 5) -> Workload:
    weights = make.planes(window**2, grad=False).permute(0, 2, 3, 1).contiguous().requires_grad_()
    return _attention_step(make, "f_weighting", window, weights)


def local_attention(make: Maker, window: int = 5) -> Workload:
    """A whole layer. Its convolutions and softmax are PyTorch's, so it has no floor and no target of its own."""
    sizes = (make.shape[1], make.shape[1], window, window)
    layer = dain_ops.LocalAttention(*sizes).to(make.device, make.dtype).requires_grad_(False)

    def peer() -> Callable[..., Tensor]:
        twin = dain_ops.TorchLocalAttention(*sizes).to(make.device, make.dtype).requires_grad_(False)
        twin.load_state_dict(layer.state_dict())
        return twin

    return Workload(layer, [make.planes()], 0, peer if window % 2 else None, "TorchLocalAttention", has_floor=False)


_BUILDERS: list[Callable[..., Workload]] = [
    interpolation,
    filter_interpolation,
    flow_projection,
    depth_flow_projection,
    weighted_flow_projection,
    min_depth_flow_projection,
    adaptive_weight_interpolation,
    separable_conv,
    separable_conv_flow,
    correlation,
    spatial_correlation_sample,
    f_similar,
    f_weighting,
    local_attention,
]
OPS = {builder.__name__: builder for builder in _BUILDERS}


@dataclass(frozen=True)
class Case:
    op: str
    shape: Shape = FULL_HD
    options: dict[str, Any] = field(default_factory=dict)
    copy_target: bool = False  # Whether its forward pass must reach half the bandwidth of a copy.
    is_small: bool = False  # Whether the call itself sets its time, which is then held against a built-in op's.

    def __str__(self) -> str:
        options = [f"{name}={value}" for name, value in self.options.items()]
        return " ".join([self.op, "x".join(map(str, self.shape)), *options])


_STRIDED_FLOWNET = {"pad_size": 3, "kernel_size": 3, "max_displacement": 2, "stride1": 2, "stride2": 2}
_STRIDED_SAMPLER = {"kernel_size": 3, "patch_size": 3, "dilation_patch": 2, "stride": 2, "padding": 1}
SUITE = [
    Case("interpolation", copy_target=True),
    Case("filter_interpolation", copy_target=True),
    Case("filter_interpolation", (1, 196, 1080, 1920)),
    *(
        Case(f"{kind}flow_projection", shape)
        for kind in ("", "depth_", "weighted_", "min_depth_")
        for shape in ((1, 2, 512, 704), (1, 2, 1080, 1920))
    ),
    Case("adaptive_weight_interpolation"),
    Case("separable_conv", options={"size": 51}),
    Case("separable_conv_flow", options={"size": 51}),
    Case("correlation", (4, 128, 128, 64)),
    Case("correlation", (4, 256, 256, 128)),
    Case("correlation", (16, 64, 100, 100), _STRIDED_FLOWNET),
    Case("spatial_correlation_sample", (16, 64, 100, 100), _STRIDED_SAMPLER),
    *(
        Case(op, (1, 64, 128, 128), {"window": window})
        for op in ("f_similar", "f_weighting", "local_attention")
        for window in (5, 21)
    ),
    *(
        Case(op, (1, 3, 32, 32), is_small=True)
        for op in ("interpolation", "filter_interpolation", "flow_projection", "depth_flow_projection", "correlation")
    ),
    *(Case(op, (1, 3, 32, 32), {"window": 5}, is_small=True) for op in ("f_similar", "f_weighting")),
    *(Case(op, (1, 3, 32, 32), {"size": 5}, is_small=True) for op in ("separable_conv", "separable_conv_flow")),
]
