import subprocess
import sys

import cv2
import numpy as np
import pytest

from dain.analysis.cuts import CUT_BELOW, continuity, is_cut, is_repeat, thumbnail
from dain.media.naming import natural_key
from dain.pipeline import measures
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


PAIRS = {
    "motion": (SHOT, NEXT, False),
    "fast pan": (*pan(2, 320, 180, step=110), False),
    "flash": (SHOT, lit(NEXT, 1.6, 40), False),
    "white flash": (SHOT, flat(255), False),
    "fade": (lit(SHOT, 0.4), lit(NEXT, 0.2), False),
    "end of a fade": (lit(SHOT, 0.1), flat(0), False),
    "blank and brighter": (flat(40), flat(160), False),
    "small fast object": (square_at(20), square_at(110), False),
    "one pixel": (SHOT[:1, :1], lit(SHOT[:1, :1], 1.1), False),
    "shots of equal brightness": (SHOT, OTHER, True),
    "dark shots": (lit(SHOT, 0.25), lit(OTHER, 0.25), True),
    "shots in one letterbox": (letterboxed(SHOT), letterboxed(OTHER), True),
    "jump to black": (lit(SHOT, 2, -128), flat(0), True),
    "red to blue": (flat((200, 0, 0)), flat((0, 0, 200)), True),
}


@pytest.mark.parametrize("name", PAIRS)
def test_cuts_are_told_from_motion_and_light(name):
    first, second, expected = PAIRS[name]
    assert is_cut(thumbnail(first), thumbnail(second)) == expected
    assert measures.is_cut(thumbnail(second), thumbnail(first), 1) == expected


def test_gentle_motion_is_settled_without_the_calls_that_wake_opencvs_threads(monkeypatch):
    pair = [thumbnail(frame) for frame in pan(2, 320, 180, step=3)]
    assert continuity(*pair) > continuity(*pair, enough=CUT_BELOW)  # Flow would have more to find.
    for name in ("remap", "DISOpticalFlow"):
        monkeypatch.delattr(cv2, name)
    assert not is_cut(*pair)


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
