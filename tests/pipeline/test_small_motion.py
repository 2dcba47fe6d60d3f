"""A pair gets its neighbours, and so tracking, even if all that moves is too small for the thumbnails."""

import cv2
import numpy as np
import pytest
import torch

import dain
from dain.pipeline.footage import Planes


def ball_frames(ink, side):
    frames = np.full((3, 48, 3840, 3), 90, np.uint8)
    for index, frame in enumerate(frames):
        frame[20 : 20 + side, 100 + 30 * index :][:, :side] = ink
    return frames


@pytest.mark.parametrize("convert", [list, lambda frames: frames.astype(np.uint16) * 257, torch.from_numpy])
@pytest.mark.parametrize(("ink", "side", "moves"), [(230, 8, True), (110, 8, False), (230, 1, False)])
def test_a_tiny_ball_over_still_ground_counts_as_motion_and_noise_does_not(monkeypatch, convert, ink, side, moves):
    verdicts, moves_to = [], Planes.moves_to

    def recorded(first, second):
        verdicts.append(moves_to(first, second))
        return verdicts[-1]

    monkeypatch.setattr("dain.pipeline.footage.Planes.moves_to", recorded)
    assert len(list(dain.interpolate_frames(convert(ball_frames(ink, side)), factor=2, device="cpu"))) == 6
    assert set(verdicts) == {moves}


def test_flakes_over_still_ground_are_kept_in_a_frame_as_wide_as_4k():
    random = np.random.default_rng(0)
    ground = cv2.resize(random.integers(30, 130, (24, 640, 3), np.uint8), (3840, 144), interpolation=cv2.INTER_CUBIC)
    starts, steps = np.stack([np.arange(100, 3700, 300), np.full(12, 20)], 1), random.integers(8, 14, (12, 2))
    frames = [ground.copy() for _ in range(4)]
    for index, frame in enumerate(frames):
        for centre in starts + 2 * index * steps:
            cv2.circle(frame, centre.tolist(), 2, (255, 255, 255), cv2.FILLED)
    middle = list(dain.interpolate_frames(frames, factor=2, device="cpu"))[3].pixels
    assert sum(middle[y, x].min() > 180 for x, y in starts + 3 * steps) >= 10
