"""Closed captions come out as FFmpeg decodes them, at the right times."""

import re
from fractions import Fraction

import av
import pytest

from tests.pipeline.doubles import pan
from tests.video.clips import add_sound, interpolate, opened, piped, read_cues, write_clip

RATE, FRAMES = 20, 60
POP_ON, ROLL_UP_2, BOTTOM_ROW = b"\x14\x20", b"\x14\x25", b"\x14\x70"
SHOW, ERASE, NEW_ROW = b"\x14\x2f", b"\x14\x2c", b"\x14\x2d"
# By frame. Commands are sent twice, as broadcasters do.
SCRIPT = {
    3: [POP_ON, POP_ON, BOTTOM_ROW, BOTTOM_ROW, b"ON", b"E!"],
    10: [SHOW, SHOW, POP_ON, POP_ON, BOTTOM_ROW, BOTTOM_ROW, b"TW", b"O!"],
    24: [ERASE, ERASE],
    30: [SHOW, SHOW],
    50: [ERASE, ERASE],
}
CUES = [(0.5, 1.2, "ONE!"), (1.5, 2.5, "TWO!")]
ENCODERS = {"libx264": {"bf": "3"}, "libx265": {}, "mpeg2video": {"bf": "2"}}


def with_parity(pair):
    return bytes(byte | 0x80 * (byte.bit_count() % 2 == 0) for byte in pair)


def user_data(codec, pair, form):
    if form == "dvd":
        return b"\0\0\1\xb2CC\x01\xf8\x82\xff" + pair + b"\xfe\x80\x80"
    message = b"GA94\x03\xc3\xff\xfc" + pair + b"\xfd\x80\x80\xfa\x00\x00\xff"
    if codec == "mpeg2video":
        return b"\0\0\1\xb2" + message
    header = b"\x06" if codec == "libx264" else b"\x4e\x01"
    return b"\0\0\1" + header + bytes([4, len(message) + 3]) + b"\xb5\x00\x31" + message + b"\x80"


def write_captioned(path, codec="libx264", script=SCRIPT, form="a53", tracks=None):
    """The frames before the script's first have no captions at all."""
    pairs = {start + index: pair for start, run in script.items() for index, pair in enumerate(run)}
    plain = write_clip(path.with_name("plain.ts"), pan(FRAMES, step=1), codec, rate=RATE, options=ENCODERS[codec])
    first_slice = {"libx264": rb"[\x01\x21\x41\x65]", "libx265": rb"[\x00-\x2b]", "mpeg2video": rb"\x01"}[codec]
    with opened(plain) as container, av.open(path, "w") as output:
        video = container.streams.video[0]
        stream = output.add_stream_from_template(video, opaque=True)
        others = tracks(output) if tracks else []
        for old in (packet for packet in container.demux() if packet.size):
            content, frame = bytes(old), round((old.pts - video.start_time) * old.time_base * RATE)
            at = re.search(rb"\x00\x00\x01" + first_slice, content).start()
            captions = user_data(codec, with_parity(pairs.get(frame, b"\0\0")), form) * (frame >= min(pairs))
            packet = av.Packet(content[:at] + captions + content[at:])
            packet.pts, packet.dts = old.pts - video.start_time, old.dts - video.start_time
            packet.duration, packet.time_base, packet.is_keyframe = old.duration, old.time_base, old.is_keyframe
            packet.stream = stream
            output.mux(packet)
        output.mux(others)
    return path


def words(text):
    return " ".join(re.sub(r"\{.*?\}|</?font.*?>", "", text).replace("\\N", " ").replace("\\h", " ").split())


def read_captions(path):
    """Through FFmpeg's own route from a video stream to text."""
    with opened(path) as container:
        video = container.streams.video[0]
        first = next(container.decode(video)).time
    with av.open(f"movie={path}[out0+subcc]", format="lavfi") as container:
        stream, cues = container.streams.subtitles[0], []
        for packet in container.demux(stream):
            if packet.size and (cue := stream.codec_context.decode2(packet)):
                start = cue.pts / av.time_base - first
                cues += [(start, start + cue.end_display_time / 1000, words(part.dialogue.decode())) for part in cue]
        return cues


def near(cues, slack=0.002):
    return [(pytest.approx(start, abs=slack), pytest.approx(end, abs=slack), text) for start, end, text in cues]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = write_captioned(tmp_path_factory.mktemp("captions") / "in.mp4")
    assert read_captions(path) == near(CUES)
    return path


@pytest.mark.parametrize(
    ("name", "codec", "form"),
    [
        *(("in.ts", "libx264", "a53"), ("in.mkv", "libx265", "a53"), ("in.ts", "mpeg2video", "a53")),
        *(("in.vob", "mpeg2video", "dvd"), ("in.h264", "libx264", "a53")),
    ],
)
def test_each_kind_of_source_keeps_them(name, codec, form, tmp_path):
    result = interpolate(write_captioned(tmp_path / name, codec, form=form), tmp_path / "out.mp4")
    assert (read_captions(result.output), result.notices) == (near(CUES), ())


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "h264"), ("mov", "hevc"), ("mxf", "mpeg2video")])
def test_each_codec_with_a_place_for_them_gets_them(source, suffix, codec, tmp_path):
    output = interpolate(source, tmp_path / f"out.{suffix}", codec=codec, fps=60).output
    assert read_captions(output) == near(CUES)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"factor": 2.5}, CUES),
        ({"fps": 10}, CUES),
        ({"segment_seconds": 0.4}, CUES),
        ({"loop": True}, CUES),
        ({"slow": 2}, [(1, 2.4, "ONE!"), (3, 5, "TWO!")]),
        ({"ramp": [(0, 2), (3, 2)]}, [(0.25, 0.6, "ONE!"), (0.75, 1.25, "TWO!")]),
        ({"start": 0.3}, [(0.2, 0.9, "ONE!"), (1.2, 2.2, "TWO!")]),
        ({"start": 0.55}, [(0, 0.65, "ONE!"), (0.95, 1.95, "TWO!")]),
        ({"start": 1}, [(0, 0.2, "ONE!"), (0.5, 1.5, "TWO!")]),
        ({"start": 1.4}, [(0.1, 1.1, "TWO!")]),
        ({"start": 2, "slow": 2, "segment_seconds": 0.4}, [(0, 1, "TWO!")]),
        ({"end": 2}, [(0.5, 1.2, "ONE!"), (1.5, 2, "TWO!")]),
    ],
    ids=str,
)
@pytest.mark.parametrize("as_text", [False, True])
def test_they_follow_every_timing_option(source, as_text, options, expected, tmp_path):
    result = interpolate(source, tmp_path / "out.mkv", lossless=as_text, **options)
    if as_text:
        found = [(start / 1000, end / 1000, words(text)) for start, end, text in read_cues(result.output)]
        assert "converted the closed captions to a subtitle track for ffv1" in result.notices
    else:
        found = read_captions(result.output)
    assert found == near(expected, slack=float(Fraction(101, 100) / result.output_fps))


def test_a_part_begins_with_the_rows_that_roll_up_captions_then_show(tmp_path):
    rows = {10 * index + 1: [ROLL_UP_2, NEW_ROW, BOTTOM_ROW, text] for index, text in enumerate([b"AA", b"BB", b"CC"])}
    source = write_captioned(tmp_path / "in.mp4", script=rows | {50: [ERASE]})
    found = read_captions(interpolate(source, tmp_path / "out.mp4", start=1.5).output)
    assert found[-1:] == near([(0, 1, "BB CC")])
    assert not any("AA" in text for *_, text in found)


def test_webm_gets_a_subtitle_track(source, tmp_path):
    result = interpolate(source, tmp_path / "out.webm")
    assert [(start / 1000, end / 1000, words(text)) for start, end, text in read_cues(result.output)] == near(CUES)


@pytest.mark.parametrize(("output", "holder"), [("out.gif", "GIF"), ("out.y4m", "y4m"), ("out/", "PNG")])
def test_an_output_with_no_place_for_them_says_so(source, output, holder, tmp_path):
    notices = interpolate(source, f"{tmp_path}/{output}", end=0.1).notices
    assert f"dropped the closed captions, which cannot go into {holder}" in notices


@pytest.mark.posix
def test_a_pipe_keeps_them(tmp_path):
    with piped(write_captioned(tmp_path / "in.mkv", tracks=add_sound)) as pipe:
        assert read_captions(interpolate(pipe, tmp_path / "out.mp4").output) == near(CUES)


def test_prores_gets_a_caption_track_which_is_read_again(source, tmp_path):
    master = interpolate(source, tmp_path / "master.mov", codec="prores", start=1, factor=1)
    again = interpolate(master.output, tmp_path / "again.mov", factor=1)
    with opened(again.output) as container:
        assert [stream.codec_context.codec.canonical_name for stream in container.streams] == ["prores", "eia_608"]
    result = interpolate(again.output, tmp_path / "out.mp4")
    assert read_captions(result.output) == near([(0, 0.2, "ONE!"), (0.5, 1.5, "TWO!")])
    assert not any("caption" in notice for step in (master, again, result) for notice in step.notices)


@pytest.mark.parametrize(("suffix", "read"), [("mp4", read_captions), ("webm", read_cues)])
def test_a_job_that_was_interrupted_resumes_with_the_same_captions(suffix, read, tmp_path):
    source, output = write_captioned(tmp_path / "in.ts"), tmp_path / f"out.{suffix}"

    def interrupt(progress):
        if progress.frames_done > FRAMES:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interpolate(source, output, segment_seconds=0.5, progress=interrupt)
    assert interpolate(source, output, segment_seconds=0.5).segments_resumed > 0
    assert read(output) == read(interpolate(source, tmp_path / f"whole.{suffix}").output)
    assert len(read(output)) == len(CUES)
