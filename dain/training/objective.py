"""The training loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models import Interpolator, Network
from dain.models.layers import merge_cells
from dain.models.network.fused.training import fastest_pixel_work
from dain.models.network.fused.training_layers import with_fused_blocks
from dain.training.batches import Batch
from dain.training.flow_loss import flow_loss
from dain.training.measures import charbonnier_between, laplacian
from dain.training.recipe import Recipe

_DRAFT_WEIGHT = 0.15
_DETAIL_WEIGHT = 0.1
_SQUARED_WEIGHT = 0.5
_BROKEN_OVERLAY_WEIGHT = 30.0  # An overlay that flickers cannot be copied, so only its paths can hold it.
_FULLY_STAYING = 3.0  # A logit of 2 is enough.


class Objective(nn.Module):
    """A module, so that DistributedDataParallel can wrap the whole forward pass."""

    def __init__(
        self, model: Interpolator, sharpness_weight: float, overlay_weight: float = Recipe.overlay_weight
    ) -> None:
        super().__init__()
        self.model = model
        self._sharpness_weight = sharpness_weight
        self._overlay_weight = overlay_weight

    def forward(self, batch: Batch, guidance: Tensor) -> Tensor:
        """`guidance` scales the losses on known flow, which matter most early on."""
        model = self.model
        first, truth, last = (frame.contiguous() for frame in batch.frames.unbind(1))
        if not isinstance(model, Network):
            result = model.render(model.estimate(model.encode(first), model.encode(last)), batch.t)
            return charbonnier_between(result, truth)

        lowered = _has_bfloat16(truth.device)
        model = with_fused_blocks(model, torch.bfloat16 if lowered else torch.float32)
        with torch.autocast(truth.device.type, torch.bfloat16, enabled=lowered, cache_enabled=False):
            motion = model.estimate(*model.encode(torch.cat([first, last])).halves())
            rendering = model.rendering(motion, batch.t.view(-1, 1, 1, 1), fastest_pixel_work(truth.device))
        loss = self._picture_loss(rendering.frame, truth)
        loss = loss + _DRAFT_WEIGHT * sum(charbonnier_between(draft, truth) for draft in rendering.drafts)
        # Captions are a sliver of all pixels, too few for the picture loss alone to pin them down exactly.
        loose = (_FULLY_STAYING - rendering.staying).relu() * merge_cells(batch.covered)
        broken = (rendering.frame - truth).abs() * batch.covered
        loss = loss + self._overlay_weight * (loose.mean() + _BROKEN_OVERLAY_WEIGHT * broken.mean())
        if len(batch.velocities):
            loss = loss + flow_loss(motion.fields, rendering.paths, batch.velocities, guidance)
        return loss

    def _picture_loss(self, result: Tensor, truth: Tensor) -> Tensor:
        detail, true_detail = laplacian(result), laplacian(truth)
        # An error per pixel rewards blur wherever the network is unsure. This term asks for as much detail as the
        # truth has, wherever exactly it lies.
        lost_detail = F.avg_pool2d(detail.abs() - true_detail.abs(), 8).abs().mean()
        error = charbonnier_between(result, truth) + _DETAIL_WEIGHT * charbonnier_between(detail, true_detail)
        # Absolute errors barely notice a small thing that is badly wrong.
        root_mean_square = ((result - truth).square().mean((1, 2, 3)) + 1e-6).sqrt().mean()
        return error + _SQUARED_WEIGHT * root_mean_square + self._sharpness_weight * lost_detail


def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
