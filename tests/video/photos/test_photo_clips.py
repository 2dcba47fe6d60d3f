"""The length, size, colours and camera of a clip that is made from photos."""

import struct
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

import dain
from tests.jobs.test_segments_and_resume import run_until
from tests.pipeline.doubles import CrossFade, pan, psnr, texture
from tests.video.clips import interpolate, names_in, read_clip, write_clip
from tests.video.pictures.test_side_data import SRGB

P3 = ((0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841))
ADOBE = ((0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446))


def save(folder, pictures, suffix="png", **options):
    paths = [folder / f"{index}.{suffix}" for index in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        Image.fromarray(picture).save(path, **options)
    return paths


def greys(*levels, size=(64, 48)):
    return [np.full((size[1], size[0], 3), level, np.uint8) for level in levels]


def levels_of(path):
    return np.array([picture.mean() for picture in read_clip(path).arrays("rgb24")])


def profile_with(colorants):
    profile = bytearray(SRGB)
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants, strict=True):
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize(
    ("name", "options", "frames", "seconds"),
    [
        ("out.mp4", {}, 60, 2),
        ("out.gif", {}, 60, 2),
        ("out.mkv", {"fps": 24}, 48, 2),
        ("out.mp4", {"factor": 8}, 60, 2),
        ("out.mp4", {"factor": 89}, 90, 3),
        ("out.webm", {"seconds": 0.5}, 15, 0.5),
    ],
)
def test_the_motion_between_two_photos_fills_the_clip(name, options, frames, seconds, tmp_path):
    result = interpolate(save(tmp_path, greys(10, 246)), tmp_path / name, **options)
    assert (result.frames_out, result.cuts) == (frames, ())
    assert float(read_clip(result.output).end) == pytest.approx(seconds, abs=0.01)
    assert np.abs(levels_of(result.output) - np.linspace(10, 246, frames)).max() < 3
    assert any("--factor" in notice for notice in result.notices) == ("factor" in options)


def test_two_unlike_photos_are_no_cut_and_a_loop_comes_back(tmp_path):
    photos = [texture(64, 48), texture(64, 48, seed=5)]
    result = interpolate(save(tmp_path, photos), tmp_path / "out.mkv", loop=True, lossless=True)
    made = read_clip(result.output).arrays("rgb24")
    assert (len(made), result.duration_seconds) == (60, 2)
    assert np.array_equal([made[0], made[30]], photos)
    assert np.abs(np.array([made[15], made[45]]) - np.mean(photos, axis=0)).max() <= 1


@pytest.mark.parametrize(("options", "count", "rate"), [({"input_fps": 1}, 4, 2), ({"slow": 6}, 12, 24)])
def test_photos_that_are_given_a_pace_keep_it(options, count, rate, tmp_path):
    result = interpolate(save(tmp_path, pan(2)), tmp_path / "out.mp4", **options)
    assert (result.frames_out, result.output_fps) == (count, rate)


@pytest.mark.parametrize("images", [5, 41])
def test_seconds_spreads_any_images_from_the_first_frame_to_the_last(images, tmp_path):
    pictures = greys(*np.linspace(20, 220, images))
    options = {"seconds": 1, "fps": 21, "cuts": False, "model": CrossFade()}
    from_files = dain.interpolate_video(save(tmp_path, pictures), None, **options)
    from_arrays = dain.interpolate_video(pictures, tmp_path / "arrays.mp4", **options)
    frames = list(dain.interpolate_frames(iter(pictures), **options))
    assert (from_files.output.name, frames[-1].time) == ("0.1s.21fps.mp4", Fraction(20, 21))
    for levels in (levels_of(from_files.output), levels_of(from_arrays.output), [it.pixels.mean() for it in frames]):
        assert np.abs(levels - np.linspace(20, 220, 21)).max() < 2


def test_options_for_images_are_refused_elsewhere(tmp_path):
    video = write_clip(tmp_path / "in.mp4", 2)
    for options, message in (
        ({"seconds": 2}, "--seconds is for images"),
        ({"max_size": "32x32"}, "a video keeps its size"),
        ({"max_size": "large"}, "such as 1920x1080"),
        ({"seconds": 2, "slow": 2}, "--seconds or --slow, not both"),
    ):
        with pytest.raises(dain.InputError, match=message):
            interpolate(video, None, **options)
    assert names_in(tmp_path) == ["in.mp4"]


@pytest.mark.parametrize(
    ("size", "suffix", "name", "options", "made"),
    [
        ((4401, 301), "png", "out.mp4", {"seconds": 0.05}, (1920, 130)),
        ((301, 4401), "png", "out.gif", {"seconds": 0.05}, (88, 1280)),
        ((4401, 301), "jpg", "out.mp4", {"input_fps": 24}, (3840, 262)),
        ((4402, 102), "png", "out.mp4", {"input_fps": 24}, (4402, 102)),  # Frames of a render, and not photos.
        ((4401, 101), "jpg", "out.mp4", {"seconds": 0.05, "max_size": "full"}, (4400, 100)),
        ((2001, 33), "png", "out.mkv", {"seconds": 0.05, "lossless": True}, (2001, 33)),
        ((90, 120), "png", "out.apng", {"seconds": 0.05, "max_size": (80, 30)}, (30, 40)),
    ],
)
def test_photos_get_a_size_that_players_take(size, suffix, name, options, made, tmp_path):
    result = interpolate(save(tmp_path, greys(50, 60, size=size), suffix), tmp_path / name, **options)
    frame = read_clip(result.output).frames[0]
    assert (frame.width, frame.height) == made
    assert name != "out.mp4" or (result.codec, result.pixel_format) == ("libx264", "yuv420p")


def test_deep_grey_photos_become_ordinary_video(tmp_path):
    result = interpolate(save(tmp_path, [np.full((48, 64), 30000, np.uint16)] * 2), tmp_path / "out.mp4", seconds=0.1)
    assert (result.codec, result.pixel_format) == ("libx264", "yuv420p")
    assert np.abs(levels_of(result.output) - 30000 / 257).max() < 2


@pytest.mark.parametrize(
    ("colorants", "name", "is_tagged"),
    [(P3, "out.mp4", True), (P3, "out.mkv", True), (P3, "out.gif", False), (ADOBE, "out.mp4", False)],
)
def test_a_wide_gamut_shows_rightly_in_players_that_ignore_profiles(colorants, name, is_tagged, tmp_path):
    photo, profile = Image.new("RGB", (64, 48), (190, 90, 70)), profile_with(colorants)
    (tmp_path / "profile.icc").write_bytes(profile)
    in_srgb = ImageCms.profileToProfile(photo, str(tmp_path / "profile.icc"), ImageCms.createProfile("sRGB"))
    result = interpolate(save(tmp_path, [np.asarray(photo)] * 2, icc_profile=profile), tmp_path / name, seconds=0.1)
    clip = read_clip(result.output)
    assert psnr(photo, in_srgb) < 32
    assert psnr(clip.arrays("rgb24")[0], photo if is_tagged else in_srgb) > 42
    assert (clip.frames[0].color_primaries == 12) == is_tagged
    assert (profile in result.output.read_bytes()) == (is_tagged and name == "out.mp4")
    assert not any("dropped" in notice for notice in result.notices)


SCENE = cv2.resize(texture(240, 180), (720, 540), interpolation=cv2.INTER_CUBIC)


def shot(roll, across, down, gain=1.0):
    placing = cv2.getRotationMatrix2D((360, 270), roll, 1)
    placing[:, 2] += across - 200, down - 150
    return (cv2.warpAffine(SCENE, placing, (320, 240), flags=cv2.INTER_CUBIC) * gain).astype(np.uint8)


def placing_in_scene(picture):
    """The roll and the zoom at which this picture shows the scene, and its worst error against that view."""
    sift = cv2.SIFT.create()
    (points, looks), (scene_points, scene_looks) = (sift.detectAndCompute(it, None) for it in (picture, SCENE))
    matches = cv2.BFMatcher(crossCheck=True).match(scene_looks, looks)
    pairs = np.float32([(scene_points[it.queryIdx].pt, points[it.trainIdx].pt) for it in matches])
    placing, _ = cv2.estimateAffinePartial2D(pairs[:, 0].copy(), pairs[:, 1].copy())
    view = cv2.warpAffine(SCENE, placing, (320, 240), flags=cv2.INTER_CUBIC)
    errors = np.abs(view * (picture.mean() / view.mean()) - picture).max(axis=2)
    return np.degrees(np.arctan2(placing[0, 1], placing[0, 0])), np.hypot(*placing[0, :2]), errors.max()


@pytest.mark.parametrize("model", ["fast", CrossFade()], ids=["network", "cross-fade"])
def test_a_hand_held_camera_turns_evenly_and_every_frame_is_whole(model, tmp_path):
    photos = save(tmp_path, [shot(-10, -40, -15), shot(10, 40, 15, gain=0.6)])
    made = read_clip(interpolate(photos, tmp_path / "out.mkv", model=model, seconds=1, fps=5, lossless=True).output)
    rolls, zooms, worst_errors = zip(
        *(placing_in_scene(it.to_ndarray(format="rgb24")) for it in made.frames), strict=True
    )
    assert rolls == pytest.approx([-10, -5, 0, 5, 10], abs=0.3)
    assert max(worst_errors) < 16
    assert 1 < max(zooms) < 1.5
    assert (zooms[0], zooms[-1]) == pytest.approx((1, 1), abs=0.005)


def test_a_resumed_clip_of_photos_equals_an_unbroken_one(tmp_path):
    photos = save(tmp_path, [shot(4 * index, 30 * index - 40, 0) for index in range(4)], "jpg")
    options = {"seconds": 0.5, "lossless": True, "model": CrossFade()}
    unbroken = interpolate(photos, tmp_path / "unbroken.mkv", **options)
    run_until(1, photos, tmp_path / "out.mkv", segment_seconds=0.15, **options)
    with pytest.raises(dain.InputError, match="the seconds changed"):
        interpolate(photos, tmp_path / "out.mkv", segment_seconds=0.15, **options | {"seconds": 0.6})
    assert interpolate(photos, tmp_path / "out.mkv", segment_seconds=0.15, **options).segments_resumed >= 1
    assert np.array_equal(*(read_clip(path).arrays("rgb24") for path in (tmp_path / "out.mkv", unbroken.output)))
