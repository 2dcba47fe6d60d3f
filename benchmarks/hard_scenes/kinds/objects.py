"""Small or thin objects that cross a picture. They cover too few pixels to show in a frame's PSNR."""

import cv2
import numpy as np

from ..layers import Cover, Pan, neighbours, painted, speed
from ..measures import KEPT, SPECKS, count_specks, distance, kept_pixels, share_kept, solid
from ..scene import FRAMES, MIDDLE, Measures, Moment, Scene, Stage
from ..textures import Frame

_COLOURS = np.array([(250, 250, 250), (225, 240, 70), (250, 140, 30), (210, 45, 35), (15, 15, 15)], np.uint8)


def ball(stage: Stage) -> Scene:
    """It is 6 to 16 px wide at every size of frame. Half of all balls fall as they fly."""
    ground, diameter = _ground(stage), stage.between(6, 16)
    velocity, offset = _crossing(stage, stage.velocity(16, 72) * stage.scale**0.5, diameter)
    gravity = np.array([0, stage.random.integers(2) * stage.between(0, 3) * stage.scale**0.5])
    places, colour = (stage.size // 2 + offset)[None], _colour(stage, ground, offset)
    description = f"{diameter:.0f} px wide, moving {speed(velocity)} over {speed(ground.velocity)}"
    return _discs(description, ground, places, velocity[None], gravity, np.array([diameter]), colour)


def particles(stage: Stage) -> Scene:
    """Snow or sparks: each has its own straight line, within a quarter of their common velocity."""
    ground, random = _ground(stage), stage.random
    ground.picture = cv2.convertScaleAbs(ground.picture, alpha=stage.between(0.4, 0.75))
    wind = stage.velocity(10, 26) * stage.scale**0.5
    span = np.array(stage.span(np.abs(wind) + np.hypot(*wind) / 4))
    count = round(span.prod() / (stage.between(1500, 6000) * stage.scale))
    places = (random.random((count, 2)) - 0.5) * span + stage.size // 2
    velocities = wind + random.uniform(-0.25, 0.25, (count, 2)) * np.hypot(*wind)
    diameters = stage.between(4, 7) * random.uniform(0.85, 1.15, count)
    description = f"{diameters.mean():.0f} px wide, moving {speed(wind)} over {speed(ground.velocity)}"
    return _discs(description, ground, places, velocities, np.zeros(2), diameters, _COLOURS[random.integers(3)])


def pole(stage: Stage) -> Scene:
    ground, width = _ground(stage), stage.between(4, 14) * stage.scale**0.5
    length, lean = round(stage.between(0.3, 0.8) * stage.height), stage.between(-20, 20) * stage.random.integers(2)
    cover = np.zeros((length + 32, length + 32), np.uint8)
    corners = cv2.boxPoints(((len(cover) / 2, len(cover) / 2), (width, length), lean))
    cv2.fillConvexPoly(cover, corners.round().astype(np.int32), 255, cv2.LINE_AA)
    sideways = np.array([stage.between(24, 72) * stage.sign(), stage.between(-4, 4)]) * stage.scale**0.75
    moving = Pan(stage, cover, *_crossing(stage, sideways, width))
    return _solid_object(f"{width:.0f} px wide", ground, moving, _colour(stage, ground, moving.offset))


def square(stage: Stage) -> Scene:
    """A textured square that moves by up to twice its side."""
    ground, side = _ground(stage), round(stage.between(20, 80) * stage.scale)
    cover = np.full((side, side), 255, np.uint8)
    moving = Pan(stage, cover, *_crossing(stage, stage.velocity(0.8 * side, 2 * side), side))
    return _solid_object(f"{side} px wide", ground, moving, stage.texture(side + 4, side + 4))


def _ground(stage: Stage) -> Pan:
    """One in four stands still."""
    return Pan.textured(stage, stage.velocity(2, 16) * stage.scale * (stage.random.random() < 0.75))


def _crossing(stage: Stage, velocity: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The velocity, slowed if need be, and an offset from the centre, with which an object stays in the frame."""
    room = 0.9 * stage.size - side
    velocity = velocity / max(1, *(np.abs(velocity) * (FRAMES - 1) / room))
    return velocity, (room - np.abs(velocity) * (FRAMES - 1)) * stage.random.uniform(-0.5, 0.5, 2)


def _colour(stage: Stage, ground: Pan, offset: np.ndarray | float) -> np.ndarray:
    """One of the two that stand out most where the object is in the middle frame."""
    behind = cv2.getRectSubPix(ground.picture, (65, 65), (np.array(ground.picture.shape[1::-1]) / 2 + offset).tolist())
    contrasts = [np.quantile(distance(behind, colour), 0.2) for colour in _COLOURS]
    return _COLOURS[stage.random.choice(np.argsort(contrasts)[-2:])]


def _solid_object(description: str, ground: Pan, cover: Pan, paint: np.ndarray) -> Scene:
    """`paint` is a colour, or a picture that moves with the cover."""

    def at(time: float) -> Moment:
        bare, covered = ground.at(time), cover.at(time)
        surface = paint if paint.ndim == 1 else Pan(cover.stage, paint, cover.velocity, cover.offset).at(time)
        picture = painted(bare, covered, surface)
        return Moment(picture, lambda new: share_kept(new, picture, bare, covered))

    return Scene(f"{description}, moving {speed(cover.velocity)} over {speed(ground.velocity)}", at)


def _discs(
    description: str,
    ground: Pan,
    places: np.ndarray,
    velocities: np.ndarray,
    gravity: np.ndarray,
    diameters: np.ndarray,
    colour: np.ndarray,
) -> Scene:
    """A disc is kept if over half of its pixels are. It counts if it can be seen, and lies in both source frames."""
    size, reach = ground.stage.size, int(diameters.max() / 2) + 2
    around = np.stack(np.meshgrid(*[np.arange(-reach, reach + 1)] * 2), -1).reshape(-1, 2)

    def centres(time: float) -> np.ndarray:
        return places + velocities * (time - MIDDLE) + gravity * (time - MIDDLE) ** 2 / 2

    def is_inside(time: float) -> np.ndarray:
        return ((centres(time) >= reach) & (centres(time) < size - 1 - reach)).all(1)

    def at(time: float) -> Moment:
        # For each disc, the pixels of a square around it, and how much of each it covers.
        points = centres(time).round().astype(int)[:, None] + around
        outside = np.linalg.norm(points - centres(time)[:, None], axis=2) - diameters[:, None] / 2
        covers = (255 * (0.5 - outside).clip(0, 1) * ((points >= 0) & (points < size)).all(2)).astype(np.uint8)
        pixels = tuple(points.clip(0, size - 1).T[::-1].transpose(0, 2, 1))
        cover: Cover = np.zeros(size[::-1], np.uint8)
        np.maximum.at(cover, pixels, covers)
        bare = ground.at(time)
        picture = painted(bare, cover, colour)

        def score(new: Frame) -> Measures:
            own = solid(covers)
            kept, visible = ((each & own).sum(1) for each in kept_pixels(new[pixels], picture[pixels], bare[pixels]))
            counts = (2 * visible > own.sum(1)) & np.all([is_inside(frame) for frame in neighbours(time)], 0)
            # A disc that is missing is no speck, but one in the wrong place is.
            elsewhere = ground.seen(time) & (cv2.dilate(cover, np.ones((3, 3), np.uint8)) == 0)
            share = {KEPT: 100 * np.mean((2 * kept > visible)[counts])} if counts.any() else {}
            return share | {SPECKS: count_specks(new, picture, elsewhere)}

        return Moment(picture, score)

    return Scene(description, at)
