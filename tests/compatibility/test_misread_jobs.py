"""The same command finishes a job of release 0.1 on a file that it misread. write_misread_jobs.py made the files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from dain import InputError
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import interpolate, read_clip, write_clip
from tests.video.test_output_safety import contents

STORED = Path(__file__).parent / "misread_by_0_1"
JOBS = json.loads((STORED / "jobs.json").read_text())


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(name, output=None, **changes):
    source, options, _ = JOBS[name]
    return interpolate(source, output or name, **options | changes)


def assert_is_as_a_new_job(name, most_difference):
    made, fresh = read_clip(name), read_clip(run(name, f"fresh.{name}").output)
    assert (made.times, made.end, made.frames[0].color_trc) == (fresh.times, fresh.end, fresh.frames[0].color_trc)
    assert np.abs(made.samples - fresh.samples).max() <= most_difference
    assert not Path(f"{name}.dain-job").exists()


def stop_after_a_frame(progress):
    if progress.frames_done:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    "name",
    [
        "cropped.mkv",
        "tagged.mp4",
        "fields.mp4",
        "joined.mkv",
        "reordered.mkv",
        "still.y4m",
        "fraction.mkv",
        "start.mkv",
        "fields60.mkv",
    ],
)
def test_wrong_segments_are_made_again_with_a_notice(name):
    result = run(name)
    assert result.segments_resumed == 0 and any("of the finished segments again" in notice for notice in result.notices)
    assert_is_as_a_new_job(name, most_difference=0)


def test_wrong_segments_stay_until_the_output_is_published():
    before = contents(Path("cropped.mkv.dain-job"))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run("cropped.mkv", progress=stop_after_a_frame)
        assert contents(Path("cropped.mkv.dain-job/set-aside")) == before
    run("cropped.mkv")
    assert_is_as_a_new_job("cropped.mkv", most_difference=0)


@pytest.mark.parametrize(("name", "kept"), [("tagged.mkv", 2), ("end.mkv", 3)])
def test_segments_that_are_right_stay(name, kept):
    assert run(name).segments_resumed == kept
    assert_is_as_a_new_job(name, most_difference=1)


def test_a_job_goes_on_in_its_own_codec_where_the_default_is_another():
    result = run("hevc.mp4", codec=None)
    assert (result.codec, result.segments_resumed) == ("libx265", 1)
    assert "going on with libx265" in result.notices[0]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("cropped.mkv", {"cuts": False}),
        ("cropped.mkv", {"model": type("Other", (CrossFade,), {})()}),
        ("tagged.mkv", {"factor": 3}),
        ("end.mkv", {"end": 0.2}),
        ("end.mkv", {"factor": 3}),
        ("hevc.mp4", {"crf": 30}),
        ("hevc.mp4", {"codec": "h264"}),
        ("hevc.mp4", {"start": 1}),
    ],
)
def test_another_command_is_still_refused(name, change):
    before = contents(Path(f"{name}.dain-job"))
    with pytest.raises(InputError, match="holds an unfinished job"):
        run(name, **change)
    assert before.items() <= contents(Path(f"{name}.dain-job")).items()


def test_another_input_is_still_refused():
    write_clip("cropped.mov", pan(8, 24, 16, seed=1))
    with pytest.raises(InputError, match="the input"):
        run("cropped.mkv")
