import itertools
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from dain.media.planes import FilterChain
from tests.pipeline.doubles import psnr, texture
from tests.retiming.pans import Slide, lumas, made_from, steps_of, view
from tests.video.clips import NTSC_FILM, as_frame, interpolate, read_clip, write_clip

NTSC = Fraction(30000, 1001)
FIELD = 1 / NTSC / 2
ORDERS = pytest.mark.parametrize("top_first", [True, False], ids=["tff", "bff"])


def woven(fields, top_first=True):
    """Frames from pictures, one for each field."""
    frames = [picture.copy() for picture in fields[:-1:2]]
    for frame, second in zip(frames, fields[1::2], strict=True):
        frame[int(top_first) :: 2] = second[int(top_first) :: 2]
    return frames


def pulled_down(film, top_first=True):
    return woven([picture for index, picture in enumerate(film) for _ in range(2 + index % 2)], top_first)


def stored(path, frames, flag=None, rate=NTSC):
    """`flag` is whether the file says that the top field is first. With None it says that there are no fields."""
    frames = [as_frame(frame).reformat(format="yuv420p") for frame in frames]
    if flag is not None:
        marker = FilterChain(frames[0], [("setfield", "tff" if flag else "bff")])
        frames = [marked for frame in frames for marked in marker.process(frame)]
    return write_clip(path, frames, rate=rate, options={"crf": "6"} | ({} if flag is None else {"flags": "+ildct"}))


def run(source, **options):
    return interpolate(source, source.with_name("out.mkv"), lossless=True, overwrite=True, model=Slide(), **options)


@ORDERS
@pytest.mark.parametrize("flag", ["right", "wrong", "none"])
def test_both_fields_are_real_frames_whatever_the_flag_says(flag, top_first, tmp_path):
    fields = [view(3 * index + index % 2) for index in range(20)]  # No guess would find the second fields.
    flagged = {"right": top_first, "wrong": not top_first, "none": None}[flag]
    result = run(stored(tmp_path / "in.mkv", woven(fields, top_first), flagged, rate=25))
    assert (result.frames_in, result.frames_out, result.frames_generated, result.output_fps) == (10, 20, 0, 50)
    assert ("not marked" in result.notices[0]) == (flag == "none")
    scores = list(map(psnr, lumas(result.output), lumas(stored(tmp_path / "truth.mkv", fields))))
    assert abs(np.mean(scores[0::2]) - np.mean(scores[1::2])) < 1 and min(scores) > 35


@pytest.mark.parametrize("factor", [1, 3, 4])
def test_the_factor_counts_from_the_stated_rate(factor, tmp_path):
    result = run(stored(tmp_path / "in.mkv", woven([view(3 * index) for index in range(16)]), True, 25), factor=factor)
    assert read_clip(result.output).times == [round(Fraction(n, 25 * factor), 3) for n in range(8 * factor)]
    assert np.abs(steps_of(lumas(result.output))[: 7 * factor] - 6 / factor).max() < 0.2


def test_fields_keep_their_times_where_frames_are_missing(tmp_path):
    ticks = [0, 1, 2, 3, 5, 6, 7, 8]
    frames = woven([view(6 * tick + half) for tick in ticks for half in (0, 3)])
    times = [Fraction(tick, 25) for tick in (*ticks, 9)]
    result = run(write_clip(tmp_path / "in.mkv", frames, rate=25, times=times, options={"x264-params": "tff=1"}))
    assert (result.frames_out, result.frames_generated <= 1) == (16, True)


@ORDERS
@pytest.mark.parametrize("flagged", [True, False], ids=["flagged", "unflagged"])
@pytest.mark.parametrize("phase", range(5))
def test_motion_is_even_after_pulldown_from_any_phase(phase, flagged, top_first, tmp_path):
    frames = pulled_down([view(5 * index) for index in range(16)], top_first)[phase:]
    result = run(stored(tmp_path / "in.mkv", frames, top_first if flagged else None))
    assert (result.frames_in, result.frames_out, result.output_fps) == (20 - phase, 40 - 2 * phase, 2 * NTSC)
    assert "3:2 pulldown" in result.notices[0]
    assert np.abs(steps_of(lumas(result.output))[:-5] - 2).max() < 0.2


@pytest.mark.parametrize("start_frame", [1, 2, 5])
def test_at_the_rate_of_film_its_own_frames_come_back(start_frame):
    film = [view(5 * index) for index in range(16)]
    made = made_from(pulled_down(film)[start_frame - 1 :], input_fps=NTSC, fps=NTSC_FILM, fields="auto")
    assert np.array_equal(made, film[{1: 0, 2: 1, 5: 3}[start_frame] :][: len(made)]) and len(made) >= 13


@pytest.mark.parametrize(("ends_after", "begins_at"), [(8, 0), (9, 3), (10, 2), (12, 4), (13, 3)])
def test_the_cadence_may_break_at_an_edit(ends_after, begins_at, tmp_path):
    first, second = (pulled_down([view(5 * index, seed) for index in range(16)]) for seed in (0, 1))
    result = run(stored(tmp_path / "in.mkv", first[:ends_after] + second[begins_at:], True))
    assert len(result.cuts) == 1 and abs(result.cuts[0] - ends_after / NTSC) <= 2 * FIELD + 0.001
    made = lumas(result.output)
    uneven = np.flatnonzero(np.abs(steps_of(made)[:-5] - 2) > 0.2)
    assert 2 * ends_after - 5 <= uneven.min() and uneven.max() <= 2 * ends_after + 1
    combs = [np.abs(np.diff(luma.astype(float), 2, axis=0)).mean() for luma in made]
    assert max(combs) < 1.5 * np.median(combs)


@pytest.mark.parametrize("lengths", [(2, 3), (3, 2)])
def test_soft_pulldown_is_spaced_evenly(lengths, tmp_path):
    times = list(itertools.accumulate((FIELD * length for length in lengths * 8), initial=Fraction(0)))
    source = write_clip(tmp_path / "in.mkv", [view(5 * index) for index in range(16)], rate=NTSC, times=times)
    result = run(source)
    assert (result.frames_in, result.frames_out, result.output_fps) == (16, 40, 2 * NTSC)
    assert np.abs(steps_of(lumas(result.output))[:-2] - 2).max() < 0.2
    assert run(source, fps=NTSC_FILM).frames_generated == 0


@ORDERS
def test_the_flag_gives_the_order_where_the_pictures_barely_move(top_first, tmp_path):
    fields = [np.full((32, 32, 3), 100 + 2 * index, np.uint8) for index in range(12)]
    levels = [
        luma.mean() for luma in lumas(run(stored(tmp_path / "in.mkv", woven(fields, top_first), top_first)).output)
    ]
    assert np.diff(levels).min() > 0


def test_the_option_overrules_the_guess(tmp_path):
    source = stored(tmp_path / "in.mkv", woven([view(3 * index) for index in range(12)]), True)
    assert np.array_equal(lumas(run(source, fields="progressive").output)[::2], lumas(source))
    assert np.allclose(steps_of(lumas(run(source, fields="bff").output))[:4], [-3, 9, -3, 9], atol=0.2)
    faint = stored(tmp_path / "faint.mkv", pulled_down([view(0.3 * index) for index in range(12)]))
    assert (run(faint).notices, "pulldown" in run(faint, fields="telecine").notices[0]) == ((), True)


def test_whole_pictures_that_are_marked_as_interlaced_are_left_whole(tmp_path):
    source = stored(tmp_path / "in.mkv", [view(4 * index) for index in range(8)], True)
    made = lumas(run(source).output)
    assert np.array_equal(made[::2], lumas(source)) and np.abs(steps_of(made)[:-1] - 2).max() < 0.2


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_arrays_of_any_depth_have_fields_when_asked(dtype):
    scale = 257 if dtype == np.uint16 else 1 / 255
    frames = [(frame.astype(float) * scale).astype(dtype) for frame in woven([view(3 * index) for index in range(8)])]
    made = made_from(frames, fields="tff")
    assert made[0].dtype == dtype and np.abs(steps_of(made) - 3).max() < 0.2


def generated(name):
    graph = av.filter.Graph()
    graph.link_nodes(graph.add(name, "size=160x120"), graph.add("buffersink")).configure()
    return [graph.pull().to_ndarray(format="gray") for _ in range(30)]


def with_scanlines(pictures, brightness, roll):
    lined = [picture.copy() for picture in pictures]
    for index, picture in enumerate(lined):
        picture[index * roll % 2 :: 2] = picture[index * roll % 2 :: 2] * brightness
    return lined


def dithered(pictures, step):
    height, width = pictures[0].shape[:2]
    bayer = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) / 16
    thresholds = np.tile(bayer, (height, width // 4 + 1))[:height, :width]
    return [(np.floor(picture.T / step + thresholds.T).T * step).clip(0, 255).astype(np.uint8) for picture in pictures]


def diagonal_pan():
    return [texture(400, 140)[n : n + 90, 3 * n : 3 * n + 320, 0] for n in range(14)]


def credits(speed):
    page = np.zeros((200, 160), np.uint8)
    for row in range(12, 200, 14):
        cv2.putText(page, f"THE END, part {row}", (4, row), cv2.FONT_HERSHEY_PLAIN, 0.9, 255)
    return [page[speed * index : speed * index + 120] for index in range(14)]


LOOK_ALIKES = {
    "scanlines": lambda: with_scanlines([view(3 * index) for index in range(12)], 0.5, roll=0),
    "scanlines over a diagonal pan": lambda: with_scanlines(diagonal_pan(), 0.7, roll=0),
    "rolling scanlines": lambda: with_scanlines(diagonal_pan(), 0.5, roll=1),
    "faint rolling scanlines": lambda: with_scanlines(generated("testsrc2"), 0.9, roll=1),
    "dither": lambda: dithered(diagonal_pan(), 64),
    "credits by one line": lambda: credits(1),
    "credits by three lines": lambda: credits(3),
    "noise": lambda: list(np.random.default_rng(0).integers(0, 256, (30, 16, 16), np.uint8)),
    "thin line": lambda: [cv2.line(np.zeros((90, 160), np.uint8), (0, 3 * n), (160, 3 * n), 255) for n in range(14)],
    "testsrc": lambda: generated("testsrc"),
    "testsrc2": lambda: generated("testsrc2"),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_progressive_pictures_with_fine_lines_are_left_alone(name):
    frames = LOOK_ALIKES[name]()
    assert np.array_equal(made_from(frames, factor=1, fields="auto"), frames)
