"""The whole picture moves far. Pixels that neither source frame shows are not scored."""

from collections.abc import Callable

import cv2
import numpy as np

from ..layers import Pan, neighbours, seen_in, speed, translation, view
from ..measures import PSNR, psnr
from ..scene import FRAMES, MIDDLE, Moment, Scene, Stage
from ..textures import Frame

Placement = Callable[[float], np.ndarray]  # From a time to the homography from the world to that frame.


def whip_pan(stage: Stage) -> Scene:
    pan = Pan.textured(stage, stage.velocity(0.08, 0.25) * stage.size)

    def at(time: float) -> Moment:
        picture = pan.at(time)
        return Moment(picture, lambda new: {PSNR: psnr(new, picture, pan.seen(time))})

    return Scene(f"moves {speed(pan.velocity)}", at)


def shake(stage: Stage) -> Scene:
    """The camera rolls one way and then back, and jumps about."""
    roll, jump = stage.between(2, 12), stage.between(0.04, 0.13) * stage.width
    poses = []
    for frame in range(FRAMES):
        turn = cv2.getRotationMatrix2D((0, 0), roll / 2 * (-1) ** frame, 1)
        poses.append(translation(stage.velocity(0.4 * jump, 0.6 * jump)) @ np.vstack([turn, [0, 0, 1]]))
    margin = round(1.3 * jump + 0.11 * stage.width) + 8
    world = stage.texture(stage.width + margin, stage.height + margin)

    def placement(time: float) -> np.ndarray:
        before, after = neighbours(time)
        return poses[before] + (poses[after] - poses[before]) * (time - before)

    at = _filmed(stage, placement, lambda time: view(stage, world, placement(time)))
    return Scene(f"rolls {roll:.0f}° and jumps up to {1.2 * jump:.0f} px", at, is_smooth=False)


def zoom(stage: Stage) -> Scene:
    growth = stage.between(1.08, 1.4) ** stage.sign()
    target, widest = stage.random.uniform(-0.2, 0.2, 2) * stage.size, 0 if growth > 1 else FRAMES - 1
    world = stage.texture(stage.width + 8, stage.height + 8)

    def placement(time: float) -> np.ndarray:
        enlargement = growth ** (time - widest)
        return translation(target) @ np.diag([enlargement, enlargement, 1]) @ translation(-target)

    return Scene(f"grows {growth:.2f} times", _filmed(stage, placement, lambda t: view(stage, world, placement(t))))


def game_turn(stage: Stage) -> Scene:
    """A camera with a wide view looks down, and turns about the vertical."""
    field, pitch, turn = stage.between(70, 100), stage.between(0, 50), stage.between(4, 12) * stage.sign()
    focal = stage.width / 2 / np.tan(np.radians(field / 2))
    vertical = np.array([0, np.cos(np.radians(pitch)), np.sin(np.radians(pitch))])
    world = stage.texture(round(3.4 * focal), round(2.6 * focal))

    def placement(time: float) -> np.ndarray:
        return np.diag([focal, focal, 1]) @ cv2.Rodrigues(vertical * np.radians(turn) * (time - MIDDLE))[0]

    def film(time: float) -> Frame:
        # The world is a stereographic map of all directions. A flat one would alias at the sides of a wide view.
        across, down = (np.arange(side, dtype=np.float32) - side // 2 for side in (stage.width, stage.height))
        to_rays = np.linalg.inv(placement(time)).astype(np.float32)
        x, y, z = (row[0] * across + (row[1] * down + row[2])[:, None] for row in to_rays)
        stretch = np.float32(2 * focal) / (z + np.sqrt(x * x + y * y + z * z))
        return cv2.remap(world, x * stretch + world.shape[1] // 2, y * stretch + len(world) // 2, cv2.INTER_CUBIC)

    return Scene(f"a {field:.0f}° view, {pitch:.0f}° down, turns {turn:.0f}°", _filmed(stage, placement, film))


def sliding_bands(stage: Stage) -> Scene:
    """Two to six bands slide along their length, each the other way from the one before."""
    count, axis = int(stage.random.integers(2, 7)), int(stage.random.random() < 0.25)
    speeds = stage.random.uniform(0.03, 0.12, count) * stage.size[axis] * (-1) ** np.arange(count) * stage.sign()
    along = np.eye(2)[axis]
    world = stage.texture(*stage.span(along * np.abs(speeds).max()))
    pans = [Pan(stage, world, along * each) for each in speeds]

    def at(time: float) -> Moment:
        bands = [np.array_split(pan.at(time), count, axis)[band] for band, pan in enumerate(pans)]
        picture = np.concatenate(bands, axis)
        return Moment(picture, lambda new: {PSNR: psnr(new, picture, np.ones(picture.shape[:2], bool))})

    return Scene(f"bands move {', '.join(f'{each:.0f}' for each in speeds)} px {('across', 'down')[axis]}", at)


def _filmed(stage: Stage, placement: Placement, film: Callable[[float], Frame]) -> Callable[[float], Moment]:
    def at(time: float) -> Moment:
        picture = film(time)
        motions = [placement(time) @ np.linalg.inv(placement(frame)) for frame in neighbours(time)]
        return Moment(picture, lambda new: {PSNR: psnr(new, picture, seen_in(stage, motions))})

    return at
