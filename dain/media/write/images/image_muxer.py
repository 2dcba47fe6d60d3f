"""Still pictures to a folder, one file each."""

import dataclasses
from pathlib import Path

import av

from dain.media.containers import DPX, EXR
from dain.media.formats import icc
from dain.media.naming import NumberedName
from dain.media.source import TrackReader
from dain.media.write.kept_metadata import drop_captions, kept_metadata
from dain.media.write.muxer import Muxer, OutputPlan, drop_tracks
from dain.media.write.text.timecode_tags import timecode_tags
from dain.notices import Notices

from .image_headers import complete_dpx, complete_exr

_COMPLETERS = {EXR: complete_exr, DPX: complete_dpx}
_PROFILE_EMBEDDERS = {
    "png": icc.embed_in_png,
    "mjpeg": icc.embed_in_jpeg,
    "tiff": icc.embed_in_tiff,
    "bmp": icc.embed_in_bmp,
}


class ImageMuxer(Muxer):
    def __init__(
        self,
        folder: Path,
        names: NumberedName,
        first: int,
        plan: OutputPlan,
        reader: TrackReader | None,
        notices: Notices,
    ) -> None:
        self._folder = folder
        self._names = names
        self._first, self._written = first, 0
        self._plan = plan
        self.context = plan.encoding.new_context()
        self.context.open()
        folder.mkdir(exist_ok=True)
        drop_tracks(reader, "images", notices)
        self._timecode_tags = timecode_tags(plan.source, plan.encoding, notices)
        self._icc_profile = kept_metadata(plan.source, plan.encoding, notices).icc_profile
        drop_captions(plan.source, plan.encoding, notices)
        if not plan.encoding.pacing.constant:
            notices.add("the frame rate varies, and images hold no times; --fps spaces them evenly")

    def write(self, packet: av.Packet) -> None:
        image, (timecode, reel) = bytes(packet), self._timecode_tags
        if complete := _COMPLETERS.get(self._plan.encoding.container):
            timecode = timecode and dataclasses.replace(timecode, frames=timecode.frames + self._written)
            image = complete(image, self._plan, timecode, reel)
        if self._icc_profile:
            image = self._with_profile(image, self._icc_profile)
        (self._folder / self._names.format(self._first + self._written)).write_bytes(image)
        self._written += 1

    def _with_profile(self, image: bytes, profile: bytes) -> bytes:
        codec, picture = self.context.codec.canonical_name, self._plan.encoding.picture
        if codec == "webp":
            has_alpha = self._plan.source.picture.layout.alpha
            return icc.embed_in_webp(image, profile, (picture.width, picture.height), has_alpha)
        return _PROFILE_EMBEDDERS[codec](image, profile)

    def finish(self) -> None:
        """Each image is complete once it is written."""

    def close(self) -> None:
        """No file stays open."""
