"""A pan under changing light. Any brightness between the two source frames' is right, if it is even."""

import cv2
import numpy as np

from ..layers import Pan, neighbours, speed
from ..measures import PSNR, psnr, relit_like
from ..scene import FRAMES, Measures, Moment, Scene, Stage
from ..textures import Frame

_LEVELS = np.arange(256)


def flash(stage: Stage) -> Scene:
    dim, gain, offset = stage.between(0.25, 0.6), stage.between(1.8, 4), stage.between(0, 50)
    curves = np.tile(dim * _LEVELS, (FRAMES, 1))
    curves[stage.random.integers(1, FRAMES - 1)] = gain * dim * _LEVELS + offset
    return _lit_pan(stage, f"one frame is {gain:.1f} times as bright, plus {offset:.0f}", curves)


def strobe(stage: Stage) -> Scene:
    dim = stage.between(0.15, 0.5)
    gains = np.where(np.arange(FRAMES) % 2 == stage.random.integers(2), dim, 1)
    return _lit_pan(stage, f"every second frame has {dim:.2f} of the light", np.outer(gains, _LEVELS))


def fade(stage: Stage) -> Scene:
    """In or out, and one in four with white."""
    step, blank = stage.between(0.06, 0.2), 255 * (stage.random.random() < 0.25)
    shares = (stage.between(0.05, 1 - step * (FRAMES - 1)) + step * np.arange(FRAMES))[:: stage.sign()]
    return _lit_pan(stage, f"fades by {step:.2f} with level {blank}", blank + np.outer(shares, _LEVELS - blank))


def _lit_pan(stage: Stage, description: str, curves: np.ndarray) -> Scene:
    """`curves` holds each frame's tone curve."""
    pan = Pan.textured(stage, stage.velocity(4, 36) * stage.scale)

    def at(time: float) -> Moment:
        unlit, pair = pan.at(time), curves[list(neighbours(time))].clip(0, 255)

        def score(new: Frame) -> Measures:
            return {PSNR: psnr(new, relit_like(new, unlit, pair), pan.seen(time))}

        curve = pair[0] + (pair[1] - pair[0]) * (time % 1)
        return Moment(cv2.LUT(unlit, curve.round().astype(np.uint8)), score)

    return Scene(f"{description}, moving {speed(pan.velocity)}", at)
