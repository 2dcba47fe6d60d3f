"""`live` through the reader, the encoder and the muxer: a frame goes in only when the last pair has come out."""

import contextlib
import io
import os
import threading
import time
import types
from fractions import Fraction

import av
import numpy as np
import pytest

import dain
from dain.media.formats.ebml import Id, children
from dain.media.write import sink
from dain.pipeline import live
from tests.pipeline.doubles import CrossFade, pan, psnr
from tests.video.pipes import piped

pytestmark = pytest.mark.posix

RATE = 10
FRAMES = pan(6, 128, 96)
PATIENCE_SECONDS = 20


@pytest.fixture(autouse=True)
def no_time_passes(monkeypatch):
    """So that a busy machine sheds no work here."""
    monkeypatch.setattr(live, "time", types.SimpleNamespace(monotonic=lambda: 0.0, thread_time=lambda: 0.0))


def recording(format, codec, sound=None, ticks=range(0, 600, 100)):
    """Its bytes, and where each frame's end."""
    unseekable = types.SimpleNamespace(write=(file := io.BytesIO()).write)
    with av.open(
        unseekable, "w", format, container_options={"cluster_size_limit": "0"} if "mat" in format else {}
    ) as out:
        base = Fraction(1, RATE) if format == "yuv4mpegpipe" else Fraction(1, 1000)
        video = out.add_stream(codec, RATE, {"tune": "zerolatency"} if codec == "h264" else {}, time_base=base)
        video.codec_context.width, video.codec_context.height = 128, 96
        audio = sound and out.add_stream(sound, 48000, layout="mono")
        for tick, picture in zip(ticks, FRAMES, strict=True):
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts, frame.time_base = tick, Fraction(1, 1000)
            out.mux(video.encode(frame))
            if audio:
                tone = av.AudioFrame.from_ndarray(np.sin(np.arange(4800, dtype="f4") / 9)[None], "fltp", "mono")
                tone.sample_rate, tone.pts = 48000, 48 * tick
                out.mux(audio.encode(tone))
        out.mux([*video.encode(), *(audio.encode() if audio else ())])
    with av.open(io.BytesIO(content := file.getvalue())) as container:
        ends = [packet.pos + packet.size for packet in container.demux(video=0) if packet.size]
    return content, [end + 4 * ("mat" in format) for end in ends]  # There, `pos` is that of the block's header.


def video_packets(content):
    with contextlib.suppress(av.FFmpegError), av.open(io.BytesIO(content)) as container:
        return sum(packet.size > 0 for packet in container.demux(video=0))
    return 0


def in_lockstep(tmp_path, monkeypatch, source, **options):
    """The output, and how many of its frames had come out after each frame that went in, from the second on."""
    (content, ends), counts, output = source, [], tmp_path / "output"
    os.mkfifo(pipe := tmp_path / "pipe")

    def send():
        with contextlib.suppress(BrokenPipeError), pipe.open("wb", buffering=0) as file:
            for index, (start, end) in enumerate(zip([0, *ends[1:]], ends[1:], strict=False), 1):
                file.write(content[start:end])
                deadline = time.monotonic() + PATIENCE_SECONDS
                while (count := video_packets(output.read_bytes())) <= 2 * index and time.monotonic() < deadline:
                    time.sleep(0.005)
                counts.append(count)
                if count <= 2 * index:
                    break
            file.write(content[end:])

    with output.open("wb") as file:
        monkeypatch.setattr(sink, "_STANDARD_OUTPUT", file.fileno())
        threading.Thread(target=send, daemon=True).start()
        dain.interpolate_video(pipe, "-", live=True, model=CrossFade(), **options)
    return output.read_bytes(), counts


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (("yuv4mpegpipe", "rawvideo"), {}),
        (("nut", "rawvideo"), {}),
        (("matroska", "h264"), {}),
        (("matroska", "ffv1", "aac"), {"codec": "h264"}),
        (("matroska", "h264", "pcm_s16le"), {}),
        *((("matroska", "h264"), {"codec": codec}) for codec in ("hevc", "vp8", "vp9", "av1", "ffv1", "prores")),
    ],
    ids=str,
)
def test_a_pair_comes_out_before_the_next_frame_goes_in(source, options, tmp_path, monkeypatch):
    output, counts = in_lockstep(tmp_path, monkeypatch, recording(*source), **options)
    assert counts == [3, 5, 7, 9, 11]
    with av.open(io.BytesIO(output)) as container:
        decoded = list(container.decode())
    frames = [frame for frame in decoded if isinstance(frame, av.VideoFrame)]
    assert np.diff([frame.time for frame in frames]) == pytest.approx([0.5 / RATE] * 11, abs=0.002)
    assert psnr([frame.to_ndarray(format="rgb24") for frame in frames[::2]], FRAMES) > 22
    seconds_of_sound = sum(frame.samples for frame in decoded if isinstance(frame, av.AudioFrame)) / 48000
    assert seconds_of_sound == pytest.approx(0.6 * len(source[2:]), abs=0.05)


def test_matroska_holds_one_block_for_each_frame_and_no_other(tmp_path, monkeypatch):
    output = memoryview(in_lockstep(tmp_path, monkeypatch, recording("matroska", "h264"))[0])
    _, segment = children(output, 0, len(output))
    assert [found.id for found in children(output, segment.body, len(output))].count(Id.CLUSTER) == 12


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("options", [{}, {"end": 0.35}, {"start": 0.1, "last": "stop"}, {"fps": 25}])
def test_uneven_times_give_the_file_of_an_ordinary_run(suffix, options, tmp_path):
    (source := tmp_path / "in.mkv").write_bytes(recording("matroska", "h264", "aac", [0, 90, 220, 300, 390, 510])[0])
    found = []
    for name, is_live in (("ordinary", False), ("live", True)):
        result = dain.interpolate_video(
            piped(source), tmp_path / (name + suffix), live=is_live, model=CrossFade(), **options
        )
        (tmp_path / "pipe").unlink()
        with av.open(result.output) as container:
            found.append(
                (
                    [frame.time for frame in container.decode(video=0)],
                    result.frames_in,
                    result.frames_generated,
                    result.repeats,
                )
            )
    (times, *counts), (live_times, *live_counts) = found
    assert live_counts == counts and live_times[:-1] == times[:-1]
    assert live_times[-1] == pytest.approx(times[-1], abs=0.01)  # It repeats a frame whose length was a guess.


@pytest.mark.parametrize("options", [{}, {"live": True}, {"live": True, "slow": 2}])
def test_a_transport_streams_sound_goes_into_a_pipe(options, tmp_path, monkeypatch):
    (source := tmp_path / "in.ts").write_bytes(recording("mpegts", "h264", "aac")[0])
    with (tmp_path / "output").open("wb") as file:
        monkeypatch.setattr(sink, "_STANDARD_OUTPUT", file.fileno())
        dain.interpolate_video(piped(source), "-", model=CrossFade(), **options)
    with av.open(tmp_path / "output") as container:
        sound = list(container.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in sound])
    pitch = np.abs(np.fft.rfft(samples)).argmax() / len(samples) * sound[0].sample_rate
    assert pitch == pytest.approx(48000 / 9 / (2 * np.pi), rel=0.02)
    assert len(samples) / 48000 == pytest.approx(0.6 * options.get("slow", 1), rel=0.1)


def test_a_file_object_cannot_be_live(tmp_path):
    with pytest.raises(dain.InputError, match="cannot be live"):
        dain.interpolate_video(io.BytesIO(recording("nut", "rawvideo")[0]), tmp_path / "out.mkv", live=True)
