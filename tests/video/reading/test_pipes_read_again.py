"""A pipe that brings something which changes the output from its start gives what the file gives."""

import contextlib
import os
import shutil
import threading

import numpy as np
import pytest

from dain import DainError
from tests.video.clips import interpolate, names_in, read_clip, read_cues
from tests.video.pipes import piped
from tests.video.reading.test_format_changes import PQ, SDR, flat, joined, white
from tests.video.tracks.test_closed_captions import CUES, read_captions, write_captioned


def growing(path, count=5):
    return joined(path, (white(5, 64, 36), {}), (white(count, 128, 72), {}))


def turning_to_hdr(path):
    return joined(path, (flat(3, 0.5), SDR), (flat(6, 0.5), PQ), pix_fmt="yuv420p10le")


@pytest.mark.parametrize("options", [{}, {"start": 0.08, "slow": 2}, {"end": 0.32}], ids=str)
@pytest.mark.parametrize("write", [growing, turning_to_hdr])
def test_a_new_format_gives_what_the_file_gives(write, options, tmp_path):
    source, folder = write(tmp_path / "in.ts"), tmp_path / "out"
    folder.mkdir()
    wanted = interpolate(source, folder / "file.mkv", **options)
    result = interpolate(pipe := piped(source), folder / "pipe.mkv", **options)
    made, expected = read_clip(result.output), read_clip(wanted.output)
    assert np.array_equal(made.samples, expected.samples) and made.frames[0].color_trc == expected.frames[0].color_trc
    assert [notice.replace(str(pipe), str(source)) for notice in result.notices] == list(wanted.notices)
    assert (result.input, names_in(folder)) == (str(pipe), ["file.mkv", "pipe.mkv"])


@pytest.mark.posix
def test_a_broadcast_is_read_only_as_far_as_the_part_goes(tmp_path):
    content, is_done = growing(tmp_path / "in.ts", 300).read_bytes(), threading.Event()
    os.mkfifo(pipe := tmp_path / "pipe")

    def broadcast():
        with contextlib.suppress(BrokenPipeError), pipe.open("wb") as file:
            while not is_done.is_set():
                file.write(content)

    threading.Thread(target=broadcast, daemon=True).start()
    try:
        frames = read_clip(interpolate(pipe, tmp_path / "out.mkv", end=0.4).output).frames
    finally:
        is_done.set()
    assert (len(frames), frames[0].width) == (20, 128)


def test_an_interrupted_second_run_resumes(tmp_path):
    source, output = growing(tmp_path / "in.ts", 45), tmp_path / "out.mkv"

    def interrupt(progress):
        if progress.frames_done > 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interpolate(pipe := piped(source), output, segment_seconds=0.4, progress=interrupt)
    pipe.unlink()
    result = interpolate(piped(source), output, segment_seconds=0.4)
    assert result.segments_resumed > 0 and len(read_clip(output).frames) == 100


@pytest.mark.parametrize("way", ["live", "full disk"])
def test_with_no_copy_the_first_format_stays(way, tmp_path, monkeypatch):
    source = growing(tmp_path / "in.ts")
    if way == "full disk":
        usage = shutil.disk_usage(tmp_path)._replace(free=source.stat().st_size // 2)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    result = interpolate(piped(source), tmp_path / "out.mkv", live=way == "live")
    assert read_clip(result.output).frames[-1].width == 64 and "converted to 64x36" in " ".join(result.notices)


def test_a_copy_that_outgrows_the_disk_on_the_way_is_an_error(tmp_path, monkeypatch):
    source = growing(tmp_path / "in.ts", 2000)
    usage = shutil.disk_usage(tmp_path)._replace(free=3 * source.stat().st_size)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DainError, match="no room for a copy"):
        interpolate(piped(source), tmp_path / "out.mkv")


def test_captions_that_begin_late_get_their_track(tmp_path):
    result = interpolate(piped(write_captioned(tmp_path / "in.ts")), tmp_path / "out.webm")
    assert len(read_cues(result.output)) == len(CUES)


def test_a_caption_track_is_read(tmp_path):
    master = interpolate(write_captioned(tmp_path / "in.ts"), tmp_path / "master.mov", codec="prores", factor=1).output
    assert len(read_captions(interpolate(piped(master), tmp_path / "out.mp4").output)) == len(CUES)
