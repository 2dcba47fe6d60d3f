"""Repeating patterns, which fit in several places, and fine lines, on which a method may draw specks."""

import cv2
import numpy as np

from ..layers import Cover, Pan, painted, speed
from ..measures import PSNR, SPECKS, count_specks, psnr
from ..scene import Measures, Moment, Scene, Stage
from ..textures import Frame


def stairs(stage: Stage) -> Scene:
    """The steps move by over half of their period, so only the picture beside them tells which way."""
    period = stage.between(10, 30) * stage.scale**0.5
    pan = Pan.textured(stage, np.array([stage.between(-0.2, 0.2), stage.between(0.55, 1.4) * stage.sign()]) * period)
    height, width = pan.picture.shape[:2]
    shades = cv2.GaussianBlur(215 - 150 * (np.arange(height)[:, None] / period % 1), (1, 5), 0.7)
    area, half = np.zeros((height, width), np.uint8), round(stage.between(0.15, 0.32) * stage.width)
    steps = np.s_[:, width // 2 - half : width // 2 + half]
    area[steps], pan.picture[steps] = 255, 0.92 * shades[..., None] + 0.08 * pan.picture[steps]
    return _scene(f"steps {period:.0f} px apart", pan, area)


def tiles(stage: Stage) -> Scene:
    """A grid over a faint picture moves by less than half of its period."""
    period = stage.between(6, 32) * stage.scale**0.5
    pan = Pan.textured(stage, stage.velocity(0.5, 0.35 * period))
    thickness = stage.between(1, 1 + period / 10)
    down, across = (_stripes(side, period, thickness) for side in pan.picture.shape[:2])
    faint = cv2.convertScaleAbs(pan.picture, alpha=stage.between(0.05, 0.3), beta=160)
    pan.picture = painted(faint, np.maximum(down[:, None], across), (30, 30, 30))
    return _scene(f"lines {period:.0f} px apart", pan)


def fence(stage: Stage) -> Scene:
    period = stage.between(12, 40) * stage.scale**0.5
    pan = Pan.textured(stage, np.array([stage.between(0.55, 1.4) * stage.sign(), stage.between(-0.1, 0.1)]) * period)
    posts = np.zeros(pan.picture.shape[:2], np.uint8)
    top, bottom = (round(len(posts) * stage.between(*shares)) for shares in ((0.15, 0.45), (0.8, 1)))
    posts[top:bottom] = _stripes(posts.shape[1], period, period * stage.between(0.15, 0.4))
    pan.picture = painted(pan.picture, posts, [(235, 235, 235), (25, 25, 25)][stage.random.integers(2)])
    return _scene(f"posts {period:.0f} px apart", pan)


def line_art(stage: Stage) -> Scene:
    """Flat shapes with outlines, and short strokes among them."""
    velocity, random = stage.velocity(1, 16) * stage.scale, stage.random
    width, height = stage.span(velocity)
    drawing = np.full((height, width, 3), random.integers(170, 250, 3), np.uint8)
    for index in range(round(400 * stage.scale)):
        is_shape, centre = index < 40 * stage.scale, random.integers([width, height]).tolist()
        axes = np.ceil(random.uniform(0.2, 1, 2) * (90 if is_shape else 14) * stage.scale**0.5).astype(int).tolist()
        arc = centre, axes, stage.between(0, 360), 0, 360 if is_shape else stage.between(40, 200)
        if is_shape:
            cv2.ellipse(drawing, *arc, random.integers(110, 255, 3).tolist(), cv2.FILLED)
        cv2.ellipse(drawing, *arc, (20, 20, 20), int(random.integers(1, 3)), cv2.LINE_AA)
    return _scene("a drawing", Pan(stage, drawing, velocity))


def _stripes(length: int, period: float, thickness: float) -> Cover:
    from_middle = np.abs(np.arange(length) % period - period / 2)
    return (255 * ((thickness / 2 - from_middle) / 1.5 + 0.5).clip(0, 1)).astype(np.uint8)


def _scene(description: str, pan: Pan, area: Cover | None = None) -> Scene:
    """`area` is the part of the moving picture that is scored, if not all of it."""

    def at(time: float) -> Moment:
        picture = pan.at(time)

        def score(new: Frame) -> Measures:
            where = pan.seen(time)
            if area is not None:
                where &= Pan(pan.stage, area, pan.velocity).at(time) > 127
            return {PSNR: psnr(new, picture, where), SPECKS: count_specks(new, picture, where)}

        return Moment(picture, score)

    return Scene(f"{description}, moving {speed(pan.velocity)}", at)
