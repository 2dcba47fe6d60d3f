"""The pixel aspect is in the container's header, also for codecs that have no place for it."""

import struct
import zlib
from fractions import Fraction

import pytest

from tests.video.clips import add_sound, interpolate, opened, read_clip, write_clip

WIDE_DVD = Fraction(32, 27)


def anamorphic(path, aspect=WIDE_DVD, title=None):
    def tracks(container):
        container.streams.video[0].metadata.update({"title": title} if title else {})
        return add_sound(container, "flac", 0.2)

    return write_clip(path, 3, tracks=tracks, sample_aspect_ratio=aspect)


@pytest.mark.parametrize("aspect", [WIDE_DVD, Fraction(10, 11), Fraction(1)])
@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "vp9"), ("mkv", "prores"), ("mov", "prores"), ("y4m", None)])
def test_the_aspect_is_exact(suffix, codec, aspect, tmp_path):
    result = interpolate(anamorphic(tmp_path / "in.mp4", aspect), tmp_path / f"out.{suffix}", codec=codec)
    assert read_clip(result.output).pixel_aspect == aspect


@pytest.mark.parametrize("pipe_format", ["matroska", "y4m"])
def test_a_pipe_gets_it_too(pipe_format, tmp_path, capfdbinary):
    codec = "vp9" if pipe_format == "matroska" else None
    interpolate(anamorphic(tmp_path / "in.mp4"), "-", pipe_format=pipe_format, codec=codec)
    (tmp_path / "piped").write_bytes(capfdbinary.readouterr().out)
    made = read_clip(tmp_path / "piped")
    assert (made.pixel_aspect, len(made.frames)) == (WIDE_DVD, 6)


@pytest.mark.parametrize("title", [None, "Ends in a space ", "long " * 100])
def test_matroskas_title_and_checksum_are_right(title, tmp_path):
    output = interpolate(anamorphic(tmp_path / "in.mkv", title=title), tmp_path / "out.mkv").output
    with opened(output) as container:
        assert container.streams.video[0].metadata.get("title") == title
    content = output.read_bytes()
    tracks = content.index(b"\x16\x54\xae\x6b", content.index(b"\x16\x54\xae\x6b") + 4)  # The first is in the index.
    size = int.from_bytes(content[tracks + 4 : tracks + 6]) - 0x4000
    checksum, rest = content[tracks + 6 : tracks + 12], content[tracks + 12 : tracks + 6 + size]
    assert checksum == b"\xbf\x84" + struct.pack("<I", zlib.crc32(rest))


def test_mp4s_track_header_has_the_size_to_show(tmp_path):
    content = interpolate(anamorphic(tmp_path / "in.mp4", Fraction(3, 2)), tmp_path / "out.mp4").output.read_bytes()
    assert struct.unpack_from(">2I", content, content.index(b"tkhd") + 80) == (96 << 16, 48 << 16)
