"""Places the source's chapters in the output."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from dain.media.metadata import Chapter
from dain.media.write.tracks import Part


def place_chapters(chapters: Sequence[Chapter], part: Part) -> list[Any]:
    """For `set_chapters`. They become a flat list, in which each ends where the next begins, at the latest.

    FFmpeg skips a chapter that starts with the one before, so a first child begins a millisecond after its parent.
    """
    placed: list[dict[str, Any]] = []
    for chapter in sorted(chapters, key=lambda chapter: chapter.start):
        if part.excludes(chapter.start, chapter.end):
            continue
        start, end = (round(time * 1000) for time in part.place(chapter.start, chapter.end))
        if placed:
            start = max(start, placed[-1]["start"] + 1)
            placed[-1]["end"] = start if placed[-1]["end"] <= placed[-1]["start"] else min(placed[-1]["end"], start)
        timing = {"start": start, "end": max(start, end), "time_base": Fraction(1, 1000)}
        placed.append({"id": len(placed) + 1, **timing, "metadata": chapter.tags})
    return placed
