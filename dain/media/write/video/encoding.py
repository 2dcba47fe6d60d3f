"""A chosen encoder with its settings, as plain data."""

import dataclasses
import os
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av

from dain.media.colour_conversion import Chromaticities, ColourSpace
from dain.media.containers import Container
from dain.media.picture import PictureFormat
from dain.media.planes import Filter, copy_tags

from . import codecs
from .priority import same_priority


class Pacing(NamedTuple):
    rate: Fraction
    time_base: Fraction
    constant: bool


@dataclass(frozen=True)
class Encoding:
    """All that it takes to make the same encoder again, for another segment or on another machine."""

    container: Container
    codec: str
    pixel_format: str
    picture: PictureFormat  # As encoded.
    filters: tuple[Filter, ...]  # From the working format to that.
    options: dict[str, str]
    pacing: Pacing
    colour_space: ColourSpace | None = None  # To which frames are converted before the filters.
    gamut: Chromaticities | None = None  # Of linear light that is converted to BT.709's on its way to a screen.
    header: bytes = b""  # What the encoder puts before the first frame. Segments join only if theirs are equal.
    card: int | None = None  # Where NVENC runs. It is no part of the job's identity.

    def on_card(self, card: int | None) -> "Encoding":
        return dataclasses.replace(self, card=card)

    def configure(self, context: av.VideoCodecContext) -> av.VideoCodecContext:
        os.environ.setdefault("SVT_LOG", "0")  # SVT-AV1 has no option to keep it off standard error.
        context.width, context.height, context.pix_fmt = self.picture.width, self.picture.height, self.pixel_format
        context.framerate, context.time_base = self.pacing.rate, self.pacing.time_base
        context.bit_rate = 0
        copy_tags(self.picture, context)
        if self.picture.pixel_aspect:
            context.sample_aspect_ratio = self.picture.pixel_aspect
        if self.container.is_mp4 or self.container.is_matroska:
            context.flags |= av.codec.context.Flags.global_header
        if self.container.is_mp4 and context.codec.canonical_name == "hevc":
            context.codec_tag = "hvc1"  # Apple's players refuse the default tag.
        context.thread_type = av.codec.context.ThreadType.AUTO
        on_card = self.card is not None and codecs.rules(self.codec).is_nvenc
        context.options = {**({"gpu": str(self.card)} if on_card else {}), **self.options}
        return context

    def opened_context(self) -> av.VideoCodecContext:
        context = self.new_context()
        with same_priority():
            context.open()
        return context

    def new_context(self) -> av.VideoCodecContext:
        return self.configure(av.Codec(self.codec, "w").create("video"))
