import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from dain import InputError
from dain.media.planes import describe
from tests.pipeline.doubles import CrossFade, pan, psnr, texture
from tests.video.clips import as_frame, interpolate, opened, planes_of, read_clip, write_clip

FORMATS = [
    *("yuv420p", "yuv422p", "yuv444p", "yuv411p", "yuv440p", "yuv420p10le", "yuv422p12le", "yuv444p16le"),
    *("gray", "gray16le", "bgr0", "gbrp10le", "yuva420p", "yuva444p10le", "bgra"),
]
HDR10 = "log-level=none:master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=1000,400"  # noqa: E501


def with_alpha(pictures):
    return [np.dstack([picture, picture[..., 0]]) for picture in pictures]


def tags_of(frame):
    return frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc


@pytest.mark.parametrize("pix_fmt", FORMATS)
def test_lossless_source_frames_are_exact_and_new_ones_are_unbiased(pix_fmt, tmp_path):
    source = write_clip(tmp_path / "in.mkv", with_alpha(pan(4)), "ffv1", pix_fmt)
    result = interpolate(source, tmp_path / "out.mkv", lossless=True)
    before, after = read_clip(source), read_clip(result.output)
    assert (after.frames[0].format.name, result.notices) == (pix_fmt, ())
    assert np.array_equal(after.samples[::2], before.samples)
    error = after.samples[1:-1:2] - (before.samples[:-1] + before.samples[1:]) / 2
    assert np.abs(error).max() <= 0.5  # At 10 bits and more, this also shows that nothing went through 8.


@pytest.mark.parametrize("suffix", ["mp4", "mov", "webm"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p", "yuv422p10le", "gray", "bgr0", "yuva420p"])
def test_lossless_is_exact_or_refused_in_other_containers(pix_fmt, suffix, tmp_path):
    source = write_clip(tmp_path / "in.mkv", with_alpha(pan(3)), "ffv1", pix_fmt)
    if (pix_fmt, suffix) in {("yuv422p10le", "webm"), ("gray", "webm"), ("yuva420p", "mov")}:
        with pytest.raises(InputError, match="losslessly"):
            interpolate(source, tmp_path / f"out.{suffix}", lossless=True)
        return
    output = interpolate(source, tmp_path / f"out.{suffix}", lossless=True).output
    before, after = read_clip(source), read_clip(output, "libvpx-vp9" if suffix == "webm" else None)
    if pix_fmt == "bgr0":
        assert np.array_equal(after.arrays()[::2], before.arrays())
    else:
        assert np.array_equal(after.samples[::2], before.samples)


@pytest.mark.parametrize(
    "pix_fmt", ["yuv420p", "yuv422p", "yuv444p", "yuv411p", "gray", "bgr0", "yuv420p10le", "yuv444p12le"]
)
def test_default_encoding_keeps_the_format_where_it_can_and_says_so_where_not(pix_fmt, tmp_path):
    source = write_clip(tmp_path / "in.mkv", 4, "ffv1", pix_fmt)
    result = interpolate(source, tmp_path / "out.mp4")
    made = read_clip(result.output)
    expected = {"yuv411p": "yuv422p", "bgr0": "yuv420p", "gray": "yuv420p"}.get(pix_fmt, pix_fmt)
    assert made.frames[0].format.name == expected
    assert len(result.notices) == (expected != pix_fmt)
    assert np.abs((made.arrays()[::2] - read_clip(source).arrays()).mean((0, 1, 2))).max() < 2


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("in.mov", "png", "pal8"),
        ("in.mov", "png", "ya8"),
        ("in.avi", "rawvideo", "yuyv422"),
        ("in.avi", "mjpeg", "yuvj420p"),
    ],
)
def test_palette_packed_and_jpeg_formats_keep_their_colours(name, codec, pix_fmt, tmp_path):
    pictures = with_alpha(pan(3))
    if pix_fmt == "pal8":
        palette = np.random.default_rng(0).integers(0, 256, (256, 4), np.uint8)
        pictures = [av.VideoFrame.from_ndarray((picture[..., 0].copy(), palette), "pal8") for picture in pictures]
    source = write_clip(tmp_path / name, pictures, codec, pix_fmt)
    made = read_clip(interpolate(source, tmp_path / "out.mkv", lossless=True).output)
    format = "yuv422p" if pix_fmt == "yuyv422" else "rgba"
    assert np.array_equal(made.arrays(format)[::2], read_clip(source).arrays(format))


@pytest.mark.parametrize("model", ["fast", "splat"])
def test_new_frames_match_their_neighbours_in_brightness_and_colour(model, tmp_path):
    source = write_clip(tmp_path / "in.mkv", pan(4, 192, 128), "ffv1")
    frames = read_clip(interpolate(source, tmp_path / "out.mkv", lossless=True, model=model).output).frames
    means = np.array([[plane.mean() for plane in planes_of(frame)] for frame in frames[:-1]])
    assert np.abs(means[1::2] - (means[:-1:2] + means[2::2]) / 2).max() < 0.2


def test_a_still_clip_gives_identical_frames(tmp_path):
    source = write_clip(tmp_path / "in.mkv", pan(1) * 4, "ffv1")
    made = read_clip(interpolate(source, tmp_path / "out.mkv", lossless=True, model="fast", factor=3).output)
    assert (made.samples == read_clip(source).samples[0]).all()


def test_a_logo_and_a_letterbox_stay_put_over_motion(tmp_path):
    pictures = pan(3, 256, 160, step=6)
    for picture in pictures:
        picture[:24], picture[-24:], picture[48:112, 96:160] = 0, 0, texture(64, 64, seed=5)
    source = write_clip(tmp_path / "in.mkv", pictures, "ffv1")
    first, middle = read_clip(interpolate(source, tmp_path / "out.mkv", lossless=True, model="fast").output).frames[:2]
    change = np.abs(planes_of(middle)[0].astype(int) - planes_of(first)[0])
    assert max(change[:16].max(), change[-16:].max(), change[60:100, 108:148].max()) <= 1
    assert change[32:128, :80].mean() > 3


def test_alpha_moves_with_the_picture(tmp_path):
    pictures = with_alpha(pan(3, 160, 96, step=4))
    source = write_clip(tmp_path / "in.mov", pictures[::2], "png", "rgba")
    middle = read_clip(interpolate(source, tmp_path / "out.mkv", lossless=True, model="fast").output).arrays("rgba")[1]
    blend = (pictures[0].astype(int) + pictures[2]) / 2
    assert psnr(middle[:, 16:-16, 3], pictures[1][:, 16:-16, 3]) > psnr(blend[..., 3], pictures[1][..., 3]) + 6


@pytest.mark.parametrize(("suffix", "decoder"), [("webm", "libvpx-vp9"), ("mkv", "libvpx-vp9"), ("mov", None)])
def test_webm_alpha_is_read_and_written(suffix, decoder, tmp_path):
    source = write_clip(tmp_path / "in.webm", with_alpha(pan(4)), "libvpx-vp9", "yuva420p", options={"crf": "4"})
    made = read_clip(interpolate(source, tmp_path / f"out.{suffix}", segment_seconds=0.1).output, decoder)
    assert psnr(made.arrays("rgba")[::2, ..., 3], [picture[..., 0] for picture in pan(4)]) > 32


def test_lost_alpha_is_reported_unless_it_was_opaque(tmp_path):
    for name, pictures in (("clear", with_alpha(pan(3))), ("opaque", pan(3))):
        source = write_clip(tmp_path / f"{name}.mkv", pictures, "ffv1", "yuva420p")
        notices = interpolate(source, tmp_path / f"{name}.mp4").notices
        assert ["alpha" in notice for notice in notices] == [True] * (name == "clear")


def test_a_gif_keeps_its_transparency(tmp_path):
    pictures = [np.dstack([picture, np.where(np.arange(64) < 20, 0, 255) * np.ones((48, 1))]) for picture in pan(3)]
    source = write_clip(tmp_path / "in.mov", [picture.astype(np.uint8) for picture in pictures], "png", "rgba", 10)
    alpha = read_clip(interpolate(source, tmp_path / "out.gif").output).arrays("rgba")[..., 3]
    assert (alpha == pictures[0][..., 3]).all()


class Witness(CrossFade):
    def encode(self, frame):
        self.seen = frame[0, :, 0, 0].tolist()
        return frame


@pytest.mark.parametrize(
    ("tags", "size", "red"),
    [
        ((6, 1, 6, 6), (1280, 16), (81, 90, 240)),
        ((1, 1, 1, 1), (64, 48), (63, 102, 240)),
        ((1, 2, 1, 13), (64, 48), (54, 99, 255)),
        ((9, 1, 9, 14), (64, 48), (74, 97, 240)),
        ((2, 0, 2, 2), (64, 48), (81, 90, 240)),
        ((2, 0, 2, 2), (1280, 16), (63, 102, 240)),
    ],
)
def test_colour_tags_are_kept_and_used(tags, size, red, tmp_path):
    frames = [av.VideoFrame(*size, "yuv420p") for _ in range(2)]
    for index, frame in enumerate(frames):
        for plane, value in zip(frame.planes, red, strict=True):
            plane.update(bytes([value]) * (plane.buffer_size // 2) + bytes([value - index]) * (plane.buffer_size // 2))
    names = ("colorspace", "color_range", "color_primaries", "color_trc")
    source = write_clip(tmp_path / "in.mkv", frames, "ffv1", **dict(zip(names, tags, strict=True)))
    witness = Witness()
    for suffix in ("mp4", "mkv"):
        made = read_clip(interpolate(source, tmp_path / f"out.{suffix}", model=witness).output)
        assert tags_of(made.frames[1])[::2] == tags[::2]
        assert (made.frames[1].color_range or 1, made.frames[1].color_trc) == (tags[1] or 1, tags[3])
    assert witness.seen == pytest.approx([1, 0, 0], abs=0.01)
    interpolate(source, tmp_path / "images")
    assert np.abs(cv2.imread(str(tmp_path / "images/000002.png"))[0, 0] - np.array([0, 0, 255])).max() <= 2


def test_rgb_is_encoded_with_the_matrix_that_it_is_tagged_with(tmp_path):
    source = write_clip(tmp_path / "in.mov", [np.full((48, 64, 3), (255, 0, 0), np.uint8)] * 2, "png", "rgb24")
    frame = read_clip(interpolate(source, tmp_path / "out.mp4").output).frames[1]
    assert (frame.colorspace, [int(plane[5, 5]) for plane in planes_of(frame)]) == (1, [63, 102, 240])


@pytest.mark.parametrize("location", ["left", "center", "topleft"])
def test_chroma_siting_is_kept(location, tmp_path):
    source = write_clip(tmp_path / "in.mkv", options={"chroma_sample_location": location})
    assert (
        describe(read_clip(interpolate(source, tmp_path / "out.mp4").output).frames[0], None).chroma_location
        == location
    )


def mastering_data(frame):
    numbers = struct.unpack_from("20i", bytes(frame.side_data["MASTERING_DISPLAY_METADATA"]))
    light = struct.unpack_from("2I", bytes(frame.side_data["CONTENT_LIGHT_LEVEL"]))
    return [*np.divide(numbers[::2], numbers[1::2]), *light]


@pytest.mark.parametrize(
    ("output", "options"),
    [("out.mp4", {}), ("out.mkv", {"lossless": True}), ("out.webm", {}), ("out.mkv", {"codec": "h264"})],
)
def test_hdr10_keeps_its_depth_tags_and_mastering_data(output, options, tmp_path):
    tags = {"colorspace": 9, "color_range": 1, "color_primaries": 9, "color_trc": 16}
    source = write_clip(
        tmp_path / "in.mp4", pan(3, 64, 64), "libx265", "yuv420p10le", options={"x265-params": HDR10}, **tags
    )
    result = interpolate(source, tmp_path / output, **options)
    before, after = read_clip(source).frames[0], read_clip(result.output).frames[0]
    assert (after.format.name, tags_of(after), result.notices) == ("yuv420p10le", (9, 1, 9, 16), ())
    assert mastering_data(after) == pytest.approx(mastering_data(before), abs=1e-4)


def test_hlg_stays_hlg_in_hevc_that_apple_plays(tmp_path):
    tags = {"colorspace": 9, "color_range": 1, "color_primaries": 9, "color_trc": 18}
    output = interpolate(write_clip(tmp_path / "in.mkv", 3, "ffv1", "yuv420p10le", **tags), tmp_path / "out.mov").output
    with opened(output) as container:
        assert container.streams.video[0].codec_context.codec_tag == "hvc1"
    assert tags_of(read_clip(output).frames[1]) == (9, 1, 9, 18)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm", "gif"])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (3, 7), (65, 47)])
def test_odd_and_tiny_sizes_come_out_the_same(size, suffix, tmp_path):
    source = write_clip(tmp_path / "in.mkv", pan(3, *size, step=1), "ffv1", rate=10, options={"level": "1"})
    lossy = {"crf": 15} if suffix == "mkv" else {}
    result = interpolate(source, tmp_path / f"out.{suffix}", model="fast", cuts=False, **lossy)
    frames = read_clip(result.output).frames
    assert [(frame.width, frame.height) for frame in frames] == [size] * 6
    if suffix in ("mp4", "mkv"):
        assert ["4:2:0 to 4:4:4" in notice for notice in result.notices] == [True] * (size[0] % 2)


def test_odd_sizes_stay_exact_when_lossless(tmp_path):
    source = write_clip(tmp_path / "in.mkv", pan(3, 65, 47), "ffv1")
    made = read_clip(interpolate(source, tmp_path / "out.mp4", lossless=True).output)
    assert np.array_equal(made.samples[::2], read_clip(source).samples)


@pytest.mark.slow
def test_8k_comes_out_the_same_size(tmp_path):
    frames = [as_frame(picture).reformat(7680, 4320, "yuv420p") for picture in pan(2)]
    source = write_clip(tmp_path / "in.mp4", frames, options={"preset": "ultrafast"})
    made = read_clip(interpolate(source, tmp_path / "out.mp4", encoder_options={"preset": "ultrafast"}).output)
    assert [(frame.width, frame.height) for frame in made.frames] == [(7680, 4320)] * 4
    lumas = [planes_of(frame)[0][::50, ::50].astype(int) for frame in made.frames]
    assert psnr(lumas[1], (lumas[0] + lumas[2]) / 2) > 40


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pixels_beyond_column_2048_are_as_good_as_the_first(device, tmp_path):
    tile = texture(512, 64)
    pictures = [np.tile(np.roll(tile, -3 * index, 1), (1, 10, 1)) for index in range(3)]
    source = write_clip(tmp_path / "in.mov", pictures[::2], "png", "rgb24")
    output = interpolate(source, tmp_path / "out.mkv", lossless=True, model="fast", device=device).output
    middle = read_clip(output).arrays()[1]
    near, far = (psnr(middle[:, x : x + 512], pictures[1][:, x : x + 512]) for x in (512, 4096))
    assert far > near - 0.5


def turned(degrees, flip=False):
    def tag(container):
        container.streams.video[0].set_display_rotation(degrees, hflip=flip)
        return []

    return tag


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm"])
@pytest.mark.parametrize("lossless", [False, True])
def test_rotation_and_pixel_aspect_are_kept(suffix, lossless, tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(3, 96), tracks=turned(90), sample_aspect_ratio=Fraction(4, 3))
    made = read_clip(interpolate(source, tmp_path / f"out.{suffix}", lossless=lossless).output)
    assert (made.frames[0].rotation, made.frames[0].width, made.pixel_aspect) == (90, 96, Fraction(4, 3))


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("flip", [False, True])
def test_outputs_without_a_rotation_tag_are_turned(degrees, flip, tmp_path):
    source = write_clip(tmp_path / "in.mov", 2, "png", "rgb24", tracks=turned(degrees, flip))
    interpolate(source, tmp_path / "out")
    expected = np.rot90(pan(2)[0], degrees // 90)[:, :: -1 if flip else 1]
    assert np.array_equal(cv2.imread(str(tmp_path / "out/000001.png"))[..., ::-1], expected)


def interlaced_clip(path, count):
    fields = pan(2 * count, 96, 64, step=3)
    woven = [np.where(np.arange(64)[:, None, None] % 2, *fields[2 * n : 2 * n + 2][::-1]) for n in range(count)]
    return write_clip(path, woven, options={"x264-params": "tff=1:keyint=6", "crf": "8"}, rate=25)


def test_interlaced_video_is_deinterlaced_with_a_notice(tmp_path):
    def combing(frame):
        luma = planes_of(frame)[0].astype(int)
        return np.abs(luma[1:-1] * 2 - luma[:-2] - luma[2:]).mean()

    source = interlaced_clip(tmp_path / "in.mkv", 6)
    result = interpolate(source, tmp_path / "out.mkv", lossless=True)
    before, after = read_clip(source), read_clip(result.output)
    assert before.frames[0].interlaced_frame
    assert [frame.interlaced_frame for frame in after.frames] == [False] * 12
    assert max(map(combing, after.frames)) < combing(before.frames[2]) / 3
    assert ["bwdif" in notice for notice in result.notices] == [True]


def test_an_intra_only_source_does_not_make_every_frame_a_keyframe(tmp_path):
    made = read_clip(interpolate(write_clip(tmp_path / "in.mkv", 12, options={"g": "1"}), tmp_path / "out.mp4").output)
    assert sum(frame.key_frame for frame in made.frames) <= 2


def test_a_change_of_size_is_followed_or_refused_with_its_time(tmp_path):
    parts = [
        write_clip(tmp_path / f"{index}.ts", pan(5, *size), rate=25, times=[1 + (5 * index + n) / 25 for n in range(6)])
        for index, size in enumerate([(64, 48), (96, 64)])
    ]
    source = tmp_path / "in.h264"
    with open(source, "wb") as joined:
        for part in parts:
            with opened(part) as container:
                joined.writelines(map(bytes, container.demux()))
    result = interpolate(source, tmp_path / "out.mp4")
    assert [(frame.width, frame.height) for frame in read_clip(result.output).frames] == [(96, 64)] * 20
    assert ["to 96x64 yuv420p BT.601 at 0:00:00.200" in notice for notice in result.notices] == [True]
    with pytest.raises(InputError, match=r"at 0:00:00\.200"):
        interpolate(source, tmp_path / "exact.mp4", lossless=True)


@pytest.mark.parametrize(
    ("codec", "suffix", "expected"),
    [
        ("hevc", "mp4", "hevc"),
        ("av1", "mkv", "av1"),
        ("vp9", "mp4", "vp9"),
        ("prores", "mov", "prores"),
        ("ffv1", "mkv", "ffv1"),
        ("mpeg4", "mp4", "mpeg4"),
    ],
)
def test_a_chosen_codec_is_used_in_silence_and_joins_across_segments(codec, suffix, expected, tmp_path, capfd):
    source = write_clip(tmp_path / "in.mp4", pan(12, 64, 64))
    made = read_clip(interpolate(source, tmp_path / f"out.{suffix}", codec=codec, segment_seconds=0.2).output)
    assert (made.codec, capfd.readouterr().err) == (expected, "")
    assert made.seconds == pytest.approx(np.arange(24) / 48, abs=0.001)
    assert psnr(made.arrays()[::2], read_clip(source).arrays()) > 30


def test_x264_is_biased_against_b_frames_unless_the_user_says_otherwise(tmp_path):
    source = write_clip(tmp_path / "in.mp4")
    assert b" b_bias=-20 " in interpolate(source, tmp_path / "a.mp4").output.read_bytes()
    for name, options in (("b.mp4", {"b-bias": "5"}), ("c.mp4", {"x264-params": "b-bias=5"})):
        assert b" b_bias=5 " in interpolate(source, tmp_path / name, encoder_options=options).output.read_bytes()


def test_crf_and_encoder_options_reach_the_encoder(tmp_path):
    source = write_clip(tmp_path / "in.mp4")
    assert b"crf=30.0" in interpolate(source, tmp_path / "a.mp4", crf=30).output.read_bytes()
    output = interpolate(source, tmp_path / "b.mp4", encoder_options={"g": "7", "pix_fmt": "yuv444p"}).output
    assert b"keyint=7 " in output.read_bytes()
    assert read_clip(output).frames[0].format.name == "yuv444p"


def test_y4m_keeps_depth_range_and_aspect_and_owns_up_to_the_matrix(tmp_path):
    tags = {"colorspace": 1, "color_range": 2, "sample_aspect_ratio": Fraction(4, 3)}
    source = write_clip(tmp_path / "in.mp4", 3, pix_fmt="yuv422p10le", **tags)
    result = interpolate(source, tmp_path / "out.y4m")
    made = read_clip(result.output)
    assert np.array_equal(made.samples[::2], read_clip(source).samples)
    assert (made.frames[0].color_range, made.pixel_aspect) == (2, Fraction(4, 3))
    assert ["colour matrix" in notice for notice in result.notices] == [True]


def test_prores_stays_prores_in_mov(tmp_path):
    result = interpolate(write_clip(tmp_path / "in.mov", 3, "prores_ks", "yuv422p10le"), None)
    assert (read_clip(result.output).codec, result.notices) == ("prores", ())
