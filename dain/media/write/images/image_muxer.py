"""Still pictures to a folder, one file each."""

import dataclasses
from pathlib import Path

import av

from dain.media.containers import DPX, EXR
from dain.media.naming import NumberedName
from dain.media.source import TrackReader
from dain.media.write.muxer import Muxer, OutputPlan, drop_tracks
from dain.media.write.text.labels import output_labels
from dain.notices import Notices

from .image_headers import complete_dpx, complete_exr

_COMPLETERS = {EXR: complete_exr, DPX: complete_dpx}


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
        self._labels = output_labels(plan.source, plan.encoding, notices)
        if not plan.encoding.pacing.constant:
            notices.add("the frame rate varies, and images hold no times; --fps spaces them evenly")

    def write(self, packet: av.Packet) -> None:
        image, (timecode, reel) = bytes(packet), self._labels
        if complete := _COMPLETERS.get(self._plan.encoding.container):
            timecode = timecode and dataclasses.replace(timecode, frames=timecode.frames + self._written)
            image = complete(image, self._plan, timecode, reel)
        (self._folder / self._names.format(self._first + self._written)).write_bytes(image)
        self._written += 1

    def finish(self) -> None:
        """Each image is complete once it is written."""

    def close(self) -> None:
        """No file stays open."""
