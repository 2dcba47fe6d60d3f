"""Files as other programs save them, of which a plain reading would lose or change something."""

import collections
import struct
import threading
from fractions import Fraction

import av
import av.logging
import numpy as np
import pytest
from PIL import Image, features

from dain import InputError
from dain.media.ffmpeg import captured_log, copy_packet
from dain.media.read.video.alpha import with_alpha
from dain.media.read.video.scan import scan_file
from tests.pipeline.doubles import pan, psnr
from tests.retiming.pans import view
from tests.retiming.test_fields import woven
from tests.video.clips import (
    add_sound,
    codec_and_profile,
    interpolate,
    opened,
    planes_of,
    read_clip,
    read_sound,
    write_clip,
)
from tests.video.formats.test_animations import play, save, sprite
from tests.video.pipes import piped

LOSSLESS_OPTIONS = {
    "libx264": {"qp": "0"},
    "libx265": {"x265-params": "log-level=none:lossless=1"},
    "libvpx-vp9": {"lossless": "1"},
}


@pytest.mark.parametrize("duration", [0, 10])
@pytest.mark.parametrize(("suffix", "way"), [("gif", "file"), ("gif", "pipe"), ("apng", "file"), ("apng", "pipe")])
def test_a_frame_with_no_delay_or_a_tiny_one_shows_for_100_ms(suffix, duration, way, tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (6, 48, 64, 3), np.uint8)
    source = save(tmp_path / f"in.{suffix}", pictures, duration, optimize=False)
    assert (suffix, duration) != ("gif", 0) or b"\x21\xf9\x04" not in source.read_bytes()
    result = interpolate(piped(source) if way == "pipe" else source, tmp_path / "out.apng")
    frames, durations, _ = play(result.output)
    assert durations == [50] * 12
    with Image.open(source) as image:
        assert all(np.array_equal(image.seek(n) or image.convert("RGBA"), frames[2 * n]) for n in range(6))


@pytest.mark.parametrize("name", ["in.gif", "in.apng", "in.webp", "in.webm"])
def test_formats_that_know_no_fields_are_not_examined_for_them(name, tmp_path):
    combed, source = woven([view(3 * index) for index in range(20)]), tmp_path / name
    if name == "in.webm":
        write_clip(source, combed, "libvpx-vp9", options={"lossless": "1"})
    else:
        save(source, combed, 40)
    assert interpolate(source, tmp_path / "auto.mp4", cuts=False).frames_generated == 9
    assert interpolate(source, tmp_path / "forced.mp4", fields="tff").frames_generated == 0


def test_a_palette_outlasts_a_seek(tmp_path):
    source, palette = tmp_path / "in.avi", np.random.default_rng(0).integers(0, 256, (256, 4), np.uint8)
    palette[:, 0] = 255
    frames = [av.VideoFrame.from_ndarray((picture[..., 0].copy(), palette), "pal8") for picture in pan(8)]
    write_clip(source, frames, "rawvideo", "pal8", 10)
    # As AVI stores uncompressed frames: with no codec tag, and with the palette after the bitmap's header.
    content = bytearray(source.read_bytes().replace(b"PAL\x08", bytes(4)))
    at = content.index(b"strf") + 48
    content[at : at + palette.size] = palette[:, ::-1].tobytes()
    source.write_bytes(content)
    made = interpolate(source, tmp_path / "out.apng", start=0.5, factor=1).output
    expected = read_clip(source).arrays()[5:]
    assert np.array_equal(play(made)[0][..., :3], expected) and expected.std() > 50


@pytest.mark.skipif("avif" not in features.get_supported_modules(), reason="needs a Pillow that writes AVIF")
@pytest.mark.parametrize("part", [{}, {"start": 0.2, "segment_seconds": 0.1}], ids=str)
def test_avif_keeps_its_alpha(part, tmp_path):
    source = save(tmp_path / "in.avif", sprite(4), 100, quality=100, speed=10)
    result = interpolate(source, tmp_path / "out.apng", **part)
    expected = play(source)[0][2 if part else 0 :]
    made = play(result.output)[0][::2]
    assert np.array_equal(made[..., 3], expected[..., 3]) and psnr(made, expected) > 30
    assert interpolate(source, tmp_path / "out.mkv", **part).notices == ()


@pytest.mark.parametrize(("codec", "pix_fmt", "suffix"), [("libvpx", "yuv420p", "webm"), ("mjpeg", "yuvj420p", "mkv")])
def test_the_container_names_the_matrix_for_a_codec_that_cannot(codec, pix_fmt, suffix, tmp_path):
    source = write_clip(tmp_path / f"in.{suffix}", 3, codec, pix_fmt, colorspace=1)
    assert read_clip(interpolate(source, tmp_path / "out.mp4").output).frames[0].colorspace == 1


def with_late_sound(path, is_announced):
    """Sound from 9 s on. If it is not announced, the table of programs lists it only from then on."""
    pictures = pan(1, 32, 32) * 50
    write_clip(path, pictures, rate=5, tracks=lambda container: add_sound(container, "mp2", start=9))
    if not is_announced:
        content = path.read_bytes()
        silent = write_clip(path.with_name("silent.ts"), pictures, rate=5).read_bytes()
        packets = [content[at : at + 188] for at in range(0, len(content), 188)]
        first_sound = next(index for index, packet in enumerate(packets) if packet[1:3] == b"\x41\x01")
        old_table = next(silent[at : at + 188] for at in range(0, len(silent), 188) if silent[at + 1] == 0x50)
        for index, packet in enumerate(packets[:first_sound]):
            packets[index] = packet[:4] + old_table[4:] if packet[1] == 0x50 else packet
        path.write_bytes(b"".join(packets))
    return path


@pytest.mark.parametrize("is_announced", [True, False])
@pytest.mark.parametrize("way", ["file", "pipe"])
def test_sound_that_begins_late_is_kept(is_announced, way, tmp_path):
    source = with_late_sound(tmp_path / "in.ts", is_announced)
    result = interpolate(piped(source) if way == "pipe" else source, tmp_path / "out.mkv")
    assert (result.frames_in, result.notices) == (50, ())
    assert read_sound(result.output).onset == pytest.approx(9, abs=0.03)


@pytest.mark.parametrize("hidden", [1, 3, 6])
def test_an_edit_list_may_ask_for_more_than_there_is(hidden, tmp_path):
    source = write_clip(tmp_path / "in.mp4", 9, rate=10)
    whole, content = read_clip(source).samples, bytearray(source.read_bytes())
    with opened(source) as container:
        frame_ticks = int(1 / (10 * container.streams[0].time_base))
    media_time = content.index(b"elst") + 16
    struct.pack_into(">i", content, media_time, struct.unpack_from(">i", content, media_time)[0] + hidden * frame_ticks)
    source.write_bytes(content)
    made = read_clip(interpolate(source, tmp_path / "out.mkv", lossless=True).output)
    assert np.array_equal(made.samples[::2], whole[hidden:]) and made.end == Fraction(9 - hidden, 10)


@pytest.mark.parametrize("way", ["whole", "segments", "pipe"])
@pytest.mark.parametrize(("codec", "early"), [("libx264", 3), ("libx264", 7), ("libx265", 5), ("ffv1", 5)])
def test_matroska_may_start_before_zero(codec, early, way, tmp_path):
    whole, source = write_clip(tmp_path / "whole.mkv", 12, codec, rate=10, options={"g": "6"}), tmp_path / "in.mkv"
    with opened(whole) as container, av.open(source, "w", options={"avoid_negative_ts": "disabled"}) as output:
        stream = output.add_stream_from_template(container.streams[0])
        for index, packet in enumerate(packet for packet in container.demux() if packet.size):
            packet.stream, packet.pts, packet.dts = stream, packet.pts - 100 * early, 100 * (index - early - 4)
            output.mux(packet)
    options = {"segment_seconds": 0.3} if way == "segments" else {}
    result = interpolate(piped(source) if way == "pipe" else source, tmp_path / "out.mkv", lossless=True, **options)
    made = read_clip(result.output)
    assert (made.times, result.notices) == ([Fraction(n, 20) for n in range(24)], ())
    assert np.array_equal(made.samples[::2], read_clip(whole).samples)


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "output", "expected"),
    [
        ("in.mkv", "ffv1", "yuv420p", "out.mkv", "ffv1"),
        ("in.avi", "utvideo", "yuv422p", "out.mkv", "ffv1"),
        ("in.avi", "magicyuv", "gbrp", "out.mkv", "ffv1"),
        ("in.mov", "v210", "yuv422p10le", "out.mov", "v210"),
        ("in.mov", "qtrle", "argb", "out.mov", "qtrle"),
        ("in.mov", "r210", "gbrp10le", "out.mov", "r210"),
        ("in.mov", "rawvideo", "uyvy422", "out.mov", "h264"),
        ("in.mxf", "ffv1", "yuv422p10le", "out.mxf", "ffv1"),
        ("in.mp4", "libx264", "yuv420p", "out.mp4", "h264"),
        ("in.mkv", "libx264", "yuv444p", "out.mkv", "h264"),
        ("in.mp4", "libx265", "yuv420p10le", "out.mp4", "hevc"),
        ("in.ts", "libx265", "yuv420p", "out.mkv", "hevc"),
        ("in.webm", "libvpx-vp9", "yuv420p", "out.webm", "vp9"),
    ],
)
def test_a_lossless_master_stays_lossless(name, codec, pix_fmt, output, expected, tmp_path):
    source = write_clip(tmp_path / name, 4, codec, pix_fmt, options=LOSSLESS_OPTIONS.get(codec))
    result = interpolate(source, tmp_path / output, segment_seconds=0.1)
    assert (codec_and_profile(result.output)[0], result.notices) == (expected, ())
    held = "yuv422p" if pix_fmt == "uyvy422" else pix_fmt
    made, given = (
        [planes_of(it.reformat(format=held)) for it in read_clip(path).frames] for path in (result.output, source)
    )
    np.testing.assert_equal(made[::2], given)


@pytest.mark.parametrize(
    ("codec", "name", "output", "options"),
    [
        ("ffv1", "in.mkv", "out.mkv", {"crf": 20}),
        ("ffv1", "in.mkv", "out.mkv", {"codec": "h264"}),
        ("ffv1", "in.mkv", "out.mp4", {}),
        ("rawvideo", "in.y4m", "out.mkv", {}),
    ],
)
def test_other_jobs_on_lossless_video_are_lossy(codec, name, output, options, tmp_path):
    made = interpolate(write_clip(tmp_path / name, 3, codec), tmp_path / output, **options).output
    assert codec_and_profile(made) == ("h264", "High")


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "options"),
    [
        ("in.mp4", "libx264", "yuv444p", {}),
        ("in.mp4", "libx265", "yuv420p", {}),
        ("in.webm", "libvpx-vp9", "yuv420p", {"qmin": "0", "b": "20k"}),
    ],
)
def test_lossy_video_is_not_taken_for_a_master(name, codec, pix_fmt, options, tmp_path):
    source = write_clip(tmp_path / name, [np.zeros_like(pan(1)[0]), *pan(4)], codec, pix_fmt, options=options)
    made = read_clip(interpolate(source, tmp_path / f"out{source.suffix}").output)
    assert not np.array_equal(made.samples[::2], read_clip(source).samples)


def test_a_lossless_master_stays_lossless_from_a_pipe(tmp_path):
    source = write_clip(tmp_path / "in.mkv", 4, options=LOSSLESS_OPTIONS["libx264"])
    made = read_clip(interpolate(piped(source), tmp_path / "out.mkv").output)
    assert np.array_equal(made.samples[::2], read_clip(source).samples)


@pytest.mark.skipif("avif" not in features.get_supported_modules(), reason="needs a Pillow that writes AVIF")
def test_premultiplied_avif_keeps_the_colour_of_what_is_half_transparent(tmp_path):
    pictures = np.full((3, 32, 32, 4), (200, 120, 40, 100), np.uint8)
    pictures[1, ..., 3] = 160
    source = save(tmp_path / "in.avif", pictures, 100, quality=100, speed=10, alpha_premultiplied=True)
    assert b"prem" in source.read_bytes()
    made = play(interpolate(source, tmp_path / "out.apng", factor=1).output)[0]
    assert np.abs(made.astype(int) - pictures).max() <= 5


@pytest.mark.parametrize("suffix", ["gif", "apng"])
def test_an_animation_in_a_pipe_plays_as_often(suffix, tmp_path):
    source = save(tmp_path / f"in.{suffix}", pan(3), 100, loop=3)
    assert play(interpolate(piped(source), tmp_path / f"out.{suffix}").output)[2] == play(source)[2] == 3


def test_a_row_of_pngs_in_a_pipe_is_no_apng(tmp_path):
    with (source := tmp_path / "stills").open("wb") as file:
        for picture in pan(3):
            Image.fromarray(picture).save(file, "PNG")
    assert interpolate(piped(source), tmp_path / "out.mp4").frames_in == 3


def test_an_apng_of_one_frame_after_its_still_is_held(tmp_path):
    result = interpolate(save(tmp_path / "in.png", pan(2), 1000, default_image=True), tmp_path / "out.mp4")
    assert (result.frames_in, result.duration_seconds) == (1, 1)


@pytest.mark.parametrize("place", ["first", "last"])
def test_a_gif_keeps_its_comment_and_its_length(place, tmp_path):
    source = save(tmp_path / "in.gif", pan(3), 100, **({"comment": "A note"} if place == "first" else {}))
    if place == "last":
        source.write_bytes(source.read_bytes()[:-1] + b"\x21\xfe\x06A note\0;")
    result = interpolate(source, tmp_path / "out.gif")
    assert (play(result.output)[1], result.notices) == ([50] * 6, ())
    with Image.open(result.output) as image:
        assert image.info["comment"] == b"A note"


def test_fragmented_mp4_ends_with_its_last_frame(tmp_path):
    whole, source = write_clip(tmp_path / "whole.mp4", 9, rate=10), tmp_path / "in.mp4"
    with opened(whole) as container, av.open(source, "w", options={"movflags": "frag_keyframe+empty_moov"}) as output:
        stream = output.add_stream_from_template(container.streams[0])
        for packet in (packet for packet in container.demux() if packet.size):
            packet.stream = stream
            output.mux(packet)
    assert read_clip(source).times[0] > 0
    made = read_clip(interpolate(source, tmp_path / "out.mp4").output)
    assert (made.times, made.end) == ([Fraction(n, 20) for n in range(18)], Fraction(9, 10))


@pytest.mark.parametrize(("codec", "show_frame"), [("libvpx", 0x10), ("libvpx-vp9", 0x02)])
def test_a_reference_picture_that_is_never_shown_is_no_frame(codec, show_frame, tmp_path):
    plain, source = write_clip(tmp_path / "plain.webm", 6, codec, rate=10), tmp_path / "in.webm"
    with opened(plain) as container, av.open(source, "w") as output:
        stream = output.add_stream_from_template(container.streams[0], opaque=True)
        for packet in (packet for packet in container.demux() if packet.size):
            packet.stream = stream
            hidden = copy_packet(packet) if packet.pts == 500 else None
            output.mux(packet)
        memoryview(hidden)[0] &= ~show_frame
        hidden.pts = hidden.dts = 501
        output.mux(hidden)
    assert scan_file(source).ticks.tolist() == list(range(0, 600, 100))


@pytest.mark.parametrize("way", ["file", "pipe"])
def test_an_encrypted_video_is_refused_as_such(way, tmp_path):
    plain, source = write_clip(tmp_path / "plain.mp4", 3), tmp_path / "in.mp4"
    options = {"encryption_scheme": "cenc-aes-ctr", "encryption_key": "12" * 16, "encryption_kid": "34" * 16}
    with opened(plain) as container, av.open(source, "w", options=options | {"movflags": "faststart"}) as output:
        stream = output.add_stream_from_template(container.streams[0])
        for packet in (packet for packet in container.demux() if packet.size):
            packet.stream = stream
            output.mux(packet)
    with pytest.raises(InputError, match="is encrypted"):
        interpolate(piped(source) if way == "pipe" else source, tmp_path / "out.mp4")


def test_threads_capture_ffmpegs_log_side_by_side():
    before, heard = av.logging.get_level(), []

    def capture_details():
        with captured_log(av.logging.INFO) as details:
            av.logging.log(av.logging.INFO, "other", "detail")
            heard.extend(details)
            both_capture.wait(10)
            both_capture.wait(10)

    both_capture, other = threading.Barrier(2), threading.Thread(target=capture_details)
    with captured_log() as errors:
        other.start()
        both_capture.wait(10)
        for level in (av.logging.INFO, av.logging.ERROR):
            av.logging.log(level, "own", "line")
    both_capture.wait(10)
    other.join()
    assert (list(errors), heard) == ([(av.logging.ERROR, "own", "line")], [(av.logging.INFO, "other", "detail")])
    assert av.logging.get_level() == before


@pytest.mark.skipif("avif" not in features.get_supported_modules(), reason="needs a Pillow that writes AVIF")
def test_a_depth_map_in_avif_is_not_taken_for_alpha(tmp_path):
    source = save(tmp_path / "in.avif", sprite(3), 100, speed=10)
    source.write_bytes(source.read_bytes().replace(b"auxiliary:alpha", b"auxiliary:depth"))
    result = interpolate(source, tmp_path / "out.apng")
    assert play(result.output)[0][..., 3].min() == 255 and "further video" in result.notices[-1]
    with opened(interpolate(source, tmp_path / "out.mkv").output) as container:
        assert collections.Counter(packet.stream_index for packet in container.demux() if packet.size) == {0: 6, 1: 6}


def test_alpha_of_limited_range_reaches_opaque_and_clear(tmp_path):
    grey = av.VideoFrame.from_ndarray(np.tile(np.uint8([16, 235]), (48, 32)), "gray")
    grey.color_range, colour = 1, av.VideoFrame.from_ndarray(pan(1)[0], "rgb24").reformat(format="yuv420p")
    (tmp_path / "in.avif").touch()
    ((_, joined),) = with_alpha(iter([(0, colour)]), iter([(0, grey)]), tmp_path / "in.avif", 1)
    assert planes_of(joined)[3][0, :2].tolist() == [0, 255]


@pytest.mark.parametrize("pix_fmt", ["gray", "gray10le"])
@pytest.mark.parametrize(("suffix", "levels"), [("mp4", [16, 235]), ("webm", [16, 235]), ("apng", [0, 255])])
def test_grey_of_limited_range_keeps_its_black_and_white(pix_fmt, suffix, levels, tmp_path):
    samples = np.tile(np.repeat([16, 235], 32), (48, 1))
    samples = samples.astype(np.uint8) if pix_fmt == "gray" else (samples * 4).astype(np.uint16)
    frames = [av.VideoFrame.from_ndarray(samples, pix_fmt) for _ in range(2)]
    source = write_clip(tmp_path / "in.mkv", frames, "ffv1", pix_fmt, color_range=1)
    made = read_clip(interpolate(source, tmp_path / f"out.{suffix}", codec="h264" if suffix == "mp4" else None).output)
    frame = made.frames[0].reformat(format="gray") if suffix == "apng" else made.frames[0]
    assert planes_of(frame)[0][0, [4, -4]] >> frame.format.components[0].bits - 8 == pytest.approx(levels, abs=1)
