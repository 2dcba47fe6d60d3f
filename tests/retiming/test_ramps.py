import math
from fractions import Fraction

import av
import numpy as np
import pytest

import dain
from dain.media.write.sound.stretch import Stretcher
from dain.timing.time_map import TimeMap
from tests.retiming.pans import made_from, steps_of, view
from tests.video.clips import (
    SAMPLE_RATE,
    everything,
    interpolate,
    read_chapters,
    read_clip,
    read_cues,
    read_sound,
    write_clip,
)


def time_map(text):
    return TimeMap(Fraction(0), tuple(tuple(map(Fraction, point.split("="))) for point in text.split(",")))


def played_by(ramp, output_times):
    """Source times, by following the speed in small steps, with no use of the time map."""
    times, speeds = np.array([point.split("=") for point in ramp.split(",")], float).T
    source = np.linspace(0, 60, 600_001)
    output = np.concatenate([[0], np.cumsum(1e-4 / np.interp(source[:-1] + 5e-5, times, speeds))])
    return np.interp(output_times, output, source)


@pytest.mark.parametrize("ramp", ["0=1,0.25=1,0.5=0.25", "0.2=0.2,0.6=3", "0=2"])
def test_each_step_of_a_pan_follows_the_ramp(ramp):
    made = made_from([view(4 * index) for index in range(24)], ramp=ramp)
    shown = played_by(ramp, np.arange(len(made) + 1) / 24).clip(0, 23 / 24)
    assert abs(played_by(ramp, len(made) / 24) - 1) < 3 / 24  # Within a frame, at the top speed.
    assert np.abs(steps_of(made) - 96 * np.diff(shown)[:-1]).max() < 0.15


def test_a_ramp_may_be_text_a_dict_or_pairs():
    frames = [view(4 * index) for index in range(6)]
    ramps = ["0=1, 0:00.2 = 1/2", {0: 1, 0.2: 0.5}, [(0, "1"), (Fraction(1, 5), 0.5)]]
    first, *others = (
        [frame.time for frame in dain.interpolate_frames(frames, ramp=ramp, model="splat")] for ramp in ramps
    )
    assert len(first) == 9 and others == [first, first]


@pytest.mark.parametrize(("slow", "count"), [(0.5, 6), (0.001, 1)])
def test_slow_below_one_speeds_up(slow, count, tmp_path):
    source = write_clip(tmp_path / "in.mkv", 12, tracks=everything)
    result = interpolate(source, None, slow=slow)
    assert (result.output.name, result.frames_out, result.frames_generated) == (f"in.slow{slow}.mkv", count, 0)


def test_subtitles_and_chapters_follow_a_ramp_whose_times_are_the_inputs(tmp_path):
    result = interpolate(write_clip(tmp_path / "in.mkv", 24, tracks=everything), None, ramp="0.5=1,1=0.5", start=0.25)

    def placed(seconds):
        return 0.25 - math.log(1.5 - seconds)

    start, end, _ = read_cues(result.output, 1)[-1]
    assert result.output.name == "in.ramp.mkv"
    assert (start / 1000, end / 1000) == pytest.approx((placed(0.6), placed(0.9)), abs=0.03)
    assert read_chapters(result.output)[1][0] == pytest.approx(0.25, abs=0.03)


def clicks_over_a_hum(seconds, clicks, rate):
    samples = 0.05 * np.sin(2 * np.pi * 220 * np.arange(round(seconds * rate)) / rate)
    for click in clicks:
        samples[round(click * rate) :][: rate // 250] += 0.8 * np.sin(np.arange(rate // 250))
    return samples.astype(np.float32)[None]


def assert_clicks_at(samples, rate, times, slack):
    """All that is loud lies near one of the times, and each time has its click."""
    distances = np.abs(np.flatnonzero(np.abs(samples) > 0.3)[:, None] / rate - np.array(times, float))
    assert distances.min(axis=0).max() < slack and distances.min(axis=1).max() < slack


def test_clicks_stay_with_their_flashes(tmp_path):
    def sound(container):
        stream = container.add_stream("aac", SAMPLE_RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(clicks_over_a_hum(4, np.arange(1, 8) / 2, SAMPLE_RATE), "fltp", "mono")
        frame.rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), 0
        return [*stream.encode(frame), *stream.encode(None)]

    pictures = [np.full((16, 16, 3), 255 * (index % 12 == 0 and index > 0), np.uint8) for index in range(96)]
    source = write_clip(tmp_path / "in.mp4", pictures, tracks=sound)
    output = interpolate(source, None, ramp="0=1,1=1,1.5=0.2,2=0.2,3=2.5", fps=120, cuts=False).output
    clip, heard = read_clip(output), read_sound(output)
    levels = clip.arrays().mean(axis=(1, 2, 3))
    peaks = np.flatnonzero((levels[1:-1] > 128) & (levels[1:-1] > levels[:-2]) & (levels[1:-1] >= levels[2:])) + 1
    assert len(peaks) == 7 and abs(heard.end - clip.end) < 0.04
    assert_clicks_at(heard.samples, SAMPLE_RATE, np.array(clip.seconds)[peaks] - heard.start, 0.02)


def stretched(samples, ramp, rate, portion=1000):
    stretcher = Stretcher(time_map(ramp), Fraction(0), rate, len(samples))
    pieces = [stretcher.push(samples[:, start : start + portion]) for start in range(0, samples.shape[1], portion)]
    return np.concatenate([*pieces, stretcher.finish()], axis=1)


@pytest.mark.parametrize(("ramp", "seconds"), [("0=0.5,100=4,600=9", 900), ("0=1/16", 2), ("0=1,1=0.1,2=1", 3)])
def test_each_click_is_heard_once_and_on_time_at_any_length(ramp, seconds):
    clicks = [Fraction(seconds * index, 9) for index in range(1, 9)]
    made = stretched(clicks_over_a_hum(seconds, clicks, 8000), ramp, 8000, portion=4096)
    assert made.shape[1] == round(time_map(ramp).output_time(Fraction(seconds)) * 8000)
    assert_clicks_at(made[0], 8000, list(map(time_map(ramp).output_time, clicks)), 0.01)


@pytest.mark.parametrize("ramp", ["0=0.25", "0=3", "0=2,1=0.3"])
def test_tones_keep_their_pitch_and_their_level_in_each_channel(ramp):
    time = np.arange(32000) / 16000
    chord = 0.4 * np.sin(2 * np.pi * 110 * time) + 0.2 * np.sin(2 * np.pi * 440 * time)
    left, right = stretched(np.float32([chord, -chord]), ramp, 16000)
    middle = left[800:-800]
    power = np.abs(np.fft.rfft(middle * np.hanning(len(middle)))) ** 2
    near = np.abs(np.fft.rfftfreq(len(middle), 1 / 16000)[:, None] - [110, 440]).min(axis=1) < 5
    assert power[near].sum() > 0.99 * power.sum() and np.array_equal(left, -right)
    assert middle.std() == pytest.approx(chord.std(), rel=0.02)


@pytest.mark.parametrize("ramp", ["0=0.5", "0=0.25", "0=2"])
@pytest.mark.parametrize("tones", [(300, 400, 60), (311, 440, 47), (523, 25), (31,), (41, 41)])
def test_deep_bass_keeps_its_pitch_alone_and_in_a_channel_beside_others(tones, ramp):
    samples = np.float32(0.25 * np.sin(2 * np.pi * np.outer(tones, np.arange(16000) / 8000)))
    bass = stretched(samples, ramp, 8000)[-1, 800:-800]
    power = np.abs(np.fft.rfft(bass * np.hanning(len(bass)))) ** 2
    assert power[np.abs(np.fft.rfftfreq(len(bass), 1 / 8000) - tones[-1]) < 3].sum() > 0.99 * power.sum()


def test_bass_that_other_channels_share_stays_in_phase_with_them():
    bass, tone = np.float32(0.25 * np.sin(2 * np.pi * np.outer((47, 440), np.arange(16000) / 8000)))
    mixed, alone, high = stretched(np.array([bass + tone, bass, tone]), "0=0.5", 8000)
    assert np.abs(mixed - alone - high).max() < 1e-6


def test_at_its_own_speed_sound_comes_through_as_it_is():
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 24000)).astype(np.float32)
    assert np.abs(stretched(noise, "1=1,1.2=0.5", 16000)[:, :15000] - noise[:, :15000]).max() < 1e-6
