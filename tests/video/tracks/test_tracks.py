from fractions import Fraction

import av
import pytest
from av.stream import Disposition

from tests.video import clips
from tests.video.clips import (
    COVER,
    CUES,
    TITLE,
    add_sound,
    everything,
    interpolate,
    opened,
    read_chapters,
    read_cues,
    read_sound,
)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return clips.write_clip(tmp_path_factory.mktemp("film") / "film.mkv", 25, rate=25, tracks=everything)


def labels(path):
    with opened(path) as container:
        return [
            (stream.type, stream.language, stream.metadata.get("title") or stream.metadata.get("name"))
            for stream in container.streams
            if stream.language not in (None, "und") and stream.type != "data"
        ]


def cover_of(path):
    with opened(path) as container:
        (stream,) = [stream for stream in container.streams if Disposition.attached_pic in stream.disposition]
        return bytes(next(container.demux(stream)))


@pytest.mark.parametrize("segment_seconds", [None, 0.3])
def test_matroska_keeps_everything(film, segment_seconds, tmp_path):
    result = interpolate(film, tmp_path / "out.mkv", segment_seconds=segment_seconds)
    assert result.notices == ()
    assert labels(result.output) == labels(film)
    assert read_chapters(result.output) == [(0, "One"), (0.5, "Two")]
    assert cover_of(result.output) == COVER
    for track in (0, 1):
        assert clips.sound_packets(result.output, track) == clips.sound_packets(film, track)
        assert read_sound(result.output, track).onset == read_sound(film, track).onset
        assert read_cues(result.output, track) == read_cues(film, track)
    with opened(film) as before, opened(result.output) as after:
        assert after.metadata["title"] == TITLE
        assert [stream.disposition for stream in after.streams] == [stream.disposition for stream in before.streams]
        assert [(font.name, font.data) for font in after.streams.attachments] == [("font.ttf", b"not really a font")]


def test_mp4_converts_or_drops_with_a_notice_and_the_way_back_works(film, tmp_path):
    result = interpolate(film, tmp_path / "out.mp4")
    assert result.notices == (
        "converted subtitle track 3 (subrip, fra) to mov_text for MP4",
        "converted subtitle track 4 (ass, deu) to mov_text for MP4",
        "dropped the attachment font.ttf, which cannot go into MP4",
    )
    again = interpolate(result.output, tmp_path / "again.mp4")
    back = interpolate(result.output, tmp_path / "back.mkv")
    assert again.notices == ()
    for output in (result.output, again.output, back.output):
        assert labels(output) == labels(film)
        assert read_cues(output, 1) == read_cues(film, 1)
        assert read_chapters(output) == [(0, "One"), (0.5, "Two")]
        assert clips.sound_packets(output) == clips.sound_packets(film)
        assert cover_of(output) == COVER
        with opened(output) as container:
            assert container.metadata["title"] == TITLE


def test_webm_gets_opus_and_webvtt_in_sync(film, tmp_path):
    result = interpolate(film, tmp_path / "out.webm")
    with opened(result.output) as container:
        assert [stream.codec_context.codec.canonical_name for stream in container.streams] == [
            "vp9",
            "opus",
            "opus",
            "webvtt",
            "webvtt",
        ]
    start = clips.read_clip(result.output).seconds[0]
    assert read_sound(result.output).onset - start == pytest.approx(0.5, abs=0.01)
    assert read_cues(result.output) == CUES[:1]
    assert len(result.notices) == 6


@pytest.mark.parametrize(("output", "lost"), [("out.gif", "audio track 1"), ("out.mov", "cover"), ("images", "audio")])
def test_what_an_output_cannot_hold_is_reported(film, output, lost, tmp_path):
    assert any("dropped" in notice and lost in notice for notice in interpolate(film, tmp_path / output).notices)


@pytest.mark.parametrize("slow", [2, 2.5, 5])
@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_slow_motion_stretches_sound_subtitles_and_chapters(film, slow, suffix, tmp_path):
    output = interpolate(film, tmp_path / f"out.{suffix}", slow=slow).output
    video = clips.read_clip(output)
    assert (video.rate, len(video.frames)) == (25, int(25 * slow + 0.5))
    for track in (0, 1):
        sound = read_sound(output, track)
        assert sound.pitch == pytest.approx(440, abs=3)
        assert sound.onset == pytest.approx(0.5 * slow, abs=0.02 * slow)
        assert sound.end == pytest.approx(slow, abs=0.03 * slow)
    assert read_cues(output) == [(100 * slow, 400 * slow, "Hello")]
    assert read_chapters(output) == [(0, "One"), (0.5 * slow, "Two")]


def test_slow_motion_combines_with_a_part_and_a_new_rate(film, tmp_path):
    output = interpolate(film, tmp_path / "out.mkv", slow=2, fps=50, start=0.2, end=0.8).output
    assert clips.read_clip(output).times == [Fraction(index, 50) for index in range(60)]
    assert read_sound(output, 1).onset == pytest.approx(0.6, abs=0.04)
    assert read_sound(output, 1).end == pytest.approx(1.2, abs=0.06)
    assert [cue[:2] for cue in read_cues(output, 1)] == [(0, 400), (800, 1200)]
    assert read_chapters(output) == [(0, "One"), (0.6, "Two")]


def test_a_phones_tags_are_kept(tmp_path):
    def phone(container):
        container.container_options["movflags"] = "use_metadata_tags"
        container.metadata["com.example.location"] = "+51.5-000.1/"
        return add_sound(container, "pcm_s16le", seconds=0.3)

    source = clips.write_clip(tmp_path / "in.mov", tracks=phone)
    for suffix in ("mov", "mp4", "mkv"):
        result = interpolate(source, tmp_path / f"out.{suffix}")
        assert suffix == "mp4" or b"".join(clips.sound_packets(result.output)) == b"".join(clips.sound_packets(source))
        with opened(result.output) as container:
            assert {key.lower(): value for key, value in container.metadata.items()}[
                "com.example.location"
            ] == "+51.5-000.1/"


def test_tags_that_are_not_utf8_pass_through(tmp_path):
    source = clips.write_clip(tmp_path / "in.mp4", tracks=lambda c: c.metadata.update(title="cafX!") or [])
    source.write_bytes(source.read_bytes().replace(b"cafX!", b"caf\xe9!"))
    assert b"caf\xe9!" in interpolate(source, tmp_path / "out.mkv").output.read_bytes()


@pytest.mark.parametrize(
    ("name", "codec"), [("in.ts", "ac3"), ("in.ts", "mp2"), ("in.avi", "mp3"), ("in.webm", "libopus")]
)
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_other_sound_codecs_stay_in_sync(name, codec, suffix, tmp_path):
    video = "libvpx-vp9" if name == "in.webm" else "mpeg4" if name == "in.avi" else "libx264"
    source = clips.write_clip(tmp_path / name, 24, video, tracks=lambda c: add_sound(c, codec, beep_at=0.5))
    output = interpolate(source, tmp_path / f"out.{suffix}").output
    before, after = (read_sound(path).onset - clips.read_clip(path).seconds[0] for path in (source, output))
    assert after == pytest.approx(before, abs=0.003)


def test_picture_subtitles_are_copied_or_dropped_with_a_notice(tmp_path):
    end_of_display_set = b"\x80\x00\x00"

    def pictures(container):
        packet = av.Packet(end_of_display_set)
        packet.stream = container.add_mux_stream("hdmv_pgs_subtitle", time_base=Fraction(1, 1000))
        packet.pts, packet.dts, packet.time_base = 100, 100, Fraction(1, 1000)
        return [packet]

    source = clips.write_clip(tmp_path / "in.mkv", tracks=pictures)
    with opened(interpolate(source, tmp_path / "out.mkv", slow=2).output) as container:
        packet = next(container.demux(subtitles=0))
        assert (bytes(packet), packet.pts) == (end_of_display_set, 200)
    (notice,) = interpolate(source, tmp_path / "out.mp4").notices
    assert notice == "dropped subtitle track 1 (hdmv_pgs_subtitle), which cannot go into MP4"
