from fractions import Fraction

import numpy as np
import pytest
import torch

import dain
from dain.media.picture import Layout, PictureFormat
from dain.options import check_options
from dain.pipeline.device.model_settings import ModelSettings, choose_model_settings
from dain.pipeline.device.renderer import fallbacks
from tests.pipeline.doubles import CrossFade, Curved, pan, texture


def frames_of(source, model, **options):
    return list(dain.interpolate_frames(source, model=model, **options))


def windows(source, **options):
    """The `before` and `after` of each new frame."""
    model = Curved()
    frames_of(source, model, **options)
    return model.windows


def test_curves_follow_uneven_times():
    times = [Fraction(tick, 100) for tick in (0, 4, 6, 12, 15, 19)]
    scene = texture(64, 48).astype(np.float32) / 1000

    def at(time):
        return scene + np.float32(20 * (time + Fraction(1, 200)) ** 2 + time / 2)

    source = [(time, at(time)) for time in times]
    errors = {
        curves: max(np.abs(pixels - at(time)).max() for time, pixels in made if time < times[-1])
        for curves in (True, False)
        for made in [frames_of(source, Curved(), factor=3, curves=curves)]
    }
    assert errors[True] < 1e-5 and errors[False] > 0.01


def test_each_frame_is_pushed_once():
    model = Curved()
    frames_of(pan(7), model, factor=4)
    assert model.calls["push"] == 7


def test_a_window_stops_at_a_cut():
    shot = [(None, 1), (1, 1), (1, None)]
    assert windows(pan(4) + pan(4, seed=1)) == shot + shot


def test_a_window_stops_at_a_gap():
    times = [0, 0.125, 0.25, 3, 3.125, 3.25]
    assert windows(zip(times, pan(6), strict=True)) == [(None, 1), (1, None), (None, None), (None, 1), (1, None)]


@pytest.mark.parametrize("noise", [0, 1])
def test_a_held_picture_is_never_moved_and_bends_no_path(noise):
    a, b, c, d, e, f = pan(6)
    made = frames_of([a, b, c, c + np.uint8(noise), d, e, f], model := Curved())
    assert np.abs(made[5].pixels - c.astype(int)).max() <= noise
    assert model.windows == [(None, 1), (1, None), *[(None, None)] * noise, (None, 1), (1, 1), (1, None)]


def test_with_dedup_a_window_holds_the_drawings_at_their_own_times():
    drawings = [picture for picture, length in zip(pan(4), (2, 1, 3, 1), strict=True) for _ in range(length)]
    assert list(dict.fromkeys(windows(drawings, dedup=True))) == [(None, 0.5), (2, 3), (1 / 3, None)]


@pytest.mark.parametrize(
    ("size", "scale", "expected"),
    [
        *((size, "auto", 1) for size in [(1920, 1080), (2560, 1440), (1440, 2560), (3440, 1440)]),
        *((size, "auto", 0.5) for size in [(3840, 2160), (2160, 3840), (3840, 1600)]),
        ((5120, 2880), "auto", 0.5),
        ((7680, 4320), "auto", 0.25),
        ((3840, 2160), 1, 1),
        ((64, 48), "0.25", 0.25),
    ],
)
def test_the_scale_suits_the_size_unless_it_is_given(size, scale, expected):
    picture = PictureFormat(*size, Layout("rgb"))
    assert choose_model_settings(Curved(), picture, check_options({"scale": scale})).scale == expected
    assert choose_model_settings(CrossFade(), picture, check_options({})) == ModelSettings(1, curves=False)


def test_the_stream_gets_the_scale_and_the_curves():
    model = Curved()
    for options in ({}, {"curves": False}, {"curves": False, "scale": 0.5}):
        frames_of(pan(2), model, **options)
    assert [(options["scale"], options["curves"]) for options in model.opened] == [(1, True), (1, False), (0.5, False)]


@pytest.mark.parametrize(("scale", "message"), [(0.5, "this model has no --scale 0.5"), ("2", "auto, 1, 0.5 or 0.25")])
def test_a_scale_that_cannot_be_had_is_refused_before_any_frame(scale, message):
    with pytest.raises(dain.InputError, match=message):
        dain.interpolate_frames(pan(2), model=CrossFade(), scale=scale)


def test_a_full_gpu_halves_the_scale_before_it_hands_over_to_the_cpu():
    tried = [
        (step.device.type, step.settings.scale)
        for step in fallbacks(torch.device("cuda"), ModelSettings(0.5, True, (0.25,)))
    ]
    assert tried == [("cuda", 0.5), ("cuda", 0.25), ("cpu", 0.5), ("cpu", 0.25)]


class FitsOnlyAtAQuarter(Curved):
    def stream(self, **options):
        if options.get("scale") != 0.25:
            raise torch.OutOfMemoryError("out of memory")
        return super().stream(**options)


def test_only_an_automatic_scale_gives_way_when_memory_runs_out(caplog):
    assert len(frames_of(pan(3), FitsOnlyAtAQuarter())) == 6
    assert "going on at --scale 0.25" in caplog.text
    with pytest.raises(dain.DainError, match="not enough memory"):
        frames_of(pan(3), FitsOnlyAtAQuarter(), scale=1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("gain", [float("nan"), float("inf")])
def test_a_frame_that_is_not_finite_is_an_error(gain, device):
    model = CrossFade()
    model.gain.data.fill_(gain)
    with pytest.raises(dain.DainError, match="not finite"):
        frames_of(pan(3, 63, 47), model, device=device)
