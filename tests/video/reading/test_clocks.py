"""Time follows the source: stills, joins, fields, and times that are missing or in another order."""

import os
import subprocess
from fractions import Fraction
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from dain.media.read.video.discontinuities import DiscontinuityFixer
from dain.media.read.video.scan import scan_file
from tests.pipeline.doubles import CrossFade, pan
from tests.video import pipes
from tests.video.clips import add_sound, interpolate, opened, read_clip, read_sound, write_clip
from tests.video.field_coding import write_fields


def with_still(path, seconds, moving=10, sound=True):
    """Frames at 25 a second, the last of which stays for `seconds`, and then as many again."""
    times = [Fraction(index, 25) for index in range(moving)]
    times += [times[-1] + seconds + Fraction(index, 25) for index in range(moving + 1)]
    tracks = (lambda c: add_sound(c, "pcm_s16le", float(times[-1]), beep_at=2)) if sound else None
    return write_clip(path, 2 * moving, times=times, rate=25, options={"bf": "0"}, tracks=tracks)


@pytest.mark.posix
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("part", "seconds"),
    [({"end": 3}, 3), ({"start": 1.5}, 3.26), ({"start": 1.5, "end": 3}, 1.5), ({"end": 3, "fps": 30}, 3)],
    ids=str,
)
def test_a_part_may_start_and_end_inside_a_still(part, seconds, piped, tmp_path):
    source = given = with_still(tmp_path / "in.mkv", 4)
    if piped:
        os.mkfifo(given := tmp_path / "pipe")
    with subprocess.Popen(["cp", source, given] if piped else ["true"]):
        output = interpolate(given, tmp_path / "out.mov", lossless=True, **part).output
    made, sound = read_clip(output), read_sound(output)
    assert (made.times[0], float(made.end)) == (0, pytest.approx(seconds))
    assert np.array_equal(made.samples[0 if "start" in part else -1], read_clip(source).samples[9])
    assert sound.onset == pytest.approx(2 - part.get("start", 0), abs=0.002)
    assert sound.end == pytest.approx(seconds, abs=0.025)


@pytest.mark.parametrize(("output", "options"), [("out.gif", {}), ("out.mp4", {"slow": 8})])
def test_a_still_of_hours_keeps_its_length(output, options, tmp_path):
    source = with_still(tmp_path / "in.mp4", 10 * 3600, moving=2, sound=False)
    result = interpolate(source, tmp_path / output, **options)
    expected = read_clip(source).end * options.get("slow", 1)
    if output == "out.gif":
        with Image.open(result.output) as made:
            assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(made)) == expected * 1000
    else:
        assert read_clip(result.output).end == expected


@pytest.mark.parametrize("moving", [1, 2])
def test_a_still_is_held_and_does_not_count_against_the_limit(moving, tmp_path):
    source, model = with_still(tmp_path / "in.mkv", 70, moving, sound=False), CrossFade()
    made = read_clip(interpolate(source, tmp_path / "out.y4m", fps=50, model=model).output)
    assert made.end == read_clip(source).end
    assert (made.samples[2 * moving - 2 : -2 * moving - 1] == read_clip(source).samples[moving - 1]).all()
    assert model.calls["render"] == 2 * moving - 1


def test_y4m_gets_the_rate_of_the_moving_parts(tmp_path):
    made = read_clip(interpolate(with_still(tmp_path / "in.mkv", 4, sound=False), tmp_path / "out.y4m").output)
    assert (made.rate, made.end) == (50, Fraction("4.76"))


def test_a_few_dropped_frames_leave_the_average_rate(tmp_path):
    times = [Fraction(index + 4 * (index > 30), 25) for index in range(62)]
    result = interpolate(write_clip(tmp_path / "in.mkv", 61, times=times, rate=25), None, factor=2.5)
    assert result.output_fps == Fraction(60 * 25, 64) * Fraction(5, 2)


def test_a_long_frame_after_a_very_short_one_keeps_its_time(tmp_path):
    times = [Fraction(tick, 1000) for tick in (0, 40, 80, 84, 160, 200, 240)]
    made = read_clip(interpolate(write_clip(tmp_path / "in.mkv", 6, times=times, rate=25), None).output)
    assert (made.times[::2], len(made.times)) == (times[:-1], 12)


def test_a_gif_keeps_its_length_where_some_frames_are_too_short_for_it(tmp_path):
    times = [Fraction(tick, 1000) for tick in (0, 100, 110, 120, 220, 320, 420, 520, 600)]
    made = read_clip(interpolate(write_clip(tmp_path / "in.mkv", times=times), tmp_path / "out.gif").output)
    assert float(made.end) == pytest.approx(0.6, abs=0.03)


def recording(path, start, seed):
    """A second, whose sound sets in half way."""
    times = [start + Fraction(index, 25) for index in range(26)]
    video, options = ("libx264", {"g": "8"}) if path.suffix == ".ts" else ("mpeg2video", {"g": "8", "bf": "2"})

    def sound(container):
        return add_sound(container, "mp2", start=start, beep_at=start + 0.5)

    return write_clip(
        path, pan(25, seed=seed), video, rate=25, times=None if not start else times, options=options, tracks=sound
    )


def onsets(path):
    """When the sound sets in, by the times of its frames."""
    with opened(path) as container:
        found, was_loud = [], False
        for frame in container.decode(audio=0):
            samples = np.abs(frame.to_ndarray()[0]) / (32768 if frame.format.name.startswith("s16") else 1)
            if samples.max() > 0.2 and not was_loud:
                found.append(frame.time + np.argmax(samples > 0.2) / frame.rate)
            was_loud = samples.max() > 0.2
        return found


@pytest.mark.posix
@pytest.mark.parametrize("starts", [(0, 0, 0), (500, 0, 90), (0, 80000, 30)], ids=str)
@pytest.mark.parametrize(("output", "piped"), [("out.mkv", False), ("out.webm", False), ("out.mp4", True)])
def test_joined_recordings_play_end_to_end(starts, output, piped, tmp_path):
    parts = [recording(tmp_path / f"{seed}.ts", start, seed) for seed, start in enumerate(starts)]
    source = given = tmp_path / "joined.ts"
    source.write_bytes(b"".join(part.read_bytes() for part in parts))
    if piped:
        os.mkfifo(given := tmp_path / "pipe")
    with subprocess.Popen(["cp", source, given] if piped else ["true"]):
        result = interpolate(given, tmp_path / output, factor=1, lossless=True)
    made = read_clip(result.output)
    assert np.array_equal(made.samples, np.concatenate([read_clip(part).samples for part in parts]))
    assert np.diff(made.seconds) == pytest.approx(0.04, abs=0.001)
    lag = onsets(parts[0])[0] - read_clip(parts[0]).seconds[0]
    assert np.subtract(onsets(result.output), made.seconds[0]) == pytest.approx(lag + np.arange(3), abs=0.02)


@pytest.mark.parametrize("suffix", ["ts", "mpg"])
def test_a_part_of_joined_recordings_is_found(suffix, tmp_path):
    parts = [recording(tmp_path / f"{seed}.{suffix}", 0, seed) for seed in range(3)]
    (source := tmp_path / f"joined.{suffix}").write_bytes(b"".join(part.read_bytes() for part in parts))
    result = interpolate(source, tmp_path / "out.mkv", factor=1, lossless=True, start_frame=41, segment_seconds=0.3)
    expected = np.concatenate([read_clip(part).samples for part in parts])[40:]
    assert np.array_equal(read_clip(result.output).samples, expected)
    assert ["put end to end" in notice for notice in result.notices] == [True]


def test_a_still_in_a_transport_stream_is_no_jump_if_the_sound_goes_on(tmp_path):
    times = [0, 0.04, 12, 12.04, 12.08]
    source = write_clip(tmp_path / "in.ts", 4, times=times, rate=25, tracks=lambda c: add_sound(c, "mp2", 12.08))
    assert interpolate(source, tmp_path / "out.mkv").duration_seconds == pytest.approx(12.08)


def retimed(source, path, time_of):
    with opened(source) as container, av.open(path, "w") as output:
        stream = output.add_stream_from_template(container.streams.video[0], opaque=True)
        for index, packet in enumerate(packet for packet in container.demux(video=0) if packet.size):
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 25), 1
            packet.pts, packet.dts = time_of(index)
            output.mux(packet)
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_times_in_decoding_order_give_the_frames_in_order(codec, suffix, tmp_path):
    whole = write_clip(tmp_path / "whole.mp4", 24, codec, rate=25, options={"g": "10"})
    source = retimed(whole, tmp_path / f"in.{suffix}", lambda index: (index, index))
    result = interpolate(source, tmp_path / "out.mkv", lossless=True, start_frame=4)
    made = read_clip(result.output)
    assert (made.times, result.notices) == ([Fraction(index, 50) for index in range(42)], ())
    assert np.array_equal(made.samples[::2], read_clip(whole).samples[3:])


def test_one_stray_time_is_no_damage(tmp_path):
    whole = write_clip(tmp_path / "whole.mp4", 12, options={"bf": "0"})
    source = retimed(whole, tmp_path / "in.mp4", lambda index: ({5: 7, 7: 5}.get(index, index), index - 3))
    result = interpolate(source, tmp_path / "out.mp4", lossless=True)
    assert (result.duration_seconds, result.notices) == (0.48, ())
    assert np.array_equal(read_clip(result.output).samples[::2], read_clip(whole).samples)


@pytest.mark.parametrize("codec", ["mpeg1video", "libx264"])
def test_frames_that_share_a_packet_and_have_no_time_keep_the_rate(codec, tmp_path):
    source = write_clip(tmp_path / "in.mpg", pan(50, 16, 16), codec, rate=25, options={"bf": "2"})
    with opened(source) as container:
        assert codec != "libx264" or None in [packet.pts for packet in container.demux() if packet.size]
    result = interpolate(source, tmp_path / "out.mkv", lossless=True)
    made = read_clip(result.output)
    assert (made.times, result.notices) == ([Fraction(index, 50) for index in range(100)], ())
    assert np.array_equal(made.samples[::2], read_clip(source).samples)


@pytest.mark.parametrize(("codec", "b_frames"), [("libx264", 0), ("libx264", 2), ("libx265", 2)])
def test_recordings_whose_last_frames_have_no_times_are_joined_in_step(codec, b_frames, tmp_path):
    pictures, source = pan(150, 64, 64), tmp_path / "in.mpg"
    options = {"bf": str(b_frames), "x265-params": "log-level=none"} if codec == "libx265" else {"bf": str(b_frames)}
    parts = [pictures[start : start + 50] for start in (0, 50, 100)]
    source.write_bytes(
        b"".join(write_clip(source, part, codec, rate=25, options=options).read_bytes() for part in parts)
    )
    expected = read_clip(source).samples
    ways = [(source, {}, 0), (source, {"start_frame": 96}, 95), (pipes.piped(source), {}, 0)]
    for number, (given, options, skipped) in enumerate(ways):
        made = read_clip(interpolate(given, tmp_path / f"{number}.mkv", lossless=True, **options).output)
        assert made.times == [Fraction(index, 50) for index in range(2 * (150 - skipped))]
        assert np.array_equal(made.samples[::2], expected[skipped:])
    # The digest is in stored jobs, so it must not depend on the counting.
    digest = scan_file(source).digest
    with mock.patch.object(DiscontinuityFixer, "_counted_shift", return_value={}):
        assert scan_file(source).digest == digest


def with_borrowed_times(path, options):
    """H.264 in MPEG-PS. The packs grow until a start code lies across two, which gives two frames the same time."""
    whole = write_clip(path.with_suffix(".ts"), pan(50, 16, 16), rate=25, options=options)
    for size in range(1024, 2048):
        with opened(whole) as source, av.open(path, "w", container_options={"packetsize": str(size)}) as output:
            stream = output.add_stream("libx264", 25, width=16, height=16)
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = stream
                output.mux(packet)
        with opened(path) as container:
            times = [packet.pts for packet in container.demux() if packet.pts is not None]
        if len(set(times)) < len(times):
            return path
    pytest.fail("no size of pack splits a start code")


@pytest.mark.parametrize("options", [{"bf": "2"}, {"g": "1"}], ids=str)
@pytest.mark.parametrize(("is_piped", "start"), [(False, 0), (False, 1), (True, 0)])
def test_a_frame_that_starts_across_two_packs_keeps_its_own_time(is_piped, start, options, tmp_path):
    source = with_borrowed_times(tmp_path / "in.mpg", options)
    given = pipes.piped(source) if is_piped else source
    result = interpolate(given, tmp_path / "out.mkv", lossless=True, start=start or None)
    made, expected = read_clip(result.output), read_clip(source.with_suffix(".ts")).samples[25 * start :]
    assert (made.times, result.notices) == ([Fraction(index, 50) for index in range(2 * len(expected))], ())
    assert np.array_equal(made.samples[::2], expected)


def with_miscounted_times(path, codec, options):
    """MPEG-PS whose pictures widen until FFmpeg gives some frame another's time."""
    for width in range(16, 200, 2):
        times = read_clip(write_clip(path, pan(90, 16, width), codec, rate=25, options=options)).times
        if set(np.diff(times)) != {Fraction(1, 25)}:
            return path
    pytest.fail("FFmpeg times all frames of every width right")


@pytest.mark.parametrize(
    ("codec", "b_frames", "group"),
    [("mpeg1video", 0, 1), ("mpeg2video", 0, 12), ("mpeg2video", 3, 4), ("mpeg4", 2, 12)],
)
def test_frames_that_are_smaller_than_a_pack_are_all_kept_in_step(codec, b_frames, group, tmp_path):
    source = with_miscounted_times(tmp_path / "in.mpg", codec, {"bf": str(b_frames), "g": str(group)})
    expected = read_clip(source).samples
    for number, (given, options) in enumerate([(source, {}), (source, {"start": 3}), (pipes.piped(source), {})]):
        result = interpolate(given, tmp_path / f"{number}.mkv", lossless=True, fields="progressive", **options)
        made, wanted = read_clip(result.output), expected[25 * options.get("start", 0) :]
        assert (made.times, result.notices) == ([Fraction(index, 50) for index in range(2 * len(wanted))], ())
        assert np.array_equal(made.samples[::2], wanted)


@pytest.mark.parametrize("joined", [False, True], ids=["whole", "joined"])
@pytest.mark.parametrize(
    ("rate", "b_frames", "width"),
    [(Fraction(24000, 1001), 0, 16), (Fraction(30000, 1001), 2, 96), (Fraction(25, 2), 2, 32)],
    ids=str,
)
def test_mpeg4_frames_that_last_several_ticks_keep_their_rate_in_a_program_stream(
    rate, b_frames, width, joined, tmp_path
):
    pictures, options, source = pan(60, 16, width), {"bf": str(b_frames)}, tmp_path / "in.mpg"
    parts = [pictures[:30], pictures[30:]] if joined else [pictures]
    source.write_bytes(
        b"".join(write_clip(source, part, "mpeg4", rate=rate, options=options).read_bytes() for part in parts)
    )
    expected = read_clip(source).samples
    ways = [(source, {}, 0), (source, {"start_frame": 41}, 40), (pipes.piped(source), {}, 0)]
    for number, (given, options, skipped) in enumerate(ways):
        result = interpolate(given, tmp_path / f"{number}.mov", lossless=True, fields="progressive", **options)
        made = read_clip(result.output)
        assert made.times == [index / (2 * rate) for index in range(2 * (60 - skipped))]
        assert np.array_equal(made.samples[::2], expected[skipped:])
        assert all("end to end" in notice for notice in result.notices)


@pytest.mark.parametrize("copies", [1, 2])
def test_xvid_with_packed_b_frames_keeps_its_rate_in_a_program_stream(copies, tmp_path):
    # PyAV has no Xvid, so this came from:
    # ffmpeg -f lavfi -i testsrc2=s=96x64:r=30000/1001 -frames:v 42 -c:v libxvid -bf 2 -q:v 16 -f vob packed_xvid.mpg
    source = tmp_path / "in.mpg"
    source.write_bytes(Path(__file__).with_name("packed_xvid.mpg").read_bytes() * copies)
    expected = read_clip(source).samples
    made = read_clip(interpolate(source, tmp_path / "out.mov", lossless=True, fields="progressive").output)
    assert made.times == [index * Fraction(1001, 60000) for index in range(2 * len(expected))]
    assert np.array_equal(made.samples[::2], expected)


@pytest.mark.parametrize("way", ["file", "segments", "pipe"])
@pytest.mark.parametrize("ticks", [[0, 40, 40, 120, 160, 200], [0, 40, 40, 40, 80, 120], [0, 0, 40, 80, 120, 120]])
def test_frames_that_share_a_time_are_all_kept(ticks, way, tmp_path):
    whole, source = write_clip(tmp_path / "whole.mkv", 6, "ffv1", rate=25), tmp_path / "in.mkv"
    with opened(whole) as container, av.open(source, "w") as output:
        stream = output.add_stream_from_template(container.streams[0])
        for packet, tick in zip(container.demux(), ticks, strict=False):
            packet.stream, packet.pts, packet.dts = stream, tick, tick
            output.mux(packet)
    given, seconds = pipes.piped(source) if way == "pipe" else source, 0.05 if way == "segments" else None
    result = interpolate(given, tmp_path / "out.mkv", segment_seconds=seconds)
    made = read_clip(result.output)
    assert np.array_equal(made.samples[::2], read_clip(whole).samples) and result.notices == ()
    assert {Fraction(tick, 1000) for tick in ticks} <= set(made.times[::2])


@pytest.mark.parametrize("suffix", ["ts", "mp4", "mkv"])
@pytest.mark.parametrize("whole_frames", [(), (3, 4, 9)], ids=["fields", "mixed"])
def test_fields_coded_apart_are_one_frame(whole_frames, suffix, tmp_path):
    source = write_fields(tmp_path / f"in.{suffix}", 12, whole_frames)
    result = interpolate(source, tmp_path / "out.mkv", cuts=False)
    assert (result.input_fps, result.output_fps, result.frames_out, result.duration_seconds) == (25, 50, 24, 0.48)
    assert all("interlaced" in notice for notice in result.notices)


def test_one_frame_of_wmv_has_an_ordinary_rate(tmp_path):
    result = interpolate(write_clip(tmp_path / "in.wmv", 1, "wmv2", rate=25), None)
    assert (result.frames_out, result.input_fps <= 60) == (2, True)
