"""Live frames, on a clock that only the test's source, model and consumer move."""

import types
from fractions import Fraction

import numpy as np
import pytest

import dain
from dain.pipeline import live
from tests.pipeline.doubles import CrossFade, Curved, PolynomialStream, pan

RATE = 10
SHOT = pan(8, 32, 24, step=1)
SWING = SHOT + SHOT[-2:0:-1]


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, thread_time=lambda: 0.0)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(live, "time", clock)
    return clock


class Costly(Curved):
    """A frame takes `cost(now)` seconds at scale 1, and a quarter of that at each smaller one."""

    def __init__(self, clock, cost):
        super().__init__()
        self.clock, self.cost = clock, cost

    def stream(self, **options):
        stream = super().stream(**options)

        def render(t):
            self.clock.now += self.cost(self.clock.now) * options["scale"] ** 2
            return PolynomialStream.render(stream, t)

        stream.render = render
        return stream


def run(clock, cost, count, consumer_seconds=0.0, **options):
    """For each source frame that came out: its delay, and whether its pair was rendered. Also the scales in use."""
    model, start = Costly(clock, cost), None

    def camera():
        for index in range(count):
            clock.now = max(clock.now, start + index / RATE) if index else clock.now
            yield SWING[index % len(SWING)]

    delays, rendered = [], []
    for time, pixels in dain.interpolate_frames(
        camera(), live=True, input_fps=RATE, model=model, cuts=False, **options
    ):
        start = clock.now if start is None else start
        clock.now += consumer_seconds
        if (time * RATE).denominator == 1:
            assert np.array_equal(pixels, SWING[int(time * RATE) % len(SWING)])
            delays.append(clock.now - start - time)
        else:
            rendered.append(not np.array_equal(pixels, SWING[int(time * RATE) % len(SWING)]))
    return np.array(delays, float), rendered[:-1], [opened["scale"] for opened in model.opened]


@pytest.mark.parametrize(
    "options", [{}, {"factor": 3}, {"fps": 25}, {"slow": 2}, {"last": "stop"}, {"fps": 25, "last": "stop"}]
)
@pytest.mark.parametrize("times", [None, [0, 0.1, 0.25, 0.3, 0.4, 0.52]])
def test_the_frames_are_those_of_straight_paths_and_none_waits(options, times, clock):
    frames = [*pan(3), *pan(3, seed=1)]  # With a cut.
    times_read, source = [], list(zip(times, frames, strict=True)) if times else frames

    def camera():
        for index, frame in enumerate(source):
            times_read.append(times[index] if times else index / RATE)
            yield frame

    options = {"model": Curved(), "input_fps": RATE, **options}
    made = [(frame, times_read[-1]) for frame in dain.interpolate_frames(camera(), live=True, **options)]
    expected = list(dain.interpolate_frames(source, curves=False, **options))
    assert [frame.time for frame, _ in made] == [frame.time for frame in expected]
    for (frame, newest), other in zip(made, expected, strict=True):
        assert np.array_equal(frame.pixels, other.pixels)
        shows = frame.time / options.get("slow", 1)
        assert newest == next((time for time in times_read if time >= shows - 1e-9), times_read[-1])


def test_a_machine_that_keeps_up_renders_all_within_a_frame(clock, caplog):
    delays, rendered, scales = run(clock, lambda _: 0.09, 100)
    assert all(rendered) and delays.max() < 1 / RATE and scales == [1] and not caplog.text


def test_a_slow_machine_lowers_its_scale_and_says_so(clock, caplog):
    delays, rendered, scales = run(clock, lambda _: 0.2, 200)
    assert scales == [1, 0.5] and all(rendered[20:]) and delays[20:].max() < 1 / RATE
    assert "cannot keep up at --scale 1; going on at 0.5" in caplog.text


@pytest.mark.parametrize(("cost", "options", "scales"), [(4, {}, {1, 0.5, 0.25}), (0.25, {"scale": 1}, {1})])
def test_a_machine_too_slow_for_any_scale_passes_frames_on(cost, options, scales, clock, caplog):
    delays, rendered, used = run(clock, lambda _: cost, 900, **options)
    assert (len(delays), len(rendered), set(used)) == (900, 899, scales)
    assert np.median(delays[-300:]) < 1 / RATE and sum(rendered[-300:]) <= 1
    assert delays[-300:].max() < 0.25 + 1 / RATE  # One more try at the smallest scale.
    assert "source frames are passed on" in caplog.text


def test_a_machine_that_is_only_just_too_slow_does_not_drift(clock):
    delays, _, _ = run(clock, lambda _: 0.101, 600)
    assert delays.max() < 1.6 / RATE


def test_the_full_scale_returns_when_the_load_has_passed(clock):
    _, rendered, scales = run(clock, lambda now: 0.2 if now < 3 else 0.02, 200)
    assert scales == [1, 0.5, 1] and all(rendered[-50:])


def test_one_hiccup_costs_a_few_frames_and_not_the_scale(clock, caplog):
    delays, rendered, scales = run(clock, lambda now: 0.5 if 2 < now < 2.15 else 0.02, 60)
    assert scales == [1] and 3 <= rendered.count(False) <= 5 and delays[-20:].max() < 1 / RATE
    assert "for a moment" in caplog.text


def test_frames_are_dropped_for_a_consumer_that_is_too_slow(clock, caplog):
    delays, _, _ = run(clock, lambda _: 0.01, 300, consumer_seconds=0.08)
    assert 150 < len(delays) < 200 and delays.max() < 0.5 and "some are dropped" in caplog.text


def test_frames_in_memory_can_wait(clock):
    made = dain.interpolate_frames(SHOT, live=True, model=(model := Costly(clock, lambda _: 9)))
    assert len(list(made)) == 16 and model.windows == [(None, None)] * 7


@pytest.mark.parametrize("fields", ["tff", "auto"])
def test_fields_become_frames_without_the_next_frame(fields, clock):
    truth, read = pan(24, 128, 96, step=3), []

    def camera():
        for top, bottom in zip(truth[::2], truth[1::2], strict=True):
            read.append(np.where(np.arange(96)[:, None, None] % 2, bottom, top))
            yield read[-1]

    made = dain.interpolate_frames(camera(), live=True, fields=fields, input_fps=25, model=CrossFade())
    for index, (time, pixels) in enumerate(made):
        assert time == Fraction(index, 50)
        if index >= 16:  # Without a flag, it takes a few frames to prove the fields.
            assert len(read) == index // 2 + 1 and np.abs(pixels.astype(int) - truth[index]).mean() < 3
    assert index == 23


@pytest.mark.parametrize("options", [{"loop": True}, {"shutter": 180}, {"dedup": True}, {"fields": "telecine"}])
def test_what_needs_later_frames_is_refused(options):
    with pytest.raises(dain.InputError, match="has to wait for later frames"):
        dain.interpolate_frames(iter(SHOT), live=True, **options)
