"""The paper's parts, arranged as the three steps of an Interpolator."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

import dain_ops
from dain.models.base import Interpolator
from dain.models.layers import upsample
from dain.models.paper.depth import depth_network
from dain.models.paper.parts import (
    CONTEXT_CHANNELS,
    FILTER_SIZE,
    ContextNetwork,
    KernelUNet,
    SynthesisNetwork,
    kernel_head,
)
from dain.models.paper.pwc_net import FLOW_UNIT, FlowNetwork, Pyramid


class PaperFrame(NamedTuple):
    """Its tensors are padded, and `crop` finds the frame in them."""

    colour: Tensor
    alpha: Tensor | None
    inverse_depth: Tensor
    context: Tensor
    pyramid: Pyramid
    rows: slice
    columns: slice

    def crop(self, image: Tensor) -> Tensor:
        return image[..., self.rows, self.columns]


class PaperSide(NamedTuple):
    """One frame of a pair, with its flow to the other in pixels, and its filters."""

    frame: PaperFrame
    flow: Tensor
    filters: Tensor


PaperMotion = tuple[PaperSide, PaperSide]


class PaperDain(Interpolator[PaperFrame, PaperMotion]):
    """24,031,656 parameters. As in the original, holes in the projected flow are filled unless it needs a gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.initScaleNets_filter = KernelUNet()
        self.initScaleNets_filter1 = kernel_head()
        self.initScaleNets_filter2 = kernel_head()
        self.ctxNet = ContextNetwork()
        # The blend, and from each side its colour, flow, filters, context and depth.
        self.rectifyNet = SynthesisNetwork(3 + 2 * (3 + 2 + FILTER_SIZE**2 + CONTEXT_CHANNELS + 1))
        self.flownets = FlowNetwork()
        self.depthNet = depth_network()

    def encode(self, frame: Tensor) -> PaperFrame:
        height, width = frame.shape[2:]
        (top, bottom), (left, right) = margins(height, self.training), margins(width, self.training)
        padded = F.pad(frame.to(next(self.parameters()).dtype), (left, right, top, bottom), mode="replicate")
        colour = padded[:, :3]
        log_depth = self.depthNet(colour)
        return PaperFrame(
            colour=colour,
            alpha=padded[:, 3:] if padded.shape[1] > 3 else None,
            inverse_depth=1e-6 + torch.exp(-_widened(log_depth)),
            context=torch.cat([self.ctxNet(colour), log_depth.detach()], 1),
            pyramid=self.flownets.pyramid(colour),
            rows=slice(top, top + height),
            columns=slice(left, left + width),
        )

    def estimate(self, first: PaperFrame, second: PaperFrame) -> PaperMotion:
        features = self.initScaleNets_filter(torch.cat([first.colour, second.colour], 1))
        return (
            PaperSide(first, self._flow(first, second), self.initScaleNets_filter1(features)),
            PaperSide(second, self._flow(second, first), self.initScaleNets_filter2(features)),
        )

    def render(self, motion: PaperMotion, t: float | Tensor) -> Tensor:
        first, second = motion
        times = torch.as_tensor(t, dtype=first.flow.dtype, device=first.flow.device).reshape(-1, 1, 1, 1)
        flows, colours, contexts = [], [], []
        for side, elapsed in ((first, times), (second, 1 - times)):
            flow = elapsed * side.flow
            flow = dain_ops.depth_flow_projection(flow, side.frame.inverse_depth, fill_holes=not flow.requires_grad)
            flows.append(flow)
            colours.append(dain_ops.filter_interpolation(side.frame.colour, flow, side.filters))
            contexts.append(dain_ops.filter_interpolation(side.frame.context, flow.detach(), side.filters.detach()))
        dtype = colours[0].dtype
        blend = torch.lerp(colours[0], colours[1], times.to(dtype))
        evidence = [blend, *colours, *flows, first.filters, second.filters, *contexts]
        result = blend + self.rectifyNet(torch.cat([part.to(dtype) for part in evidence], 1))
        if first.frame.alpha is not None and second.frame.alpha is not None:
            alphas = _warp_alpha(first.frame.alpha, flows[0]), _warp_alpha(second.frame.alpha, flows[1])
            result = torch.cat([result, torch.lerp(*alphas, times.to(dtype))], 1)
        return first.frame.crop(result)

    def flow_and_depth(self, motion: PaperMotion) -> tuple[Tensor, Tensor]:
        frame, flow, _ = motion[0]
        return frame.crop(flow), frame.crop(frame.inverse_depth)

    def _flow(self, source: PaperFrame, target: PaperFrame) -> Tensor:
        return upsample(FLOW_UNIT * _widened(self.flownets(source.pyramid, target.pyramid)), 4)


def margins(size: int, training: bool) -> tuple[int, int]:
    """The padding before and after one axis.

    Padding changes the result, so inference pads as the authors' demos do. Training adds only what it must.
    """
    extra = -size % 64 if training else -size % 128 or 64
    return extra // 2, extra - extra // 2


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _warp_alpha(alpha: Tensor, flow: Tensor) -> Tensor:
    """Bilinear, because the learnt filters do not sum to 1, and would make an opaque frame translucent."""
    return dain_ops.filter_interpolation(alpha, flow, alpha.new_ones(len(alpha), 4, *alpha.shape[2:]))
