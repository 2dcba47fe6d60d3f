"""The full-size terms of the loss, on kernels (measures.h) or in plain PyTorch."""

from typing import Any

import torch
from torch import Tensor

from dain.training.kernels import LIBRARY

CHARBONNIER, LAPLACIAN = (LIBRARY.kernel("losses/measures.h", name) for name in ("charbonnier", "laplacian"))
_FLOOR = 1e-6
_ERRORS_PER_THREAD = 8


def charbonnier(error: Tensor) -> Tensor:
    """The mean absolute error, rounded off near zero."""
    return (error.square() + _FLOOR).sqrt().mean()


def charbonnier_between(result: Tensor, truth: Tensor) -> Tensor:
    """The same for `result - truth`, in one pass. `truth` gets no gradient."""
    if LIBRARY.is_native(result.device):
        return _Charbonnier.apply(result.contiguous(), truth.contiguous())
    return charbonnier(result - truth.detach())


def laplacian(image: Tensor) -> Tensor:
    """Of (B,C,H,W), without the border."""
    if LIBRARY.is_native(image.device):
        return _Laplacian.apply(image, -1)
    around = image[..., :-2, 1:-1] + image[..., 2:, 1:-1] + image[..., 1:-1, :-2] + image[..., 1:-1, 2:]
    return around - 4 * image[..., 1:-1, 1:-1]


class _Charbonnier(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, result: Tensor, truth: Tensor) -> Tensor:
        assert (result.shape, result.dtype) == (truth.shape, truth.dtype)
        count = result.numel()
        slopes, sums = torch.empty_like(result), result.new_empty(-(-count // _ERRORS_PER_THREAD))
        CHARBONNIER(result, (len(sums), 1, 1), result, truth, slopes, sums, count, len(sums), _FLOOR)
        context.save_for_backward(slopes)
        return sums.sum() / count

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (slopes,) = context.saved_tensors
        return slopes * (gradient / slopes.numel()), None


class _Laplacian(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, image: Tensor, margin: int) -> Tensor:
        context.margin = margin
        batch, channels, height, width = image.shape
        rows, columns = height + 2 * margin, width + 2 * margin
        result = image.new_empty(batch, channels, rows, columns)
        LAPLACIAN(image, (columns, rows, batch * channels), image.contiguous(), result, width, height, margin)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Laplacian.apply(gradient, -context.margin), None
