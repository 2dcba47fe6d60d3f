"""A clip from an editor or a camera goes back in its codec, with its sound, timecode and reel."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from dain import DainError, InputError
from dain.media.timecode import Timecode
from dain.media.write import muxer
from dain.media.write.text.timecode_tags import TimecodeTags
from tests.pipeline.doubles import CrossFade, pan, psnr
from tests.video.clips import (
    NTSC_FILM,
    SAMPLE_RATE,
    TITLE,
    add_pieces,
    add_sound,
    codec_and_profile,
    everything,
    interpolate,
    opened,
    planes_of,
    read_clip,
    read_sound,
    sound_packets,
    write_clip,
)
from tests.video.inspectors import Facts, by_ffprobe, by_mediainfo, ffprobe_report, mediainfo_tracks

NTSC, REEL = Fraction(30000, 1001), "A001C003"
MONO = ("pcm", 24, 1, SAMPLE_RATE)
CODINGS = {
    "422 Proxy": ("prores_ks", "yuv422p10le", "proxy"),
    "422 LT": ("prores_ks", "yuv422p10le", "lt"),
    "422": ("prores_ks", "yuv422p10le", "standard"),
    "422 HQ": ("prores_ks", "yuv422p10le", "hq"),
    "4444": ("prores_ks", "yuv444p10le", "4444"),
    "4444 XQ": ("prores_ks", "yuva444p10le", "4444xq"),
    "LB": ("dnxhd", "yuv422p", "dnxhr_lb"),
    "SQ": ("dnxhd", "yuv422p", "dnxhr_sq"),
    "HQ": ("dnxhd", "yuv422p", "dnxhr_hq"),
    "HQX": ("dnxhd", "yuv422p10le", "dnxhr_hqx"),
    "444": ("dnxhd", "gbrp10le", "dnxhr_444"),
}


def export(path, profile="LB", rate=25, timecode="01:00:00:00", frames=4, tracks=2, sound="pcm_s24le", **tags):
    """As editors write it: a mono track for each microphone, and here each starts to sound at another time."""
    codec, pix_fmt, name = CODINGS[profile]

    def labelled(container):
        container.metadata.update(tags)
        place = container if path.suffix == ".mxf" else container.streams.video[0]
        place.metadata.update(timecode=timecode, reel_name=REEL)
        seconds = float(frames / Fraction(rate))
        return [p for n in range(tracks) for p in add_sound(container, sound, seconds, beep_at=0.05 * (n + 1))]

    pictures = pan(frames, 256, 128) if codec == "dnxhd" else frames
    return write_clip(path, pictures, codec, pix_fmt, rate, options={"profile": name}, tracks=labelled)


def samples_of(path, track):
    return read_sound(path, track).samples


def agreed(path, clip_name=None):
    facts = by_ffprobe(path)
    assert facts == by_mediainfo(path, clip_name)
    return facts


@pytest.mark.parametrize("profile", CODINGS)
def test_each_profile_stays_itself(profile, tmp_path):
    into, out = [("mov", "mxf"), ("mxf", "mov"), ("mov", "mov"), ("mxf", "mxf")][list(CODINGS).index(profile) % 4]
    source = export(tmp_path / f"in.{into}", profile, timecode="10:20:30:12", frames=3)
    result = interpolate(source, tmp_path / f"out.{out}")
    codec = CODINGS[profile][0].removesuffix("_ks")
    assert agreed(result.output) == Facts(codec, profile, 50, 6, "10:20:30:24", REEL, [MONO, MONO])
    assert codec == "dnxhd" or ffprobe_report(result.output)["streams"][0]["field_order"] == "progressive"
    # FFmpeg decodes 12 bits of these, and codes 10.
    assert [notice[:23] for notice in result.notices] == ["converted 12 bits to 10"] * ("4444" in profile)
    before, after = read_clip(source), read_clip(result.output)
    assert after.frames[0].format.name == before.frames[0].format.name
    assert psnr(before.arrays(), after.arrays()[::2]) > 36
    for track in range(2):
        assert np.array_equal(samples_of(result.output, track), samples_of(source, track))


@pytest.mark.parametrize(
    ("size", "pix_fmt", "options", "number"),
    [
        ((1280, 720), "yuv422p", {"b": "60M"}, 1252),
        ((1920, 1080), "yuv422p10le", {"b": "185M", "flags": "+ildct"}, 1235),
    ],
    ids=["progressive", "interlaced"],
)
def test_dnxhd_keeps_its_bits_for_each_frame(size, pix_fmt, options, number, tmp_path):
    flat = [np.full((*size[::-1], 3), 90, np.uint8)]
    source = write_clip(tmp_path / "in.mov", flat, "dnxhd", pix_fmt, 25, options=options)
    result = interpolate(source, tmp_path / "out.mxf", factor=1, fields="progressive")
    assert agreed(result.output)[:2] == ("dnxhd", "DNXHD")
    with opened(source) as before, opened(result.output) as after:
        old, new = next(before.demux(video=0)), next(after.demux(video=0))
    assert (new.size, int.from_bytes(bytes(new)[0x28:0x2C])) == (old.size, number)


@pytest.mark.parametrize(
    ("rate", "timecode", "options", "output", "expected"),
    [
        (NTSC, "01:00:59;20", {}, "mxf", "01:00:59;40"),
        (NTSC, "00:01:00;02", {}, "mov", "00:01:00;04"),
        (NTSC, "00:00:59;28", {"start": 0.1}, "mxf", "00:01:00;06"),
        (NTSC, "00:09:59;28", {"start_frame": 4}, "mov", "00:10:00;02"),
        (NTSC, "01:00:59:20", {}, "mxf", "01:00:59:40"),
        (NTSC, "01:00:00;15", {"fps": 50}, "mxf", "01:00:00:25"),
        (NTSC_FILM, "23:59:59:23", {"start_frame": 3}, "mov", "00:00:00:02"),
        (NTSC_FILM, "14:00:00:12", {"fps": 59.94, "segment_seconds": 0.1}, "mxf", "14:00:00:30"),
        (25, "10:00:00:20", {"slow": 2, "start_frame": 2}, "mxf", "10:00:00:21"),
        (25, "10:00:00:20", {"factor": 4}, "mov", "10:00:00:80"),
    ],
)
def test_the_timecode_counts_at_the_new_rate(rate, timecode, options, output, expected, tmp_path):
    source = export(tmp_path / f"in.{'mov' if output == 'mxf' else 'mxf'}", "422", rate, timecode, frames=6)
    result = interpolate(source, tmp_path / f"out.{output}", **options)
    facts = Facts("prores", "422", round(float(result.output_fps), 2), result.frames_out, expected, REEL, [MONO] * 2)
    assert agreed(result.output) == facts
    assert any("drop-frame" in notice for notice in result.notices) == (";" in timecode and ";" not in expected)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_other_containers_take_the_labels_there_and_back(suffix, tmp_path):
    source = export(tmp_path / "in.mxf", "LB", NTSC, "01:00:59;10", tracks=0)
    result = interpolate(source, tmp_path / f"out.{suffix}")
    assert agreed(result.output) == Facts("h264", None, 59.94, 8, "01:00:59;20", REEL, [])
    assert ".mov and .mxf keep it" in result.notices[0]
    assert agreed(interpolate(result.output, tmp_path / "back.mov", fps=29.97).output)[4:6] == ("01:00:59;10", REEL)


def test_a_camera_that_counts_pairs_of_frames(tmp_path):
    source = export(tmp_path / "in.mov", "422", 50, "00:00:00:00", tracks=0)
    content = bytearray(source.read_bytes())
    entry = content.index(b"tmcd", content.rindex(b"stsd"))
    (ticks,) = struct.unpack_from(">I", content, entry + 20)
    struct.pack_into(">IB", content, entry + 24, ticks // 25, 25)
    with opened(source) as container:
        struct.pack_into(">I", content, next(container.demux(data=0)).pos, 3600 * 25 + 20)
    source.write_bytes(content)
    assert by_mediainfo(source).timecode == "01:00:00:20"
    assert agreed(interpolate(source, tmp_path / "out.mov", start_frame=2).output).timecode == "01:00:00:82"


@pytest.mark.parametrize("rate", [NTSC, 2 * NTSC])
def test_drop_frame_names_every_frame_of_twenty_minutes_once(rate):
    count = round(rate)
    names = [
        f"00:{minute:02}:{second:02};{frame:02}"
        for minute in range(20)
        for second in (0, 1, 59)
        for frame in range(count)
        if second or minute % 10 == 0 or frame >= count // 15
    ]
    codes = [Timecode.parse(name, count) for name in names]
    assert list(map(str, codes)) == names
    for code, following in zip(codes, names[1:], strict=False):
        assert str(code.after(1 / rate, rate)) == following or following.endswith("59;00")


@pytest.mark.parametrize(
    ("output", "options", "notice"),
    [
        ("out.mov", {"fps": 62.5}, "cannot count 62.5 frames a second"),
        ("out.mov", {"fps": 300}, "cannot count 300 frames a second"),
        ("out.gif", {}, "dropped the timecode and the reel name"),
        ("out/", {}, "dropped the timecode and the reel name"),
    ],
)
def test_a_timecode_that_cannot_be_kept_is_reported(output, options, notice, tmp_path):
    result = interpolate(export(tmp_path / "in.mov", "422", tracks=0, frames=2), f"{tmp_path}/{output}", **options)
    assert sum(notice in text for text in result.notices) == 1
    assert not any("data track" in text for text in result.notices)


@pytest.mark.parametrize(("right_ones", "message"), [(0, "cannot write prores_ks in MOV"), (1, "not as planned")])
def test_a_wrong_timecode_fails_the_trial_or_is_not_published(right_ones, message, tmp_path, monkeypatch):
    codes = iter([*["01:00:00:00"] * right_ones, "00:00:00:00"])
    monkeypatch.setattr(muxer, "timecode_tags", lambda *_: TimecodeTags(Timecode.parse(next(codes), 50), None))
    with pytest.raises(DainError, match=f"{message}: its timecode is 00:00:00:00, not 01:00:00:00"):
        interpolate(export(tmp_path / "in.mov", "422"), tmp_path / "out.mov")
    assert not (tmp_path / "out.mov").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"factor": 4}, "cannot hold 100 frames a second; write .mov"), ({"codec": "vp9"}, "MXF cannot hold libvpx")],
)
def test_what_mxf_cannot_hold_is_refused_before_the_first_frame(options, message, tmp_path):
    model = CrossFade()
    with pytest.raises(InputError, match=message):
        interpolate(export(tmp_path / "in.mov", "422"), tmp_path / "out.mxf", model=model, **options)
    assert not model.calls


@pytest.mark.parametrize(("sound", "output", "bits"), [("pcm_s16be", "mxf", 16), ("pcm_s24le", "mov", 24)])
def test_pcm_stays_pcm_in_slow_motion(sound, output, bits, tmp_path):
    source = export(tmp_path / "in.mov", "422", frames=10, tracks=4, sound=sound)
    made = interpolate(source, tmp_path / f"out.{output}", slow=3).output
    assert agreed(made).sound == [("pcm", bits, 1, SAMPLE_RATE)] * 4
    for track in range(4):
        heard = read_sound(made, track)
        assert (heard.onset, heard.end) == pytest.approx((0.15 * (track + 1), 1.2), abs=0.02)
        assert heard.pitch == pytest.approx(440, abs=5)


@pytest.mark.parametrize(("start", "seconds"), [(0, 0.3), (2.5, 0.2), (2.5, 2), (-0.5, 1)])
def test_mxf_has_sound_for_exactly_its_frames(start, seconds, tmp_path):
    def tracks(container):
        starts = range(round((1 + start) * SAMPLE_RATE), round((1 + start + seconds) * SAMPLE_RATE), 4800)
        return add_pieces(container, "pcm_s16le", starts, 4800, beep_at=1.1 + max(start, 0), layout="stereo")

    source = write_clip(tmp_path / "in.mkv", 15, times=[1 + Fraction(n, 5) for n in range(16)], rate=5, tracks=tracks)
    result = interpolate(source, tmp_path / "out.mxf", factor=5)
    heard = read_sound(result.output)
    assert (len(read_clip(result.output).frames), len(heard.samples)) == (75, 3 * SAMPLE_RATE)
    assert heard.onset == pytest.approx(0.1 + max(start, 0), abs=0.002)
    assert np.flatnonzero(heard.samples)[-1] / SAMPLE_RATE == pytest.approx(min(start + seconds, 3), abs=0.002)
    assert any(notice.startswith("cut ") for notice in result.notices) == (not 0 <= start <= 3 - seconds)


def test_any_video_becomes_an_mxf_and_says_what_it_lost(tmp_path):
    source = write_clip(tmp_path / "in.mkv", pan(24, 256, 128), tracks=everything, sample_aspect_ratio=Fraction(4, 3))
    result = interpolate(source, tmp_path / "out.mxf", end=0.6)
    assert agreed(result.output, TITLE)[:4] == ("dnxhd", "HQ", 48, 30)
    assert read_clip(result.output).pixel_aspect == Fraction(4, 3)
    assert read_sound(result.output, 1).onset == pytest.approx(0.5, abs=0.005)
    for lost in ("subtitle", "chapters", "font.ttf", "languages", "aac, eng) to pcm_s24le"):
        assert lost in " ".join(result.notices)


@pytest.mark.parametrize("layout", ["stereo", "5.1"])
def test_mxf_says_that_it_loses_the_speakers_of_surround_sound(layout, tmp_path):
    def tracks(container):
        return add_pieces(container, "pcm_s16le", [0], 4000, beep_at=0, layout=layout)

    source = write_clip(tmp_path / "in.mov", 2, "prores_ks", "yuv422p10le", tracks=tracks)
    notices = interpolate(source, tmp_path / "out.mxf").notices
    assert ["speaker positions" in notice for notice in notices] == [True] * (layout == "5.1")


@pytest.mark.parametrize(("matrix", "stated", "colour"), [(9, 9, (81, 90, 240)), (6, 1, (62, 102, 240))])
def test_dnxhr_states_the_matrix_that_its_samples_have(matrix, stated, colour, tmp_path):
    """The samples are pure red in BT.601."""
    red = av.VideoFrame.from_ndarray(np.full((3, 128, 256), [[[81]], [[90]], [[240]]], np.uint8), "yuv444p")
    source = write_clip(tmp_path / "in.mkv", [red], "ffv1", "yuv422p", colorspace=matrix)
    frame = read_clip(interpolate(source, tmp_path / "out.mxf").output).frames[0]
    assert (frame.colorspace, [plane[0, 0] for plane in planes_of(frame)]) == (stated, pytest.approx(colour, abs=1))


def test_mxf_keeps_the_clips_name_and_comments_but_not_its_old_identity(tmp_path):
    source = export(tmp_path / "in.mxf", "422", material_package_name="Take 7", comment_Scene="12A")
    made = interpolate(source, tmp_path / "out.mxf").output
    tags = ffprobe_report(made)["format"]["tags"]
    assert (tags["material_package_name"], mediainfo_tracks(made)[0]["PackageName"]) == ("Take 7", f"Take 7 / {REEL}")
    assert {key: value for key, value in tags.items() if key.startswith("comment")} == {"comment_Scene": "12A"}
    with opened(interpolate(source, tmp_path / "out.mov").output) as container:
        assert [key for key in container.metadata if "uid" in key or "umid" in key or "product" in key] == []


def test_a_stopped_mxf_is_resumed(tmp_path):
    def stop(progress):
        if progress.frames_done >= 10:
            raise KeyboardInterrupt

    source, output = export(tmp_path / "in.mxf", "SQ", NTSC, "01:00:59;28", frames=9), tmp_path / "out.mxf"
    with pytest.raises(KeyboardInterrupt):
        interpolate(source, output, segment_seconds=0.1, progress=stop)
    assert interpolate(source, output, segment_seconds=0.1).segments_resumed
    whole = interpolate(source, tmp_path / "whole.mxf").output
    assert agreed(output) == agreed(whole) == Facts("dnxhd", "SQ", 59.94, 18, "01:00:59;56", REEL, [MONO] * 2)
    assert np.array_equal(read_clip(output).samples, read_clip(whole).samples)
    assert sound_packets(output, 1) == sound_packets(whole, 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"crf": 20}, "hevc"),
        ({"encoder_options": {"preset": "ultrafast"}}, "hevc"),
        ({"encoder_options": {"profile": "dnxhr_lb"}}, "DNXHR LB"),
        ({"codec": "dnxhr"}, "DNXHR HQX"),
    ],
)
def test_the_user_overrules_the_sources_codec(options, expected, tmp_path):
    source = export(tmp_path / "in.mov", "HQX", frames=2, tracks=0)
    assert expected in codec_and_profile(interpolate(source, tmp_path / "out.mov", **options).output)
