"""What it takes to make photos into a clip that people can watch: a length, a size and colours that players show."""

import dataclasses
import math
from fractions import Fraction

from dain.errors import InputError
from dain.media.containers import GIF, MXF, Container
from dain.media.metadata import Metadata
from dain.media.read.images.image_source import ImageSource
from dain.media.read.images.photo_source import PhotoSource
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Settings, Size
from dain.timing.clip_length import CLIP_RATE, spread_over_seconds

from .array_source import ArraySource

_PAIR_SECONDS = Fraction(2)
_MIN_HAND_HELD_STEPS = 4  # From one photo to the next. Fewer are a time-lapse, which aligning would only slow down.
_ANIMATION_SIZE, _PAIR_SIZE, _SEQUENCE_SIZE = Size(1280, 720), Size(1920, 1080), Size(3840, 2160)
_LARGEST_PLAYABLE = Size(4096, 2304)  # Level 5.2 of H.264, where most hardware decoders end.


def fit_images(source: Source, container: Container, settings: Settings, notices: Notices) -> Settings:
    """Fits a source of images to the output, and returns the settings that time it. A second call changes nothing."""
    if settings.max_size and not isinstance(source, PhotoSource):
        raise InputError("--max-size is for images other than EXR and DPX; a video keeps its size")
    if settings.seconds and not isinstance(source, ImageSource | ArraySource):
        raise InputError(f"--seconds is for images, and {source.name} is a video; change its length with --slow")
    is_pair_clip = isinstance(source, PhotoSource) and source.is_pair and container.muxer and _is_untimed(settings)
    if is_pair_clip and not settings.seconds:
        settings = dataclasses.replace(settings, seconds=_pair_seconds(settings, notices))
    if settings.seconds:
        assert source.frame_count
        settings = spread_over_seconds(settings, source.frame_count)
        if isinstance(source, ImageSource) and settings.input_fps:
            source.set_rate(settings.input_fps)
    if isinstance(source, PhotoSource):
        source.is_hand_held = _may_be_hand_held(source, settings)
        is_for_players = bool(container.muxer and not settings.lossless and (is_pair_clip or source.is_from_camera))
        _choose_size(source, container, settings, is_for_players, notices)
        if is_for_players:
            _choose_colours(source, container, settings, notices)
    return settings


def _is_untimed(settings: Settings) -> bool:
    """Whether the user has left open how long an image lasts."""
    return not (settings.input_fps or settings.ramp or settings.slow != 1 or settings.start or settings.end)


def _may_be_hand_held(source: PhotoSource, settings: Settings) -> bool:
    if not (settings.seconds and settings.fps):
        return False
    return source.is_pair or (source.is_from_camera and settings.fps / source.clock.rate >= _MIN_HAND_HELD_STEPS)


def _pair_seconds(settings: Settings, notices: Notices) -> Fraction:
    """A factor counts the steps from one photo to the other, so a large one makes the clip longer."""
    if settings.fps or settings.factor == Settings.factor:
        return _PAIR_SECONDS
    steps = math.ceil(settings.factor)
    seconds = max(_PAIR_SECONDS, (2 * steps if settings.loop else steps + 1) / CLIP_RATE)
    notices.add(
        f"two photos have no frame rate for --factor to multiply, so made {float(seconds):.3g} s at {CLIP_RATE} frames"
        " a second; --seconds sets the length, and --input-fps gives the photos a rate"
    )
    return seconds


def _choose_size(
    source: PhotoSource, container: Container, settings: Settings, is_for_players: bool, notices: Notices
) -> None:
    size, limit = source.full_size, settings.max_size
    if is_for_players and not limit:
        if container.is_animation:
            limit = _ANIMATION_SIZE if settings.seconds or _scale(size, _LARGEST_PLAYABLE) < 1 else None
        elif source.is_pair and settings.seconds:
            limit = _PAIR_SIZE
        elif _scale(size, _LARGEST_PLAYABLE) < 1:
            limit = _SEQUENCE_SIZE
    scale = _scale(size, limit) if limit else 1
    fitted = Size(*(max(1, round(side * scale)) for side in size))
    if container.muxer and not container.is_animation and (is_for_players or scale < 1):  # 4:2:0 has even sides.
        fitted = Size(*(side - side % 2 or side for side in fitted))
    if scale < 1 and not settings.max_size:
        notices.add(f"scaled the photos from {size} to {fitted}; --max-size sets another limit")
    elif scale == 1 and fitted != size:
        notices.add(f"cropped the photos from {size} to {fitted}, as players need even sides")
    source.resize(fitted)


def _scale(size: Size, limit: Size) -> Fraction:
    """The scale at which a size fits the limit, either way up."""
    return min(Fraction(1), *map(Fraction, sorted(limit), sorted(size)))


def _choose_colours(source: PhotoSource, container: Container, settings: Settings, notices: Notices) -> None:
    """Viewers of WebP and APNG read an ICC profile. Most players of video and GIF do not."""
    if container.is_animation and container != GIF:
        return
    if not (settings.codec or settings.encoder_options or container in (MXF, GIF)):
        depth = source.picture.layout.depth
        source.use_8_bit_colour()
        if source.picture.layout.depth < depth:
            notices.add(f"converted {depth} bits to 8, which every player shows; --codec hevc keeps 10")
    if not ((container.is_mp4 or container.is_matroska) and source.tag_display_p3()) and source.convert_to_srgb():
        notices.add(f"converted the photos' colours to sRGB, as most players of {container.label} ignore ICC profiles")
    if container.is_matroska:  # It holds no profile, and the pictures no longer need one.
        source.metadata = Metadata()
