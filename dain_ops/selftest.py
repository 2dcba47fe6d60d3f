"""The ops' kernels on one device, against their reference on the CPU."""

import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

import dain_ops
from dain_ops.runtime.library import using_backend

_MAX_OP_ERROR = 1e-3


def _op_outcomes(device: torch.device) -> Iterator[tuple[str, list[Tensor]]]:
    """The result and the gradients of one op from each file of kernels."""
    generator = torch.Generator().manual_seed(0)

    def draw(channels: int, margin: int = 0) -> Tensor:
        return torch.rand(1, channels, 24 + margin, 40 + margin, generator=generator)

    def flow() -> Tensor:
        return (6 * draw(2)).floor() - 2.9 + 0.3 * draw(2)  # Clear of whole pixels, where rounding decides a jump.

    calls: dict[str, tuple[Callable[..., Tensor], list[Tensor]]] = {
        "filter_interpolation": (dain_ops.filter_interpolation, [draw(3), flow(), draw(16)]),
        "depth_flow_projection": (dain_ops.DepthFlowProjectionModule(requires_grad=False), [flow(), draw(1) + 1]),
        "adaptive_weight_interpolation": (
            functools.partial(dain_ops.adaptive_weight_interpolation, threshhold=1e-2),
            [0.52 + draw(3) / 20, 0.48 - draw(3) / 20, flow(), flow()],
        ),
        "separable_conv": (dain_ops.separable_conv, [draw(3, margin=4), draw(5), draw(5)]),
        "correlation": (dain_ops.Correlation(4, 1, 4, 1, 1), [draw(8), draw(8)]),
    }
    for name, (call, inputs) in calls.items():
        leaves = [tensor.to(device).requires_grad_() for tensor in inputs]
        result = call(*leaves)
        gradients = torch.autograd.grad(result.square().sum(), leaves)
        yield name, [tensor.detach().cpu() for tensor in (result, *gradients)]


def trial(device: torch.device) -> dict[str, float]:
    """Raises KernelError if a value or a gradient is off."""
    with using_backend("reference"):
        expected = dict(_op_outcomes(torch.device("cpu")))
    errors = []
    for name, tensors in _op_outcomes(device):
        for found, wanted in zip(tensors, expected[name], strict=True):
            errors.append(float((found - wanted).abs().max() / wanted.abs().max()))
            if not errors[-1] <= _MAX_OP_ERROR:
                raise dain_ops.KernelError(f"{name} is off by {errors[-1]:.1e} of its largest value")
    return {"error": max(errors)}
