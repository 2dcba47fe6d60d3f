"""Small fast things: the kernels against the plain form, and what both must and must not draw."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import dain
from benchmarks.hard_scenes import draw
from dain.models.network import handover
from dain.models.network.tracking.blobs import find_blobs
from dain.models.network.tracking.fused import FusedTracking
from dain.models.network.tracking.matching import Witness
from dain.models.network.tracking.plain import with_tracks

MOMENTS = [(0.5, None, 1.0), (0.3, 1.0, 1.0), (0.8, 1.0, 1.0), (0.6, 1.0, None)]


def new_frames(model, frames, moments=MOMENTS, **options):
    """One for each pair of five frames."""
    device = next(model.parameters()).device
    stream, results = model.stream(curves=True, precision="float32", **options), []
    for count, frame in enumerate(frames, 1):
        stream.push(frame.to(device))
        if count >= 3:
            results.append(stream.render_curved(*moments[count - 3]).cpu().clone())
    return torch.cat([*results, stream.render_curved(*moments[-1]).cpu()])


@pytest.fixture
def untracked(monkeypatch):
    def run(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(FusedTracking, "draw", lambda *_: None)
            return new_frames(*arguments, **options)

    return run


def changed_pixels(first, second):
    return int(((first - second).abs().amax(1) > 0.05).sum())


def ball_over_pan(picture, times, radius=4, hidden_at=None):
    """Returns the frames, and the ball's place at any time. At one time, it may pass over ground of its own colour."""
    wide = 0.5 * picture(128, 320)
    y, x = torch.meshgrid(torch.arange(128.0), torch.arange(256.0), indexing="ij")

    def place(time):
        return 20 + 44 * time, 30 + 9 * time + 2 * time**2

    if hidden_at is not None:
        left, top = place(hidden_at)[0] + 4 * hidden_at - 8, place(hidden_at)[1] - 8
        wide[..., top : top + 17, left : left + 17] = 1

    def frame(time):
        cover = (radius + 0.5 - torch.hypot(x - place(time)[0], y - place(time)[1])).clamp(0, 1)
        return torch.lerp(wide[..., round(4 * time) :][..., :256], torch.tensor(1.0), cover)

    return [frame(time) for time in times], place


def test_the_kernels_find_the_blobs_that_the_plain_form_finds(tensors, device):
    stream = dain.load_model("fast", device).stream(curves=True)
    for frame in tensors(draw("particles", 200, seed=1).frames()[:2]):
        stream.push(frame.to(device))
    motion = handover.pair_motion(stream._fused_motion, 1)
    pair = motion.first, motion.second
    expected = find_blobs([each.frame for each in pair], [each.thumbnails[0] for each in pair], motion.background).cpu()
    assert (expected[..., 2] > 0).sum() > 20
    torch.testing.assert_close(motion.blobs.cpu().nan_to_num(), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("scale", "channels", "height"), [(1, 3, 150), (1, 4, 150), (0.5, 3, 270)])
def test_the_kernels_draw_what_the_plain_form_draws(tensors, plain_twin, untracked, device, scale, channels, height):
    frames = tensors(draw("particles", height, seed=1).frames())
    frames = [torch.cat([frame, torch.full_like(frame[:, :1], 0.9)], 1)[:, :channels] for frame in frames]
    expected = new_frames(plain_twin(dain.load_model("fast")), frames, scale=scale)
    model = dain.load_model("fast", device)
    drawn = changed_pixels(untracked(model, frames, scale=scale), expected)
    assert drawn > 200
    assert changed_pixels(new_frames(model, frames, scale=scale), expected) <= (
        0 if device.type == "cpu" else drawn / 20
    )


@pytest.mark.parametrize("times", [(0, 1, 2, 3, 4), (0, 1, 3, 4, 4.5)])
def test_a_ball_is_on_its_curved_path_and_nowhere_else(picture, device, times):
    frames, place = ball_over_pan(picture, times)
    gaps = [None, *np.diff(times).tolist(), None]
    moments = [
        (t, *(gap and gap / gaps[pair + 1] for gap in (gaps[pair], gaps[pair + 2])))
        for pair, t in enumerate((0.5, 0.1, 0.75, 0.4))
    ]
    for pair, result in enumerate(new_frames(dain.load_model("fast", device), frames, moments)):
        bright = (result.amin(0) > 0.65).nonzero().flip(1).float()
        offsets = bright - torch.tensor(place(times[pair] + moments[pair][0] * gaps[pair + 1]))
        assert len(bright) > 35 and offsets.mean(0).norm() < 1.5 and offsets.norm(dim=1).max() < 6


@pytest.mark.parametrize("hidden_at", [1, 2, 3])
def test_a_ball_that_one_frame_hides_is_drawn_on_both_sides_of_it(picture, plain_twin, device, hidden_at):
    frames, place = ball_over_pan(picture, range(5), hidden_at=hidden_at)
    model, moments = dain.load_model("fast", device), [(0.5, *moment[1:]) for moment in MOMENTS]
    results = new_frames(model, frames, moments)
    for pair in (hidden_at - 1, hidden_at):
        x, y = map(round, place(pair + 0.5))
        assert (results[pair, :, y - 2 : y + 3, x - 2 : x + 3] > 0.8).float().mean() > 0.8
    assert changed_pixels(new_frames(plain_twin(dain.load_model("fast")), frames, moments), results) <= 4


def test_flakes_of_one_sample_are_kept_at_half_the_scale(picture, device):
    ground, starts = 0.5 * picture(256, 384), [(21 + 61 * i, 10 + 23 * i) for i in range(5)]
    frames = [ground.clone() for _ in range(9)]
    for half, frame in enumerate(frames):
        for i, (x, y) in enumerate(starts):
            frame[..., y + (13 - i) * half :, x + (2 + i) * half :][..., :4, :4] = 1
    moments = [(0.5, *moment[1:]) for moment in MOMENTS]
    results = new_frames(dain.load_model("fast", device), frames[::2], moments, scale=0.5)
    assert (results[torch.cat(frames[1::2]) == 1] > 0.75).float().mean() > 0.8


def test_the_plain_form_takes_few_calls_and_never_waits_for_the_device():
    """Tensors on the meta device have no values, so nothing could wait for one, or take its shape from one."""

    class Counter(TorchDispatchMode):
        launches = 0

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            self.launches += not op.is_view
            return op(*args, **(kwargs or {}))

    def empty(*shape):
        return torch.empty(shape, device="meta")

    frame, pair, flow = empty(1, 3, 360, 640), empty(2, 3, 360, 640), empty(2, 2, 45, 80)
    for _ in range(2):  # The first round also makes the constants.
        with Counter() as counter:
            blobs = find_blobs(2 * [frame], 2 * [empty(1, 3, 180, 320)], flow)
            witnesses = 2 * [Witness(blobs[0], flow[0], empty())]
            result = with_tracks(frame, pair, pair, blobs, flow, witnesses, empty(1, 1, 1, 1))
    assert result.shape == frame.shape
    assert 100 < counter.launches < 800


def test_the_ends_of_a_pair_are_its_frames(picture, device):
    frames, _ = ball_over_pan(picture, range(5))
    ends = new_frames(dain.load_model("fast", device), frames, [(0, None, 1), (1, 1, 1), (0, 1, 1), (1, 1, None)])
    torch.testing.assert_close(ends, torch.cat([frames[i] for i in (0, 2, 2, 4)]), atol=1e-5, rtol=0)


def test_sparks_that_no_third_frame_confirms_are_not_drawn(picture, untracked):
    frames, _ = ball_over_pan(picture, range(5), radius=-1)
    for frame, (x, y) in zip(frames, [(40, 90), (70, 30), (120, 50), (110, 100), (180, 20)], strict=True):
        frame[..., y : y + 6, x : x + 6] = 1
    model = dain.load_model("fast")
    assert torch.equal(new_frames(model, frames), untracked(model, frames))


@pytest.mark.parametrize("kind", ["line-art", "tiles", "fence", "scroll"])
def test_nothing_is_drawn_on_lines_and_patterns(tensors, untracked, kind):
    model = dain.load_model("fast")
    for seed in range(2):
        frames = tensors(draw(kind, 200, seed).frames())
        assert torch.equal(new_frames(model, frames), untracked(model, frames))


def test_a_window_gives_the_same_bits_whatever_came_before(tensors, device):
    frames = [frame.to(device) for frame in tensors(draw("particles", 150, seed=1).frames())]
    stream, results = dain.load_model("fast", device).stream(curves=True), []
    for lead_in in ([], frames[:1], frames[::-1]):
        for frame in [*lead_in, *frames[1:4]]:
            stream.push(frame)
        stream.render_curved(0.8, 1, None)
        results.append(stream.render_curved(0.5, None, 1).clone())
    assert torch.equal(results[0], results[1]) and torch.equal(results[0], results[2])


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -1e30])
def test_wild_specks_do_not_outlive_their_window(picture, device, value):
    frames, _ = ball_over_pan(picture, range(5))
    model, wild = dain.load_model("fast", device), [torch.where(frame == 1, value, frame) for frame in frames]
    stream = model.stream(curves=True)
    for count, frame in enumerate([*wild, *frames[:4]]):
        stream.push(frame.to(device))
        result = stream.render_curved(0.5, 1, 1) if count >= 3 else None
    assert result.isfinite().all()
