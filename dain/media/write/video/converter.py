"""Frames in the source's format to frames in the encoder's."""

import av

from dain.media.colour_conversion import ColourConverter
from dain.media.picture import PictureFormat
from dain.media.planes import FilterChain, copy_tags

from . import linear_light
from .encoding import Encoding
from .palette import with_palette


class Converter:
    """Each result depends on its own frame alone. `threads` is for the filters, and 0 stands for all cores."""

    def __init__(self, encoding: Encoding, source: PictureFormat, threads: int = 0) -> None:
        self._encoding, self._source, self._threads = encoding, source, threads
        self._colour = ColourConverter(source, encoding.colour_space) if encoding.colour_space else None
        self._chain: FilterChain | None = None

    def convert(self, frame: av.VideoFrame) -> av.VideoFrame:
        encoding, source = self._encoding, self._source
        if source.is_linear and not encoding.picture.is_linear:
            frame = linear_light.to_screen(frame, source, encoding.picture.layout.alpha, encoding.gamut)
        if self._colour:
            frame = self._colour.convert(frame)
        if encoding.filters:
            self._chain = self._chain or FilterChain(frame, encoding.filters, self._threads)
            (frame,) = self._chain.process(frame)
        if encoding.pixel_format == "pal8":
            frame = with_palette(frame)
        if encoding.picture.is_linear:
            if not source.is_linear:
                frame = linear_light.to_light(frame, source.transfer, encoding.picture)
            if encoding.options["format"] == "half":
                linear_light.round_to_half(frame, encoding.picture)
        copy_tags(encoding.picture, frame)
        return frame
