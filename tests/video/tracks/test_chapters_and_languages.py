"""Nested and hidden chapters, BCP 47 languages, and subtitles whose text looks like markup."""

import re
import struct

import pytest

from tests.video.clips import (
    add_subtitles,
    interpolate,
    opened,
    piped,
    read_chapters,
    read_cues,
    write_clip,
)

SEGMENT, SEEK_HEAD = bytes.fromhex("18538067"), bytes.fromhex("114d9b74")
UNKNOWN_SIZE = b"\x01" + b"\xff" * 7
HIDDEN, DISABLED, DEFAULT = b"\x98\x81\x01", b"\x45\x98\x81\x00", b"\x45\xdb\x81\x01"


def element(id, *content):
    return bytes.fromhex(id) + struct.pack(">Q", 1 << 56 | sum(map(len, content))) + b"".join(content)


def chapter(start_ms, end_ms, title, *others):
    times = element("91", (start_ms * 10**6).to_bytes(8)), element("92", (end_ms * 10**6).to_bytes(8)) * bool(end_ms)
    uid = element("73c4", title.encode()[-8:])
    return element("b6", uid, *times, element("80", element("85", title.encode())), *others)


EDITION = element(
    "45b9",
    DEFAULT,
    chapter(0, 400, "Part 1", chapter(0, 200, "Scene 1"), chapter(200, 400, "Scene 2")),
    chapter(400, 500, "Hidden", HIDDEN),
    chapter(500, 600, "Disabled", DISABLED, chapter(550, 600, "Its child")),
    chapter(600, 0, "Part 2", chapter(600, 0, "Scene 3")),
)
VISIBLE = [(0, "Part 1"), (0.001, "Scene 1"), (0.2, "Scene 2"), (0.6, "Part 2"), (0.601, "Scene 3")]


def with_chapters(path, *editions, at_the_end=False):
    """Rebuilds the file with a seek head of its own, as the old one's positions would be wrong."""
    content = write_clip(path, 20, rate=20).read_bytes()
    start = content.index(SEGMENT) + 4
    body = content[content.index(bytes.fromhex("1549a966"), content.index(b"\xec", start + 8) + 60) :]
    chapters = element("1043a770", *editions)

    def seek_head(position):
        seek = element("53ab", bytes.fromhex("1043a770")), element("53ac", position.to_bytes(8))
        return element(SEEK_HEAD.hex(), element("4dbb", *seek))

    body = seek_head(len(seek_head(0)) + len(body)) + body + chapters if at_the_end else chapters + body
    path.write_bytes(content[:start] + UNKNOWN_SIZE + body)
    return path


@pytest.mark.parametrize("at_the_end", [False, True])
@pytest.mark.parametrize("suffix", ["mkv", "mp4", "webm"])
def test_every_visible_chapter_stays(suffix, at_the_end, tmp_path):
    source = with_chapters(tmp_path / "in.mkv", EDITION, at_the_end=at_the_end)
    result = interpolate(source, tmp_path / f"out.{suffix}")
    assert (read_chapters(result.output), result.notices) == (VISIBLE, ())


def test_nested_chapters_follow_a_part_and_a_speed(tmp_path):
    output = interpolate(with_chapters(tmp_path / "in.mkv", EDITION), tmp_path / "out.mkv", start=0.3, slow=2).output
    assert read_chapters(output) == [(0, "Part 1"), (0.001, "Scene 2"), (0.6, "Part 2"), (0.601, "Scene 3")]


def test_only_the_default_edition_shows(tmp_path):
    source = with_chapters(tmp_path / "in.mkv", element("45b9", chapter(100, 900, "Other")), EDITION)
    result = interpolate(source, tmp_path / "out.mkv")
    assert (read_chapters(result.output), "1 more" in result.notices[0]) == (VISIBLE, True)


@pytest.mark.posix
def test_a_pipe_keeps_them(tmp_path):
    with piped(with_chapters(tmp_path / "in.mkv", EDITION)) as pipe:
        assert read_chapters(interpolate(pipe, tmp_path / "out.mkv").output) == VISIBLE


def portuguese(path):
    """Each track's title is turned into its BCP 47 language, whose id is one byte longer."""

    def tracks(container):
        cues = [(0, 200, "Olá")]
        titles = ("#pt-BR", "#pt-PT")
        return [p for title in titles for p in add_subtitles(container, "subrip", cues, language="por", title=title)]

    path.write_bytes(write_clip(path, tracks=tracks).read_bytes().replace(b"\x53\x6e\x86#", b"\x22\xb5\x9d\x85"))
    return path


def languages(path):
    """FFmpeg reads neither Matroska's element nor MP4's box."""
    found = re.findall(rb"(?:\x22\xb5\x9d(?:\x85|\x10\0\0\x05)|\x12elng\0{4})(.{5})", path.read_bytes())
    return [tag.decode() for tag in found]


def test_regional_languages_pass_through_every_container_that_has_them(tmp_path):
    path = portuguese(tmp_path / "in.mkv")
    assert languages(path) == ["pt-BR", "pt-PT"]
    for name in ("a.mkv", "b.mp4", "c.mov", "d.mkv"):
        path = interpolate(path, tmp_path / name).output
        assert languages(path) == ["pt-BR", "pt-PT"]
        with opened(path) as container:
            tracks = container.streams.subtitles
            assert [(track.language, track.metadata.get("title")) for track in tracks] == [("por", None)] * 2
    notices = interpolate(path, tmp_path / "out.webm").notices
    assert "dropped the detail of the languages pt-BR, pt-PT, which cannot go into WebM" in notices


@pytest.mark.parametrize("codec", ["subrip", "ass"])
def test_text_that_looks_like_markup_shows_whole_in_webm(codec, tmp_path):
    text = "I <3 you, and 1 < 2 & so on --> &amp;"
    source = write_clip(tmp_path / "in.mkv", tracks=lambda c: add_subtitles(c, codec, [(0, 200, text)]))
    assert read_cues(interpolate(source, tmp_path / "out.webm").output) == read_cues(source) == [(0, 200, text)]


@pytest.mark.parametrize("suffix", ["webm", "mp4"])
def test_what_ass_does_not_show_does_not_become_text(suffix, tmp_path):
    cues = [(0, 100, r"{a note}{\c&HFF&}One\htwo"), (100, 200, r"{\p1}m 0 0 l 9 9{\p0}Sign")]
    source = write_clip(tmp_path / "in.mkv", tracks=lambda c: add_subtitles(c, "ass", cues))
    found = read_cues(interpolate(source, tmp_path / f"out.{suffix}").output)
    assert [text.replace("\\h", "\xa0") for *_, text in found] == ["One\xa0two", "Sign"]


@pytest.mark.parametrize("suffix", ["mkv", "webm", "mp4"])
def test_webvtt_as_mkvmerge_writes_it_is_kept(suffix, tmp_path):
    cues = [(100, 300, "One &amp; two")]
    source = write_clip(tmp_path / "in.mkv", 12, tracks=lambda file: add_subtitles(file, "subrip", cues, title="abcd"))
    content = source.read_bytes()
    # The longer name of the codec takes its room from the title.
    content = content.replace(b"\x86\x8bS_TEXT/UTF8", b"\x86\x8dS_TEXT/WEBVTT").replace(b"\x84abcd", b"\x82ab", 1)
    source.write_bytes(content)
    with opened(source) as container:
        assert container.streams.subtitles[0].codec_context is None
    assert read_cues(interpolate(source, tmp_path / f"out.{suffix}").output) == [(100, 300, "One & two")]
