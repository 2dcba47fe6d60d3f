"""The full-size work of a training step on the fused kernels, with their own gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.network.common.structs import Conditions, FramePair, Paths, Planes, Prediction, Size, Synthesis
from dain.models.network.kernels import launch, trains_on_kernels
from dain.models.network.layout import CELL, DEPARTURE_INPUTS, HOLDING_INPUTS, PIXEL_OUTPUTS, QUAD_INPUTS, SETTING_AT
from dain.models.network.motion.plain import PairMotion
from dain.models.network.rendering.pixels import Draft, PixelWork, in_view_weight
from dain.models.network.training.layers import Refine


def fastest_pixel_work(device: torch.device) -> type[PixelWork]:
    return FusedPixelWork if trains_on_kernels(device) else PixelWork


class FusedPixelWork(PixelWork):
    """The frames get no gradient, and their light must be even already."""

    def __init__(self, motion: PairMotion, t: Tensor, holding: bool) -> None:
        self.holding = holding
        self.shape = self.batch, self.channels, height, width = motion.first.frame.shape
        self.size = Size(width, height)
        self.time = t.flatten().contiguous()
        first, second = (
            F.pad(each.frame.permute(0, 2, 3, 1), (0, 4 - self.channels), value=1)
            for each in (motion.first, motion.second)
        )
        self.frames = FramePair(first.contiguous(), second.contiguous(), self.size)
        rolls = None if motion.overlay_velocity is None else motion.overlay_velocity.permute(0, 2, 3, 1).contiguous()
        self.conditions = Conditions(None, rolls, Size(width // CELL, height // CELL), 0, in_view_weight(rolls))
        bits = 1 << torch.arange(8, device=t.device, dtype=torch.uint8)
        self.frozen = (motion.frozen.reshape(-1, 8) * bits).sum(1, dtype=torch.uint8)

    def launch(self, name: str, size: Size, **fields: Any) -> None:
        launch(name, self.time, (*size, self.batch), **fields)

    def planes(self, pictures: Tensor) -> Planes:
        return Planes(pictures.contiguous(), self.channels, self.size)

    def empty_paths(self, size: Size) -> Paths:
        return Paths.empty(size, self.time.device, self.batch)

    def collect(self, full: Paths, size: Size) -> Tensor:
        """The gradient of paths of this size, from that of their upsampled form."""
        coarse = self.empty_paths(size)
        self.launch("collect_gradient", size, full=full, coarse=coarse)
        return torch.cat([coarse.velocities.permute(0, 3, 1, 2), coarse.mask_logit[:, None]], 1)

    def refine(self, paths: Tensor, prediction: Tensor, step: float) -> tuple[Tensor, Tensor]:
        return Refine.apply(paths, prediction, step)

    def draft(self, paths: Tensor, cell: int) -> Draft:
        size, interleaved = Size(self.size.width // 2, self.size.height // 2), _interleave(paths)
        counts = QUAD_INPUTS, DEPARTURE_INPUTS, HOLDING_INPUTS
        parts = tuple(paths.new_empty(self.batch, size.height, size.width, count) for count in counts)
        batch = self.frames, self.time, interleaved
        self.launch("describe_quads", size, batch=batch, conditions=self.conditions, parts=parts)
        return Draft(_Blend.apply(paths, self, interleaved), *(part.permute(0, 3, 1, 2) for part in parts))

    def finish(self, paths: Tensor, prediction: Tensor) -> Tensor:
        return _Finish.apply(paths, prediction, self)


def _interleave(paths: Tensor) -> Paths:
    paths = paths.detach()
    return Paths(
        paths[:, :4].permute(0, 2, 3, 1).contiguous(), paths[:, 4].contiguous(), Size(paths.shape[3], paths.shape[2])
    )


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, paths: Tensor, work: FusedPixelWork, interleaved: Paths) -> Tensor:
        context.work, context.paths = work, interleaved
        blend, no_gradient = paths.new_empty(work.shape), (None, None, work.size)
        batch = (work.frames, work.time, interleaved)
        work.launch("blend_draft", work.size, batch=batch, picture=work.planes(blend), gradient=no_gradient)
        return blend

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        work, paths = context.work, context.paths
        full, batch = work.empty_paths(work.size), (work.frames, work.time, paths)
        work.launch("blend_draft", work.size, batch=batch, picture=work.planes(gradient), gradient=full)
        return work.collect(full, paths.size), None, None


class _Finish(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, paths: Tensor, prediction: Tensor, work: FusedPixelWork) -> Tensor:
        cells, no_bias = prediction.detach().permute(0, 2, 3, 1).contiguous(), paths.new_zeros(4 * PIXEL_OUTPUTS)
        context.work = work
        context.synthesis = Synthesis(
            work.frames,
            work.conditions,
            work.frozen,
            Prediction(cells, no_bias),
            work.time,
            _interleave(paths),
            work.holding,
        )
        frame = paths.new_empty(work.shape)
        work.launch("finish_batch", work.size, synthesis=context.synthesis, result=work.planes(frame), overlays=None)
        return frame

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        work, size = context.work, context.synthesis.paths.size
        of_paths = work.empty_paths(work.size)
        of_prediction = gradient.new_empty(work.batch, size.height, size.width, 4, PIXEL_OUTPUTS)
        of_settings = gradient.new_empty(work.batch, size.height, size.width, 4, 4)
        work.launch(
            "finish_gradient",
            work.size,
            synthesis=context.synthesis,
            of_result=work.planes(gradient),
            of_paths=of_paths,
            of_prediction=of_prediction,
            of_settings=of_settings,
        )
        of_prediction[..., SETTING_AT] = of_settings.sum(3)
        return work.collect(of_paths, size), of_prediction.flatten(3).permute(0, 3, 1, 2), None
