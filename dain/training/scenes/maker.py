"""Generated scenes: textured layers on straight paths, so that the frame and the flow at any time are known."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.training.chance import Chance
from dain.training.data.pool import FramePool
from dain.training.scenes.compositing import Layers, Materials, composite

_BODY, _LIMB = 2, 3  # The limb hangs from the second body.
_CARTOONS = 3
_EXPOSURES = 5  # moments averaged for motion blur
_LONGEST_BLUR = 10  # pixels; beyond this the moments show as separate copies
_ACTION_SHARE = 0.3  # of scenes, in which some layers dash across the rest, however slow that is


class SceneMaker:
    def __init__(self, pool: FramePool, shapes: Tensor, size: int) -> None:
        self._pool = pool
        self._shapes = shapes
        self._size = size
        self._chance = Chance(shapes.device)
        # For the background, two bodies, a limb, strands and small objects.
        self._presence = torch.tensor([1, 0.7, 0.8, 0.5, 0.4, 0.45], device=shapes.device)
        self._own_speed = torch.tensor([0, 0.8, 0.9, 0.2, 0.6, 1.4], device=shapes.device)
        self._dash_chance = torch.tensor([0, 0.4, 0.5, 0.3, 0.25, 0.8], device=shapes.device)
        self._dash_speed = torch.tensor([0, 120, 120, 40, 56, 72], device=shapes.device).clamp(max=size // 2)

    def __call__(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """For times (B,): the first, middle and last frames, (B,3,3,H,W), and their velocities, (B,3,2,H,W)."""
        # Layers share a few textures, each at a place and in a tint of its own. The first ones are cartoons.
        textures = self.textures(max(len(t), 8) + _CARTOONS, self._shapes.shape[-1])
        textures[:_CARTOONS] = self._cartoon(textures[:_CARTOONS])
        materials = Materials(textures, self._shapes.flatten(0, 1))
        layers = self._layers(len(t), len(textures))
        moments = torch.stack([-t, torch.zeros_like(t), 1 - t], 1)
        sharp = len(t) - (len(t) + 2) // 6
        frames, velocities = composite(
            materials, Layers(*(part[:sharp] for part in layers)), moments[:sharp], self._size
        )
        if sharp == len(t):
            return frames, velocities
        blurred = self._with_motion_blur(materials, Layers(*(part[sharp:] for part in layers)), moments[sharp:])
        return torch.cat([frames, blurred[0]]), torch.cat([velocities, blurred[1]])

    def _with_motion_blur(self, materials: Materials, layers: Layers, moments: Tensor) -> tuple[Tensor, Tensor]:
        fastest = layers.shift.norm(dim=2).amax(1).clamp(min=1e-3)
        shutter = (_LONGEST_BLUR / fastest).clamp(max=0.7) * self._chance.uniform(0.4, 1, len(moments))
        offsets = shutter[:, None, None] * torch.linspace(-0.5, 0.5, _EXPOSURES, device=moments.device)
        frames, velocities = composite(materials, layers, (moments[..., None] + offsets).flatten(1), self._size)
        return frames.unflatten(1, (3, _EXPOSURES)).mean(2), velocities[:, _EXPOSURES // 2 :: _EXPOSURES]

    def textures(self, count: int, size: int) -> Tensor:
        """Crops of real frames, (count,3,size,size), with their colours varied."""
        chance, each = self._chance, (count, 1, 1)
        offset, _, _, height, width = self._pool.draw(count)[..., None, None].unbind(1)
        # Compressed footage is soft. Taking every second pixel gives textures as sharp as a good camera's.
        steps = (torch.arange(size, device=offset.device) - size // 2) * (1 + chance.happens(0.35, *each).long())
        along, down = steps * (2 * chance.below(2, *each) - 1), steps.transpose(1, 2) * (2 * chance.below(2, *each) - 1)
        x = (chance.uniform(0.2, 0.8, *each) * width).long() + along
        y = (chance.uniform(0.3, 0.7, *each) * height).long() + down
        crop = self._pool.crop(offset, height, width, x, y, turned=chance.happens(0.25, *each))
        crop = torch.where(chance.happens(0.25, count, 1, 1, 1), crop.flip(1), crop)
        gain = chance.log_uniform(0.9, 1.35, count, 1, 1, 1) * chance.uniform(0.88, 1.12, count, 3, 1, 1)
        grain = chance.happens(0.3, count, 1, 1, 1) * chance.uniform(0, 0.07, count, 1, 1, 1)
        return (crop * gain.addcmul(gain * grain, chance.normal(count, 1, size, size))).clamp_(0, 1.2)

    def _cartoon(self, texture: Tensor) -> Tensor:
        """A few flat tones, with or without dark lines between them."""
        count = len(texture)
        tone = 5 * F.interpolate(F.avg_pool2d(texture.mean(1, keepdim=True), 8), scale_factor=8, mode="bilinear")
        step = ((tone.frac() - 0.5) * 12 + 0.5).clamp(0, 1)
        shade, light = self._chance.uniform(0.1, 1, 2, count, 3, 1, 1)
        flat = torch.lerp(shade, light, (tone.floor() + step) / 5)
        return flat * (1 - 2.7 * step * (1 - step) * self._chance.happens(0.5, count, 1, 1, 1))

    def _looks(self, scenes: int, textures: int) -> tuple[Tensor, ...]:
        """The fields of Layers from `texture` on."""
        chance, (count, choices, size, _) = self._chance, self._shapes.shape
        each = (scenes, count, 1)
        is_cartoon = chance.happens(0.07, scenes, 1, 1) | chance.happens(0.03, *each)
        texture = torch.where(
            is_cartoon, chance.below(_CARTOONS, *each), _CARTOONS + chance.below(textures - _CARTOONS, *each)
        )
        shape = choices * torch.arange(count, device=chance.device)[:, None] + chance.below(choices, *each)
        place = size * chance.uniform(0.3, 0.7, scenes, count, 2)
        spread = torch.where(is_cartoon, 0.5, 0.1)
        tint = chance.log_uniform(0.7, 1.1, *each) * (1 - spread * chance.uniform(0, 1, scenes, count, 3))
        # OpenCV's smoothing is wider than a pixel, so most edges are tightened.
        hardness = chance.uniform(1, 1.8, *each) * chance.happens(self._presence[:, None], *each)
        return texture.float(), shape.float(), place, tint, hardness, (is_cartoon & chance.happens(0.7, *each)).float()

    def _layers(self, scenes: int, textures: int) -> Layers:
        chance, size, count = self._chance, self._size, len(self._presence)
        index = torch.arange(count, device=chance.device)[:, None]
        usual, large = chance.log_uniform(2.2, 44, scenes, 1, 1), chance.uniform(40, 128, scenes, 1, 1)
        speed = torch.where(chance.happens(0.12, scenes, 1, 1), large, usual).clamp(max=0.5 * size)
        camera_moves = chance.happens(0.75, scenes, 1, 1)
        moves = camera_moves | (index > 0)
        camera = camera_moves * speed * chance.uniform(0.01, 1, scenes, 1, 1).sqrt() * chance.direction(scenes, 1)
        own = speed.clamp(max=50) * self._own_speed[:, None] * chance.uniform(0, 1, scenes, count, 1)
        action = chance.happens(_ACTION_SHARE, scenes, 1, 1)
        dashes = action & chance.happens(self._dash_chance[:, None], scenes, count, 1)
        own = torch.where(dashes, self._dash_speed[:, None] * chance.log_uniform(0.2, 1, scenes, count, 1), own)
        shift = camera + own * chance.direction(scenes, count)

        centre = torch.where(index == 0, size / 2, chance.uniform(0.05, 0.95, scenes, count, 2) * size)
        joint = centre[:, _BODY, None] + chance.normal(scenes, 1, 2) * size / 12
        centre = torch.where(index == _LIMB, joint, centre)
        shift = torch.where(index == _LIMB, shift[:, _BODY, None] + shift - camera, shift)

        each = (scenes, count, 1)
        strain = moves * (speed / 200).clamp(max=0.07) * chance.uniform(0, 1, *each) * chance.happens(0.85, *each)
        turn = torch.where(index == _LIMB, (speed / 60).clamp(max=0.35) * chance.uniform(-1, 1, *each), 0)
        rotation = torch.stack([torch.zeros_like(turn), -turn, turn, torch.zeros_like(turn)], 2)
        linear = (strain[..., None] * chance.normal(scenes, count, 4, 1).clamp(-2, 2) + rotation).view(-1, count, 2, 2)

        each = (scenes, count, 2)
        frequency = chance.log_uniform(0.01, 0.09, *each)
        # The limit keeps a layer from folding over itself.
        amplitude = torch.minimum(0.25 * speed, 0.11 / frequency) * chance.uniform(0, 1, *each)
        amplitude = amplitude * moves * chance.happens(0.6, scenes, count, 1)
        wave_vector, push = (length[..., None] * chance.direction(*each) for length in (frequency, amplitude))
        waves = torch.cat([wave_vector, chance.uniform(0, 7, *each, 1), push], 3)

        scale, tilt = chance.log_uniform(0.75, 1.35, scenes, count), chance.uniform(-0.1, 0.1, scenes, count)
        # High-definition footage is softer, pixel for pixel, than the textures are.
        soft = chance.happens(speed[:, 0] / 160 + 0.08 + 0.15 * action[:, 0], scenes, 1)
        scale = scale * torch.where(soft, 0.5, 1)
        flash = chance.happens(0.05, scenes, 1) * chance.uniform(-0.2, 0.2, scenes, 1)
        brightening = flash + moves[..., 0] * chance.happens(0.3, scenes, count) * 0.02 * chance.normal(scenes, count)
        zoom = torch.stack([scale, scale * tilt], 2)
        return Layers(
            centre,
            zoom,
            shift,
            linear.flatten(2),
            waves.flatten(2),
            brightening[..., None],
            *self._looks(scenes, textures),
        )
