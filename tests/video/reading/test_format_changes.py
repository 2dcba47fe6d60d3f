"""Streams that change their size, shape or colour on the way."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from dain import InputError
from tests.pipeline.doubles import pan, psnr
from tests.video.clips import interpolate, planes_of, read_clip, write_clip
from tests.video.pipes import piped

SDR = {"colorspace": 1, "color_primaries": 1, "color_trc": 1, "color_range": 1}
WIDE = {"colorspace": 9, "color_primaries": 9, "color_trc": 14, "color_range": 1}
PQ, HLG = WIDE | {"color_trc": 16}, WIDE | {"color_trc": 18}
# ITU-R BT.2408 puts diffuse white at these shares of the signal.
PQ_WHITE, HLG_WHITE = 0.58, 0.75


def joined(path, *parts, codec="libx264", pix_fmt="yuv420p"):
    """Each part is its pictures and its tags. They follow each other in one stream, with their headers in it."""
    with av.open(f"file:{path}", "w", options={"muxrate": "1M"} if path.suffix == ".ts" else {}) as output:
        start, stream = 0, None
        for index, (pictures, tags) in enumerate(parts):
            piece = path.with_name(f"{index}.{'ivf' if 'vp' in codec or 'av1' in codec else 'ts'}")
            write_clip(piece, pictures, codec, pix_fmt, 25, options={"bf": "0"}, **tags)
            with av.open(piece, format=piece.suffix[1:].replace("ts", "mpegts")) as container:
                stream = stream or output.add_stream_from_template(container.streams[0], opaque=True)
                for packet in (packet for packet in container.demux() if packet.size):
                    packet.pts = packet.dts = start
                    packet.stream, packet.time_base, packet.duration, start = stream, Fraction(1, 25), 1, start + 1
                    output.mux(packet)
    return path


def white(count, width, height):
    return [np.full((height, width, 3), 255, np.uint8)] * count


def flat(count, luma, blue=0, red=0):
    """10 bits. The levels are shares of the signal."""
    frame = av.VideoFrame(64, 48, "yuv420p10le")
    for plane, level in zip(frame.planes, (64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red), strict=True):
        np.frombuffer(plane, np.uint16)[:] = round(level)
    return [frame] * count


def shapes(path):
    """Of the bright part of each frame, as it shows."""
    clip = read_clip(path)
    bright = [planes_of(frame)[0] > 128 for frame in clip.frames]
    return [area.any(axis=0).sum() * float(clip.pixel_aspect or 1) / area.any(axis=1).sum() for area in bright]


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
@pytest.mark.parametrize("way", ["whole", "segments", "pipe"])
def test_each_aspect_shows_in_its_own_shape(codec, way, tmp_path):
    parts = [(white(5, 128, 96), {"sample_aspect_ratio": aspect}) for aspect in (Fraction(1), Fraction(4, 3))]
    source = joined(tmp_path / "in.ts", *parts, codec=codec)
    options = {"segment_seconds": 0.12} if way == "segments" else {}
    result = interpolate(piped(source) if way == "pipe" else source, tmp_path / "out.mp4", factor=1, **options)
    assert shapes(result.output) == pytest.approx([4 / 3] * 5 + [16 / 9] * 5, rel=0.03)
    assert ["(16:9) yuv420p BT.601 at 0:00:00.200" in notice for notice in result.notices] == [True]


def test_a_dv_tape_may_change_its_aspect(tmp_path):
    source = tmp_path / "in.dv"
    for count, aspect in ((3, Fraction(16, 15)), (4, Fraction(64, 45))):
        piece = write_clip(
            tmp_path / "piece.avi", white(count, 720, 576), "dvvideo", rate=25, sample_aspect_ratio=aspect
        )
        with av.open(piece) as container, source.open("ab") as tape:
            tape.writelines(map(bytes, container.demux()))
    made = interpolate(source, tmp_path / "out.mp4", factor=1).output
    assert shapes(made) == pytest.approx([4 / 3] * 3 + [16 / 9] * 4, rel=0.01)


def test_a_chosen_part_has_its_own_format_and_can_be_lossless(tmp_path):
    parts = [(white(5, 128, 96), {"sample_aspect_ratio": aspect}) for aspect in (Fraction(1), Fraction(4, 3))]
    source = joined(tmp_path / "in.ts", *parts)
    for name, part, shape in (("start", {"end": 0.2}, 4 / 3), ("end", {"start": 0.2}, 16 / 9)):
        result = interpolate(source, tmp_path / f"{name}.mkv", lossless=True, **part)
        assert (shapes(result.output), result.notices) == (pytest.approx([shape] * 10), ())
    with pytest.raises(InputError, match=r"at 0:00:00\.200"):
        interpolate(source, tmp_path / "whole.mkv", lossless=True)


@pytest.mark.parametrize(("codec", "suffix"), [("libx264", "ts"), ("libvpx", "webm"), ("libvpx-vp9", "webm")])
def test_a_picture_that_turns_upright_stands_between_bars(codec, suffix, tmp_path):
    source = joined(tmp_path / f"in.{suffix}", (white(4, 128, 72), {}), (white(3, 72, 128), {}), codec=codec)
    made = interpolate(source, tmp_path / "out.mp4", factor=1).output
    assert shapes(made) == pytest.approx([16 / 9] * 4 + [9 / 16] * 3, rel=0.03)
    assert read_clip(made).arrays()[-1, :, :32].max() <= 2


@pytest.mark.parametrize(
    ("codec", "suffix"), [("libx264", "ts"), ("libx264", "mkv"), ("mpeg4", "ts"), ("libsvtav1", "mkv")]
)
def test_the_larger_part_keeps_its_detail(codec, suffix, tmp_path):
    source = joined(tmp_path / f"in.{suffix}", (pan(4, 96, 64), {}), (pan(3, 192, 128), {}), codec=codec)
    made = read_clip(interpolate(source, tmp_path / "out.mkv", factor=1, codec="ffv1").output).frames
    assert [(frame.width, frame.height) for frame in made] == [(192, 128)] * 7
    assert np.array_equal(planes_of(made[-1])[0], planes_of(read_clip(source).frames[-1])[0])


@pytest.mark.parametrize(
    ("most", "most_level", "rest", "rest_level", "expected"),
    [
        (PQ, 0.3, SDR, 1, PQ_WHITE),
        (HLG, 0.3, SDR, 1, HLG_WHITE),
        (PQ, 0.3, HLG, HLG_WHITE, PQ_WHITE),
        (PQ, 0.3, {}, 1, PQ_WHITE),
        (WIDE, 0.3, PQ, PQ_WHITE, 0.75 ** (1 / 2.4)),  # Tone mapping leaves room above white.
        (SDR, 0.3, PQ, 0.38, (26 / 203) ** (1 / 2.4)),  # A grey card, at 26 cd/m².
    ],
)
@pytest.mark.parametrize("rest_is_first", [False, True])
def test_a_shorter_part_is_converted_to_the_colour_of_the_longer(
    most, most_level, rest, rest_level, expected, rest_is_first, tmp_path
):
    order = np.s_[:: -1 if rest_is_first else 1]
    parts = [(flat(4, most_level), most), (flat(2, rest_level), rest)][order]
    source = joined(tmp_path / "in.ts", *parts, pix_fmt="yuv420p10le")
    frames = read_clip(interpolate(source, tmp_path / "out.mkv", factor=1, codec="ffv1").output).frames[order]
    assert {frame.color_trc for frame in frames} == {most["color_trc"]}
    levels = [(planes_of(frame)[0].mean() - 64) / 876 for frame in frames]
    assert levels == pytest.approx([most_level] * 4 + [expected] * 2, abs=0.01)
    with pytest.raises(InputError, match="one lossless stream cannot hold"):
        interpolate(source, tmp_path / "exact.mkv", lossless=True)


def test_primaries_are_converted(tmp_path):
    red = flat(2, 0.2126, -0.2126 / 1.8556, 0.5)
    source = joined(tmp_path / "in.ts", (flat(4, 0.5), WIDE), (red, SDR), pix_fmt="yuv420p10le")
    images = sorted(interpolate(source, tmp_path / "out", factor=1).output.iterdir())
    in_bt2020 = np.array([0.6274, 0.0691, 0.0164])  # From ITU-R BT.2087.
    assert np.array(Image.open(images[-1]))[24, 32] == pytest.approx(255 * in_bt2020 ** (1 / 2.4), abs=3)


@pytest.mark.parametrize("output", ["out.gif", "out.webp", "out.apng", "out/%d.jpg"])
def test_hdr_is_tone_mapped_for_formats_that_are_shown_as_srgb(output, tmp_path):
    source = write_clip(tmp_path / "in.mkv", flat(2, PQ_WHITE), "libx264", "yuv420p10le", **PQ)
    notices = interpolate(source, tmp_path / output).notices
    assert [notice.startswith("tone-mapped") for notice in notices if "HDR" in notice] == [True]
    with Image.open(tmp_path / output.replace("%d", "1")) as image:
        assert np.mean(image.convert("RGB")) == pytest.approx(255 * 0.75 ** (1 / 2.4), abs=3)


@pytest.mark.parametrize(("aspect", "size"), [(Fraction(3, 2), (96, 48)), (Fraction(3, 4), (64, 64))])
def test_an_animation_gets_square_pixels(aspect, size, tmp_path):
    source = write_clip(tmp_path / "in.mp4", 2, sample_aspect_ratio=aspect)
    with Image.open(interpolate(source, tmp_path / "out.apng").output) as image:
        assert image.size == size and psnr(np.array(image.resize((64, 48))), pan(2)[0]) > 25


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [("in.flv", "flv", "yuv420p"), ("in.mov", "prores_ks", "yuv422p10le"), ("in.mov", "png", "rgb24")],
)
def test_other_codecs_get_the_size_of_their_largest_pictures_too(name, codec, pix_fmt, tmp_path):
    with av.open(tmp_path / name, "w") as output:
        stream = output.add_stream(codec, 25, width=64, height=48, pix_fmt=pix_fmt)
        for tick, (width, height) in enumerate([(64, 48), (64, 48), (128, 96), (64, 48)]):
            encoder = av.CodecContext.create(codec, "w")
            encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = width, height, pix_fmt, Fraction(1, 25)
            frame = av.VideoFrame.from_ndarray(white(1, width, height)[0]).reformat(format=pix_fmt)
            (packet,) = [*encoder.encode(frame), *encoder.encode(None)]
            packet.stream, packet.pts, packet.dts, packet.duration = stream, tick, tick, 1
            output.mux(packet)
    frames = read_clip(interpolate(tmp_path / name, tmp_path / "out.mp4").output).frames
    assert [frame.width for frame in frames] == [128] * 8
