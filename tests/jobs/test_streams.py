import gzip
import io
import tempfile
from pathlib import Path

import numpy as np
import pytest

from dain import InputError
from tests.video.clips import add_sound, interpolate, names_in, read_clip, sound_packets, write_clip


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """No temporary file outlives a job."""
    monkeypatch.chdir(tmp_path)
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    write_clip("in.mp4", 4, tracks=lambda container: add_sound(container, seconds=1 / 6))
    yield
    assert names_in(tmp_path / "temporary") == []


class Unseekable:
    """It moves a few bytes at a time, as a socket does."""

    def __init__(self, content=b""):
        self.buffer = io.BytesIO(content)

    def read(self, size):
        return self.buffer.read(min(size, 100))

    def write(self, content):
        return self.buffer.write(content[:100])


def saved(stream, name):
    Path(name).write_bytes(stream.getvalue())
    return name


def test_every_kind_of_stream_gives_what_the_file_gives():
    expected, content = read_clip(interpolate("in.mp4", "file.mkv", lossless=True).output), Path("in.mp4").read_bytes()
    Path("in.gz").write_bytes(gzip.compress(content))
    Path("archive").write_bytes(b"header" + content)
    with open("in.mp4", "rb") as plain, gzip.open("in.gz") as packed, open("archive", "rb") as archive:
        archive.seek(6)
        for stream in (plain, packed, archive, io.BytesIO(content), Unseekable(content)):
            result = interpolate(stream, "out.mkv", lossless=True, overwrite=True, segment_seconds=0.1)
            assert np.array_equal(read_clip("out.mkv").samples, expected.samples)
            assert sound_packets("out.mkv") == sound_packets("file.mkv")
            assert result.input == ("in.mp4" if stream is plain else "the input stream")
        assert not plain.closed


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "start"),
    [
        ("a.mp4", "libx264", "yuv420p", b"ftypisom"),
        ("a.mov", "libx264", "yuv420p", b"ftypqt"),
        ("a.webm", "libvpx-vp9", "yuv420p", b"webm"),
        ("a.gif", "gif", "rgb8", b"GIF89a"),
        ("a.apng", "apng", "rgb24", b"acTL"),
        ("a.avi", "mpeg4", "yuv420p", b"matroska"),
    ],
)
def test_an_output_without_a_name_keeps_the_inputs_container(name, codec, pix_fmt, start):
    output = io.BytesIO()
    result = interpolate(io.BytesIO(write_clip(Path(name), 4, codec, pix_fmt, rate=10).read_bytes()), output)
    assert (start in output.getvalue()[:128], result.output, len(read_clip(saved(output, "out")).frames)) == (
        True,
        None,
        8,
    )


@pytest.mark.parametrize(("pipe_format", "start"), [("y4m", b"YUV4MPEG2"), ("matroska", b"\x1aE\xdf\xa3")])
def test_pipe_format_overrules_the_default(pipe_format, start):
    interpolate("in.mp4", output := Unseekable(), pipe_format=pipe_format)
    assert output.buffer.getvalue().startswith(start) and len(read_clip(saved(output.buffer, "out")).frames) == 8


def test_an_open_files_name_gives_the_container_and_the_default_output():
    with open("in.mp4", "rb") as source, open("out.webm", "wb") as output:
        interpolate(source, output)
        assert read_clip("out.webm").codec == "vp9"
        assert interpolate(source, None).output == Path("in.2x.mp4")


def test_bad_streams_are_refused_and_nothing_is_written():
    before, output = Path("in.mp4").read_bytes(), io.BytesIO()
    (just_written := io.BytesIO()).write(before)
    with open("in.mp4") as text, open("in.mp4", "rb") as reading, open("in.mp4", "r+b") as both:
        for source, target, message in (
            (text, output, "binary file"),
            ("in.mp4", io.StringIO(), "binary file"),
            ("in.mp4", reading, "'wb'"),
            ("in.mp4", both, "never replaced"),
            (reading, "in.mp4", "never replaced"),
            (io.BytesIO(before), None, "no name"),
            (just_written, output, r"seek\(0\)"),
            (io.BytesIO(b"no video"), output, "^the input stream is not a video"),
        ):
            with pytest.raises(InputError, match=message):
                interpolate(source, target, overwrite=True)
    assert (Path("in.mp4").read_bytes(), output.getvalue()) == (before, b"")
