"""Animated WebP and PNG as outputs. Pillow, which plays them as browsers do, is the judge."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageSequence

from dain import DainError, InputError, interpolate_videos
from dain.media.write.images.animation_muxer import WebpMuxer
from tests.pipeline.doubles import CrossFade, pan, psnr
from tests.video.clips import NTSC_FILM, everything, interpolate, names_in, read_clip, write_clip

SUFFIXES = ["webp", "apng"]


def sprite(count):
    """A half transparent square that moves over nothing."""
    frames = np.zeros((count, 48, 64, 4), np.uint8)
    for index, picture in enumerate(pan(count)):
        inside = np.s_[8:40, 4 * index : 4 * index + 32]
        frames[index][inside] = np.dstack([picture, np.full((48, 64), 160)])[inside]
    return frames


def save(path, pictures, durations, **options):
    first, *rest = map(Image.fromarray, pictures)
    first.save(path, save_all=True, append_images=rest, duration=durations, **{"lossless": True, **options})
    return path


def play(path):
    """The frames as they show, their milliseconds, and the loop count."""
    with Image.open(path) as image:
        shown = [(np.array(frame.convert("RGBA")), frame.info["duration"]) for frame in ImageSequence.Iterator(image)]
        return np.array([frame for frame, _ in shown]), [duration for _, duration in shown], image.info.get("loop")


@pytest.mark.parametrize(("into", "out"), list(itertools.product(SUFFIXES, SUFFIXES)))
@pytest.mark.parametrize("segments", [{}, {"segment_seconds": 0.1}], ids=["whole", "segments"])
def test_alpha_durations_and_the_loop_count_are_kept(into, out, segments, tmp_path):
    source = save(tmp_path / f"in.{into}", sprite(4), [40, 100, 60, 300], loop=3)
    result = interpolate(source, tmp_path / f"out.{out}", cuts=False, **segments)
    frames, durations, loop = play(result.output)
    assert (durations, loop) == ([20, 20, 50, 50, 30, 30, 150, 150], 3)
    assert np.array_equal(frames[::2], sprite(4))
    assert np.abs(frames[1, ..., 3] - sprite(2)[..., 3].mean(axis=0)).max() <= 0.5
    assert not any("dropped" in notice for notice in result.notices)


@pytest.mark.parametrize(("repeats", "plays"), [({}, 1), ({"loop": 0}, 0), ({"loop": 2}, 3)])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_gif_shows_as_often(repeats, plays, suffix, tmp_path):
    source = save(tmp_path / "in.gif", pan(2), 100, **repeats)
    made = interpolate(source, tmp_path / f"out.{suffix}").output
    assert play(made)[2] == plays
    assert np.array_equal(play(made)[0][::2], play(source)[0])
    assert play(interpolate(made, tmp_path / "back.gif").output)[2] == repeats.get("loop")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_video_becomes_an_endless_animation_that_does_not_drift(suffix, tmp_path):
    source = write_clip(tmp_path / "in.mkv", 24, rate=NTSC_FILM, tracks=everything)
    result = interpolate(source, tmp_path / f"out.{suffix}")
    frames, durations, loop = play(result.output)
    assert np.abs(np.cumsum(durations) - np.arange(1, 49) * 1001 / 48).max() <= 0.5 + 1e-9
    images = sorted(interpolate(source, tmp_path / "images").output.iterdir())
    assert psnr(frames[..., :3], [np.array(Image.open(image)) for image in images]) > (32 if suffix == "webp" else 99)
    assert (loop, frames[..., 3].min()) == (0, 255)
    assert any("audio and subtitle tracks" in notice for notice in result.notices)


def test_lossy_webp_keeps_alpha_exactly_and_leaves_no_trail(tmp_path):
    source = save(tmp_path / "in.webp", sprite(4), 100, lossless=False)
    made = interpolate(source, tmp_path / "out.webp", cuts=False).output
    assert b"VP8 " in made.read_bytes()
    assert np.array_equal(play(made)[0][::2, ..., 3], sprite(4)[..., 3])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_frame_is_so_short_that_browsers_slow_it(suffix, tmp_path):
    result = interpolate(write_clip(tmp_path / "in.mp4", 6, rate=60), tmp_path / f"out.{suffix}")
    durations = play(result.output)[1]
    assert (min(durations) > 10, sum(durations)) == (True, pytest.approx(100))
    assert "made 90 frames a second, not 120" in result.notices[0]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_still_of_ten_hours_keeps_its_length(suffix, tmp_path):
    source = write_clip(tmp_path / "in.mkv", 4, times=[0, 0.04, 0.08, 36_000, 36_000.04], options={"bf": "0"})
    assert sum(play(interpolate(source, tmp_path / f"out.{suffix}").output)[1]) == pytest.approx(36_000_040, abs=11)


def test_16_bits_stay_in_apng(tmp_path):
    source = write_clip(tmp_path / "in.mkv", 2, "ffv1", "gbrp16le")
    made = read_clip(interpolate(source, tmp_path / "out.apng").output)
    assert np.array_equal(made.arrays("rgb48le")[::2], read_clip(source).arrays("rgb48le"))
    assert made.times[1] == pytest.approx(Fraction(1, 48), abs=1e-5)


def test_an_animation_keeps_its_kind_by_default_also_in_a_batch(tmp_path):
    for name in ("a.webp", "b.png", "100%d.png"):
        save(tmp_path / name, pan(2), 100)
    assert len(play(interpolate(tmp_path / "b.png", None).output)[1]) == 4
    for _ in range(2):
        assert {item.error for item in interpolate_videos(tmp_path, model=CrossFade())} == {None}
    assert names_in(tmp_path) == ["100%d.2x.png", "100%d.png", "a.2x.webp", "a.webp", "b.2x.png", "b.png"]


def test_a_pattern_gives_still_webps(tmp_path):
    interpolate(save(tmp_path / "in.webp", pan(2), 100), tmp_path / "out" / "%d.webp", lossless=True)
    assert names_in(tmp_path / "out") == ["1.webp", "2.webp", "3.webp", "4.webp"]
    assert np.array_equal(Image.open(tmp_path / "out" / "3.webp"), pan(2)[1])


def test_a_picture_too_wide_for_webp_is_refused_before_the_first_frame(tmp_path):
    source, model = save(tmp_path / "in.apng", pan(2, 16384, 2), 100), CrossFade()
    with pytest.raises(InputError, match="16383"):
        interpolate(source, tmp_path / "out.webp", model=model)
    assert not model.calls


def test_a_webp_that_lacks_a_frame_is_not_published(tmp_path, monkeypatch):
    write, calls = WebpMuxer.write, itertools.count()
    monkeypatch.setattr(WebpMuxer, "write", lambda self, packet: next(calls) == 4 or write(self, packet))
    with pytest.raises(DainError, match="has 5 packets, not 6"):
        interpolate(write_clip(tmp_path / "in.mp4", 3), tmp_path / "out.webp")
    assert not (tmp_path / "out.webp").exists()
