"""Generated scenes: textured layers on straight paths, so that the frame and the flow at any time are known."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.training.chance import Chance
from dain.training.pool import FramePool

_BODY, _LIMB = 2, 3  # The limb hangs from the second body.
_EXPOSURES = 5  # moments averaged for motion blur
_LONGEST_BLUR = 10  # pixels; beyond this the moments show as separate copies


class Layers(NamedTuple):
    """Each tensor starts with (scenes, layers). Places and velocities are those at the middle frame, in pixels."""

    picture: Tensor  # (4,P,P) colour and opacity
    centre: Tensor  # (2,)
    zoom: Tensor  # (2,) texels per pixel, as the cosine and sine parts of a slight rotation
    shift: Tensor  # (2,) the centre's velocity
    linear: Tensor  # (2,2) how velocity changes with place
    waves: Tensor  # (2,5) ripples in the velocity: wave vector, phase, amplitude
    brightening: Tensor  # () change of gain per frame


class SceneMaker:
    def __init__(self, pool: FramePool, shapes: Tensor, size: int) -> None:
        self._pool = pool
        self._shapes = shapes
        self._size = size
        self._chance = Chance(shapes.device)
        # For the background, two bodies, a limb, strands and small objects.
        self._presence = torch.tensor([1, 0.7, 0.8, 0.5, 0.4, 0.45], device=shapes.device)
        self._own_speed = torch.tensor([0, 0.8, 0.9, 0.2, 0.6, 1.4], device=shapes.device)

    def __call__(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """For times (B,): the first, middle and last frames, (B,3,3,H,W), and their velocities, (B,3,2,H,W)."""
        layers = self._layers(len(t))
        moments = torch.stack([-t, torch.zeros_like(t), 1 - t], 1)
        sharp = len(t) - (len(t) + 2) // 6
        frames, velocities = render(Layers(*(part[:sharp] for part in layers)), moments[:sharp], self._size, "bicubic")
        if sharp == len(t):
            return frames, velocities
        blurred, their_velocities = self._with_motion_blur(Layers(*(part[sharp:] for part in layers)), moments[sharp:])
        return torch.cat([frames, blurred]), torch.cat([velocities, their_velocities])

    def _with_motion_blur(self, layers: Layers, moments: Tensor) -> tuple[Tensor, Tensor]:
        fastest = layers.shift.norm(dim=2).amax(1).clamp(min=1e-3)
        shutter = (_LONGEST_BLUR / fastest).clamp(max=0.7) * self._chance.uniform(0.4, 1, len(moments))
        offsets = shutter[:, None, None] * torch.linspace(-0.5, 0.5, _EXPOSURES, device=moments.device)
        frames, velocities = render(layers, (moments[..., None] + offsets).flatten(1), self._size, "bilinear")
        return frames.unflatten(1, (3, _EXPOSURES)).mean(2), velocities[:, _EXPOSURES // 2 :: _EXPOSURES]

    def textures(self, count: int, size: int) -> Tensor:
        """Crops of real frames, (count,3,size,size), with their colours varied."""
        chance, each = self._chance, (count, 1, 1)
        offset, _, _, height, width = self._pool.draw(count)[..., None, None].unbind(1)
        # Compressed footage is soft. Taking every second pixel gives textures as sharp as a good camera's.
        steps = (torch.arange(size, device=offset.device) - size // 2) * (1 + chance.happens(0.35, *each).long())
        along, down = steps * (2 * chance.below(2, *each) - 1), steps.transpose(1, 2) * (2 * chance.below(2, *each) - 1)
        turned = chance.happens(0.25, *each)
        x = (chance.uniform(0.2, 0.8, *each) * width).long() + torch.where(turned, down, along)
        y = (chance.uniform(0.3, 0.7, *each) * height).long() + torch.where(turned, along, down)
        crop = self._pool.crop(offset, height, width, x, y)
        crop = torch.where(chance.happens(0.25, count, 1, 1, 1), crop.flip(1), crop)
        gain = chance.log_uniform(0.7, 1.25, count, 1, 1, 1) * chance.uniform(0.88, 1.12, count, 3, 1, 1)
        grain = chance.happens(0.3, count, 1, 1, 1) * chance.uniform(0, 0.07, count, 1, 1, 1)
        return (crop * gain * (1 + grain * chance.normal(count, 1, size, size))).clamp(0, 1)

    def _pictures(self, scenes: int) -> Tensor:
        chance = self._chance
        layers, choices, size, _ = self._shapes.shape
        opacity = self._shapes[torch.arange(layers, device=chance.device), chance.below(choices, scenes, layers)] / 255
        opacity = (opacity * chance.happens(self._presence, scenes, layers)[..., None, None]).flatten(0, 1)[:, None]
        texture = self.textures(scenes * layers, size)
        is_cartoon = chance.happens(0.08, scenes, 1) | chance.happens(0.04, scenes, layers)
        colour = torch.where(is_cartoon.view(-1, 1, 1, 1), self._cartoon(texture, opacity), texture)
        # OpenCV's smoothing is wider than a pixel, so most edges are tightened.
        opacity = (0.5 + (opacity - 0.5) * chance.uniform(1, 2, scenes * layers, 1, 1, 1)).clamp(0, 1)
        return torch.cat([colour, opacity], 1).unflatten(0, (scenes, layers))

    def _cartoon(self, texture: Tensor, opacity: Tensor) -> Tensor:
        """A few flat tones with dark lines between them and around the outline."""
        count = len(texture)
        tone = 5 * F.interpolate(F.avg_pool2d(texture.mean(1, keepdim=True), 8), scale_factor=8, mode="bilinear")
        step = ((tone.frac() - 0.5) * 12 + 0.5).clamp(0, 1)
        palette = self._chance.uniform(0.1, 1, count, 3, 1, 1), self._chance.uniform(0.1, 1, count, 3, 1, 1)
        flat = palette[0] + (palette[1] - palette[0]) * (tone.floor() + step) / 5
        edge = (3 - 3 * F.avg_pool2d(opacity, 3, 1, 1, count_include_pad=False)).clamp(max=1)
        lines = torch.maximum(edge, 3 * step * (1 - step)) * self._chance.happens(0.6, count, 1, 1, 1)
        return flat * (1 - 0.9 * lines)

    def _layers(self, scenes: int) -> Layers:
        chance, size, count = self._chance, self._size, len(self._presence)
        index = torch.arange(count, device=chance.device)[:, None]
        usual, large = chance.log_uniform(2.2, 44, scenes, 1, 1), chance.uniform(32, 100, scenes, 1, 1)
        speed = torch.where(chance.happens(0.1, scenes, 1, 1), large, usual).clamp(max=0.4 * size)
        camera_moves = chance.happens(0.75, scenes, 1, 1)
        moves = camera_moves | (index > 0)
        camera = camera_moves * speed * chance.uniform(0.1, 1, scenes, 1, 1) * chance.direction(scenes, 1)
        own = speed.clamp(max=50) * self._own_speed[:, None] * chance.uniform(0, 1, scenes, count, 1)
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
        flash = chance.happens(0.05, scenes, 1) * chance.uniform(-0.2, 0.2, scenes, 1)
        brightening = flash + moves[..., 0] * chance.happens(0.3, scenes, count) * 0.02 * chance.normal(scenes, count)
        zoom = torch.stack([scale, scale * tilt], 2)
        return Layers(self._pictures(scenes), centre, zoom, shift, linear, waves, brightening)


def render(layers: Layers, moments: Tensor, size: int, mode: str) -> tuple[Tensor, Tensor]:
    """Frames and velocities at `moments`, (scenes,T), which are times since the middle frame."""
    scenes, count = layers.centre.shape[:2]
    x, y, velocity = _trace_back(layers, moments, size)
    cosine, sine = _spread(layers.zoom * (2 / layers.picture.shape[-1]))
    grid = torch.stack([cosine * x - sine * y, sine * x + cosine * y], -1).view(scenes * count, -1, size, 2)
    sampled = F.grid_sample(layers.picture.flatten(0, 1), grid, mode, "reflection", align_corners=False)
    sampled = sampled.view(scenes, count, 4, -1, size, size).transpose(2, 3)
    gain = 1 + layers.brightening[..., None] * moments[:, None]
    colour, opacity = sampled[:, :, :, :3] * gain[..., None, None, None], sampled[:, :, :, 3:].clamp(0, 1)
    frames, velocities = colour[:, 0], velocity[:, 0]
    for layer in range(1, count):
        frames = torch.lerp(frames, colour[:, layer], opacity[:, layer])
        velocities = torch.where(opacity[:, layer] > 0.5, velocity[:, layer], velocities)
    return frames, velocities


def _spread(values: Tensor) -> tuple[Tensor, ...]:
    """Splits (scenes,layers,K) into K tensors that broadcast over moments, rows and columns."""
    return values[..., None, None, None].unbind(2)


def _trace_back(layers: Layers, moments: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Where each pixel's point of each layer lies in the middle frame, from the layer's centre, and its velocity."""
    time = moments[:, None, :, None, None]
    (centre_x, centre_y), (shift_x, shift_y) = _spread(layers.centre), _spread(layers.shift)
    xx, xy, yx, yy = _spread(layers.linear.flatten(2))
    pixels = torch.arange(size, device=moments.device)
    seen_x, seen_y = pixels - centre_x, pixels[:, None] - centre_y
    determinant = (1 + time * xx) * (1 + time * yy) - time * time * xy * yx

    def origin(drift_x: Tensor, drift_y: Tensor) -> tuple[Tensor, Tensor]:
        right, down = (seen_x - time * drift_x) / determinant, (seen_y - time * drift_y) / determinant
        return (1 + time * yy) * right - time * xy * down, (1 + time * xx) * down - time * yx * right

    # The linear part inverts exactly. The ripples are gentle, so two rounds settle them.
    x, y = origin(shift_x, shift_y)
    for _ in range(2):
        drift_x, drift_y = shift_x, shift_y
        for wave in layers.waves.unbind(2):
            along_x, along_y, phase, push_x, push_y = _spread(wave)
            ripple = (along_x * x + along_y * y + phase).sin()
            drift_x, drift_y = drift_x + push_x * ripple, drift_y + push_y * ripple
        x, y = origin(drift_x, drift_y)
    return x, y, torch.stack([drift_x + xx * x + xy * y, drift_y + yx * x + yy * y], 3)
