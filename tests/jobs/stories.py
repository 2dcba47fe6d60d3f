"""Inputs that are hard to split, and the check that splitting changed nothing."""

import itertools
from fractions import Fraction

import numpy as np

import dain
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import NTSC_FILM, add_sound, interpolate, read_clip, read_sound, sound_packets, write_clip

OPEN_GOPS = {"x264-params": "keyint=9:min-keyint=9:scenecut=0:open-gop=1:bframes=3:b-adapt=0", "crf": "10"}


def cartoon():
    """48 frames: twos, threes and a hold, then a cut at frame 24, then the same again."""
    lengths = [2, 2, 3, 1, 13, 3]
    shots = (pan(len(lengths), 96, 64, step=3, seed=seed) for seed in (0, 1))
    return [picture for shot in shots for picture, length in zip(shot, lengths, strict=True) for _ in range(length)]


def sound(container):
    return add_sound(container, seconds=2, beep_at=1.2)


def film(path):
    """24000/1001 with open GOPs. Segments of 0.5005 s, which is 12 frames, put the cut on an edge."""
    return write_clip(path, cartoon(), rate=NTSC_FILM, options=OPEN_GOPS, tracks=sound)


def varying(path):
    """Its cut is at 1.001 s too. One frame lasts longer than a segment."""
    steps = [*[20, 63] * 11, 44, 44, *[40] * 10, 1100, *[30] * 13]
    times = [Fraction(tick, 1000) for tick in itertools.accumulate(steps, initial=0)]
    return write_clip(path, cartoon(), times=times, options=OPEN_GOPS, tracks=sound)


def assert_same_video(path, expected_path):
    made, expected = read_clip(path), read_clip(expected_path)
    assert (made.times, made.end) == (expected.times, expected.end)
    assert np.array_equal(made.samples, expected.samples)
    assert sound_packets(path) == sound_packets(expected_path)
    assert read_sound(path).onset == read_sound(expected_path).onset


def assert_cancels_and_resumes(folder, **engine):
    source, output, options = film(folder / "in.mp4"), folder / "out.mkv", {"lossless": True, "segment_seconds": 0.1}
    with dain.start_job(dain.interpolate_video, source, output, model=CrossFade(0.2), **options, **engine) as job:
        next(event for event in job.events() if isinstance(event, dain.Progress) and event.frames_done)
    assert (job.status, output.exists()) == ("cancelled", False)
    assert interpolate(source, output, **options).segments_resumed > 0
    assert_same_video(output, interpolate(source, folder / "unbroken.mkv", lossless=True).output)
    job._thread.join()
