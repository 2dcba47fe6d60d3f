"""`--last stop` ends the output on the last source frame."""

from fractions import Fraction

import numpy as np
import pytest

import dain
from dain.cli import main
from tests.jobs.stories import assert_same_video
from tests.jobs.test_segments_and_resume import run_until
from tests.pipeline.doubles import CrossFade, pan
from tests.retiming.pans import view
from tests.retiming.test_fields import woven
from tests.video.clips import (
    add_sound,
    add_subtitles,
    interpolate,
    planes_of,
    read_clip,
    read_cues,
    read_sound,
    write_clip,
)
from tests.video.pipes import piped

# With 9 frames at 8 a second, the last one begins at 1 s.
COUNTS = [
    ({}, 17),
    ({"factor": 1}, 9),
    ({"factor": 5}, 41),
    ({"factor": 1.5}, 13),
    ({"fps": 30}, 31),
    ({"fps": 12.5}, 14),
    ({"slow": 4}, 33),
    ({"slow": 0.25}, 3),
    ({"ramp": "0=1,1=0.5"}, 13),
    ({"factor": 3, "dedup": True}, 25),
]


def sound_and_cues(container):
    cues = [(0, 500, "early"), (900, 1500, "across the end"), (1600, 1900, "after it")]
    return [*add_sound(container, "pcm_s16le", seconds=2), *add_subtitles(container, "ass", cues)]


@pytest.mark.parametrize(("options", "count"), COUNTS)
def test_frames_end_on_the_last_source_frame_and_show_it_once(options, count):
    frames, options = pan(9), {"input_fps": 8, "model": CrossFade(), **options}
    made, held = (list(dain.interpolate_frames(frames, last=last, **options)) for last in ("stop", "hold"))
    assert len(made) == count
    assert [np.array_equal(frame.pixels, frames[-1]) for frame in made[-2:]] == [False, True]
    assert all(a.time == b.time and np.array_equal(a.pixels, b.pixels) for a, b in zip(made[:-1], held, strict=False))


def test_one_frame_stays_one_and_a_shutter_adds_none():
    assert len(list(dain.interpolate_frames(pan(1), factor=4, last="stop", model=CrossFade()))) == 1
    assert len(list(dain.interpolate_frames(pan(5), factor=4, shutter=180, last="stop", model=CrossFade()))) == 17


@pytest.mark.parametrize(("options", "count"), [*COUNTS, ({"start": 0.25, "end": 0.75}, 7)])
def test_sound_and_subtitles_end_with_the_pictures(options, count, tmp_path):
    source, totals = write_clip(tmp_path / "in.mkv", 9, rate=8, tracks=sound_and_cues), set()
    result = interpolate(
        source, tmp_path / "out.mkv", last="stop", progress=lambda now: totals.add(now.frames_total), **options
    )
    clip, sound = read_clip(result.output), read_sound(result.output)
    assert {len(clip.frames)} == {count} == totals
    assert sound.start + len(sound.samples) / 48000 == pytest.approx(float(clip.end), abs=0.01)
    assert max(cue[1] for cue in read_cues(result.output)) <= clip.end * 1000 + 1


def test_a_pipe_ends_its_sound_with_the_pictures_too(tmp_path):
    source = write_clip(tmp_path / "in.mkv", 5, rate=4, tracks=lambda output: add_sound(output, seconds=2))
    result = interpolate(piped(source), tmp_path / "out.mkv", last="stop", factor=8)
    clip, sound = read_clip(result.output), read_sound(result.output)
    assert len(clip.frames) == 33
    assert sound.start + len(sound.samples) / 48000 == pytest.approx(float(clip.end), abs=0.04)


def test_a_long_last_frame_is_not_held(tmp_path):
    times = [Fraction(tenths, 10) for tenths in (0, 1, 3, 4, 60)]
    source = write_clip(tmp_path / "in.mkv", 4, times=times, tracks=sound_and_cues)
    result = interpolate(source, tmp_path / "out.mkv", last="stop")
    assert (result.frames_out, result.duration_seconds) == (7, pytest.approx(0.45, abs=0.03))
    assert len(read_sound(result.output).samples) / 48000 == pytest.approx(result.duration_seconds, abs=0.01)


def test_interlaced_video_ends_on_its_last_field(tmp_path):
    pictures = woven([view(3 * n) for n in range(16)])
    source = write_clip(tmp_path / "in.mkv", pictures, rate=25, tracks=sound_and_cues)
    result = interpolate(source, tmp_path / "out.mkv", last="stop", fields="tff", factor=8)
    assert result.frames_out == 15 * 4 + 1
    assert len(read_sound(result.output).samples) / 48000 == pytest.approx(61 / 200, abs=0.002)


@pytest.mark.parametrize("options", [{"factor": 3}, {"fps": 25}, {"slow": 0.3}])
def test_a_resumed_job_stops_where_an_unbroken_one_does(options, tmp_path):
    source, output = write_clip(tmp_path / "in.mkv", 17, rate=16, tracks=sound_and_cues), tmp_path / "out.mkv"
    options = {"last": "stop", "lossless": True, "model": CrossFade(), **options}
    unbroken = interpolate(source, tmp_path / "unbroken.mkv", **options)
    run_until(2, source, output, segment_seconds=0.25, **options)
    with pytest.raises(dain.InputError, match="the last changed"):
        interpolate(source, output, segment_seconds=0.25, **options | {"last": "hold"})
    assert interpolate(source, output, segment_seconds=0.25, **options).segments_resumed >= 2
    assert_same_video(output, unbroken.output)
    assert np.array_equal(*(planes_of(read_clip(path).frames[-1])[0] for path in (source, output)))


def test_the_command_line_and_batches_take_it(tmp_path, capsys):
    clips = [str(write_clip(tmp_path / name, 3)) for name in ("a.mp4", "b.mp4")]
    assert main(["interpolate", *clips, "--last", "stop", "--factor", "4", "-o", f"{tmp_path}/out/"]) == 0
    assert [len(read_clip(path).frames) for path in (tmp_path / "out").glob("*.mp4")] == [9, 9]
    assert main(["interpolate", clips[0], "--last", "stop", "--loop"]) == 2
    assert "give --loop or --last stop, not both" in capsys.readouterr().err
