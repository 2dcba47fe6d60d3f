"""Generated scenes: textured layers on known paths, so that the frame and the flow at any time are known."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.training.chance import Chance
from dain.training.data.flat_pictures import FlatPictures
from dain.training.scenes.compositing import Layers, Materials, Poses, composite
from dain.training.scenes.movement import BACK_TO_FRONT, FREE, LIMBS, ROLES, TORSO, Movement, Mover
from dain.training.scenes.patterns import Patterns
from dain.training.scenes.shapes import Kind, limb_length

_CARTOONS, _PATTERNS = 4, 6
_EXPOSURES = 5  # moments averaged for motion blur
_LONGEST_BLUR = 10  # pixels; beyond this the moments show as separate copies


class Scenes(NamedTuple):
    frames: Tensor  # (B,3,3,H,W): first, middle and last
    flows: Tensor  # (B,3,4,H,W): from each of them to the first and to the last, in pixels
    curvature: Tensor  # (B,2)


def blurred_count(scenes: int) -> int:
    """So many scenes, at the end of a batch, have motion blur."""
    return (scenes + 2) // 6


class SceneMaker:
    def __init__(self, sources: list[FlatPictures], shapes: Tensor, size: int, accelerates: bool, seed: int) -> None:
        self._sources, self._shapes, self._size = sources, shapes, size
        self._chance = Chance(shapes.device)
        self._mover = Mover(self._chance, size, accelerates)
        self._patterns = Patterns(self._chance, max(1, shapes.shape[1] // 4), shapes.shape[-1], seed)
        kinds = [role.kind for role in ROLES] + LIMBS * [Kind.UPPER_LIMB] + LIMBS * [Kind.LOWER_LIMB]
        self._kinds = torch.tensor(kinds, device=shapes.device)[:, None]
        self._presence = torch.tensor([role.presence for role in ROLES], device=shapes.device)[:, None]
        self._order = torch.tensor(BACK_TO_FRONT, device=shapes.device)
        # The layer whose presence and size each one shares, and the one whose look it may share.
        self._owner = torch.tensor([*range(FREE), *[TORSO] * 2 * LIMBS], device=shapes.device)
        twins = [FREE + LIMBS * segment + limb % 2 for segment in (0, 1) for limb in range(LIMBS)]
        self._twin = torch.tensor([*range(FREE), *twins], device=shapes.device)

    def __call__(self, t: Tensor) -> Scenes:
        """One scene for each time in t, which is that of its middle frame."""
        # Layers share a few textures, each at a place and in a tint of its own. Cartoons and patterns come first.
        textures = self.textures(max(len(t), 8) + _CARTOONS + _PATTERNS, self._shapes.shape[-1])
        textures[:_CARTOONS] = self._cartoon(textures[:_CARTOONS])
        textures[_CARTOONS : _CARTOONS + _PATTERNS] = self._patterns(textures[_CARTOONS : _CARTOONS + _PATTERNS])
        materials = Materials(textures, self._shapes.flatten(0, 1))
        movement = self._mover(len(t))
        layers, lengths = self._layers(movement, len(textures))
        layers = Layers(*(field.index_select(1, self._order) for field in layers))

        moments = torch.stack([-t, torch.zeros_like(t), 1 - t], 1)
        fastest = movement.shift.norm(dim=2).amax(1).clamp(min=1e-3)
        shutter = (_LONGEST_BLUR / fastest).clamp(max=0.7) * self._chance.uniform(0.4, 1, len(t))
        offsets = shutter[:, None, None] * torch.linspace(-0.5, 0.5, _EXPOSURES, device=t.device)
        exposures = movement.poses(t, (moments[..., None] + offsets).flatten(1), lengths)
        exposures = Poses(*(field.index_select(2, self._order) for field in exposures))

        def draw(scenes: slice, moments: slice) -> tuple[Tensor, Tensor]:
            ends = slice(_EXPOSURES // 2, None, 2 * _EXPOSURES)
            poses, end_poses = (Poses(*(field[scenes, which] for field in exposures)) for which in (moments, ends))
            return composite(materials, Layers(*(field[scenes] for field in layers)), poses, end_poses, self._size)

        sharp, centres = len(t) - blurred_count(len(t)), slice(_EXPOSURES // 2, None, _EXPOSURES)
        frames, flows = draw(slice(sharp), centres)
        if sharp < len(t):
            exposed, exposed_flows = draw(slice(sharp, None), slice(None))
            frames = torch.cat([frames, exposed.unflatten(1, (3, _EXPOSURES)).mean(2)])
            flows = torch.cat([flows, exposed_flows[:, centres]])
        return Scenes(frames, flows, movement.curvature[:, 0])

    def textures(self, count: int, size: int) -> Tensor:
        """Crops from each source in turn, (count,3,size,size), with their colours varied."""
        shares = [len(range(index, count, len(self._sources))) for index in range(len(self._sources))]
        crop = torch.cat(
            [self._crops(source, share, size) for source, share in zip(self._sources, shares, strict=True) if share]
        )
        chance, each = self._chance, (count, 1, 1, 1)
        crop = torch.where(chance.happens(0.25, *each), crop.flip(1), crop)
        gain = chance.log_uniform(0.9, 1.35, *each) * chance.uniform(0.88, 1.12, count, 3, 1, 1)
        grain = chance.happens(0.3, *each) * chance.uniform(0, 0.07, *each)
        return (crop * gain.addcmul(gain * grain, chance.normal(count, 1, size, size))).clamp_(0, 1.2)

    def _crops(self, source: FlatPictures, count: int, size: int) -> Tensor:
        chance, each = self._chance, (count, 1, 1)
        offset, height, width = source.draw_pictures(count)[..., None, None].unbind(1)
        # Compressed footage is soft. Taking every second pixel gives textures as sharp as a good camera's.
        steps = (torch.arange(size, device=offset.device) - size // 2) * (1 + chance.happens(0.3, *each).long())
        along, down = steps * (2 * chance.below(2, *each) - 1), steps.transpose(1, 2) * (2 * chance.below(2, *each) - 1)
        x = (chance.uniform(0.2, 0.8, *each) * width).long() + along
        y = (chance.uniform(0.3, 0.7, *each) * height).long() + down
        return source.crop(offset, height, width, x, y, turned=chance.happens(0.25, *each))

    def _cartoon(self, texture: Tensor) -> Tensor:
        """A few flat tones, with or without dark lines between them."""
        count = len(texture)
        tone = 5 * F.interpolate(F.avg_pool2d(texture.mean(1, keepdim=True), 8), scale_factor=8, mode="bilinear")
        step = ((tone.frac() - 0.5) * 12 + 0.5).clamp(0, 1)
        shade, light = self._chance.uniform(0.1, 1, 2, count, 3, 1, 1)
        flat = torch.lerp(shade, light, (tone.floor() + step) / 5)
        return flat * (1 - 2.7 * step * (1 - step) * self._chance.happens(0.5, count, 1, 1, 1))

    def _layers(self, movement: Movement, textures: int) -> tuple[Layers, Tensor]:
        """The layers, in the order of `movement`, and the lengths in pixels of the torso and the upper limbs."""
        chance, speed, (_, choices, _, texels, _) = self._chance, movement.speed, self._shapes.shape
        scenes, count = len(speed), len(self._kinds)
        scene, free, each = (scenes, 1, 1), (scenes, FREE, 1), (scenes, count, 1)

        def owned(values: Tensor) -> Tensor:
            return values.index_select(1, self._owner)

        # High-definition footage is softer, pixel for pixel, than the textures are.
        soft = chance.happens(speed / 160 + 0.18, *scene)
        zoom = owned(chance.log_uniform(0.75, 1.35, *free) * torch.where(soft, 0.5, 1))
        choice = (
            (choices * (owned(chance.uniform(0, 1, *free)) + 0.04 * chance.normal(*each))).floor().clamp(0, choices - 1)
        )
        lengths = limb_length(choice / choices, texels) / zoom
        lengths = torch.cat([lengths[:, TORSO, None], lengths[:, FREE : FREE + LIMBS]], 1)
        is_bare = movement.is_rigid & chance.happens(0.4, *scene)
        presence = self._presence * torch.where(is_bare & (self._presence < 1), 0.25, 1)
        # OpenCV's smoothing is wider than a pixel, so most edges are tightened.
        hardness = owned(chance.uniform(1, 2.2, *free) * chance.happens(presence, *free))

        moves, is_ground = owned(movement.moves), self._kinds == Kind.BACKGROUND
        flash = chance.happens(0.05, *scene) * chance.uniform(-0.2, 0.2, *scene)
        shading = torch.where(self._kinds > Kind.BACKGROUND, chance.log_uniform(0.01, 0.08, *each), 0.02)
        brightening = flash + moves * chance.happens(0.3, *each) * shading * chance.normal(*each)

        texture, tint, base, ink = (field.index_select(1, self._twin) for field in self._colours(movement, textures))
        place = texels * chance.uniform(0.3, 0.7, scenes, count, 2)
        shape, waves = self._kinds * choices + choice, self._waves(speed, moves & ~(movement.is_rigid & is_ground))
        return Layers(zoom, waves, brightening, texture, shape, place, tint, base, hardness, ink), lengths

    def _colours(self, movement: Movement, textures: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The texture, tint, base and ink of Layers. Skies, skin and drawings are nearly flat."""
        chance, scenes, count = self._chance, len(movement.speed), len(self._kinds)
        each, rgb = (scenes, count, 1), (scenes, count, 3)
        is_drawn = chance.happens(0.13, scenes, 1, 1) | chance.happens(0.02, *each)
        photograph = _CARTOONS + _PATTERNS + chance.below(textures - _CARTOONS - _PATTERNS, *each)
        is_patterned = chance.happens(
            torch.where(movement.is_rigid & (self._kinds == Kind.BACKGROUND), 0.45, 0.04), *each
        )
        photograph = torch.where(is_patterned, _CARTOONS + chance.below(_PATTERNS, *each), photograph)
        # Animation is often drawn over a painted background.
        is_cartoon = is_drawn & ((self._kinds > Kind.BACKGROUND) | chance.happens(0.5, *each))
        texture = torch.where(is_cartoon, chance.below(_CARTOONS, *each), photograph)
        tint = chance.log_uniform(0.7, 1.1, *each) * (
            1 - torch.where(is_cartoon, 0.5, 0.1) * chance.uniform(0, 1, *rgb)
        )
        is_limb = (self._kinds == Kind.UPPER_LIMB) | (self._kinds == Kind.LOWER_LIMB)
        flat_chance = torch.where(is_limb | is_cartoon, 0.5, torch.where(self._kinds >= Kind.SWARM, 0.45, 0.15))
        is_flat = chance.happens(flat_chance, *each) & ~is_patterned
        flatness = is_flat * chance.uniform(0.6, 1.1, *each).clamp(max=1)
        colour = chance.uniform(0.1, 1, *each) * (1 - chance.uniform(0, 0.8, *each) * chance.uniform(0, 1, *rgb))
        ink = is_cartoon * chance.happens(0.8, scenes, 1, 1) * chance.uniform(0.6, 1, scenes, 1, 1)
        return texture.float(), tint * (1 - flatness), colour * flatness, ink

    def _waves(self, speed: Tensor, moves: Tensor) -> Tensor:
        chance, each = self._chance, (len(speed), len(self._kinds), 2)
        frequency = chance.log_uniform(0.01, 0.09, *each)
        # The limit keeps a layer from folding over itself.
        amplitude = torch.minimum(0.25 * speed, 0.11 / frequency) * chance.uniform(0, 1, *each)
        is_jointed = (self._kinds >= Kind.TORSO) & (self._kinds <= Kind.LOWER_LIMB)
        amplitude = amplitude * (moves & ~is_jointed & chance.happens(0.6, *each[:2], 1))
        wave_vector, push = (length[..., None] * chance.direction(*each) for length in (frequency, amplitude))
        return torch.cat([wave_vector, chance.uniform(0, 7, *each, 1), push], 3).flatten(2)
