"""Edit lists of MP4 and MOV, where FFmpeg follows them wrongly.

It starts each edit by its frames' decoding times, so reordered frames come up to several frames early or late against
the sound. And it fills a pause between two edits with the start of the track.
"""

import bisect
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
from av.container import InputContainer

from dain.errors import InputError
from dain.media.ffmpeg import exact, stream_of
from dain.media.formats import mp4

from .metadata.container import mp4_tracks
from .opening import open_file

_NEARBY_EDITS = 32
_PAUSE = -1  # In place of a media time.
_MOST_EDITS = 10_000


class _Edit(NamedTuple):
    """In the track's ticks."""

    start: int
    media_time: int
    length: int

    def holds(self, media_time: int) -> bool:
        return self.media_time <= media_time < self.media_time + self.length


def edit_list_delay(video: av.VideoStream, first_tick: int) -> int:
    """By how much a video with one edit comes too early. `first_tick` is that of the first frame that shows."""
    is_mp4 = video.container.format.name.startswith("mov")
    starts_hidden = is_mp4 and len(video.index_entries) and video.index_entries[0].is_discard
    return max(0, (video.start_time or 0) - first_tick) if starts_hidden else 0


def is_trimmed(stream: av.stream.Stream) -> bool:
    entries = stream.index_entries
    return bool(len(entries)) and (len(entries) < stream.frames or entries[0].is_discard or entries[-1].is_discard)


def misread_edits(container: InputContainer, file: BinaryIO, name: object) -> dict[int, list[_Edit]]:
    """By stream, the lists of several edits that FFmpeg gets wrong."""
    lists = {}
    for stream, movie, track in mp4_tracks(container, file):
        stored, tick = mp4.edits(movie, track), exact(stream.time_base) or Fraction(1)
        shown = [rate for _, media_time, rate in stored if media_time != _PAUSE]
        if len(stored) < 2 or not shown or stream.type not in ("video", "audio"):
            continue
        if len(stored) > _MOST_EDITS:
            raise InputError(f"{name} has a track of {len(stored)} edits, and the limit is {_MOST_EDITS}")
        if len(shown) > 1 and not set(shown) <= {0, 1}:
            raise InputError(f"{name} has an edit list that changes its speed; export it as a plain video first")
        edits, start = list[_Edit](), 0
        for seconds, media_time, _ in stored:
            edits += [_Edit(start, media_time, round(seconds / tick))] * (bool(edits) or media_time != _PAUSE)
            start += round(seconds / tick)
        has_pause = any(edit.media_time == _PAUSE for edit in edits)
        if has_pause or (stream.type == "video" and (len(edits) > 1 or is_trimmed(stream))):
            lists[stream.index] = edits
    return lists


class EditLists:
    """Puts each packet where its edit says. It needs no others to do so, and so it works after a seek too."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        with path.open("rb") as file:
            self._edits = misread_edits(container, file, path)
        self._stored_dts: dict[int, dict[int, int]] = {}  # By stream, and by the packet's place in the file.
        if self._edits:
            with open_file(path, {"ignore_editlist": "1"}) as unedited:
                for index in self._edits:
                    entries = unedited.streams[index].index_entries
                    self._stored_dts[index] = {entry.pos: entry.timestamp for entry in entries}

    def end_tick(self, index: int) -> int | None:
        return next((edit.start + edit.length for edit in self._edits.get(index, [])[-1:]), None)

    def mend(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        return filter(self.places, packets) if self._edits else iter(packets)

    def places(self, packet: av.Packet) -> bool:
        """False if the packet belongs to no edit. One that is moved has the distance, in ticks, as its `opaque`."""
        stored = self._stored_dts.get(packet.stream_index, {}).get(packet.pos or 0)
        if stored is None or packet.pts is None or packet.dts is None:
            return True
        edits, offset = self._edits[packet.stream_index], packet.dts - stored
        # FFmpeg has started the packet's edit within a few frames of the right time.
        at = bisect.bisect_right(edits, packet.dts, key=lambda edit: edit.start)
        edits = edits[max(0, at - _NEARBY_EDITS) : at + _NEARBY_EDITS]
        holders = [] if packet.is_discard else [edit for edit in edits if edit.holds(packet.pts - offset)]
        edit = min(holders or edits, key=lambda edit: abs(edit.start - edit.media_time - offset))
        if stream_of(packet).type == "video":
            packet.opaque = error = edit.start - edit.media_time - offset
            packet.pts += error
        return edit.media_time != _PAUSE
