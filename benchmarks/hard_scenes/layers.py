"""Moves pictures, and lays them over each other. Positions need not be whole pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .scene import MIDDLE, Stage
from .textures import Frame

Cover = np.ndarray  # uint8 (H,W): how much of each pixel a layer hides
Mask = np.ndarray  # bool (H,W)


def translation(offset: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]])


def view(stage: Stage, picture: np.ndarray, placement: np.ndarray) -> np.ndarray:
    """A frame of the picture. `placement` is an affine 3x3 matrix from the picture's centre to the frame's."""
    matrix = translation(stage.size // 2) @ placement @ translation(-(np.array(picture.shape[1::-1]) // 2))
    return cv2.warpAffine(picture, matrix[:2], (stage.width, stage.height), flags=cv2.INTER_CUBIC)


def seen_in(stage: Stage, motions: Sequence[np.ndarray]) -> Mask:
    """Which pixels lie in any of some frames. Each motion is a homography from that frame to this, about the centre."""
    centre, whole = translation(stage.size // 2), np.ones((stage.height, stage.width), np.uint8)
    matrices = (centre @ motion @ np.linalg.inv(centre) for motion in motions)
    masks = [cv2.warpPerspective(whole, matrix, whole.shape[::-1], flags=cv2.INTER_NEAREST) for matrix in matrices]
    return np.any(masks, 0)


def neighbours(time: float) -> tuple[int, int]:
    return math.floor(time), math.ceil(time)


@dataclass
class Pan:
    """A picture or a cover that moves steadily. In the middle frame, its centre is `offset` from the frame's."""

    stage: Stage
    picture: np.ndarray
    velocity: np.ndarray
    offset: np.ndarray | float = 0

    @classmethod
    def textured(cls, stage: Stage, velocity: np.ndarray) -> "Pan":
        return cls(stage, stage.texture(*stage.span(velocity)), velocity)

    def at(self, time: float) -> np.ndarray:
        return view(self.stage, self.picture, translation(self.offset + self.velocity * (time - MIDDLE)))

    def seen(self, time: float) -> Mask:
        """A slanted pan has two corners that neither source frame shows."""
        return seen_in(self.stage, [translation(self.velocity * (time - frame)) for frame in neighbours(time)])


def painted(ground: Frame, cover: Cover, paint: Frame | Sequence[int]) -> Frame:
    """The ground under a colour or a picture."""
    result, where = ground.copy(), np.nonzero(cover)
    under, over = ground[where].astype(np.float32), np.broadcast_to(paint, ground.shape)[where]
    result[where] = (under + (over - under) * (cover[where][:, None] / np.float32(255))).round()
    return result


def speed(velocity: np.ndarray) -> str:
    return "({:.0f}, {:.0f}) px".format(*velocity.round() + 0)  # Adding 0 turns -0 into 0.
