import pytest

import dain
from dain.cli import main
from tests.jobs.stories import assert_same_video, film, sound
from tests.jobs.test_segments_and_resume import run_until
from tests.pipeline.doubles import Curved
from tests.retiming.pans import view
from tests.retiming.test_fields import NTSC, pulled_down, woven
from tests.retiming.test_loops import lap
from tests.retiming.test_repeats_and_masks import PANEL, SHOWN, timer
from tests.video.clips import interpolate, write_clip


def clip(pictures, **options):
    return lambda path: write_clip(path, pictures(), tracks=sound, **options)


def dvd():
    """Film that begins in the middle of its cadence, then video."""
    return pulled_down([view(5 * index) for index in range(28)])[2:] + woven([view(3 * n, seed=1) for n in range(50)])


JOBS = {
    "loop": (clip(lambda: [*lap(47), view(0)]), {"loop": True, "fps": 60, "shutter": 200}),
    "ramp": (film, {"ramp": "0.2=2,1=0.4,1.6=3", "shutter": 360, "dedup": True}),
    "faster": (film, {"slow": 0.2, "cut_sensitivity": 2, "still_mask": PANEL}),
    "dvd": (clip(dvd, rate=NTSC, options={"x264-params": "tff=1:keyint=7"}), {"factor": 3}),
    "stalls": (clip(lambda: [timer(view(4 * n), i) for i, n in enumerate(SHOWN * 4)]), {"dedup": True, "factor": 1}),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_resumed_job_equals_an_unbroken_one(name, tmp_path):
    write, options = JOBS[name]
    source, output, options = (
        write(tmp_path / "in.mkv"),
        tmp_path / "out.mkv",
        {"model": Curved(), "lossless": True, **options},
    )
    unbroken = interpolate(source, tmp_path / "unbroken.mkv", **options)
    for finished in (1, 3, 4, 6):
        run_until(finished, source, output, segment_seconds=0.21, **options)
    resumed = interpolate(source, output, segment_seconds=0.21, **options)
    assert resumed.segments_resumed >= 6
    assert_same_video(output, unbroken.output)
    for count in ("frames_in", "frames_out", "frames_generated", "cuts", "repeats", "notices"):
        assert getattr(resumed, count) == getattr(unbroken, count)


def test_each_option_is_part_of_a_jobs_identity(tmp_path):
    source, output = film(tmp_path / "in.mkv"), tmp_path / "out.mkv"
    begun = {"ramp": "0=1,1=0.5", "still_mask": PANEL, "segment_seconds": 0.5}
    run_until(1, source, output, **begun)
    changes = {"ramp": "0=1,1.1=0.5", "still_mask": ~PANEL, "loop": True, "shutter": 90, "fields": "progressive"}
    for name, value in (changes | {"cut_sensitivity": 2}).items():
        with pytest.raises(dain.InputError, match=f"the {name.replace('_', ' ')} changed"):
            interpolate(source, output, **begun | {name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--ramp 1", "TIME=SPEED pairs"),
        ("--ramp 0=1,", "TIME=SPEED pairs"),
        ("--ramp 0=0", "a speed in --ramp must be a number from 0.001"),
        ("--ramp x=1", "a time in --ramp must be a time"),
        ("--ramp 2=1,2=3", "must rise, but 2 follows 2"),
        ("--ramp 0=1 --slow 2", "--slow or --ramp, not both"),
        ("--slow 0", "--slow must be a number from 0.001"),
        ("--shutter 361", "from 0 to 360"),
        ("--shutter nan", "from 0 to 360"),
        ("--fields first", "invalid choice"),
        ("--cut-sensitivity 0", "from 0.1 to 10"),
        ("--still-mask missing.png", "cannot read --still-mask missing.png: No such file"),
        ("--scale 0.3", "auto, 1, 0.5 or 0.25"),
    ],
)
def test_a_bad_value_gets_one_clear_line(arguments, message, tmp_path, capsys):
    (tmp_path / "in.mp4").touch()
    assert main(["interpolate", str(tmp_path / "in.mp4"), *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
