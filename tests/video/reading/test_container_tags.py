"""What only the container says of the picture, and animations that have an image's suffix."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from dain import InputError, interpolate_videos
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import interpolate, opened, planes_of, read_clip, with_video_boxes, write_clip

HLG = {"color_primaries": 9, "color_trc": 18, "colorspace": 9}


def tagged_outside(source, path, **tags):
    with opened(source) as container, av.open(path, "w") as output:
        stream = output.add_stream_from_template(container.streams.video[0], opaque=True)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for packet in (packet for packet in container.demux() if packet.size):
            packet.stream = stream
            output.mux(packet)
    return path


@pytest.mark.parametrize(
    ("suffix", "codec", "pix_fmt"),
    [
        ("mov", "prores_ks", "yuv422p10le"),
        ("mov", "libx264", "yuv420p"),
        ("mp4", "libx265", "yuv420p10le"),
        ("mp4", "mpeg4", "yuv420p"),
        ("mkv", "ffv1", "yuv420p10le"),
        ("mkv", "mpeg2video", "yuv420p"),
        ("mkv", "libsvtav1", "yuv420p10le"),
        ("mkv", "libvpx-vp9", "yuv420p"),
    ],
)
def test_colour_that_only_the_container_states_is_kept(suffix, codec, pix_fmt, tmp_path):
    plain = write_clip(tmp_path / f"plain.{suffix}", pan(3, 64, 64), codec, pix_fmt)
    source = tagged_outside(plain, tmp_path / f"in.{suffix}", **HLG)
    frame = read_clip(interpolate(source, tmp_path / "out.mov").output).frames[0]
    assert {name: getattr(frame, name) for name in HLG} == HLG


def test_the_rotation_of_vp9_with_alpha_is_kept(tmp_path):
    def turned(container):
        container.streams.video[0].set_display_rotation(90)
        return []

    pictures = [np.dstack([picture, picture[..., 0]]) for picture in pan(2)]
    source = write_clip(tmp_path / "in.mkv", pictures, "libvpx-vp9", "yuva420p", tracks=turned)
    result = interpolate(source, tmp_path / "out.mkv", lossless=True)
    assert (result.pixel_format, read_clip(result.output).frames[0].rotation) == ("yuva420p", 90)


def with_clean_aperture(path, width, height, right, down):
    """The offsets are those of the centre."""
    return with_video_boxes(path, struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, right, 1, down, 1))


@pytest.mark.parametrize("output", ["out.mov", "out.mkv", "out.y4m"])
def test_a_clean_aperture_shows_what_the_source_shows(output, tmp_path):
    source = with_clean_aperture(write_clip(tmp_path / "in.mov", 3), 40, 32, right=-4, down=2)
    result = interpolate(source, tmp_path / output, lossless=True)
    for made, coded in zip(read_clip(result.output).frames[::2], read_clip(source).frames, strict=True):
        luma, blue, _ = planes_of(coded)
        assert np.array_equal(planes_of(made)[0], luma[10:42, 8:48])
        assert np.array_equal(planes_of(made)[1], blue[5:21, 4:24])
    assert "40x32" in result.notices[0]


def write_animation(path, delays, alpha=False, **options):
    pictures = pan(len(delays), 64, 64)
    if alpha:
        pictures = [np.dstack([picture, picture[..., 0] | 1]) for picture in pictures]
    first, *rest = map(Image.fromarray, pictures)
    first.save(path, save_all=True, append_images=rest, duration=delays, lossless=True, **options)
    return np.array(pictures)


@pytest.mark.parametrize("suffix", ["webp", "png", "apng"])
@pytest.mark.parametrize("alpha", [False, True])
def test_an_animated_image_is_a_video(alpha, suffix, tmp_path):
    pictures = write_animation(tmp_path / f"in.{suffix}", [100, 100, 60, 300], alpha)
    result = interpolate(tmp_path / f"in.{suffix}", tmp_path / "out.mkv", lossless=True, segment_seconds=0.25)
    made = read_clip(result.output)
    assert made.times == [Fraction(tick, 1000) for tick in (0, 50, 100, 150, 200, 230, 260, 410)]
    assert np.array_equal(made.arrays("rgba" if alpha else "rgb24")[::2], pictures)
    assert result.duration_seconds == 0.56


def test_an_animated_avif_is_not_taken_for_its_cover(tmp_path):
    write_animation(tmp_path / "in.avif", [100] * 4)
    result = interpolate(tmp_path / "in.avif", None)
    assert (result.output.name, result.frames_out, result.duration_seconds) == ("in.2x.mkv", 8, 0.4)


def test_a_folder_of_animations_is_a_batch(tmp_path):
    for name in ("a.webp", "b.png"):
        write_animation(tmp_path / name, [100] * 3)
    items = interpolate_videos(tmp_path, model=CrossFade(), start=0.1)
    assert [(item.output.stem, item.result.frames_out) for item in items] == [("a.2x", 4), ("b.2x", 4)]


def test_a_truncated_animation_is_named(tmp_path):
    write_animation(source := tmp_path / "in.webp", [100] * 3)
    source.write_bytes(source.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"in\.webp is truncated"):
        interpolate(source, None)
