"""The benchmark of hard scenes: its truth is right, and its measures tell a right frame from a wrong one."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.hard_scenes import KINDS, draw
from benchmarks.hard_scenes.compression import CODECS
from benchmarks.hard_scenes.kinds.text import CHANGING_WORD, WORD
from benchmarks.hard_scenes.measures import KEPT, PSNR, SPECKS

PERFECT = {PSNR: 60, KEPT: 100, SPECKS: 0, WORD: 100, CHANGING_WORD: 100}


def blend(first, second):
    return cv2.addWeighted(first, 0.5, second, 0.5, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_the_truth_scores_perfectly_and_another_seed_gives_another_scene(kind):
    scene = draw(kind, 144)
    for time in (0.25, 1.5, 2.75, 3.5):
        moment = scene.at(time)
        assert moment.picture.shape == (144, 256, 3)
        measures = moment.score(moment.picture)
        assert measures and measures == {name: PERFECT[name] for name in measures}
    assert np.array_equal(scene.frames(), draw(kind, 144).frames())
    assert not np.array_equal(scene.at(0).picture, draw(kind, 144, seed=1).at(0).picture)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"caption", "subtitle"}))
def test_a_blend_of_the_source_frames_fails(kind):
    scene = draw(kind, 144)
    measures = scene.at(1.5).score(blend(*scene.frames()[1:3]))
    assert measures[PSNR] < 38 if PSNR in measures else measures[KEPT] < 60


def test_a_pans_truth_is_its_source_frame_moved_on():
    scene = draw("whip-pan", 144)
    first, quarter, second = (scene.at(time).picture[..., 1].astype(np.float32) for time in (1, 1.25, 2))
    part, whole = (np.array(cv2.phaseCorrelate(first, later)[0]) for later in (quarter, second))
    assert np.hypot(*whole) > 10
    assert part == pytest.approx(whole / 4, abs=0.5)


def test_either_subtitle_is_right_but_a_mix_is_not():
    scene = draw("subtitle", 144)
    times = [time for time in np.arange(0.001, 4) if CHANGING_WORD in scene.at(time).score(scene.at(0).picture)]
    (moment,) = map(scene.at, times)
    old, next_frame = moment.picture, scene.at(round(times[0]) + 1).picture
    assert scene.at(times[0] + 0.998).score(next_frame)[CHANGING_WORD] == 100
    assert moment.score(np.hstack([old[:, :128], next_frame[:, 128:]]))[CHANGING_WORD] < 20


def test_a_flash_may_have_either_brightness_but_not_both():
    scene = draw("strobe", 144)
    moment, other = scene.at(1.001), scene.at(1.999)
    assert moment.score(scene.at(1).picture)[PSNR] > 45 < other.score(scene.at(2).picture)[PSNR]
    gain = other.picture.mean() / moment.picture.mean()
    uneven = np.vstack([moment.picture[:72], cv2.convertScaleAbs(moment.picture[72:], alpha=gain)])
    assert moment.score(uneven)[PSNR] < 25


def test_a_speck_is_counted():
    moment = draw("ball", 144).at(1.5)
    specked = moment.picture.copy()
    specked[70:72, 100:102] = 255 * (specked[70, 100].mean() < 128)
    assert moment.score(specked) == {KEPT: 100, SPECKS: 1}


@pytest.mark.parametrize("codec", ["h264", "jpeg"])
def test_compression_adds_noise_but_keeps_the_particles(codec):
    scene = draw("particles", 144)
    frame = CODECS[codec](scene.frames(), 1)[2]
    assert 1 < cv2.absdiff(frame, scene.at(2).picture).mean() < 8
    assert scene.at(2).score(frame) == {KEPT: 100, SPECKS: 0}


@pytest.mark.slow
def test_the_command_scores_a_model_on_a_folders_textures(tmp_path):
    cv2.imwrite(str(tmp_path / "texture.png"), draw("whip-pan", 144).at(0).picture)
    options = "--kinds fade ball --count 2 --sizes 72 90 --models fast --device cpu --workers 2"
    command = [sys.executable, "-m", "benchmarks.hard_scenes", *options.split(), "--textures", tmp_path]
    root = Path(__file__).parent.parent
    output = subprocess.run([*command, "--json", tmp_path / "all.json"], cwd=root, capture_output=True, text=True)
    assert [line.split()[:2] for line in output.stdout.splitlines()] == [["fade", "fast"], ["ball", "fast"]], output
    records = json.loads((tmp_path / "all.json").read_text(encoding="utf-8"))
    assert [record["height"] for record in records] == [72, 90, 72, 90]
    assert np.mean([measures[PSNR] for measures in records[0]["scores"]["fast"]]) > 30
