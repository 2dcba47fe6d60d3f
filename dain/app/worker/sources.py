"""Opens a clip many times, but reads through its packets only once."""

import base64
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dain.compare.views import jpeg
from dain.errors import InputError
from dain.jobs.planning.inputs import Inputs, check_readable, find_inputs
from dain.jobs.planning.plan import open_source
from dain.media.read.video.scan import Scan, scan_file
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Settings

_REMEMBERED_SCANS = 16


def checked_inputs(names: Sequence[str]) -> Inputs:
    inputs = find_inputs(names)
    if inputs.kind not in ("video", "images"):
        raise InputError(f"{inputs.name} is not a video, an animation or a series of photos")
    check_readable(inputs.files[0])
    return inputs


def open_clip(inputs: Inputs, settings: Settings, notices: Notices) -> Source:
    return open_source(inputs, settings, notices, _remembered_scan)


def data_url(pixels: np.ndarray) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg(pixels)).decode()}"


def _remembered_scan(path: Path) -> Scan:
    status = os.stat(path)
    return _scan_of_version(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(maxsize=_REMEMBERED_SCANS)
def _scan_of_version(path: Path, _version: object) -> Scan:
    return scan_file(path)
