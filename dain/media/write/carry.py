"""Carries everything but the pictures to the output: copied where it fits, else converted, else dropped with notice."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Disposition

from dain.media.containers import MATROSKA, MOV, Container
from dain.media.extent import Extent
from dain.media.ffmpeg import exact, is_cover
from dain.media.source import TrackFeed
from dain.notices import Notices

from .tracks import Part, Track, track_label
from .ways import Way

# Tags that describe the old file's bytes, and would be false of the new one's.
_STALE_TAG = re.compile(
    r"(duration|bps|number_of_(frames|bytes)|_statistics_.*)(-\w+)?"
    r"|encoder|encoder_options|vendor_id|alpha_mode|major_brand|minor_version|compatible_brands|timecode",
    re.IGNORECASE,
)
_MP4_TAGS = {
    *("title", "artist", "album_artist", "composer", "album", "date", "comment", "genre", "copyright", "grouping"),
    *("lyrics", "description", "synopsis", "show", "episode_id", "network", "keywords", "creation_time", "track"),
    *("disc", "season_number", "episode_sort", "media_type", "hd_video", "location", "location-eng"),
}
_MOV_TAGS = {"title", "artist", "album", "date", "comment", "genre", "copyright", "creation_time", "make", "model"}
_COVER_TYPES = {"mjpeg": ("jpg", "image/jpeg"), "png": ("png", "image/png")}


def _live_tags(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not _STALE_TAG.fullmatch(key)}


def _copy_labels(source: av.stream.Stream, target: av.stream.Stream) -> None:
    tags = _live_tags(source.metadata)
    if "name" in tags:  # MP4 writes a track's title under one key, and reads it back under another.
        tags.setdefault("title", tags.pop("name"))
    target.metadata.update(tags)
    target.disposition = source.disposition


class Carrier:
    """Adds its streams to `output`, whose first stream is the video."""

    def __init__(
        self, feed: TrackFeed, output: OutputContainer, container: Container, part: Part, notices: Notices
    ) -> None:
        self._feed = feed
        self._output = output
        self._container = container
        self._part = part
        self._notices = notices
        self._tracks: dict[int, Track] = {}
        self._early: list[av.Packet] = []

    def add_streams(self, ways: dict[int, Way]) -> None:
        for stream in self._feed.container.streams:
            if stream.index == self._feed.video_index:
                _copy_labels(stream, self._output.streams[0])
                if "timecode" in stream.metadata:
                    self._notices.add("dropped the timecode, which counts frames at the old rate")
            elif stream.index in ways:
                self._add_track(stream, ways[stream.index])
            elif is_cover(stream):
                self._add_cover(stream)
            elif stream.type == "attachment" and self._container == MATROSKA:
                self._output.add_stream_from_template(stream)
            elif not self._is_chapter_track(stream):
                self._drop(stream)
        self._add_chapters()
        self._add_tags()

    def packets(self, until: Fraction | None) -> Iterator[av.Packet]:
        """Output packets up to about this time on the source's clock. None asks for all that remain."""
        early, self._early = self._early, []
        for packets in (early, self._feed.until(until)):
            for packet in packets:
                if (track := self._tracks.get(packet.stream_index)) and packet.size:
                    yield from track.for_muxer(track.convert(packet))
        for track in self._tracks.values():
            yield from track.for_muxer(track.flush() if until is None else track.advance(until))
            if track.damage:
                self._notices.add(f"dropped parts of {track.planned.label} that do not decode ({track.damage})")

    @property
    def planned(self) -> list[Extent]:
        """Of the sound and subtitles that have passed."""
        return [track.planned for track in self._tracks.values() if track.planned.kind != "video"]

    def _add_track(self, stream: av.stream.Stream, way: Way) -> None:
        if way.make:
            self._tracks[stream.index] = track = way.make(stream, self._output, self._part)
            _copy_labels(stream, track.stream)
        if way.notice:
            self._notices.add(way.notice)

    def _add_cover(self, stream: Any) -> None:
        kind = _COVER_TYPES.get(stream.codec_context.name) if stream.codec_context else None
        if kind and self._container.covers == "stream":
            self._tracks[stream.index] = track = Track(stream, self._output, self._part)
            track.stream.disposition = Disposition.attached_pic
            return
        if kind and self._container.covers == "attachment":
            # Attachments are part of the header, and covers are a demuxer's first packets.
            self._early += self._feed.until(self._part.origin)
            if packet := next((packet for packet in self._early if packet.stream_index == stream.index), None):
                self._output.add_attachment(stream.metadata.get("filename", f"cover.{kind[0]}"), kind[1], bytes(packet))
                return
        self._drop(stream)

    def _is_chapter_track(self, stream: av.stream.Stream) -> bool:
        is_text = stream.type == "data" and stream.name == "bin_data"
        return is_text and bool(self._feed.container.chapters()) and "mov" in self._feed.container.format.name

    def _drop(self, stream: av.stream.Stream) -> None:
        if stream.type in ("audio", "subtitle", "attachment") or is_cover(stream):
            self._notices.add(f"dropped {track_label(stream)}, which cannot go into {self._container.label}")
        else:
            self._notices.add(f"dropped {track_label(stream)}")

    def _add_chapters(self) -> None:
        chapters: list[Any] = []
        for chapter in self._feed.container.chapters():
            start, end = (chapter[edge] * (exact(chapter["time_base"]) or Fraction(0)) for edge in ("start", "end"))
            if not self._part.excludes(start, end):
                first, last = (round(time * 1000) for time in self._part.place(start, end))
                timing = {"id": len(chapters) + 1, "start": first, "end": last, "time_base": Fraction(1, 1000)}
                chapters.append({**chapter, **timing})
        if chapters and self._container.audio_encoder:
            self._output.set_chapters(chapters)
        elif chapters:
            self._notices.add(f"dropped the chapters, which cannot go into {self._container.label}")

    def _add_tags(self) -> None:
        tags = _live_tags(self._feed.container.metadata)
        self._output.metadata.update(tags)
        known = _MOV_TAGS if self._container == MOV else _MP4_TAGS if self._container.is_mp4 else {"creation_time"}
        others = [] if self._container.is_matroska else [key for key in tags if key.lower() not in known]
        has_cover = any(is_cover(stream) for stream in self._output.streams)
        if others and self._container.is_mp4 and not has_cover:
            self._output.container_options["movflags"] += "+use_metadata_tags"  # That form has no place for a cover.
        elif others:
            self._notices.add(f"dropped the tags {', '.join(others)}, which cannot go into {self._container.label}")
