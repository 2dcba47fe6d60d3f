"""Video tracks beside the main one: moving ones get new frames too, and stills are copied."""

import struct
from fractions import Fraction

import numpy as np
import pytest
from av.stream import Disposition

from tests.pipeline.doubles import pan
from tests.video.clips import (
    add_sound,
    as_frame,
    interpolate,
    names_in,
    opened,
    planes_of,
    with_video_boxes,
    write_clip,
)
from tests.video.pipes import piped

RATE, FRAMES = 20, 20
EYE = pan(FRAMES, 32, 32)


def track(codec, ticks, pix_fmt="yuv420p", options=None):
    def add(container):
        stream = container.add_stream(codec, RATE, options, width=32, height=32, pix_fmt=pix_fmt)
        stream.metadata["language"], packets = "jpn", []
        for tick in ticks:
            frame = as_frame(EYE[tick]).reformat(format=pix_fmt)
            frame.pts, frame.time_base = tick, Fraction(1, RATE)
            packets += stream.encode(frame)
        return packets + stream.encode(None) + add_sound(container, "mp2", start=0.05)

    return add


def as_main(further):
    def add(container):
        packets = further(container)
        container.streams.video[1].disposition = Disposition.default
        return packets

    return add


def write(path, further):
    return write_clip(path, FRAMES, rate=RATE, tracks=further)


def frames_of(path, index=1):
    with opened(path) as container:
        return [(frame.pts * frame.time_base, planes_of(frame)[0]) for frame in container.decode(video=index)]


def times_of(path, index=1):
    return [float(time) for time, _ in frames_of(path, index)]


def packets_of(path):
    with opened(path) as container:
        return [bytes(packet) for packet in container.demux(video=1) if packet.size]


@pytest.mark.parametrize(
    "options",
    [
        *({}, {"slow": 2}, {"fps": 50}, {"start": 0.33, "end": 0.8}, {"start_frame": 3, "end_frame": 9}),
        *({"loop": True}, {"last": "stop"}, {"ramp": [(0, 1), (1, 0.5)], "start": 0.2}, {"segment_seconds": 0.3}),
    ],
    ids=str,
)
def test_the_other_eye_gets_a_frame_wherever_the_first_does(options, tmp_path):
    source = write(tmp_path / "in.mp4", track("libx264", range(FRAMES)))
    result = interpolate(source, tmp_path / "out.mp4", **options)
    assert times_of(result.output) == times_of(result.output, 0)
    assert not any("video" in notice for notice in result.notices) and names_in(tmp_path) == ["in.mp4", "out.mp4"]


@pytest.mark.parametrize(
    ("name", "suffix"), [("in.mkv", "mkv"), ("in.mov", "mp4"), ("in.mkv", "webm"), ("pipe", "mkv")]
)
def test_a_second_angle_keeps_its_pictures_its_start_and_its_labels(name, suffix, tmp_path):
    source = write(tmp_path / name.replace("pipe", "in.mkv"), track("libx264", range(4, 16)))
    seen = []
    given = piped(source) if name == "pipe" else source
    output = interpolate(given, tmp_path / f"out.{suffix}", lossless=True, progress=seen.append).output
    made, start = frames_of(output), times_of(output, 0)[0]
    assert [time - start for time in times_of(output)] == pytest.approx(np.arange(8, 32) / 40, abs=0.001)
    assert np.array_equal([luma for _, luma in made[::2]], [luma for _, luma in frames_of(source)])
    assert seen[-1].frames_done == seen[-1].frames_total == 2 * (FRAMES + 12)
    with opened(output) as container:
        assert container.streams.video[1].language == "jpn"


def test_a_track_that_starts_first_keeps_its_lead(tmp_path):
    source = write(tmp_path / "in.mkv", as_main(track("libx264", range(4, 16))))
    output = interpolate(source, tmp_path / "out.mkv").output
    assert (times_of(output, 0)[0], times_of(output, 1)[0], len(times_of(output, 1))) == (0.2, 0, 2 * FRAMES)


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "mov"])
@pytest.mark.parametrize(
    ("options", "kept", "times"),
    [
        ({}, slice(3), [0, 0.4, 0.8]),
        ({"slow": 2}, slice(3), [0, 0.8, 1.6]),
        ({"start": 0.5}, slice(1, 3), [0, 0.3]),
        ({"start": 0.4, "end": 0.7}, slice(1, 2), [0]),
        ({"start": 0.9}, slice(2, 3), [0]),
    ],
    ids=str,
)
def test_thumbnails_are_copied_to_their_new_times(options, kept, times, suffix, tmp_path):
    source = write(tmp_path / "in.mkv", track("mjpeg", [0, 8, 16], "yuvj420p"))
    output = interpolate(source, tmp_path / f"out.{suffix}", **options).output
    start = times_of(output, 0)[0]
    assert packets_of(output) == packets_of(source)[kept]
    assert [time - start for time in times_of(output)] == pytest.approx(times, abs=0.001)


def test_stills_are_encoded_anew_where_their_codec_has_no_place(tmp_path):
    source = write(tmp_path / "in.mkv", track("mjpeg", [0, 8, 16], "yuvj420p"))
    result = interpolate(source, tmp_path / "out.webm")
    assert len(times_of(result.output)) >= 3 and not any("dropped" in notice for notice in result.notices)


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_a_broadcasts_other_channel_is_copied(suffix, tmp_path):
    source = write(tmp_path / "in.ts", track("mpeg2video", range(FRAMES), options={"bf": "2"}))
    result = interpolate(source, tmp_path / f"out.{suffix}", slow=2)
    assert packets_of(result.output) == packets_of(source)
    assert times_of(result.output) == pytest.approx(times_of(result.output, 0)[::2], abs=0.001)


def test_an_interrupted_job_keeps_the_segments_of_both_tracks(tmp_path):
    source, output, seen = write(tmp_path / "in.mkv", track("libx264", range(FRAMES))), tmp_path / "out.mkv", []

    def interrupt(progress):
        if progress.frames_done > 3 * FRAMES + 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interpolate(source, output, segment_seconds=0.25, progress=interrupt)
    interpolate(source, output, segment_seconds=0.25, progress=seen.append)
    assert len(seen) <= FRAMES + 2 and times_of(output) == times_of(output, 0)
    assert names_in(tmp_path) == ["in.mkv", "out.mkv"]


def test_standard_output_gets_a_copy_and_says_so(tmp_path, capfdbinary):
    source = write(tmp_path / "in.mkv", track("libx264", range(FRAMES)))
    (notice,) = interpolate(source, "-").notices
    (output := tmp_path / "out.mkv").write_bytes(capfdbinary.readouterr().out)
    assert packets_of(output) == packets_of(source) and notice.startswith(
        "copied video track 1 (h264, jpn) with no new"
    )


@pytest.mark.parametrize("output", ["out.gif", "out.apng", "out/"])
def test_an_output_with_one_video_says_so(output, tmp_path):
    source = write(tmp_path / "in.mkv", track("libx264", range(FRAMES)))
    notices = interpolate(source, f"{tmp_path}/{output}", end=0.1).notices
    assert any("video track" in notice and "cannot go into" in notice for notice in notices)


def test_dolby_visions_enhancement_layer_is_no_video(tmp_path):
    record = struct.pack(">I4s2BHB19x", 32, b"dvcC", 1, 0, 7 << 9 | 6 << 3 | 0b110, 6 << 4)
    source = with_video_boxes(write(tmp_path / "in.mp4", as_main(track("mpeg4", range(FRAMES)))), record)
    (notice,) = interpolate(source, tmp_path / "out.mp4").notices
    assert "enhancement layer" in notice


def test_a_poster_does_not_take_the_place_of_the_video(tmp_path):
    source = write(tmp_path / "in.mp4", as_main(track("libx264", [0])))
    with opened(interpolate(source, tmp_path / "out.mkv").output) as container:
        assert [Disposition.default in stream.disposition for stream in container.streams.video] == [False, False]


@pytest.mark.parametrize("options", [{}, {"slow": 3}, {"end": 0.7}], ids=str)
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_slow_track_with_reordered_frames_is_copied(suffix, options, tmp_path):
    source = write(tmp_path / "in.mkv", track("libx264", range(0, FRAMES, 3), options={"x264-params": "b-adapt=0"}))
    output = interpolate(source, tmp_path / f"out.{suffix}", **options).output
    expected = [tick / RATE * options.get("slow", 1) for tick in range(0, 14 if "end" in options else FRAMES, 3)]
    found = [time - times_of(output, 0)[0] for time in times_of(output)]
    assert found[: len(expected)] == pytest.approx(expected, abs=0.001)


def test_joined_recordings_of_two_channels_keep_both(tmp_path):
    source = write(tmp_path / "in.ts", track("libx264", range(FRAMES)))
    source.write_bytes(2 * source.read_bytes())
    output = interpolate(source, tmp_path / "out.mkv").output
    assert times_of(output) == pytest.approx(times_of(output, 0)[::2], abs=0.001)
