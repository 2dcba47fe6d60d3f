"""The chapters and the languages of a container, from FFmpeg where it reads them whole, and else from its bytes."""

import re
from fractions import Fraction
from typing import BinaryIO

import av
from av.container import InputContainer

from dain.media.ffmpeg import exact
from dain.media.formats import matroska, mp4
from dain.media.metadata import Chapter
from dain.notices import Notices

_NANOSECOND = Fraction(1, 10**9)
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8}){0,8}")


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
        stated = matroska.read_languages(file)
    else:
        by_id = _mp4_languages(file) if container.format.name.startswith("mov") else {}
        stated = {stream.index: by_id[stream.id] for stream in container.streams if stream.id in by_id}
    languages = {}
    for stream in container.streams:
        tag = stated.get(stream.index, "")
        says_more = "-" in tag or (len(tag) == 3 and tag != (stream.language or "und"))
        if says_more and _LANGUAGE_TAG.fullmatch(tag):
            languages[stream.index] = tag
    return languages


def _mp4_languages(file: BinaryIO) -> dict[int, str]:
    """By track id."""
    languages, (_, movie) = {}, mp4.read_movie(file)
    for track in mp4.tracks(movie):
        if (path := mp4.descend(movie, track, b"mdia", b"elng")) and (header := mp4.descend(movie, track, b"tkhd")):
            fields = movie[header[0].body : header[0].end]
            id = fields[20:24] if fields.startswith(b"\1") else fields[12:16]  # Version 1 has longer dates.
            tag = movie[path[-1].body + 4 : path[-1].end]
            languages[int.from_bytes(id)] = tag.rstrip(b"\0").decode("ascii", "replace")
    return languages
