"""HEIC, AVIF, bursts and motion photos, and images that differ in size or orientation."""

import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin, features

from dain import InputError
from dain.cli import main
from dain.jobs.planning.inputs import find_inputs
from dain.jobs.planning.reading import footage_of
from dain.media.formats.mp4 import box
from dain.media.read.images.photo_source import PhotoSource
from dain.notices import Notices
from dain.options import Settings
from tests.pipeline.doubles import pan, psnr, texture
from tests.video.clips import add_sound, interpolate, names_in, read_clip, sound_packets, write_clip
from tests.video.photos.heif_files import ALPHA, GAIN_MAP, Heic, write_heic
from tests.video.pictures.test_side_data import SRGB, profile_of


def pictures_read(inputs, tmp_path, **options):
    result = interpolate(inputs, tmp_path / "out", factor=1, overwrite=True, **options)
    return [np.asarray(Image.open(path)) for path in sorted(result.output.iterdir())]


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le"])
def test_a_phones_heic_is_its_tiles_turned_upright_and_nothing_else(pixel_format, tmp_path):
    photos = [cv2.resize(small, (151, 101), interpolation=cv2.INTER_CUBIC) for small in pan(2, 38, 25)]
    for index, photo in enumerate(photos):
        file = Heic()
        grid = file.grid(photo, box(b"irot", b"\3"), box(b"colr", b"prof", SRGB), pixel_format=pixel_format)
        file.refer(b"thmb", file.picture(photo[:32, :32]), grid)
        file.auxiliary(grid, GAIN_MAP, photo[:48, :64, 0])
        file.group(b"altr", file.add(b"tmap", b"\0", []), grid)
        file.group(b"ster", grid, file.picture(photo[:64, :64]))
        file.save(tmp_path / f"{index}.HEIC", grid)
    made = pictures_read(tmp_path / "*.heic", tmp_path)
    assert psnr(made, np.rot90(photos, -1, (1, 2))) > 33
    assert profile_of(tmp_path / "out" / "000001.png") == SRGB


def test_a_heic_is_cropped_and_keeps_its_alpha(tmp_path):
    photo, opacity = texture(64, 48), texture(64, 48, seed=1)[..., 0]
    file = Heic()
    file.auxiliary(file.picture(photo, box(b"clap", struct.pack(">8i", 41, 1, 30, 1, -3, 2, 4, 1))), ALPHA, opacity)
    made = pictures_read([file.save(tmp_path / "a.heic")] * 2, tmp_path)
    assert psnr(made[0], np.dstack([photo, opacity])[13:43, 10:51]) > 45


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "avif"])
def test_each_photo_is_turned_by_its_own_orientation(suffix, tmp_path):
    if suffix == "avif" and not features.check("avif"):
        pytest.skip("needs a Pillow that writes AVIF")
    expected = []
    for code in range(1, 9):
        image = Image.fromarray(texture(*((48, 64) if code > 4 else (64, 48)), seed=code))
        (exif := image.getexif())[0x0112] = code
        expected.append(np.asarray(ImageOps.exif_transpose(image)))
        image.save(tmp_path / f"{code}.{suffix}", exif=exif.tobytes(), quality=100 * (suffix != "tiff") or None)
    assert min(map(psnr, pictures_read(tmp_path / f"*.{suffix}", tmp_path), expected)) > 30


def test_a_burst_is_its_pictures_in_order(tmp_path):
    burst = write_heic(tmp_path / "burst.heic", *pan(4))
    assert psnr(pictures_read(burst, tmp_path), pan(4)) > 45
    assert interpolate(io.BytesIO(burst.read_bytes()), io.BytesIO()).frames_in == 4
    assert interpolate(burst, tmp_path / "out.mp4").notices == ("converted gbrp to yuv420p for libx264 in MP4",)


def test_a_files_content_decides_its_format(tmp_path):
    write_heic(tmp_path / "a.jpg", pan(2)[0])
    Image.fromarray(pan(2)[1]).save(tmp_path / "b.heic", "JPEG", quality=100, subsampling=0)
    assert psnr(pictures_read([tmp_path / "a.jpg", tmp_path / "b.heic"], tmp_path), pan(2)) > 40


def test_a_png_may_hold_megabytes_of_metadata(tmp_path):
    (text := PngImagePlugin.PngInfo()).add_text("Raw profile type xmp", "0" * 2**21, zip=True)
    Image.fromarray(texture(64, 48)).save(tmp_path / "a.png", pnginfo=text)
    assert np.array_equal(pictures_read([tmp_path / "a.png"] * 2, tmp_path)[0], texture(64, 48))


def motion_photo(path, video):
    """Google appends the video to a JPEG, and Samsung puts its own data around it. In HEIC it has a box."""
    trailer = b"SEFH" + bytes(20) + b"SEFT"
    if path.suffix == ".heic":
        return path.write_bytes(
            write_heic(path, texture(96, 64)).read_bytes() + box(b"mpvd", video, box(b"sefd", trailer))
        )
    Image.fromarray(texture(96, 64)).save(path)
    before, after = (b"\0\0\x30\x0a\x10\0\0\0MotionPhoto_Data", trailer) if "samsung" in path.name else (b"", b"")
    return path.write_bytes(path.read_bytes() + before + video + after)


@pytest.mark.parametrize("name", ["google.MP.jpg", "samsung, 1:2.jpg", "photo.heic"])
def test_a_motion_photo_is_its_video_alone_and_a_photo_among_others(name, tmp_path):
    video, photo = write_clip(tmp_path / "video.mp4", 6, tracks=lambda c: add_sound(c, seconds=0.25)), tmp_path / name
    motion_photo(photo, video.read_bytes())
    result, plain = (interpolate(path, None, segment_seconds=0.1, lossless=True) for path in (photo, video))
    assert (result.output.name, result.frames_in, result.notices) == (f"{photo.stem}.2x.mp4", 6, ())
    assert np.array_equal(read_clip(result.output).arrays("rgb24"), read_clip(plain.output).arrays("rgb24"))
    assert sound_packets(result.output) == sound_packets(plain.output)
    assert interpolate(io.BytesIO(photo.read_bytes()), io.BytesIO()).frames_in == 6
    assert [picture.shape for picture in pictures_read([photo, photo], tmp_path)] == [(64, 96, 3)] * 2
    motion_photo(photo, video.read_bytes()[:2000])
    with pytest.raises(InputError, match="truncated or damaged"):
        interpolate(photo, tmp_path / "cut.mp4")


def test_a_phones_folder_is_its_videos_or_else_each_photo_once(tmp_path, capsys):
    for name in ("1.heic", "2.heic", "3.heic"):
        write_heic(tmp_path / name, texture(64, 48))
    Image.fromarray(texture(64, 48)).save(tmp_path / "2.jpg")
    assert [path.name for path in find_inputs(tmp_path).files] == ["1.heic", "2.jpg", "3.heic"]
    (tmp_path / "2.jpg").unlink()
    write_clip(tmp_path / "1.MOV", 2)
    assert [path.name for path in find_inputs(tmp_path).files] == ["1.MOV"]
    assert main(["interpolate", str(tmp_path / "1.heic")]) == 2
    assert "single image, and interpolation needs at least two; if it is a Live Photo" in capsys.readouterr().err


def test_a_damaged_heic_is_read_or_named(tmp_path):
    file, rng = Heic(), np.random.default_rng(0)
    whole = file.save(path := tmp_path / "a.heic", file.grid(texture(100, 60))).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"a\.heic"):
        interpolate([path, path], tmp_path / "out")
    refusals = []
    for _ in range(100):
        content = bytearray(whole)
        for at in rng.integers(whole.rindex(b"meta"), len(whole), 3):
            content[at] = rng.choice([0, 1, 255])
        path.write_bytes(content)
        try:
            quiet = Notices(quiet=True)
            list(footage_of(PhotoSource(path.name, [path], Settings(), quiet), quiet).read(0))
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all("a.heic" in refusal for refusal in refusals)


def test_sizes_that_differ_are_fitted_with_no_bars_and_no_stretching(tmp_path):
    scene = Image.fromarray(texture(128, 72))
    scene.save(tmp_path / "wide.png")
    scene.crop((1, 0, 127, 72)).save(tmp_path / "narrow.png")
    scene.resize((256, 144), Image.Resampling.LANCZOS).save(tmp_path / "large.png")
    wide, narrow, large = (tmp_path / f"{name}.png" for name in ("wide", "narrow", "large"))
    assert np.array_equal(pictures_read([wide, narrow], tmp_path), [np.asarray(scene)[:, 1:127]] * 2)
    assert psnr(pictures_read([large, wide, wide], tmp_path), [np.asarray(scene)] * 3) > 40
    notice = "the images differ in size (wide.png is 128x72); scaled and cropped them to 126x72"
    assert notice in interpolate([wide, narrow], tmp_path / "out.mp4").notices
    with pytest.raises(InputError, match=r"differ in size .* leave out --lossless"):
        interpolate([wide, narrow], tmp_path / "exact.mkv", lossless=True)
    assert "exact.mkv" not in names_in(tmp_path)
