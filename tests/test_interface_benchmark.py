"""The benchmark of all interfaces still runs, and its inputs are what its rows take them for."""

import math
import sys
from pathlib import Path

import pytest

from benchmarks.interfaces.__main__ import main
from benchmarks.interfaces.clips import LAP, Clips
from tests.video.clips import interpolate

EXAMPLE = Path(__file__).parents[1] / "examples" / "bunny.mp4"


def test_chosen_rows_print_their_figures(monkeypatch, capfd):
    arguments = ["--device", "cpu", "--size", "64x48", "--frames", "8", "shutter", "PNG images", "arrays"]
    monkeypatch.setattr(sys, "argv", ["interfaces", *arguments])
    main()
    rows = capfd.readouterr().out.splitlines()[2:]
    names = ["--shutter 180", "to PNG images", "from PNG images", "interpolate_frames, arrays"]
    assert [row[:36].strip() for row in rows] == names
    assert all(math.isfinite(float(figure)) for row in rows for figure in row[36:].split()[1:])


@pytest.mark.parametrize(("kind", "count"), [("sound", LAP + 6), ("interlaced", 8), ("repeats", 8)])
def test_inputs_have_their_length_and_their_kind_and_no_cut(kind, count, tmp_path):
    source = Clips(EXAMPLE, (256, 144), tmp_path).video(count, kind)
    result = interpolate(source, tmp_path / "out.mkv", dedup=kind == "repeats")
    assert (result.frames_in, result.cuts, result.input_fps) == (count, (), 24)
    assert (result.repeats > 0) == (kind == "repeats")
    assert any("interlaced" in notice for notice in result.notices) == (kind == "interlaced")
