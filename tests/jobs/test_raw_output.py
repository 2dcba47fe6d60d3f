"""The shortcuts that let a job keep up with a GPU change no byte of its output."""

import pytest

from dain.jobs import worker
from dain.pipeline.pipeline import Pipeline
from tests.pipeline.doubles import pan
from tests.video.clips import interpolate, write_clip


def two_shots(path, size=(64, 48), pixel_format="yuv420p"):
    shot = pan(6, *size)
    return write_clip(path, [*shot[:3], *shot[2:], *pan(5, *size, seed=1)], "ffv1", pix_fmt=pixel_format)


@pytest.mark.parametrize(
    ("size", "pixel_format"),
    [((64, 48), "yuv420p"), ((66, 50), "yuv422p10le"), ((65, 47), "yuv420p"), ((2, 2), "gray")],
)
def test_shared_frames_on_a_pipe_equal_copied_ones_in_a_file(size, pixel_format, tmp_path, capfdbinary, monkeypatch):
    source = two_shots(tmp_path / "in.mkv", size, pixel_format)
    interpolate(source, "-", pipe_format="y4m")
    monkeypatch.setattr(worker, "_READING_ENCODERS", ())
    assert capfdbinary.readouterr().out == interpolate(source, tmp_path / "out.y4m").output.read_bytes()


@pytest.mark.parametrize("size", [(64, 48), (70, 50)])
def test_x264_makes_the_same_of_shared_frames(size, tmp_path, monkeypatch):
    source = two_shots(tmp_path / "in.mkv", size)
    # With AVX-512, x264's own rate control varies a little from run to run.
    options = {"codec": "h264", "encoder_options": {"x264-params": "cpu-independent=1"}}
    shared = interpolate(source, tmp_path / "shared.mp4", **options).output.read_bytes()
    monkeypatch.setattr(worker, "_READING_ENCODERS", ())
    assert shared == interpolate(source, tmp_path / "copied.mp4", **options).output.read_bytes()


@pytest.mark.parametrize("options", [{}, {"loop": True, "dedup": True}, {"shutter": 180, "segment_seconds": 0.2}])
def test_the_pools_that_serve_a_gpu_change_nothing(options, tmp_path, monkeypatch):
    source = two_shots(tmp_path / "in.mkv")
    plain = interpolate(source, tmp_path / "plain.y4m", **options)
    monkeypatch.setattr(Pipeline, "_uses_pools", True)
    pooled = interpolate(source, tmp_path / "pooled.y4m", **options)
    assert (pooled.cuts, pooled.output.read_bytes()) == (plain.cuts, plain.output.read_bytes()) and plain.cuts
    assert pooled.repeats == options.get("dedup", 0)
