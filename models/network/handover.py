"""What the fused stages hold, in the form that a plain stage takes up."""

import torch
from torch import Tensor

from dain.models.network.layout import KEY_UNIT, SEARCHED_LEVELS
from dain.models.network.motion.fused import FusedMotion
from dain.models.network.motion.plain import EncodedFrame, Neighbour, PairMotion
from dain.models.network.stillness.plain import find_frozen


def encoded_frame(fused: FusedMotion, slot: int) -> EncodedFrame:
    features = [_planar(level.features[slot]) for level in fused.levels]
    keys = [_planar(level.search.keys[slot]) / KEY_UNIT for level in fused.levels if level.search]
    seen = _picture(fused, fused.ring.seen[slot])
    size = (fused.ring.size.height, fused.ring.size.width) if fused.ring.shrink == 1 else (seen.shape[2], seen.shape[3])
    thumbnails = [_picture(fused, level.thumbnails[slot])[:, :3] for level in fused.levels[:SEARCHED_LEVELS]]
    return EncodedFrame(seen, features, size, keys, thumbnails)


def padded_frame(fused: FusedMotion, slot: int) -> Tensor:
    return _picture(fused, fused.ring.frames[slot])


def finest_state(fused: FusedMotion, slot: int) -> Tensor:
    return fused.states[slot].permute(0, 3, 1, 2).contiguous()


def neighbour(fused: FusedMotion, slot: int, interval: float | Tensor) -> Neighbour:
    tracking, background = fused.tracking, fused.backgrounds[slot].permute(0, 3, 1, 2).contiguous()
    blobs = None if tracking is None else tracking.blobs[slot] * tracking.has_blob[slot, ..., None]
    return Neighbour(finest_state(fused, slot), interval, background, blobs)


def pair_motion(fused: FusedMotion, slot: int) -> PairMotion:
    first, second = encoded_frame(fused, slot - 1), encoded_frame(fused, slot)
    frozen = _bits(fused.stillness.frozen[slot]) if fused.ring.shrink == 1 else find_frozen(first.frame, second.frame)
    state, _, background, blobs = neighbour(fused, slot, 1)
    overlays = _bits(fused.overlays(slot))
    rolls = fused.overlay_velocity(slot)
    rolls = None if rolls is None else rolls.permute(2, 0, 1)[None].contiguous()
    return PairMotion(first, second, [state], frozen, (), rolls, overlays=overlays, background=background, blobs=blobs)


def _picture(fused: FusedMotion, frame: Tensor) -> Tensor:
    return frame.permute(2, 0, 1)[None, : fused.ring.channels].contiguous()


def _planar(chunks: Tensor) -> Tensor:
    return chunks.permute(0, 3, 1, 2).flatten(0, 1)[None].float()


def _bits(mask: Tensor) -> Tensor:
    shifts = torch.arange(8, dtype=torch.uint8, device=mask.device)
    return (mask[..., None] >> shifts & 1).flatten(1).bool()[None, None]
