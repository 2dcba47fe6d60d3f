from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dain
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import interpolate, read_clip, write_clip


def test_an_apng_stays_an_exact_apng_and_a_batch_knows_it_for_an_output(tmp_path):
    first, *rest = map(Image.fromarray, pan(3))
    first.save(tmp_path / "in.apng", save_all=True, append_images=rest, duration=100)
    output = interpolate(tmp_path / "in.apng", None).output
    assert output == tmp_path / "in.2x.apng"
    with Image.open(output) as made:
        assert made.n_frames >= 5 and np.array_equal(made.convert("RGB"), first)
    assert {item.output for item in dain.interpolate_videos(tmp_path, model=CrossFade())} == {output}


@pytest.mark.parametrize(("name", "codec"), [("in.mkv", "libx264"), ("in.webm", "libvpx-vp9"), ("in.avi", "mpeg4")])
def test_a_rate_that_matroska_cannot_hold_goes_into_mp4(name, codec, tmp_path):
    source = write_clip(tmp_path / name, 6, codec, rate=600)
    output = interpolate(source, None).output
    assert set(tmp_path.iterdir()) == {source, tmp_path / "in.2x.mp4"}
    assert len(read_clip(output).seconds) == 12
    with pytest.raises(dain.InputError, match=r"counts milliseconds.*write \.mp4"):
        interpolate(source, tmp_path / "out.mkv")


def test_a_lossless_master_stays_lossless_in_such_an_mp4(tmp_path):
    source = write_clip(tmp_path / "in.mkv", 6, "ffv1", rate=600)
    assert np.array_equal(read_clip(interpolate(source, None).output).arrays()[::2], read_clip(source).arrays())


def test_in_a_batch_such_an_mp4_takes_no_other_name_and_is_made_once(tmp_path):
    write_clip(tmp_path / "a.mkv", 6, rate=600)
    write_clip(tmp_path / "a.mp4", 4)
    for is_first in (True, False):
        items = {Path(item.input).name: item for item in dain.interpolate_videos(tmp_path, model=CrossFade())}
        assert [items[name].output.name for name in ("a.mkv", "a.mp4")] == ["a.mkv.2x.mp4", "a.2x.mp4"]
        assert all(bool(item.result) == is_first and not item.error for item in items.values())


@pytest.mark.parametrize(
    ("count", "options", "frames"),
    [(2, {}, 15), (3, {"fps": 10}, 5), (1, {}, 15), (4, {"loop": True}, 15), (30, {}, 15)],
)
@pytest.mark.parametrize("kind", [list, np.array])
def test_frames_in_memory_last_the_seconds_given(kind, count, options, frames, tmp_path):
    source = pan(count)
    made = read_clip(interpolate(kind(source), tmp_path / "out.mkv", seconds=0.5, lossless=True, **options).output)
    assert len(made.seconds) == frames and made.end == pytest.approx(0.5, abs=0.002)
    assert np.array_equal(made.arrays()[0], source[0])
    assert np.array_equal(made.arrays()[-1], source[-1]) != ("loop" in options)


def test_seconds_refuses_frames_that_cannot_be_counted(tmp_path):
    with pytest.raises(dain.InputError, match="a list or an array"):
        interpolate(iter(pan(2)), tmp_path / "out.mp4", seconds=1)
