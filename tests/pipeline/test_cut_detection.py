import functools
import itertools
import subprocess
import sys

import cv2
import numpy as np
import pytest

from benchmarks import hard_scenes
from dain.analysis.cuts import CUT_BELOW, continuity, judge
from dain.analysis.thumbnails import Thumbnail, is_repeat, thumbnail
from dain.media.naming import natural_key
from dain.pipeline import measures
from dain.timing.spans import SourceFrame, find_spans
from tests.pipeline.doubles import pan, texture

SHOT, NEXT = pan(2, 320, 180, step=4)
OTHER = texture(320, 180, seed=1)


def lit(picture, gain, offset=0):
    return (picture * float(gain) + offset).clip(0, 255).astype(np.uint8)


def letterboxed(picture):
    return np.pad(picture, ((40, 40), (0, 0), (0, 0)))


def flat(colour):
    return np.full_like(SHOT, colour)


def square_at(x):
    return cv2.rectangle(flat(30), (x, 60), (x + 30, 90), (220, 220, 220), -1)


def zoomed(picture, times, degrees=0):
    matrix = cv2.getRotationMatrix2D((picture.shape[1] / 2, picture.shape[0] / 2), degrees, times)
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def grid_over(picture, shift):
    """At 720p, lines 8 px apart leave moiré in a thumbnail."""
    large = lit(cv2.resize(picture, (1290, 730)), 0.1, 170)
    large[::8] = large[:, ::8] = 30
    return large[shift : shift + 720, shift : shift + 1280]


def with_banner(picture):
    return np.vstack([picture[:150], DETAILED[150:]])


DETAILED, OTHER_DETAILED = (hard_scenes.draw("whip-pan", 180, seed).at(0).picture for seed in (0, 1))
PORTRAIT = DETAILED.transpose(1, 0, 2).copy()

PAIRS = {
    "motion": (SHOT, NEXT, False),
    "fast pan": (*pan(2, 320, 180, step=110), False),
    "flash": (SHOT, lit(NEXT, 1.6, 40), False),
    "roll": (zoomed(DETAILED, 1.2, -7), zoomed(DETAILED, 1.2, 7), False),
    "fast zoom": (DETAILED, zoomed(DETAILED, 1.4), False),
    "fast zoom in portrait": (PORTRAIT, zoomed(PORTRAIT, 1.4), False),
    "fast zoom in a letterbox": (letterboxed(DETAILED), letterboxed(zoomed(DETAILED, 1.4)), False),
    "fast zoom with a flash": (lit(DETAILED, 0.4), lit(zoomed(DETAILED, 1.35), 1.6, 40), False),
    "fine grid": (grid_over(SHOT, 0), grid_over(SHOT, 2), False),
    "nearly black between strobes": (lit(SHOT, 0.04), NEXT, False),
    "white flash": (SHOT, flat(255), False),
    "fade": (lit(SHOT, 0.4), lit(NEXT, 0.2), False),
    "end of a fade": (lit(SHOT, 0.1), flat(0), False),
    "blank and brighter": (flat(40), flat(160), False),
    "small fast object": (square_at(20), square_at(110), False),
    "one pixel": (SHOT[:1, :1], lit(SHOT[:1, :1], 1.1), False),
    "shots of equal brightness": (SHOT, OTHER, True),
    "dark shots": (lit(SHOT, 0.25), lit(OTHER, 0.25), True),
    "shots in one letterbox": (letterboxed(SHOT), letterboxed(OTHER), True),
    "shots under one banner": (with_banner(SHOT), with_banner(OTHER_DETAILED), True),
    "cut to a close-up": (DETAILED, zoomed(DETAILED, 2), True),
    "cut to a nearly black shot": (SHOT, lit(OTHER, 0.04), True),
    "narrow shots": (DETAILED[:20], OTHER_DETAILED[:20], True),
    "jump to black": (lit(SHOT, 2, -128), flat(0), True),
    "red to blue": (flat((200, 0, 0)), flat((0, 0, 200)), True),
}


@pytest.mark.parametrize("name", PAIRS)
def test_cuts_are_told_from_motion_and_light(name):
    first, second, expected = PAIRS[name]
    assert judge(thumbnail(first), thumbnail(second)).is_cut() == expected
    assert measures.judge_cut(thumbnail(second), thumbnail(first), 1).is_cut() == expected


@functools.cache
def shots(kind):
    return [[thumbnail(frame) for frame in hard_scenes.draw(kind, 180, seed).frames()] for seed in range(6)]


FAST_ACTION = ["whip-pan", "shake", "game-turn", "zoom", "bands", "flash", "strobe"]


@pytest.mark.parametrize("kind", [*FAST_ACTION, "scroll"])
def test_fast_action_has_no_cuts(kind):
    for shot in shots(kind):
        frames = [SourceFrame(time, time + 1, picture) for time, picture in enumerate(shot)]
        spans = find_spans(frames, lambda a, b, beside: measures.judge_cut(a, b, 1).is_cut(beside))
        assert not any(span.ends_in_cut for span in spans)


@pytest.mark.parametrize("kind", FAST_ACTION)
def test_a_splice_of_two_shots_that_look_alike_is_a_cut(kind):
    for one, other in itertools.pairwise(shots(kind)):
        upside_down = Thumbnail(other[0].yuv[::-1])  # Two scenes may draw the same texture.
        assert measures.judge_cut(one[-1], upside_down, 1).is_cut()


def test_a_verdict_depends_neither_on_threads_nor_on_earlier_pairs():
    def score():
        return continuity(thumbnail(DETAILED), thumbnail(zoomed(DETAILED, 1.4, 5)))

    expected, threads = score(), cv2.getNumThreads()
    try:
        for count in (1, 5):
            cv2.setNumThreads(count)
            cv2.setRNGSeed(count)
            judge(thumbnail(DETAILED), thumbnail(OTHER_DETAILED)).is_cut()
            assert score() == expected > CUT_BELOW
    finally:
        cv2.setNumThreads(threads)


def test_gentle_motion_is_settled_without_the_calls_that_wake_opencvs_threads(monkeypatch):
    pair = [thumbnail(frame) for frame in pan(2, 320, 180, step=3)]
    assert continuity(*pair) > continuity(*pair, enough=CUT_BELOW)  # Flow would have more to find.
    for name in ("remap", "DISOpticalFlow", "ORB", "GaussianBlur"):
        monkeypatch.delattr(cv2, name)
    assert not judge(*pair).is_cut()


def test_compression_noise_is_a_repeat_but_a_moving_pointer_is_not():
    screen = texture(1280, 720)[..., [0, 0, 0]].copy()
    compressed = cv2.imdecode(cv2.imencode(".jpg", screen, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_COLOR)
    pointed = cv2.rectangle(screen.copy(), (600, 300), (608, 312), (255, 255, 255), -1)
    assert is_repeat(thumbnail(screen), thumbnail(compressed))
    assert not is_repeat(thumbnail(screen), thumbnail(pointed))


def test_names_sort_as_people_count():
    names = ["1.png", "2.png", "10.png", "a2.png", "A10.png", "b1.png"]
    assert sorted([*names[3:], *names[:3]], key=natural_key) == names


def test_cuts_and_the_package_import_neither_pyav_nor_torch():
    code = (
        "import sys, dain, dain.cli, dain.analysis.cuts, dain.media.naming; print({'av', 'torch'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
