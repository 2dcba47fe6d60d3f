"""Reads what FFmpeg's Matroska demuxer passes over: nested and hidden chapters, BCP 47 languages, and WebVTT."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .ebml import Element, Id, child, children

# Beyond these, FFmpeg's reading stands. A track's header may hold whole fonts, and 4 MiB hold 40,000 chapters.
MAX_BYTES: dict[int, int] = {Id.TRACKS: 2**25, Id.CHAPTERS: 2**22, Id.SEEK_HEAD: 2**20}
MAX_CHAPTER_DEPTH = 16

_LONGEST_HEADER = 12
_MOST_TOP_ELEMENTS = 1024  # Before the first cluster.
_TYPES_WITH_A_STREAM = (0x01, 0x02, 0x11, 0x21)  # Video, audio, subtitles and metadata.


class ChapterAtom(NamedTuple):
    uid: int
    start_ns: int
    end_ns: int | None
    title: str | None


class Edition(NamedTuple):
    """The one that players show."""

    atoms: list[ChapterAtom]  # The visible ones, each parent before its children.
    is_ordered: bool  # Whether the chapters are a playlist.
    others: int  # How many more editions there are.


class _Node(NamedTuple):
    """An element that is in memory."""

    buffer: memoryview
    element: Element

    def all(self, id: int) -> Iterator["_Node"]:
        found = children(self.buffer, self.element.body, self.element.end)
        return (_Node(self.buffer, element) for element in found if element.id == id)

    def content(self, id: int) -> bytes | None:
        found = child(self.buffer, self.element, id)
        return None if found is None else bytes(self.buffer[found.body : found.end])

    def number(self, id: int, default: int = 0) -> int:
        return int.from_bytes(content[:8]) if (content := self.content(id)) else default

    def text(self, id: int) -> str | None:
        return content.rstrip(b"\0").decode(errors="surrogateescape") if (content := self.content(id)) else None


def read_track_texts(file: BinaryIO, id: int) -> dict[int, str]:
    """One element of each track that has it, by the index of FFmpeg's stream."""
    entries = tracks.all(Id.TRACK_ENTRY) if (tracks := _find(file, Id.TRACKS)) else ()
    streams = (entry for entry in entries if entry.number(Id.TRACK_TYPE) in _TYPES_WITH_A_STREAM)
    return {index: text for index, entry in enumerate(streams) if (text := entry.text(id))}


def read_edition(file: BinaryIO) -> Edition | None:
    if not (chapters := _find(file, Id.CHAPTERS)) or not (editions := list(chapters.all(Id.EDITION))):
        return None
    edition = next((edition for edition in editions if edition.number(Id.EDITION_IS_DEFAULT)), editions[0])
    atoms = list(_visible_atoms(edition, MAX_CHAPTER_DEPTH))
    return Edition(atoms, bool(edition.number(Id.EDITION_IS_ORDERED)), len(editions) - 1)


def _visible_atoms(parent: _Node, depth: int) -> Iterator[ChapterAtom]:
    """A disabled chapter takes its children with it, but a hidden one does not."""
    for atom in parent.all(Id.CHAPTER) if depth else ():
        if atom.number(Id.CHAPTER_IS_ENABLED, default=1):
            if not atom.number(Id.CHAPTER_IS_HIDDEN):
                title = next((display.text(Id.CHAPTER_TITLE) for display in atom.all(Id.CHAPTER_DISPLAY)), None)
                start, end = atom.number(Id.CHAPTER_START), atom.number(Id.CHAPTER_END)
                yield ChapterAtom(atom.number(Id.CHAPTER_UID), start, end or None, title)
            yield from _visible_atoms(atom, depth - 1)


def _find(file: BinaryIO, id: int) -> _Node | None:
    """A child of the segment. It lies before the first cluster, or else a seek head says where."""
    if not (header := _element_at(file, 0)) or not (segment := _element_at(file, header.end)):
        return None
    places, seen = [segment.body], set[int]()
    while places and len(seen) < _MOST_TOP_ELEMENTS:
        if (place := places.pop()) in seen or not (found := _element_at(file, place)) or found.id == Id.CLUSTER:
            continue
        seen.add(place)
        if found.id == id:
            return _load(file, found)
        if found.id == Id.SEEK_HEAD and (head := _load(file, found)):
            seeks = (seek for seek in head.all(Id.SEEK) if seek.number(Id.SEEK_ID) in (id, Id.SEEK_HEAD))
            places += (segment.body + seek.number(Id.SEEK_POSITION) for seek in seeks)
        places.append(found.end)
    return None


def _element_at(file: BinaryIO, offset: int) -> Element | None:
    if offset >= file.seek(0, os.SEEK_END):
        return None
    file.seek(offset)
    found = next(children(memoryview(file.read(_LONGEST_HEADER)), 0, _LONGEST_HEADER), None)
    return found and Element(found.id, offset, offset + found.body, offset + found.end)


def _load(file: BinaryIO, found: Element) -> _Node | None:
    if (size := found.end - found.body) > MAX_BYTES[found.id]:
        return None
    file.seek(found.body)
    return _Node(memoryview(file.read(size)), Element(found.id, 0, 0, size))
