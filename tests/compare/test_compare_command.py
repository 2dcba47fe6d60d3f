"""What `dain compare` puts on its page, and what it refuses."""

import base64
import json
import re
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from dain.cli import main
from dain.compare import views
from dain.compare.page import Comparison, render_page
from dain.compare.views import Display
from dain.media.picture import PQ, Layout, PictureFormat

LEVELS = list(range(20, 220, 5))  # Five seconds at 8 frames a second.


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch, write_clip):
    monkeypatch.chdir(tmp_path)
    return write_clip(Path("in.mkv"), LEVELS, 8)


def data_of(html):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', html)[1])


def compare(*arguments):
    """Each track's times, and its pictures as RGB."""
    assert main(["compare", *arguments, "-o", "page.html", "--device", "cpu"]) == 0
    data = data_of(Path("page.html").read_text("utf-8"))
    jpegs = [np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8) for uri in data["pictures"]]
    pictures = dict(enumerate(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1] for jpeg in jpegs))
    return {
        name: (track["times"], [pictures.get(index) for index in track["pictures"]])
        for name, track in data["tracks"].items()
    }


def levels(track):
    return pytest.approx([picture.mean() for picture in track[1]], abs=1)


def texture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (16, 24, 3), dtype=np.uint8)
    return cv2.resize(coarse, (192, 128), interpolation=cv2.INTER_CUBIC)


def test_it_interpolates_the_chosen_part_and_leaves_only_the_page():
    tracks = compare("in.mkv", "--start", "0.95", "--end", "1.5", "--factor", "4", "--no-cuts")
    assert tracks["original"][0] == [1, 1.125, 1.25, 1.375]
    assert tracks["result"][0] == [1 + index / 32 for index in range(16)]
    assert levels(tracks["original"]) == [60, 65, 70, 75]
    assert all(map(np.array_equal, tracks["result"][1][::4], tracks["original"][1]))
    assert sorted(path.name for path in Path().iterdir()) == ["in.mkv", "page.html"]


@pytest.mark.parametrize(
    ("stored", "rate", "options"),
    [
        (slice(None), 16, []),
        (slice(None), 8, ["--slow", "2"]),
        (slice(8, None), 16, []),
        (slice(8, 16), 16, []),
        (slice(4, 30), 16, ["--output-start", "0.45"]),
    ],
    ids=["whole", "slow", "from start", "the part", "another part"],
)
def test_a_stored_result_is_lined_up(write_clip, stored, rate, options):
    write_clip("out.mkv", [level + extra for level in LEVELS[stored] for extra in (0, 3)], rate)
    tracks = compare("in.mkv", "out.mkv", "--start", "1", "--end", "2", *options)
    assert tracks["result"][0][::2] == tracks["original"][0] == [1 + index / 8 for index in range(8)]
    assert levels(tracks["result"]) == [level + extra for level in LEVELS[8:16] for extra in (0, 3)]


def test_a_ramp_is_lined_up_whether_it_is_stored_or_not():
    options = ["--ramp", "1=1,2=0.25", "--model", "splat", "--no-cuts"]
    assert main(["interpolate", "in.mkv", "-o", "out.mkv", "--end", "2.5", "--device", "cpu", *options]) == 0
    made, stored = (
        compare("in.mkv", *result, "--end", "2.5", "--overwrite", *options)["result"] for result in ([], ["out.mkv"])
    )
    assert np.diff(made[0])[[0, -1]] == pytest.approx([1 / 8, 1 / 32])
    assert stored[0] == pytest.approx(made[0], abs=0.002)
    assert [picture.mean() for picture in stored[1]][:-4] == pytest.approx(20 + 40 * np.array(made[0][:-4]), abs=3)


def test_a_loop_is_shown_whole_and_leads_into_its_start(write_clip):
    write_clip("loop.mkv", [40, 80, 120, 160, 120, 80, 40], 1)
    tracks = compare("loop.mkv", "--loop", "--no-cuts", "--model", "splat")
    assert levels(tracks["original"]) == [40, 80, 120, 160, 120, 80]
    assert len(tracks["result"][1]) == 12 and 45 < tracks["result"][1][-1].mean() < 75
    assert tracks["flow"][1][-1] is not None


def test_three_seconds_by_default_and_images_as_the_result():
    assert main(["interpolate", "in.mkv", "-o", "frames/", "--device", "cpu", "--factor", "3", "--no-cuts"]) == 0
    tracks = compare("in.mkv", "frames", "--factor", "3")
    assert tracks["result"][0] == [index / 24 for index in range(72)]
    assert levels((None, tracks["result"][1][::3])) == LEVELS[:24]


def test_flow_turns_with_a_rotated_clip_and_stops_at_a_cut(write_clip):
    frames = [np.roll(texture(0), 4 * index, axis=1) for index in range(3)] + [texture(1)] * 2
    write_clip("turned.mp4", frames, 8, rotation=-90)
    tracks = compare("turned.mp4")
    assert np.abs(tracks["original"][1][0] - np.rot90(frames[0], -1).astype(int)).mean() < 8
    assert [picture is None for picture in tracks["flow"][1]] == [False, False, True, False, True]
    # Rightwards as stored is downwards on the screen, which is the hue of 90 degrees.
    hue, saturation, _ = np.median(cv2.cvtColor(tracks["flow"][1][0], cv2.COLOR_RGB2HSV), axis=(0, 1))
    assert 2 * hue == pytest.approx(90, abs=20)
    assert saturation > 128


def test_display_stretches_mirrors_and_shows_transparency():
    mirrored = (-(1 << 16), 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
    picture = PictureFormat(16, 8, Layout("rgb", alpha=True), pixel_aspect=Fraction(2), display_matrix=mirrored)
    display = views.Display(picture)
    assert (display.size(100), display.size(16)) == ((32, 8), (16, 4))
    white, alpha = np.full((8, 16), 255, np.uint8), np.tile(np.uint8([255] * 8 + [0] * 8), (8, 1))
    assert display.frame([white, white, white, alpha], (32, 8))[0, ::8, 0].tolist() == [102, 153, 255, 255]
    assert display.place_flow(torch.ones(1, 2, 8, 16), (32, 8))[0, 0].tolist() == [-1, 1]


def test_nearer_is_brighter():
    nearness = views.nearness(np.float32([[[1], [2], [8]]]))
    assert views.shade_nearness(nearness, *views.nearness_range([nearness]))[0, :, 0].tolist() == [0, 85, 255]


def test_no_name_can_leave_the_data():
    name = "</script><script>alert(1)</script>\u2028\udcff"
    html = render_page(Comparison(name, name, "", (1, 1), Fraction(1), 1.0))
    assert html.encode().count(b"<script") == 2
    assert data_of(html)["originalName"] == name


@pytest.mark.posix
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.mp4 -o page.html", "missing.mp4"),
        ("- -o page.html", "pipe"),
        (". -o page.html", "name one of them"),
        ("in.mkv -o in.mkv --overwrite", "must end in .html"),
        ("in.mkv -o link.html --overwrite", "inputs are never replaced"),
        ("in.mkv -o old.html", "--overwrite"),
        ("in.mkv -o nowhere/page.html", "no folder"),
        ("in.mkv -o page.html --start 9", "no frames in the chosen part"),
        ("in.mkv -o page.html --factor 1000", "a page holds"),
        ("in.mkv -o page.html --size 0", "--size"),
        ("in.mkv -o page.html --output-start 1", "goes with an OUTPUT"),
        ("in.mkv short.mkv -o page.html --output-start soon", "--output-start must be a time"),
        ("in.mkv short.mkv -o page.html", "cannot play in step"),
        ("in.mkv short.mkv -o page.html --output-start 1", "does not cover"),
    ],
)
def test_bad_usage_gets_one_line_and_changes_nothing(write_clip, capsys, arguments, message):
    write_clip("short.mkv", LEVELS[:8], 8)
    Path("old.html").write_text("mine")
    Path("link.html").symlink_to("in.mkv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["compare", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_hdr_is_tone_mapped():
    """In PQ, diffuse white is 58 % of the signal, which looks grey if it is shown as it is."""
    planes = [np.array([[0, 0.58, 0.75]], np.float32).repeat(8, 0).repeat(8, 1) * 65535] * 3
    picture = PictureFormat(24, 8, Layout("rgb", 16), transfer=PQ)
    black, white, highlight = Display(picture).frame([plane.astype(np.uint16) for plane in planes], (24, 8))[0, ::8, 1]
    assert black == 0 and 210 < white < highlight < 255
