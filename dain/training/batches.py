"""Cuts and renders training batches on the device: generated scenes first, then real triplets."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import smooth
from dain.training.chance import Chance
from dain.training.data.flat_pictures import FlatPictures, Stills
from dain.training.data.pool import FramePool
from dain.training.recipe import Recipe
from dain.training.scenes.camera import Camera
from dain.training.scenes.captions import OVERLAID_EVERY, Captioner
from dain.training.scenes.maker import SceneMaker, Scenes, blurred_count
from dain.training.scenes.shapes import draw_shapes

_CROP_CANDIDATES = 8
_FLASHED_EVERY = 11  # samples


class Batch(NamedTuple):
    frames: Tensor  # (B,3,3,H,W): first, middle and last
    t: Tensor  # (B,)
    # (B,2,3,H,W): the first and last as the encoder sees them. A few have a flash, which is evened out for rendering.
    encoded: Tensor
    # Motion is known only for the generated scenes.
    flows: Tensor  # (2,scenes,2,H,W) in pixels: from the first frame to the last, and back
    velocities: Tensor  # (scenes,4,H,W) in pixels per frame: the middle frame's paths
    curvature: Tensor  # (B,2,1,1): the part of their bend that four frames would reveal
    overlays: Tensor  # (B,3,H,W): their opacity in each of the three frames
    overlay_velocity: Tensor  # (B,2,1,1)
    lettered: Tensor  # (B,1,H,W): a weight where any overlay hides any of the three


class BatchMaker:
    def __init__(
        self, pool: FramePool, settings: Recipe, stills: Stills | None = None, accelerates: bool = False
    ) -> None:
        device = pool.pixels.device
        self._pool = pool
        self._size = settings.crop
        self._real = settings.real_per_batch
        self._generated = settings.batch_size - self._real
        self._chance = Chance(device)
        # The choice of shapes grows with the batch, which keeps start-up short for small runs.
        choices = min(12 * settings.batch_size, 384)
        shapes = torch.from_numpy(draw_shapes(choices, settings.crop * 5 // 4, settings.seed)).to(device)
        sources: list[FlatPictures] = [pool] if stills is None else [pool, stills]
        self._scenes = SceneMaker(sources, shapes, settings.crop, accelerates, settings.seed)
        self._captioner = Captioner(self._chance, 2 * choices, settings.crop, settings.seed)
        self._camera = Camera(self._chance, settings.crop)

    def __call__(self) -> Batch:
        chance, count = self._chance, self._generated
        scene_t = torch.where(chance.happens(0.6, count), 0.5, chance.uniform(0.04, 0.96, count))
        scenes = self._filmed_scenes(scene_t)
        frames, t = scenes.frames, scene_t
        if self._real:
            real_frames, real_t = self._real_triplets()
            frames, t = torch.cat([frames, real_frames]), torch.cat([t, real_t])
        time = scene_t.view(-1, 1, 1, 1)
        from_first, from_middle, from_last = scenes.flows.unbind(1)
        flows = torch.stack([from_first[:, 2:], from_last[:, :2]])
        velocities = torch.cat([from_middle[:, :2] / -time, from_middle[:, 2:] / (1 - time)], 1)
        curvature = F.pad(scenes.curvature, (0, 0, 0, self._real))[..., None, None]
        overlays, lettered = torch.zeros_like(frames[:, :, 0]), torch.zeros_like(frames[:, 0, :1])
        batch = Batch(
            frames, t, frames[:, ::2], flows, velocities, curvature, overlays, torch.zeros_like(curvature), lettered
        )
        self._add_overlays(batch)
        if compressed := (count + 2) // 6:
            frames[:compressed] = self._camera.compress(frames[:compressed])
        frames.clamp_(0, 1).mul_(255).round_().div_(255)
        encoded, flashed = batch.encoded.clone(), slice(_FLASHED_EVERY - 1, None, _FLASHED_EVERY)
        encoded[flashed] = self._camera.flash(encoded[flashed])
        return batch._replace(encoded=encoded)

    def _add_overlays(self, batch: Batch) -> None:
        some = slice(None, None, OVERLAID_EVERY)
        overlaid = self._captioner(batch.frames[some], batch.t[some], self._scenes.textures(1, self._size))
        batch.frames[some] = overlaid.frames
        batch.overlay_velocity[some] = overlaid.velocity
        batch.overlays[some] = overlaid.opacity[:, :, 0]
        # A thin line has few pixels, and is the hardest to hold.
        ink = (overlaid.opacity.amax(1) == 1).float()
        batch.lettered[some] = ink / (smooth(smooth(smooth(ink))) + 0.05).square() / 4

        scenes = len(batch.velocities[some])
        (first, middle, last), velocity = (overlaid.opacity[:scenes] >= 0.5).unbind(1), overlaid.velocity[:scenes]
        batch.flows[0, some] = torch.where(first, velocity, batch.flows[0, some])
        batch.flows[1, some] = torch.where(last, -velocity, batch.flows[1, some])
        batch.velocities[some] = torch.where(middle, velocity.repeat(1, 2, 1, 1), batch.velocities[some])

    def _filmed_scenes(self, t: Tensor) -> Scenes:
        if not len(t):
            size = self._size
            return Scenes(t.new_zeros(0, 3, 3, size, size), t.new_zeros(0, 3, 4, size, size), t.new_zeros(0, 2))
        scenes = self._scenes(t)
        frames, sharp = self._camera.add_noise(scenes.frames), len(t) - blurred_count(len(t))
        if count := (len(t) + 4) // 12:
            grainy = slice(sharp - count, sharp)
            frames[grainy] = self._camera.add_grain(scenes.frames[grainy], scenes.flows[grainy, 1], t[grainy])
        return scenes._replace(frames=frames)

    def _real_triplets(self) -> tuple[Tensor, Tensor]:
        """Whole-pixel crops, so that no resampling softens the truth, and the time of each middle frame."""
        chance, size, each = self._chance, self._size, (self._real, 1, 1, 1)
        rows = self._pool.draw(self._real)[..., None, None]
        offsets = torch.where(chance.happens(0.5, *each), rows[:, :3], rows[:, :3].flip(1))
        height, width = rows[:, 3:4], rows[:, 4:5]
        times = ((offsets - offsets[:, 1:2]) // (height * width)).abs()  # in frames, from the middle one
        t = times[:, 0] / (times[:, 0] + times[:, 2])
        order = torch.arange(-1, 2, device=rows.device)[:, None, None]
        panned = chance.happens(0.4, *each) * order * (times // times[:, ::2].amin(1, keepdim=True))

        left, top = self._moving_corner(offsets, height, width)

        def coordinates(start: Tensor) -> Tensor:
            steps = torch.arange(size, device=rows.device)
            pan = panned * (size / 64 * chance.normal(*each)).round().long()
            return start + pan + torch.where(chance.happens(0.5, *each), steps, size - 1 - steps)

        x, y = coordinates(left), coordinates(top).mT
        frames = self._pool.crop(offsets, height, width, x, y, turned=chance.happens(0.25, *each))
        gain = chance.uniform(0.8, 1.15, *each, 1) * chance.uniform(0.93, 1.07, self._real, 1, 3, 1, 1)
        return frames * gain, t.flatten()

    def _moving_corner(self, offsets: Tensor, height: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        """Draws one of a few random crops, by how much each changes. Still pixels are copied, and teach nothing."""
        chance, each = self._chance, (self._real, _CROP_CANDIDATES, 1, 1)
        left, top = (
            (chance.uniform(0, 1, *each) * (side - self._size + 1).clamp(min=1)).long() for side in (width, height)
        )
        probes = torch.arange(0, self._size, self._size // 16, device=offsets.device)
        first, last = (
            self._pool.crop(offset, height, width, left + probes, top + probes[:, None])
            for offset in offsets[:, ::2].split(1, 1)
        )
        change = (first - last).abs().mean((2, 3, 4)) + 1e-6
        # The winner of a race between exponential clocks is drawn in proportion to their rates.
        chosen = (change / torch.empty_like(change).exponential_()).argmax(1).view(-1, 1, 1, 1)
        return left.gather(1, chosen), top.gather(1, chosen)
