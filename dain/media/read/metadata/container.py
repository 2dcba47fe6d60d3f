"""A container's chapters, languages and kinds of track, from FFmpeg where it reads them whole, else from the bytes."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

import av
from av.container import InputContainer

from dain.media.ffmpeg import exact
from dain.media.formats import matroska, mp4
from dain.media.formats.ebml import Id
from dain.media.metadata import Chapter
from dain.notices import Notices

_NANOSECOND = Fraction(1, 10**9)
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8}){0,8}")
_HANDLER_TYPE, _LONGEST_DATA_ENTRY = slice(8, 12), 2**20
_OF_THE_OLD_FRAMES = (b"fdsc", b"it35")  # Where each lies in a GoPro's file, and how to show its HDR.


def _is_matroska(container: InputContainer) -> bool:
    return container.format.name.startswith("matroska")


def read_chapters(container: InputContainer, file: BinaryIO, notices: Notices) -> tuple[Chapter, ...]:
    known = {}
    for index, chapter in enumerate(container.chapters()):
        start, end = (chapter[edge] * (exact(chapter["time_base"]) or Fraction(0)) for edge in ("start", "end"))
        known[index, chapter["id"]] = Chapter(start, end, chapter["metadata"])
    if not _is_matroska(container) or (edition := matroska.read_edition(file)) is None:
        return tuple(known.values())
    if edition.others:
        notices.add(f"kept the chapters of the default edition, and dropped those of {edition.others} more")
    if edition.is_ordered:
        notices.add("the ordered chapters became plain ones, so the video plays in the order in which it is stored")
    # PyAV cuts a chapter's id to 32 bits.
    tags_by_id = {id & 0xFFFFFFFF: chapter.tags for (_, id), chapter in known.items()}
    duration = Fraction(container.duration or 0, av.time_base)
    chapters, following = [], duration
    for atom in sorted(edition.atoms, key=lambda atom: atom.start_ns)[::-1]:
        start = atom.start_ns * _NANOSECOND
        end = following if atom.end_ns is None else atom.end_ns * _NANOSECOND
        tags = ({"title": atom.title} if atom.title else {}) | tags_by_id.get(atom.uid & 0xFFFFFFFF, {})
        chapters.append(Chapter(start, max(start, end), tags))
        following = start
    return tuple(reversed(chapters))


def read_languages(container: InputContainer, file: BinaryIO) -> dict[int, str]:
    """By stream, the tags that say more than FFmpeg's three letters, such as pt-BR, zh-Hant or yue."""
    if _is_matroska(container):
        stated = matroska.read_track_texts(file, Id.LANGUAGE_BCP_47)
    else:
        stated = {
            stream.index: movie[path[-1].body + 4 : path[-1].end].rstrip(b"\0").decode("ascii", "replace")
            for stream, movie, track in mp4_tracks(container, file)
            if (path := mp4.descend(movie, track, b"mdia", b"elng"))
        }
    languages = {}
    for stream in container.streams:
        tag = stated.get(stream.index, "")
        says_more = "-" in tag or (len(tag) == 3 and tag != (stream.language or "und"))
        if says_more and _LANGUAGE_TAG.fullmatch(tag):
            languages[stream.index] = tag
    return languages


def read_unrecognised_webvtt(container: InputContainer, file: BinaryIO) -> frozenset[int]:
    """The streams with WebVTT as Matroska defines it, and as mkvmerge writes it. FFmpeg knows only WebM's form."""
    unknown = [stream.index for stream in container.streams.subtitles if stream.codec_context is None]
    codecs = matroska.read_track_texts(file, Id.CODEC_ID) if unknown and _is_matroska(container) else {}
    return frozenset(index for index in unknown if codecs.get(index) == "S_TEXT/WEBVTT")


def read_ambisonics(container: InputContainer, file: BinaryIO) -> dict[int, str]:
    """By stream, FFmpeg's name for the layout. Decoders put one of their own in place of that of MP4's `SA3D` box."""
    sounds = {stream.index: stream.codec_context for stream in container.streams.audio if stream.codec_context}
    layouts = {index: it.layout.name for index, it in sounds.items() if it.layout.name.startswith("ambisonic")}
    for stream, movie, track in mp4_tracks(container, file):
        if stream.index in sounds and (path := mp4.sample_entry(movie, track)):
            boxes = mp4.children(movie, path[-1], mp4.sound_fields(movie, path[-1]))
            channels = sounds[stream.index].channels
            side = math.isqrt(channels)
            # The sphere takes a square number of channels. Two more are stereo that does not turn with the head.
            if any(box.name == b"SA3D" for box in boxes) and side > 1 and channels - side**2 in (0, 2):
                layouts[stream.index] = f"ambisonic {side - 1}" + "+stereo" * (channels > side**2)
    return layouts


def read_data_entries(container: InputContainer, file: BinaryIO) -> dict[int, bytes]:
    """By stream, the sample entry of each track of timed metadata, such as a camera's positions and settings."""
    entries = {}
    for stream, movie, track in mp4_tracks(container, file):
        handler, entry = mp4.descend(movie, track, b"mdia", b"hdlr")[-1:], mp4.sample_entry(movie, track)[-1:]
        if stream.type == "data" and handler and entry and entry[0].name not in _OF_THE_OLD_FRAMES:
            is_metadata = movie[handler[0].body : handler[0].end][_HANDLER_TYPE] in (b"meta", b"camm")
            if is_metadata and entry[0].end - entry[0].start <= _LONGEST_DATA_ENTRY:
                entries[stream.index] = movie[entry[0].start : entry[0].end]
    return entries


def mp4_tracks(container: InputContainer, file: BinaryIO) -> Iterator[tuple[av.stream.Stream, bytes, mp4.Box]]:
    """Each stream, with the bytes of `moov` and its own box in them."""
    movie = mp4.read_movie(file)[1] if container.format.name.startswith("mov") else b""
    tracks = mp4.tracks_by_id(movie)
    return ((stream, movie, tracks[stream.id]) for stream in container.streams if stream.id in tracks)
