"""Programs written for release 0.1 keep working, and what it stored opens. write_files.py made the files."""

import dataclasses
import json
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch

import dain
import dain_ops
from dain import models
from dain.cli import main
from tests.pipeline.doubles import CrossFade, Curved, pan
from tests.video.clips import interpolate, read_clip

STORED = Path(__file__).parent / "written_by_0_1"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_program_that_uses_all_that_was_documented(stored):
    result = dain.interpolate_video("in.mp4", "out.mp4", factor=2, device="cpu")
    assert (result.frames_out, result.output_fps, result.output.name) == (2 * result.frames_in, 48, "out.mp4")

    model, seen = dain.load_model("fast", device="cpu"), []
    options = dain.Options(fps="60000/1001", slow=Fraction(3, 2), cuts=False, dedup=True, start="0:00.1", end=0.4)
    options |= dain.Options(codec="h264", crf=20, encoder_options={"preset": "slow"}, hardware_codecs=False)
    options |= dain.Options(allow_damage=True, overwrite=True, segment_seconds=0.2, lossless=False, pipe_format=None)
    result = dain.interpolate_video("in.mp4", "out.mkv", model=model, ray=None, progress=seen.append, **options)
    assert (result.output_fps, result.cuts, result.segments) == (Fraction(60000, 1001), (), 2)
    assert (seen[-1].input, seen[-1].frames_done) == ("in.mp4", result.frames_out)
    assert abs(seen[-1].frames_total - result.frames_out) <= 2

    dain.interpolate_video("in.mp4", "frames/", factor=1, start_frame=2, end_frame=4, model=CrossFade())
    assert dain.interpolate_video("frames/", "images.mp4", input_fps=12, model=CrossFade()).duration_seconds == 0.25

    for statuses in (["done", "failed"], ["skipped", "failed"]):
        items = dain.interpolate_videos(["in.mp4", "missing.mp4"], "doubled", model=model)
        assert [item.status for item in items] == statuses
    assert isinstance(items[1].error, dain.InputError) and items[0].output == Path("doubled/in.2x.mp4")
    assert issubclass(dain.InputError, ValueError) and issubclass(dain.InputError, dain.DainError)

    with av.open("in.mp4") as container:
        frames = ((frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0))
        made = [(time, pixels.shape) for time, pixels in dain.interpolate_frames(frames, factor=3, model=model)]
    assert made == [(Fraction(index, 72), (24, 32, 3)) for index in range(30)]
    made = dain.interpolate_frames(pan(3), fps=12, slow=2, input_fps=12, cuts=False, dedup=True, model="splat")
    assert [type(frame) for frame in made] == [dain.TimedFrame] * 6

    frame0, frame1 = (torch.from_numpy(frame).permute(2, 0, 1)[None] / 255 for frame in pan(2))
    stream = model.stream()
    stream.push(frame0)
    stream.push(frame1)
    torch.testing.assert_close(stream.render(0.25).clamp(0, 1), model(frame0, frame1, 0.25), atol=0.02, rtol=0)
    flow, inverse_depth = model.flow_and_depth(model.estimate(model.encode(frame0), model.encode(frame1)))
    halfway_back = dain_ops.depth_flow_projection(0.5 * flow, inverse_depth, fill_holes=True)
    assert dain_ops.interpolation(frame0, halfway_back).shape == frame0.shape
    size = models.SIZES["fast"]
    assert isinstance(size, models.NetworkSize) and dataclasses.is_dataclass(size)
    assert models.Network(size)(frame0, frame1).shape == frame0.shape
    assert dain_ops.backend("cpu").backend in ("cpu", "reference")


@pytest.mark.parametrize("name", ["fast", "fine", "splat"])
def test_a_job_with_a_shipped_model_is_finished_by_that_model_alone(name, stored):
    with pytest.raises(dain.InputError, match="but the model changed"):
        interpolate("in.mp4", f"{name}.mp4", model="fine" if name == "fast" else "fast")
    result = interpolate("in.mp4", f"{name}.mp4", model=name, device="cpu")
    assert (result.segments, result.segments_resumed) == (5, 2)
    assert read_clip(result.output).times == [Fraction(index, 48) for index in range(20)]


def test_a_job_keeps_its_segments_and_makes_the_rest_in_todays_way(stored):
    options = {"model": Curved(), "lossless": True, "fps": 60}
    with pytest.raises(dain.InputError, match="the scale changed"):
        interpolate("in.mp4", "own.mkv", scale=0.5, **options)
    assert interpolate("in.mp4", "own.mkv", **options).segments_resumed == 2
    made, earlier = read_clip("own.mkv"), read_clip("own.whole.mkv")
    today = read_clip(interpolate("in.mp4", "today.mkv", **options).output)
    assert made.times == earlier.times == today.times
    kept = sum(time < Fraction(5, 24) for time in made.times)
    assert np.abs(made.samples - earlier.samples)[:kept].max() <= 1  # The double rounds in its own way.
    assert np.array_equal(made.samples[kept:], today.samples[kept:])


@pytest.mark.parametrize(
    ("source", "name", "options"),
    [("interlaced.mkv", "deinterlaced.mkv", {}), ("paused.mkv", "slowed.mkv", {"slow": 2.5})],
)
def test_an_output_never_mixes_two_readings_of_its_input(source, name, options, stored):
    """Release 0.1 deinterlaced whatever was marked so, and let a pause lower the frame rate."""
    options = {"model": Curved(), "lossless": True, **options}
    made, today = (read_clip(interpolate(source, output, **options).output) for output in (name, "today.mkv"))
    assert made.times == today.times and np.array_equal(made.samples, today.samples)


def assert_holds(report, earlier):
    """Fields may be added."""
    for key, value in earlier.items() if isinstance(earlier, dict) else enumerate(earlier):
        if value and isinstance(value, dict | list):
            assert_holds(report[key], value)
        elif key != "elapsed_seconds":
            assert report[key] == (str(Path(value)) if key == "output" else value), key


@pytest.mark.parametrize(
    ("name", "arguments", "status"), [("single", ["-o", "done.mp4"], 0), ("batch", ["missing.mp4", "-o", "done/"], 2)]
)
def test_the_json_summary_says_what_it_said(name, arguments, status, stored, capsys):
    assert main(["interpolate", "in.mp4", *arguments, "--json", "--device", "cpu"]) == status
    assert_holds(json.loads(capsys.readouterr().out), json.loads(Path(f"{name}.json").read_text()))
