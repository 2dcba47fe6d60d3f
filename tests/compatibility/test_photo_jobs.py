"""The same command finishes a job of release 0.2 on images. write_photo_jobs.py made the files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.video.clips import interpolate, read_clip

STORED = Path(__file__).parent / "photo_jobs_by_0_2"


def restore_dates():
    """They are part of the images' identity, and git does not keep them."""
    for path in Path().glob("*/?.??g"):
        os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        *((name, 0) for name in ("pair.mp4", "pair60.mp4", "pair8.mkv", "turned.mp4", "odd.mp4", "wide.mp4")),
        *((name, 1) for name in ("paced.mp4", "plain.mp4")),
    ],
)
def test_segments_stay_only_if_their_timing_size_and_colours_are_todays(name, kept, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    restore_dates()
    source, options = json.loads(Path("jobs.json").read_text())[name]
    result, fresh = (interpolate(source, output, **options) for output in (name, f"fresh.{name}"))
    assert result.segments_resumed == kept
    assert any("of the finished segments again" in notice for notice in result.notices) == (not kept)
    made, expected = read_clip(result.output), read_clip(fresh.output)
    assert (made.times, made.end) == (expected.times, expected.end)
    assert np.abs(made.samples - expected.samples).mean() < 2
