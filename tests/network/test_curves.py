"""Curved paths from four frames."""

import pytest
import torch

import dain
from dain.models.network.layout import CELL
from dain.models.network.motion.plain import Neighbour, PairMotion
from dain.models.network.paths.curves import find_curvature


def state(pixels):
    flow = torch.zeros(2, 8, 40, 40)
    flow[:, 0] = torch.tensor([pixels, -pixels]).view(2, 1, 1) / CELL
    return flow


def predicted_place(times, places, t):
    """Where a point at `places` at four `times` is put, a share t of the way through the middle pair."""
    steps, lengths = torch.tensor(places, dtype=torch.float32).diff().tolist(), torch.tensor(times).diff()
    before, _, after = (
        Neighbour(state(step), float(length / lengths[1])) for step, length in zip(steps, lengths, strict=True)
    )
    motion = PairMotion(None, None, [state(steps[1])], None, before=before, after=after)
    paths = torch.tensor([steps[1], 0, steps[1], 0, 0]).view(1, 5, 1, 1).expand(1, 5, 40, 40)
    curvature = find_curvature(motion, paths, torch.full((1, 1, 1, 1), t))[0, 0, 20, 20]
    return places[1] + t * steps[1] - t * (1 - t) * float(curvature)


@pytest.mark.parametrize("times", [(-1.0, 0, 1, 2), (-0.5, 0, 1, 2.5), (-3.0, 0, 2, 3)])
@pytest.mark.parametrize("t", [0.2, 0.5])
def test_a_cubic_is_followed_exactly_at_any_spacing(times, t):
    def place(time):
        return 12 * time + 2 * time**2 - 0.4 * time**3

    assert predicted_place(times, [place(time) for time in times], t) == pytest.approx(place(t * times[2]), abs=1e-3)


@pytest.mark.parametrize("places", [(-30, 0, 0, 30), (-30, 0, 0, 0), (0, 0, 20, 20), (-20, 0, 20, 20)])
def test_a_held_drawing_never_overshoots(places):
    path = [predicted_place((-1.0, 0, 1, 2), places, step / 10) for step in range(11)]
    assert path == sorted(path) and (path[0], path[-1]) == pytest.approx(places[1:3])


@pytest.mark.parametrize("name", ["fast", "fine"])
@pytest.mark.parametrize("scale", [1, 0.5])
def test_an_accelerating_pan_is_within_a_third_of_the_straight_error(picture, name, scale):
    """The pan is at 4 n^2 + 4 n pixels in frame n, so a straight path is a pixel off at every middle."""
    wide = picture(180, 420)
    frames = [wide[..., round(4 * n * n + 4 * n) :][..., :320].contiguous() for n in (0, 1, 2, 3, 1.5)]
    stream = dain.load_model(name).stream(scale=scale, curves=True)

    def error(result):
        return (result - frames[4])[..., 32:-32].square().mean().sqrt()

    for frame in frames[:3]:
        stream.push(frame)
    straight = error(stream.render(0.5))
    stream.push(frames[3])
    assert error(stream.render_curved(0.5, 1, 1)) < straight / 3


def test_a_window_without_neighbours_has_the_bits_of_a_straight_stream(restless_network, picture, device):
    wide, model = picture(48, 90).to(device), restless_network.to(device)
    straight, curved = model.stream(), model.stream(curves=True)
    for left in (0, 3, 9, 20):
        for stream in (straight, curved):
            stream.push(wide[..., left : left + 64].contiguous())
    assert not torch.equal(curved.render_curved(0.4, 1, None), straight.render(0.4))
    assert torch.equal(curved.render_curved(0.4, None, None), straight.render(0.4))


def test_a_window_gives_the_same_bits_whatever_came_before(restless_network, picture, device):
    wide, results = picture(48, 90).to(device), []
    stream = restless_network.to(device).stream(curves=True)
    for _ in range(4):  # Four frames move the ring on by one slot.
        for left in (0, 3, 9, 20):
            stream.push(wide[..., left : left + 64].contiguous())
        results.append(stream.render_curved(0.4, 1, 0.5).clone())
    assert all(torch.equal(results[0], result) for result in results[1:])


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e30])
@pytest.mark.parametrize("scale", [1, 0.5])
def test_wild_values_do_not_outlive_their_window(restless_network, picture, device, value, scale):
    frame, stream = picture(40, 56).to(device), restless_network.to(device).stream(scale=scale, curves=True)
    for each in (frame, frame, torch.full_like(frame, value), frame):
        stream.push(each)
    stream.render_curved(0.5, 1, 1)
    stream.push(frame.flip(3))
    assert stream.render_curved(0.5, None, None).isfinite().all()


def test_misuse_is_named(restless_network):
    streams = restless_network.stream(), restless_network.stream(curves=True)
    for stream in streams:
        for _ in range(3):
            stream.push(torch.rand(1, 3, 16, 16))
    for stream, window, cause in zip(
        (*streams, streams[1]), [(1, None), (1, 1), (0, None)], ["curves=True", "4 frames", "above 0"], strict=True
    ):
        with pytest.raises(ValueError, match=cause):
            stream.render_curved(0.5, *window)
    with pytest.raises(ValueError, match="scale must be"):
        restless_network.stream(scale=0.3)
    with pytest.raises(ValueError, match="no curved"):
        dain.load_model("splat").stream(curves=True)
