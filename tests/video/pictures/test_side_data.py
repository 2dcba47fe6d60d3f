"""ICC profiles, the 3D and 360° tags, and Dolby Vision."""

import struct
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageCms

from dain import InputError
from tests.pipeline.doubles import pan
from tests.video.clips import add_sound, interpolate, opened, read_clip, with_video_boxes, write_clip
from tests.video.inspectors import ffprobe_report

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Long enough to take two of JPEG's segments.
PROFILE = SRGB + np.random.default_rng(0).bytes(70_000 - len(SRGB))
BT709 = {"colorspace": 1, "color_primaries": 1, "color_trc": 1}
POSE = struct.pack(">3i", 90 << 16, -10 << 16, 5 << 16)


def box(name, *content):
    return (8 + sum(map(len, content))).to_bytes(4) + name + b"".join(content)


def spherical(shape):
    return box(b"sv3d", box(b"svhd", bytes(5)), box(b"proj", box(b"prhd", bytes(4), POSE), shape))


def photos(folder, suffix="png", profile=PROFILE, mode="RGB"):
    for index, picture in enumerate(pan(2)):
        Image.fromarray(picture).convert(mode).save(folder / f"{index}.{suffix}", icc_profile=profile)
    return folder / f"*.{suffix}"


def profile_of(path):
    with Image.open(path) as image:
        image.load()
        return image.info.get("icc_profile")


def side_data(path):
    return ffprobe_report(path)["streams"][0].get("side_data_list", [])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tiff", "webp"])
def test_images_keep_their_profile(suffix, tmp_path):
    result = interpolate(photos(tmp_path, suffix), tmp_path / "out" / f"%d.{suffix}")
    assert [profile_of(path) for path in result.output.iterdir()] == [PROFILE] * 4
    assert not any("ICC" in notice for notice in result.notices)


@pytest.mark.parametrize("output", ["out.mp4", "out.mov", "out.gif", "out.webp", "out.apng", "out/%d.bmp"])
def test_a_profile_survives_the_trip_through(output, tmp_path):
    there = interpolate(photos(tmp_path), tmp_path / output, input_fps=10)
    back = interpolate(there.output, tmp_path / "back" / "%d.png")
    assert [profile_of(path) for path in back.output.iterdir()] == [PROFILE] * 8
    assert not any("ICC" in notice for notice in there.notices + back.notices)
    if output in ("out.webp", "out.apng"):
        assert profile_of(there.output) == PROFILE
    elif output in ("out.mp4", "out.mov"):
        assert [entry["side_data_type"] for entry in side_data(there.output)] == ["ICC Profile"]
    else:
        with Image.open(there.output if there.output.is_file() else min(there.output.iterdir())) as image:
            assert np.abs(np.asarray(image.convert("RGB"), int) - pan(2)[0]).mean() < 10
            assert output != "out.gif" or (image.n_frames, image.info["duration"], image.info["loop"]) == (4, 50, 0)


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "hevc"), ("mov", "prores"), ("mov", "dnxhr")])
def test_a_video_keeps_both_its_profile_and_its_colour_tags(suffix, codec, tmp_path):
    plain = write_clip(tmp_path / "in.mp4", pan(4, 256, 128), **BT709)
    source = with_video_boxes(plain, box(b"colr", b"prof", PROFILE))
    output = interpolate(source, tmp_path / f"out.{suffix}", codec=codec, segment_seconds=0.1).output
    content = output.read_bytes()
    assert (box(b"colr", b"prof", PROFILE) in content, b"colrncl" in content) == (True, True)
    assert [entry["side_data_type"] for entry in side_data(output)] == ["ICC Profile"]
    assert len(read_clip(output).frames) == 8
    with opened(output) as container:
        assert container.streams.video[0].metadata["handler_name"] == "VideoHandler"


def test_a_profile_is_dropped_only_where_it_cannot_be_true(tmp_path):
    notices = interpolate(photos(tmp_path), tmp_path / "out.mkv", lossless=True).notices
    assert notices == ("dropped the ICC colour profile, which cannot go into Matroska",)
    result = interpolate(photos(tmp_path, "jpg", SRGB[:16] + b"CMYK" + SRGB[20:], "CMYK"), tmp_path / "out" / "%d.png")
    assert "dropped the ICC colour profile, which is not for RGB pictures" in result.notices
    assert profile_of(min(result.output.iterdir())) is None


@pytest.mark.parametrize(
    "shape",
    [box(b"equi", bytes(20)), box(b"equi", struct.pack(">5I", 0, 0, 0, 2**30, 2**30)), box(b"cbmp", bytes(11), b"\2")],
    ids=["360", "180", "cubemap"],
)
def test_360_and_3d_tags_pass_through_every_container_that_has_them(shape, tmp_path):
    plain = write_clip(tmp_path / "in.mp4", 2, tracks=lambda c: add_sound(c, "libopus", 0.1), sample_aspect_ratio=1)
    path = with_video_boxes(plain, box(b"st3d", bytes(4), b"\1") + spherical(shape))
    expected = sorted(side_data(path), key=str)
    assert [entry["side_data_type"] for entry in expected] == ["Spherical Mapping", "Stereo 3D"]
    for suffix in ("mkv", "webm", "mp4", "mov"):
        result = interpolate(path, tmp_path / f"out.{suffix}")
        path = result.output
        assert (sorted(side_data(path), key=str), read_clip(path).pixel_aspect) == (expected, 1)
        assert not any("dropped" in notice for notice in result.notices)
    assert {
        "dropped the stereo 3D tag (top_bottom), which cannot go into y4m",
        "dropped the 360° projection tag, which cannot go into y4m",
    } <= set(interpolate(path, tmp_path / "out.y4m").notices)


@pytest.mark.parametrize("mode", ["left_right", "bottom_top", "anaglyph_cyan_red"])
@pytest.mark.parametrize("aspect", [Fraction(1), Fraction(2), Fraction(32, 27)])
def test_3d_in_matroska_keeps_its_shape_with_one_display_size(mode, aspect, tmp_path):
    def tagged(container):
        container.streams.video[0].metadata["stereo_mode"] = mode
        return []

    source = write_clip(tmp_path / "in.mkv", 2, tracks=tagged, sample_aspect_ratio=aspect)
    result = interpolate(source, tmp_path / "out.mkv")
    assert (read_clip(result.output).pixel_aspect, result.notices) == (read_clip(source).pixel_aspect, ())
    with opened(result.output) as container:
        assert container.streams.video[0].metadata["stereo_mode"] == mode
    content = result.output.read_bytes()
    video = content[content.index(b"\x53\xb8") :][:60]  # From the stereo mode on.
    assert video.count(b"\x54\xb0") == video.count(b"\x54\xba") == 1


def dolby_vision(path, profile, compatibility):
    plain = write_clip(path, 2, "libx265", "yuv420p10le", colorspace=9, color_primaries=9, color_trc=18)
    record = struct.pack(">2BHB19x", 1, 0, profile << 9 | 1 << 3 | 0b101, compatibility << 4)
    return with_video_boxes(plain, box(b"dvvC" if profile > 7 else b"dvcC", record), b"hvcC")


def test_dolby_vision_goes_on_as_its_base_layer(tmp_path):
    result = interpolate(dolby_vision(tmp_path / "in.mp4", 8, 4), tmp_path / "out.mp4")
    assert result.notices == ("dropped the Dolby Vision metadata, which new frames lack; the video goes on as HLG",)
    assert (read_clip(result.output).frames[0].color_trc, side_data(result.output)) == (18, [])


def test_dolby_vision_with_no_usual_base_layer_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Dolby Vision .* profile 5"):
        interpolate(dolby_vision(tmp_path / "in.mp4", 5, 0), tmp_path / "out.mp4")


@pytest.mark.parametrize("first_profile", [SRGB, None], ids=["tagged", "untagged"])
def test_images_with_another_profile_get_the_colours_of_the_first(first_profile, tmp_path):
    red, blue = SRGB.index(b"rXYZ"), SRGB.index(b"bXYZ")
    swapped = bytearray(SRGB)
    swapped[red], swapped[blue] = swapped[blue], swapped[red]
    picture = pan(1)[0]
    Image.fromarray(picture).save(tmp_path / "0.png", icc_profile=first_profile)
    Image.fromarray(picture[..., ::-1]).save(tmp_path / "1.png", icc_profile=bytes(swapped))
    Image.fromarray(picture).save(tmp_path / "2.png", icc_profile=PROFILE)
    result = interpolate(tmp_path / "*.png", tmp_path / "out" / "%d.png")
    for path in result.output.iterdir():
        with Image.open(path) as image:
            assert np.abs(np.asarray(image).astype(int) - picture).max() <= 1
    assert ["1.png has another ICC colour profile" in notice for notice in result.notices] == [True]
    with pytest.raises(InputError, match="another ICC colour profile"):
        interpolate(tmp_path / "*.png", tmp_path / "out.mkv", lossless=True)
