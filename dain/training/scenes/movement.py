"""How the layers of a scene move: free ones by a shift, a turn and a strain, and limbs about their joints."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from dain.training.chance import Chance
from dain.training.scenes.compositing import Poses
from dain.training.scenes.shapes import JOINTS_AT, Kind


class Role(NamedTuple):
    """A layer that moves freely."""

    kind: Kind
    presence: float  # its chance to be in a scene
    own_speed: float  # against the camera, as a multiple of the scene's speed
    dash_chance: float  # in a scene with action
    dash_speed: float  # pixels a frame, at most
    spin: float  # radians a frame, at most


ROLES = (
    Role(Kind.BACKGROUND, 1, 0, 0, 0, 0),
    Role(Kind.BODY, 0.65, 0.8, 0.4, 120, 0.2),
    Role(Kind.TORSO, 0.55, 0.7, 0.3, 80, 0.15),
    Role(Kind.BODY, 0.35, 0.9, 0.5, 120, 0.3),
    Role(Kind.STRANDS, 0.35, 0.6, 0.25, 56, 0.05),
    Role(Kind.SWARM, 0.3, 1.4, 0.7, 72, 0.05),
    Role(Kind.OBJECT, 0.6, 1.2, 0.9, 112, 0.9),
    Role(Kind.OBJECT, 0.6, 1.2, 0.9, 72, 0.9),
)
TORSO = 2
# The free layers come first, then four upper limbs, then their lower ones. Limbs are arm, leg, arm, leg; the first two
# are on the far side.
FREE, LIMBS = len(ROLES), 4
BACK_TO_FRONT = (0, 1, 8, 12, 9, 13, TORSO, 11, 15, 10, 14, 3, 4, 5, 6, 7)
_ACTION_SHARE = 0.5  # of scenes, in which some layers dash across the rest, however slow that is
_RIGID_SHARE = 0.3


class Movement(NamedTuple):
    """Tensors are (scenes, layers, K), at the middle frame and per frame."""

    speed: Tensor  # (scenes,1,1): the scale of all that moves
    is_rigid: Tensor  # (scenes,1,1): the background only shifts, as in a pan or a scroll
    moves: Tensor  # 1, for the free layers: false for a background before a still camera
    centre: Tensor  # 2, for the free layers
    shift: Tensor  # 2, for the free layers
    angle: Tensor  # 1
    turn: Tensor  # 1
    strain: Tensor  # 4, row by row
    curvature: Tensor  # (scenes,1,2): half of the camera's acceleration

    def poses(self, t: Tensor, times: Tensor, lengths: Tensor) -> Poses:
        """At `times`, (scenes,T), since the middle frame at t. `lengths` are the torso's and the upper limbs'."""
        time = times[:, :, None, None]
        angle = self.angle[:, None] + time * self.turn[:, None]
        cosine, sine = angle.cos(), angle.sin()
        xx, xy, yx, yy = (time * self.strain[:, None]).split(1, 3)
        along = torch.cat([cosine * (1 + xx) - sine * yx, sine * (1 + xx) + cosine * yx], 3)
        across = torch.cat([cosine * xy - sine * (1 + yy), sine * xy + cosine * (1 + yy)], 3)

        since_first = time + t.view(-1, 1, 1, 1)
        free = (
            self.centre[:, None]
            + time * self.shift[:, None]
            + since_first * (since_first - 1) * self.curvature[:, None]
        )
        torso, to_hips = free[:, :, TORSO, None], JOINTS_AT * lengths[:, None, :1] * along[:, :, TORSO, None]
        upper = torch.cat([torso - to_hips, torso + to_hips] * 2, 2)
        lower = upper + lengths[:, None, 1:] * along[:, :, FREE : FREE + LIMBS]
        matrix = torch.stack([along, across], 4).flatten(3)
        return Poses(torch.cat([free, upper, lower], 2), matrix, time.expand_as(angle))


class Mover:
    def __init__(self, chance: Chance, size: int, accelerates: bool) -> None:
        self._chance, self._size = chance, size
        self._accelerating_share = 0.25 * accelerates
        columns = torch.tensor([role[2:] for role in ROLES], device=chance.device).split(1, 1)
        self._own_speed, self._dash_chance, dash_speed, self._spin = columns
        self._dash_speed = dash_speed.clamp(max=size // 2)
        self._index = torch.arange(FREE, device=chance.device)[:, None]

    def __call__(self, scenes: int) -> Movement:
        chance, size, index = self._chance, self._size, self._index
        scene, each = (scenes, 1, 1), (scenes, FREE, 1)
        usual, large = chance.log_uniform(2.2, 44, *scene), chance.uniform(40, 128, *scene)
        is_rigid = chance.happens(_RIGID_SHARE, *scene)
        speed = torch.where(chance.happens(torch.where(is_rigid, 0.3, 0.12), *scene), large, usual).clamp(
            max=0.5 * size
        )
        camera_moves = chance.happens(0.75, *scene)
        moves = camera_moves | (index > 0)
        heading = chance.direction(scenes, 1)
        is_level = is_rigid & chance.happens(0.5, *scene)  # Most pans and scrolls run along one axis.
        heading = torch.where(is_level, (heading.abs() > 0.7071) * heading.sign(), heading)
        camera = camera_moves * speed * chance.uniform(0.01, 1, *scene).sqrt() * heading
        accelerates = camera_moves & chance.happens(self._accelerating_share, *scene)
        curvature = accelerates * (speed / 3).clamp(max=12) * chance.uniform(0, 1, *scene) * chance.direction(scenes, 1)

        own = speed.clamp(max=50) * self._own_speed * chance.uniform(0, 1, *each)
        dashes = chance.happens(_ACTION_SHARE, *scene) & chance.happens(self._dash_chance, *each)
        own = torch.where(dashes, self._dash_speed * chance.log_uniform(0.25, 1, *each), own)
        shift = camera + own * chance.direction(scenes, FREE)
        centre = torch.where(index == 0, size / 2, chance.uniform(0.08, 0.92, scenes, FREE, 2) * size)

        upright = torch.where(
            index == TORSO, math.pi / 2 + 0.5 * chance.normal(*each), chance.uniform(-0.1, 0.1, *each)
        )
        angle = upright * chance.happens(0.8, *each)
        turn = (
            chance.happens(0.35, *each) * self._spin * chance.uniform(-1, 1, *each) * chance.uniform(0, 1, *each).sqrt()
        )
        stretch = (speed / 200).clamp(max=0.07) * torch.where(chance.happens(0.25, *each) & (index > 0), 2, 1)
        stretch = moves * stretch * chance.uniform(0, 1, *each) * chance.happens(0.8, *each)
        may_deform = ~is_rigid | (index > 0)
        turn, strain = may_deform * turn, may_deform * stretch * chance.normal(scenes, FREE, 4).clamp(-2, 2)

        limbs = self._limbs(angle[:, TORSO, None], turn[:, TORSO, None])
        angle, turn, strain = (torch.cat(parts, 1) for parts in zip((angle, turn, strain), limbs, strict=True))
        return Movement(speed, is_rigid, moves, centre, shift, angle, turn, strain, curvature)

    def _limbs(self, torso_angle: Tensor, torso_turn: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Angles, turns and strains. In a stride, the two sides swing against each other and cross."""
        chance, scenes = self._chance, len(torso_angle)
        side, each = (scenes, 2, 1), (scenes, LIMBS, 1)
        swing = chance.log_uniform(0.05, 0.8, scenes, 1, 1)
        far_angle, far_turn = chance.normal(*side), swing * chance.uniform(-1, 1, *side)
        strides = chance.happens(0.6, scenes, 1, 1)
        near_angle = torch.where(strides, far_angle + 0.4 * chance.normal(*side), 1.5 * chance.normal(*side))
        near_turn = torch.where(strides, -far_turn, swing * chance.uniform(-1, 1, *side))
        upper_angle = torso_angle + torch.cat([far_angle, near_angle], 1)
        upper_turn = torso_turn + torch.cat([far_turn, near_turn], 1)
        lower_angle = upper_angle + chance.uniform(-1.3, 1.3, *each)
        lower_turn = upper_turn + 0.6 * swing * chance.uniform(-1, 1, *each)
        # A limb that swings towards the camera gets shorter.
        foreshortening = 0.4 * swing * chance.uniform(-1, 1, scenes, 2 * LIMBS, 1)
        strain = torch.nn.functional.pad(foreshortening, (0, 3))
        return torch.cat([upper_angle, lower_angle], 1), torch.cat([upper_turn, lower_turn], 1), strain
