"""The full-size work of a training step on the fused kernels, with their own gradients."""

from typing import Any

import torch
from dain.models.network.fused.training_layers import Refine
from dain.models.network.kernels import LIBRARY, TRAINING_SOURCE, kernel
from dain.models.network.layout import PIXEL_OUTPUTS, QUAD_CLUES
from dain.models.network.motion import PairMotion
from dain.models.network.pixels import Draft, PixelWork
from torch import Tensor
from torch.nn import functional as F

_Paths = tuple[Tensor, Tensor, int, int]  # Paths in paths.h


def fastest_pixel_work(device: torch.device) -> type[PixelWork]:
    return FusedPixelWork if LIBRARY.is_native(device) else PixelWork


def _launch(name: str, extent: tuple[int, int, int], first: Tensor, *arguments: Any) -> None:
    kernel(name, TRAINING_SOURCE)(first, extent, first, *arguments)


def _interleave(paths: Tensor) -> _Paths:
    rows, columns = paths.shape[-2:]
    return paths[:, :4].permute(0, 2, 3, 1).contiguous(), paths[:, 4].contiguous(), columns, rows


def _empty_paths(like: Tensor, columns: int, rows: int) -> _Paths:
    return like.new_empty(len(like), rows, columns, 4), like.new_empty(len(like), rows, columns), columns, rows


def _collect(full: _Paths, columns: int, rows: int) -> Tensor:
    velocities, favour, *_ = coarse = _empty_paths(full[0], columns, rows)
    _launch("collect_gradient", (columns, rows, len(favour)), *full, *coarse)
    return torch.cat([velocities.permute(0, 3, 1, 2), favour[:, None]], 1)


class FusedPixelWork(PixelWork):
    """The frames get no gradient."""

    def __init__(self, motion: PairMotion, t: Tensor) -> None:
        super().__init__(motion, t)
        self.shape = batch, channels, height, width = motion.first.frame.shape
        self.extent = (width, height, batch)
        self.time = t.flatten().contiguous()
        first, second = (F.pad(frame.permute(0, 2, 3, 1), (0, 4 - channels), value=1) for frame in self._frames)
        self.pair = (first.contiguous(), second.contiguous(), width, height)  # FramePair in quads.h
        bits = 1 << torch.arange(8, device=t.device, dtype=torch.uint8)
        self.frozen = (motion.stillness.frozen.reshape(-1, 8) * bits).sum(1, dtype=torch.uint8)

    def planes(self, pictures: Tensor) -> tuple[Tensor, int, int, int]:
        return pictures.contiguous(), self.shape[1], *self.extent[:2]

    def refine(self, paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
        return Refine.apply(paths, prediction, step)

    def draft(self, paths: Tensor, cell: int) -> Draft:
        width, height, batch = self.extent
        interleaved = _interleave(paths.detach())
        quads, departure = (paths.new_empty(batch, height // 2, width // 2, count) for count in (QUAD_CLUES, 2))
        drafting = (*self.pair, self.time, *interleaved)
        _launch("describe_quads", (width // 2, height // 2, batch), *drafting, quads, departure)
        blend = _Blend.apply(paths, self, drafting)
        return Draft(blend, quads.permute(0, 3, 1, 2), departure.permute(0, 3, 1, 2))

    def finish(self, paths: Tensor, prediction: Tensor) -> Tensor:
        return _Finish.apply(paths, prediction, self)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, paths: Tensor, work: FusedPixelWork, drafting: tuple[Any, ...]) -> Tensor:
        context.work, context.drafting = work, drafting
        blend = paths.new_empty(work.shape)
        _launch("blend_draft", work.extent, *drafting, *work.planes(blend), None, None, 0, 0)
        return blend

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        work, full = context.work, _empty_paths(gradient, *context.work.extent[:2])
        _launch("blend_draft", work.extent, *context.drafting, *work.planes(gradient), *full)
        return _collect(full, *context.drafting[-2:]), None, None


class _Finish(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, paths: Tensor, prediction: Tensor, work: FusedPixelWork) -> Tensor:
        cells, no_bias = prediction.detach().permute(0, 2, 3, 1).contiguous(), paths.new_zeros(4 * PIXEL_OUTPUTS)
        context.work = work
        context.synthesis = (*work.pair, work.frozen, cells, no_bias, work.time, *_interleave(paths.detach()))
        frame = paths.new_empty(work.shape)
        _launch("finish", work.extent, *context.synthesis, *work.planes(frame), None)
        return frame

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        work, (columns, rows) = context.work, context.synthesis[-2:]
        full = _empty_paths(gradient, *work.extent[:2])
        own, settings = (gradient.new_empty(len(gradient), rows, columns, 4, count) for count in (PIXEL_OUTPUTS, 4))
        _launch("finish_gradient", work.extent, *context.synthesis, *work.planes(gradient), *full, own, settings)
        own[..., -1] = settings.sum(3)
        return _collect(full, columns, rows), own.flatten(3).permute(0, 3, 1, 2), None
