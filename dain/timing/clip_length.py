"""The timing that makes images into a clip of a given length."""

import dataclasses
from fractions import Fraction

from dain.options import Settings

CLIP_RATE = Fraction(30)


def spread_over_seconds(settings: Settings, images: int) -> Settings:
    """Puts `seconds` in terms of the other settings. The first frame is the first image, and the last is the last.

    A loop also needs time to come back to its first image.
    """
    assert settings.seconds
    rate = settings.fps or CLIP_RATE
    frames = max(2, round(settings.seconds * rate))
    if settings.loop or images == 1:
        return dataclasses.replace(settings, fps=rate, input_fps=images * rate / frames, last="hold")
    return dataclasses.replace(settings, fps=rate, input_fps=(images - 1) * rate / (frames - 1), last="stop")
