import subprocess
import sys

import numpy as np
import pytest

from tests.pipeline.doubles import Curved
from tests.retiming.pans import WIDTH, Slide, lumas, made_from, steps_of, view
from tests.video.clips import add_sound, interpolate, read_clip, read_sound, write_clip


def lap(count):
    return [view(WIDTH * index / count) for index in range(count)]


@pytest.mark.parametrize(("timing", "count"), [({"factor": 3}, 33), ({"fps": 60}, 28), ({"slow": 1.5}, 16)], ids=str)
@pytest.mark.parametrize("closed", [False, True], ids=["open", "last repeats first"])
def test_every_step_of_a_loop_is_the_same_also_across_the_seam(timing, count, closed):
    made = made_from(lap(11) + [view(0)] * closed, loop=True, **timing)
    assert len(made) == count
    assert np.abs(steps_of([*made, made[0]]) - WIDTH / count).max() < 0.15


def test_curves_go_round_the_seam():
    made_from(lap(12), loop=True, model=(model := Curved()))
    assert model.windows == [(1, 1)] * 12


def test_a_hold_across_the_seam_keeps_its_length():
    assert len(made_from([view(0), view(3), view(6), view(3), view(0), view(0)], loop=True)) == 12


@pytest.mark.parametrize("count", [1, 2])
def test_the_shortest_loops(count):
    made = made_from([view(0), view(4)][:count], loop=True, shutter=10)
    assert np.allclose(steps_of([*made, made[0]]), [2, 2, -2, -2] if count == 2 else [0, 0], atol=0.1)


def test_different_shots_at_the_seam_are_held_with_a_notice(tmp_path):
    source = write_clip(tmp_path / "in.mp4", [view(2 * index, seed=index // 4) for index in range(8)])
    result = interpolate(source, tmp_path / "out.mkv", loop=True, lossless=True)
    assert (result.frames_out, len(result.cuts), "different shots" in result.notices[0]) == (16, 1, True)
    assert np.array_equal(*lumas(result.output)[-2:])


def test_sound_ends_with_a_loop_whose_last_frame_is_left_out(tmp_path):
    source = write_clip(tmp_path / "in.mp4", [*lap(12), view(0)], rate=6, tracks=lambda c: add_sound(c, seconds=13 / 6))
    result = interpolate(source, tmp_path / "out.mp4", loop=True, model=Slide())
    assert (result.frames_in, result.frames_out, read_clip(result.output).end) == (12, 24, 2)
    assert abs(read_sound(result.output).end - 2) < 0.025 and "shows it once" in result.notices[0]


@pytest.mark.slow
def test_a_pipe_loops_too(tmp_path):
    source, output = write_clip(tmp_path / "in.y4m", [*lap(16), view(0)], "rawvideo"), tmp_path / "out.mkv"
    program = "import sys, dain, tests.retiming.pans as pans\n"
    program += "dain.interpolate_video('-', sys.argv[1], loop=True, model=pans.Slide())"
    subprocess.run([sys.executable, "-c", program, output], input=source.read_bytes(), check=True)
    made = lumas(output)
    assert len(made) == 32 and np.abs(steps_of([*made, made[0]]) - 3).max() < 0.15
