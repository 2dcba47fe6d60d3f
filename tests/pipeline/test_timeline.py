import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dain.errors import InputError
from dain.options import check_options
from dain.timing.spans import SourceFrame, find_spans, widen_windows
from dain.timing.time_map import TimeMap
from dain.timing.timeline import plan_timeline

NTSC_FILM = Fraction(24000, 1001)


def source(pictures, steps, first=Fraction(0)):
    """A picture is (shot, drawing). Equal pictures repeat, and pictures of different shots cut."""
    times = list(itertools.accumulate(steps, initial=first))
    return [SourceFrame(*span, picture) for span, picture in zip(itertools.pairwise(times), pictures, strict=False)]


def find(frames, dedup):
    earlier = [None, *(frame.picture for frame in frames)]
    marked = [
        replace(frame, repeats=dedup and frame.picture == last) for frame, last in zip(frames, earlier, strict=False)
    ]
    spans = find_spans(marked, lambda a, b, _: a[0] != b[0])
    return list(widen_windows(spans, lambda a, b: a != b, longest=Fraction(1, 2)))


rates = st.fractions(1, 240, max_denominator=1001)
changes = st.tuples(st.sampled_from(["move", "move", "repeat", "repeat", "cut"]), rates.map(lambda rate: 1 / rate))
timings = st.one_of(
    st.fixed_dictionaries({"factor": st.integers(1, 9) | st.fractions(1, 4, max_denominator=4)}),
    st.fixed_dictionaries({"fps": rates}),
)


def story(events, first):
    shot = drawing = 0
    pictures = []
    for change, _ in events:
        shot, drawing = shot + (change == "cut"), drawing + (change != "repeat")
        pictures.append((shot, drawing))
    return source(pictures, [step for _, step in events], first)


speeds = st.fractions(Fraction(1, 4), 8, max_denominator=20)
ramps = st.dictionaries(st.fractions(0, 3, max_denominator=100), speeds, min_size=1, max_size=4)
retimings = st.one_of(
    st.fixed_dictionaries({"slow": st.sampled_from([1, 2, Fraction(5, 2), Fraction(1, 2), Fraction(3, 10)])}),
    st.fixed_dictionaries({"ramp": ramps.map(lambda points: sorted(points.items()))}),
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    events=st.lists(changes, min_size=1, max_size=25),
    first=st.fractions(-5, 5000, max_denominator=90000),
    timing=timings,
    retiming=retimings,
    loop=st.booleans(),
    dedup=st.booleans(),
)
def test_times_rise_the_duration_is_kept_and_no_window_spans_a_cut(events, first, timing, retiming, loop, dedup):
    frames = story(events, first)
    timeline = plan_timeline(check_options(timing | retiming), Fraction(24), first, first, zero=first - Fraction(1, 3))
    length = timeline.output_length(first, frames[-1].end)
    timeline = timeline.looping_at(frames[-1].end) if loop else timeline
    made = [(span, slot) for span in find(frames, dedup) for slot in timeline.slots(span)]
    slots = [slot for _, slot in made]

    assert slots[0].time == 0
    assert all(a.duration > 0 and a.time + a.duration == b.time for a, b in itertools.pairwise(slots))
    error = slots[-1].time + slots[-1].duration - length
    if timeline.parts:
        assert (error, len(slots)) == (0, len(frames) * timeline.parts)
    else:
        assert abs(error) < 1 / timeline.rate
    if loop:
        assert timeline.output_time(frames[-1].end) == slots[-1].time + slots[-1].duration
    for span, slot in made:
        moment, window = slot.source_time, span.window
        if timeline.time_map.slow and not loop:
            assert moment == first + slot.time / timeline.time_map.slow
        assert abs(timeline.output_time(moment) - slot.time) < 1e-9
        assert span.start <= moment <= span.end and span.frame.picture == window.first.picture
        assert {shot for shot, _ in window.pictures} == {span.frame.picture[0]}
        assert 0 <= window.t(moment) <= 1
        if window.before or window.after:
            assert len(set(window.pictures)) == len(window.pictures)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(events=st.lists(changes, min_size=2, max_size=60), data=st.data())
def test_windows_do_not_depend_on_frames_more_than_a_second_and_a_half_back(events, data):
    frames = story(events, Fraction(0))
    edge = data.draw(st.sampled_from(frames)).time
    context = max([0, *(index for index, frame in enumerate(frames) if frame.time <= edge - Fraction(3, 2))])
    whole, part = (
        [(span.start, span.window.first.time, span.window.pictures) for span in find(some, True) if span.start >= edge]
        for some in (frames, frames[context:])
    )
    assert part == whole


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(ramp=ramps, time=st.fractions(-1, 4, max_denominator=1000))
def test_a_time_map_runs_at_the_speed_of_its_ramp(ramp, time):
    points, step = sorted(ramp.items()), Fraction(1, 10**7)
    time_map = TimeMap(Fraction(1), tuple(points))
    speed = step / (time_map.output_time(time + step) - time_map.output_time(time))
    assert time_map.output_time(Fraction(1)) == 0
    assert float(speed) == pytest.approx(np.interp(float(time), *np.array(points, float).T), rel=1e-3)
    assert abs(time_map.source_time(time_map.output_time(time)) - time) < 1e-12


def test_two_hours_of_film_at_60_do_not_drift():
    count = round(2 * 3600 * NTSC_FILM)
    timeline = plan_timeline(check_options({"fps": 60}), NTSC_FILM, Fraction(0), Fraction(0))
    ending = source([(0, index) for index in range(3)], [1 / NTSC_FILM] * 3, (count - 3) / NTSC_FILM)
    slots = [slot for span in find(ending, False) for slot in timeline.slots(span)]
    assert all((slot.time * 60).denominator == 1 for slot in slots)
    assert abs(slots[-1].time + slots[-1].duration - count / NTSC_FILM) <= Fraction(1, 120)


def test_a_long_still_is_held_until_its_last_step_and_split_as_the_output_needs():
    timeline = plan_timeline(check_options({}), Fraction(2), Fraction(0), Fraction(0))
    timeline = replace(timeline, longest=Fraction(1, 4), still=Fraction(1), step=Fraction(1, 2))
    still, moving, _ = find(source([(0, 0), (0, 1), (0, 2)], [Fraction(2), Fraction(1, 2), Fraction(1, 2)]), False)
    for span, expected in ((still, [0] * 7 + [0.5]), (moving, [0, 0.5])):
        assert [timeline.t(span.window, slot.source_time) for slot in timeline.slots(span)] == expected


def test_short_repeats_become_motion_but_holds_and_repeats_before_a_cut_stay():
    pictures = [(0, 0)] * 2 + [(0, 1)] * 3 + [(0, 2)] * 12 + [(0, 3)] * 2 + [(1, 4)]
    found = find(source(pictures, [Fraction(1, 24)] * len(pictures)), dedup=True)
    assert [index for index, span in enumerate(found) if span.replaces_repeat] == [1, 3, 4]
    assert [index for index, span in enumerate(found) if span.ends_in_cut] == [18]


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        *((text, Fraction(60000, 1001)) for text in ("59.94", "60000/1001", 59.94)),
        *((text, NTSC_FILM) for text in ("23.976", "23.98")),
        ("60", 60),
        ("12.5", Fraction(25, 2)),
    ],
)
def test_rates_are_exact(text, rate):
    assert check_options({"fps": text}).fps == rate


def test_times_are_read_as_seconds_or_as_a_clock():
    assert [check_options({"end": text}).end for text in ("90.5", "1:30.5", "0:01:30.5", 90.5)] == [90.5] * 4


def test_a_rate_past_the_factor_limit_is_refused():
    with pytest.raises(InputError, match="limit is 1024"):
        plan_timeline(check_options({"fps": 30000}), Fraction(24), Fraction(0), Fraction(0))
