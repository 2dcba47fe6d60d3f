"""DPX sequences. The inputs are packed here as a scanner packs them, and FFmpeg and MediaInfo read the outputs."""

import struct

import numpy as np
import pytest

from dain import InputError
from tests.pipeline.doubles import pan
from tests.video.clips import interpolate, names_in, opened, planes_of, read_clip, write_clip
from tests.video.inspectors import mediainfo_tracks

PRINTING_DENSITY, LINEAR = 1, 2


def codes(bits, channels=3):
    pictures = np.array(pan(3, 50, 37), np.int64)[..., [0, 1, 2, 0][:channels]]
    return pictures << (bits - 8) | pictures[:, ::-1] % (1 << (bits - 8))


def save(folder, pictures, bits, order=">", transfer=PRINTING_DENSITY, levels=(95, 685), orientation=0):
    folder.mkdir()
    for number, picture in enumerate(pictures, 86400):
        height, width, channels = picture.shape
        rows = picture.reshape(height, -1)
        if bits == 10:
            rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 3))).reshape(height, -1, 3) @ [1 << 22, 1 << 12, 1 << 2]
        rows = (rows << 4 * (bits == 12)).astype(order + {8: "u1", 10: "u4"}.get(bits, "u2")).view(np.uint8)
        pixels = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4))).tobytes()
        header = bytearray(2048)
        struct.pack_into(f"{order}2I8s4I", header, 0, 0x53445058, 2048, b"V2.0", 2048 + len(pixels), 1, 1664, 384)
        element = (levels[0], 0, levels[1], 2.047, 47 + channels, transfer, transfer, bits, bits in (10, 12), 0, 2048)
        struct.pack_into(f"{order}2H3IIfIf4B2HI", header, 768, orientation, 1, width, height, 0, *element)
        struct.pack_into("32s", header, 1556, b"R7")
        struct.pack_into(f"{order}f", header, 1724, 23.976)
        struct.pack_into(f"{order}I", header, 1920, 0x01005922)
        (folder / f"scan.{number:07}.dpx").write_bytes(header + pixels)
    return folder


def load(folder):
    def samples(frame):
        planes = planes_of(frame)
        if frame.format.is_planar:
            return np.dstack([planes[2], planes[0], planes[1], *planes[3:]])
        return (planes[0].byteswap() if frame.format.is_big_endian else planes[0]).reshape(
            frame.height, frame.width, -1
        )

    return np.array([samples(read_clip(folder / name).frames[0]) for name in names_in(folder)])


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize(("channels", "order"), [(3, ">"), (4, "<")], ids=["rgb", "rgba"])
def test_depth_alpha_codes_and_numbers_are_kept(bits, channels, order, tmp_path):
    pictures = codes(bits, channels)
    result = interpolate(save(tmp_path / "in", pictures, bits, order), None, slow=2, segment_seconds=0.05)
    assert names_in(result.output) == [f"scan.{number:07}.dpx" for number in range(86400, 86406)]
    made = load(result.output)
    assert np.array_equal(made[::2], pictures)
    assert np.abs(made[1] - pictures[:2].mean(axis=0)).max() <= 0.51
    assert ((result.output / "scan.0086400.dpx").read_bytes()[803], result.notices) == (bits, ())


def test_a_log_scan_stays_one_with_its_timecode(tmp_path):
    source = save(tmp_path / "in", codes(10), 10)
    last = interpolate(source, tmp_path / "out", slow=2).output / "scan.0086405.dpx"
    content, image = last.read_bytes(), mediainfo_tracks(last)[1]
    assert (image["BitDepth"], image["transfer_characteristics"]) == ("10", "Printing density")
    assert struct.unpack_from(">I4xI", content, 784) == (95, 685)
    assert (content[1920:1924].hex(), content[1556:1559]) == ("01010003", b"R7\0")
    with opened(interpolate(source, tmp_path / "out.mov").output) as container:
        tags = container.streams.data[0].metadata
        assert (tags["timecode"], tags["reel_name"]) == ("01:00:59:44", "R7")
        assert float(container.streams.video[0].average_rate) == pytest.approx(47.952, abs=0.001)


def test_video_levels_are_not_stretched(tmp_path):
    source = save(tmp_path / "in", codes(10), 10, transfer=LINEAR, levels=(64, 940))
    assert np.array_equal(load(interpolate(source, None).output)[::2], codes(10))
    assert read_clip(interpolate(source, tmp_path / "out.mov").output).frames[0].color_trc == 2


def test_a_scan_that_starts_at_the_bottom_comes_out_upright(tmp_path):
    source = save(tmp_path / "in", codes(10), 10, orientation=2)
    assert np.array_equal(load(interpolate(source, None).output)[::2], codes(10)[:, ::-1])


def test_a_10_bit_video_becomes_10_bit_dpx(tmp_path):
    source = write_clip(tmp_path / "in.mkv", 2, "ffv1", "gbrp10le", color_trc=1)
    output = interpolate(source, tmp_path / "out" / "%d.dpx").output
    assert np.array_equal(read_clip(output / "3.dpx").samples[0], read_clip(source).samples[1])
    assert mediainfo_tracks(output / "3.dpx")[1]["transfer_characteristics"] == "BT.709"


@pytest.mark.parametrize(("length", "message"), [(100, "it is not a DPX"), (4000, "is truncated")])
def test_a_broken_image_is_named(length, message, tmp_path):
    source = save(tmp_path / "in", codes(10), 10)
    broken = source / "scan.0086401.dpx"
    broken.write_bytes(broken.read_bytes()[:length])
    with pytest.raises(InputError, match=rf"0086401\.dpx.* {message}"):
        interpolate(source, None)
    assert names_in(tmp_path) == ["in"]
