"""Where each track of an output starts and ends, and how many packets it has: as planned, and as read back."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from dain.cancellation import check_cancelled

from .containers import WEBP, Container
from .ffmpeg import TAG_OPTIONS, file_url, is_cover
from .formats import webp

# Matroska delays all its tracks alike, so that none starts before 0.
_LONGEST_COMMON_DELAY = 0.25
_LONGEST_PACKET = 1.0
_EMPTY_CUE_BYTES = 2  # MP4 fills the time between two cues with such.
_KINDS = ("video", "audio", "subtitle")


@dataclass
class Extent:
    """Times are the output's, in seconds. A plan may leave the count open, and says how far times may be off."""

    kind: str
    label: str = ""
    start: float = math.inf
    end: float = -math.inf
    count: int = 0
    is_counted: bool = True
    slack: float = 0
    longest_packet: float = 0

    def add(self, start: float, end: float) -> None:
        self.start, self.end, self.count = min(self.start, start), max(self.end, end), self.count + 1
        self.longest_packet = max(self.longest_packet, min(end - start, _LONGEST_PACKET))


def is_empty_cue(packet: av.Packet) -> bool:
    return len(bytes(packet).strip()) <= _EMPTY_CUE_BYTES  # WebM's reader drops the line ends after a text.


def _open(file: Path | BinaryIO, kind: Container) -> InputContainer:
    source = file_url(file) if isinstance(file, Path) else file
    options = {} if kind.is_animation else {"fflags": "+noparse"}  # Only its parser tells a GIF's frames apart.
    return av.open(source, "r", kind.muxer if kind.is_animation else None, container_options=options, **TAG_OPTIONS)


def read_timecode_text(file: Path | BinaryIO, kind: Container) -> str | None:
    with _open(file, kind) as container:
        tags = container.metadata | container.streams.video[0].metadata
        return next((value for key, value in tags.items() if key.lower() == "timecode"), None)


def _webp_extent(file: Path | BinaryIO) -> Extent:
    extent = Extent("video")
    with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as content:
        edges = itertools.accumulate((ticks for ticks, _ in webp.frames(content)), initial=0)
        for start, end in itertools.pairwise(edges):
            extent.add(float(start * webp.TICK), float(end * webp.TICK))
    return extent


def read_extents(file: Path | BinaryIO, kind: Container) -> list[Extent]:
    """Of an output's video, sound and subtitles, by its packets as they are stored."""
    if kind == WEBP:
        return [_webp_extent(file)]
    with _open(file, kind) as container:
        streams = [stream for stream in container.streams if stream.type in _KINDS and not is_cover(stream)]
        extents = {stream.index: Extent(stream.type) for stream in streams}
        tick_seconds = {stream.index: float(stream.time_base or 0) for stream in streams}
        for packet in container.demux(tuple(streams)):
            check_cancelled()
            extent, seconds = extents[packet.stream_index], tick_seconds[packet.stream_index]
            is_hidden = (
                packet.is_discard if extent.kind == "video" else extent.kind == "subtitle" and is_empty_cue(packet)
            )
            if packet.size and packet.pts is not None and not is_hidden:
                extent.add(packet.pts * seconds, (packet.pts + (packet.duration or 0)) * seconds)
        if kind.is_mp4 and streams and isinstance(streams[0], av.VideoStream) and streams[0].codec_context.has_b_frames:
            # With reordered frames, MP4 gives each packet the duration of another.
            video = extents[streams[0].index]
            video.end = video.start + (streams[0].duration or 0) * tick_seconds[streams[0].index]
        return list(extents.values())


def differences(planned: Sequence[Extent], found: Sequence[Extent]) -> Iterator[str]:
    """Describes each difference. The video comes first in both, and other tracks are measured against its start."""
    if not found or not found[0].count:
        yield "it has no video"
        return
    delay = found[0].start - planned[0].start
    if len(found) > 1 and abs(delay) > _LONGEST_COMMON_DELAY + max(extent.longest_packet for extent in planned):
        yield f"the video starts at {found[0].start:.3f} s, not {planned[0].start:.3f}"
    for kind in _KINDS:
        written = iter([extent for extent in found if extent.kind == kind])
        for plan in (extent for extent in planned if extent.kind == kind):
            # MP4 leaves out a track that has no packets.
            extent = next(written, None) if plan.count or _has_all(planned, found, kind) else None
            yield from _track_differences(plan, extent or Extent(kind), delay)


def _has_all(planned: Sequence[Extent], found: Sequence[Extent], kind: str) -> bool:
    return sum(extent.kind == kind for extent in planned) == sum(extent.kind == kind for extent in found)


def _track_differences(plan: Extent, found: Extent, delay: float) -> Iterator[str]:
    slack = plan.slack + (max(plan.longest_packet, found.longest_packet) if plan.kind == "audio" else 0)
    # An edit list may hide the packets of a codec's run-in.
    spare = plan.count * slack / max(plan.end - plan.start, slack) if plan.kind == "audio" else 0
    if plan.is_counted and abs(found.count - plan.count) > spare:
        yield f"{plan.label} has {found.count} packets, not {plan.count}"
    elif not found.count:
        if plan.end - plan.start > slack:
            yield f"{plan.label} is empty"
    elif plan.count and abs(found.start - delay - plan.start) > slack:
        yield f"{plan.label} starts at {found.start - delay:.3f} s, not {plan.start:.3f}"
    elif plan.count and abs(found.end - delay - plan.end) > slack:
        yield f"{plan.label} ends at {found.end - delay:.3f} s, not {plan.end:.3f}"
