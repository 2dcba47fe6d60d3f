"""Finds the video that a phone has appended to a JPEG, HEIC or AVIF photo."""

import mmap
import re
from pathlib import Path

from . import heif
from .mp4 import top_level

_JPEG_SIGNATURE = b"\xff\xd8\xff"
_MAX_PHOTO_BYTES = 2**30
_VIDEO_BOXES = {b"ftyp", b"moov", b"mdat", b"moof", b"mfra", b"sidx", b"free", b"skip", b"wide", b"uuid", b"meta"}
_FILE_TYPE = re.compile(rb"\0\0\0[\x10-\xfc]ftyp(?:isom|iso[2-9]|mp4[12]|qt  |avc1|3gp.|M4V )", re.DOTALL)


def find_video(path: Path) -> range | None:
    """Where the MP4 lies in the file, or None if this is no motion photo.

    Each maker points to it in another way, and Samsung's XMP gives a wrong length. So this looks for the MP4 itself.
    """
    with path.open("rb") as file:
        is_jpeg = file.read(len(_JPEG_SIGNATURE)) == _JPEG_SIGNATURE and path.suffix.lower() not in (".mjpeg", ".mjpg")
        if not (is_jpeg or (heif.is_heif(file) and not heif.has_track(file))) or path.stat().st_size > _MAX_PHOTO_BYTES:
            return None
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = found.start() if (found := _FILE_TYPE.search(content, 1)) else None
            size, found = len(content), None  # A match would keep the map from closing.
        if start is None:
            return None
        end = start
        for name, _, box_end in top_level(file, start):
            if name not in _VIDEO_BOXES:  # Samsung's own data follows.
                break
            end = min(box_end, size)
        return range(start, end)
