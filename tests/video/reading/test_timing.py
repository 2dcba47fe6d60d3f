import gc
import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from dain import InputError
from dain.pipeline.footage import Planes
from tests.pipeline.doubles import pan
from tests.video.clips import NTSC_FILM, add_sound, interpolate, opened, read_clip, read_sound, write_clip

INPUTS = {
    "in.mp4": {},
    "in.mov": {"codec": "prores_ks", "pix_fmt": "yuv422p10le"},
    "in.mkv": {},
    "in.webm": {"codec": "libvpx-vp9"},
    "in.avi": {"codec": "mpeg4"},
    "reordered.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "h264.avi": {},
    "in.ts": {},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "in.gif": {"codec": "gif", "pix_fmt": "rgb8"},
    "in.y4m": {"codec": "rawvideo"},
    "in.h264": {},
}


def assert_cross_fade(made, source, times):
    """Each frame is the source, blended as its time says."""
    source_times = [float(time - source.times[0]) for time in source.times]
    places = np.interp(times, source_times, range(len(source_times)))
    samples = source.samples
    low, t = np.floor(places + 1e-6).astype(int), (places - np.floor(places + 1e-6))[:, None]
    expected = samples[low] * (1 - t) + samples[np.minimum(low + 1, len(samples) - 1)] * t
    assert np.abs(made.samples - expected).max() < 0.6


@pytest.mark.parametrize("name", INPUTS)
def test_n_frames_become_2n_over_the_same_time_from_every_container(name, tmp_path):
    source = write_clip(tmp_path / name, 12, rate=25, **INPUTS[name])
    result = interpolate(source, tmp_path / "out.mkv", lossless=True)
    before, after = read_clip(source), read_clip(result.output)
    assert after.times == [Fraction(index, 50) for index in range(24)]
    assert after.end == Fraction(12, 25)
    assert np.array_equal(after.arrays()[::2], before.arrays())
    assert np.array_equal(after.samples[-1], after.samples[-2])
    assert (result.frames_in, result.frames_out, result.frames_generated, result.cuts) == (12, 24, 11, ())


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mp4", "h264"), ("mov", "h264"), ("mkv", "h264"), ("webm", "vp9"), ("gif", "gif"), ("y4m", "rawvideo")],
)
def test_every_container_is_written(suffix, codec, tmp_path):
    source = write_clip(tmp_path / "in.mp4", rate=10)
    made = read_clip(interpolate(source, tmp_path / f"out.{suffix}").output)
    assert (made.codec, made.times, made.end) == (codec, [Fraction(n, 20) for n in range(16)], Fraction(8, 10))
    assert np.abs(made.arrays()[::2] - read_clip(source).arrays()).mean() < 8


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("factor", [1, 3, 8])
def test_any_factor_on_any_length(count, factor, tmp_path):
    source = write_clip(tmp_path / "in.mp4", count)
    made = read_clip(interpolate(source, tmp_path / "out.mp4", factor=factor, lossless=True).output)
    assert made.times == [Fraction(index, 24 * factor) for index in range(count * factor)]
    assert_cross_fade(made, read_clip(source), made.seconds)


@pytest.mark.parametrize(
    ("rate", "options", "expected"),
    [
        (24, {"fps": 60}, 60),
        (NTSC_FILM, {"fps": 60}, 60),
        (NTSC_FILM, {"fps": "59.94"}, Fraction(60000, 1001)),
        (24, {"factor": 2.5}, 60),
        (60, {"fps": 25}, 25),
    ],
)
def test_fps_gives_an_exact_constant_rate(rate, options, expected, tmp_path):
    source = write_clip(tmp_path / "in.mp4", 24, rate=rate)
    made = read_clip(interpolate(source, tmp_path / "out.mp4", lossless=True, **options).output)
    assert made.times == [index / Fraction(expected) for index in range(round(Fraction(24) / rate * expected))]
    assert_cross_fade(made, read_clip(source), made.seconds)


def test_two_hours_do_not_drift(tmp_path):
    # A thousandth of the real rates keeps the same fractions, in a thousandth of the frames.
    source = write_clip(tmp_path / "in.mp4", 173, rate=NTSC_FILM / 1000)
    made = read_clip(interpolate(source, tmp_path / "out.mp4", fps="0.06").output)
    assert made.times == [index / Fraction("0.06") for index in range(len(made.times))]
    assert made.end > 7200
    assert abs(made.end - read_clip(source).end) * Fraction("0.06") <= 0.5


def test_milliseconds_in_matroska_are_read_as_the_exact_rate(tmp_path):
    result = interpolate(write_clip(tmp_path / "in.mkv", 30, rate=NTSC_FILM), tmp_path / "out.mp4")
    assert read_clip(result.output).times == [index / (2 * NTSC_FILM) for index in range(60)]


VARYING = [Fraction(tick, 1000) for tick in (0, 40, 80, 200, 220, 240, 500, 540, 900)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("lossless", [True, False])
def test_a_varying_rate_keeps_its_times(suffix, lossless, tmp_path):
    source = write_clip(tmp_path / f"in.{suffix}", times=VARYING, options={"bf": "0"})
    made = read_clip(interpolate(source, tmp_path / f"out.{suffix}", lossless=lossless).output)
    assert made.times == [time for a, b in itertools.pairwise(VARYING) for time in (a, (a + b) / 2)]
    assert made.end == VARYING[-1]


def test_fps_makes_a_varying_rate_constant(tmp_path):
    source = write_clip(tmp_path / "in.mkv", times=VARYING)
    made = read_clip(interpolate(source, tmp_path / "out.mp4", fps=50, lossless=True).output)
    assert made.times == [Fraction(index, 50) for index in range(45)]
    assert_cross_fade(made, read_clip(source), made.seconds)


@pytest.mark.parametrize(("video_start", "sound_start"), [(0.3, 0), (0, 0.3), (1.7, 1.5)])
@pytest.mark.parametrize(("name", "output"), [("in.mkv", "out.mp4"), ("in.mp4", "out.mkv"), ("in.ts", "out.mp4")])
def test_streams_keep_their_offsets(name, output, video_start, sound_start, tmp_path):
    source = write_clip(
        tmp_path / name,
        12,
        times=[video_start + index / 25 for index in range(13)],
        rate=25,
        tracks=lambda container: add_sound(container, start=sound_start, beep_at=sound_start + 0.4),
    )
    made = interpolate(source, tmp_path / output).output
    before, after = (read_sound(path).onset - read_clip(path).seconds[0] for path in (source, made))
    assert after == pytest.approx(before, abs=0.002)
    assert min(read_clip(made).seconds[0], read_sound(made).start) < 0.05


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts"])
def test_start_and_end_take_a_part_with_its_sound(name, tmp_path):
    source = write_clip(
        tmp_path / name, 75, rate=25, options={"g": "10"}, tracks=lambda c: add_sound(c, seconds=3, beep_at=1.8)
    )
    result = interpolate(source, tmp_path / "out.mp4", start=1.5, end="0:02.1", lossless=True)
    before, made, sound = read_clip(source), read_clip(result.output), read_sound(result.output)
    zero = min(before.seconds[0], max(0, read_sound(source).start))
    kept = [index for index, time in enumerate(before.seconds) if 1.5 <= time - zero < 2.1]
    assert np.array_equal(made.samples[::2], before.samples[kept])
    assert (made.times[0], made.end) == (0, Fraction(len(kept), 25))
    assert sound.onset == pytest.approx(read_sound(source).onset - before.seconds[kept[0]], abs=0.002)
    assert sound.end == pytest.approx(float(made.end), abs=0.03)


def test_a_part_past_the_end_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no frames in the chosen part; it lasts 0:00:00\.333"):
        interpolate(write_clip(tmp_path / "in.mp4"), tmp_path / "out.mp4", start=5)


def test_a_gif_is_never_faster_than_players_show_it(tmp_path):
    result = interpolate(write_clip(tmp_path / "in.mp4", 30, rate=30), tmp_path / "out.gif")
    assert read_clip(result.output).times == [Fraction(index, 50) for index in range(50)]
    assert any("50 frames a second, not 60" in notice for notice in result.notices)


def test_two_shots_are_never_mixed_unless_asked(tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(4, 160, 90) + pan(4, 160, 90, seed=1))
    result = interpolate(source, tmp_path / "out.mkv", factor=4, lossless=True)
    samples = read_clip(result.output).samples
    assert result.cuts == (pytest.approx(4 / 24, abs=1e-6),)
    assert (samples[12:16] == samples[12]).all()
    mixed = interpolate(source, tmp_path / "mixed.mkv", factor=4, lossless=True, cuts=False)
    assert mixed.cuts == ()
    assert (read_clip(mixed.output).samples[14] != samples[12]).any()


def test_pans_flashes_and_fades_are_interpolated(tmp_path):
    gains = [1, 1, 1.8, 1, 0.7, 0.4, 0.1, 0]
    pictures = [
        (p * float(gain)).clip(0, 255).astype(np.uint8) for p, gain in zip(pan(8, 160, 90, 30), gains, strict=True)
    ]
    result = interpolate(write_clip(tmp_path / "in.mp4", pictures), tmp_path / "out.mp4")
    assert (result.cuts, result.frames_generated) == ((), 7)


def test_dedup_turns_repeats_into_motion_but_keeps_holds_cuts_and_length(tmp_path):
    a, b, c, d = pan(4, 160, 90)
    pictures = [a, a, b, b, b, *[c] * 12, d, d, *pan(1, 160, 90, seed=1)]
    source = write_clip(tmp_path / "in.mp4", pictures, options={"crf": "12"})
    result = interpolate(source, tmp_path / "out.mp4", dedup=True, lossless=True)
    before, made = read_clip(source).samples, read_clip(result.output)
    after = made.samples
    assert (result.repeats, len(result.cuts), len(after), made.end) == (3, 1, 40, Fraction(20, 24))
    for index in range(4):
        assert np.abs(after[index] - (before[0] + (before[2] - before[0]) * index / 4)).max() < 0.6
    assert np.array_equal(after[10:34:2], before[5:17])
    assert np.abs(after[34:38] - before[17]).mean() < 0.5


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "aac"), ("mkv", "aac"), ("mkv", "libopus")])
def test_what_an_edit_list_hides_stays_hidden(suffix, codec, tmp_path):
    whole = write_clip(tmp_path / "whole.mp4", 50, rate=25, tracks=lambda c: add_sound(c, codec, 2, beep_at=1.2))
    with opened(whole) as container, av.open(tmp_path / "in.mp4", "w") as trimmed:
        streams = [trimmed.add_stream_from_template(stream) for stream in container.streams]
        for packet in (packet for packet in container.demux() if packet.size):
            hidden = round(Fraction(4, 5) / packet.time_base)
            packet.pts, packet.dts, packet.stream = (
                packet.pts - hidden,
                packet.dts - hidden,
                streams[packet.stream_index],
            )
            trimmed.mux(packet)
    result = interpolate(tmp_path / "in.mp4", tmp_path / f"out.{suffix}", lossless=True, segment_seconds=0.5)
    made = read_clip(result.output)
    assert np.array_equal(made.samples[::2], read_clip(whole).samples[20:])
    assert (result.notices, made.seconds[0] < 0.08) == ((), True)
    assert read_sound(result.output).onset - made.seconds[0] == pytest.approx(0.4, abs=0.002)
    part = interpolate(tmp_path / "in.mp4", tmp_path / f"part.{suffix}", start=0.2).output
    assert read_sound(part).onset - read_clip(part).seconds[0] == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize("loops", [{"loop": 0}, {"loop": 3}, {}])
def test_a_gif_keeps_its_pauses_and_its_number_of_loops(loops, tmp_path):
    first, *rest = map(Image.fromarray, pan(3))
    first.save(tmp_path / "in.gif", save_all=True, append_images=rest, duration=[100, 60, 1000], **loops)
    with Image.open(interpolate(tmp_path / "in.gif", None).output) as made:
        assert made.info.get("loop") == loops.get("loop")
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(made)] == [50, 50, 30, 30, 500, 500]


def test_a_long_input_is_never_held_in_memory_or_dumped_to_disk(tmp_path):
    source, held, files = write_clip(tmp_path / "in.mp4", 400), [], set()

    def look(progress):
        if progress.frames_done % 200 == 100:
            held.append(sum(type(item) is Planes for item in gc.get_objects()))
            files.update(path.name for path in tmp_path.rglob("*") if path.is_file())

    gc.collect()
    interpolate(source, tmp_path / "out.mp4", progress=look)
    assert 0 < max(held) < 30
    assert files == {"in.mp4", "lock", "output.partial"}
