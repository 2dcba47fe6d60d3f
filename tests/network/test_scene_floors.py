"""The shipped weights on scenes whose true frames are known, through the public API."""

import statistics
from fractions import Fraction

import pytest

import dain
from benchmarks.hard_scenes import draw
from benchmarks.hard_scenes.measures import HELD, KEPT, PSNR
from benchmarks.hard_scenes.methods import Trial, through_api

TIMES = [Fraction(1, 2), Fraction(5, 4), Fraction(5, 2), Fraction(15, 4)]


@pytest.fixture(scope="module", params=["fast", "fine"])
def method(request):
    return through_api(dain.load_model(request.param))


@pytest.mark.parametrize(
    ("kind", "measure", "least"),
    [
        ("whip-pan", PSNR, 30),
        ("scroll", PSNR, 30),
        ("stairs", PSNR, 30),
        ("tiles", PSNR, 30),
        ("fence", PSNR, 30),
        ("flash", PSNR, 30),
        ("strobe", PSNR, 30),
        ("fade", PSNR, 30),
        ("ball", KEPT, 90),
        ("particles", KEPT, 80),
        ("pole", KEPT, 80),
        ("credits", KEPT, 90),
    ],
)
def test_the_mean_of_two_scenes(method, kind, measure, least):
    trials = [Trial(draw(kind, 216, seed), TIMES) for seed in range(2)]
    scores = [frame for trial in trials for frame in trial.score(trial.run(method))]
    assert not any(frame[HELD] for frame in scores)
    assert statistics.fmean(frame[measure] for frame in scores if measure in frame) >= least
