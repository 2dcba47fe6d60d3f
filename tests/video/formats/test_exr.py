"""EXR sequences. OpenEXR's own library writes the inputs and reads the outputs."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

from dain import InputError
from dain.cli import main
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import interpolate, names_in, opened, read_clip, write_clip
from tests.video.pictures.test_linear_light import check_highlights, highlight_pan

OpenEXR = pytest.importorskip("OpenEXR")

AP1 = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)


def light(count, seed=0):
    """From a little below zero to about 12."""
    return np.array([14 * (picture / 255) ** 4 - 0.1 for picture in pan(count, 53, 37, seed=seed)], np.float32)


def channels_of(picture, names="RGBA"):
    return {name: np.ascontiguousarray(plane) for name, plane in zip(names, np.moveaxis(picture, 2, 0), strict=False)}


def save(folder, pictures, header=None, channels=channels_of, first=1001, name="shot_v2"):
    folder.mkdir(exist_ok=True)
    for number, picture in enumerate(pictures, first):
        OpenEXR.File(dict(header or {}), channels(picture)).write(str(folder / f"{name}.{number}.exr"))
    return folder


def load(folder):
    files = [OpenEXR.File(str(folder / name), separate_channels=True) for name in names_in(folder)]
    return np.array([np.dstack([f.channels()[name].pixels for name in "RGBYA" if name in f.channels()]) for f in files])


def header_of(path):
    return OpenEXR.File(str(path), header_only=True).parts[0].header.copy()


def box(*edges):
    return np.int32(edges[:2]), np.int32(edges[2:])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("names", ["RGB", "RGBA", "Y"])
def test_source_frames_keep_their_bits_names_and_numbers(dtype, names, tmp_path):
    pictures = np.concatenate([light(3), light(3, seed=1).clip(0, 1)], axis=3)[..., : len(names)].astype(dtype)
    pictures[1, 5, 5, 0], pictures[1, 9, 9, 0], pictures[1, 20, 20, 0] = 60_000, 1e-7, -3
    source = save(tmp_path / "in", pictures, channels=lambda picture: channels_of(picture, names))
    result = interpolate(source, None, segment_seconds=0.05 if names == "RGBA" else None)
    assert names_in(result.output) == [f"shot_v2.{number}.exr" for number in range(1001, 1007)]
    made = load(result.output)
    assert (made.dtype, result.notices) == (dtype, ())
    assert made[::2].tobytes() == pictures.tobytes()
    low, high = pictures[:2].min(axis=0).astype(float), pictures[:2].max(axis=0).astype(float)
    assert ((made[1] >= low - 1e-4) & (made[1] <= high + 1e-4)).all()
    assert (made[1] != pictures[0]).mean() > 0.7 and made[1].min() < 0


@pytest.mark.parametrize("step", [3, 4])
def test_a_pan_keeps_highlights_of_12_within_5_percent(step, tmp_path):
    views = highlight_pan(step)
    made = load(interpolate(save(tmp_path / "in", np.float16(views[::2])), tmp_path / "out", model="fast").output)
    check_highlights(made[1:6:2], views[1::2])


@pytest.mark.parametrize("options", [{}, {"shutter": 180, "dedup": True, "loop": True}], ids=["plain", "blurred"])
def test_nan_and_infinity_stay_in_their_own_pixels(options, tmp_path):
    clean = light(3).astype(np.float16)
    pictures = clean.copy()
    pictures[1, 5, 5], pictures[1, 15, 25], pictures[1, 30, 40, 1] = np.nan, np.inf, -np.inf
    made, expected = (
        load(interpolate(save(tmp_path / name, frames), None, model="fast", **options).output)
        for name, frames in (("bad", pictures), ("good", clean))
    )
    assert np.isfinite(made[1::2]).all()
    assert np.percentile(np.abs(made[1::2] - expected[1::2]), 99) < 0.1
    assert np.isfinite(made).all() if options else np.array_equal(made[::2], pictures, equal_nan=True)


def test_motion_blur_adds_up_light(tmp_path):
    pictures = np.zeros((4, 16, 16, 3), np.float32)
    pictures[2:] = 12
    made = load(interpolate(save(tmp_path / "in", pictures), None, fps=6, shutter=360, cuts=False, loop=True).output)
    assert 3 < made.mean() < 6  # A sum of the curve's values would give about 0.5.


def test_a_cut_is_found_between_bright_shots(tmp_path):
    source = save(tmp_path / "in", np.concatenate([light(2), light(2, seed=5)]))
    assert interpolate(source, None).cuts == (pytest.approx(2 / 24, abs=1e-5),)


@pytest.mark.parametrize("compression", ["PIZ", "DWAA", "HTJ2K256"])
def test_any_compression_is_read(compression, tmp_path):
    header = {"compression": getattr(OpenEXR, f"{compression}_COMPRESSION")}
    source = save(tmp_path / "in", light(2).astype(np.float16), header)
    assert np.array_equal(load(interpolate(source, None).output)[::2], load(source))


@pytest.mark.parametrize(("shown", "stored"), [((0, 0, 63, 47), (4, 5, 56, 41)), ((2, 3, 41, 32), (-4, 0, 48, 36))])
def test_the_picture_is_the_display_window(shown, stored, tmp_path):
    source = save(tmp_path / "in", light(2), {"displayWindow": box(*shown), "dataWindow": box(*stored)})
    canvas = np.zeros((2, 100, 100, 3), np.float32)
    canvas[:, 10 + stored[1] : 11 + stored[3], 10 + stored[0] : 11 + stored[2]] = light(2)
    result = interpolate(source, None)
    assert np.array_equal(
        load(result.output)[::2], canvas[:, 10 + shown[1] : 11 + shown[3], 10 + shown[0] : 11 + shown[2]]
    )
    assert any("outside the display window" in notice for notice in result.notices) == (stored[0] < 0)


def test_the_finished_picture_is_found_among_a_renders_layers(tmp_path):
    def layers(picture):
        passes = {"AO": picture * 0, "Combined": picture}
        channels = {
            f"View.{name}.{role}": plane for name in passes for role, plane in channels_of(passes[name]).items()
        }
        return channels | {"View.Combined.A": np.ones(picture.shape[:2], np.float16)}

    result = interpolate(save(tmp_path / "in", light(2), channels=layers), None)
    assert np.array_equal(load(result.output)[::2], np.concatenate([light(2), np.ones((2, 37, 53, 1))], axis=3))
    assert "dropped View.AO.B" in result.notices[0]


def test_the_finished_picture_is_found_among_parts(tmp_path):
    for number, picture in enumerate(light(2)):
        parts = [OpenEXR.Part({}, channels_of(plane), name) for plane, name in ((picture * 0, "ao"), (picture, "rgba"))]
        OpenEXR.File(parts).write(str(tmp_path / f"{number}.exr"))
    output = interpolate(tmp_path / "%d.exr", tmp_path / "out").output
    assert names_in(output)[0] == "0.exr"
    assert np.array_equal(load(output)[::2], light(2))


def test_primaries_rate_timecode_and_reel_are_kept(tmp_path):
    code = OpenEXR.TimeCode()
    code.hours, code.seconds, code.frame = 10, 59, 24
    header = {"chromaticities": AP1, "framesPerSecond": Fraction(25), "timeCode": code, "reelName": "A001"}
    source = save(tmp_path / "in", light(2), header | {"pixelAspectRatio": 2.0})
    last = header_of(interpolate(source, tmp_path / "out", slow=2).output / "shot_v2.1004.exr")
    assert (last["chromaticities"], last["pixelAspectRatio"]) == (pytest.approx(AP1), 2)
    assert (last["timeCode"].hours, last["timeCode"].minutes, last["timeCode"].frame) == (10, 1, 2)
    assert (last["framesPerSecond"], last["reelName"]) == (25, "A001")
    with opened(interpolate(source, tmp_path / "out.mov").output) as container:
        assert container.streams.data[0].metadata["timecode"] == "10:00:59:48"


def test_light_becomes_srgb_and_comes_back(tmp_path):
    pixels = np.float32([[0.18, 0.18, 0.18, 1], [0.09, 0.09, 0.09, 0.5], [12, -1, np.nan, 1], [0, 0, 0, 0]])
    source = save(tmp_path / "in", [pixels[None]] * 2)
    result = interpolate(source, tmp_path / "png" / "%04d.png")
    assert "converted linear light to sRGB for PNG, which clips it at 1" in result.notices
    shown = cv2.imread(str(tmp_path / "png" / "1001.png"), cv2.IMREAD_UNCHANGED)[0, :, [2, 1, 0, 3]].T / 65535
    assert shown == pytest.approx(np.array([[0.4614] * 3 + [1], [0.4614] * 3 + [0.5], [1, 0, 0, 1], [0] * 4]), abs=1e-4)
    back = interpolate(tmp_path / "png", tmp_path / "back" / "%04d.exr", factor=1)
    assert names_in(back.output)[0] == "1001.exr"
    assert load(back.output)[0, 0, :2] == pytest.approx(pixels[:2], abs=2e-4)


def test_stated_primaries_become_those_of_srgb(tmp_path):
    """sRGB's red and a grey, as the ACES documents give them in AP1."""
    pixels = np.float32([[0.6131, 0.0702, 0.0206], [0.18, 0.18, 0.18]])
    source = save(tmp_path / "in", [pixels[None]] * 2, {"chromaticities": AP1})
    interpolate(source, tmp_path / "png" / "%04d.png")
    shown = cv2.imread(str(tmp_path / "png" / "1001.png"), cv2.IMREAD_UNCHANGED)[0, :, ::-1] / 65535
    assert shown == pytest.approx(np.array([[1, 0, 0], [0.4614] * 3]), abs=0.005)


def test_hdr_video_keeps_its_highlights_as_exr(tmp_path):
    """In PQ, 75.2 % is 1,000 cd/m², and white is 203."""
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 16}
    source = write_clip(tmp_path / "in.mkv", [np.full((16, 16, 3), 192, np.uint8)] * 2, "ffv1", "yuv444p10le", **tags)
    output = interpolate(source, tmp_path / "out" / "%d.exr").output
    assert load(output).mean(dtype=float) == pytest.approx(1000 / 203, rel=0.03)
    assert header_of(output / "1.exr")["chromaticities"][:2] == pytest.approx((0.708, 0.292))


def test_a_sequence_becomes_a_video_and_a_page(tmp_path):
    source = save(tmp_path / "in", np.full((2, 32, 32, 3), 0.18, np.float16))
    (source / "preview.jpg").write_bytes(b"one thumbnail")
    assert read_clip(interpolate(source, tmp_path / "out.mp4").output).arrays().mean() == pytest.approx(117.6, abs=2)
    assert main(["compare", str(source), "-o", str(tmp_path / "page.html"), "--device", "cpu"]) == 0


def test_overwriting_replaces_the_run_from_the_first_number(tmp_path):
    source, output = save(tmp_path / "in", light(2)), save(tmp_path / "out", light(2), first=999)
    interpolate(source, output, factor=3)
    with pytest.raises(InputError, match=r"1001\.exr already exists"):
        interpolate(source, output)
    interpolate(source, output, overwrite=True)
    assert sorted(int(name.split(".")[1]) for name in names_in(output)) == list(range(999, 1005))
    with pytest.raises(InputError, match="inputs are never replaced"):
        interpolate(source, source / "shot_v2.%04d.exr", overwrite=True)


def test_a_missing_frame_is_reported(tmp_path):
    source = save(tmp_path / "in", light(4))
    (source / "shot_v2.1003.exr").unlink()
    assert "skip from 1002 to 1004" in interpolate(source, None).notices[0]


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        (lambda path: path.write_bytes(b"text"), {}, r"1002\.exr: it is not an EXR"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), {}, r"1002\.exr: its header is truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-900]), {}, r"1002\.exr is truncated"),
        (lambda path: save(path.parent, light(1)[:, :20], first=1002), {}, r"1002\.exr is 53x20, but"),
        (lambda path: save(path.parent, light(1), None, lambda p: channels_of(p, "Z"), 1002), {}, "no R, G and B"),
        (lambda path: save(path.parent, light(2), name="depth"), {}, "are two sequences"),
        (lambda path: None, {"lossless": True}, "cannot hold linear light"),
        (lambda path: None, {"fields": "tff"}, "does not work on EXR"),
    ],
)
def test_what_cannot_be_done_is_named(fault, options, message, tmp_path, capfd):
    source, model = save(tmp_path / "in", light(2)), CrossFade()
    fault(source / "shot_v2.1002.exr")
    with pytest.raises(InputError, match=message):
        interpolate(source, tmp_path / "out.mkv", model=model, **options)
    assert (model.calls, names_in(tmp_path), capfd.readouterr().out) == ({}, ["in"], "")
