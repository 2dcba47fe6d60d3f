from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image

from dain import InputError
from tests.pipeline.doubles import pan, psnr
from tests.video.clips import interpolate, names_in, read_clip, write_clip


def save(folder, names, pictures):
    folder.mkdir(exist_ok=True)
    for name, picture in zip(names, pictures, strict=True):
        encoded = cv2.imencode(name[name.rindex(".") :].lower(), picture)[1]
        (folder / name).write_bytes(encoded.tobytes())
    return [folder / name for name in names]


def load(folder):
    return np.array(
        [cv2.imdecode(np.fromfile(folder / name, np.uint8), cv2.IMREAD_UNCHANGED) for name in names_in(folder)]
    )


@pytest.mark.parametrize("given", ["", "f%03d.png", "f*.png", "shell"])
def test_images_go_in_natural_order_whatever_their_case_and_gaps(given, tmp_path):
    files = save(tmp_path / "in", ["f1.png", "F2.PNG", "f10.png", "f011.png"], pan(4))
    for stray in (".DS_Store", "._f1.png", "Thumbs.db", "notes.txt"):
        (tmp_path / "in" / stray).write_bytes(b"stray")
    result = interpolate(sorted(map(str, files)) if given == "shell" else tmp_path / "in" / given, tmp_path / "out")
    assert names_in(tmp_path / "out") == [f"{number:06}.png" for number in range(1, 9)]
    assert np.array_equal(load(tmp_path / "out")[::2], pan(4))
    assert (result.notices, names_in(tmp_path)) == ((), ["in", "out"])


def test_two_stills_keep_the_order_that_they_are_given_in(tmp_path):
    first, second = save(tmp_path, ["b.png", "a.bmp"], pan(2))
    made = load(interpolate([first, second], None, factor=4).output)
    assert names_in(tmp_path) == ["a.bmp", "b.4x", "b.png"]
    assert np.abs(made[1] - np.average(pan(2), 0, [3, 1])).max() <= 0.5
    assert len(made) == 8


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("channels", [0, slice(3), [0, 1, 2, 0]], ids=["grey", "rgb", "rgba"])
def test_16_bit_images_stay_16_bit(channels, suffix, tmp_path):
    pictures = [picture[..., channels].astype(np.uint16) * 251 + 3 for picture in pan(2)]
    save(tmp_path / "in", [f"1.{suffix}", f"2.{suffix}"], pictures)
    interpolate(tmp_path / "in", tmp_path / "out" / f"%d.{suffix}")
    made = load(tmp_path / "out")
    assert np.array_equal(made[::2], pictures)
    assert np.abs(made[1] - np.mean(pictures, 0)).max() <= 0.5


def test_a_grey_first_image_does_not_drain_the_rest(tmp_path):
    save(tmp_path / "in", ["1.pgm", "2.ppm", "3.webp"], [pan(3)[0][..., 0], *pan(3)[1:]])
    interpolate(tmp_path / "in", tmp_path / "out")
    assert np.array_equal(load(tmp_path / "out")[2::2], pan(3)[1:])


@pytest.mark.parametrize("suffix", ["jpg", "bmp"])
def test_jpeg_and_bmp_go_both_ways(suffix, tmp_path):
    save(tmp_path / "in", [f"1.{suffix}", f"2.{suffix}"], pan(2))
    interpolate(tmp_path / "in", tmp_path / "out" / f"x_%02d.{suffix}")
    assert names_in(tmp_path / "out")[0] == f"x_01.{suffix}"
    assert psnr(load(tmp_path / "out")[::2], load(tmp_path / "in")) > 36


def test_a_photos_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for index, picture in enumerate(pan(2)):
        Image.fromarray(picture).save(tmp_path / f"{index}.jpg", exif=exif, quality=98, subsampling=0)
    interpolate(tmp_path / "%d.jpg", tmp_path / "out")
    assert psnr(load(tmp_path / "out")[0][..., ::-1], np.rot90(pan(2)[0], -1)) > 36


def test_images_become_a_video_at_their_input_rate(tmp_path):
    save(tmp_path / "in", ["1.png", "2.png", "3.png"], pan(3))
    made = read_clip(interpolate(tmp_path / "in", tmp_path / "out.mp4", input_fps=15, lossless=True).output)
    assert made.times == [Fraction(index, 30) for index in range(6)]
    assert np.array_equal(made.arrays("bgr24")[::2], pan(3))


def test_broken_images_are_named(tmp_path):
    files = save(tmp_path / "in", ["1.png", "2.png", "3.png"], pan(3))
    for content in (files[0].read_bytes()[:2000], b"text"):
        files[2].write_bytes(content)
        with pytest.raises(InputError, match=r"3\.png"):
            interpolate(tmp_path / "in", tmp_path / "out")
    assert names_in(tmp_path) == ["in"]


def test_a_truncated_jpeg_is_named(tmp_path):
    files = save(tmp_path / "in", ["1.jpg", "2.jpg"], pan(2))
    files[1].write_bytes(files[1].read_bytes()[:-600])
    with pytest.raises(InputError, match=r"2\.jpg is truncated"):
        interpolate(tmp_path / "in", tmp_path / "out")


def test_overwriting_a_folder_replaces_its_frames_and_nothing_else(tmp_path):
    source, folder = write_clip(tmp_path / "in.mp4", 3), tmp_path / "out"
    interpolate(source, folder, factor=3)
    (folder / "holiday.png").write_bytes(b"mine")
    with pytest.raises(InputError, match="already exists"):
        interpolate(source, folder)
    interpolate(source, folder, overwrite=True, segment_seconds=0.05)
    assert names_in(folder) == [*(f"{number:06}.png" for number in range(1, 7)), "holiday.png"]


@pytest.mark.parametrize("output", ["in", "in/%d.png"])
def test_input_images_are_never_replaced(output, tmp_path):
    save(tmp_path / "in", ["1.png", "2.png"], pan(2))
    with pytest.raises(InputError, match="input"):
        interpolate(tmp_path / "in", tmp_path / output, overwrite=True)
    assert np.array_equal(load(tmp_path / "in"), pan(2))


@pytest.mark.parametrize("name", ["two words", "take1:b", "100%d %s", "видео 動画", "-dash", "$(x) 'q' *", "n" * 247])
def test_any_name_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / f"{name}.mp4", 2)
    assert interpolate(f"{name}.mp4", None).frames_out == 4
    assert interpolate(f"{name}.2x.mp4", f"{name}/").frames_out == 8
    assert interpolate(name, f"{name}.mkv").frames_out == 16
    assert names_in(tmp_path) == sorted([name, f"{name}.2x.mp4", f"{name}.mkv", f"{name}.mp4"])
