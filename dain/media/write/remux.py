"""Remuxes the tracks beside the video: each is copied where it fits, else converted, else dropped with a notice."""

import dataclasses
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, cast

import av
from av.container import OutputContainer
from av.stream import Disposition

from dain.media.captions import FIELD_1, FIELD_2, CaptionLog
from dain.media.containers import MATROSKA, MOV, MXF, Container
from dain.media.extent import Extent
from dain.media.ffmpeg import auxiliary_streams, is_after, is_ancillary, is_caption_track, is_cover, is_rewritten
from dain.media.formats import ancillary
from dain.media.metadata import Metadata
from dain.media.source import TrackReader
from dain.notices import Notices

from .sound.encoded import stretch_mixes_together
from .text.ancillary import AncillaryTrack
from .text.captions import CaptionFeed, CaptionSubtitles, CaptionTrack
from .text.tags import add_file_tags, still_valid_tags
from .track_methods import TrackMethod
from .tracks import Part, Track, track_label

_CAPTIONS = -1  # In place of a stream's index.
_COVER_TYPES = {"mjpeg": "jpeg", **{kind: kind for kind in ("png", "bmp", "gif", "tiff", "webp")}}
_MP4_COVER_TYPES = ("jpeg", "png", "bmp")


class Remuxer:
    """Adds its streams to `output`, whose first stream is the video."""

    def __init__(
        self, reader: TrackReader, output: OutputContainer, container: Container, part: Part, notices: Notices
    ) -> None:
        self._reader = reader
        self._output = output
        self._container = container
        self._part = part
        self._notices = notices
        self._tracks: dict[int, Track] = {}
        self._early: list[av.Packet] = []
        self._is_from_mxf = reader.container.format.name == "mxf"
        self._ancillary_index = next((data.index for data in reader.container.streams if is_ancillary(data)), None)

    def add_streams(self, methods: dict[int, TrackMethod]) -> None:
        streams = self._reader.container.streams
        in_the_video = auxiliary_streams(cast(av.VideoStream, streams[self._reader.video_index]))
        in_the_video -= self._reader.videos.keys()  # A depth map is no alpha.
        for stream in (stream for stream in streams if stream.index not in in_the_video):
            if stream.index == self._reader.video_index:
                self._copy_tags(stream, self._output.streams[0])
            elif stream.index in methods:
                self._add_track(stream, methods[stream.index])
            elif is_cover(stream):
                self._add_cover(stream)
            elif stream.type == "attachment" and self._container == MATROSKA:
                self._output.add_stream_from_template(stream)
            elif not is_rewritten(stream):
                self._drop(stream)
        stretch_mixes_together(self._tracks.values(), self._part)
        tags = still_valid_tags(self._reader.container.metadata, self._is_from_mxf)
        add_file_tags(tags, self._output, self._container, self._notices)

    @property
    def keeps_caption_track(self) -> bool:
        return self._container == MOV and any(map(is_caption_track, self._reader.container.streams))

    def add_captions(self, captions: CaptionLog, codec: str) -> None:
        """As a track of their own, beside a video in `codec`."""
        if self._container == MOV:
            self._tracks[_CAPTIONS] = caption_track = CaptionTrack(captions, self._output, self._part)
            for stream in filter(is_caption_track, self._reader.container.streams):
                self._copy_tags(stream, caption_track.stream)
            if captions.types - {FIELD_1, FIELD_2}:
                self._notices.add("kept the closed captions as CEA-608, as MOV's caption track holds no CEA-708")
            return
        self._notices.add(f"converted the closed captions to a subtitle track for {codec}")
        encoder = str(self._container.subtitle_encoder)
        self._tracks[_CAPTIONS] = track = CaptionSubtitles(captions, self._output, self._part, encoder)
        track.stream.metadata["title"] = "Closed captions"
        track.stream.disposition = Disposition.hearing_impaired

    @property
    def keeps_ancillary_data(self) -> bool:
        return self._container == MXF and self._ancillary_index is not None

    def add_ancillary_data(self, captions: CaptionFeed | None, rate: Fraction) -> None:
        index = _CAPTIONS if self._ancillary_index is None else self._ancillary_index
        self._tracks[index] = AncillaryTrack(captions, self._output, self._part, rate)

    def renumbered(self, metadata: Metadata) -> Metadata:
        """With the output's streams in place of the source's."""
        indices = {self._reader.video_index: 0} | {index: track.stream.index for index, track in self._tracks.items()}

        def moved(by_stream: Mapping[int, Any]) -> dict[int, Any]:
            return {indices[index]: value for index, value in by_stream.items() if index in indices}

        return dataclasses.replace(
            metadata,
            languages=moved(metadata.languages),
            ambisonics=moved(metadata.ambisonics),
            data_entries=moved(metadata.data_entries),
        )

    def packets(self, until: Fraction | None) -> Iterator[av.Packet]:
        """Output packets up to about this time on the source's clock. None asks for all that remain."""
        early, self._early = self._early, []
        for packets in (early, self._reader.until(until)):
            for packet in packets:
                if self._part.ends_with_video and is_after(packet, until):  # A pipe's packets come early.
                    self._early.append(packet)
                elif (track := self._tracks.get(packet.stream_index)) and packet.size:
                    yield from track.for_muxer(track.convert(packet))
                elif packet.stream_index == self._ancillary_index and ancillary.other_packets(bytes(packet)):
                    label = self._container.label
                    self._notices.add(f"dropped the ancillary data other than captions, which cannot go into {label}")
        for track in self._tracks.values() if until is None else ():
            yield from track.for_muxer(track.drain())
        for track in self._tracks.values():
            yield from track.for_muxer(track.flush() if until is None else track.advance(until))
            if track.damage:
                self._notices.add(f"dropped parts of {track.planned.label} that do not decode ({track.damage})")
            if track.notice:
                self._notices.add(track.notice)

    def end_at(self, time: Fraction) -> None:
        for track in self._tracks.values():
            track.end_at(time)

    @property
    def planned(self) -> list[Extent]:
        """Of the sound and subtitles that have passed."""
        return [track.planned for track in self._tracks.values() if track.planned.kind != "video"]

    def _add_track(self, stream: av.stream.Stream, method: TrackMethod) -> None:
        if method.make:
            self._tracks[stream.index] = track = method.make(stream, self._output, self._part)
            self._copy_tags(stream, track.stream)
        if method.notice:
            self._notices.add(method.notice)

    def _add_cover(self, stream: Any) -> None:
        kind = _COVER_TYPES.get(stream.codec_context.name) if stream.codec_context else None
        if kind in _MP4_COVER_TYPES and self._container.covers == "stream":
            self._tracks[stream.index] = track = Track(stream, self._output, self._part)
            track.stream.disposition = Disposition.attached_pic
            return
        if kind and self._container.covers == "attachment":
            # Attachments are part of the header, and covers are a demuxer's first packets.
            self._early += self._reader.until(self._part.origin)
            if packet := next((packet for packet in self._early if packet.stream_index == stream.index), None):
                name = stream.metadata.get("filename", f"cover.{kind.replace('jpeg', 'jpg')}")
                self._output.add_attachment(name, f"image/{kind}", bytes(packet))
                return
        self._drop(stream)

    def _drop(self, stream: av.stream.Stream) -> None:
        is_unknown = stream.type == "unknown" or (stream.type == "data" and self._container.is_mp4 and not stream.name)
        cause = "whose kind is not known here" if is_unknown else f"which cannot go into {self._container.label}"
        self._notices.add(f"dropped {track_label(stream)}, {cause}")

    def _copy_tags(self, source: av.stream.Stream, target: av.stream.Stream) -> None:
        tags = still_valid_tags(source.metadata, self._is_from_mxf)
        if "name" in tags:  # MP4 writes a track's title under one key, and reads it back under another.
            tags.setdefault("title", tags.pop("name"))
        if self._container == MXF and "file_package_name" in tags:
            self._output.metadata["file_package_name"] = tags["file_package_name"]
        if self._container == MXF and ("title" in tags or source.language not in (None, "und")):
            self._notices.add("dropped the tracks' titles and languages, which cannot go into MXF")
        target.metadata.update(tags)
        target.disposition = source.disposition
        if source.index in self._reader.videos and Disposition.default not in self._output.streams[0].disposition:
            target.disposition &= ~Disposition.default  # Players would show it in place of the main video.
