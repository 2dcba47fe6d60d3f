"""Which precision a job gets, with a model whose float16 is as faulty as a test wants."""

import math

import numpy as np
import pytest
import torch

import dain
from dain.models import FrameStream
from dain.pipeline.device import renderer
from dain.pipeline.device.precision import LEAST_DECIBELS, trial_frame
from tests.pipeline.doubles import CrossFade, pan, psnr
from tests.video.clips import interpolate, read_clip, write_clip


class TwoPrecisions(CrossFade):
    """`fault(frame, count)` is what float16 makes of the stream's frame with that number."""

    precisions = ("float16", "float32")

    def __init__(self, fault=lambda frame, count: frame + 1e-4):
        super().__init__()
        self.fault, self.opened = fault, []

    def stream(self, *, precision, **_):
        self.opened.append(precision)
        return FaultyStream(self) if precision == "float16" else FrameStream(self)


class FaultyStream(FrameStream):
    count = 0

    def render(self, t):
        self.count += 1
        return self._model.fault(super().render(t), self.count)


def no_engine(frame, count):
    raise RuntimeError("GET was unable to find an engine")


def nan_from_the_third(frame, count):
    return frame * (math.nan if count >= 3 else 1)


def run(model, **options):
    return np.array([frame.pixels for frame in dain.interpolate_frames(pan(8), model=model, **options)])


def test_float16_that_passes_is_checked_once_and_kept_quietly(caplog):
    model = TwoPrecisions()
    run(model), run(model)
    assert model.opened == ["float32", "float16", "float16", "float16"] and not caplog.text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda frame, _: frame * math.nan, "gives NaN"),
        (lambda frame, _: frame + 0.01, "has 40 dB against float32"),
        (no_engine, "does not run (GET was unable"),
        (nan_from_the_third, "made it again"),
    ],
)
def test_faulty_float16_gives_the_frames_of_float32_and_says_why(fault, cause, caplog):
    assert np.array_equal(run(TwoPrecisions(fault)), run(CrossFade()))
    assert cause in caplog.text


def test_frames_that_were_queued_behind_a_nan_are_made_again_in_order(tmp_path, monkeypatch):
    begin = renderer.Renderer.__init__

    def with_lookahead(self, *arguments):
        begin(self, *arguments)
        self._lookahead = 4

    monkeypatch.setattr(renderer.Renderer, "__init__", with_lookahead)
    source = write_clip(tmp_path / "in.mp4", 10)
    result = interpolate(source, tmp_path / "out.y4m", model=TwoPrecisions(nan_from_the_third))
    assert "going on in float32" in result.notices[0]
    assert result.output.read_bytes() == interpolate(source, tmp_path / "plain.y4m").output.read_bytes()


@pytest.mark.parametrize("precision", ["float16", "float32"])
def test_the_option_overrules_the_check(precision):
    model = TwoPrecisions(lambda frame, _: frame + 0.01)
    assert np.array_equal(run(model, precision=precision), run(CrossFade())) == (precision == "float32")
    assert model.opened == [precision]


def test_a_precision_that_cannot_be_had_is_named(caplog):
    with pytest.raises(dain.DainError, match="NaN in float16; run again without --precision"):
        run(TwoPrecisions(nan_from_the_third), precision="float16")
    with pytest.raises(dain.InputError, match="--precision must be one of auto, bfloat16, float16, float32"):
        run(CrossFade(), precision="half")
    with pytest.raises(ValueError, match="precision must be one of"):
        dain.load_model("fast").stream(precision="float16")
    run(CrossFade(), precision="float16")
    assert "has no float16 on cpu" in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fast", "fine", "splat"])
def test_the_shipped_models_run_in_both_precisions(name, tmp_path):
    card, model = torch.device("cuda", 0), dain.load_model(name, "cuda:0")
    truth = trial_frame(dain.load_model(name), torch.device("cpu"), "float32")
    half, full = (trial_frame(model, card, precision) for precision in model.precisions)
    assert not torch.equal(half, full) and psnr(full, truth, peak=1) > LEAST_DECIBELS
    source, options = write_clip(tmp_path / "in.mp4", pan(12, 128, 96)), {"model": model, "lossless": True}
    checked, forced = (interpolate(source, tmp_path / f"{p}.mkv", precision=p, **options) for p in ("auto", "float32"))
    assert psnr(read_clip(checked.output).samples, read_clip(forced.output).samples) > LEAST_DECIBELS
