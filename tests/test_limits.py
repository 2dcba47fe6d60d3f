"""Counts that have a stated limit."""

import itertools
import math
from fractions import Fraction

import pytest

import dain
from dain import options
from dain.jobs.planning.inputs import find_inputs
from dain.media import naming
from dain.timing.time_map import TimeMap


def test_a_ramp_beyond_the_limit_is_refused_without_being_read_to_its_end():
    for ramp in (zip(itertools.count(), itertools.repeat(1)), "0=1," * 200_000):
        with pytest.raises(dain.InputError, match="--ramp may have at most 100,000 points"):
            options.check_options({"ramp": ramp})


def test_a_long_ramp_keeps_its_times_short_and_accurate():
    speeds = tuple((Fraction(index, 24), Fraction(1000 + index * index % 997, 1500)) for index in range(2000))
    end = speeds[-1][0]
    found = (time_map := TimeMap(Fraction(0), speeds)).output_time(end)
    steps = (math.log(b / a) / (b - a) if a != b else 1 / a for (_, a), (_, b) in itertools.pairwise(speeds))
    assert found == pytest.approx(math.fsum(steps) / 24, rel=1e-12) and found.denominator.bit_length() < 1000
    assert time_map.source_time(found) == end


def test_files_beyond_the_limit_are_refused_however_they_are_named(tmp_path, monkeypatch):
    for module in (options, naming):
        monkeypatch.setattr(module, "MAX_INPUT_FILES", 3)
    files = [tmp_path / f"{name}.jpg" for name in ("a1", "a2", "a3", "b1")]
    for path in files:
        path.write_bytes(b"x")
    for given in (tmp_path, tmp_path / "*.jpg", files, [tmp_path / "a*.jpg", tmp_path / "b*.jpg"]):
        with pytest.raises(dain.InputError, match="more than 3 files"):
            find_inputs(given)
    assert find_inputs(tmp_path / "a%d.jpg").files == files[:3]
