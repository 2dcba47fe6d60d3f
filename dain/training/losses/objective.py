"""The training losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models import Interpolator, Network
from dain.models.network.motion.plain import PairMotion
from dain.models.network.rendering.plain import Rendering
from dain.models.network.training.layers import with_fused_blocks
from dain.models.network.training.pixels import fastest_pixel_work
from dain.models.registry import architecture_of
from dain.training.batches import Batch
from dain.training.recipe import LASTING_GUIDANCE, Recipe

from .alignment import aligned
from .flow import crossing_loss, edge_loss, flow_loss, path_loss
from .measures import charbonnier_between, laplacian
from .overlays import overlay_loss, roll_loss
from .perception import Perception
from .search import search_loss
from .specks import speck_loss

_DRAFT_WEIGHT = 0.15
_DETAIL_WEIGHT = 0.1
_ANCHOR_WEIGHT = 0.4
_EARLY_OVERLAY_SHARE = 0.1


class PixelObjective(nn.Module):
    """The error of the result, for any model. A module, so that DistributedDataParallel can wrap the forward pass."""

    fits_in_a_graph = False

    def __init__(self, model: Interpolator, recipe: Recipe, perception: Perception | None) -> None:
        super().__init__()
        self.model, self._recipe, self._perception = model, recipe, perception

    def forward(self, batch: Batch, guidance: Tensor) -> Tensor:
        """`guidance` scales the losses on known flow, which matter most early on."""
        first, truth, last = (frame.contiguous() for frame in batch.frames.unbind(1))
        motion = self.model.estimate(self.model.encode(first), self.model.encode(last))
        return charbonnier_between(self.model.render(motion, batch.t), truth)


class StageObjective(PixelObjective):
    """Also looks at a Network's motion, drafts and search."""

    fits_in_a_graph = True
    model: Network

    def forward(self, batch: Batch, guidance: Tensor) -> Tensor:
        truth, scenes = batch.frames[:, 1].contiguous(), len(batch.velocities)
        motion, rendering = self._run(batch)
        # A network that cannot yet follow motion would learn to hold everything, or to copy one input and leave
        # the rest to the alignment. So both come in as the guidance fades.
        maturity = ((1 - guidance) / (1 - LASTING_GUIDANCE)).clamp(max=1)
        overlay_weight = self._recipe.overlay_weight * maturity.clamp(min=_EARLY_OVERLAY_SHARE)
        loss = self._aligned_loss(rendering.frame, truth, scenes, maturity)
        loss = loss + _DRAFT_WEIGHT * sum(charbonnier_between(draft, truth) for draft in rendering.drafts)
        errors = (rendering.frame - truth).abs().mean(1, keepdim=True)
        loss = loss + overlay_weight * overlay_loss(batch, motion, rendering.staying, errors)
        if scenes:
            loss = loss + maturity * (speck_loss(errors[:scenes]) + edge_loss(errors, batch.velocities, batch.t))
            loss = loss + path_loss(rendering.paths[1:], batch.velocities, guidance)
        if scenes and motion.choices:
            loss = loss + crossing_loss(rendering.paths[0], errors, batch.velocities)
        return loss if self._recipe.keep_motion else loss + _motion_loss(batch, motion, guidance)

    def _run(self, batch: Batch) -> tuple[PairMotion, Rendering]:
        device, dtype = batch.t.device, convolution_type(batch.t.device)
        model = with_fused_blocks(self.model, dtype)
        curvature = batch.curvature if model.has_curves else None
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False):
            encoded = model.encode(torch.cat(batch.encoded.unbind(1)))
            motion = model.estimate(*encoded._replace(frame=torch.cat(batch.frames[:, ::2].unbind(1))).halves())
            return motion, model.rendering(motion, batch.t.view(-1, 1, 1, 1), fastest_pixel_work(device), curvature)

    def _aligned_loss(self, result: Tensor, truth: Tensor, scenes: int, alignment: Tensor) -> Tensor:
        anchor: Tensor | float = 0.0
        if real := len(truth) - scenes:
            # With nothing unaligned in the loss, the result would drift off the truth.
            anchor = _ANCHOR_WEIGHT * real / len(truth) * charbonnier_between(result[scenes:], truth[scenes:])
            result = torch.cat([result[:scenes], aligned(result[scenes:], truth[scenes:], alignment)])
        loss = anchor + self._picture_loss(result, truth)
        if self._perception is None:
            return loss
        half = len(truth) // 2  # These terms are costly, and half of the batch teaches as much.
        return loss + self._recipe.perceptual_weight * self._perception(result[half:], truth[half:])

    def _picture_loss(self, result: Tensor, truth: Tensor) -> Tensor:
        detail, true_detail = laplacian(result), laplacian(truth)
        # An error per pixel rewards blur wherever the network is unsure. This term asks for as much detail as the
        # truth has, wherever exactly it lies.
        lost_detail = F.avg_pool2d(detail.abs() - true_detail.abs(), 8).abs().mean()
        error = charbonnier_between(result, truth) + _DETAIL_WEIGHT * charbonnier_between(detail, true_detail)
        return error + self._recipe.sharpness_weight * lost_detail


def _motion_loss(batch: Batch, motion: PairMotion, guidance: Tensor) -> Tensor | float:
    """The terms that teach only the motion stage."""
    losses = [] if motion.overlay_velocity is None else [roll_loss(batch, motion.choices[0])]
    if len(batch.velocities):
        losses.append(flow_loss(motion.states, batch.flows, guidance))
        if motion.choices:
            losses.append(search_loss(motion, batch.flows))
    return sum(losses)


_OBJECTIVES = {"pixels": PixelObjective, "stages": StageObjective}


def objective_for(model: Interpolator, recipe: Recipe, perception: Perception | None = None) -> PixelObjective:
    return _OBJECTIVES[architecture_of(model).loss](model, recipe, perception)


def convolution_type(device: torch.device) -> torch.dtype:
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if has_bfloat16 else torch.float32
