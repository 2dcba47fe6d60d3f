"""Frames are converted for the encoder in several threads at once."""

import itertools
import time

import pytest

from dain import DainError
from dain.media.write.video import encoder
from dain.media.write.video.converter import Converter
from tests.video.clips import interpolate, write_clip


@pytest.mark.parametrize("suffix", ["gif", "webp", "apng"])
def test_frames_that_finish_out_of_order_give_the_file_that_one_thread_does(suffix, tmp_path, monkeypatch):
    source, convert, delays = write_clip(tmp_path / "in.mkv", 6), Converter.convert, itertools.cycle([0.02, 0, 0])
    monkeypatch.setattr(encoder, "_thread_count", lambda *_: 1)
    expected = interpolate(source, tmp_path / f"one.{suffix}").output.read_bytes()
    monkeypatch.setattr(encoder, "_thread_count", lambda *_: 4)
    monkeypatch.setattr(Converter, "convert", lambda *given: time.sleep(next(delays)) or convert(*given))
    assert interpolate(source, tmp_path / f"four.{suffix}").output.read_bytes() == expected


def test_a_failure_in_one_thread_fails_the_job(tmp_path, monkeypatch):
    source, convert, calls = write_clip(tmp_path / "in.mkv", 6), Converter.convert, itertools.count()

    def failing(*given):
        if next(calls) == 7:
            raise DainError("the eighth frame")
        return convert(*given)

    monkeypatch.setattr(encoder, "_thread_count", lambda *_: 4)
    monkeypatch.setattr(Converter, "convert", failing)
    with pytest.raises(DainError, match="the eighth frame"):
        interpolate(source, tmp_path / "out.gif")
    assert not (tmp_path / "out.gif").exists()


@pytest.mark.parametrize("options", [{}, {"qmax": "20"}], ids=str)
def test_jpeg_images_are_those_that_one_encoder_gives(options, tmp_path, monkeypatch):
    source = write_clip(tmp_path / "in.mkv", 6)

    def images(name):
        interpolate(source, tmp_path / name / "%02d.jpg", encoder_options=options)
        return [path.read_bytes() for path in sorted((tmp_path / name).iterdir())]

    side_by_side = images("many")
    monkeypatch.setattr(encoder, "_encodes_each_alone", lambda _: False)
    assert len(side_by_side) == 12 and side_by_side == images("one")
